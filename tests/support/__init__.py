"""What tests share. `harness` writes and runs kernels; here are the references outside the project.

A test whose reference is missing is skipped, and conftest.py lists it. CI has them all, so nothing skips there.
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


def existing(path, what):
    return path if path.exists() else missing(what)


def shared(relative=""):
    folder = existing(ROOT.parent / "shared", "the reference folder ../shared")
    return existing(folder / relative, f"../shared/{relative}")


def tool(name):
    return shutil.which(name) or missing(f"the program {name}")


def llvm_file(relative):
    """A file of the LLVM 22 that mlir-opt-22 belongs to. Debian spreads them over several packages."""
    path = Path(tool("mlir-opt-22")).resolve().parents[1] / relative
    return existing(path, path)


def optional(module):
    return (
        importlib.import_module(module)
        if importlib.util.find_spec(module)
        else missing(f"the package {module}")
    )


def generator(name):
    """The folder into which .ci/install-references put iree, flydsl or wave."""
    return existing(ROOT / "build" / "generators" / name, f"the kernel generator build/generators/{name}")


def iree_tool(name):
    return generator("iree") / "iree/compiler/_mlir_libs" / name


def piped(program, text, *flags):
    """What one of LLVM's or MLIR's programs makes of a text."""
    done = subprocess.run([tool(program), *flags], input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
