"""Constructed files: the forms that perf.data takes, and who gets the credit for a sample."""
import pytest

from perf_data import (BRANCH, CODE, L1D_ACCESS, L1D_MISS, MISPREDICTED, NEOVERSE_N1, STORE,
                       PerfData, spe_record)

AMPERE_ONE_A = 0xC00FAC40
MS = 1_000_000


def owners(ctl, path):
    return [(record["pid"], record["comm"], record["image"]) for record in ctl.records(path)]


def known(counts):
    return {key: count for key, count in counts.items() if count}


def test_each_cpu_has_its_own_data_sources(ctl, tmp_path):
    made = PerfData(cpu_midrs=[NEOVERSE_N1, AMPERE_ONE_A])
    made.trace(0, spe_record(1, 5, source=8))
    made.trace(1, spe_record(2, 5, source=8), spe_record(3, 5, source=7),
               spe_record(4, 5, source=7, operation=STORE), spe_record(5, 5))
    summary = ctl.json("report", made.write(tmp_path))
    assert known(summary["data_sources"]) == {"l2": 1, "l1d": 1, "dram": 1}
    assert [core["midr"] for core in summary["host"]["cores"]] == ["0x410fd0c0", "0xc00fac40"]


def test_an_unknown_core_gives_raw_codes(ctl, tmp_path):
    made = PerfData(midr=0x990F1230)
    made.trace(0, spe_record(1, 5, source=0), spe_record(2, 5, source=14),
               spe_record(3, 5, source=14))
    path = made.write(tmp_path)
    assert known(ctl.json("report", path)["data_sources"]) == {"raw_codes": {"0": 1, "14": 2}}
    assert "code 14 66.7%" in ctl("report", path).stdout


@pytest.mark.parametrize("attr_size", [64, 128, 136, 144, 256])
def test_attrs_of_any_size(ctl, tmp_path, attr_size):
    made = PerfData(attr_size=attr_size, config=1 | 1 << 33)
    made.exec(1, 5, b"five")
    made.trace(0, spe_record(2, 5))
    summary = ctl.json("report", made.write(tmp_path))
    assert (summary["window"]["period"], summary["window"]["filters"]) == (1024, {"load_filter": 1})
    assert summary["processes"][0]["comm"] == "five"
    assert ctl.json("report", "-", stdin=made.piped()) == summary


@pytest.mark.parametrize("size", [16, 65528, 65536, 300000])
def test_records_of_simpleperf_are_stepped_over(ctl, tmp_path, size):
    made = PerfData(spe=False)
    made.sample(1, 5)
    made.simpleperf_record(size)
    made.sample(2, 5)
    summary = ctl.json("report", made.write(tmp_path))
    assert (summary["totals"]["samples"], summary["quality"]["warnings"]) == (2, [])


def test_a_record_may_span_two_payloads(ctl, tmp_path):
    trace = b"".join(spe_record(time, 5) for time in (1, 2, 3))
    made = PerfData()
    made.trace(0, trace[:40])
    made.trace(1, spe_record(4, 5))
    made.trace(0, trace[40:])
    assert [record["time_ns"] for record in ctl.records(made.write(tmp_path))] == [1, 2, 3, 4]


def test_a_raw_buffer_may_begin_and_end_anywhere(ctl):
    trace = b"".join(spe_record(time, 5) for time in range(1, 7))
    records = ctl.records("-", "--raw", "spe", stdin=trace[5:-3])
    assert [record["ticks"] for record in records] == [2, 3, 4, 5]


def test_what_the_records_cannot_tell_is_null(ctl):
    only_a_pc = spe_record(1)[:9] + b"\x01"
    summary = ctl.json("report", "-", "--raw", "spe", stdin=only_a_pc)
    assert known(summary["totals"]) == {"samples": 1}
    assert summary["totals"]["loads"] is summary["totals"]["l1d_miss"] is None
    assert summary["data_sources"] is summary["window"]["seconds"] is None
    assert "no timestamps" in ctl.fails("report", "-", "--raw", "spe", "--last", "1s",
                                        stdin=only_a_pc)


@pytest.mark.parametrize("spe", [True, False])
def test_exec_exit_and_a_reused_id(ctl, tmp_path, spe):
    made = PerfData(spe=spe)
    made.exec(1, 2, b"shell")
    made.fork(10, 5, 5, parent=2)
    made.exec(20, 5, b"first")
    made.exit(30, 5, 5)
    made.fork(40, 5, 5, parent=2)
    made.exec(50, 5, b"second")
    for time in 15, 25, 45, 55:
        if spe:
            made.trace(0, spe_record(time, 5))
        else:
            made.sample(time, 5)
    path = made.write(tmp_path)
    names = ["shell", "first", "shell", "second"]
    assert owners(ctl, path) == [(5, name, f"/absent/{name}") for name in names]
    assert sorted(row["comm"] for row in ctl.json("report", path)["processes"]) == sorted(names)


def test_a_thread_id_reused_by_another_process(ctl, tmp_path):
    made = PerfData()
    made.exec(1, 2, b"two")
    made.exec(1, 3, b"three")
    made.fork(10, 2, 9, parent=2)
    made.exit(20, 2, 9)
    made.fork(30, 3, 9, parent=3)
    made.trace(0, spe_record(15, 9), spe_record(35, 9))
    assert owners(ctl, made.write(tmp_path)) == [(2, "two", "/absent/two"),
                                                 (3, "three", "/absent/three")]


def test_a_mapping_explains_only_its_own_time_and_process(ctl, tmp_path):
    made = PerfData()
    made.exec(1, 2, b"parent")
    made.fork(10, 3, 3, parent=2)
    made.map(20, 2, b"/absent/plugin")
    made.trace(0, spe_record(15, 2), spe_record(25, 2), spe_record(26, 3))
    functions = ctl.json("report", made.write(tmp_path))["functions"]
    assert {row["image"]: row["samples"] for row in functions} == {"/absent/parent": 2,
                                                                   "/absent/plugin": 1}


def test_without_context_packets_switches_tell_the_thread(ctl, tmp_path):
    made = PerfData()
    made.exec(1, 2, b"two")
    made.exec(1, 3, b"three")
    made.switch(20, 0, leaving=2, entering=3)
    made.switch(30, 0, leaving=3, entering=0)
    made.trace(0, spe_record(10), spe_record(25), spe_record(35, pc=0xFFFF800008001000))
    made.trace(1, spe_record(40))
    path = made.write(tmp_path)
    assert [record["tid"] for record in ctl.records(path)] == [2, 3, 0, None]
    summary = ctl.json("report", path)
    assert (summary["quality"]["attribution"], summary["idle"]["samples"]) == ("switch", 1)
    assert summary["quality"]["unattributed_share"] == pytest.approx(1 / 3, abs=1e-5)


def test_lost_switches_credit_nobody(ctl, tmp_path):
    made = PerfData()
    made.exec(1, 2, b"two")
    made.exec(1, 3, b"three")
    made.switch(10, 0, leaving=0, entering=2)
    made.lost(30, 0, count=7)
    made.switch(40, 0, leaving=0, entering=3)
    made.trace(0, spe_record(20), spe_record(45))
    path = made.write(tmp_path)
    assert [record["tid"] for record in ctl.records(path)] == [None, 3]
    assert ctl.json("report", path)["quality"]["lost_sideband"] == 7


@pytest.fixture
def mixed(tmp_path):
    """Each process leads in one count. The record at N ms is the Nth."""
    made = PerfData()
    for pid, comm in (2, b"many"), (3, b"slow"), (4, b"misses"), (5, b"guesses"):
        made.exec(1, pid, comm)
    made.fork(2, 2, 20, parent=2)
    made.name(3, 2, 20, b"worker")
    made.trace(0, spe_record(1 * MS, 2), spe_record(3 * MS, 20, pc=CODE + 4),
               spe_record(5 * MS, 3, latency=900))
    made.trace(1, spe_record(2 * MS, 2), spe_record(4 * MS, 4, events=L1D_ACCESS | L1D_MISS),
               spe_record(6 * MS, 5, operation=BRANCH, events=MISPREDICTED))
    return made.write(tmp_path)


@pytest.mark.parametrize("flags, taken", [
    ("--pid 2", [1, 2, 3]), ("--tid 20", [3]), ("--comm many", [1, 2, 3]), ("--comm worker", [3]),
    ("--cpu 1", [2, 4, 6]), ("--cpu 0-1,9", [1, 2, 3, 4, 5, 6]), ("--last 1500us", [5, 6]),
    ("--pid=2 --cpu=0", [1, 3]), ("--comm man", []), ("--cgroup /system.slice", []),
])
def test_filters(ctl, mixed, flags, taken):
    assert [record["time_ns"] // MS for record in ctl.records(mixed, *flags.split())] == taken
    summary = ctl.json("report", mixed, *flags.split())
    assert summary["totals"]["samples"] == len(taken)
    assert summary["empty_reason"] == (None if taken else "no sample matches the selection")


def test_tail_takes_the_last_that_pass_the_filters(ctl, mixed):
    records = ctl.records(mixed, "--tail", 2, "--cpu", 0)
    assert [record["time_ns"] // MS for record in records] == [3, 5]


@pytest.mark.parametrize("key, leader", [
    ("samples", "many"), ("latency", "slow"), ("l1d_miss", "misses"), ("mispredicted", "guesses"),
])
def test_sort(ctl, mixed, key, leader):
    summary = ctl.json("report", mixed, "--sort", key, "--top", 1)
    for rows in "processes", "functions", "addresses":
        assert [row["comm"] for row in summary[rows]] == [leader]
    assert summary["omitted"]["processes"]["rows"] == 3


def test_a_sort_key_that_the_source_lacks(ctl):
    made = PerfData(spe=False)
    made.sample(1, 5)
    assert "it has samples" in ctl.fails("report", "-", "--sort", "l1d_miss", stdin=made.piped())
