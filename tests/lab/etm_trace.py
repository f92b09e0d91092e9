"""A path through code, with its encoding: what the model is fed, and what a decoder should find."""

import dataclasses
from collections import Counter

import etm_encoder


@dataclasses.dataclass(repr=False)
class Trace:
    pcs: list
    functions: dict  # each name's range of addresses
    blocks: list
    # Of the process that it is traced as.
    pid: int = None
    cpu: int = None

    def names(self):
        """Returns the function of each PC."""
        name_at = {pc: name for name, span in self.functions.items() for pc in span[::4]}
        return [name_at[pc] for pc in self.pcs]

    def counts(self):
        """Returns the number of instructions that ran in each function."""
        return Counter(self.names())

    def with_overflow(self, index):
        """Returns this trace with one block lost to an overflow."""
        blocks = list(self.blocks)
        lost = blocks[index]
        blocks[index] = lost._replace(flags=lost.flags | etm_encoder.OVERFLOW)
        start = sum(block.instructions for block in blocks[:index])
        pcs = self.pcs[:start] + self.pcs[start + lost.instructions:]
        return dataclasses.replace(self, pcs=pcs, blocks=blocks)


def assert_same(found, expected):
    """pytest would take minutes to explain a difference between lists this long."""
    agreed = next((i for i, pair in enumerate(zip(found, expected)) if pair[0] != pair[1]), None)
    assert (agreed, len(found)) == (None, len(expected))
