from __future__ import annotations

import linecache
import runpy
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from support import tool

import lanewise as lw

OFFSET = 1


def offset():
    return OFFSET


def result_of(kernel):
    out = np.zeros(1, np.float32)
    lw.simulate(kernel, out, chip="gfx942", grid=1)
    return out[0]


def test_a_change_to_anything_captured_is_seen(monkeypatch):
    config, table, weights, factor, dtype = SimpleNamespace(shift=10), [100], np.array([1000]), 1, lw.f32

    @lw.kernel(block=1)
    def total(out: lw.Array[dtype]):
        out[0] = (offset() + config.shift + table[0] + weights[0]) * factor

    seen, first = [result_of(total)], lw.compile(total, chip="gfx942").hsaco
    monkeypatch.setitem(globals(), "OFFSET", 2)
    seen.append(result_of(total))
    config.shift = 20
    seen.append(result_of(total))
    table[0] = 200
    seen.append(result_of(total))
    weights[0] = 2000
    seen.append(result_of(total))
    factor = -1
    seen.append(result_of(total))
    assert seen == [1111, 1112, 1122, 1222, 2222, -2222]
    assert lw.compile(total, chip="gfx942").hsaco != first


def test_a_compile_time_helper_may_be_any_python():
    def next_power_of_two(n):
        powers = {1}
        while max(powers) < n:
            powers.add(2 * max(powers))
        return max(powers)

    @lw.kernel(block=1)
    def sized(out: lw.Array[lw.f32]):
        out[0] = len(lw.zeros(next_power_of_two(5)))

    assert result_of(sized) == 8


def test_a_notebook_cell(monkeypatch):
    cell = "@lw.kernel(block=1)\ndef cell(out: lw.Array[lw.f32]):\n\tout[0] = 7  # größer\n"
    monkeypatch.setitem(linecache.cache, "<cell-3>", (len(cell), None, cell.splitlines(True), "<cell-3>"))
    exec(compile(cell, "<cell-3>", "exec"), names := {"lw": lw})
    assert result_of(names["cell"]) == 7


@pytest.mark.parametrize("start, newline, indent", [("", "\r\n", "    "), ("\ufeff", "\n", "\t")])
def test_line_ends_byte_order_marks_and_tabs(start, newline, indent, tmp_path):
    lines = [
        "import lanewise as lw",
        "@lw.kernel(block=1)",
        "def k(out: lw.Array[lw.f32]):",
        "\tout[0] = é = 7",
    ]
    (path := tmp_path / "a b.py").write_bytes((start + newline.join(lines)).replace("\t", indent).encode())
    assert result_of(runpy.run_path(str(path))["k"]) == 7


def test_an_edit_counts_only_once_the_file_is_run_again(tmp_path):
    text = """import lanewise as lw
def make():
    @lw.kernel(block=1)
    def k(out: lw.Array[lw.f32]):
        out[0] = 1
    return k
"""
    (path := tmp_path / "edited.py").write_text(text)
    make = runpy.run_path(str(path))["make"]
    assert result_of(make()) == 1
    path.write_text(text.replace("= 1", "= 22"))
    assert [result_of(each()) for each in (make, runpy.run_path(str(path))["make"])] == [1, 22]


def test_mlir_22_reads_the_text():
    mma = lw.matrix(32, 32, 16, a=lw.f16)

    @lw.kernel(block=64)
    def everything(a: lw.Array[lw.f16, 2], c: lw.Strided[lw.f32, 2], n: lw.Array[lw.i32]):
        tile, acc = lw.lds((32, 16), lw.f16, pad=8), mma.zeros()
        for k in range(0, a.shape[1], 16):
            tile[lw.lane_id() % 32, 0:16] = lw.buffer(a)[lw.lane_id(), k : k + 16]
            lw.barrier()
            acc = mma(mma.load_a(tile), mma.load_b(a, 0, k), acc)
        mma.store(c, 0, 0, lw.exp(acc - mma.row_max(acc)))
        print(lw.atomic_cas(n, 0, 0, lw.wave_scan(n[1]) // -3))

    for chip in ("gfx942", "gfx1100"):
        text = everything.mlir(chip=chip)
        done = subprocess.run([tool("mlir-opt-22")], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert str(lw.parse(done.stdout)) == text


@pytest.mark.parametrize(("chip", "expected"), [("gfx950", [1, 0, 1, 5]), ("gfx1100", [0, 1, 0, 7])])
def test_the_chip_equals_its_name(chip, expected):
    @lw.kernel(block=1)
    def ask(out: lw.Array[lw.i32]):
        out[0] = 1 if lw.chip() == "gfx950" else 0
        out[1] = 1 if lw.chip() != "gfx950" else 0
        out[2] = 1 if lw.chip() in ("gfx942", "gfx950") else 0
        out[3] = {"gfx950": 5, "gfx1100": 7}[lw.chip()]

    lw.simulate(ask, out := np.zeros(4, np.int32), chip=chip, grid=1)
    assert out.tolist() == expected
