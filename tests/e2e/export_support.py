"""For the tests of exports: captures that run the lab's program, on a realistic clock."""
import struct

from perf_data import CODE, LOAD, RETIRED, PerfData

BUSY_FUNCTION, LIGHT_FUNCTION = CODE + 0x7E0, CODE + 0x840
ATOMIC_LOAD = b"\x49\x06"

ZERO, MULT, SHIFT = 5_000_000_007, 87_381_333, 21  # 24 MHz, so a tick is no whole nanosecond


def ns_of(ticks):
    return ZERO + (ticks * MULT >> SHIFT)


def spe_record(ticks, pc=BUSY_FUNCTION, context=None, operation=LOAD, events=RETIRED, latency=10,
               address=None, physical=None, target=None, source=None, after_pc=b""):
    """`ticks` may be None, for a record that ends without a timestamp."""
    optional = [("<BI", 0x64, context), ("<BH", 0x52, events), ("<BH", 0x98, latency),
                ("<BQ", 0xB2, address), ("<BQ", 0xB3, physical), ("<BQ", 0xB1, target),
                ("<BB", 0x43, source)]
    packets = [struct.pack(*packet) for packet in optional if packet[2] is not None]
    end = b"\x01" if ticks is None else struct.pack("<BQ", 0x71, ticks)
    return struct.pack("<BQ", 0xB0, pc | 1 << 63) + after_pc + operation + b"".join(packets) + end


def running_busy(comm=b"busy", spe=True):
    """Process 100 runs the lab's program from before the recording."""
    capture = PerfData(spe=spe)
    # The epoch is newer than the trace, as in a control page that is read at a freeze.
    capture.add(79, struct.pack("<5QBB6x", SHIFT, MULT, ZERO, 1 << 40, (1 << 56) - 1, 1, 1))
    capture.name(0, 100, 100, comm)
    capture.map(0, 100, b"/usr/bin/busy")
    return capture


def one_process(records, comm=b"busy"):
    capture = running_busy(comm)
    capture.trace(0, *records)
    return capture
