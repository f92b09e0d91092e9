"""Drives the branch-stack PMU in a guest, and says what it gives. docs/lab.md explains it."""

import itertools
from collections import namedtuple

from kernel_module import KernelModule

MODULE = "branch_model"
DEFAULT_BASE = 0x400000
DEPTHS = (32, 5, 0, 16, 1, 32, 6)
# Each type, and then each new_type under the type that selects it.
KINDS = [(kind, 0) for kind in range(15)] + [(15, new_type) for new_type in range(8)]

Entry = namedtuple("Entry", "source target mispred predicted cycles type new_type spec priv")


def _entry(base, i):
    has_source, has_target = i % 11 != 10, i % 13 != 12
    kind, new_type = KINDS[i % len(KINDS)]
    return Entry(source=base + 8 * i if has_source else 0,
                 target=base + 8 * i + 4 if has_target else 0,
                 mispred=has_source and i % 3 == 0,
                 predicted=has_source and i % 3 != 0,
                 cycles=0xffff if i == 1 else i,
                 type=kind, new_type=new_type, spec=i % 4,
                 priv=i // 4 % 4 if has_target else 0)


class BranchPmu:
    name = MODULE

    def __init__(self, guest):
        self._module = KernelModule(guest, MODULE)

    def load(self, base=DEFAULT_BASE):
        """Loads the PMU afresh. Returns the cycle of stacks that each event gives, in order."""
        self._module.load(base=base)
        entries = (_entry(base, i) for i in itertools.count())
        return [list(itertools.islice(entries, depth)) for depth in DEPTHS]

    def unload(self):
        self._module.unload()
