"""pytest --lanewise and python -m lanewise.triton, as a user runs them."""

import subprocess
import sys

import pytest
from support import optional

PYTEST = "-m", "pytest", "-p", "lanewise.triton.plugin"
SUITE = """
import pytest, torch, triton, triton.language as tl

@triton.jit
def fill(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 1.0)

@triton.jit
def crowded(x):
    i = tl.arange(0, 65536)
    v = tl.load(x + i)
    tl.store(x + i, v / tl.sum(v))

def test_fits(chip):
    fill[(1,)](torch.zeros(64, device="cuda"), 64)
    assert chip == "gfx950"

def test_spills():
    crowded[(1,)](torch.ones(65536, device="cuda"), num_warps=16, waves_per_eu=8)

def test_overruns():
    fill[(1,)](torch.zeros(60, device="cuda"), 64)

@pytest.mark.lanewise("gfx1100", ignore={"outside-view"})
def test_marked(chip):
    fill[(1,)](torch.zeros(64, device="cuda")[:60], 64)
    assert chip == torch.cuda.get_device_properties(0).gcnArchName == "gfx1100"
"""

CHIPS = """
import sys, pytest

def test_fixture(chip):
    assert not {"torch", "triton", "numpy", "lanewise.ir"} & sys.modules.keys()

@pytest.mark.parametrize("chip", ["mine"])
@pytest.mark.lanewise(fast=True)
def test_parameter(chip):
    assert chip == "mine"
"""


def python(folder, files, *arguments):
    for name, text in files.items():
        (folder / name).write_text(text)
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600
    )
    return done.returncode, done.stdout + done.stderr


def test_without_the_flag_nothing_heavy_loads_and_the_fixture_tries_four_chips(tmp_path):
    _, output = python(tmp_path, {"test_it.py": CHIPS}, *PYTEST, "-v", "--strict-markers")
    assert "5 passed" in output and "test_fixture[gfx1201]" in output, output


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_suite_and_its_summary(workers, tmp_path):
    optional("triton"), optional("torch")
    files = {"test_it.py": SUITE, "conftest.py": "import torch\nassert torch.cuda.is_available()"}
    _, output = python(tmp_path, files, "-m", "pytest", "--lanewise", "gfx950", "-n", workers)
    for text in (
        "1 failed, 3 passed",
        "test_it.py:6:",
        "4 launches, 1 fault\n     1 out-of-bounds",
        "crowded on gfx950",
    ):
        assert text in output, output


def test_an_unknown_chip_is_a_usage_error(tmp_path):
    optional("triton")
    status, output = python(tmp_path, {}, *PYTEST, "--lanewise", "gfx94")
    assert status == pytest.ExitCode.USAGE_ERROR and "gfx942" in output and "Traceback" not in output


@pytest.mark.slow
def test_a_program_gets_its_arguments_and_its_fault_is_located(tmp_path):
    optional("triton"), optional("torch")
    program = "import sys, suite\nprint(sys.argv[1:])\nif __name__ == '__main__':\n    suite.test_overruns()"
    command = "-m", "lanewise.triton", "--chip", "gfx942", "train.py", "--chip", "mine"
    status, output = python(tmp_path, {"suite.py": SUITE, "train.py": program}, *command)
    assert status == 1 and "Traceback" not in output
    for text in ("['--chip', 'mine']", "suite.py:6:", "train.py:4: note: launched from here"):
        assert text in output, output
