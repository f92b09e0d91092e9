"""perf2bolt and llvm-profgen on a real run. Both accept wrong addresses, so results are read."""
import re
import shutil
import sys
from collections import Counter

import pytest

from perf_data import CODE
from real_run import PID, STACK_DEPTH, Run, output_of
from test_branch import entry

LLVM = "/usr/lib/llvm-19/bin"
LAYOUTS = {
    "fixed": ["-static", "-no-pie"],
    "pie": ["-static-pie", "-fPIE"],
    "pie-separate-code": ["-static-pie", "-fPIE", "-Wl,-z,separate-code"],
    "shared-high": ["-shared", "-fPIC", "-Wl,-Ttext-segment=0x200000"],
    "lld-fixed": ["-static", "-no-pie", "-fuse-ld=lld"],
    "lld-shared": ["-shared", "-fPIC", "-fuse-ld=lld"],
}


def tool(name, path=None):
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module", params=LAYOUTS)
def run(request, tmp_path_factory):
    tool("aarch64-linux-gnu-gcc")
    tool("qemu-aarch64")
    folder, flags = tmp_path_factory.mktemp("run"), LAYOUTS[request.param]
    if "-fuse-ld=lld" in flags:
        # A cross compiler does not look for it in PATH.
        (folder / "ld.lld").symlink_to(tool("ld.lld"))
    return Run(folder / "collatz", [*flags, f"-B{folder}"])


@pytest.fixture
def export(ctl, run, tmp_path):
    def to_file(source, form):
        capture = getattr(run, source)().write(tmp_path)
        ctl("export", capture, "--format", form, "-o", tmp_path / form)
        return tmp_path / form
    return to_file


def bolt_profile(run, exported):
    """Counts and mispredictions, by the function and offset of each end."""
    result = exported.with_suffix(".fdata")
    said = output_of(tool("perf2bolt", LLVM), "--pa", "-p", exported, "-o", result, run.program)
    assert "mismatching disassembled function contents: 0" in said
    counts, missed = Counter(), Counter()
    for row in map(str.split, result.read_text().splitlines()):
        edge = tuple((row[at].split("/")[0], int(row[at + 1], 16)) for at in (1, 4))
        missed[edge] += int(row[6])
        counts[edge] += int(row[7])
    return counts, missed


def edges_of(run, branches):
    return Counter((run.place(branch.source), run.place(branch.following)) for branch in branches)


@pytest.mark.parametrize("source", ["etm", "branch", "spe"])
def test_bolt_counts_the_branches_that_ran(run, export, source):
    counts, missed = bolt_profile(run, export(source, "bolt"))
    # BOLT drops returns.
    kept = [branch for branch in run.taken
            if not branch.indirect or run.place(branch.following)[1] == 0]
    taken = edges_of(run, kept)
    assert {edge: counts[edge] for edge in taken} == taken
    assert counts.most_common(1)[0][0][0][0] == "hot_steps"
    assert +missed == edges_of(run, (b for b in kept if b.mispredicted and source != "etm"))

    passed = edges_of(run, (branch for branch in run.branches if not branch.taken))
    for edge, count in passed.items():
        if edge[0][0] == "hot_steps":
            least, most = {"etm": (1, 1), "branch": (0.8, 1), "spe": (0, 0)}[source]
            assert least * count <= counts[edge] <= most * count


def llvm_profile(run, exported):
    """For each function: its total, its entries and the count of each line."""
    result = exported.with_suffix(".prof")
    output_of(tool("llvm-profgen", LLVM), f"--binary={run.program}", "--format=text",
              f"--unsymbolized-profile={exported}", f"--output={result}")
    functions = {}
    for name, total, entries, body in re.findall(r"^(\w+):(\d+):(\d+)\n((?: .*\n)*)",
                                                 result.read_text(), re.MULTILINE):
        lines = Counter()
        for line, count in re.findall(r"^ (\d+)(?:\.\d+)?: (\d+)", body, re.MULTILINE):
            lines[int(line)] = max(lines[int(line)], int(count))
        functions[name] = int(total), int(entries), +lines
    return functions


@pytest.mark.parametrize("source, least", [("etm", 1), ("branch", 1 - 4 / STACK_DEPTH)])
def test_llvm_counts_the_lines_that_ran(run, export, source, least):
    profile = llvm_profile(run, export(source, "llvm"))
    assert set(profile) == {"run", "hot_steps", "rare_note"}
    assert max(profile, key=profile.get) == "hot_steps"
    for name in "hot_steps", "rare_note":
        assert profile[name][1] == run.calls(name)
    found, executed = profile["hot_steps"][2], run.executions_by_line("hot_steps")
    assert set(found) == set(executed)
    for line, count in executed.items():
        assert int(least * count) <= found[line] <= count


def test_a_build_id_names_the_image(ctl, run, export, tmp_path):
    notes = output_of("aarch64-linux-gnu-readelf", "-n", run.program)
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    command = "export", run.spe().write(tmp_path), "--format", "bolt", "-o", "-", "--image"
    assert f"{run.program} ({build_id})" in ctl.fails(*command, "other")
    assert ctl(*command, build_id).stdout == export("spe", "bolt").read_text()


def test_copies_with_one_build_id_are_one_image(ctl, run, tmp_path):
    made, copy = run.branch(), shutil.copy(run.program, tmp_path / "copy")
    offset, start, _ = run.code[0]
    shift = CODE + offset - start - run.bias
    made.map(3, PID, bytes(copy))
    made.stack(entry(run.taken[0].source + shift, run.taken[0].following + shift))
    lines = ctl("export", made.write(tmp_path), "--format", "bolt", "-o", "-").stdout.splitlines()
    assert sum(int(line.split()[3]) for line in lines if line[0] == "B") == len(run.taken) + 1


def test_the_ranges_of_the_compiler_trace_hold_every_instruction(ctl, corpus, tools, tmp_path):
    output_of(sys.executable, "-B", tools / "etm_capture.py", tmp_path)
    text = ctl("export", tmp_path / "perf.data", "--symfs", tmp_path / "symfs", "--format", "bolt",
               "-o", "-").stdout
    assert sum(((int(last, 16) - int(first, 16)) // 4 + 1) * int(count)
               for first, last, count in re.findall(r"F (\w+) (\w+) (\d+)", text)) == 7581461
