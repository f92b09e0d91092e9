"""armtrace-ctl dump: one JSON line for each record."""
import struct
import subprocess
import time

import pytest

from export_support import (ATOMIC_LOAD, BUSY_FUNCTION, LIGHT_FUNCTION, ns_of, one_process,
                            running_busy, spe_record)
from perf_data import BRANCH, EVENT_ID, IP_TID_TIME_CPU_IDENTIFIER, MISC_USER


@pytest.fixture
def dump(ctl, spe_lab):
    return lambda source, *flags: ctl.records(source, "--symfs", spe_lab / "symfs", *flags)


def test_every_key_of_an_spe_record(dump, tmp_path):
    record = spe_record(1000, context=100, operation=ATOMIC_LOAD, events=0x100E, latency=300,
                        address=0x0500FFFF12345678, physical=1 << 63 | 0x8000, source=9,
                        after_pc=struct.pack("<BHBH", 0x99, 20, 0x9A, 3))
    capture = one_process([record])
    monotonic_clock, realtime = 1, 1_700_000_000 * 10**9
    capture.add(80, struct.pack("<QIIQQ", 29, 1, monotonic_clock, realtime, ns_of(1000) - 5000))

    assert dump(capture.write(tmp_path)) == [{
        "time": "2023-11-14T22:13:20.000005Z", "time_ns": ns_of(1000), "monotonic_ns": ns_of(1000),
        "cpu": 0, "pid": 100, "tid": 100, "comm": "busy", "attribution": "context",
        "pc": hex(BUSY_FUNCTION), "kernel": False, "image": "/usr/bin/busy", "offset": "0x7e0",
        "function": "busy_function", "ticks": 1000, "el": 0,
        "operation": {"class": "load", "subclass": "extended", "header": 0x49, "payload": 6,
                      "traits": ["atomic"], "vector_bits": None},
        "events": ["retired", "l1d_access", "l1d_miss"], "event_bits": "0x100e",
        "latency_cycles": 300, "issue_latency_cycles": 20, "translation_latency_cycles": 3,
        "data_address": "0xffff12345678", "physical_address": "0x8000", "target": None,
        "previous_target": None, "data_source": "peer_core", "data_source_code": 9,
    }]


def test_what_a_record_does_not_tell_is_null(dump, tmp_path):
    path = tmp_path / "bare"
    path.write_bytes(struct.pack("<BQB", 0xB0, 0x1000, 1))
    [record] = dump(path, "--raw", "spe")
    told = {key: value for key, value in record.items() if value is not None}
    assert told == {"pc": "0x1000", "kernel": False, "el": 0}


def test_branch_has_its_target(dump, tmp_path):
    branch = spe_record(5, operation=BRANCH, target=1 << 63 | LIGHT_FUNCTION)
    [record] = dump(one_process([branch]).write(tmp_path))
    assert record["target"] == hex(LIGHT_FUNCTION)
    assert record["operation"]["traits"] == ["conditional"]


@pytest.mark.parametrize("comm, shown", [
    (b'a"b\\c', 'a"b\\c'), (b"\n\x1b[2J\x7f", "\n\x1b[2J\x7f"), ("né€".encode(), "né€"),
    (b"cut\xe2\x82", "cut\ufffd\ufffd"), (b"\xed\xa0\x80", "\ufffd" * 3)])
def test_any_name_gives_valid_json(dump, tmp_path, comm, shown):
    [record] = dump(one_process([spe_record(5, context=100)], comm).write(tmp_path))
    assert record["comm"] == shown


def test_rings_are_merged_by_time_and_repeats_left_out(dump, spe_lab):
    records = dump(spe_lab / "snapshots.data")
    times = [record["time_ns"] for record in records]
    assert times == sorted(times)
    assert len(records) == len({(r["cpu"], r["data_address"]) for r in records}) == 4311


def test_tail_is_the_end_of_what_the_filter_takes(dump, spe_lab):
    busy = [record for record in dump(spe_lab / "snapshots.data") if record["comm"] == "busy"]
    assert dump(spe_lab / "snapshots.data", "--comm", "busy", "--tail", 7) == busy[-7:]
    assert dump(spe_lab / "snapshots.data", "--comm", "busy", "--tail", 10**6) == busy
    assert dump(spe_lab / "snapshots.data", "--tid", 99999) == []


def test_caller_is_looked_up_before_its_return_address(dump, tmp_path):
    capture = running_busy(spe=False)
    call_chain, user_context = 0x20, 2**64 - 512
    sample_type = struct.pack("<Q", IP_TID_TIME_CPU_IDENTIFIER | call_chain)
    capture.attr = capture.attr[:24] + sample_type + capture.attr[32:]
    end_of_busy_function = LIGHT_FUNCTION - 0x10
    capture.add(9, struct.pack("<QQii6Q", EVENT_ID, LIGHT_FUNCTION, 100, 100, 9, 1, 3,
                               user_context, LIGHT_FUNCTION, end_of_busy_function), MISC_USER)

    [record] = dump(capture.write(tmp_path))
    assert (record["event"], record["period"]) == ("cpu-clock", 1024)
    assert (record["function"], record["attribution"]) == ("light_function", "sample")
    assert record["callers"] == [{"pc": hex(end_of_busy_function), "kernel": False,
                                  "image": "/usr/bin/busy", "function": "busy_function"}]


def test_samples_of_several_events_are_in_time_order(dump, corpus):
    records = dump(corpus / "samples/lost.data")
    times = [record["time_ns"] for record in records]
    assert len(records) == 191 and times == sorted(times)
    assert len({record["event"] for record in records}) > 1


def test_a_million_records_stream_within_a_minute(ctl, tmp_path):
    path = one_process([spe_record(5, context=100, address=64)] * 10**6).write(tmp_path)
    start = time.monotonic()
    with subprocess.Popen(ctl.command("dump", path), stdout=subprocess.PIPE) as child:
        lines = sum(block.count(b"\n") for block in iter(lambda: child.stdout.read(1 << 20), b""))
    assert (child.returncode, lines) == (0, 10**6)
    assert time.monotonic() - start < 60
