"""Checks the SPE model, with the guest's stock perf as the independent reader, and the harness."""

import contextlib
import json
import re
import subprocess
from collections import namedtuple

import pytest

pytestmark = pytest.mark.once

DEVICES = "/sys/bus/event_source/devices"
# Without BPF events and build ids, perf starts and stops seconds sooner.
RECORD = "perf record --no-bpf-event -BN"
TRUNCATED, OVERWRITE, PARTIAL, COLLISION = 1, 2, 4, 8
MIX_LATENCIES = [12, 8, 5, 40, 6, 300, 60, 20, 700, 7]

Record = namedtuple("Record", "serial latency text")


@contextlib.contextmanager
def background(guest, command):
    """Runs a recorder during the block, with its output in /tmp/recorder.out."""
    pid = guest.run(f"cd /tmp; {command} >recorder.out & echo $!").stdout.strip()
    try:
        yield
    finally:
        guest.run(f"kill {pid}; while [[ -d /proc/{pid} ]]; do sleep 0.05; done")


@contextlib.contextmanager
def recording(guest, event="arm_spe_0//", cpu=0):
    """Has perf record one CPU. Nothing is written until the block calls model.write()."""
    guest.model.set(quota=0)
    guest.model.zero()
    with background(guest, f"{RECORD} --synth=no -m 8,64 -C {cpu} -e {event}"):
        guest.model.wait(lambda state: state[cpu].enabled)
        yield


def read_back(guest):
    """Returns the whole records of the last recording, and the flags of its AUX records."""
    dump = guest.run("perf report -D -i /tmp/perf.data").stdout
    flags = [int(x, 0) for x in re.findall(r"PERF_RECORD_AUX offset.* flags: (\w+)", dump)]
    packets = re.findall(r"^\.  [0-9a-f]{8}: (?: [0-9a-f]{2})+ +(.*)$", dump, re.M)
    texts = re.findall(r"PC 0x(?:(?!PC 0x|Bad packet).)*?\|(?:END|TS \d+)", "|".join(packets))
    records = [Record(int(re.search(r"\|VA (\w+)", text)[1], 0),
                      int(re.search(r"LAT (\d+) TOT", text)[1]), text) for text in texts]
    return records, flags


def serials(records):
    return [record.serial for record in records]


def up_to(last):
    return list(range(1, last + 1))


def test_records_and_options(guest, model):
    model.set(burst=7)
    with recording(guest, "arm_spe_0/ts_enable=1,pa_enable=1,jitter=1,period=4096/"):
        unit = model.write(500)[0]
    records, _ = read_back(guest)

    assert serials(records) == up_to(500)
    assert unit.records == 500
    assert unit.pmsirr == 4096 | 1
    assert unit.pmscr == 0x3b
    for record in records:
        assert all(packet in record.text for packet in ("|LD GP-REG", "|PA 0x", "|TS "))
        assert ("|CONTEXT" in record.text) == guest.context


def test_padded_records_without_context(guest, model):
    model.set(padded=True, context=False)
    with recording(guest, "arm_spe_0/ts_enable=0/"):
        unit = model.write(100)[0]
    records, _ = read_back(guest)

    assert serials(records) == up_to(100)
    assert unit.bytes == 6400
    assert not any(re.search(r"\|(CONTEXT|PA|TS) ", record.text) for record in records)
    assert b"# CONFIG_PID_IN_CONTEXTIDR is not set" in guest.get(
        "/boot/config-" + guest.run("uname -r").stdout.strip())


def test_host_perf_names_user_code_through_symfs(guest, model):
    guest.run(f"{RECORD} -e arm_spe_0//u -o /share/user.data -- busy 0.5")
    script = subprocess.run(
        ["perf", "script", "-f", "-i", guest.share / "user.data", "--symfs", guest.symfs,
         "--itrace=i1i", "-F", "ip,sym"], check=True, capture_output=True, text=True).stdout

    assert script.count("busy_function") > script.count("light_function") > 0
    assert not re.search(r"^ *ffff[0-9a-f]{12} ", script, re.M)


@pytest.mark.parametrize("terms, latencies", [
    ("", MIX_LATENCIES),
    ("store_filter=1,branch_filter=1", [8, 5, 60, 20]),
    ("event_filter=0xa", [40, 300, 60, 700]),
    ("load_filter=1,min_latency=300", [300, 700]),
])
def test_filters(guest, model, terms, latencies):
    model.set(mix=True)
    with recording(guest, f"arm_spe_0/{terms}/"):
        model.write(3 * len(latencies))
    records, _ = read_back(guest)

    assert [record.latency for record in records] == 3 * latencies
    assert serials(records) == up_to(len(records))


def test_bytes_and_padding_add_up_to_the_head(guest, model):
    model.set(pause=True, burst=50)
    with background(guest, "aux-head 4"):
        model.wait(lambda state: state[0].enabled)
        assert model.state()[0].records == 0
        model.write(5000)
    ring = json.loads(guest.get("/tmp/recorder.out"))
    unit = model.state()[0]

    assert unit.bytes == ring["bytes"] > 10 * ring["size"]
    assert unit.padding > 0
    assert (unit.bytes + unit.padding) % ring["size"] == ring["head"] % ring["size"]
    assert ring["flags"] == OVERWRITE


def test_data_loss_cuts_the_last_record(guest, model):
    with recording(guest):
        whole = model.write(20)[0].bytes
        model.inject(0, "loss", wait=False)
        model.set(quota=1)
        unit = model.wait(lambda state: state[0].loss == 1)[0]
    records, flags = read_back(guest)

    assert flags[0] == TRUNCATED | PARTIAL
    assert serials(records)[:20] == up_to(20)
    assert unit.bytes > whole


def test_collision_shows_when_the_buffer_fills(guest, model):
    model.set(burst=50)
    with recording(guest):
        model.inject(0, "collision", wait=False)
        model.write(4000)
    records, flags = read_back(guest)

    assert flags == [COLLISION, 0]
    assert serials(records) == up_to(4000)


def test_buffer_fault_stops_the_hardware(guest, model):
    guest.run("dmesg --clear")
    with recording(guest, cpu=1):
        model.write(20)
        model.inject(1, "fault", wait=False)
        model.set(quota=-1)
        unit = model.wait(lambda state: state[1].fault == 1)[1]
    records, flags = read_back(guest)

    assert not unit.enabled
    assert flags == [0]
    assert serials(records) == up_to(21)
    assert "Unexpected buffer fault on CPU 1" in guest.run("dmesg").stdout


def test_two_pmus(guest, model):
    model.load(pmus="0:1")
    assert guest.run(f"cat {DEVICES}/arm_spe_[01]/cpumask").stdout.split() == ["0", "1"]
    with recording(guest, "arm_spe_1//", cpu=1):
        assert [unit.records for unit in model.write(30)] == [0, 30]
        with pytest.raises(subprocess.CalledProcessError, match="in use"):
            model.unload()
    assert serials(read_back(guest)[0]) == up_to(30)

    model.unload()
    assert "arm_spe" not in guest.run(f"ls {DEVICES}").stdout


@pytest.mark.parametrize("pmus", ["0-1:1", "0:", "0:9", "nonsense"])
def test_wrong_cpu_lists_are_refused(model, pmus):
    with pytest.raises(subprocess.CalledProcessError, match="Invalid argument"):
        model.load(pmus=pmus)


def test_later_hardware_offers_the_inverted_filter(guest, model):
    model.load(version=3)
    offered = "inv_event_filter" in guest.run(f"ls {DEVICES}/arm_spe_0/format").stdout
    assert offered == (guest.kernel != "6.1")


def test_hotplug(guest, model):
    online = "/sys/devices/system/cpu/cpu1/online"
    with recording(guest, cpu=1):
        model.write(10)
        model.set(quota=-1)
        try:
            guest.run(f"echo 0 >{online}")
            assert not model.state()[1].enabled
        finally:
            guest.run(f"echo 1 >{online}")

    with recording(guest, cpu=1):
        model.write(30)
    assert serials(read_back(guest)[0]) == up_to(30)


def test_driver_refuses_kpti(private_guest):
    with private_guest(kpti=True, cpus=1) as guest:
        assert 'Try passing "kpti=off"' in guest.run("dmesg").stdout
        assert "arm_spe" not in guest.run(f"ls {DEVICES}").stdout
        assert guest.run("nproc").stdout == "1\n"


def test_harness_keeps_streams_and_status_apart(guest):
    result = guest.run("seq 100000; echo wrong >/dev/stderr; exit 3", check=False)
    assert result.stdout.split() == [str(n) for n in up_to(100000)]
    assert (result.stderr, result.returncode) == ("wrong\n", 3)


def test_harness_copies_any_bytes(guest):
    guest.put("/tmp/a b/bytes", bytes(range(256)))
    assert guest.get("/tmp/a b/bytes") == bytes(range(256))


def test_harness_lets_a_background_writer_live(guest):
    pid = guest.run("while echo >&2; do sleep 0.01; done & echo $!").stdout.strip()
    assert guest.run(f"sleep 0.3; kill {pid}", check=False).returncode == 0


def test_harness_kills_a_command_at_its_limit(guest):
    with pytest.raises(subprocess.TimeoutExpired) as caught:
        guest.run("sleep 600 & echo $!; wait", timeout=2)
    pid = caught.value.stdout.strip()
    assert guest.run(f"sleep 0.3; kill -0 {pid}", check=False).returncode == 1
