"""Stock perf as the judge, on clean input and on files that it has just written."""
import re
import subprocess
import time
from collections import Counter

import pytest

SCRIPT_LINE = re.compile(r" *(\d+)/(\d+) +(\d+)\.(\d{9}): +([0-9a-f]+) *")


def samples_by_perf(perf, path, piped):
    # perf 6.1 misreads the trace of a pipe-mode file unless it comes through a pipe.
    script = subprocess.run([perf, "script", "-f", "-i", "-" if piped else path, "--ns", "-G",
                             "--itrace=i1i", "-F", "pid,tid,time,ip"],
                            input=path.read_bytes() if piped else b"", capture_output=True,
                            check=True)
    lines = (SCRIPT_LINE.fullmatch(line).groups() for line in script.stdout.decode().splitlines())
    return Counter((int(pid), int(tid), int(seconds + ns), int(ip, 16))
                   for pid, tid, seconds, ns, ip in lines)


def samples_by_armtrace(ctl, path):
    return Counter((record["pid"], record["tid"], record["time_ns"], int(record["pc"], 16))
                   for record in ctl.records(path))


@pytest.fixture(scope="module")
def record_command(perf, tmp_path_factory):
    command = [perf, "record", "--quiet", "--no-buildid-cache", "--no-bpf-event", "-e",
               "cpu-clock:u"]
    trial = subprocess.run([*command, "-o", tmp_path_factory.mktemp("perf") / "trial", "true"],
                           capture_output=True)
    if trial.returncode:
        pytest.skip("perf may not record here")
    return command


@pytest.fixture
def record(record_command, build, tmp_path):
    def run(*options, piped=False):
        path = tmp_path / "perf.data"
        command = [*record_command, *options, "-o", "-" if piped else path, build / "tests/busy",
                   "0.4"]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        if piped:
            path.write_bytes(output)
        return path
    return run


@pytest.mark.parametrize("name", ["normal", "pipe"])
def test_clean_spe_gives_the_threads_times_and_addresses_of_perf(ctl, perf, spe_lab, name):
    path = spe_lab / f"{name}.data"
    assert samples_by_armtrace(ctl, path) == samples_by_perf(perf, path, piped=name == "pipe")


@pytest.mark.parametrize("options, piped", [
    ("", False), ("-g", False), ("-z", False), ("-g", True), ("-z", True),
    ("-e task-clock:u", False), ("-e task-clock:u", True), ("--call-graph dwarf -F 500", False),
])
def test_a_fresh_recording(ctl, perf, record, options, piped):
    path = record(*options.split(), piped=piped)
    assert samples_by_armtrace(ctl, path) == samples_by_perf(perf, path, piped)
    functions = ctl.json("report", path)["functions"]
    assert [row["name"] for row in functions[:2]] == ["busy_function", "light_function"]


@pytest.mark.parametrize("piped", [False, True])
def test_one_of_several_events_can_be_chosen(ctl, record, piped):
    path = record("-e", "task-clock:u", piped=piped)
    both = ctl.json("report", path)
    parts = [ctl.json("report", path, "--event", name)["totals"]["samples"]
             for name in ("cpu-clock", "task-clock")]
    assert min(parts) > 0 and sum(parts) == both["totals"]["samples"]
    assert "--event" in both["quality"]["warnings"][0]
    assert "task-clock" in ctl.fails("report", path, "--event", "cycles")


def test_a_killed_writer_leaves_something_to_show(ctl, record_command, build, tmp_path):
    path = tmp_path / "perf.data"
    with subprocess.Popen([build / "tests/busy", "60"]) as workload, \
            subprocess.Popen([*record_command, "-m", "2", "-p", str(workload.pid), "-o",
                              path]) as writer:
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline and not (path.exists() and path.stat().st_size > 50000):
            time.sleep(0.05)
        writer.kill()
        workload.kill()
    summary = ctl.json("report", path)
    assert "never finished" in summary["quality"]["warnings"][0]
    assert summary["functions"][0]["name"] == "busy_function"
