"""Captures whose right answers are known."""
import subprocess
import sys

import pytest

LAB_RECORDS = {"normal": 1032, "per-thread": 536, "pipe": 532, "snapshots": 4311}
SAMPLES = {
    "samples/pipe": 9, "samples/plain-6.16": 7, "samples/switches": 2, "samples/zstd": 8,
    "samples/zstd2": 7, "samples/lost": 191, "samples/armv7": 700, "samples/intel-pt": 15,
}


def test_records_of_real_hardware(ctl, corpus, tools, tmp_path):
    subprocess.run([sys.executable, "-B", tools / "spe_capture.py", tmp_path / "bc.data"],
                   check=True)
    summary = ctl.json("report", tmp_path / "bc.data")
    expected = {"samples": 66401, "loads": 30546, "stores": 8913, "branches": 26942,
                "atomics": 14, "l1d_miss": 62, "mispredicted": 222, "latency_cycles": 922696}
    assert {key: summary["totals"][key] for key in expected} == expected
    assert sum(summary["data_sources"].values()) == expected["loads"]
    assert summary["quality"]["damaged_bytes"] == 0
    assert [(row["pid"], row["comm"]) for row in summary["processes"]] == [(4242, "bc")]


@pytest.mark.parametrize("name", LAB_RECORDS)
def test_each_record_of_the_lab_counts_once(ctl, spe_lab, name):
    path = spe_lab / f"{name}.data"
    assert ctl.json("report", path)["totals"]["samples"] == LAB_RECORDS[name]
    serials = [(record["cpu"], record["data_address"]) for record in ctl.records(path)]
    assert len(serials) == LAB_RECORDS[name]
    # A ring that follows a thread does not say whose serial numbers it holds.
    assert name == "per-thread" or len(set(serials)) == len(serials)


@pytest.mark.parametrize("name", LAB_RECORDS)
def test_the_workload_is_named_at_its_split(ctl, spe_lab, name):
    summary = ctl.json("report", spe_lab / f"{name}.data", "--symfs", spe_lab / "symfs")
    busy, light = summary["functions"][:2]
    assert (busy["name"], light["name"]) == ("busy_function", "light_function")
    assert (busy["comm"], busy["image"]) == ("busy", "/usr/bin/busy")
    assert 2.4 < busy["samples"] / light["samples"] < 3.6


@pytest.mark.parametrize("name", LAB_RECORDS)
def test_a_pipe_reads_like_a_file(ctl, spe_lab, name):
    path = spe_lab / f"{name}.data"
    expected = ctl.json("report", path)
    assert ctl.json("report", "-", stdin=path.read_bytes()) == expected
    assert ctl.json("report", "/dev/stdin", stdin=path.read_bytes()) == expected
    with path.open("rb") as redirected:
        assert ctl.json("report", "-", stdin=redirected) == expected


def test_shown_and_omitted_rows_add_up(ctl, spe_lab):
    summary = ctl.json("report", spe_lab / "snapshots.data", "--top", 1)
    busy = summary["totals"]["samples"] - summary["idle"]["samples"]
    for key in "processes", "functions", "addresses":
        (row,), rest = summary[key], summary["omitted"][key]
        assert row["samples"] + rest["samples"] == busy
        assert row["share"] + rest["share"] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("name", SAMPLES)
def test_ordinary_samples(ctl, corpus, name):
    path = corpus / f"{name}.data"
    summary = ctl.json("report", path)
    assert (summary["source"], summary["totals"]["samples"]) == ("sample", SAMPLES[name])
    assert len(ctl.records(path)) == SAMPLES[name]
    assert f"{SAMPLES[name]} samples" in ctl("report", path).stdout


def test_trace_that_is_not_decoded_is_named(ctl, corpus):
    assert "Intel PT trace is not decoded" in ctl("report", corpus / "samples/intel-pt.data").stdout


@pytest.mark.parametrize("name, records, damaged", [
    ("hiperf-48-byte", 4, False), ("quipper", 2, False), ("windowsperf-end", 1, False),
    ("windowsperf-timestamp", 1, False), ("hiperf-mid-record", 0, True),
    ("hiperf-damaged", 27, True),
])
def test_raw_buffers(ctl, corpus, name, records, damaged):
    summary = ctl.json("report", "--raw", "spe", corpus / f"spe/raw/{name}.raw")
    assert summary["totals"]["samples"] == records
    assert (summary["quality"]["damaged_bytes"] > 0) == damaged
