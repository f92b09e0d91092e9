"""Lending the PMU to perf, and giving perf a snapshot."""

import re
import subprocess

from service import consecutive, function_row, serials

PERF_RECORD = "perf record --no-bpf-event -BN -a -e arm_spe_0// -o /tmp/lent.data"
TICK_NS = 1_000_000


def test_perf_is_locked_out_until_the_pmu_is_lent(guest, service):
    service.start()
    locked_out = guest.run(f"{PERF_RECORD} true", check=False)
    assert locked_out.returncode and "busy" in locked_out.stderr

    lent = guest.run(f"armtrace-ctl release -- {PERF_RECORD} sh -c 'busy 0.5; exit 7'", check=False)
    assert lent.returncode == 7
    by_perf = service.ctl("report /tmp/lent.data --comm busy")
    assert by_perf["source"] == "spe" and by_perf["functions"][0]["name"] == "busy_function"

    assert service.recording()["state"] == "recording"
    guest.run("rm /tmp/lent.data*; busy 0.3")
    summary = service.ctl("snapshot --comm busy")
    assert function_row(summary, "busy_function")
    assert any("interrupted" in warning for warning in summary["quality"]["warnings"])
    assert summary["window"]["seconds"] > by_perf["window"]["seconds"]


def test_pmu_comes_back_when_the_client_is_killed(guest, service, model):
    service.start()
    client = int(guest.run("armtrace-ctl release -- sh -c 'echo $$ >/tmp/child; exec sleep 600' "
                           "&>/dev/null & echo $!").stdout)
    service.await_recording(lambda now: now["state"] == "released")
    assert not any(unit.enabled for unit in model.state())
    guest.run(f"until [[ -s /tmp/child ]]; do sleep 0.1; done; kill -KILL {client}")
    service.await_recording(lambda now: now["state"] == "recording")
    guest.run("kill $(</tmp/child); rm /tmp/child")
    assert all(unit.enabled for unit in model.state())


def test_lease_by_time_and_resume(guest, service, model):
    service.start()
    guest.run("armtrace-ctl release --for 10m")
    written = [unit.records for unit in model.state()]
    assert service.recording()["state"] == "released"
    service.ctl("snapshot")
    found = serials(service.records(), 0)
    assert consecutive(found) and found[-1] == written[0]
    guest.run("armtrace-ctl resume")
    assert service.recording()["state"] == "recording"

    guest.run("armtrace-ctl release --for 3s")
    assert service.recording()["state"] == "released"
    service.await_recording(lambda now: now["state"] == "recording")


def perf_script(guest):
    """What the host's perf reads in the latest snapshot: (time, cpu, tid, pc, comm, symbol)."""
    guest.run("armtrace-ctl export latest --format perf -o /share/out.data\n"
              "chmod a+r /share/out.data")
    text = subprocess.run(
        ["perf", "script", "--force", "-i", guest.share / "out.data", "--symfs", guest.symfs,
         "--itrace=i1i", "--ns", "-F", "comm,tid,cpu,time,ip,sym"],
        check=True, capture_output=True, text=True).stdout
    line = re.compile(r" *(.+?) +(-?\d+) \[(\d+)\] +(\d+)\.(\d{9}): +([0-9a-f]+) (.*)")
    return sorted((int(seconds + ns), int(cpu), int(tid), int(pc, 16), comm, symbol)
                  for comm, tid, cpu, seconds, ns, pc, symbol
                  in (line.fullmatch(row).groups() for row in text.splitlines()))


def test_perf_reads_a_snapshot_as_armtrace_does_and_on_the_monotonic_clock(guest, service):
    service.start()
    spells = [tuple(map(int, line.split()))
              for line in guest.run("taskset -c 1 moments 20").stdout.splitlines()]
    summary = service.ctl("snapshot")
    ours = service.records()
    theirs = perf_script(guest)

    assert len(theirs) == summary["totals"]["samples"]
    assert [row[:4] for row in theirs] == sorted(
        (record["monotonic_ns"], record["cpu"], -1 if record["tid"] is None else record["tid"],
         int(record["pc"], 16)) for record in ours)
    marked = [row[0] for row in theirs if row[4:] == ("moments", "marked_function")]
    quiet = [row[0] for row in theirs if row[4:] == ("moments", "quiet_function")]
    assert marked == [record["monotonic_ns"] for record in ours
                      if record["function"] == "marked_function"]

    # A clock that is off by some time pushes samples that far across the edges of the spells.
    def outside_by(time):
        return min(max(start - time, time - end) for start, end in spells)

    error = max(max(map(outside_by, marked)), -min(map(outside_by, quiet)), 0)
    print("samples", len(theirs), "marked", len(marked), "worst misplacement in ns", error)
    assert len(marked) > 100 and len(quiet) > 100
    assert error < TICK_NS
