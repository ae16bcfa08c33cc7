import json

import numpy as np
import pytest

import lanewise as lw

mma = lw.matrix(16, 16, 32, a=lw.f16)
Halves = lw.Array[lw.f16, 2]


def findings(report):
    """Those with a remedy, by kind and by the comment on their line."""
    (kernel,) = json.loads(report.json())["kernels"].values()
    (loop,) = kernel["hot_loops"]
    return loop, {
        (each["kind"], report.source_line((each["file"], each["line"])).rpartition("# ")[2])
        for each in loop["findings"]
        if each["remedy"]
    }


@lw.kernel(waves=1)
def careless(x: Halves, rows: lw.Array[lw.i32], out: lw.Array[lw.f32, 2]):
    tile, lane, acc = lw.lds((16, 128), lw.f16), lw.lane_id(), mma.zeros()
    for _ in lw.no_unroll(len(out)):
        for step in lw.no_unroll(len(rows) // 64):
            row = rows[step * 64 + lane]  # index
            tile[lane // 4, lane % 4 * 8 : lane % 4 * 8 + 8] = x[row, 0:8]  # copy
            lw.barrier()
            acc = mma(mma.load_a(tile), mma.load_b(tile), acc)  # product
            lw.barrier()
    mma.store(out, 0, 0, acc)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_each_finding_is_at_its_line(chip):
    arrays = np.ones((4, 8), np.float16), np.zeros(128, np.int32), np.zeros((2, 16), np.float32)
    report = lw.analyze(careless, *arrays, chip=chip, grid=1, fast=True)
    loop, found = findings(report)
    assert {("serialised loads", "index"), ("serialised loads", "copy"), ("drained loads", "copy")} <= found
    assert ("bank conflicts", "product") in found and all(kind != "stricter wait" for kind, _ in found)
    assert loop["matrix_instructions"] == 2
    assert loop["instructions_per_matrix_instruction"] == loop["instructions"] / 2
    for text in str(report), report.html():
        assert "Hot loop 1 of 1" in text and "Remedy: Swizzle the array" in text


@pytest.mark.parametrize("separate", [False, True])
def test_a_wait_that_llvm_made_stricter_is_named(separate):
    @lw.kernel(block=64)
    def sum_rows(x: lw.Array[lw.f32, 2], out: lw.Array[lw.f32]):
        i, total = lw.thread_id.x, 0.0
        tiles = (lw.lds(64, lw.f32), lw.lds(64, lw.f32)) if separate else lw.lds((2, 64), lw.f32)
        for row in lw.no_unroll(0, len(x), 2):
            for side in (0, 1):
                lw.load_to_lds(x, (row + side, i), tiles[1 - side], 0)
                lw.wait(load=1)  # wait or read
                lw.lds_barrier()
                total += tiles[side][63 - i]  # wait or read
        out[i] = total

    report = lw.analyze(sum_rows, chip="gfx942")
    assert (("stricter wait", "wait or read") in findings(report)[1]) == (not separate) == bool(report.notes)
    assert bool(findings(report)[1]) != separate
    assert all("leaves 0 loads in flight" in note and "asks for 1" in note for note in report.notes)


def test_a_kernel_without_loops_has_no_section():
    @lw.kernel(block=64)
    def clear(x: lw.Array[lw.f32]):
        x[lw.thread_id.x] = 0

    assert "Hot loop" not in str(lw.analyze(clear, chip="gfx942"))
