"""Checks the branch-stack PMU, with stock perf as the independent reader."""

import re

import pytest

import stock_perf
from branch_model import Entry

pytestmark = pytest.mark.once


def read_stacks(guest, data):
    """perf finds the stacks; it prints only some of the flags, so they come from its hex dump."""
    stacks = []
    for event in stock_perf.script(guest, data, "-D").split("raw event:"):
        if not (found := re.search(r"branch stack: nr:(\d+)", event)):
            continue
        raw = bytes.fromhex("".join(re.findall(r"^\.  \w{4}: ((?: \w\w)+)", event, re.M)))
        words = memoryview(raw).cast("Q").tolist()
        words = words[len(words) - 3 * int(found[1]):]
        stacks.append([Entry(source, target, mispred=bits & 1, predicted=bits >> 1 & 1,
                             cycles=bits >> 4 & 0xffff, type=bits >> 20 & 15, spec=bits >> 24 & 3,
                             new_type=bits >> 26 & 15, priv=bits >> 30 & 7)
                       for source, target, bits in zip(words[::3], words[1::3], words[2::3])])
    return stacks


@pytest.mark.parametrize("options", ["-F 200", "-c 5000000 --overwrite"])
def test_stacks_follow_the_pattern(guest, branch_pmu, options):
    pattern = branch_pmu.load()
    event = f"{branch_pmu.name}/cpu_cycles/"
    with stock_perf.recording(guest, f"--synth=no -C 0 -j any -e {event} {options}") as data:
        guest.run("taskset -c 0 timeout 0.5 sh -c 'while :; do :; done'", check=False)
    stacks = read_stacks(guest, data)

    assert len(stacks) > len(pattern)
    assert stacks == [pattern[n % len(pattern)] for n in range(len(stacks))]
    entries = [entry for stack in stacks for entry in stack]
    for field, values in dict(type=16, new_type=8, spec=4, priv=4, mispred=2).items():
        assert {getattr(entry, field) for entry in entries} == set(range(values))


def test_sysfs_and_a_refused_filter(guest, branch_pmu):
    branch_pmu.load()
    files = guest.run(f"cd /sys/bus/event_source/devices/{branch_pmu.name}; "
                      "cat caps/branches cpus events/cpu_cycles format/event").stdout
    refusal = guest.run(f"perf record -j any,in_tx -e {branch_pmu.name}/cpu_cycles/ -o /dev/null "
                        "--no-bpf-event true", check=False)

    assert files.split() == ["32", "0-1", "event=0x0011", "config:0-15"]
    assert refusal.returncode != 0 and "support" in refusal.stderr
