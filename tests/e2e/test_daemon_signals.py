"""SIGUSR2, SIGHUP and SIGTERM."""
import signal
import time
from pathlib import Path

import pytest

from daemon_support import FAST_SUMMARIES, configuration, samples_in, seconds_of, wait_for

pytest_plugins = ["daemon_fixtures"]


def test_sigusr2_snapshots_every_recording(daemon, busy):
    daemon.start(configuration(one="", two=""))
    busy()
    daemon.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: len(daemon.ids()) == 2)
    listed = daemon.ctl.json("list")["snapshots"]
    assert [(s["recording"], s["cause"]) for s in listed] == [
        ("one", {"type": "signal"}), ("two", {"type": "signal"})]
    for snapshot in listed:
        summary = daemon.report(snapshot["id"])
        assert summary["totals"]["samples"] == snapshot["samples"]
        assert samples_in(summary, "busy_function") > 0
        assert snapshot["size_bytes"] == sum(
            file.stat().st_size for file in daemon.stored(snapshot["id"]).iterdir())


def test_a_burst_coalesces_and_its_last_signal_is_served(daemon, record_testsuite_property):
    daemon.start()
    began = time.time()
    for _ in range(100):
        time.sleep(0.002)  # or the kernel would merge them itself
        last_sent = time.time()
        daemon.process.send_signal(signal.SIGUSR2)
    wait_for(lambda: any(seconds_of(s["time"]) > last_sent for s in daemon.listed()))
    time.sleep(1.5)
    count = len(daemon.ids())
    record_testsuite_property("snapshots_of_100_signals", count)
    # One at once, and then one for each second that the burst lasted.
    assert 1 <= count <= 3 + int(last_sent - began)


def blocks(pid, number):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("SigBlk:")[1].split()[0], 16) >> number - 1 & 1


def signal_during_start_up(daemon, number):
    """From the first line of main(): nothing in a program can guard the time before that."""
    for _ in range(20):
        daemon.launch()
        wait_for(lambda: blocks(daemon.process.pid, number))
        daemon.pause()
        if not daemon.told("READY=1"):
            daemon.process.send_signal(number)
            return daemon.proceed()
        daemon.stop()
    pytest.fail("the daemon was never caught starting")


def test_sigusr2_during_start_up_is_served(daemon):
    signal_during_start_up(daemon, signal.SIGUSR2)
    daemon.await_ready()
    assert [s["cause"]["type"] for s in wait_for(daemon.listed)] == ["signal"]


def test_sighup_during_start_up_reloads(daemon):
    signal_during_start_up(daemon, signal.SIGHUP)
    wait_for(lambda: daemon.told("READY=1") == 2)
    assert daemon.status()["healthy"]


def test_sigterm_during_start_up_stops_cleanly(daemon):
    signal_during_start_up(daemon, signal.SIGTERM)
    daemon.reap(0)
    assert not daemon.socket.exists()


def test_a_reload_adds_removes_and_keeps_history(daemon, busy):
    daemon.start(configuration(FAST_SUMMARIES, kept="", changed="", removed=""))
    early = busy("early")
    early.kill()
    early.wait()
    old = daemon.snapshot("recording=removed")
    counters = daemon.rolling(lambda s: s["counters"]["samples"], "kept")["counters"]
    daemon.reload(configuration(FAST_SUMMARIES, added="", kept="history = 5m",
                                changed="frequency = 99"))

    recordings = daemon.recordings()
    assert list(recordings) == ["added", "kept", "changed"]
    assert {recording["state"] for recording in recordings.values()} == {"recording"}
    assert recordings["kept"]["history_seconds"] == 300
    assert recordings["changed"]["frequency_hz"] == 99
    assert daemon.snapshot()["recording"] == "added"
    for name in recordings:
        summary = daemon.snapshot(f"recording={name}&pid={early.pid}")
        assert (samples_in(summary, "busy_function") > 0) == (name == "kept")
    later = daemon.rolling(recording="kept")["counters"]
    assert later["since"] == counters["since"] and later["samples"] >= counters["samples"]
    assert daemon.rolling(lambda s: s["window"]["frequency_hz"] == 99, "changed")
    assert "added, kept, changed" in daemon.ctl.fails("snapshot", "--recording", "removed")
    assert daemon.ask("GET", "/v1/summary?recording=removed", 404)
    assert daemon.report(old["id"]) == old


@pytest.mark.parametrize("wrong, why", [
    ("[recording other]\nringsize = 1M\n", ":2: unknown key 'ringsize'; did you mean ring-size?"),
    ("[recording other]\nring-size = 1G\n", "raise ring-limit"),
])
def test_a_wrong_configuration_changes_nothing(daemon, wrong, why):
    before = daemon.start().status()["config"]
    daemon.reload(wrong)
    after = daemon.status()["config"]
    assert why in after["error"] and after["loaded"] == before["loaded"]
    assert why in daemon.log.read_text()
    assert why in " ".join(daemon.ctl("status").stdout.split())
    assert daemon.snapshot()["recording"] == "default"
    daemon.reload(configuration(other=""))
    assert daemon.status()["config"]["error"] is None
    assert list(daemon.recordings()) == ["other"]


def test_the_last_of_many_reloads_wins_while_snapshots_are_taken(daemon):
    daemon.start(configuration(FAST_SUMMARIES, name0=""))
    for number in range(1, 16):
        connection = daemon.send("POST", "/v1/snapshots")
        (daemon.folder / "next").write_text(configuration(FAST_SUMMARIES, **{f"name{number}": ""}))
        (daemon.folder / "next").rename(daemon.config)
        daemon.process.send_signal(signal.SIGHUP)
        status, body = connection.answer()
        assert status == 201 or (status, body["error"]["code"]) == (404, "no_such_recording"), body
    wait_for(lambda: list(daemon.recordings()) == ["name15"])


def test_a_snapshot_of_a_recording_that_a_reload_is_removing_says_so(daemon):
    daemon.start(configuration(old=""))
    outcomes = set()
    for number in range(10):
        old, new = ("old", "new") if number % 2 == 0 else ("new", "old")
        connection = daemon.send("GET", "/v1/status")
        connection.getresponse().read()
        daemon.pause()
        daemon.config.write_text(configuration(**{new: ""}))
        daemon.process.send_signal(signal.SIGHUP)
        connection.request("POST", f"/v1/snapshots?recording={old}")
        daemon.proceed()
        status, body = connection.answer()
        outcomes.add(status if status == 201 else body["error"]["code"])
        wait_for(lambda: daemon.told("READY=1") == number + 2)
    assert outcomes <= {201, "no_such_recording"}


def test_sigterm_lets_a_snapshot_in_flight_finish(daemon, busy):
    daemon.start()
    busy()
    connection = daemon.send("POST", "/v1/snapshots?top=all")
    wait_for(lambda: (daemon.state / "last-id").read_text())
    daemon.process.terminate()
    status, summary = connection.answer()
    daemon.reap(0)
    assert status == 201 and daemon.told("STOPPING=1") and not daemon.socket.exists()
    assert daemon.start().report(summary["id"]) == summary


def large_download(daemon, busy):
    """A reply, begun, that is several times what the socket holds."""
    daemon.start(configuration(default="frequency = 10000"))
    busy()
    samples = wait_for(lambda: (n := daemon.snapshot()["totals"]["samples"]) > 4000 and n)
    return samples, daemon.send("GET", "/v1/snapshots/latest/export?format=records").getresponse()


def test_sigterm_lets_a_download_finish_and_refuses_new_work(daemon, busy):
    samples, response = large_download(daemon, busy)
    daemon.process.terminate()
    wait_for(lambda: daemon.told("STOPPING=1"))
    time.sleep(0.2)
    assert daemon.ask("POST", "/v1/snapshots", 503)["error"]["code"] == "stopping"
    assert response.read().count(b"\n") == samples
    daemon.reap(0)


def test_a_client_that_does_not_read_cannot_keep_the_daemon_from_stopping(daemon, busy):
    _, response = large_download(daemon, busy)
    with response:
        daemon.stop()
    assert not daemon.socket.exists()
