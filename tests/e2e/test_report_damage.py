"""Input that is cut off, damaged or something else entirely."""
import gzip
import json
import random
import struct

import pytest


def data_section(content):
    start, size = struct.unpack_from("<QQ", content, 40)
    return start, start + size


@pytest.mark.parametrize("name", ["normal", "per-thread", "snapshots"])
def test_a_cut_file_gives_what_is_there_with_a_warning(ctl, spe_lab, name):
    content = (spe_lab / f"{name}.data").read_bytes()
    whole = ctl.json("report", "-", stdin=content)["totals"]["samples"]
    start, end = data_section(content)
    counts = []
    for size in [*range(start, end, (end - start) // 40 | 1), end - 1, end, end + 20]:
        done = ctl("report", "-", "--json", stdin=content[:size])
        summary = json.loads(done.stdout)
        assert "cut off" in summary["quality"]["warnings"][0], size
        assert "cut off" in done.stderr
        counts.append(summary["totals"]["samples"])
    assert counts == sorted(counts)
    assert counts[0] == 0 and counts[-1] == whole and len(set(counts)) > 10


def test_a_cut_pipe_gives_only_true_records(ctl, spe_lab):
    content = (spe_lab / "pipe.data").read_bytes()
    whole = {(record["ticks"], record["pc"]) for record in ctl.records("-", stdin=content)}
    for size in range(len(content) // 2 | 1, len(content) - 1000, 602):
        records = ctl.records("-", stdin=content[:size])
        assert records and {(record["ticks"], record["pc"]) for record in records} <= whole


def test_every_command_warns_of_a_cut(ctl, spe_lab, tmp_path):
    content = (spe_lab / "normal.data").read_bytes()[:30001]
    text = ctl("report", "-", stdin=content)
    assert "cut off" in text.stdout and "none lost" not in text.stdout and not text.stderr
    for command in ["dump"], ["export", "-o", tmp_path / "out"]:
        warning, = ctl(*command, "-", stdin=content).stderr.splitlines()
        assert "warning: the file is cut off" in warning


def test_a_file_cut_before_its_records_is_refused(ctl, spe_lab):
    content = (spe_lab / "normal.data").read_bytes()
    for size in range(8, data_section(content)[0], 23):
        assert "cut off" in ctl.fails("report", "-", stdin=content[:size])


@pytest.mark.parametrize("content, cause", [
    (b"", "it is empty"),
    (b"PERF", "not a perf.data file"),
    (b"hello, world\n" * 20, "not a perf.data file"),
    (gzip.compress(b"PERFILE2"), "zcat"),
    (b"\x7fELF" + bytes(200), "it is a program"),
    (b"2ELIFREP" + bytes(200), "big-endian"),
    (b"PERFILE2" + b"\xff" * 200, "header is damaged"),
    (b"PERFILE2" + struct.pack("<Q", 16), "before it names any event"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_another_kind_of_file_is_named(ctl, tmp_path, content, cause):
    path = tmp_path / "input"
    path.write_bytes(content)
    for command in ["report"], ["report", "--json"], ["dump"]:
        line = ctl.fails(*command, path)
        assert cause in line and str(path) in line


def test_paths_that_lead_to_no_capture(ctl, spe_lab, tmp_path):
    good = spe_lab / "normal.data"
    assert "no such file" in ctl.fails("report", tmp_path / "absent")
    assert "no such file" in ctl.fails("report", "12a", cwd=tmp_path)
    assert "directory" in ctl.fails("report", tmp_path)
    assert "device" in ctl.fails("report", "/dev/zero")
    assert "leave out --raw" in ctl.fails("report", good, "--raw", "spe")
    assert "--symfs" in ctl.fails("report", good, "--symfs", tmp_path / "absent")
    assert "--kallsyms" in ctl.fails("report", good, "--kallsyms", tmp_path / "absent")


@pytest.mark.parametrize("name", ["normal", "per-thread", "pipe"])
def test_random_damage_gives_a_summary_or_one_line(ctl, spe_lab, name):
    original = (spe_lab / f"{name}.data").read_bytes()
    for seed in range(40):
        chance = random.Random(seed)
        content = bytearray(original)
        # Headers and side-band lie at the two ends.
        for _ in range(chance.choice([1, 10, 100])):
            content[chance.randrange(-4000, 4000)] = chance.choice([0, 255, chance.randrange(256)])
        for command in "report", "dump":
            done = ctl(command, "-", stdin=bytes(content), check=False)
            refused_in_one_line = (done.returncode, done.stderr.count("\n")) == (1, 1)
            assert done.returncode == 0 or refused_in_one_line, f"seed {seed}"
