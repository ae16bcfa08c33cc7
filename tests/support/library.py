"""The chips that the ready kernels are tested on, and what every one of them must satisfy."""

import re
import zlib
from itertools import cycle

import numpy as np
import pytest

import lanewise as lw
from lanewise.hardware.chips import CHIPS

# Chips with the same features run the same instructions, so the first stands for the others.
_DISTINCT = {chip.has: chip for chip in reversed(CHIPS.values())}.values()
TARGETS = sorted((chip.name, wave) for chip in _DISTINCT for wave in chip.waves)


def cases(quick, every):
    """All but the few of `quick` are slow."""
    assert set(quick) <= set(every)
    return [
        pytest.param(*case, id="-".join(map(str, case)), marks=() if case in quick else pytest.mark.slow)
        for case in every
    ]


def in_turn(kinds, targets=TARGETS):
    """Each target with one of the kinds, so that every kind has its turn."""
    return [(*target, kind) for target, kind in zip(targets, cycle(kinds))]


def seeded(*case):
    return np.random.default_rng(zlib.crc32(repr(case).encode()))


def wide(array):
    return np.asarray(array).astype(np.float64)


def compiled_without_spills(kernel, chip, wave):
    binary = lw.compile(kernel, chip=chip, wave=wave)
    (facts,) = binary.kernels.values()
    assert (facts.spills, facts.scratch_bytes) == (0, 0)
    return binary


def main_loop(asm):
    """The leanest loop that holds matrix instructions, found by LLVM's comments on blocks."""
    loops = {}
    for block in re.split(r"(?m)^(?=\.LBB|; %bb)", asm):
        found = re.search(
            r"Header=(BB\w+) Depth=1|Parent Loop (BB\w+) Depth=1|\A\.L(BB\w+):.*Loop Header: Depth=1", block
        )
        if header := found and found[found.lastindex]:
            loops.setdefault(header, []).extend(re.findall(r"(?m)^\t(\w+)", block))
    work = [(names, sum(name.startswith(("v_mfma", "v_wmma")) for name in names)) for names in loops.values()]
    return min(((len(names) / count, names) for names, count in work if count))[1]


def assert_wide_loads(loop):
    assert {"buffer_load_dwordx4", "buffer_load_b128"} & set(loop)
    assert any(re.match("ds_(read|load).*(b128|_tr)", name) for name in loop)
