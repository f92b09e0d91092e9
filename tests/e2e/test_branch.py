"""Branch stacks: real ones, and made ones that have every value of every field."""
import itertools
import struct
import subprocess

import pytest

from etm_data import ENTRY, write_program
from perf_data import EVENT_ID, IP_TID_TIME_CPU_IDENTIFIER, MISC_USER, PerfData

CORPUS = {"amd-spec": (8, 128, 9), "skylake": (13, 387, 21), "haswell-6.8": (145, 2320, 28),
          "arm64-hw-index": (5, 116, 0)}
SAMPLE_RAW, SAMPLE_BRANCH_STACK = 1 << 10, 1 << 11
ANY, CALL_STACK, HW_INDEX, COUNTERS = 1 << 3, 1 << 11, 1 << 17, 1 << 19
SHIFTS = {"mispredicted": 0, "predicted": 1, "in_transaction": 2, "abort": 3, "cycles": 4,
          "type": 20, "spec": 24, "new_type": 26, "priv": 30}
CALL_SITE, LEAF = ENTRY + 16, ENTRY + 24
CALL, RETURN, EXTENDED = 4, 6, 15


def entry(source=CALL_SITE, target=LEAF, **fields):
    flags = sum(value << SHIFTS[name] for name, value in fields.items())
    return struct.pack("<QQQ", source, target, flags)


class BranchData(PerfData):
    def __init__(self, options=0, raw=False):
        super().__init__(spe=False)
        self.options, self.raw = options, raw
        attr = bytearray(self.attr)
        struct.pack_into("<Q", attr, 24,
                         IP_TID_TIME_CPU_IDENTIFIER | SAMPLE_BRANCH_STACK | SAMPLE_RAW * raw)
        struct.pack_into("<Q", attr, 72, ANY | options)
        self.attr = bytes(attr)
        self.exec(1, 100, b"one")

    def stack(self, *entries, claimed=None):
        body = struct.pack("<QQiiQQ", EVENT_ID, ENTRY, 100, 100, 10, 0)
        body += struct.pack("<I12s", 12, b"\xff" * 12) if self.raw else b""
        body += struct.pack("<Q", claimed or len(entries))
        body += struct.pack("<Q", 7) if entries and self.options & HW_INDEX else b""
        body += b"".join(entries)
        if self.options & COUNTERS:
            body += struct.pack(f"<{len(entries)}Q", *range(0xA0, 0xA0 + len(entries)))
        self.add(9, body, MISC_USER)


def totals_of(summary):
    return tuple(summary["totals"][key] for key in ("samples", "branches", "mispredicted"))


@pytest.mark.parametrize("name", CORPUS)
def test_real_stacks(ctl, corpus, tmp_path, name):
    path = corpus / f"branch/{name}.data"
    summary = ctl.json("report", path, "--top", "all")
    assert (summary["source"], totals_of(summary)) == ("branch", CORPUS[name])
    assert sum(len(line["branches"]) for line in ctl.records(path)) == CORPUS[name][1]
    for key in "branches", "mispredicted":
        assert sum(edge[key] for edge in summary["edges"]) == sum(
            row[key] for row in summary["functions"])
    ctl("export", path, "-o", tmp_path / "out.data")
    assert ctl.json("report", tmp_path / "out.data", "--top", "all")["edges"] == summary["edges"]


def test_real_speculation(ctl, corpus):
    lines = ctl.records(corpus / "branch/amd-spec.data")
    assert {(branch["spec"], branch["new_type"], branch["priv"])
            for line in lines for branch in line["branches"]} == {(2, 0, 0)}


def test_every_value_of_every_field(ctl, tmp_path):
    made, written = BranchData(), []
    for kind, spec in itertools.product(range(16), range(4)):
        stack = [{"type": kind, "spec": spec, "new_type": new_type, "priv": priv,
                  "cycles": 0xFFFF - priv, "mispredicted": priv & 1, "predicted": spec & 1,
                  "in_transaction": kind & 1, "abort": new_type & 1}
                 for new_type, priv in itertools.product(range(16), range(8))]
        made.stack(*(entry(**fields) for fields in stack))
        written += stack
    path = made.write(tmp_path)
    read = [branch for line in ctl.records(path) for branch in line["branches"]]
    assert [{name: branch[name] for name in SHIFTS} for branch in read] == written
    assert {branch["priv"]: branch["priv_name"] for branch in read if branch["priv_name"]} == {
        1: "user", 2: "kernel", 3: "hypervisor"}
    names = {(branch["type"], branch["new_type"]): branch["type_name"] for branch in read}
    assert [names[key] for key in ((CALL, 1), (EXTENDED, 1), (EXTENDED, 3))] == [
        "call", "data_fault", "fiq"]
    types = ctl.json("report", path)["branch_types"]
    assert len(types) == 31 and types["return"] == {"branches": 512, "mispredicted": 256}


@pytest.mark.parametrize("options", [0, HW_INDEX, COUNTERS, HW_INDEX | COUNTERS])
@pytest.mark.parametrize("raw", [False, True])
def test_layouts(ctl, tmp_path, options, raw):
    made = BranchData(options, raw)
    made.stack(entry(source=0), entry(0, 0, mispredicted=1), entry(target=0, mispredicted=1))
    made.stack()
    made.stack(entry(), claimed=2**61)
    path = made.write(tmp_path)
    full, empty = ctl.records(path)
    assert (full["hw_idx"], empty["hw_idx"]) == (7 if options & HW_INDEX else None, None)
    assert empty["branches"] == []
    assert [(branch["from"] and branch["from"]["pc"], branch["to"] and branch["to"]["pc"])
            for branch in full["branches"]] == [(None, hex(LEAF)), (hex(CALL_SITE), None)]
    assert [branch["counters"] for branch in full["branches"]] == (
        ["0xa0", "0xa2"] if options & COUNTERS else [None, None])
    summary = ctl.json("report", path)
    assert totals_of(summary) == (2, 2, 1) and summary["quality"]["damaged_bytes"] > 0


def calls_and_returns(folder):
    write_program(folder / "absent/one")
    made = BranchData()
    made.stack(entry(type=CALL, cycles=2), entry(type=CALL, cycles=5), entry(type=CALL),
               entry(LEAF, CALL_SITE + 4, type=RETURN, mispredicted=1))
    return made.write(folder)


def test_edges_have_named_ends(ctl, tmp_path):
    path = calls_and_returns(tmp_path)
    summary = ctl.json("report", path, "--symfs", tmp_path)
    assert [(edge["from"]["function"], edge["to"]["function"], edge["type"], edge["share"],
             edge["mean_cycles"]) for edge in summary["edges"]] == [
        ("second", "leaf", "call", 0.75, 3.5), ("leaf", "second", "return", 0.25, None)]
    assert summary["mispredicted_edges"] == summary["edges"][1:]
    assert [(row["name"], row["samples"], row["branches"]) for row in summary["functions"]] == [
        ("first", 1, 0), ("leaf", 0, 1), ("second", 0, 3)]
    lines = [" ".join(line.split())
             for line in ctl("report", path, "--symfs", tmp_path).stdout.splitlines()]
    assert "second+0x4 leaf call 75.0% 3 0 3.5" in lines
    assert "types call 75.0%, return 25.0%" in lines


def test_perf_reads_the_exported_stacks(ctl, perf, tmp_path):
    ctl("export", calls_and_returns(tmp_path), "-o", tmp_path / "out.data")
    printed = subprocess.run([perf, "script", "-f", "-i", tmp_path / "out.data", "-F", "brstack"],
                             capture_output=True, text=True, check=True).stdout
    assert [branch.split("/")[:2] for branch in printed.split()] == [
        [hex(CALL_SITE), hex(LEAF)]] * 3 + [[hex(LEAF), hex(CALL_SITE + 4)]]


def test_a_stack_of_calls_is_not_taken_for_branches(ctl, tmp_path):
    made = BranchData(CALL_STACK)
    made.stack(entry())
    assert ctl.json("report", made.write(tmp_path))["source"] == "sample"
