"""What a live snapshot says."""
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from daemon_support import configuration, samples_in, seconds_of, wait_for, work

pytest_plugins = ["daemon_fixtures"]


def end(process):
    process.kill()
    process.wait()


def comms(summary):
    return {row["comm"] for row in summary["processes"]}


def test_the_hot_function_and_its_process_are_named(daemon, busy, folder):
    daemon.start()
    process = busy()
    work(process.pid, 0.5)
    summary = daemon.ctl.json("snapshot", "--pid", process.pid)
    hottest = summary["functions"][0]
    assert (hottest["name"], hottest["image"]) == ("busy_function", str(folder / "busy"))
    assert (hottest["pid"], hottest["comm"]) == (process.pid, "busy")
    assert samples_in(summary, "light_function") > 0
    assert (summary["source"], summary["recording"]) == ("sample", "default")
    assert summary["cause"] == {"type": "request", "uid": os.geteuid()}
    assert "busy_function" in daemon.ctl("report", summary["id"], "--pid", process.pid).stdout


def test_a_process_older_than_the_daemon_is_named(daemon, busy):
    process = busy()
    daemon.start()
    work(process.pid)
    assert samples_in(daemon.snapshot(f"pid={process.pid}"), "busy_function") > 0


def test_dump_has_call_chains_in_time_order(daemon, busy):
    daemon.start()
    pid = busy().pid
    summary = daemon.snapshot(f"pid={pid}")
    records = daemon.ctl.records(summary["id"], "--pid", pid)
    assert len(records) == summary["totals"]["samples"]
    assert [r["time_ns"] for r in records] == sorted(r["time_ns"] for r in records)
    # A leaf may keep no frame, which hides main() but never what called main().
    chains = [r["callers"] for r in records if r["function"] == "busy_function"]
    assert chains and all(chains)
    assert any(caller["function"] == "main" or "libc" in (caller["image"] or "")
               for chain in chains for caller in chain)


def test_times_are_those_of_the_systems_clocks(daemon, busy):
    launched = time.time()
    daemon.start()
    born, born_ns = time.time(), time.monotonic_ns()
    process = busy()
    end(process)
    died, died_ns = time.time(), time.monotonic_ns()
    summary = daemon.snapshot()
    start = seconds_of(summary["window"]["start"])
    assert launched < start < born
    assert died < start + summary["window"]["seconds"] + 1e-5 < time.time()
    assert died < seconds_of(summary["time"]) < time.time()
    records = [r for r in daemon.ctl.records("latest", "--pid", process.pid)
               if r["function"] == "busy_function"]
    assert records
    assert all(born < seconds_of(r["time"]) < died for r in records)
    assert all(born_ns < r["monotonic_ns"] < died_ns for r in records)


def test_a_report_is_the_first_summary_without_the_binary_and_after_a_restart(daemon, busy, folder):
    daemon.start()
    process = busy()
    first = daemon.ctl.json("snapshot", "--top", "all")
    assert samples_in(first, "busy_function") > 0
    assert daemon.ctl.json("report", first["id"], "--top", "all") == first
    end(process)
    (folder / "busy").unlink()
    assert daemon.report(first["id"]) == first
    daemon.restart()
    assert daemon.ctl.json("report", first["id"], "--top", "all") == first


def test_a_running_program_whose_file_is_deleted_is_named(root, daemon, busy, folder):
    daemon.start()
    pid = busy().pid
    (folder / "busy").unlink()
    assert samples_in(daemon.snapshot(f"pid={pid}"), "busy_function") > 0


def test_a_process_that_exited_is_explained(daemon, busy):
    daemon.start()
    process = busy("short-lived")
    end(process)
    hottest = daemon.snapshot(f"pid={process.pid}")["functions"][0]
    assert (hottest["name"], hottest["comm"]) == ("busy_function", "short-lived")


@pytest.mark.parametrize("how", ["exec", "reuse"])
def test_two_programs_under_one_id_are_told_apart(daemon, build, spawn, how, request):
    if how == "reuse":
        request.getfixturevalue("root")
    daemon.start()
    parent = spawn(build / "tests/successor", how, build / "tests/busy", 600,
                   stdout=subprocess.PIPE)
    tid = int(parent.stdout.readline())
    work(tid, 0.5)
    daemon.snapshot()
    seen = {(r["function"], r["pid"], r["comm"]) for r in daemon.ctl.records("latest", "--tid", tid)
            if r["function"] in ("first_life", "busy_function")}
    assert seen == {("first_life", parent.pid, "successor"), ("busy_function", tid, "busy")}
    assert (tid == parent.pid) == (how == "exec")


def test_last_cuts_what_is_stored_and_what_is_reported(daemon, busy):
    daemon.start()
    end(busy("early"))
    time.sleep(0.5)
    whole = daemon.snapshot()
    recent = daemon.ctl.json("snapshot", "--last", "300ms", "--top", "all")
    assert "early" in comms(whole) and "early" not in comms(recent)
    assert recent["window"]["seconds"] == pytest.approx(0.3, abs=0.001)
    assert daemon.report(recent["id"]) == recent
    cut = daemon.ctl.json("report", whole["id"], "--last", "300ms", "--top", "all")
    assert "early" not in comms(cut)
    assert cut["window"]["selection"]["last_seconds"] == 0.3


def test_history_bounds_a_snapshot(daemon, busy):
    daemon.start(configuration(default="history = 1s", long="history = 10m"))
    end(busy("early"))
    time.sleep(1.2)
    summary = daemon.snapshot("last=1h")
    assert summary["window"]["seconds"] <= 1.001
    assert "early" not in comms(summary) | comms(daemon.snapshot())
    assert "early" in comms(daemon.snapshot("recording=long"))


def test_the_longest_history_keeps_threads_and_samples(daemon, busy):
    daemon.start(configuration(default="history = 53000d"))
    end(busy("early"))
    assert "early" in comms(daemon.snapshot())
    assert "early" in comms(daemon.snapshot("last=53000d"))


def test_a_wrapped_ring_gives_whole_samples_and_says_what_it_lost(daemon, busy):
    daemon.start(configuration(default="ring-size = 8K\nfrequency = 2000"))
    busy()
    wait_for(lambda: any(cpu["wraps"] > 1 for cpu in daemon.recordings()["default"]["cpus"]))
    summary = daemon.snapshot()
    assert summary["totals"]["samples"] > 0
    assert summary["quality"]["overwritten_bytes"] > 0 == summary["quality"]["damaged_bytes"]
    assert seconds_of(summary["window"]["start"]) > seconds_of(daemon.status()["started"])


def test_filters_by_process_name_and_cpu(daemon, busy, cpus):
    daemon.start()
    names = ["on-first", "on-second"]
    processes = [busy(name, ["taskset", "-c", cpu]) for name, cpu in zip(names, cpus)]
    whole = daemon.snapshot()

    def report(*flags):
        return daemon.ctl.json("report", whole["id"], "--top", "all", *flags)

    for name, cpu, process in zip(names, cpus, processes):
        rows = [row for row in whole["processes"] if row["pid"] == process.pid]
        assert report("--pid", process.pid)["totals"]["samples"] == sum(r["samples"] for r in rows)
        assert {row["pid"] for row in report("--comm", name)["processes"]} == {process.pid}
        on_cpu = report("--cpu", cpu)
        assert comms(on_cpu) & set(names) == {name}
        assert [on_cpu["totals"]["samples"]] == [row["samples"] for row in whole["window"]["cpus"]
                                                 if row["cpu"] == cpu]
    nothing = report("--comm", names[0], "--cpu", cpus[1])
    assert nothing["totals"]["samples"] == 0 and nothing["empty_reason"]


def test_the_cgroup_filter_holds_after_the_cgroup_is_gone(daemon, busy, cgroup):
    daemon.start()
    busy("outside")
    inside = busy("inside", cgroup.prefix)
    first = daemon.ctl.json("snapshot", "--cgroup", cgroup.name)
    assert {row["pid"] for row in first["processes"]} == {inside.pid}
    assert [row["cgroup"] for row in first["cgroups"]] == [cgroup.name]
    cgroup.remove()
    daemon.restart()
    assert daemon.ctl.json("report", "latest", "--cgroup", cgroup.name) == first


@pytest.mark.parametrize("form", ["perf", "perf-samples"])
def test_stock_perf_counts_the_same_samples(daemon, busy, perf, folder, form):
    daemon.start()
    pid = busy().pid
    summary = daemon.snapshot()
    daemon.ctl("export", summary["id"], "--format", form, "-o", folder / "perf.data")
    lines = subprocess.run([perf, "script", "-i", folder / "perf.data", "-G", "-F", "pid,ip,sym"],
                           env={**os.environ, "HOME": str(folder), "DEBUGINFOD_URLS": ""},
                           capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == summary["totals"]["samples"]
    hot = [line for line in lines if line.split()[::2] == [str(pid), "busy_function"]]
    own = daemon.ctl.json("report", summary["id"], "--pid", pid)
    assert len(hot) == samples_in(own, "busy_function") > 0


def test_lost_sideband_is_counted_and_proc_is_read_again(daemon, busy, cpus, spawn):
    daemon.start()
    daemon.pause()
    # Each rename and each fork is a record. These overfill one CPU's ring several times.
    storm = "import os\nfor i in range(40000):\n" \
            "    open('/proc/self/comm', 'w').write('storm')\n" \
            "    if i % 200 == 0: os.waitpid(os.fork() or os._exit(0), 0)"
    pinned = ["taskset", "-c", cpus[0]]
    assert spawn(*pinned, sys.executable, "-c", storm).wait() == 0
    unseen = busy("unseen", pinned)
    daemon.proceed()
    wait_for(lambda: spawn(*pinned, "true").wait() == 0
             and all(daemon.status()["sideband"].values()))
    work(unseen.pid)
    summary = daemon.snapshot(f"pid={unseen.pid}")
    assert summary["quality"]["lost_sideband"] > 0
    assert (summary["functions"][0]["name"], summary["functions"][0]["comm"]) == (
        "busy_function", "unseen")
    assert "reading /proc again" in daemon.log.read_text()


def test_perf_beside_the_daemon_gets_sound_mappings(daemon, build, folder, perf):
    """One user's request for build ids would set the flag for them on perf's records as well."""
    daemon.start()
    data = folder / "beside.data"
    subprocess.run([perf, "record", "-qBN", "-e", "cpu-clock", "-o", data, build / "tests/busy",
                    "0.3"], check=True)
    events = subprocess.run([perf, "script", "-i", data, "--show-mmap-events"], check=True,
                            capture_output=True, text=True).stdout
    mapping, = [line for line in events.splitlines() if "MMAP2" in line and "/busy" in line]
    assert f" {(build / 'tests/busy').stat().st_ino} " in mapping and "busy_function" in events


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_program_overwritten_in_place_gets_its_new_names(daemon, folder, spawn, build_id):
    daemon.start()
    source = Path(__file__).parents[1] / "workloads/busy.c"
    for name in "first_function", "second_function":
        subprocess.run(["cc", "-O1", f"-Dbusy_function={name}", f"-Wl,--build-id={build_id}",
                        "-o", folder / "built", source], check=True)
        shutil.copy(folder / "built", folder / "program")
        process = spawn(folder / "program", "600")
        work(process.pid)
        assert samples_in(daemon.snapshot(f"pid={process.pid}"), name) > 0
        end(process)
