"""Makes small perf.data files for tests, with none of armtrace's own code.

A counter tick is one nanosecond in them, so trace and side-band have the same times.
"""
import struct
from pathlib import Path

NEOVERSE_N1 = 0x410FD0C0
CODE = 0xAAAA00000000
LOAD, STORE, BRANCH = b"\x49\x00", b"\x49\x01", b"\x4a\x01"
RETIRED, L1D_ACCESS, L1D_MISS, MISPREDICTED = 1 << 1, 1 << 2, 1 << 3, 1 << 7

SPE_PMU, SOFTWARE_PMU = 8, 1
EVENT_ID = 7
IP_TID_TIME_CPU_IDENTIFIER = 0x10087
SAMPLE_ID_ALL = 1 << 18
MISC_USER, MISC_EXEC, MISC_SWITCH_OUT = 2, 1 << 13, 1 << 13
FEATURE_ARCH, FEATURE_CPUID = 6, 9


def spe_record(time: int, tid: int | None = None, *, pc: int = CODE, operation: bytes = LOAD,
               events: int = RETIRED, latency: int = 10, source: int | None = None) -> bytes:
    packets = struct.pack("<BQ", 0xB0, 1 << 63 | pc & (1 << 56) - 1) + operation
    packets += struct.pack("<BHBH", 0x52, events, 0x98, latency)
    if tid is not None:
        packets += struct.pack("<BI", 0x64, tid)
    if source is not None:
        packets += struct.pack("<BB", 0x43, source)
    return packets + struct.pack("<BQ", 0x71, time)


def padded(text: bytes) -> bytes:
    return text + bytes(8 - len(text) % 8)


def counted(text: bytes) -> bytes:
    return struct.pack("<I", len(padded(text))) + padded(text)


class PerfData:
    """One event: SPE, or else cpu-clock. Each method adds a record."""

    def __init__(self, *, spe: bool = True, midr: int = NEOVERSE_N1, attr_size: int = 128,
                 config: int = 1, cpu_midrs: list[int] | None = None) -> None:
        """With `cpu_midrs`, the SPE metadata is of version 2."""
        self.attr = struct.pack("<IIQQQQQ", SPE_PMU if spe else SOFTWARE_PMU, attr_size,
                                config if spe else 0, 1024, IP_TID_TIME_CPU_IDENTIFIER, 0,
                                SAMPLE_ID_ALL).ljust(attr_size, b"\0")
        self.midr = midr
        self.data = b""
        self.heads: dict[int, int] = {}
        if spe:
            self.add(79, struct.pack("<5QBB6x", 0, 1, 0, 0, 0, 1, 0))
            self.describe_trace(cpu_midrs)

    def add(self, kind: int, body: bytes, misc: int = 0) -> None:
        self.data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def add_timed(self, kind: int, body: bytes, time: int, pid: int, tid: int, *, cpu: int = 0,
                  misc: int = 0) -> None:
        self.add(kind, body + struct.pack("<iiQQQ", pid, tid, time, cpu, EVENT_ID), misc)

    def describe_trace(self, cpu_midrs: list[int] | None) -> None:
        words = [2, 4, SPE_PMU, len(cpu_midrs)] if cpu_midrs else [SPE_PMU, 0]
        for cpu, midr in enumerate(cpu_midrs or []):
            words += [0x1010101010101010, cpu, 4, midr, SPE_PMU, 256, 0]
        self.add(70, struct.pack(f"<II{len(words)}Q", 4, 0, *words))

    def name(self, time: int, pid: int, tid: int, comm: bytes, misc: int = 0) -> None:
        self.add_timed(3, struct.pack("<ii", pid, tid) + padded(comm), time, pid, tid, misc=misc)

    def map(self, time: int, pid: int, path: bytes, start: int = CODE) -> None:
        body = struct.pack("<iiQQQ24xII", pid, pid, start, 1 << 20, 0, 5, 2) + padded(path)
        self.add_timed(10, body, time, pid, pid, misc=MISC_USER)

    def exec(self, time: int, pid: int, comm: bytes) -> None:
        """Also maps the program, /absent/COMM, at CODE."""
        self.name(time, pid, pid, comm, MISC_EXEC)
        self.map(time, pid, b"/absent/" + comm)

    def fork(self, time: int, pid: int, tid: int, parent: int) -> None:
        self.add_timed(7, struct.pack("<4iQ", pid, parent, tid, parent, time), time, parent, parent)

    def exit(self, time: int, pid: int, tid: int) -> None:
        self.add_timed(4, struct.pack("<4iQ", pid, 1, tid, 1, time), time, pid, tid)

    def switch(self, time: int, cpu: int, leaving: int, entering: int) -> None:
        self.add_timed(15, struct.pack("<ii", entering, entering), time, leaving, leaving, cpu=cpu,
                       misc=MISC_SWITCH_OUT)
        self.add_timed(15, struct.pack("<ii", leaving, leaving), time, entering, entering, cpu=cpu)

    def lost(self, time: int, cpu: int, count: int) -> None:
        self.add_timed(2, struct.pack("<QQ", EVENT_ID, count), time, 0, 0, cpu=cpu)

    def sample(self, time: int, pid: int) -> None:
        self.add(9, struct.pack("<QQiiQQ", EVENT_ID, CODE, pid, pid, time, 0), MISC_USER)

    def trace(self, cpu: int, *records: bytes) -> None:
        trace = b"".join(records)
        trace += bytes(-len(trace) % 8)
        head = self.heads.get(cpu, 0)
        self.add(71, struct.pack("<QQQIiiI", len(trace), head, head + 1, cpu, -1, cpu, 0))
        self.data += trace
        self.heads[cpu] = head + len(trace)

    def simpleperf_record(self, size: int) -> None:
        """One of simpleperf's own, which keeps the high half of its size in `misc`."""
        self.data += struct.pack("<IHH", 32769, size >> 16, size & 0xFFFF) + b"\x09" * (size - 8)

    def features(self) -> dict[int, bytes]:
        return {FEATURE_ARCH: counted(b"aarch64"), FEATURE_CPUID: counted(b"0x%016x" % self.midr)}

    def piped(self) -> bytes:
        def record(kind: int, body: bytes) -> bytes:
            return struct.pack("<IHH", kind, 0, 8 + len(body)) + body

        opening = b"PERFILE2" + struct.pack("<Q", 16)
        opening += record(64, self.attr + struct.pack("<Q", EVENT_ID))
        for bit, content in self.features().items():
            opening += record(80, struct.pack("<Q", bit) + content)
        return opening + self.data

    def write(self, folder: Path) -> Path:
        features = self.features()
        ids_at, attr_at, entry_size = 104, 112, len(self.attr) + 16
        data_at = attr_at + entry_size
        out = b"PERFILE2" + struct.pack("<8Q", ids_at, entry_size, attr_at, entry_size, data_at,
                                        len(self.data), 0, 0)
        out += sum(1 << bit for bit in features).to_bytes(32, "little")
        out += struct.pack("<Q", EVENT_ID) + self.attr + struct.pack("<QQ", ids_at, 8) + self.data
        section_at = len(out) + 16 * len(features)
        for content in features.values():
            out += struct.pack("<QQ", section_at, len(content))
            section_at += len(content)
        path = folder / "made.data"
        path.write_bytes(out + b"".join(features.values()))
        return path
