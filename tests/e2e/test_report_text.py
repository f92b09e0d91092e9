"""The view for a person."""
import re
import shlex
import shutil
import unicodedata

from perf_data import L1D_ACCESS, L1D_MISS, PerfData, spe_record


def table(text, title):
    """The lines of the table whose first column has that title."""
    return next(block for block in text.split("\n\n") if block.startswith(title)).splitlines()


def width(line):
    return sum(2 if unicodedata.east_asian_width(character) == "W"
               else 0 if unicodedata.combining(character) else 1 for character in line)


def processes_named(*names):
    made = PerfData(spe=False)
    for pid, name in enumerate(names, start=2):
        made.exec(1, pid, name)
        made.sample(2, pid)
    return made.piped()


def test_the_hot_function_comes_first(ctl, spe_lab):
    text = ctl("report", spe_lab / "normal.data", "--symfs", spe_lab / "symfs", "--top", 2).stdout
    assert "Neoverse-N1 x2   spe 1/1024" in text.splitlines()[0]
    assert "1,032 samples, none lost, 3.8% unnamed" in text
    assert re.search(r"libc\.so\.6 \(4 samples\): file not found", text)
    assert [line.split()[:5] for line in table(text, "FUNCTION")[1:]] == [
        ["busy_function", "busy", "busy", "71.7%", "740"],
        ["light_function", "busy", "busy", "24.4%", "252"],
        ["(4", "more)", "3.9%", "40", "3.9%"],
    ]


def test_misses_and_data_sources(ctl):
    made = PerfData()
    made.trace(0, *(spe_record(time, 5, events=L1D_ACCESS, source=0) for time in (1, 2, 3)),
               spe_record(4, 5, events=L1D_ACCESS | L1D_MISS, source=14, latency=300))
    text = ctl("report", "-", stdin=made.piped()).stdout
    assert table(text, "FUNCTION")[1].endswith("25.0%  DRAM 25.0%")
    assert "L1 25.0% of 4" in text and "L1 75.0%, DRAM 25.0%" in text
    assert table(text, "LATENCY")[1].split() == ["total", "82.5", "10", "300", "300", "300", "300"]


def test_columns_align_by_display_width(ctl):
    names = "plain", "数据库", "cafe\u0301", "ü"
    text = ctl("report", "-", stdin=processes_named(*map(str.encode, names))).stdout
    for title in "FUNCTION", "PROCESS":
        assert len({width(line) for line in table(text, title)}) == 1
    assert all(name in text for name in names)


def test_no_name_can_steer_the_terminal(ctl):
    capture = processes_named(b"\x1b[2Jred", b"a\nb\r\x7f", b"\xc2\x9b31m", b"\xff\xfe",
                              "\u202eevil".encode())
    text = ctl("report", "-", stdin=capture).stdout
    assert all(line.isprintable() for line in text.split("\n"))
    assert r"\x1b[2Jred" in text
    assert len({width(line) for line in table(text, "PROCESS")}) == 1
    assert r"\x1b" in ctl.fails("report", "no\x1b\nfile")


def test_processes_are_brief_unless_more_are_asked_for(ctl):
    capture = processes_named(*(b"p%d" % number for number in range(10)))
    brief = table(ctl("report", "-", stdin=capture).stdout, "PROCESS")
    assert brief[-1].split() == ["(5", "more)", "50.0%", "5"]
    assert len(table(ctl("report", "-", "--top", "all", stdin=capture).stdout, "PROCESS")) == 11


def test_an_empty_result_gives_its_reason(ctl, spe_lab):
    text = ctl("report", spe_lab / "normal.data", "--pid", 99999).stdout
    assert "pid 99999" in text and "no sample matches" in text and "FUNCTION" not in text


def test_the_hints_can_be_followed(ctl, spe_lab, tmp_path):
    path = shutil.copy(spe_lab / "normal.data", tmp_path / "it's mine.data")
    words = ["report", path, "--symfs", spe_lab / "symfs"]
    while words[0] == "report":
        hint = ctl(*words).stdout.splitlines()[-1]
        assert hint.startswith("next: armtrace-ctl ")
        words = shlex.split(hint)[2:]
    assert "function" in ctl(*words).stdout
