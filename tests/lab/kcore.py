"""Copies some functions from the guest's /proc/kcore. perf record --kcore is too slow there."""

import struct

ELF_HEADER = struct.Struct("<32xQ14xHH6x")
SEGMENT = struct.Struct("<IIQQQQQQ")
PT_LOAD, READ_EXECUTE = 1, 5
PAGE = 4096


def _read(guest, offset, size):
    guest.run(f"dd if=/proc/kcore of=/tmp/kcore iflag=skip_bytes,count_bytes,fullblock "
              f"bs={PAGE} skip={offset} count={size}")
    return guest.get("/tmp/kcore")


def save(guest, functions, directory):
    """Writes kcore, kallsyms and modules as perf wants them. Returns the path for --kallsyms."""
    head = _read(guest, 0, 4 * PAGE)
    table, entry_size, entries = ELF_HEADER.unpack_from(head)
    segments = [SEGMENT.unpack_from(head, table + i * entry_size) for i in range(entries)]
    # perf takes the last segment for the kernel's start, and anything below it for user space.
    pages = sorted({pc & -PAGE for span in functions.values() for pc in span}, reverse=True)

    headers, contents = b"", b""
    for page in pages:
        offset = next(offset + page - start for kind, _, offset, start, _, size, _, _ in segments
                      if kind == PT_LOAD and start <= page < start + size)
        headers += SEGMENT.pack(PT_LOAD, READ_EXECUTE, PAGE + len(contents), page, 0, PAGE, PAGE,
                                PAGE)
        contents += _read(guest, offset, PAGE)
    header = bytearray(head[:table])
    struct.pack_into("<H", header, 56, len(pages))  # e_phnum
    (directory / "kcore").write_bytes((header + headers).ljust(PAGE, b"\0") + contents)

    names = "\n".join(["_text", "_stext", *functions])
    (directory / "kallsyms").write_text(guest.run(f"grep -wF '{names}' /proc/kallsyms").stdout)
    (directory / "modules").write_bytes(guest.get("/proc/modules"))
    return directory / "kallsyms"
