"""Instruction trace that others recorded, and stock perf as the reader of what we export."""
import subprocess
import sys
from pathlib import Path

import pytest

from etm_data import (CONTEXT_ID, RAW, TIMESTAMPS, VMID, EtmData, frames, laps, run, timestamp,
                      write_program)

LAB = Path(__file__).resolve().parents[1] / "data/etm-lab"
WALK = {"fib": 421329, "_start": 195207, "odd": 50345, "even": 49655}


@pytest.fixture
def perf_branches(perf):
    def script(path, symfs):
        done = subprocess.run([perf, "script", "-f", "-i", path, "--symfs", symfs, "--itrace=b",
                               "-F", "tid,ip,addr"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [line.split() for line in done.stdout.splitlines()]

    if not script(LAB / "per-cpu.data", LAB / "symfs"):
        pytest.skip("perf is built without OpenCSD")
    return script


def functions_of(summary):
    return {row["name"]: row["instructions"] for row in summary["functions"]}


def test_the_compiler_trace(ctl, corpus, tools, tmp_path):
    subprocess.run([sys.executable, "-B", tools / "etm_capture.py", tmp_path], check=True)
    summary = ctl.json("report", tmp_path / "perf.data", "--symfs", tmp_path / "symfs")
    assert summary["totals"] == {"ranges": 1740344, "instructions": 7581461, "exceptions": 34}
    assert [(row["pid"], row["instructions"]) for row in summary["processes"]] == [(4242, 7581461)]


@pytest.mark.parametrize("name", ["formatted", "raw", "per-cpu", "snapshot"])
def test_files_that_perf_wrote(ctl, corpus, name):
    folder = corpus / "etm/perf-written"
    summary = ctl.json("report", folder / f"{name}.data", "--symfs", folder / "symfs")
    assert (summary["totals"]["instructions"], functions_of(summary)) == (716536, WALK)
    assert summary["quality"]["warnings"] == []


@pytest.mark.parametrize("name", ["pixel5-v1", "pixel3-v0", "fvp-trbe-vmid"])
def test_simpleperf_names_its_missing_image(ctl, corpus, name):
    summary = ctl.json("report", corpus / f"etm/{name}.data")
    assert [image["image"] for image in summary["quality"]["missing_images"]] == [
        "/data/local/tmp/etm_test_loop"]
    assert "without the code that ran" in summary["empty_reason"]
    assert {line["comm"] for line in ctl.records(corpus / f"etm/{name}.data")
            if line["kind"] == "gap"} == {"etm_test_loop"}


def test_simpleperf_on_several_cpus(ctl, corpus):
    lines = ctl.records(corpus / "etm/pixel3-v0-4cpus.data")
    assert {line["cpu"] for line in lines if line.get("cause") == "missing_image"} >= {0, 2, 4}
    assert any(line.get("cause") == "overflow" for line in lines)


@pytest.mark.parametrize("name, warning", [
    ("pixel5-kernel-truncated", "the trace is truncated"),
    ("pixel7-missing-aux", "1,535,344 bytes of trace were recorded but are missing")])
def test_simpleperf_losses_are_warnings(ctl, corpus, name, warning):
    assert warning in ctl.json("report", corpus / f"etm/{name}.data")["quality"]["warnings"][0]


@pytest.mark.parametrize("name", ["formatted", "raw", "per-cpu", "snapshot"])
def test_perf_decodes_an_export_as_it_does_the_original(ctl, corpus, perf_branches, tmp_path, name):
    original, symfs = corpus / f"etm/perf-written/{name}.data", corpus / "etm/perf-written/symfs"
    ctl("export", original, "--symfs", symfs, "-o", tmp_path / "out.data")
    branches = perf_branches(tmp_path / "out.data", symfs)
    assert len(branches) > 150000 and branches == perf_branches(original, symfs)
    assert functions_of(ctl.json("report", tmp_path / "out.data", "--symfs", symfs)) == WALK


def taken_branches(lines):
    """(thread, from, to), as perf prints them."""
    ranges = [line for line in lines if line["kind"] == "range"]
    return [[str(one["tid"]), f"{int(one['end'], 16) - 4:x}", following["pc"][2:]]
            for one, following in zip(ranges, ranges[1:])
            if one["taken"] and one["cpu"] == following["cpu"]]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("configr, register", [(CONTEXT_ID, "context_id"), (VMID, "vmid")])
def test_perf_finds_our_branches_in_a_machine_wide_export(ctl, perf_branches, tmp_path, raw, timed,
                                                          configr, register):
    made = EtmData(configr | TIMESTAMPS * timed, ts_source=1)
    traces = [run(0, **{register: tid}) + timestamp(5000 + tid) * timed + laps(count)
              + timestamp(6000 + tid) * timed for count, tid in ((3, 100), (5, 200))]
    if raw:
        for cpu, trace in enumerate(traces):
            made.chunk(cpu, trace, RAW)
    else:
        made.chunk(1, frames((0x10, traces[0]), (0x12, traces[1])), 0)
    for name in "one", "two":
        write_program(tmp_path / "absent" / name)
    path = made.write(tmp_path)
    ctl("export", path, "--symfs", tmp_path, "-o", tmp_path / "out.data")
    ours = taken_branches(ctl.records(path, "--symfs", tmp_path))
    theirs = [[tid, source, target] for tid, source, _, target
              in perf_branches(tmp_path / "out.data", tmp_path) if "0" not in (source, target)]
    assert len(ours) == 22 and sorted(theirs) == sorted(ours)
