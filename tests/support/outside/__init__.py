"""Kernels from other generators. The modules here run in a process of their own, with that generator's packages."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import lanewise as lw
from support import generator


def some(cases, every):
    """Marks the cases as slow. Only one in `every` is kept, unless LANEWISE_ALL_GENERATED is set."""
    names = list(cases)[:: 1 if os.environ.get("LANEWISE_ALL_GENERATED") else every]
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


def generate(name, folder, **request):
    """Runs NAME_kernels.py in the folder, and gives the JSON on the last line that it prints."""
    script = os.path.join(os.path.dirname(__file__), f"{name}_kernels.py")
    environment = os.environ | {"PYTHONPATH": str(generator(name)), "HOME": str(folder)}
    done = subprocess.run(
        [sys.executable, script, json.dumps(request)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def check_files(paths, chip, arguments, want, error, **launch):
    """Each file compiles, and simulates to `want`. `arguments(out)` lists what it takes; `out` starts as 77s."""
    for path in paths:
        assert lw.compile(path, chip=chip).kernels
        out = np.full_like(want, 77)
        lw.simulate(path, *arguments(out), chip=chip, timeout=120, **launch)
        wide = want.astype("f8")
        np.testing.assert_allclose(
            out.astype("f8"), wide, rtol=0, atol=error * abs(wide).max(), err_msg=path.name
        )


def random(seed, shape, dtype):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    return (rng.integers(-100, 100, shape) if dtype.kind in "iu" else rng.normal(size=shape)).astype(dtype)


def attention(q, k, v, scale, causal=False):
    scores = np.exp(q.astype("f8") @ k.astype("f8").swapaxes(-1, -2) * scale)
    scores = np.tril(scores) if causal else scores
    return scores / scores.sum(-1, keepdims=True) @ v.astype("f8")
