"""Makes ETMv4 trace of a tiny program, and perf.data files of it, with none of armtrace's code."""
import struct
from pathlib import Path

from perf_data import CODE, PerfData, SPE_PMU

NOP, RET, BRANCH_BACK_5, CALL_AHEAD_2 = 0xD503201F, 0xD65F03C0, 0x17FFFFFB, 0x94000002
# `first` falls into `second`, which calls `leaf` and then jumps back. One lap is 7 instructions.
FUNCTIONS = {"first": [NOP] * 3, "second": [NOP, CALL_AHEAD_2, BRANCH_BACK_5], "leaf": [RET]}
TEXT_OFFSET = 0x1000
ENTRY = CODE + TEXT_OFFSET
LAP_INSTRUCTIONS = 7

CONTEXT_ID, VMID, TIMESTAMPS, CYCLE_COUNTS = 1 << 6, 1 << 7 | 1 << 15, 1 << 11, 1 << 4
TRUNCATED, OVERWRITE, RAW = 0x1, 0x2, 0x100
ETM4_MAGIC = 0x4040404040404040
IDR_0_1_2_8 = (0x28000EA1, 0x4100F423, 0x20001088, 0)

SYNC = bytes(11) + b"\x80" + b"\x01\x00"
SYNC_WITH_CYCLES = bytes(11) + b"\x80" + b"\x01\x09\x01\x10"  # counts are offset by 16
TRACE_ON, EXCEPTION_RETURN, TAKEN = b"\x04", b"\x07", b"\xf7"
OVERFLOW, RESERVED = b"\x00\x05", b"\x0b"
BARRIER = b"\xff\xff\xff\x7f" * 4


def write_program(path: Path) -> None:
    text, symbols, names = b"", bytes(24), b"\0"
    for name, words in FUNCTIONS.items():
        symbols += struct.pack("<IBBHQQ", len(names), 0x12, 0, 1, TEXT_OFFSET + len(text),
                               4 * len(words))
        names += name.encode() + b"\0"
        text += struct.pack(f"<{len(words)}I", *words)
    sections = bytes(64) + b"".join(struct.pack("<IIQQQQIIQQ", 0, *fields) for fields in [
        (1, 6, TEXT_OFFSET, TEXT_OFFSET, len(text), 0, 0, 4, 0),
        (2, 0, 0, 0x400, len(symbols), 3, 1, 8, 24),
        (3, 0, 0, 0x800, len(names), 0, 0, 1, 0)])
    size = TEXT_OFFSET + len(text)
    head = struct.pack("<7s9xHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 3, 183, 1, 0, 64, 0x100, 0, 64, 56,
                       1, 64, 4, 3) + struct.pack("<IIQQQQQQ", 1, 5, 0, 0, 0, size, size, 0x1000)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(head.ljust(0x100, b"\0") + sections.ljust(0x300, b"\0")
                     + symbols.ljust(0x400, b"\0") + names.ljust(0x800, b"\0") + text)


def address(at: int, header: int = 0x9D) -> bytes:
    return bytes([header, at >> 2 & 0x7F, at >> 9 & 0x7F]) + (at >> 16).to_bytes(6, "little")


def enter(at: int = ENTRY, *, context_id: int | None = None, vmid: int | None = None) -> bytes:
    """An address with a context, in 64-bit user code."""
    ids = [struct.pack("<I", value) for value in (vmid, context_id) if value is not None]
    info = 0x30 | (vmid is not None) << 6 | (context_id is not None) << 7
    return address(at, 0x85) + bytes([info]) + b"".join(ids)


def timestamp(ticks: int) -> bytes:
    return b"\x02" + bytes(ticks >> 7 * i & 0x7F | 0x80 for i in range(8)) + bytes([ticks >> 56])


def irq(return_address: int) -> bytes:
    return b"\x06" + bytes([14 << 1 | 1]) + address(return_address)


def laps(count: int) -> bytes:
    return (TAKEN + TAKEN + address(ENTRY + 20) + TAKEN) * count


def run(count: int, **ids: int) -> bytes:
    return SYNC + TRACE_ON + enter(**ids) + laps(count)


def frames(*runs: tuple[int, bytes]) -> bytes:
    """Interleaves (trace id, bytes), and fills the last frame under the null id."""
    queue = [(source, byte) for source, data in runs for byte in data]
    out, current = bytearray(), None
    while queue:
        frame, flags = bytearray(), 0
        queue += [(0, 0)] * (16 - len(queue))
        for pair in range(8):
            (source, byte), following = queue[0], queue[1][0]
            if source != current or (pair < 7 and following != source):
                late = source == current
                current = following if late else source
                frame.append(current << 1 | 1)
                flags |= late << pair
            else:
                frame.append(queue.pop(0)[1] & 0xFE)
                flags |= (byte & 1) << pair
            if pair < 7:
                frame.append(queue.pop(0)[1])
        out += frame + bytes([flags])
        if not any(source for source, _ in queue):
            break
    return bytes(out)


class EtmData(PerfData):
    """CPU n has trace id 0x10 + 2n. Processes 100 and 200 run /absent/one and /absent/two."""

    def __init__(self, configr: int = CONTEXT_ID, *, version: int = 1, cpus: int = 2,
                 ts_source: int | None = None) -> None:
        super().__init__(spe=False)
        self.attr = struct.pack("<I", SPE_PMU) + self.attr[4:]
        words = [version, SPE_PMU << 32 | cpus, 0]
        for cpu in range(cpus):
            block = [configr, 0x10 + 2 * cpu, *IDR_0_1_2_8, 0xCC]
            block += [] if ts_source is None else [ts_source % 2**64]
            words += [ETM4_MAGIC, cpu] + ([len(block)] if version else []) + block
        self.add(79, struct.pack("<5QBB6x", 0, 1, 0, 0, 0, 1, 0))
        self.add(70, struct.pack(f"<II{len(words)}Q", 3, 0, *words))
        self.exec(1, 100, b"one")
        self.exec(1, 200, b"two")

    def hw_id(self, cpu: int, trace_id: int, sink: int | None = None) -> None:
        word = trace_id if sink is None else 1 << 56 | sink << 8 | trace_id
        self.add_timed(21, struct.pack("<Q", word), 1, 0, 0, cpu=cpu)

    def notice(self, cpu: int, start: int, size: int, flags: int, time: int = 10**6) -> None:
        offset = start + size if flags & OVERWRITE else start
        self.add_timed(11, struct.pack("<QQQ", offset, size, flags), time, 0, 0, cpu=cpu)

    def payload(self, cpu: int, start: int, trace: bytes, tid: int = -1) -> None:
        trace += bytes(-len(trace) % 8)
        self.add(71, struct.pack("<QQQIiiI", len(trace), start, 1, cpu, tid, cpu, 0))
        self.data += trace

    def chunk(self, cpu: int, trace: bytes, flags: int = RAW, *, time: int = 10**6,
              tid: int = -1) -> None:
        head = self.heads.get(cpu, 0)
        self.notice(cpu, head, len(trace), flags, time)
        self.payload(cpu, head, trace, tid)
        self.heads[cpu] = head + len(trace)
