import json
import sys

import numpy as np
import pytest

import lanewise as lw
from lanewise.cli.main import main

KERNELS = """import lanewise as lw
from beside_the_kernels import FACTOR

print("loading")

def scaled(factor):
    @lw.kernel(block=64)
    def scale(x: lw.Array[lw.f32]):
        lw.buffer(x)[lw.thread_id.x] *= factor
    return scale

twice, thrice = scaled(FACTOR), scaled(3)

@lw.kernel(block=64)
def clear(x: lw.Array[lw.f32]):
    x.store(lw.thread_id.x, 0)

if __name__ == "__main__":
    raise SystemExit("not for importing")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "path", "argv":
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    (tmp_path / "beside_the_kernels.py").write_text("FACTOR = 2\n")
    (tmp_path / "kernels.py").write_text(KERNELS)
    return tmp_path


def test_compile_makes_one_code_object_of_all_kernels():
    assert main(["compile", "kernels.py", "--chip", "gfx942"]) == 0
    x = np.arange(40, dtype=np.float32)
    for name in "twice", "thrice":
        lw.simulate("kernels.hsaco", x, x, 0, 40, 1, grid=1, block=64, kernel=name)
    assert x.tolist() == list(range(0, 240, 6))


def test_report_takes_all_kernels_or_launches_one(capsys):
    assert main(["report", "kernels.py", "--chip", "gfx1201", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["kernels"]) == ["twice", "thrice", "clear"]
    np.save("x.npy", np.ones(64, np.float32))
    assert (
        main(["report", "kernels.py", "--chip", "gfx942", "--kernel", "clear", "--grid", "1", "x.npy"]) == 0
    )
    assert "kernels.py:16" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("x = 1\n", [], "kernels.py: error: no top-level name"),
        ("x = 1\ny = (\n", [], "kernels.py:2:5: error: '(' was never closed"),
        ("x = 1\ny = x / 0\n", [], "kernels.py:2:5: error: running this file raised ZeroDivisionError"),
        ("import sys\nsys.exit(0)\n", [], "__main__"),
        (KERNELS.replace("x.store", "x.stor"), [], "kernels.py:16:5: error:"),
        (KERNELS, ["--kernel", "twise"], "did you mean twice"),
    ],
)
def test_a_faulty_file_gets_a_located_error(text, flags, message, folder, capsys):
    (folder / "kernels.py").write_text(text)
    assert main(["compile", "kernels.py", "--chip", "gfx942", *flags]) == 1
    assert message in capsys.readouterr().err and not (folder / "kernels.hsaco").exists()
