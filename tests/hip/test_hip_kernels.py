"""HIP kernels through clang and ROCm's own headers compile, and give NumPy's answer, unmodified."""

import contextlib
import functools
import io

import numpy as np
import pytest
from support import optional, tool
from support.harness import run
from support.hip import clang
from support.hip_kernels import CASES, source
from support.pages import follow_page

import lanewise as lw
from lanewise.hardware.chips import CHIPS

BUILDS = {  # the chip, whether the device libraries are linked in, and clang's flags
    "gfx942": ("gfx942", False),
    "gfx1100-linked": ("gfx1100", True, "-gline-tables-only"),
    "gfx90a-linked-O0": ("gfx90a", True, "-O0", "-g"),
}
QUICK = "gemm block_sum stencil virtual_calls printing"


class Launch:
    def __init__(self, file, **options):
        self.file, self.options = file, {"block": 256, **options}

    def __call__(self, *args, **options):
        run(self.file, *args, **self.options | options)

    def fault(self, *args):
        with pytest.raises(lw.KernelFault) as caught:
            self(*args)
        return str(caught.value)

    def printed(self, *args):
        with contextlib.redirect_stdout(io.StringIO()) as text:
            self(*args)
        return text.getvalue()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(name):
        chip, linked, *flags = BUILDS[name]
        return clang(source(CASES), tmp_path_factory.mktemp("hip") / "k.ll", chip, *flags, linked=linked)

    return build


@pytest.mark.parametrize(
    ("build", "name"),
    [
        pytest.param(
            build, name, marks=() if build == "gfx942" and name in QUICK.split() else pytest.mark.slow
        )
        for build in BUILDS
        for name in CASES
    ],
)
def test_a_kernel_compiles_and_gives_numpys_answer(built, build, name):
    file, options = built(build), {"chip": BUILDS[build][0], "kernel": f"run_{name}"}
    assert len(lw.compile(file, **options).kernels) == 1
    CASES[name](Launch(file, **options), CHIPS[options["chip"]].wave)


@pytest.mark.slow
def test_the_manuals_commands_run(tmp_path):
    tool("clang-22"), optional("triton")
    follow_page("docs/hip.md", tmp_path)
    assert np.load(tmp_path / "out.npy").tolist() == [2] * 256
    assert (tmp_path / "blur.hsaco").exists()
