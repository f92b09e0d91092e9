"""The main job, under the shipped unit."""

import datetime
import json
import re

import pytest

from service import CONFIG, SOCKET, consecutive, function_row, serials, until

PMSIRR_JITTER = 1
PMSCR_TIMESTAMPS = 1 << 5
PMSCR_PHYSICAL_ADDRESSES = 1 << 4


def test_snapshot_names_another_users_workload_and_the_kernel(guest, service):
    assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").stdout == "3\n"
    service.start()
    before = float(guest.run("date +%s.%N").stdout)
    pid = int(guest.run("""
        install -o worker -m 700 /usr/local/bin/busy /home/worker/job
        runuser -u worker -- sh -c 'echo $$; exec /home/worker/job 3'""").stdout)
    summary = service.ctl("snapshot --top 0")
    after = float(guest.run("rm /home/worker/job; date +%s.%N").stdout)

    assert (summary["source"], summary["source_reason"]) == ("spe", None)
    heavy, light = (function_row(summary, name) for name in ("busy_function", "light_function"))
    print("split", heavy["samples"], light["samples"])
    assert 2.5 < heavy["samples"] / light["samples"] < 3.6
    for row in heavy, light:
        assert (row["pid"], row["comm"], row["image"]) == (pid, "job", "/home/worker/job")
    assert summary["quality"]["attribution"] == ("context" if guest.context else "switch")
    assert summary["quality"]["unattributed_share"] < 0.01
    assert summary["quality"]["damaged_bytes"] == 0
    assert summary["host"]["cores"][0]["model"] == "Neoverse-N1"

    in_kernel = [row["name"] for row in summary["functions"] if row["image"] == "[kernel]"]
    known = guest.run("cut -d' ' -f3 /proc/kallsyms | grep -Fxf <(printf '%s\\n' "
                      + " ".join(in_kernel[:5]) + ")").stdout.split()
    assert len(in_kernel) > 10 and set(in_kernel[:5]) <= set(known)

    start = datetime.datetime.fromisoformat(summary["window"]["start"]).timestamp()
    assert start < before < before + 3 < start + summary["window"]["seconds"] < after


@pytest.mark.once
def test_signal_gives_a_listed_snapshot(guest, service):
    service.start()
    guest.run("systemctl kill -s USR2 armtraced")
    listed = until(lambda: service.get("/v1/snapshots")["snapshots"])
    assert [(entry["cause"]["type"], entry["source"]) for entry in listed] == [("signal", "spe")]
    entry, = service.journal("ARMTRACE_EVENT=snapshot")
    assert (entry["ARMTRACE_SNAPSHOT"], entry["ARMTRACE_CAUSE"]) == (listed[0]["id"], "signal")


@pytest.mark.once
def test_rights_follow_the_installed_groups(guest, service):
    service.start()
    service.ctl("snapshot")

    def as_member(groups, command):
        return guest.run(f"setpriv --reuid 1000 --regid 1000 {groups} "
                         f"armtrace-ctl --json {command}", check=False)

    refused = as_member("--clear-groups", "status")
    assert refused.returncode == 1 and re.fullmatch(".*group armtrace\n", refused.stderr)
    read = as_member("--groups armtrace", "report latest")
    assert json.loads(read.stdout)["functions"] and "addresses" not in json.loads(read.stdout)
    assert "group armtrace-admin" in as_member("--groups armtrace", "snapshot").stderr
    assert json.loads(as_member("--groups armtrace-admin", "snapshot").stdout)["addresses"]
    assert guest.run("runuser -u worker -- ls /var/lib/armtrace", check=False).returncode


@pytest.mark.once
def test_socket_starts_the_service(guest, service):
    guest.run("systemctl start armtraced.socket")
    status = json.loads(guest.run(f"curl -sS --unix-socket {SOCKET} localhost/v1/status").stdout)
    assert status["healthy"] and status["recordings"][0]["source"] == "spe"


@pytest.mark.once
def test_defaults_reach_the_hardware(service, model):
    service.start()
    for unit in model.state():
        assert unit.pmsirr == service.recording()["period"] | PMSIRR_JITTER
        assert unit.pmscr & PMSCR_TIMESTAMPS


@pytest.mark.once
def test_options_and_filters_reach_the_hardware(service, model):
    model.set(mix=True, quota=0, burst=10)
    service.start(period=5000, jitter="no", pa_enable="yes", load_filter="yes", min_latency=30)
    state = model.write(300)
    assert all(unit.pmsirr == 4864 and unit.pmscr & PMSCR_PHYSICAL_ADDRESSES for unit in state)

    summary = service.ctl("snapshot")
    assert summary["window"]["period"] == 4864
    assert summary["window"]["filters"] == {"load_filter": 1, "min_latency": 30}
    assert summary["totals"]["samples"] == summary["totals"]["loads"] == 600
    assert summary["totals"]["latency_cycles"] == 200 * (40 + 300 + 700)
    sources = {name: loads for name, loads in summary["data_sources"].items() if loads}
    assert sources == {"l2": 200, "dram": 200, "remote": 200}
    assert any("filtered" in warning for warning in summary["quality"]["warnings"])


@pytest.mark.once
def test_without_timestamps_records_still_count(guest, service, model):
    model.set(quota=0, burst=10)
    service.start(ts_enable="no")
    model.write(500)
    assert service.ctl("snapshot")["totals"]["samples"] == 1000
    assert {record["time"] for record in service.records()} == {None}
    assert "no timestamps" in guest.run("armtrace-ctl snapshot --last 1s", check=False).stderr


@pytest.mark.once
def test_an_option_that_the_pmu_lacks_is_refused(guest, service):
    service.configure(simd_filter="yes")
    checked = guest.run("armtraced --check-config", check=False)
    assert checked.returncode == 1 and f"{CONFIG}:3: " in checked.stderr


@pytest.mark.once
def test_two_pmus_give_two_files_and_one_export(guest, service, model):
    model.load(pmus="0:1")
    model.set(quota=0, burst=10)
    service.start()
    model.write(400)
    assert [cpu["pmu"] for cpu in service.recording()["cpus"]] == ["arm_spe_0", "arm_spe_1"]
    assert service.ctl("snapshot")["totals"]["samples"] == 800
    records = service.records()
    assert serials(records, 0) == serials(records, 1) == list(range(1, 401))
    assert guest.run("cd /var/lib/armtrace/snapshots/*; ls *.data").stdout.split() == [
        "arm_spe_0.data", "arm_spe_1.data"]
    assert guest.run("""
        armtrace-ctl export latest --format perf -o /tmp/both.data >&2
        perf script -i /tmp/both.data --itrace=i1i -F cpu | sort | uniq -c
        rm /tmp/both.data""").stdout.split() == ["400", "[000]", "400", "[001]"]


@pytest.mark.once
def test_reload_keeps_history_and_survives_a_wrong_file(guest, service, model):
    model.set(quota=0, burst=10)
    service.start()
    model.write(300)
    service.configure(more="[recording second]\n")
    guest.run("systemctl reload armtraced")
    until(lambda: len(service.get("/v1/status")["recordings"]) == 2)
    second = service.recording(1)
    assert second["source"] == "sample" and "recording default has it" in second["source_reason"]

    service.configure(source="spe", more="[recording second]\nsource = spe\n")
    assert guest.run("systemctl reload armtraced", check=False).returncode
    guest.run("systemctl kill -s HUP armtraced")
    assert "one user" in until(lambda: service.get("/v1/status")["config"]["error"])
    assert service.ctl("snapshot")["totals"]["samples"] == 600


@pytest.mark.once
def test_recordings_share_spe_by_cpu(service):
    service.start(source="spe", cpus=0, more="[recording second]\nsource = spe\ncpus = 1\n")
    for cpu, name in enumerate(("default", "second")):
        assert service.ctl(f"snapshot --recording {name}")["source"] == "spe"
        records = service.records()
        assert {record["cpu"] for record in records} == {cpu}
        assert consecutive(serials(records, cpu))


def test_recording_of_a_cgroup_follows_a_restarted_unit(guest, service):
    service.start(source="spe", cgroup="/system.slice/job.service", ring_size="16K")
    assert "cgroup" in service.recording()["reason"]
    for _ in range(2):
        guest.run("systemd-run -q -u job busy 600")
        try:
            start = sum(cpu["position_bytes"] for cpu in service.recording()["cpus"])
            service.await_recording(
                lambda now: sum(cpu["position_bytes"] for cpu in now["cpus"]) > start + 65536)
            summary = service.ctl("snapshot --last 1s")
        finally:
            guest.run("systemctl stop job")
        assert summary["functions"][0]["name"] == "busy_function"
        assert summary["cgroups"][0]["cgroup"] == "/system.slice/job.service"
        assert summary["cgroups"][0]["share"] > 0.95
        assert summary["quality"]["damaged_bytes"] == 0


@pytest.mark.once
def test_watchdog_is_fed(guest, service):
    def last_fed():
        return guest.run("systemctl show armtraced -p WatchdogTimestampMonotonic").stdout

    service.start()
    first = last_fed()
    assert until(lambda: last_fed() != first)
