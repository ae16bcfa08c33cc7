"""The code and the commands in the manual run. Those for HIP and the generators do beside their own tests."""

import re
import subprocess
import sys

import pytest
from support import ROOT, optional
from support.pages import follow_page

from lanewise.cli.main import main

FIRST_PAGES = ["README.md", "docs/tutorial.md", "docs/language.md", "docs/kernels.md"]
LEFT_OUT = {"hip", "iree", "flydsl", "wave", "triton", "performance"}  # They need other tools, or minutes.
PAGES = [
    pytest.param(name, marks=[] if name in FIRST_PAGES else [pytest.mark.slow])
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.stem not in LEFT_OUT and re.search("```(python|sh|console)", page.read_text(encoding="utf-8"))
    for name in [str(page.relative_to(ROOT))]
]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_as_one_program(page, tmp_path):
    follow_page(page, tmp_path)


def test_the_examples_that_pages_name_exist():
    text = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    assert set(re.findall(r"examples/(\w+\.\w+)", text)) == {path.name for path in ROOT.glob("examples/*.*")}


@pytest.mark.slow
def test_the_readmes_pytest_command_passes():
    optional("triton"), optional("torch")
    command = re.search(r"(?m)^pytest --lanewise [^#\n]*", (ROOT / "README.md").read_text(encoding="utf-8"))[
        0
    ]
    done = subprocess.run([sys.executable, "-m", *command.split()], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "1 launch, 0 faults" in done.stdout, done.stdout


def test_the_demo_matches_numpy_and_its_machine_code_and_catches_the_race(capsys):
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"(?s)VGPRs.*v_mfma_f32_32x32x16_fp8_fp8.*Matches NumPy.*Matches its source", printed)
    assert re.search(r"race.py:\d+:\d+: error: LDS race.*\n +tile\[t\] = x\[t\]", printed)
