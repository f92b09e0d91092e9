"""armtrace-ctl export, with stock perf as the independent reader."""
import re
import struct
import subprocess
from collections import Counter

import pytest

from export_support import (ATOMIC_LOAD, BUSY_FUNCTION, LIGHT_FUNCTION, ns_of, one_process,
                            running_busy, spe_record)
from perf_data import BRANCH, CODE, STORE

both_formats = pytest.mark.parametrize("form", ["perf", "perf-samples"])

# perf fills a PC's top byte by its exception level and we by bit 55; damage can set them apart.
ADDRESS_BITS = (1 << 56) - 1

SCRIPT_LINE = re.compile(r"\s*(.*?)\s+(-?\d+)/(-?\d+)\s+\[(-?\d+)\]\s+(\d+)\.(\d{9}):"
                         r"\s+([0-9a-f]+) (\S+)")


def as_perf_would_show(record):
    cpu, pid, tid = (-1 if record[key] is None else record[key] for key in ("cpu", "pid", "tid"))
    comm = record["comm"] or ("swapper" if tid == 0 else f":{tid}")
    return (record["time_ns"] or 0, cpu, pid, tid, comm, int(record["pc"], 16),
            record["function"] or "[unknown]")


class StockPerf:
    def __init__(self, program, symfs):
        self.program = program
        self.symfs = symfs

    def __call__(self, *arguments):
        done = subprocess.run([self.program, *arguments], stdin=subprocess.DEVNULL,
                              capture_output=True, errors="replace", timeout=120)
        assert done.returncode == 0 and "failed to process" not in done.stderr, done.stderr
        return done.stdout

    def script(self, path, fields):
        return self("script", "-i", path, "--itrace=i1i", "--ns", "--hide-call-graph",
                    "--symfs", self.symfs, "-F", fields).splitlines()

    def assert_agrees(self, path, records):
        seen = Counter()
        for line in self.script(path, "comm,pid,tid,cpu,time,ip,sym"):
            comm, pid, tid, cpu, seconds, ns, pc, name = SCRIPT_LINE.fullmatch(line).groups()
            seen[int(seconds + ns), int(cpu), int(pid), int(tid), comm, int(pc, 16), name] += 1
        assert seen and seen == Counter(map(as_perf_would_show, records))

    def tids_and_pcs(self, path):
        lines = map(str.split, self.script(path, "tid,ip"))
        return Counter((int(tid), int(pc, 16) & ADDRESS_BITS) for tid, pc in lines)

    def functions(self, path):
        report = self("report", "-i", path, "--itrace=i1i", "--no-children", "--stdio",
                      "--symfs", self.symfs, "-F", "sample,sym")
        return {name: int(count)
                for count, name in re.findall(r"(\d+)\s+\[\.\] (\w+_function)", report)}


@pytest.fixture
def stock(perf, spe_lab):
    return StockPerf(perf, spe_lab / "symfs")


@pytest.fixture
def export(ctl, tmp_path):
    def write(source, form, *flags):
        ctl("export", source, "--format", form, "-o", tmp_path / "out.data", *flags)
        return tmp_path / "out.data"
    return write


@pytest.fixture
def dump(ctl, spe_lab):
    return lambda source, *flags: ctl.records(source, "--symfs", spe_lab / "symfs", *flags)


@pytest.fixture
def summary(ctl, spe_lab):
    return lambda source: ctl.json("report", source, "--symfs", spe_lab / "symfs")


def functions_of(report):
    return {row["name"]: row["samples"] for row in report["functions"]
            if (row["name"] or "").endswith("_function")}


def busy_machine(has_context, timed=True):
    """Two CPUs, on which threads fork, exec, are renamed, and have their ids reused."""
    capture = running_busy(b"parent")
    capture.fork(ns_of(50), 100, 101, 100)
    capture.name(ns_of(1050), 100, 101, b"renamed")
    capture.fork(ns_of(60), 200, 200, 100)
    capture.exec(ns_of(2050), 200, b"program")
    capture.fork(ns_of(3050), 101, 101, 100)
    for cpu in range(2):
        records = []
        for turn, start in enumerate(range(100, 4100, 100)):
            tid = (100, 101, 200)[(turn + cpu) % 3]
            capture.switch(ns_of(start), cpu, -1, tid)
            # The first and last ticks of the turn are where two readers would differ.
            for ticks, pc in (start, BUSY_FUNCTION), (start + 99, LIGHT_FUNCTION):
                records.append(spe_record(ticks if timed else None, pc,
                                          context=tid if has_context(turn) else None))
        capture.trace(cpu, *records)
    return capture


@both_formats
@pytest.mark.parametrize("name, count", [("normal", 1032), ("per-thread", 536), ("pipe", 532),
                                         ("snapshots", 4311)])
def test_perf_script_agrees_on_lab_captures(stock, export, dump, spe_lab, form, name, count):
    records = dump(spe_lab / f"{name}.data")
    assert len(records) == count
    stock.assert_agrees(export(spe_lab / f"{name}.data", form), records)


@both_formats
@pytest.mark.parametrize("has_context, ways", [
    (lambda turn: True, {"context"}), (lambda turn: False, {"switch"}),
    (lambda turn: turn % 2, {"context", "switch"})], ids=["context", "switch", "mixed"])
def test_perf_script_agrees_on_threads_over_time(
        stock, export, dump, tmp_path, form, has_context, ways):
    path = busy_machine(has_context).write(tmp_path)
    records = dump(path)
    assert {record["attribution"] for record in records} == ways
    assert {(r["pid"], r["tid"], r["comm"]) for r in records} == {
        (100, 100, "parent"), (100, 101, "parent"), (100, 101, "renamed"), (101, 101, "parent"),
        (200, 200, "parent"), (200, 200, "program")}
    stock.assert_agrees(export(path, form), records)


@both_formats
def test_perf_script_agrees_without_timestamps(stock, export, dump, tmp_path, form):
    path = busy_machine(lambda turn: True, timed=False).write(tmp_path)
    stock.assert_agrees(export(path, form), dump(path))


def test_perf_does_not_carry_a_thread_into_an_unknown_turn(stock, export, tmp_path):
    capture = one_process([spe_record(ticks) for ticks in (150, 250, 350)])
    for ticks, tid in (100, 100), (200, -1), (300, 100):
        capture.switch(ns_of(ticks), 0, -1, tid)
    tids = stock.script(export(capture.write(tmp_path), "perf"), "tid")
    assert [int(tid) for tid in tids] == [100, -1, 100]


def test_armtrace_reads_back_the_same_records(export, dump, spe_lab, tmp_path):
    mixed = busy_machine(lambda turn: turn % 2).write(tmp_path)
    for source in spe_lab / "snapshots.data", mixed:
        assert dump(export(source, "perf")) == dump(source)


@both_formats
def test_export_is_deterministic(export, spe_lab, form):
    first = export(spe_lab / "snapshots.data", form).read_bytes()
    assert export(spe_lab / "snapshots.data", form).read_bytes() == first


@both_formats
def test_perf_report_agrees(stock, export, summary, spe_lab, form):
    functions = functions_of(summary(spe_lab / "snapshots.data"))
    assert set(functions) == {"busy_function", "light_function"}
    assert stock.functions(export(spe_lab / "snapshots.data", form)) == functions


@pytest.mark.parametrize("flags", [[], ["--strip"]])
@pytest.mark.parametrize("attribution", ["context", "switch"])
def test_round_trip_through_perf_inject(
        stock, export, dump, summary, spe_lab, tmp_path, attribution, flags):
    source = spe_lab / "snapshots.data"
    if attribution == "switch":
        source = busy_machine(lambda turn: False).write(tmp_path)
    injected = tmp_path / "injected.data"
    stock("inject", "--itrace=i1i", *flags, "-i", export(source, "perf"), "-o", injected)

    stock.assert_agrees(injected, dump(source))
    assert stock.functions(injected) == functions_of(summary(source))
    assert functions_of(summary(injected)) == functions_of(summary(source))
    assert summary(injected)["totals"]["samples"] == summary(source)["totals"]["samples"]


def test_perf_inject_with_its_default_groups(stock, export, dump, spe_lab, tmp_path):
    injected = tmp_path / "injected.data"
    stock("inject", "--itrace", "-i", export(spe_lab / "normal.data", "perf"), "-o", injected)
    assert "busy_function" in stock("report", "-i", injected, "--stdio", "--symfs", stock.symfs)
    assert len(dump(injected, "--event", "memory")) == 1032


@both_formats
def test_perf_mem_and_c2c_see_levels_and_weights(stock, export, tmp_path, form):
    records = [spe_record(10 + i, context=100, address=0x7000, source=code, latency=latency)
               for i, (code, latency) in enumerate([(0, 10), (14, 90)])]
    exported = export(one_process(records).write(tmp_path), form)

    report = stock("mem", "report", "-i", exported, "--stdio", "--sort", "mem")
    assert re.search(r"90\.00%.*RAM", report) and re.search(r"10\.00%.*L1", report)
    statistics = stock("c2c", "report", "-i", exported, "--stats")
    assert re.search(r"Load Local DRAM\s+:\s+1\n", statistics)


@pytest.mark.parametrize("fields, shown", [
    ({"source": 0, "events": 0x16}, ["OP LOAD", "LVL L1", "hit|SNP None", "TLB L1 or L2 hit"]),
    ({"source": 8}, ["LVL L2", "SNP None"]),
    ({"source": 9}, ["LVL L2", "SNP Peer"]),
    ({"source": 11}, ["LVL L3", "SNP Hit"]),
    ({"source": 12}, ["LVL L3", "SNP Peer"]),
    ({"source": 13}, ["LVL Remote", "SNP Peer"]),
    ({"source": 14, "events": 0x32}, ["RAM hit", "TLB Walker miss"]),
    ({"events": 0xE}, ["LVL L1", "miss|SNP N/A"]),
    ({"events": 0x30E}, ["LVL L3", "miss|SNP N/A"]),
    ({"operation": STORE, "source": 14, "events": 0x6}, ["OP STORE", "LVL L1"]),
    ({"operation": ATOMIC_LOAD}, ["LVL N/A", "LCK Yes"]),
    ({"operation": BRANCH}, ["OP N/A"])])
def test_data_src_of_samples(stock, export, tmp_path, fields, shown):
    path = one_process([spe_record(5, context=100, **fields)]).write(tmp_path)
    [line] = stock.script(export(path, "perf-samples"), "data_src")
    assert [part for part in shown if part not in line] == [], line


def test_samples_carry_addresses_weight_and_period(stock, export, tmp_path):
    record = spe_record(5, context=100, address=0xABC0, physical=0x8000, latency=77)
    path = one_process([record]).write(tmp_path)
    [line] = stock.script(export(path, "perf-samples"), "period,addr,weight,phys_addr")
    assert line.split() == ["1024", "abc0", "77", "8000"]


def test_damage_and_alignment_do_not_reach_perf(stock, export, dump, tmp_path):
    align_to_16 = b"\x23\x00" + bytes(5)
    records = [spe_record(1, context=100, after_pc=b"\xff").ljust(48, b"\0"),
               spe_record(2, context=100).ljust(32, b"\0"),
               spe_record(3, context=100, after_pc=align_to_16),
               spe_record(4, context=100)[:-12]]
    path = one_process(records).write(tmp_path)
    whole = dump(path)
    assert [record["ticks"] for record in whole] == [2, 3]
    stock.assert_agrees(export(path, "perf"), whole)


def test_trace_larger_than_one_payload(stock, export, dump, tmp_path):
    path = one_process([spe_record(i + 1, context=100) for i in range(20000)]).write(tmp_path)
    stock.assert_agrees(export(path, "perf"), dump(path))


@both_formats
@pytest.mark.parametrize("flags", [("--comm", "busy"), ("--cpu", "1"), ("--last", "100ms"),
                                   ("--tail", "25")])
def test_filters_apply(stock, export, dump, spe_lab, form, flags):
    records = dump(spe_lab / "snapshots.data", *flags)
    assert len(records) < 4311
    stock.assert_agrees(export(spe_lab / "snapshots.data", form, *flags), records)


@both_formats
def test_filtered_export_does_not_describe_other_processes(export, tmp_path, form):
    path = busy_machine(lambda turn: True).write(tmp_path)
    assert b"/absent/program" in export(path, form).read_bytes()
    assert b"/absent/program" not in export(path, form, "--pid", 100).read_bytes()


@both_formats
def test_empty_export_fails_with_the_reason(ctl, spe_lab, tmp_path, form):
    output = tmp_path / "out.data"
    path = one_process([b"\xff" * 8]).write(tmp_path)
    command = "export", "--format", form, "-o", output
    assert "no whole record" in ctl.fails(*command, path)
    assert "matches the filter" in ctl.fails(*command, spe_lab / "normal.data", "--pid", 1234)
    assert not output.exists()


def test_tracepoints_export_only_as_samples(ctl, stock, export, tmp_path):
    capture = running_busy(spe=False)
    tracepoint = struct.pack("<I", 2)
    capture.attr = tracepoint + capture.attr[4:]
    capture.sample(5, 100)
    path = capture.write(tmp_path)

    refusal = ctl("export", path, "-o", tmp_path / "raw.data", check=False)
    assert refusal.returncode == 1 and "tracepoint" in refusal.stderr
    assert stock.tids_and_pcs(export(path, "perf-samples")) == {(100, CODE): 1}


def tids_and_pcs(records):
    shown = map(as_perf_would_show, records)
    return Counter((tid, pc & ADDRESS_BITS) for _, _, _, tid, _, pc, _ in shown)


@both_formats
@pytest.mark.parametrize("name", ["hiperf-48-byte", "hiperf-damaged", "quipper",
                                  "windowsperf-end", "windowsperf-timestamp"])
def test_raw_buffers_of_the_corpus(stock, export, dump, corpus, form, name):
    source = corpus / f"spe/raw/{name}.raw"
    exported = export(source, form, "--raw", "spe")
    assert stock.tids_and_pcs(exported) == tids_and_pcs(dump(source, "--raw", "spe"))


@both_formats
@pytest.mark.parametrize("name, count", [
    ("samples/pipe", 9), ("samples/plain-6.16", 7), ("samples/switches", 2), ("samples/zstd", 8),
    ("samples/zstd2", 7), ("samples/lost", 191), ("samples/armv7", 700), ("samples/intel-pt", 15),
    ("branch/amd-spec", 8), ("branch/skylake", 13), ("branch/haswell-6.8", 145),
    ("branch/arm64-hw-index", 5)])
def test_sample_files_of_the_corpus(stock, export, dump, corpus, form, name, count):
    source = corpus / f"{name}.data"
    exported = export(source, form)
    records = dump(source)
    assert len(records) == count
    assert stock.tids_and_pcs(exported) == tids_and_pcs(records)

    kept = "time_ns", "cpu", "tid", "pc", "image", "offset", "event", "period", "callers"
    for before, after in zip(records, dump(exported), strict=True):
        assert [after[key] for key in kept] == [before[key] for key in kept]
        assert after["comm"] == before["comm"] or before["tid"] == 0
