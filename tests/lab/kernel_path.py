"""The path through model_walk in model/coresight/kernel_path.S, and through what it calls."""

import etm_encoder
from etm_encoder import Branch
from etm_trace import Trace


def trace(listing, rounds, mid_stack):
    """listing is the model's file named code, which has the addresses and words of this boot."""
    functions, code = {}, {}
    for line in listing.splitlines():
        name, *numbers = line.split()
        address, *words = (int(number, 16) for number in numbers)
        functions[name] = range(address, address + 4 * len(words))
        code.update(zip(functions[name][::4], words))

    walk, leaf, kernel = (list(span[::4]) for span in functions.values())
    kinds = [etm_encoder.branch_kind(code[pc]) for pc in walk]
    call, loop_end = kinds.index(Branch.DIRECT), kinds.index(Branch.CONDITIONAL) + 1
    if any(etm_encoder.branch_kind(code[pc]) for pc in kernel[:-1]):
        raise ValueError("the kernel's function has a branch before its return")
    loop = [walk[call], *leaf, walk[call + 1], *kernel, *walk[call + 2:loop_end]]
    pcs = walk[:call] + loop * rounds + walk[loop_end:]
    if mid_stack:
        pcs = pcs[pcs.index(kernel[0]):]
    return Trace(pcs, functions, etm_encoder.encode(pcs, code, etm_encoder.KERNEL))
