"""A pytest plugin that saves the MLIR that tests read, as inputs for fuzzing.py."""

import collections
import re
from pathlib import Path

import pytest

from lanewise.ir.parser import Parser

LONGEST = 6000  # Short inputs give more cases a second, and show a fault more plainly.
PER_TEST = 4  # Beyond these, only inputs with an op that none before had.
_counts, _ops = collections.Counter(), set()


def pytest_addoption(parser):
    parser.addoption("--save-inputs", type=Path, required=True, metavar="FOLDER")


@pytest.fixture(autouse=True)
def save_inputs(request, monkeypatch):
    folder, read = request.config.getoption("--save-inputs"), Parser.module
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{request.path.parent.name}-{request.node.originalname}"
    chip = "".join(f"\n// {name}\n" for name in re.findall(r"gfx\w+", request.node.name))

    def saving(parser):
        module, text = read(parser), parser.source.text
        names = {op.name for op in module.walk()}
        if len(text) <= LONGEST and (_counts[stem] < PER_TEST or names - _ops):
            _counts[stem] += 1
            _ops.update(names)
            (folder / f"{stem}-{_counts[stem]}.mlir").write_text(text + chip, encoding="utf-8")
        return module

    monkeypatch.setattr(Parser, "module", saving)
