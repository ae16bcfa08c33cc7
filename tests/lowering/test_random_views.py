import os

import numpy as np
import pytest
from support.arrays import kernel
from support.generators.views import SHAPE, ViewChain
from support.harness import named_pipeline, run_passes

import lanewise as lw

NAMED = f"fold-memref-alias-ops,canonicalize,convert-vector-to-scf,cse,{named_pipeline('gfx942')}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("LANEWISE_RANDOM_KERNELS", 8))))
def test_views_and_transfers_move_the_elements_that_numpy_does(seed):
    body, moved, first = ViewChain(seed).transfer()
    numbers = np.arange(np.prod(SHAPE), dtype=np.int32).reshape(SHAPE)
    for passes in "", NAMED:
        arrays = {
            "x": numbers.copy(),
            "out": np.zeros(moved.shape, np.int32),
            "first": np.zeros((), np.int32),
        }
        module = run_passes(kernel(body, arrays), passes)
        lw.simulate(module, *arrays.values(), chip="gfx942", grid=1, block=1)
        assert (arrays["out"].tolist(), arrays["first"]) == (moved.tolist(), first)
        assert arrays["x"].tolist() == np.where(np.isin(numbers, moved), -numbers, numbers).tolist()
