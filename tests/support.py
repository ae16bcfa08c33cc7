"""Things outside the project that some tests compare against. CI has them all, so nothing skips there."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def _missing(what):
    if os.environ.get("LANEWISE_REQUIRE_REFERENCES"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing", allow_module_level=True)


def shared(relative=""):
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else _missing(f"the reference data {path}")


def tool(name):
    return shutil.which(name) or _missing(f"the program {name}")


def optional(module):
    return importlib.import_module(module) if importlib.util.find_spec(module) else _missing(module)
