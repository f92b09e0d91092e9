"""Encodes a sequence of A64 instructions as ETMv4 atoms and addresses, cut into blocks.

The model puts a sync sequence and the block's address before each block, so each decodes alone.
"""

import enum
import struct
from collections import namedtuple

# struct block in model/coresight/model.h.
HEADER = struct.Struct("<QIHH")
FIRST, KERNEL, OVERFLOW, TRUNCATE = 1, 2, 4, 8
BLOCK_MAX = 4000

# Flushing the atoms in hand and adding an address takes fewer bytes than this.
MARGIN = 32
MAX_ATOMS = 24
# Atom formats 5 and 4, oldest atom first.
PATTERNS = {"NEEEE": 0xf5, "NNNNN": 0xd5, "NENEN": 0xd6, "ENENE": 0xd7,
            "NEEE": 0xdc, "NNNN": 0xdd, "NENE": 0xde, "ENEN": 0xdf}
# Atom formats 1 to 3, by their number of atoms.
BITMAPS = {1: 0xf6, 2: 0xd8, 3: 0xf8}
RUN, RUN_ENDS_IN_N = 0xc0, 0x20
EXACT_ADDRESS, SHORT_ADDRESS, LONG_ADDRESS = 0x90, 0x95, 0x9d

Block = namedtuple("Block", "address instructions flags packets")


class Branch(enum.Enum):
    DIRECT = enum.auto()
    CONDITIONAL = enum.auto()
    INDIRECT = enum.auto()


def branch_kind(word):
    """Returns None for an instruction that is not a branch."""
    if word & 0x7c000000 == 0x14000000:  # b, bl
        return Branch.DIRECT
    if word & 0xff000000 == 0x54000000 or word & 0x7c000000 == 0x34000000:  # b.cond, cbz, tbz
        return Branch.CONDITIONAL
    if word & 0xfe000000 == 0xd6000000:  # br, blr, ret
        return Branch.INDIRECT
    return None


def _atom_packet(atoms):
    """Returns a packet for the oldest atoms, and how many it holds."""
    run = min(len(atoms) - len(atoms.lstrip("E")), len(atoms) - 1)
    if run >= 3:
        return RUN | (RUN_ENDS_IN_N if atoms[run] == "N" else 0) | run - 3, run + 1
    for pattern, header in PATTERNS.items():
        if atoms.startswith(pattern):
            return header, len(pattern)
    count = min(len(atoms), 3)
    return BITMAPS[count] | sum((atoms[i] == "E") << i for i in range(count)), count


class _Writer:
    def __init__(self, address):
        self.address = address
        self.packets = bytearray()
        self._atoms = ""
        self._history = [address]

    def atom(self, taken):
        self._atoms += "E" if taken else "N"
        if len(self._atoms) == MAX_ATOMS:
            self.flush()

    def flush(self):
        while self._atoms:
            header, count = _atom_packet(self._atoms)
            self.packets.append(header)
            self._atoms = self._atoms[count:]

    def target(self, address):
        self.flush()
        changed = address ^ self._history[0]
        low = address >> 2 & 0x7f
        if address in self._history:
            self.packets.append(EXACT_ADDRESS | self._history.index(address))
        elif changed >> 9 == 0:
            self.packets += bytes([SHORT_ADDRESS, low])
        elif changed >> 17 == 0:
            self.packets += bytes([SHORT_ADDRESS, low | 0x80, address >> 9 & 0xff])
        else:
            self.packets += bytes([LONG_ADDRESS, low, address >> 9 & 0x7f])
            self.packets += (address >> 16).to_bytes(6, "little")
        self._history = [address, *self._history[:2]]

    def block(self, instructions, flags):
        self.flush()
        return Block(self.address, instructions, flags, bytes(self.packets))


def encode(pcs, code, flags=0):
    """Returns the blocks for pcs, which end at a taken branch. code maps addresses to words."""
    kinds = {address: branch_kind(word) for address, word in code.items()}
    if kinds[pcs[-1]] is None:
        raise ValueError("trace can only end at a branch")
    blocks, writer, start = [], _Writer(pcs[0]), 0
    for index in range(1, len(pcs)):
        pc, following = pcs[index - 1], pcs[index]
        kind = kinds[pc]
        if kind is None:
            if following != pc + 4:
                raise ValueError(f"the path leaves {pc:#x}, which is not a branch")
            continue
        writer.atom(kind is not Branch.CONDITIONAL or following != pc + 4)
        if kind is Branch.INDIRECT:
            writer.target(following)
        if len(writer.packets) > BLOCK_MAX - MARGIN:
            blocks.append(writer.block(index - start, flags))
            writer, start = _Writer(following), index
    writer.atom(True)
    blocks.append(writer.block(len(pcs) - start, flags))
    blocks[0] = blocks[0]._replace(flags=flags | FIRST)
    return blocks


def pack(blocks):
    return b"".join(HEADER.pack(b.address, b.instructions, len(b.packets), b.flags) + b.packets
                    for b in blocks)


def unpack(data):
    blocks, at = [], 0
    while at < len(data):
        address, instructions, size, flags = HEADER.unpack_from(data, at)
        at += HEADER.size + size
        blocks.append(Block(address, instructions, flags, data[at - size:at]))
    return blocks
