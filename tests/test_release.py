"""What a user installs works away from the checkout."""

import subprocess
import sys
import zipfile

import pytest
from support import ROOT

pytestmark = pytest.mark.slow  # It downloads packages.


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_into_an_empty_venv_runs_the_demo(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("lanewise-*.whl")
        assert "lanewise/py.typed" in zipfile.ZipFile(requirement).namelist()
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run(tmp_path / "venv/bin/pip", "install", requirement, cwd=tmp_path)
    printed = run(tmp_path / "venv/bin/lanewise", "demo", cwd=tmp_path)
    assert "Matches NumPy" in printed and "Matches its source" in printed and "tile[t] = x[t]" in printed
