"""The timeline of calls: against made trace, against stock perf, and in a real viewer."""
import base64
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from etm_data import (CONTEXT_ID, ENTRY, OVERFLOW, SYNC, TAKEN, TIMESTAMPS, TRACE_ON, EtmData,
                      address, enter, irq, laps, run, timestamp, write_program)

REPOSITORY = Path(__file__).resolve().parents[2]
LAB = REPOSITORY / "tests/data/etm-lab"
WALK = (LAB / "per-cpu.data", "--symfs", LAB / "symfs")
SPEEDSCOPE = "1.25.0"
LEAF, AFTER_CALL = ENTRY + 24, ENTRY + 20


class Timeline:
    """An export, whose calls are known to nest. Times are in nanoseconds."""

    def __init__(self, done):
        whole = json.loads(done.stdout, parse_float=Decimal)
        self.text, self.stderr, self.about = done.stdout, done.stderr, whole["otherData"]
        self.names = {(event["name"], event["tid"]): event["args"]["name"]
                      for event in whole["traceEvents"] if event["ph"] == "M"}
        unit = 1000 if self.about["axis"] == "time" else 1
        origin = self.about["origin_ns"] or 0
        spans = [(event["tid"], origin + int(event["ts"] * unit),
                  origin + int((event["ts"] + event["dur"]) * unit), event["name"])
                 for event in whole["traceEvents"] if event["ph"] == "X"]
        self.calls, stack = [], []
        for tid, start, end, name in sorted(spans, key=lambda span: (*span[:2], -span[2])):
            while stack and (stack[-1][0] != tid or stack[-1][1] <= start):
                stack.pop()
            assert start < end and (not stack or end <= stack[-1][1])
            self.calls.append((tid, len(stack), name, start, end))
            stack.append((tid, end))

    def of(self, tid):
        return [call[1:] for call in self.calls if call[0] == tid]


@pytest.fixture
def chrome(ctl):
    return lambda *args: Timeline(ctl("export", *args, "--format", "chrome", "-o", "-"))


@pytest.fixture
def made(tmp_path):
    """The arguments for a file with a chunk of trace from each CPU."""
    def write(*traces, timed=False):
        data = EtmData(CONTEXT_ID | TIMESTAMPS, ts_source=1 if timed else None)
        for cpu, trace in enumerate(traces):
            data.chunk(cpu, trace)
        return data.write(tmp_path), "--symfs", tmp_path

    for name in "one", "two":
        write_program(tmp_path / "absent" / name)
    return write


def test_calls_are_those_that_perf_sees(chrome, perf):
    script = subprocess.run([perf, "script", "-f", "-i", *WALK, "--itrace=b", "-F",
                             "flags,ip,addr,sym"], capture_output=True, text=True).stdout
    if not script:
        pytest.skip("perf is built without OpenCSD")
    want, depth = [(0, "_start")], 0
    for words in map(str.split, script.splitlines()):
        depth += {"call": 1, "return": -1}.get(words[0], 0)
        if words[0] == "call":
            want.append((depth, words[-1]))
    assert len(want) == 51867
    assert [call[:2] for call in chrome(*WALK).of(164)] == want


def test_an_axis_of_instructions_is_announced(chrome):
    timeline = chrome(*WALK)
    assert timeline.of(164)[0] == (0, "_start", 0, 716536)
    assert timeline.about["axis"] == "instructions"
    assert timeline.stderr == f"armtrace-ctl: note: {timeline.about['notes'][0]}\n"
    assert timeline.names == {("process_name", 164): "walk [1 us = 1 instruction]",
                              ("thread_name", 164): "walk"}


def test_tail_and_min_duration_select_from_the_whole(chrome):
    spans = [call[1:] for call in chrome(*WALK).of(164)]
    long = chrome(*WALK, "--min-duration", 100)
    assert [call[1:] for call in long.of(164)] == [s for s in spans if s[2] - s[1] >= 100]
    newest = chrome(*WALK, "--tail", 50)
    assert {call[1:] for call in newest.of(164)} == set(sorted(spans, key=lambda s: s[2])[-50:])
    assert "newest 50 of 51,867" in newest.stderr and newest.about["dropped_events"] == 51817
    assert "newest 50 of 51,867" in newest.names["process_name", 164]


def test_time_is_shared_among_instructions(chrome, made):
    file = made(SYNC + TRACE_ON + enter(context_id=100) + timestamp(1000) + laps(1)
                + timestamp(1700) + laps(1) + timestamp(8700), timed=True)
    timeline = chrome(*file)
    assert [call[2:] for call in timeline.of(100) if call[1] == "leaf"] == [
        (1500, 1600), (6700, 7700)]
    assert (timeline.about["axis"], timeline.stderr) == ("time", "")
    assert [call[1] for call in chrome(*file, "--min-duration", "3.5us").of(100)] == ["second"]
    assert min(call[2] for call in chrome(*file, "--last", "7500ns").of(100)) == 1700


def test_a_timestamp_that_goes_back_does_not_take_calls_with_it(chrome, made):
    timeline = chrome(*made(SYNC + TRACE_ON + enter(context_id=100) + timestamp(5000) + laps(1)
                            + timestamp(2000) + laps(1) + timestamp(9000), timed=True))
    assert [call[1] for call in timeline.of(100)] == ["first", "second", "leaf"] * 2
    assert min(call[2] for call in timeline.of(100)) == 5000


def test_each_thread_has_its_own_stack(chrome, made):
    file = made(run(0, context_id=100) + TAKEN + irq(LEAF) + TRACE_ON + enter(context_id=200)
                + laps(1), SYNC + TRACE_ON + enter(LEAF, context_id=100) + TAKEN
                + address(AFTER_CALL) + TAKEN)
    timeline = chrome(*file)
    assert timeline.of(100) == [(0, "first", 0, 3), (0, "second", 3, 8), (1, "leaf", 5, 7),
                                (2, "exception: irq", 5, 6)]
    assert timeline.of(200) == [(0, "first", 0, 3), (0, "second", 3, 7), (1, "leaf", 5, 6)]
    assert [timeline.names["thread_name", tid] for tid in (100, 200)] == ["one", "two"]
    for flags in ("--tid", 200), ("--pid", 200), ("--comm", "two"):
        assert chrome(*file, *flags).calls == [(200, *call) for call in timeline.of(200)]
    assert chrome(*file, "--cpu", 1).calls == [(100, 0, "second", 0, 2), (100, 1, "leaf", 0, 1)]


def test_a_thread_that_migrates_and_comes_back_keeps_its_times(chrome, made):
    def stint(start):
        return (TRACE_ON + enter(context_id=100) + timestamp(start) + laps(1)
                + timestamp(start + 700))

    file = made(SYNC + stint(1000) + stint(5000), SYNC + stint(3000), timed=True)
    assert [call[2] for call in chrome(*file).of(100) if call[1] == "leaf"] == [1500, 3500, 5500]
    assert [call[2] // 1000 for call in chrome(*file, "--tail", 3).of(100)] == [5, 5, 5]


def test_a_gap_takes_the_time_that_was_lost(chrome, made):
    timeline = chrome(*made(SYNC + TRACE_ON + enter(context_id=100) + timestamp(1000) + laps(1)
                            + OVERFLOW + run(0, context_id=100) + timestamp(9000) + laps(1),
                            timed=True), "--min-duration", "1ns")
    [(depth, _, start, end)] = [call for call in timeline.of(100) if call[1] == "gap: overflow"]
    assert depth == 0 and 1007 <= start < 1020 and end == 9000


def test_an_empty_export_says_why(ctl, made, spe_lab, tmp_path):
    def fails(*args, **options):
        return ctl.fails("export", *args, "--format", "chrome", "-o", tmp_path / "out", **options)

    assert "pass the filters" in fails(*WALK, "--tid", 1)
    assert "none of the 51,867 calls" in fails(*WALK, "--min-duration", 716537)
    assert "bare number" in fails(*WALK, "--min-duration", "1us")
    assert "not a duration" in fails(*WALK, "--min-duration", "long", status=2)
    assert "no timestamps" in fails(*WALK, "--last", "1ms")
    assert "missing_image" in fails(WALK[0], "--symfs", tmp_path)
    assert "needs instruction trace" in fails(min(spe_lab.glob("*.data")))
    assert "give a unit" in fails(*made(run(1, context_id=100) + timestamp(99), timed=True),
                                  "--min-duration", 5)
    assert "only with --format chrome" in ctl.fails("export", *WALK, "--min-duration", 5, "-o",
                                                    tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


def test_a_million_events_are_kept(ctl, made):
    done = ctl("export", *made(run(340000, context_id=100)), "--format", "chrome", "-o", "-")
    assert done.stdout.count('"ph":"X"') == 1000000
    assert "newest 1,000,000 of 1,020,000" in done.stderr


def test_the_compiler_trace(chrome, corpus, tools, tmp_path):
    subprocess.run([sys.executable, "-B", tools / "etm_capture.py", tmp_path], check=True)
    file = tmp_path / "perf.data", "--symfs", tmp_path / "symfs"
    calls = chrome(*file).of(4242)
    kinds = Counter(call[1].split(":")[0] for call in calls)
    assert kinds["exception"] == 34
    # No trace is lost, so a second outermost call would mean that a return went unmatched.
    assert [end - start for depth, name, start, end in calls
            if depth == 0 and not name.startswith("gap")] == [7581461 + 34]
    assert len(chrome(*file, "--tail", 1000).calls) == 1000


@pytest.fixture(scope="module")
def speedscope():
    for program in "npm", "chromium":
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    folder = REPOSITORY / f"build/speedscope-{SPEEDSCOPE}"
    page = folder / "node_modules/speedscope/dist/release/index.html"
    if not page.exists():
        subprocess.run(["npm", "install", "--no-package-lock", "--ignore-scripts", "--no-audit",
                        "--no-fund", "--prefix", folder, f"speedscope@{SPEEDSCOPE}"], check=True)
    return page


def open_in_viewer(page, text, folder):
    """Returns the page after the profile has loaded, and what it wrote to the console."""
    script = folder / "profile.js"
    script.write_text(f"speedscope.loadFileFromBase64('timeline.json', "
                      f"'{base64.b64encode(text.encode()).decode()}')")
    done = subprocess.run(
        ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={folder / 'chromium'}",
         "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
         "--enable-unsafe-swiftshader", "--enable-logging=stderr", "--virtual-time-budget=5000",
         "--window-size=800,400", "--dump-dom",
         f"{page.as_uri()}#localProfilePath={script}&view=sandwich"],
        capture_output=True, text=True, timeout=120, check=True)
    return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


def test_speedscope_opens_the_timeline(chrome, speedscope, tmp_path):
    timeline = chrome(*WALK, "--min-duration", 6)
    page, console = open_in_viewer(speedscope, timeline.text, tmp_path)
    cells = re.sub(r"(<[^>]*>)+", "|", page)
    assert "walk [1 us = 1 instruction] (pid 164), walk (tid 164)" in cells
    # The emulator counted 716,536 instructions, of which 421,329 are in fib.
    assert "|716.54ms (100%)|295.21ms (41%)|_start|" in cells
    assert "|421.33ms (59%)|421.33ms (59%)|fib|" in cells
    assert not [line for line in console if "Tried to end" in line]


def test_speedscope_nests_calls_that_are_nanoseconds_apart(chrome, made, speedscope, tmp_path):
    trace = run(0, context_id=100) + b"".join(
        timestamp(1000 + 3 * i * i) + laps(3) + (OVERFLOW + run(0, context_id=100)) * (i % 20 == 7)
        for i in range(100))
    page, console = open_in_viewer(speedscope, chrome(*made(trace, timed=True)).text, tmp_path)
    cells = re.sub(r"(<[^>]*>)+", "|", page)
    for name in "first", "leaf", "gap: overflow":
        assert re.search(rf"\|([^|]+)\|\1\|{name}\|", cells), "its total is not its own time"
    assert not [line for line in console if "Tried to end" in line]
