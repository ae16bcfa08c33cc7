"""The commands on each generator's page run."""

import os

import pytest
from support import ROOT, generator, iree_tool, optional
from support.pages import follow_page


@pytest.mark.slow
@pytest.mark.parametrize("name", ["iree", "flydsl", "wave"])
def test_the_manuals_commands_run(name, tmp_path):
    optional("torch")
    follow_page(
        f"docs/{name}.md",
        tmp_path,
        PATH=f"{iree_tool('iree-compile').parent}{os.pathsep}{os.environ['PATH']}",
        PYTHONPATH=str(generator(name)),
        ROCM_PATH=str(ROOT / "build/rocm"),
        HOME=str(tmp_path),
    )
    assert list(tmp_path.glob("*.hsaco"))
