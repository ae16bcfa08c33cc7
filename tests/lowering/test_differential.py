"""Random kernels give NumPy's answer, and the same bits whichever tool lowered them."""

import os
import subprocess

import numpy as np
import pytest
from support import tool
from support.generators.kernels import THREADS, RandomKernel
from support.harness import named_pipeline, run_passes

import lanewise as lw

SEEDS = range(int(os.environ.get("LANEWISE_RANDOM_KERNELS", 6)))
TARGETS = [("gfx942", 64), ("gfx950", 64), ("gfx1100", 32)]


def case(seed):
    chip, wave = TARGETS[seed % len(TARGETS)]
    return RandomKernel(seed, wave), chip


def outputs(kernel, module, chip):
    arrays = kernel.arguments()
    lw.simulate(module, *arrays, chip=chip, grid=1, block=THREADS)
    return arrays


def bits(arrays):
    return [array.tobytes() for array in arrays]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_pipeline_and_the_named_passes_match_numpy(seed):
    kernel, chip = case(seed)
    found = outputs(kernel, lw.parse(kernel.text), chip)
    for array, wanted in zip(found, kernel.expected()):
        np.testing.assert_array_equal(array, wanted)
    assert bits(outputs(kernel, run_passes(kernel.text, named_pipeline(chip)), chip)) == bits(found)


@pytest.mark.parametrize("seed", SEEDS)
def test_mlir_lowers_to_the_same_bits(seed):
    kernel, chip = case(seed)
    command = [tool("mlir-opt-22"), f"--pass-pipeline=builtin.module({named_pipeline(chip)})"]
    lowered = subprocess.run(command, input=kernel.text, capture_output=True, text=True, check=True).stdout
    assert bits(outputs(kernel, lw.parse(lowered), chip)) == bits(
        outputs(kernel, lw.parse(kernel.text), chip)
    )
