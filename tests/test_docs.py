"""The code in the manual runs."""

import re
import subprocess
import sys

import pytest
from support import ROOT

from lanewise.cli.main import main


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/language.md", "docs/kernels.md"])
def test_a_pages_python_runs_as_one_program(page, tmp_path):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))
    assert blocks
    (script := tmp_path / "page.py").write_text("\n".join(blocks), encoding="utf-8")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_demo_matches_numpy(capsys):
    assert main(["demo"]) == 0
    assert re.search(r"(?s)VGPRs.*v_mfma_f32_32x32x16_fp8_fp8.*Matches NumPy", capsys.readouterr().out)
