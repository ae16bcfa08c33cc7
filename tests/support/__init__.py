"""What tests share. `harness` writes and runs kernels; here are the references outside the project.

CI has every reference, so nothing skips there.
"""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(what):
    if os.environ.get("LANEWISE_REQUIRE_REFERENCES"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing", allow_module_level=True)


def shared(relative=""):
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else missing(f"the reference data {path}")


def tool(name):
    return shutil.which(name) or missing(f"the program {name}")


def optional(module):
    return importlib.import_module(module) if importlib.util.find_spec(module) else missing(module)


def generator(name):
    """The folder into which .ci/install-references put iree, flydsl or wave."""
    path = ROOT / "build" / "generators" / name
    return path if path.exists() else missing(f"the kernel generator {path}")


def iree_tool(name):
    return generator("iree") / "iree/compiler/_mlir_libs" / name


def piped(program, text, *flags):
    """What one of LLVM's or MLIR's programs makes of a text."""
    done = subprocess.run([tool(program), *flags], input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
