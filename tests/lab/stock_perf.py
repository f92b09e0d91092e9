"""Records with the guest's stock perf, and reads with the host's, which is far faster."""

import contextlib
import re
import subprocess
from collections import defaultdict, namedtuple

Aux = namedtuple("Aux", "offset size flags")


@contextlib.contextmanager
def recording(guest, arguments):
    """Records during the block, with the events enabled. Yields the file's path on the host."""
    pid = guest.run(f"""
        set -e
        cd /tmp
        rm -f perf.control perf.ack perf.data /share/perf.data
        mkfifo perf.control perf.ack
        exec 3<>perf.control
        perf record --no-bpf-event -BN -D -1 --control fifo:perf.control,perf.ack {arguments} \\
            &>perf.log &
        echo enable >&3
        until read -t 1 <>perf.ack; do
            [[ -d /proc/$! ]] || {{ head perf.log >&2; exit 1; }}
        done
        echo $!""").stdout.strip()
    try:
        yield guest.share / "perf.data"
    finally:
        guest.run(f"""
            kill -INT {pid}
            while [[ -d /proc/{pid} ]]; do sleep 0.05; done
            install -m 0644 /tmp/perf.data /share/""")


def script(guest, path, *arguments):
    command = ["perf", "script", "--force", "-i", path, "--symfs", guest.symfs, *arguments]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            errors="replace")
    assert result.returncode == 0, result.stderr
    return result.stdout


def instructions(guest, path, *arguments):
    """Decodes instruction trace. Returns the PCs of each thread id."""
    pcs = defaultdict(list)
    for line in script(guest, path, "--itrace=i1i", "-F", "tid,ip", *arguments).splitlines():
        tid, pc = line.split()
        pcs[int(tid)].append(int(pc, 16))
    return dict(pcs)


def aux_records(guest, path):
    found = re.findall(r"PERF_RECORD_AUX offset: (\w+) size: (\w+) flags: (\w+)",
                       script(guest, path, "--no-itrace", "-D"))
    return [Aux(*(int(number, 0) for number in record)) for record in found]
