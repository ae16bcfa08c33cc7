"""MODE.FP16_OVFL makes fp8 and f16 results saturate."""

import ml_dtypes
import numpy as np
import pytest
from support.lanes import per_lane

import lanewise as lw


def in_mode(body, values, result, dtype, *, chip="gfx950", register=1473, on=1, **options):
    """`body` makes `%r` from the f32 `%x`. Returns the first element of each result."""
    setting = f'llvm.call_intrinsic "llvm.amdgcn.s.setreg"(${register}:i32, ${on}:i32) : (i32, i32) -> ()'
    inputs = {"x": ("f32", np.resize(np.float32(values), 64))}
    (found,) = per_lane(f"{setting}\n{body}", inputs, {"r": result}, chip=chip, **options)
    return found.view(dtype)[: len(values), 0].astype(float)


@pytest.mark.parametrize(
    "chip, small, dtype",
    [
        ("gfx942", "fp8", ml_dtypes.float8_e4m3fnuz),
        ("gfx950", "fp8", ml_dtypes.float8_e4m3fn),
        ("gfx1201", "bf8", ml_dtypes.float8_e5m2),
    ],
)
def test_fp8_saturates_but_keeps_nan(chip, small, dtype):
    body, largest = (
        f"%r = rocdl.cvt.pk.{small}.f32 %x, %x -> $0:i32[false] : i32",
        float(ml_dtypes.finfo(dtype).max),
    )
    found = in_mode(body, [1e6, -np.inf, np.nan, 3], "i32", dtype, chip=chip)
    np.testing.assert_equal(found, [largest, -largest, np.nan, 3])
    assert not np.isfinite(in_mode(body, [1e6], "i32", dtype, chip=chip, on=0))


def test_gfx1250s_scaled_conversions_turn_infinity_into_nan():
    body = """
        %empty = llvm.mlir.zero : vector<8xf32>
        %one = llvm.mlir.constant(1.0 : f32) : f32
        %eight = llvm.insertelement %x, %empty[$0:i32 : i32] : vector<8xf32>
        %r = rocdl.cvt.scalef32.pk8.fp8.f32 %eight, %one : vector<2xi32>"""
    found = in_mode(body, [1e6, np.inf], "vector<2xi32>", ml_dtypes.float8_e4m3fn, chip="gfx1250")
    np.testing.assert_equal(found, [448, np.nan])


HALF = "%h = llvm.fptrunc %x : f32 to f16\n"


@pytest.mark.parametrize(
    "body, values, expected",
    [
        (
            "%r = llvm.fptrunc %x : f32 to f16",
            [1e6, -1e6, np.inf, np.nan, 2],
            [65504, -65504, np.inf, np.nan, 2],
        ),
        (HALF + "%r = llvm.fmul %h, %h : f16", [300, -np.inf, 3], [65504, np.inf, 9]),
        (
            HALF + "%k = llvm.mlir.constant(9.0 : f16) : f16\n %r = llvm.fdiv %k, %h : f16",
            [-1e-5, 0],
            [-65504, np.inf],
        ),
    ],
)
def test_f16_overflows_to_its_largest_number_but_true_infinities_stay(body, values, expected):
    np.testing.assert_equal(in_mode(body, values, "f16", np.float16), expected)


def test_scaled_widening_to_f16_saturates():
    body = "%r = rocdl.cvt.scalef32.pk.f16.fp4 $15:i32[0], %x : vector<2xf16>"
    np.testing.assert_equal(in_mode(body, [2, 2**20], "vector<2xf16>", np.float16), [-12, -65504])


@pytest.mark.parametrize(
    "body, options",
    [
        ("%r = llvm.fptrunc %x : f32 to f16", {"register": 1}),
        ("%r = llvm.fptrunc %x : f32 to f16", {"active": np.arange(64) % 2}),
        (HALF + "%r = llvm.intr.exp(%h) : (f16) -> f16", {}),
    ],
    ids=["another field", "under a branch", "an f16 transcendental"],
)
def test_what_has_no_model_is_refused(body, options):
    with pytest.raises(lw.Error, match="FP16_OVFL"):
        in_mode(body, [1], "f16", np.float16, **options)
