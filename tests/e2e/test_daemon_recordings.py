"""Several recordings, their limits, their waiting, and lending their PMUs."""
import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from daemon_support import configuration, samples_in, seconds_of, wait_for

pytest_plugins = ["daemon_fixtures"]


@pytest.fixture
def no_spe():
    if list(Path("/sys/bus/event_source/devices").glob("arm_spe_*")):
        pytest.skip("this machine has SPE")


def pids(summary):
    return {row["pid"] for row in summary["processes"]}


def test_recordings_keep_to_their_cpus(daemon, busy, cpus):
    daemon.start(configuration(**{f"cpu{cpu}": f"cpus = {cpu}" for cpu in cpus}))
    names = {cpu: f"pinned-to-{cpu}" for cpu in cpus}
    for cpu, name in names.items():
        busy(name, ["taskset", "-c", cpu])
    for cpu in cpus:
        summary = daemon.snapshot(f"recording=cpu{cpu}")
        assert [row["cpu"] for row in summary["window"]["cpus"]] == [cpu]
        assert [row["cpu"] for row in daemon.recordings()[f"cpu{cpu}"]["cpus"]] == [cpu]
        assert {row["comm"] for row in summary["processes"]} & set(names.values()) == {names[cpu]}


def test_a_recording_follows_its_cgroup_as_that_comes_and_goes(daemon, busy, cgroup):
    cgroup.remove()
    daemon.start(configuration(everything="", service=f"cgroup = {cgroup.name}"))
    outside = busy("outside")
    for _ in range(2):
        wait_for(lambda: daemon.recordings()["service"]["state"] == "waiting")
        assert cgroup.name in daemon.recordings()["service"]["reason"]
        cgroup.path.mkdir()
        wait_for(lambda: daemon.recordings()["service"]["state"] == "recording")
        inside = busy("inside", cgroup.prefix)
        assert pids(daemon.snapshot("recording=service")) & {inside.pid, outside.pid} == {
            inside.pid}
        assert {inside.pid, outside.pid} <= pids(daemon.snapshot())
        cgroup.remove()


def test_auto_samples_and_says_why(daemon, no_spe):
    recording = daemon.start("").recordings()["default"]
    assert (recording["configured_source"], recording["source"]) == ("auto", "sample")
    assert recording["source_reason"]
    assert daemon.snapshot()["source_reason"] == recording["source_reason"]
    assert daemon.rolling()["source_reason"] == recording["source_reason"]


def test_an_explicit_source_waits_and_says_why(daemon, no_spe, busy):
    daemon.start(configuration(default="source = spe", other=""))
    recording = daemon.recordings()["default"]
    assert (recording["source"], recording["state"]) == ("spe", "waiting")
    assert not daemon.status()["healthy"]
    assert recording["reason"] in daemon.ctl.fails("snapshot")
    assert daemon.ask("POST", "/v1/snapshots", 503)["error"]["code"] == "not_recording"
    assert recording["reason"] in daemon.rolling()["empty_reason"]
    assert not daemon.ids()
    busy()
    daemon.process.send_signal(signal.SIGUSR2)
    assert [s["recording"] for s in wait_for(daemon.listed)] == ["other"]


def leases(daemon):
    return (daemon.status()["release"] or {"leases": 0})["leases"]


def test_a_lease_ends_by_time(daemon):
    daemon.start()
    asked = time.time()
    daemon.ctl("release", "--for", "1s")
    wait_for(lambda: leases(daemon) == 0)
    assert time.time() - asked > 0.99
    assert "taking the PMUs back" in daemon.log.read_text()


def test_resume_ends_one_lease_or_all_and_sampling_goes_on(daemon, busy):
    daemon.start()
    asked = time.time()
    numbers = [daemon.ask("POST", f"/v1/release?for={span}")["lease"]
               for span in ("10m", "2h", "1h")]
    assert leases(daemon) == 3
    assert daemon.ask("POST", f"/v1/resume?lease={numbers[1]}")["released"]
    assert asked < seconds_of(daemon.status()["release"]["until"]) - 3600 < time.time()
    assert samples_in(daemon.snapshot(f"pid={busy().pid}"), "busy_function") > 0
    daemon.ctl("resume")
    assert leases(daemon) == 0


def test_a_lease_of_a_century_does_not_end_in_the_past(daemon):
    daemon.start().ask("POST", "/v1/release?for=53000d")
    assert seconds_of(daemon.status()["release"]["until"]) > time.time()


def test_a_lease_lasts_as_long_as_its_command(daemon):
    done = daemon.start().ctl("release", "--", *daemon.ctl.command("--json", "status"))
    assert json.loads(done.stdout)["release"] == {"leases": 1, "until": None}
    assert leases(daemon) == 0


def test_a_lease_ends_when_its_client_is_killed(daemon, spawn):
    client = spawn(*daemon.start().ctl.command("release", "--", "cat"), stdin=subprocess.PIPE)
    wait_for(lambda: leases(daemon) == 1)
    client.kill()
    wait_for(lambda: leases(daemon) == 0)


def test_leases_are_limited(daemon):
    daemon.start()
    statuses = [daemon.send("POST", "/v1/release?for=1h").answer()[0] for _ in range(65)]
    assert statuses == [200] * 64 + [429]
