"""Events die silently. Each death must be noticed, mended within 2 s, and told of."""

import json

import pytest

from service import Service, consecutive, function_row, serials

MENDED_WITHIN_SECONDS = 2
ONLINE = "/sys/devices/system/cpu/cpu1/online"


def seconds_until_recording(guest, cause):
    """Runs `cause`, then times, on the guest's clock, how long CPU 1 writes no record."""
    return float(guest.run(f"""
        # No subshells: a fork takes longer under emulation than the daemon does.
        look() {{
            read -rd '' all </sys/kernel/debug/spe_model/state
            unit=${{all#*cpu=1}}
            [[ $unit =~ records=([0-9]+) ]]; records=${{BASH_REMATCH[1]}}
        }}
        {cause}
        start=$EPOCHREALTIME
        while look; [[ $unit =~ pending=[1-9] ]]; do :; done
        stuck=$records
        while look; (( records == stuck )); do :; done
        echo $(( ${{EPOCHREALTIME/./}} - ${{start/./}} ))e-6""", timeout=60).stdout)


@pytest.mark.parametrize("fault, cause, counter", [("loss", "truncation", "truncations"),
                                                   ("fault", "buffer_fault", "buffer_faults")])
def test_fault_is_mended_and_counted(guest, service, model, fault, cause, counter):
    service.start({"summary-interval": "1h"})
    for count in 1, 2, 3:
        took = seconds_until_recording(guest, f"echo 1 {fault} >/sys/kernel/debug/spe_model/inject")
        print(fault, took)
        assert took < MENDED_WITHIN_SECONDS
        status = service.await_recording(lambda now: now["recoveries"][cause] == count)
    assert sum(status["recoveries"].values()) == 3
    assert (status["last_recovery"]["cause"], status["last_recovery"]["cpu"]) == (cause, 1)
    assert [cpu[counter] for cpu in status["cpus"]] == [0, 3]
    logged = service.journal(f"ARMTRACE_CAUSE={cause}")
    assert [entry["ARMTRACE_CPU"] for entry in logged] == ["1"] * 3

    quality = service.ctl("snapshot")["quality"]
    found = serials(service.records(), 1)
    # After a loss, 6.12 leaves the hardware writing outside any run until the restart, and the
    # driver never publishes those records. Nothing else may be missing, and nothing repeated.
    steps = [after - before for before, after in zip([0, *found], found)]
    assert min(steps) == 1 and sum(step > 1 for step in steps) <= quality["truncations"]
    assert quality["truncations"] == (3 if fault == "loss" else 0)
    assert bool(quality["damaged_bytes"]) == (fault == "loss")


def test_collision_is_counted_and_loses_no_record(service, model):
    model.set(quota=0, burst=20)
    service.start({"summary-interval": "1h"}, ring_size="64K")
    model.inject(1, "collision", wait=False)
    model.write(1000)
    status = service.await_recording(lambda now: now["cpus"][1]["collisions"] == 1)
    summary = service.ctl("snapshot")
    assert status["state"] == "recording" and not any(status["recoveries"].values())
    assert (summary["quality"]["collisions"], summary["totals"]["samples"]) == (1, 2000)
    assert any("longer period" in warning for warning in summary["quality"]["warnings"])


def test_cpu_that_goes_offline_is_recorded_again(guest, service, model):
    service.start()
    guest.run(f"sleep 0.5; echo 0 >{ONLINE}")
    try:
        offline = service.await_recording(lambda now: now["cpus"][1]["state"] == "offline")
        service.ctl("snapshot")
        assert serials(service.records(), 1) == list(range(1, model.state()[1].records + 1))
    finally:
        took = seconds_until_recording(guest, f"echo 1 >{ONLINE}")
    print("hotplug", took)
    assert took < MENDED_WITHIN_SECONDS
    online = service.await_recording(lambda now: now["cpus"][1]["state"] == "recording")
    counted = {cause: count for cause, count in online["recoveries"].items() if count}
    assert counted == {"cpu_offline": 1, "cpu_online": 1}
    assert online["cpus"][1]["position_bytes"] >= offline["cpus"][1]["position_bytes"] > 0

    guest.run("taskset -c 1 busy 0.5")
    assert function_row(service.ctl("snapshot --cpu 1 --comm busy"), "busy_function")
    found = serials(service.records(), 1)
    assert consecutive(found) and found[0] == 1


def test_cpu_that_went_and_came_back_unseen_is_recorded_again(guest, service):
    service.start()
    took = seconds_until_recording(guest, f"""
        pid=$(systemctl show armtraced -p MainPID --value)
        kill -STOP $pid; echo 0 >{ONLINE}; echo 1 >{ONLINE}; kill -CONT $pid""")
    print("unseen hotplug", took)
    assert took < MENDED_WITHIN_SECONDS
    status = service.await_recording(lambda now: now["recoveries"]["cpu_online"] == 1)
    assert status["recoveries"]["cpu_offline"] == 1 and sum(status["recoveries"].values()) == 2


@pytest.mark.once
@pytest.mark.parametrize("source", ["auto", "spe"])
def test_module_that_loads_later_is_taken_up(guest, service, model, source):
    model.unload()
    service.start(source=source)
    before = service.recording()
    if source == "auto":
        assert (before["source"], before["state"]) == ("sample", "recording")
        assert service.ctl("snapshot")["source_reason"] == before["source_reason"] is not None
    else:
        assert (before["source"], before["state"]) == ("spe", "waiting")
        refused = guest.run("armtrace-ctl snapshot", check=False)
        assert refused.returncode == 1 and before["reason"] in refused.stderr

    assert seconds_until_recording(guest, "modprobe arm_spe_pmu") < MENDED_WITHIN_SECONDS
    after = service.await_recording(lambda now: now["recoveries"]["pmu_missing"] == 1)
    assert (after["source"], after["state"], after["source_reason"]) == ("spe", "recording", None)
    assert service.ctl("snapshot")["totals"]["loads"]


@pytest.mark.once
@pytest.mark.parametrize("source", ["auto", "spe"])
def test_pmu_that_is_busy_at_the_start_is_taken_when_free(guest, service, model, source):
    guest.run("systemd-run -q -u other "
              "perf record --no-bpf-event -BN -a -e arm_spe_0// -o /dev/null")
    try:
        model.wait(lambda state: all(unit.enabled for unit in state))
        service.start(source=source)
        before = service.recording()
        doctor = json.loads(guest.run("armtrace-ctl --json doctor").stdout)
    finally:
        guest.run("systemctl stop other; systemctl reset-failed")
    assert before["source_reason" if source == "auto" else "reason"]
    assert doctor["sources"][0]["cause"] == "busy"
    after = service.await_recording(lambda now: now["recoveries"]["pmu_busy"] == 1)
    assert (after["source"], after["state"]) == ("spe", "recording")


@pytest.mark.once
def test_kpti_is_named_by_the_doctor_and_by_the_fallback(private_guest):
    with private_guest(kpti=True, model=None) as guest:
        guest.run("modprobe arm_spe_pmu", check=False)
        service = Service(guest)
        spe, sample = service.ctl("doctor")["sources"][:2]
        assert (spe["available"], spe["cause"], sample["available"]) == (False, "kpti", True)
        assert "kpti=off" in spe["remedy"]

        service.start()
        guest.run("busy 1")
        summary = service.ctl("snapshot --comm busy")
        assert summary["source"] == "sample" and "KPTI" in summary["source_reason"]
        assert function_row(summary, "busy_function")


def test_doctor_notes_missing_context_ids(guest, service):
    spe = service.ctl("doctor")["sources"][0]
    assert spe["available"]
    assert [note["cause"] for note in spe["notes"]] == ([] if guest.context else ["no_context_ids"])
