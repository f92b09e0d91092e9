"""What goes into a compiler's profile and what stays out, on captures that are made here."""
import struct

import pytest

from etm_data import (BARRIER, ENTRY, OVERFLOW, SYNC, TAKEN, TRACE_ON, EtmData, address, enter,
                      frames, irq, laps, run, write_program)
from export_support import spe_record
from perf_data import BRANCH, CODE, MISPREDICTED, RETIRED, PerfData
from test_branch import CALL_SITE, LEAF, BranchData, entry

BACK = CALL_SITE + 4
LIBRARY = 1 << 24  # how far above the program it is
KERNEL = 0xFFFF800008000000
ANY_CALL, IRQ, ERET, WRONG_PATH, NOT_TAKEN = 1 << 4, 12, 11, 1, 1 << 6
CALL, RETURN = entry(CALL_SITE, LEAF), entry(LEAF, BACK)


@pytest.fixture
def arguments(tmp_path):
    for name in "absent/one", "absent/two", "lib/one":
        write_program(tmp_path / name)
    return lambda made, form: ("export", made.write(tmp_path), "--symfs", tmp_path, "-o", "-",
                               "--format", form)


@pytest.fixture
def export(ctl, arguments):
    return lambda made, *flags, form="bolt": ctl(*arguments(made, form), *flags).stdout.splitlines()


@pytest.fixture
def refusal(ctl, arguments):
    return lambda made, *flags, form="bolt": ctl.fails(*arguments(made, form), *flags)


def traced(*chunks):
    made = EtmData()
    for chunk in chunks:
        made.chunk(0, chunk)
    return made


def stacked(*oldest_first):
    made = BranchData()
    made.map(2, 100, b"/lib/one", CODE + LIBRARY)
    made.stack(*reversed(oldest_first))
    return made


def lines_of_laps(count, stretches=1):
    """The last branch of each stretch of trace has no known target."""
    return [f"B 1010 1018 {count} 0", f"B 1014 1000 {count - stretches} 0",
            f"B 1018 1014 {count} 0", f"F 1000 1010 {count}", f"F 1014 1014 {count}",
            f"F 1018 1018 {count}"]


def test_both_formats_of_a_trace(export):
    made = traced(run(10, context_id=100))
    assert export(made) == lines_of_laps(10)
    assert export(made, form="llvm") == ["3", "1000-1010:10", "1014-1014:10", "1018-1018:10",
                                         "3", "1010->1018:10", "1014->1000:9", "1018->1014:10"]


@pytest.mark.parametrize("flags", [(), ("--pid", 100)])
@pytest.mark.parametrize("between", [TRACE_ON, OVERFLOW + SYNC, None])
def test_no_edge_crosses_a_break(export, between, flags):
    first, second = run(3, context_id=100), enter(context_id=100) + laps(4)
    made = traced(first + between + second) if between else traced(first, SYNC + second)
    assert export(made, *flags) == lines_of_laps(7, stretches=2)


def test_no_edge_crosses_a_barrier_that_the_filter_hides(export):
    made = EtmData()
    stretch = frames((0x10, run(3, context_id=100)))
    made.chunk(0, stretch + BARRIER + stretch, flags=0)
    assert export(made, "--tid", 100) == lines_of_laps(6, stretches=2)


def test_cpus_that_share_a_sink_keep_their_own_paths(export):
    made, trace = EtmData(), run(3000, context_id=100)
    made.chunk(0, frames(*((source, trace[at:at + 1001]) for at in range(0, len(trace), 1001)
                           for source in (0x10, 0x12))), flags=0)
    assert export(made) == lines_of_laps(6000, stretches=2)


def test_an_exception_ends_a_range(export):
    start = SYNC + TRACE_ON + enter(context_id=100)
    assert export(traced(start + irq(ENTRY + 8) + address(ENTRY + 8) + TAKEN)) == [
        "F 1000 1004 1", "F 1008 1010 1"]
    assert export(traced(start + TAKEN + irq(LEAF) + address(ENTRY) + TAKEN)) == [
        "B 1010 1018 1 0", "F 1000 1010 2"]


def test_ranges_lie_between_entries_of_one_stack(export):
    made = stacked(CALL, entry(LEAF, BACK, mispredicted=1))
    made.stack(entry(BACK, ENTRY))
    assert export(made) == ["B 1010 1018 1 0", "B 1014 1000 1 0", "B 1018 1014 1 1",
                            "F 1018 1018 1"]


@pytest.mark.parametrize("between", [
    [entry(0, 0)], [entry(LEAF, 0)], [entry(LEAF, KERNEL), entry(KERNEL + 8, KERNEL + 64)],
    [entry(LEAF, 0, type=IRQ)], [entry(LEAF, LEAF, spec=WRONG_PATH)]])
def test_no_range_crosses_a_hole_in_a_stack(export, between):
    assert export(stacked(CALL, *between, RETURN)) == ["B 1010 1018 1 0", "B 1018 1014 1 0"]


def test_a_return_from_the_kernel_starts_a_range_but_is_no_edge(export):
    assert export(stacked(entry(0, ENTRY, type=ERET), CALL)) == ["B 1010 1018 1 0", "F 1000 1010 1"]


def test_no_range_runs_backwards_or_into_another_image(export):
    made = stacked(CALL, CALL, entry(LEAF + LIBRARY, BACK + LIBRARY))
    assert export(made, "--image", "/absent/one") == ["B 1010 1018 2 0"]


def test_an_end_in_another_image_is_zero(export):
    made = stacked(entry(CALL_SITE, LEAF + LIBRARY), entry(LEAF + LIBRARY, BACK))
    assert export(made, "--image", "/absent/one") == ["B 0 1014 1 0", "B 1010 0 1 0"]
    assert export(made, form="llvm") == ["1", "1018-1018:1", "1", "0->1018:1"]


def test_spe_gives_only_taken_branches_that_retired(export, refusal):
    made = PerfData()
    made.exec(1, 100, b"one")
    made.trace(0, spe_record(9, ENTRY, 100), *(
        spe_record(10, CALL_SITE, 100, BRANCH, events, target=LEAF)
        for events in (RETIRED, RETIRED | MISPREDICTED, RETIRED | NOT_TAKEN, 0)))
    assert export(made) == ["B 1010 1018 2 1"]
    assert "not the ranges" in refusal(made, form="llvm")


def test_the_image_is_chosen_by_name_or_by_a_filter(export, refusal):
    made = traced(run(3, context_id=100), run(5, context_id=200))
    assert "--image with one of /absent/one, /absent/two" in refusal(made)
    assert export(made, "--image", "two") == export(made, "--pid", 200) == lines_of_laps(5)
    assert export(made, "--image", "/absent/one") == lines_of_laps(3)
    assert export(made, "--tail", 3) == [line for line in lines_of_laps(1) if line[-4:] != " 0 0"]
    assert "there are some in /absent/one, /absent/two" in refusal(made, "--image", "three")
    assert "pass the filters" in refusal(made, "--pid", 300)
    assert "only the formats bolt and llvm" in refusal(made, "--image", "one", form="records")


def test_a_name_of_two_files_is_refused(refusal):
    said = refusal(stacked(entry(CALL_SITE, LEAF + LIBRARY)), "--image", "one")
    assert "ambiguous" in said and "/absent/one, /lib/one" in said


def test_a_long_list_of_images_is_cut_short(refusal):
    made = BranchData()
    for number in range(1, 61):
        made.map(2, 100, b"/lib/number-%02d" % number, CODE + number * LIBRARY)
        made.stack(entry(CALL_SITE + number * LIBRARY, LEAF + number * LIBRARY))
    said = refusal(made)
    assert said.endswith(f" and {60 - said.count('/lib/')} more\n")


def test_an_empty_export_says_why(refusal):
    assert "no taken branches" in refusal(stacked())
    assert "no ranges" in refusal(stacked(CALL), form="llvm")
    assert "outside the code of /absent/one" in refusal(stacked(entry(LEAF + 64, LEAF + 128)))


@pytest.mark.parametrize("made", [traced(run(3, context_id=100)), stacked(CALL)])
def test_a_missing_file_is_named(ctl, tmp_path, made):
    said = ctl.fails("export", made.write(tmp_path), "--format", "bolt", "-o", "-")
    assert "/absent/one: file not found" in said


def test_sources_that_cannot_serve_are_refused(refusal):
    samples = PerfData(spe=False)
    samples.sample(10, 100)
    assert "hold no branches" in refusal(samples)

    jit = BranchData()
    jit.map(2, 100, b"[vdso]")
    jit.stack(CALL)
    assert "not a program or a library" in refusal(jit, "--image", "[vdso]")


def test_stacks_must_hold_every_kind_of_branch(export, refusal):
    def asking_for(kinds):
        made = stacked(CALL, RETURN)
        made.attr = made.attr[:72] + struct.pack("<Q", kinds) + made.attr[80:]
        return made

    assert "only some kinds of branch" in refusal(asking_for(ANY_CALL))
    assert "F 1018 1018 1" in export(asking_for(0))
