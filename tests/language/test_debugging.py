import numpy as np
import pytest

import lanewise as lw


def test_an_assert_shows_the_values_of_the_first_lane_that_fails(capfd):
    @lw.kernel(block=128)
    def positive(x: lw.Array[lw.f32]):
        i = lw.thread_id.x
        assert x[i] > 0, (
            f"x[{i}] is {x[i]:.1f}, 100% below {x[i + 1]}"
        )  # The last lane's message would be outside.

    lw.simulate(positive, x := np.arange(1, 129, dtype=np.float32), chip="gfx942", grid=1)
    x[70:72] = -2.5, -1
    with pytest.raises(
        lw.KernelFault, match=r"failed: x\[i\] > 0: x\[70\] is -2.5, 100% below -1\n"
    ) as caught:
        lw.simulate(positive, x, chip="gfx942", grid=1)
    assert (caught.value.kind, caught.value.wave, caught.value.lane, capfd.readouterr().out) == (
        "trap",
        1,
        6,
        "",
    )
    binary = lw.compile(positive, chip="gfx942")
    assert "s_trap" in binary.asm and "printf" not in binary.llvm_ir


mma = lw.matrix(16, 32, 16, a=lw.f16)


@lw.kernel(waves=2)
def inspected(x: lw.Array[lw.f16, 2], out: lw.Array[lw.f32, 2]):
    tile = lw.lds((40, 16), lw.f16, swizzle=True)
    lw.copy(tile[:32], x, lw.block_id.y * 32)
    lw.barrier()
    a, last = mma.load_a(tile, lw.wave_id() * 16), 0
    acc = mma(a, mma.load_b(tile), mma.zeros())
    for name, value in ("a", a), ("acc", acc), ("rows", mma.row_max(acc)), ("columns", mma.column_sum(acc)):
        lw.capture(name, value)
    for step in range(3):
        lw.capture("last", last)
        last = lw.thread_id.x + step * 0.5
    if lw.thread_id.x % 3 == 1:
        lw.capture("some", lw.arange(2) + lw.thread_id.x)
        lw.capture("tile", tile.T)
    if lw.block_id.x:
        lw.capture("none", 1)
    mma.store(out, lw.block_id.y * 32 + lw.wave_id() * 16, 0, acc)


@pytest.mark.parametrize(("chip", "threads"), [("gfx942", 128), ("gfx1100", 64)])
def test_values_fragments_and_tiles_are_captured(chip, threads):
    x, out = (
        np.random.default_rng(0).integers(-3, 4, (64, 16)).astype(np.float16),
        np.zeros((64, 32), np.float32),
    )
    found = lw.captured(inspected, x, out, chip=chip, grid=(1, 2))
    tiles, thread = x.reshape(2, 32, 16), np.arange(threads)
    product = (tiles @ tiles.swapaxes(1, 2)).reshape(2, 2, 16, 32)
    expected = {
        "a": x.reshape(2, 2, 16, 16),
        "acc": product,
        "rows": product.max(3),
        "columns": product.sum(2),
    }
    for name, array in (expected | {"last": np.tile(thread + 0.5, (2, 1))}).items():
        np.testing.assert_allclose(found.pop(name), array, atol=1e-3, strict=False)
    assert np.array_equal(found.pop("tile")[..., :32], tiles.swapaxes(1, 2))
    assert found.pop("some")[1].tolist() == [[i, i + 1] if i % 3 == 1 else [None] * 2 for i in thread]
    assert not found and np.allclose(out, product.reshape(64, 32), atol=1e-3)
    assert "a capture" not in inspected.mlir(chip)


def test_the_arguments_are_the_kernels_own():
    with pytest.raises(lw.Error, match="takes 2 arguments, not 0"):
        lw.captured(inspected, chip="gfx942", grid=1)
