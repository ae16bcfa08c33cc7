"""Waits that LLVM gets wrong without a guard, such as a barrier's for the stores at the bottom of its loop."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.codegen.job import Job

THREADS, ROUNDS = 256, 3


def mirroring(in_lds):
    @lw.kernel(block=THREADS)
    def mirror(x: lw.Array[lw.i32], rounds: lw.i32):
        t, total = lw.thread_id.x, 0
        shared = lw.lds(THREADS, lw.i32) if in_lds else x
        if in_lds:
            shared[t] = x[t]
            lw.barrier()
        for _ in lw.no_unroll(0, rounds):
            lw.barrier()
            total += shared[THREADS - 1 - t]
            lw.barrier()
            shared[t] = total
        x[t] = total

    return mirror


@pytest.mark.parametrize(
    ("chip", "kind"),
    [(chip, "lds-race") for chip in ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250")]
    + [(chip, "global-race") for chip in ("gfx1030", "gfx1100", "gfx1201")],
)
def test_the_guard_is_needed_and_enough(chip, kind, tmp_path):
    shared, total = np.arange(THREADS, dtype=np.int32) ** 2, 0
    binary = lw.compile(mirroring(kind == "lds-race"), chip=chip)
    lw.simulate(binary, x := shared.copy(), ROUNDS, grid=1)
    for _ in range(ROUNDS):
        shared = total = total + shared[::-1]
    assert (x == total).all()

    unguarded = Job(*binary._job)._replace(unguarded=("loop-carried-wait",))
    (tmp_path / "k.hsaco").write_bytes(unguarded.run("hsaco").output)
    with pytest.raises(lw.KernelFault, match="does not") as caught:
        lw.simulate(tmp_path / "k.hsaco", x, ROUNDS, grid=1, block=THREADS)
    assert caught.value.kind == kind


def test_a_load_to_lds_does_not_count_among_lds_instructions(tmp_path):
    """The addresses of a swizzled tile go through ds_bpermute, which LLVM issues ahead."""

    @lw.kernel(waves=1)
    def copy(x: lw.Array[lw.f16, 2], y: lw.Array[lw.f16, 2]):
        tile, (row, piece) = lw.lds((32, 64), lw.f16, swizzle=True), divmod(lw.lane_id(), 8)
        for first in lw.unroll(0, 32, 8):
            lw.load_to_lds(x, (first + row, piece * 8), tile, (first, 0), count=8)
        lw.barrier()
        for each in lw.unroll(32):
            y[each, lw.lane_id()] = tile[each, lw.lane_id()]

    binary, x = lw.compile(copy, chip="gfx950"), np.arange(2048, dtype=np.float16).reshape(32, 64)
    lw.simulate(binary, x, y := np.zeros_like(x), grid=1)
    assert (x == y).all()

    unguarded = Job(*binary._job)._replace(unguarded=("counted-load-to-lds",))
    (tmp_path / "k.hsaco").write_bytes(unguarded.run("hsaco").output)
    with pytest.raises(lw.KernelFault, match="lgkmcnt"):
        lw.simulate(
            tmp_path / "k.hsaco", *(x, x, 0, 32, 64, 64, 1), *(y, y, 0, 32, 64, 64, 1), grid=1, block=64
        )
