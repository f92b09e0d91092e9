"""Instruction trace that is made here, so that each right answer is known by construction."""
import pytest

from etm_data import (BARRIER, CONTEXT_ID, CYCLE_COUNTS, ENTRY, EXCEPTION_RETURN, LAP_INSTRUCTIONS,
                      OVERFLOW, OVERWRITE, RAW, RESERVED, SYNC, SYNC_WITH_CYCLES, TAKEN,
                      TIMESTAMPS, TRACE_ON, TRUNCATED, VMID, EtmData, address, enter, frames, irq,
                      laps, run, timestamp, write_program)


@pytest.fixture
def arguments(tmp_path):
    for name in "one", "two":
        write_program(tmp_path / "absent" / name)
    return lambda made: (made.write(tmp_path), "--symfs", tmp_path)


@pytest.fixture
def report(ctl, arguments):
    return lambda made, *flags: ctl.json("report", *arguments(made), *flags)


def laps_by(rows, key):
    return {row[key]: row["instructions"] / LAP_INSTRUCTIONS for row in rows if row["instructions"]}


def laps_by_pid(summary):
    return laps_by(summary["processes"], "pid")


def laps_by_cpu(summary):
    return laps_by(summary["window"]["cpus"], "cpu")


def gaps_of(summary):
    return {cause: (gaps["count"], gaps["skipped_bytes"])
            for cause, gaps in summary["quality"]["gaps"].items() if gaps["count"]}


def one_chunk(trace, flags=RAW, **settings):
    made = EtmData(**settings)
    made.chunk(0, trace, flags)
    return made


@pytest.mark.parametrize("version", [0, 1, 2])
def test_a_range_is_divided_between_its_functions(report, version):
    summary = report(one_chunk(run(10, context_id=100), version=version))
    assert summary["totals"] == {"instructions": 70, "ranges": 30, "exceptions": 0}
    assert [(row["name"], row["instructions"], row["ranges"]) for row in summary["functions"]] == [
        ("first", 30, 10), ("second", 30, 10), ("leaf", 10, 10)]
    assert gaps_of(summary) == {} and summary["window"]["period"] is None


def test_a_newer_header_is_named(report):
    summary = report(one_chunk(run(1, context_id=100), version=3))
    assert "header version 3" in summary["quality"]["warnings"][0]
    assert list(gaps_of(summary)) == ["unknown_tracer"]


@pytest.mark.parametrize("configr, pid", [(CONTEXT_ID, 100), (VMID, 200), (CONTEXT_ID | VMID, 200),
                                          (0, 100)])
def test_trcconfigr_says_which_register_holds_the_thread(report, configr, pid):
    summary = report(one_chunk(run(2, context_id=100, vmid=200), configr=configr))
    assert (laps_by_pid(summary), summary["quality"]["attribution"]) == ({pid: 2}, "context")


def test_each_thread_is_decoded_against_its_own_code(report, tmp_path):
    (tmp_path / "absent/two").unlink()
    summary = report(one_chunk(run(2, context_id=100) + enter(context_id=200) + laps(5)
                               + enter(context_id=100) + laps(1)))
    assert (laps_by_pid(summary), gaps_of(summary)) == ({100: 3}, {"missing_image": (1, 0)})
    assert summary["quality"]["missing_images"] == [
        {"image": "/absent/two", "reason": "file not found", "instructions": 0, "gaps": 1}]


def test_an_id_does_not_outlive_its_chunk(report):
    made = EtmData()
    made.chunk(0, run(2, context_id=100), tid=200)
    made.chunk(0, run(3), tid=200)
    made.chunk(0, run(4, context_id=0), tid=200)
    assert laps_by_pid(report(made)) == {100: 2, 200: 7}


def test_trace_without_a_time_belongs_to_the_program_of_its_chunk(report):
    made = EtmData()
    made.chunk(0, run(2, context_id=100), time=50)
    made.exec(60, 100, b"two")
    made.chunk(0, run(3, context_id=100), time=70)
    assert laps_by(report(made)["processes"], "comm") == {"one": 2, "two": 3}


def switching(ts_source):
    made = EtmData(TIMESTAMPS, ts_source=ts_source)
    made.switch(1000, 0, 0, 100)
    made.switch(2000, 0, 100, 200)
    made.chunk(0, SYNC + timestamp(1500) + TRACE_ON + enter() + laps(2)
               + timestamp(2500) + TRACE_ON + enter() + laps(3))
    return made


def test_switch_records_name_the_thread_when_timestamps_are_of_their_clock(report):
    summary = report(switching(1))
    assert laps_by_pid(summary) == {100: 2, 200: 3}
    assert summary["quality"]["attribution"] == "switch"
    assert laps_by_pid(report(switching(-1))) == {}


def test_filters(ctl, arguments, report):
    assert laps_by_pid(report(switching(1), "--comm", "one")) == {100: 2}
    assert laps_by_pid(report(switching(1), "--last", "500ns")) == {200: 3}
    assert "matches the selection" in report(switching(1), "--cpu", 1)["empty_reason"]
    assert "no timestamps" in ctl.fails("report", *arguments(switching(-1)), "--last", "1s")


@pytest.mark.parametrize("piece", [2, 3, 7, 100])
def test_cpus_on_one_sink_are_told_apart(report, piece):
    traces = {0x10: run(20, context_id=100), 0x12: run(30, context_id=200)}
    runs = [(source, trace[at:at + piece]) for at in range(0, 500, piece)
            for source, trace in traces.items()]
    summary = report(one_chunk(frames(*runs), 0))
    assert (laps_by_cpu(summary), laps_by_pid(summary)) == ({0: 20, 1: 30}, {100: 20, 200: 30})


def test_trace_ids_repeat_across_sinks(ctl, arguments, tmp_path):
    made = EtmData(version=2, cpus=4)
    for cpu, (trace_id, sink) in enumerate([(1, 0xA), (2, 0xA), (1, 0xB), (2, 0xB)]):
        made.hw_id(cpu, trace_id, sink)
    made.chunk(0, frames((1, run(1, context_id=100)), (2, run(2, context_id=100))), 0)
    made.chunk(3, frames((1, run(3, context_id=100)), (2, run(4, context_id=100))), 0)
    path, *flags = arguments(made)
    ctl("export", path, *flags, "-o", tmp_path / "export.data")
    for file in path, tmp_path / "export.data":
        assert laps_by_cpu(ctl.json("report", file, *flags)) == {0: 1, 1: 2, 2: 3, 3: 4}


def test_a_reported_id_beats_the_header(report):
    made = EtmData(version=2)
    made.hw_id(1, 0x10)
    made.chunk(0, frames((0x10, run(2, context_id=100)), (0x12, run(1, context_id=100))), 0)
    summary = report(made)
    assert (laps_by_cpu(summary), list(gaps_of(summary))) == ({1: 2}, ["unknown_tracer"])


def test_nothing_continues_across_a_barrier_or_a_chunk(report):
    first, orphan = frames((0x10, run(2, context_id=100))), frames((0x10, laps(5)))
    made = one_chunk(first + BARRIER + orphan + first, 0)
    made.chunk(0, orphan, 0)
    summary = report(made)
    assert (laps_by_cpu(summary), gaps_of(summary)) == ({0: 4}, {"no_sync": (2, 2 * len(laps(5)))})


def test_frames_whose_id_was_overwritten_are_a_gap(report):
    summary = report(one_chunk(frames((0x10, run(5, context_id=100)))[16:]
                               + frames((0x10, run(2, context_id=100))), 0))
    assert (laps_by_cpu(summary), list(gaps_of(summary))) == ({0: 2}, ["no_sync"])


@pytest.mark.parametrize("damage, cause, skipped", [
    (OVERFLOW, "overflow", 0), (OVERFLOW + laps(1), "overflow", len(laps(1))),
    (RESERVED, "decode_error", 1), (RESERVED + laps(1), "decode_error", 1 + len(laps(1))),
    (address(0x1000) + TAKEN, "no_mapping", 0)])
def test_decoding_resumes_after_a_gap(report, damage, cause, skipped):
    summary = report(one_chunk(run(2, context_id=100) + damage + run(3, context_id=100)))
    assert (laps_by_pid(summary), gaps_of(summary)) == ({100: 5}, {cause: (1, skipped)})
    assert summary["quality"]["damaged_bytes"] == skipped


def test_padding_is_no_gap_and_truncation_is_one(report):
    summary = report(one_chunk(b"\x70" * 100 + run(2, context_id=100), RAW | TRUNCATED))
    assert (laps_by_pid(summary), gaps_of(summary)) == ({100: 2}, {"truncated": (1, 0)})


def test_overlapping_snapshots_count_once(report):
    made, traces = EtmData(), [run(count, context_id=100) for count in (1, 2, 4, 8)]
    starts = [sum(map(len, traces[:i])) for i in range(5)]
    for start, trace in zip(starts, traces):
        made.notice(0, start, len(trace), RAW | OVERWRITE)
    stream = b"".join(traces)
    made.payload(0, 5, stream[5:starts[3]])
    made.payload(0, 5, stream[5:starts[3]])
    made.payload(0, starts[2] - 9, stream[starts[2] - 9:])
    summary = report(made)
    assert laps_by_pid(summary) == {100: 14}
    assert summary["quality"]["overwritten_bytes"] == 5
    assert summary["quality"]["duplicate_bytes"] == starts[3] - 5 + len(traces[2]) + 9


def test_dump_has_each_event_in_order(ctl, arguments):
    trace = (b"\xf7" * 3 + SYNC_WITH_CYCLES + TRACE_ON + enter(context_id=100) + timestamp(5000)
             + laps(1) + b"\x0e\x05" + irq(ENTRY + 8) + EXCEPTION_RETURN + address(ENTRY + 8)
             + TAKEN + OVERFLOW)
    made = one_chunk(trace, configr=CONTEXT_ID | TIMESTAMPS | CYCLE_COUNTS, ts_source=1)
    lines = ctl.records(*arguments(made))
    expected = [
        {"kind": "gap", "cause": "no_sync", "skipped_bytes": 3},
        {"kind": "context", "el": 0, "context_id": 100, "vmid": None, "tid": 100},
        {"kind": "timestamp", "ticks": 5000, "time_ns": 5000},
        {"kind": "range", "pc": hex(ENTRY), "end": hex(ENTRY + 20), "instructions": 5,
         "branch": "call", "indirect": False, "taken": True, "function": "first", "time_ns": 5000},
        {"kind": "range", "branch": "return", "indirect": True, "function": "leaf", "comm": "one"},
        {"kind": "range", "branch": "jump", "indirect": False, "cpu": 0},
        {"kind": "cycles", "cycles": 21},
        {"kind": "range", "instructions": 2, "branch": None, "taken": False},
        {"kind": "exception", "exception": "irq", "pc": hex(ENTRY + 8)},
        {"kind": "exception_return"},
        {"kind": "range", "instructions": 3},
        {"kind": "gap", "cause": "overflow"}]
    told = [line for line in lines if line["kind"] != "trace_on"]
    assert [line["kind"] for line in told] == [line["kind"] for line in expected]
    assert [{key: line[key] for key in want} for line, want in zip(told, expected)] == expected
    assert ctl.records(*arguments(made), "--tail", 3) == lines[-3:]


def test_text(ctl, arguments, tmp_path):
    (tmp_path / "absent/two").unlink()
    made = one_chunk(run(1000, context_id=100) + OVERFLOW + run(1, context_id=200))
    text = ctl("report", *arguments(made), "--sort", "ranges").stdout
    for part in ("7,000 instructions, 3,000 ranges", "1 where the tracer overflowed", "RANGES",
                 "no code     /absent/two (1 gap): file not found", "INSTRUCTIONS"):
        assert part in text
    assert "none lost" not in text and "sample" not in text


def test_exports_that_trace_cannot_give(ctl, arguments, tmp_path):
    made, out = one_chunk(run(1, context_id=100)), tmp_path / "out"
    assert "cannot be cut" in ctl.fails("export", *arguments(made), "--pid", 100, "-o", out)
    assert "no samples" in ctl.fails("export", *arguments(made), "--format=perf-samples", "-o", out)
