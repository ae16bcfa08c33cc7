import re

import numpy as np
import pytest

import lanewise as lw


def histogram(name, dtype, **options):
    @lw.kernel(block=64)
    def update(x: lw.Array[dtype], out: lw.Array[dtype]):
        i = lw.thread_id.x
        getattr(lw, f"atomic_{name}")(out, i % 5, *[out[5]] * (name == "cas"), x[i], **options)

    return update


@pytest.mark.parametrize(
    ("chip", "name", "dtype", "instruction"),
    [
        ("gfx942", "add", lw.f32, "add_f32"),
        ("gfx942", "xor", lw.i32, "xor"),
        ("gfx90a", "max", lw.f64, "max_f64"),
        ("gfx1100", "add", lw.f32, "add_f32"),
        ("gfx1201", "min", lw.u64, "min_u64"),
        ("gfx942", "cas", lw.f32, "cmpswap"),
        ("gfx1100", "cas", lw.i64, "cmpswap_b64"),
    ],
    ids=str,
)
def test_an_atomic_is_one_instruction(chip, name, dtype, instruction):
    code = lw.compile(histogram(name, dtype), chip=chip).asm
    assert re.findall(r"global_atomic_(\w+)", code) == [instruction]
    assert "s_cbranch" not in code


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 'syncscope("agent") acq_rel'),
        ({"order": "relaxed", "scope": "workgroup"}, 'syncscope("workgroup") monotonic'),
        ({"order": "seq_cst", "scope": "system"}, " seq_cst"),
    ],
)
def test_order_and_scope(options, expected):
    kernel, x, out = histogram("add", lw.i32, **options), np.arange(64, dtype=np.int32), np.zeros(5, np.int32)
    grid = 1 if "workgroup" in expected else 2
    lw.simulate(kernel, x, out, chip="gfx942", grid=grid)
    assert out.tolist() == [grid * x[start::5].sum() for start in range(5)]
    (line,) = re.findall("atomicrmw.*", lw.compile(kernel, chip="gfx942").llvm_ir)
    assert expected in line and ("amdgpu.no.fine.grained.memory" in line) == ("syncscope" in expected)


@pytest.mark.parametrize("dtype", [lw.f16, lw.f32, lw.u8], ids=repr)
def test_a_swap_compares_bits(dtype):
    x, out = np.arange(10, 74).astype(dtype.numpy), np.array([0, 1, -0.0, 0, 3, 0]).astype(dtype.numpy)
    lw.simulate(histogram("cas", dtype), x, out, chip="gfx942", grid=1)
    assert out.tolist() == [10, 1, 0 if dtype.is_float else 12, 13, 3, 0]


def test_an_unknown_order_is_refused():
    with pytest.raises(lw.CompileError, match="(?s)'weak' is no order.*'relaxed'"):
        histogram("add", lw.i32, order="weak").mlir("gfx942")


def test_a_wave_barrier_keeps_the_order_of_an_exchange():
    @lw.kernel(waves=1)
    def total(x: lw.Array[lw.f32], out: lw.Array[lw.f32]):
        sums, i = lw.lds(64, lw.f32), lw.thread_id.x
        sums[i] = x[i]
        for step in (32, 16, 8, 4, 2, 1):
            lw.wave_barrier()
            if i < step:
                sums[i] += sums[i + step]
        lw.wave_barrier()
        out[i] = sums[0]

    lw.simulate(
        total, np.arange(64, dtype=np.float32), out := np.zeros(64, np.float32), chip="gfx942", grid=1
    )
    assert out.tolist() == [2016] * 64
    code = lw.compile(total, chip="gfx942").asm
    assert code.count("ds_write") == 7 and "s_barrier" not in code
