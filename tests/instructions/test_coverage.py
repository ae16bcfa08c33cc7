"""Whatever `compile` accepts on gfx908 to gfx120x, the simulator has a meaning for."""

import contextlib

import numpy as np
import pytest
from support.samples.rocdl import choices, kernel, samples

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix import BY_NAME
from lanewise.passes.check.instructions import check_instructions
from lanewise.simulator.instructions.registry import find_meaning
from lanewise.target import make_target

FAMILIES = {chip.family: chip for chip in CHIPS.values() if chip.family != "CDNA5"}
TARGETS = [make_target(chip.name, wave) for chip in FAMILIES.values() for wave in chip.waves]


def accepts(module, target):
    try:
        check_instructions(module, target)
    except lw.CompileError:
        return False
    return True


@pytest.mark.parametrize("name", dict.fromkeys(name for name, _, _ in samples()))
def test_an_op_that_compiles_is_not_refused_by_the_simulator(name):
    if name in BY_NAME or name.startswith("cvt."):
        # Each of these runs, and has its values checked, in the tests of its family.
        assert find_meaning("amdgcn." + name.replace("_", "."))
        return
    for module in (lw.parse(kernel(name, choice)) for choice in choices(name)):
        target = next((target for target in TARGETS if accepts(module, target)), None)
        if target:
            # The operands are zeros, so a memory op may well fault. Only a refusal fails the test.
            with contextlib.suppress(lw.KernelFault):
                memory = np.zeros((target.wave, 32), np.int32)
                lw.simulate(
                    module, memory, chip=target.chip.name, wave=target.wave, grid=1, block=target.wave
                )
