"""Checks the CoreSight model and the encoder, with stock perf as the independent reader."""

import re
import shutil

import pytest

import kcore
import stock_perf
import user_path
from etm_trace import assert_same
from stock_perf import aux_records, instructions, recording

pytestmark = pytest.mark.once

TRUNCATED, OVERWRITE, COLLISION, RAW = 1, 2, 8, 0x100
BARRIER = b"\xff\xff\xff\x7f" * 4
TIMESTAMP = 1 << 28
HW_ID_EVENT = ": event: 21\n"
# Without it, perf spends seconds on reading /proc.
QUICK = "--synth=no"


def assert_traces(guest, data, *traces):
    decoded = instructions(guest, data)
    assert set(decoded) == {trace.pid for trace in traces}
    for trace in traces:
        assert_same(decoded[trace.pid], trace.pcs)


def test_two_cpus_share_a_sink(guest, coresight):
    coresight.load("etr", context=True)
    with recording(guest, f"{QUICK} -a -e cs_etm/@tmc_etr0/u") as data:
        traces = coresight.run_together()
        state = coresight.state()

    assert_traces(guest, data, *traces)
    assert [tracer.blocks for tracer in state] == [len(trace.blocks) for trace in traces]
    assert all(tracer.config & TIMESTAMP and tracer.exclude_kernel for tracer in state)
    assert len(aux_records(guest, data)) == 1
    assert traces[0].counts().most_common(1)[0][0] == "hot"
    if guest.kernel != "6.1":
        assert stock_perf.script(guest, data, "--no-itrace", "-D").count(HW_ID_EVENT) == 2


def test_raw_trace_with_an_overflow(guest, coresight):
    coresight.load("trbe", context=True)
    with recording(guest, f"{QUICK} -C 1 -e cs_etm/cycacc/u") as data:
        coresight.kernel_trace(cpu=1)
        trace = coresight.run(cpu=1, repeat=2, overflow=1)

    assert_traces(guest, data, trace)
    assert [record.flags for record in aux_records(guest, data)] == [RAW]
    assert coresight.state()[1].missed == 1
    packets = stock_perf.script(guest, data, "-D")
    assert packets.count("I_OVERFLOW") == 1
    cycles = re.findall(r"I_CCNT_F1.*Count=(\w+)", packets)
    assert sum(int(count, 0) for count in cycles) == len(trace.pcs)


def test_a_task_with_an_address_filter(guest, coresight):
    coresight.load("etr")
    process = coresight.start(cpu=1)
    text = "0/0x1000@/usr/local/bin/etm-walk"
    with recording(guest, f"--per-thread -p {process.pid} -e cs_etm//u "
                          f"--filter 'filter {text}'") as data:
        trace = process.walk()

    assert_traces(guest, data, trace)
    assert coresight.state()[1].filters == [["filter", 0x400000, 0x401000]]


def test_a_copy_of_the_program_in_a_cgroup(guest, coresight, tmp_path):
    coresight.load("etr", context=True)
    cgroup, copy = "/sys/fs/cgroup/traced", "/tmp/walk-copy"
    guest.run(f"mkdir {cgroup}")
    try:
        with recording(guest, f"{QUICK} -a -e cs_etm//u -G traced") as data:
            coresight.run(cpu=1, seed=2)
            trace = coresight.run(cpu=1, cgroup=cgroup, path=copy)
    finally:
        guest.run(f"rm -f {copy}; rmdir {cgroup}")
    (tmp_path / "tmp").mkdir()
    shutil.copy(f"{guest.symfs}{user_path.PROGRAM}", f"{tmp_path}{copy}")

    decoded = instructions(guest, data, "--symfs", tmp_path)
    assert set(decoded) == {trace.pid}
    assert_same(decoded[trace.pid], trace.pcs)


def test_a_wrapped_sink_keeps_a_suffix(guest, coresight):
    coresight.load("etf", buffer_size=16384, context=True)
    with recording(guest, f"{QUICK} -C 0 -Se -m 8,16 -e cs_etm//u") as data:
        trace = coresight.run(repeat=3)

    assert aux_records(guest, data) == [(16384, 16384, OVERWRITE)]
    assert BARRIER in data.read_bytes()
    pcs = instructions(guest, data)[trace.pid]
    assert sum(block.instructions for block in trace.blocks[-3:]) <= len(pcs) < len(trace.pcs)
    assert_same(pcs, trace.pcs[-len(pcs):])


def test_a_raw_ring_wraps_and_is_truncated(guest, coresight):
    coresight.load("trbe")
    with recording(guest, f"{QUICK} -C 1 -Se -m 8,4 -e cs_etm//u") as data:
        coresight.run(cpu=1, repeat=3)
        coresight.truncate(cpu=1)
        assert not coresight.state()[1].enabled

    *laps, last = aux_records(guest, data)
    assert laps and laps == [(16384 * (n + 1), 16384, RAW | OVERWRITE | COLLISION)
                             for n in range(len(laps))]
    assert last.flags == RAW | OVERWRITE | TRUNCATED


def test_kernel_trace(guest, coresight, tmp_path):
    coresight.load("etr", context=True)
    with recording(guest, f"{QUICK} -C 0 -e cs_etm//k") as data:
        coresight.run()
        trace = coresight.kernel_trace()
    kallsyms = kcore.save(guest, trace.functions, tmp_path)

    found = stock_perf.script(guest, data, "--kallsyms", kallsyms, "--itrace=i1i", "-F",
                              "tid,ip,sym").splitlines()
    assert_same([line.split() for line in found],
                [[str(trace.pid), f"{pc:x}", name] for pc, name in zip(trace.pcs, trace.names())])


def test_the_vmid_needs_el2(guest, coresight):
    coresight.load("etr")
    with recording(guest, f"{QUICK} -C 1 -e cs_etm/contextid2/u"):
        tracer = coresight.state()[1]

    assert (tracer.enabled, tracer.refusals > 0) == (guest.el2, not guest.el2)
