"""Tests that launch a kernel twice: mended, when it must be right, and with its bug, when it must fault."""

from functools import partial

import numpy as np
import pytest

import lanewise as lw
from support.harness import run

F, F2, I = lw.Array[lw.f32], lw.Array[lw.f32, 2], lw.Array[lw.i32]
launch = partial(run, block=None)


def paired(kind, match=None):
    """The function takes `mended`, and returns the kernel's answer and NumPy's."""

    def make_test(answers):
        def test():
            np.testing.assert_array_equal(*answers(mended=True))
            with pytest.raises(lw.KernelFault, match=match) as caught:
                answers(mended=False)
            assert caught.value.kind == kind

        return test

    return make_test


def numbers(*shape, dtype="f4"):
    return np.random.default_rng(0).integers(1, 100, shape).astype(dtype)


def zeros(*shape, dtype="f4"):
    return np.zeros(shape, dtype)
