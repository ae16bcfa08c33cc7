from __future__ import annotations

import functools
import linecache
import math
import os
import runpy
import subprocess
import sys
from collections import deque
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from support import tool

import lanewise as lw
from lanewise import kernels
from lanewise.hardware.chips import CHIPS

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


class Settings:
    factor = 1

    def __getitem__(self, key):
        return self.factor

    def __call__(self, n):
        return n * self.factor

    def __index__(self):
        return self.factor

    @property
    def read(self):
        return self.factor


class Pair(NamedTuple):
    value: object

    @property
    def scaled(self):
        return self.value * OFFSET


def scaled_by_offset(n, *, factor=1):
    return n * OFFSET * factor


def changes(patch):
    """Functions that give their argument, each with a change after which it gives twice that."""
    table, items, settings, queue, data = np.ones(1, int), {"k": [1]}, Settings(), deque([1]), bytearray([1])
    set_offset, set_factor = (
        partial(patch.setitem, globals(), "OFFSET", 2),
        partial(setattr, settings, "factor", 2),
    )
    cached, nested = functools.cache(lambda: OFFSET), ((table,),)

    def reloaded(n):
        return n

    return {
        "nested item": (lambda n: n * items["k"][0], lambda: items["k"].insert(0, 2)),
        "method of a dict": (lambda n: n * items.get("k")[0], lambda: items.update(k=[2])),
        "loop over a deque": (lambda n: sum(n for _ in queue), lambda: queue.append(1)),
        "bytes": (lambda n: n * int.from_bytes(data), lambda: data.__setitem__(0, 2)),
        "array in tuples": (lambda n: n * sum(nested[0][0]), lambda: table.fill(2)),
        "array as a vector": (lambda n: n * lw.vector(table)[0], lambda: table.fill(2)),
        "default": (lambda n, table=table: n * table.max(), lambda: table.fill(2)),
        "keyword default": (
            scaled_by_offset,
            lambda: patch.setitem(scaled_by_offset.__kwdefaults__, "factor", 2),
        ),
        "__getitem__": (lambda n: n * settings[0], set_factor),
        "__call__": (settings, set_factor),
        "__index__": (lambda n: n * len(range(settings)), set_factor),
        "property": (lambda n: n * settings.read, set_factor),
        "class attribute": (lambda n: n * settings.factor, lambda: patch.setattr(Settings, "factor", 2)),
        "vars": (lambda n: n * vars(settings).get("factor", 1), set_factor),
        "format": (lambda n: n * int("{it.factor}".format(it=settings)), set_factor),  # noqa: UP032
        "environment": (lambda n: n * int(os.getenv("FACTOR", "1")), lambda: patch.setenv("FACTOR", "2")),
        "through map": (lambda n: sum(map(scaled_by_offset, [n])), set_offset),
        "as a key": (
            lambda n: n * max(1, 2, key=scaled_by_offset) // 2,
            lambda: patch.setitem(globals(), "OFFSET", 0),
        ),
        "property of a tuple": (lambda n: Pair(n).scaled, set_offset),
        "cache": (lambda n: n * cached(), lambda: (set_offset(), cached.cache_clear())),
        "module": (lambda n: n * getattr(sys.modules[__name__], "OFFSET", 0), set_offset),
        "reloaded": (reloaded, lambda: setattr(reloaded, "__code__", (lambda n: n * 2).__code__)),
    }


def test_no_form_of_capture_is_missed(monkeypatch):
    for name in changes(monkeypatch):
        with monkeypatch.context() as patch:
            function, change = changes(patch)[name]

            @lw.kernel(block=1)
            def apply(out: lw.Array[lw.f32]):
                out[0] = function(lw.i32(out[0]) + 6)  # noqa: B023

            before = result_of(apply)
            change()
            assert (before, result_of(apply)) == (6, 3 if name == "as a key" else 12), name


def test_a_reloaded_kernel_is_read_again():
    def old(out: lw.Array[lw.f32]):
        out[0] = 1

    def new(out: lw.Array[lw.f32]):
        out[0] = 2

    kernel = lw.kernel(block=1)(old)
    before, old.__code__ = result_of(kernel), new.__code__
    assert (before, result_of(kernel)) == (1, 2)


def test_a_trace_of_what_cannot_change_is_used_again():
    settings, chip = SimpleNamespace(sizes={"tile": 4}), CHIPS["gfx950"]

    @lw.kernel(block=1)
    def plain(out: lw.Array[lw.f32]):
        out[0] = sum(Pair(out[i]).scaled for i in range(settings.sizes["tile"])) + math.sqrt(offset())

    library = kernels.matmul_kernel(lw.f16), kernels.flash_attention_kernel(lw.f16, 32)
    for kernel in plain, *library, kernels.softmax_kernel(), kernels.quantize_mxfp4_kernel():
        assert kernel.trace(chip, 64) is kernel.trace(chip, 64), kernel
