"""Keeping snapshots: ids, retention, a full disk, damage and crashes."""
import http.client
import json
import random
import shutil
import threading
import time
from pathlib import Path

import pytest

from daemon_support import configuration, in_private_mounts, samples_in, seconds_of, wait_for

pytest_plugins = ["daemon_fixtures"]

FIXTURES = Path(__file__).resolve().parents[1] / "data/snapshots-v1"
KILL_SEED = 20240607


def take(daemon, count):
    return [daemon.snapshot()["id"] for _ in range(count)]


def test_latest_and_delete(daemon):
    daemon.start(configuration(one="", two=""))
    assert "no snapshot yet" in daemon.ctl.fails("report", "latest")
    first, second, third = (daemon.snapshot(f"recording={name}")["id"]
                            for name in ("one", "one", "two"))
    assert daemon.ctl.json("report", "latest")["id"] == third
    assert daemon.ctl.json("report", "latest", "--recording", "one")["id"] == second
    assert [s["id"] for s in daemon.ctl.json("list", "--recording", "two")["snapshots"]] == [third]
    daemon.ctl("delete", "latest", "--recording", "one")
    daemon.ctl("delete", first)
    assert daemon.ids() == [path.name for path in daemon.stored("").iterdir()] == [third]
    assert first in daemon.ctl.fails("delete", first)
    assert first in daemon.ctl.fails("report", first)
    assert daemon.status()["store"] == {"snapshots": 1,
                                        "size_bytes": daemon.listed()[0]["size_bytes"]}


def test_an_id_is_never_reused(daemon):
    used = []
    for end in (daemon.stop, daemon.kill, daemon.stop):
        used += take(daemon.start(), 2)
        for name in daemon.ids():
            daemon.ctl("delete", name)
        end()
    assert len(set(used)) == 6


def test_retention_by_count_also_at_a_reload(daemon):
    taken = take(daemon.start(configuration("max-snapshots = 3")), 5)
    assert daemon.ids() == sorted(path.name for path in daemon.stored("").iterdir()) == taken[2:]
    daemon.reload(configuration("max-snapshots = 1"))
    wait_for(lambda: daemon.ids() == taken[4:])


def test_retention_by_size_spares_the_newest(daemon):
    taken = take(daemon.start(), 4)
    limit = sum(snapshot["size_bytes"] for snapshot in daemon.listed()[2:])
    daemon.reload(configuration(f"max-store-size = {limit}"))
    wait_for(lambda: daemon.ids() == taken[2:])
    daemon.reload(configuration("max-store-size = 1"))
    assert take(daemon, 1) == daemon.ids()


def test_retention_by_age(daemon):
    taken = daemon.start(configuration("max-snapshot-age = 1500ms")).snapshot()
    wait_for(lambda: not daemon.ids())
    assert time.time() > seconds_of(taken["time"]) + 1.5
    wait_for(lambda: not daemon.stored(taken["id"]).exists())


def test_an_age_of_a_century_keeps_everything(daemon):
    daemon.start(configuration("max-snapshot-age = 53000d"))
    assert take(daemon, 2) == daemon.ids()


def test_a_snapshot_dated_in_the_future_does_not_keep_others_from_expiring(daemon):
    future, _ = take(daemon.start(), 2)
    daemon.stop()
    edit_manifest(daemon.stored(future), lambda m: m["clock"].update(realtime_ns=4 * 10**18))
    daemon.start(configuration("max-snapshot-age = 1ms"))
    wait_for(lambda: daemon.ids() == [future])


def test_a_snapshot_that_cannot_be_deleted_is_logged(daemon):
    stuck, kept = take(daemon.start(), 2)
    # Deleting begins by moving it here.
    (daemon.state / "incoming" / stuck).touch()
    daemon.reload(configuration("max-snapshots = 1"))
    wait_for(lambda: f"cannot delete snapshot {stuck}" in daemon.log.read_text())
    (daemon.state / "incoming" / stuck).unlink()
    wait_for(lambda: daemon.ids() == [kept])


def test_a_full_disk(daemon, private_mounts, busy):
    daemon.state.mkdir()
    daemon.start(prefix=in_private_mounts(f"mount -t tmpfs -o size=8M none {daemon.state}"))
    disk = Path(f"/proc/{daemon.process.pid}/root{daemon.state}")
    first, second = daemon.snapshot(), daemon.snapshot()
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(8 << 20))

    line = daemon.ctl.fails("snapshot")
    assert "No space left" in line and str(daemon.state) in line and "armtrace-ctl delete" in line
    assert daemon.ask("POST", "/v1/snapshots", 507)["error"]["code"] == "no_space"
    assert daemon.ids() == [first["id"], second["id"]]
    assert not list((disk / "incoming").iterdir())
    assert daemon.report(first["id"]) == first
    # This is when somebody wants to save a snapshot elsewhere before deleting it.
    assert len(daemon.ctl.records(second["id"])) == second["totals"]["samples"]

    pid = busy().pid
    daemon.ctl("delete", first["id"])
    assert daemon.ids() == [second["id"]] and daemon.status()["healthy"]
    (disk / "filler").unlink()
    assert samples_in(daemon.snapshot(f"pid={pid}"), "busy_function") > 0


def edit_manifest(directory, change):
    manifest = json.loads((directory / "manifest.json").read_text())
    change(manifest)
    (directory / "manifest.json").write_text(json.dumps(manifest))


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def plant(daemon, name, fixture="sample"):
    """Puts a stored snapshot where a daemon will find it."""
    return Path(shutil.copytree(FIXTURES / fixture, daemon.stored(name)))


KEEP_ALL = configuration("max-snapshot-age = 0")


@pytest.mark.parametrize("fixture", sorted(p.name for p in FIXTURES.iterdir() if p.is_dir()))
def test_snapshots_of_format_1_stay_readable(daemon, fixture):
    expected = json.loads((FIXTURES / f"{fixture}.expected.json").read_text())
    name = json.loads((FIXTURES / fixture / "manifest.json").read_text())["id"]
    plant(daemon, name, fixture)
    summary = daemon.start(KEEP_ALL).report(name)
    assert daemon.ids() == [name]
    assert summary["totals"] == expected["totals"]
    unit = "instructions" if summary["source"] == "etm" else "samples"
    assert [{"name": row["name"], unit: row[unit]}
            for row in summary["functions"]] == expected["functions"]
    records = daemon.ctl.records(name)
    assert sum(record.get("instructions", unit == "samples")
               for record in records) == expected["totals"][unit]


def test_a_snapshot_of_a_newer_format_is_left_alone_and_says_why(daemon):
    edit_manifest(plant(daemon, "0007"), lambda manifest: manifest.update(format=2))
    daemon.start(configuration("max-snapshots = 1"))
    assert "upgrade armtrace" in daemon.log.read_text()
    assert "no snapshot yet" in daemon.ctl.fails("report", "latest")
    assert take(daemon, 2) == ["0008", "0009"] and daemon.ids() == ["0009"]
    assert "format 2" in daemon.ctl.fails("report", "0007")
    daemon.ctl("delete", "0007")
    assert not daemon.stored("0007").exists()


DAMAGE = [
    lambda d: cut(d / "manifest.json", 40),
    lambda d: (d / "manifest.json").unlink(),
    lambda d: edit_manifest(d, lambda m: m.update(files=["../0001/cpu-clock.data"])),
    lambda d: edit_manifest(d, lambda m: m["cpus"][0].update(file=9)),
    lambda d: cut(d / "names.json", 40),
    lambda d: (d / "names.json").write_text("[[1]]"),
    lambda d: (d / "cpu-clock.data").unlink(),
    lambda d: cut(d / "cpu-clock.data", 0),
    lambda d: cut(d / "cpu-clock.data", 110),
    lambda d: (d / "cpu-clock.data").write_bytes(b"PERFILE2" + (16).to_bytes(8, "little")),
    lambda d: (d / "cpu-clock.data").write_bytes(b"something else" * 100),
]


def test_a_damaged_snapshot_is_refused_by_name_and_can_be_deleted(daemon):
    plant(daemon, "0001")
    names = [f"{number + 2:04}" for number in range(len(DAMAGE))]
    for name, damage in zip(names, DAMAGE):
        damage(plant(daemon, name))
    daemon.start(KEEP_ALL)
    for name in names:
        for route in ("", "/export?format=perf"):
            error = daemon.ask("GET", f"/v1/snapshots/{name}{route}", 500)["error"]
            assert error["code"] == "unreadable_snapshot" and name in error["message"]
        daemon.ctl("delete", name)
    assert daemon.ids() == [path.name for path in daemon.stored("").iterdir()] == ["0001"]
    assert samples_in(daemon.report("0001"), "busy_function") > 0


def test_a_cut_data_file_gives_what_is_there_with_a_warning(daemon):
    plant(daemon, "0001")
    data = plant(daemon, "0002") / "cpu-clock.data"
    cut(data, data.stat().st_size // 2)
    whole, part = daemon.start(KEEP_ALL).report("0001"), daemon.report("0002")
    assert 0 < part["totals"]["samples"] < whole["totals"]["samples"]
    assert part["quality"]["warnings"] and not whole["quality"]["warnings"]


def snapshot_until_killed(daemon, delay, acknowledged):
    killer = threading.Timer(delay, daemon.process.kill)
    killer.start()
    try:
        while True:
            summary = daemon.snapshot()
            assert summary["id"] not in acknowledged
            acknowledged[summary["id"]] = summary
    except (ConnectionError, http.client.HTTPException):
        pass
    finally:
        killer.join()
    daemon.kill()


def test_every_acknowledged_snapshot_survives_sigkill(daemon, sanitized,
                                                      record_testsuite_property):
    """200 kills, or 40 under the sanitizers, where the daemon is slow to start."""
    kills = 40 if sanitized else 200
    chance = random.Random(KILL_SEED)
    acknowledged = {}
    delay, mid_write = 0.02, 0
    daemon.config.write_text(configuration("max-snapshots = 0\nmax-store-size = 0",
                                           default="kernel = no\nfrequency = 2000"))
    for _ in range(kills):
        before = len(acknowledged)
        daemon.start()
        assert not list((daemon.state / "incoming").iterdir())
        snapshot_until_killed(daemon, chance.uniform(0, 2 * delay), acknowledged)
        mid_write += any((daemon.state / "incoming").iterdir())
        # Follows the machine's speed, so that about a third of the lives see an acknowledgement.
        delay *= 0.8 if len(acknowledged) > before else 1.12

    listed = {snapshot["id"]: snapshot for snapshot in daemon.start().listed()}
    record_testsuite_property("sigkill", f"{kills} kills, {mid_write} in mid-write, "
                              f"{len(acknowledged)} acknowledged, {len(listed)} listed")
    assert mid_write and any(summary["totals"]["samples"] for summary in acknowledged.values())
    assert set(acknowledged) <= set(listed) == {path.name for path in daemon.stored("").iterdir()}
    for name, snapshot in listed.items():
        summary = daemon.report(name)
        assert summary == acknowledged.get(name, summary)
        assert summary["totals"]["samples"] == snapshot["samples"]
        assert summary["quality"]["damaged_bytes"] == 0
