"""Runs an arm64 program under qemu-user, and makes each source's capture of what it executed."""
import os
import re
import struct
import subprocess
from collections import Counter, namedtuple
from pathlib import Path

from etm_data import SYNC, TAKEN, TRACE_ON, EtmData, address, enter
from export_support import spe_record
from perf_data import BRANCH, MISC_USER, MISPREDICTED, RETIRED, PerfData, padded
from test_branch import BranchData, entry

SOURCE = Path(__file__).parent / "programs/collatz.c"
PID, PAGE, STACK_DEPTH, SYNC_PERIOD = 100, 4096, 32, 500
NOT_TAKEN_ATOM, SYSTEM_CALL, NOT_TAKEN_EVENT = b"\xf6", b"\x06\x05", 1 << 6
PT_LOAD, PF_X = 1, 1

Branch = namedtuple("Branch", "source following taken indirect mispredicted")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def is_indirect(word):
    return word & 0xFE000000 == 0xD6000000


def is_branch(word):
    return (is_indirect(word) or word & 0x7C000000 in (0x14000000, 0x34000000)
            or word & 0xFF000000 == 0x54000000)


class Run:
    """Addresses are those at run time, which are `bias` above the linker's."""

    def __init__(self, program: Path, flags: list[str]) -> None:
        output_of("aarch64-linux-gnu-gcc", "-O1", "-g", "-nostdlib", "-Wl,-q,-e,run,--build-id",
                  *flags, "-o", program, SOURCE)
        self.program, self.elf = program, program.read_bytes()
        start, table, count = struct.unpack_from("<24xQQ16xH", self.elf)
        headers = [struct.unpack_from("<IIQQ8xQ", self.elf, table + 56 * i) for i in range(count)]
        self.code = [rest for kind, mode, *rest in headers if kind == PT_LOAD and mode & PF_X]
        self.pcs = self.execute()
        self.bias = self.pcs[0] - start
        self.branches = list(self.find_branches())
        self.taken = [branch for branch in self.branches if branch.taken]
        symbols = map(str.split, output_of("aarch64-linux-gnu-nm", "-S", program).splitlines())
        self.functions = {row[3]: range(at := int(row[0], 16) + self.bias, at + int(row[1], 16))
                          for row in symbols if len(row) == 4 and row[2] in "tT"}

    def execute(self):
        log = self.program.with_suffix(".log")
        # QEMU 8.1 renamed the setting.
        stepping = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}
        output_of("qemu-aarch64", "-d", "exec,nochain", "-D", log, self.program,
                  env=os.environ | stepping)
        return [int(pc, 16) for pc in re.findall(r"\[\w+/(\w+)/", log.read_text())]

    def word_at(self, pc):
        return next(struct.unpack_from("<I", self.elf, offset + within)[0]
                    for offset, start, size in self.code
                    if 0 <= (within := pc - self.bias - start) < size)

    def find_branches(self):
        """Every seventh is said to be mispredicted."""
        steps = [step for step in zip(self.pcs, self.pcs[1:]) if is_branch(self.word_at(step[0]))]
        for number, (pc, following) in enumerate(steps):
            indirect = is_indirect(self.word_at(pc))
            yield Branch(pc, following, indirect or following != pc + 4, indirect, number % 7 == 0)

    def place(self, pc):
        return next((name, pc - span.start) for name, span in self.functions.items() if pc in span)

    def calls(self, function):
        return self.pcs.count(self.functions[function].start)

    def executions_by_line(self, function):
        """The most that any instruction of each line ran, by distance from the first line."""
        counts = Counter(pc - self.bias for pc in self.pcs if pc in self.functions[function])
        places = output_of("aarch64-linux-gnu-addr2line", "-e", self.program, *map(hex, counts))
        first = 1 + SOURCE.read_text().partition(f" {function}(")[0].count("\n")
        lines = Counter()
        for count, line in zip(counts.values(), re.findall(r"\.c:(\d+)", places), strict=True):
            lines[int(line) - first] = max(lines[int(line) - first], count)
        return lines

    def mapped_in(self, made):
        for offset, start, size in self.code:
            slack = start % PAGE
            body = struct.pack("<iiQQQ24xII", PID, PID, self.bias + start - slack, size + slack,
                               offset - slack, 5, 2)
            made.add_timed(10, body + padded(bytes(self.program)), 2, PID, PID, misc=MISC_USER)
        return made

    def etm(self):
        trace = SYNC + TRACE_ON + enter(self.pcs[0], context_id=PID)
        for number, branch in enumerate(self.branches, 1):
            trace += TAKEN if branch.taken else NOT_TAKEN_ATOM
            trace += address(branch.following) if branch.indirect else b""
            if number % SYNC_PERIOD == 0:
                trace += SYNC + enter(branch.following, context_id=PID)
        made = self.mapped_in(EtmData())
        made.chunk(0, trace + SYSTEM_CALL + address(self.pcs[-1] + 4))
        return made

    def branch(self):
        """Each taken branch is in one stack, so the ranges between stacks are in none."""
        made = self.mapped_in(BranchData())
        for at in range(0, len(self.taken), STACK_DEPTH):
            made.stack(*(entry(branch.source, branch.following, mispredicted=branch.mispredicted)
                         for branch in reversed(self.taken[at:at + STACK_DEPTH])))
        return made

    def spe(self):
        made = PerfData()
        made.exec(1, PID, b"one")
        self.mapped_in(made).trace(0, *(
            spe_record(time, branch.source, PID, BRANCH, target=branch.following,
                       events=RETIRED | MISPREDICTED * branch.mispredicted
                       | NOT_TAKEN_EVENT * (not branch.taken))
            for time, branch in enumerate(self.branches, 10)))
        return made
