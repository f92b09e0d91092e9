"""Live branch stacks, against the pattern that the stand-in PMU gives."""

import pytest

from branch_model import Entry
from service import until

pytestmark = pytest.mark.once


def as_entry(branch):
    source, target = (int(branch[end]["pc"], 16) if branch[end] else 0 for end in ("from", "to"))
    return Entry(source, target, branch["mispredicted"], branch["predicted"], branch["cycles"] or 0,
                 branch["type"], branch["new_type"], branch["spec"], branch["priv"])


def test_every_field_is_read_back_from_a_wrapped_ring(guest, branch_pmu, service):
    pattern = branch_pmu.load()
    service.start({"summary-interval": "1s", "cpu-budget": "100%"}, source="branch",
                  ring_size="64K")
    guest.run("busy 1")
    service.await_recording(lambda now: all(cpu["wraps"] for cpu in now["cpus"]))
    summary = service.ctl("snapshot")
    samples = service.records()

    entries = [as_entry(branch) for sample in samples for branch in sample["branches"]]
    for field, values in dict(type=16, new_type=8, spec=4, priv=4, mispred=2).items():
        assert {getattr(entry, field) for entry in entries} == set(range(values))
    for sample in samples:
        # The PMU gives a stack's place in the pattern as its hw_idx.
        expected = pattern[sample["hw_idx"]] if sample["branches"] else []
        assert [as_entry(branch) for branch in sample["branches"]] == expected
    assert any(not sample["branches"] for sample in samples)

    totals = summary["totals"]
    assert (summary["source"], totals["samples"]) == ("branch", len(samples))
    assert totals["branches"] == len(entries)
    assert totals["mispredicted"] == sum(entry.mispred for entry in entries)
    assert until(lambda: service.get("/v1/summary")["counters"]["branches"])


def test_without_a_branch_pmu_the_recording_says_why(service):
    service.start(source="branch")
    status = service.recording()
    assert status["state"] == "waiting" and status["reason"] and status["hint"]
