"""The path that etm-walk takes, as qemu-user logs it."""

import array
import hashlib
import struct
import subprocess
import tempfile
from pathlib import Path

import etm_encoder
from etm_trace import Trace

PROGRAM = "/usr/local/bin/etm-walk"
CACHE = Path(__file__).resolve().parents[2] / "build" / "lab" / "traces"
PT_LOAD, PF_X = 1, 1


def _functions(program):
    listing = subprocess.run(["aarch64-linux-gnu-nm", "-S", "--defined-only", program],
                             check=True, capture_output=True, text=True).stdout
    rows = (line.split() for line in listing.splitlines())
    return {row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
            for row in rows if len(row) == 4 and row[2] in "tT"}


def _code(elf):
    """Maps each address in the executable segments to its word."""
    table, entry_size, entries = struct.unpack_from("<32xQ14xHH", elf)
    code = {}
    for at in range(table, table + entries * entry_size, entry_size):
        kind, flags, offset, address, _, size = struct.unpack_from("<IIQQQQ", elf, at)
        if kind == PT_LOAD and flags & PF_X:
            words = struct.unpack_from(f"<{size // 4}I", elf, offset)
            code.update(zip(range(address, address + size, 4), words))
    return code


def _log(program, plugin, arguments, entry, scratch):
    """Returns the PCs of the call to entry, up to its return."""
    # QEMU splits the plugin's option at commas, so it gets no path of the host's.
    (scratch / "plugin.so").symlink_to(plugin)
    subprocess.run(["qemu-aarch64", "-plugin", "./plugin.so,out=log", program, *arguments],
                   check=True, stdin=subprocess.DEVNULL, cwd=scratch)
    pcs = array.array("Q", (scratch / "log").read_bytes())
    start = pcs.index(entry)
    return pcs[start:pcs.index(pcs[start - 1] + 4, start)]


def trace(stage, repeat, seed):
    program = stage / "symfs" / PROGRAM.lstrip("/")
    elf, functions = program.read_bytes(), _functions(program)
    recipe = elf + Path(__file__).read_bytes() + Path(etm_encoder.__file__).read_bytes()
    name = f"{hashlib.sha256(recipe).hexdigest()[:12]}-{repeat}-{seed}"
    log, encoded = CACHE / f"{name}.pcs", CACHE / f"{name}.blocks"

    if not (log.exists() and encoded.exists()):
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as directory:
            scratch = Path(directory)
            pcs = _log(program, stage / "pc-log.so", [str(repeat), str(seed)],
                       functions["walk"].start, scratch)
            blocks = etm_encoder.pack(etm_encoder.encode(pcs, _code(elf)))
            # Another run may be reading the cache.
            for path, data in (log, pcs.tobytes()), (encoded, blocks):
                (scratch / path.name).write_bytes(data)
                (scratch / path.name).replace(path)
    return Trace(array.array("Q", log.read_bytes()).tolist(), functions,
                 etm_encoder.unpack(encoded.read_bytes()))
