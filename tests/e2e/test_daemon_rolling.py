"""The rolling summary of a live recording."""
import time

from daemon_support import FAST_SUMMARIES, configuration, samples_in, seconds_of, wait_for, work

pytest_plugins = ["daemon_fixtures"]


def publications(daemon, count):
    last = None
    for _ in range(count):
        summary = daemon.rolling(lambda s: s["time"] != last)
        last = summary["time"]
        yield summary


def checked_counters(summary):
    """Flat, once every byte is seen to be accounted for."""
    counters = summary["counters"]
    parts = dict(counters["bytes"])
    assert parts.pop("position") == sum(parts.values()) == sum(
        cpu["position_bytes"] for cpu in summary["window"]["cpus"])
    return {"samples": counters["samples"], "period": counters["period"], **counters["bytes"]}


def test_there_is_an_empty_summary_from_the_start_and_it_ages(daemon):
    first = daemon.start(configuration("summary-interval = 1h")).rolling()
    assert first["totals"]["samples"] == 0 and "first interval" in first["empty_reason"]
    time.sleep(0.2)
    later = daemon.ctl.json("summary")
    assert first["age_seconds"] + 0.19 < later["age_seconds"]
    assert later["age_seconds"] < time.time() - seconds_of(later["time"]) + 0.01
    assert {**later, "age_seconds": 0} == {**first, "age_seconds": 0}


def test_it_names_what_runs_and_forgets_it_after_the_window(daemon, busy):
    daemon.start(configuration(FAST_SUMMARIES + "\nsummary-window = 1s"))
    process = busy("rolling-test")

    def shows_it(summary):
        return process.pid in [row["pid"] for row in summary["processes"]]

    daemon.rolling(lambda s: shows_it(s) and samples_in(s, "busy_function"))
    assert "busy_function" in daemon.ctl("summary").stdout
    process.kill()
    after = daemon.rolling(lambda s: not shows_it(s) and s["counters"]["samples"]
                           > s["totals"]["samples"])
    assert after["coverage"]["skipped_bytes"] == 0 and after["id"] is None


def test_each_sample_counts_once_whatever_snapshots_are_taken(daemon, busy, cgroup):
    daemon.start(configuration(FAST_SUMMARIES, default=f"cgroup = {cgroup.name}"))
    process = busy(prefix=cgroup.prefix)
    before = {}
    for summary in publications(daemon, 10):
        counters = checked_counters(summary)
        assert all(counters[key] >= value for key, value in before.items())
        before = counters
        daemon.snapshot()
    process.kill()
    process.wait()
    died = time.time()
    final = daemon.rolling(lambda s: seconds_of(s["time"]) > died)
    final = daemon.rolling(lambda s: s["time"] > final["time"])  # all of its turns came later
    assert final["counters"]["samples"] == daemon.snapshot()["totals"]["samples"] > 0
    assert final["counters"]["bytes"]["decoded"] == final["counters"]["bytes"]["position"]


def test_small_rings_account_for_what_they_overwrote(daemon, busy):
    daemon.start(configuration(FAST_SUMMARIES, default="ring-size = 8K\nfrequency = 4000"))
    pid = busy().pid
    daemon.pause()
    work(pid, 0.7)
    daemon.proceed()
    daemon.rolling(lambda s: s["counters"]["bytes"]["overwritten"])
    for summary in publications(daemon, 5):
        counters = checked_counters(summary)
        assert counters["decoded"] > 0 == counters["damaged"]
        assert 0 < summary["coverage"]["share"] < 1 and summary["coverage"]["overwritten_bytes"]


def test_a_tiny_budget_skips_and_says_so_but_spares_snapshots(daemon, busy):
    daemon.start(configuration("summary-interval = 100ms\nsummary-window = 300ms\n"
                               "cpu-budget = 0.0001%"))
    pid = busy().pid
    summary = daemon.rolling(lambda s: s["coverage"]["decoded_share"] == 0)
    assert checked_counters(summary)["skipped"] >= summary["coverage"]["skipped_bytes"] > 0
    assert summary["coverage"]["share"] == 0 and "cpu-budget" in summary["empty_reason"]
    assert samples_in(daemon.snapshot(f"pid={pid}"), "busy_function") > 0

    # What was overspent under the old budget is soon paid off under the new.
    daemon.reload(configuration(FAST_SUMMARIES + "\nsummary-window = 300ms"))
    wait_for(lambda: daemon.rolling()["coverage"]["decoded_share"] == 1)
