"""arith.scaling_extf and scaling_truncf, with gfx950's instructions and without."""

import numpy as np
import pytest
from support.numerics import DTYPES, MODES, as_f64, assert_same, elementwise, every, rounded

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

E8M0 = "f8E8M0FNU"
TYPES = ("f8E4M3FN", "f8E5M2", "f4E2M1FN", "f6E2M3FN", "f8E4M3FNUZ")
on_both_chips = pytest.mark.parametrize("chip", ["gfx950", "gfx942"])


@on_both_chips
def test_every_code_widens_with_every_scale(chip):
    scales = np.repeat(every(E8M0), 256)
    inputs = {name: np.resize(every(name), scales.size) for name in TYPES}
    pairs = [(name, wide) for name in TYPES for wide in ("f16", "bf16", "f32", "f64")]
    ops = [(wide, f"arith.scaling_extf %{name}, %s : {name}, {E8M0} to {wide}") for name, wide in pairs]
    for (name, wide), result in zip(pairs, elementwise({"s": scales, **inputs}, ops, chip=chip)):
        exact = as_f64(inputs[name]) * as_f64(scales)
        expected = rounded(exact, wide) if wide.endswith("16") else exact.astype(DTYPES[wide])
        assert_same(result, expected, f"{name} to {wide}", exact)


def _samples(wide):
    """Mostly scales that bring the value into range, with few digits so that ties are common."""
    random = np.random.default_rng(2)
    codes = random.integers(0, 255, 20_000)
    exponents = np.where(random.random(codes.size) < 0.8, codes - 127, random.integers(-150, 128, codes.size))
    x = np.ldexp(random.integers(-64, 64, codes.size) / 32, exponents + random.integers(-18, 18, codes.size))
    x[:4] = 1e308, -5e-324, np.inf, -0.0
    return x.astype(DTYPES[wide]), codes.astype("u1").view(DTYPES[E8M0])


def _quotient(x, scales):
    limited = np.copysign(np.clip(np.abs(as_f64(x)), 1e-200, 1e200), as_f64(x))
    return np.where(np.isfinite(as_f64(x)) & (as_f64(x) != 0), limited, as_f64(x)) / as_f64(scales)


@on_both_chips
@pytest.mark.parametrize(
    ("wide", "saturate"), [("f32", False), ("f32", True), ("f16", False), ("bf16", False), ("f64", True)]
)
def test_narrowing_divides_and_rounds_once(chip, wide, saturate):
    x, scales = _samples(wide)
    ops = [(name, f"arith.scaling_truncf %x, %s : {wide}, {E8M0} to {name}") for name in TYPES]
    for name, result in zip(TYPES, elementwise({"x": x, "s": scales}, ops, chip=chip, saturate_fp8=saturate)):
        assert_same(result, rounded(_quotient(x, scales), name, saturate=saturate), name, x)


@pytest.mark.parametrize("wide", ["f32", "f64"])
def test_narrowing_in_each_mode(wide):
    x, scales = _samples(wide)
    cases = [(name, mode) for name in ("f8E4M3FN", "bf16") for mode in MODES]
    ops = [(name, f"arith.scaling_truncf %x, %s {mode} : {wide}, {E8M0} to {name}") for name, mode in cases]
    for (name, mode), result in zip(cases, elementwise({"x": x, "s": scales}, ops, chip="gfx950")):
        assert_same(result, rounded(_quotient(x, scales), name, mode), f"{name} {mode}", x)


@on_both_chips
@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
def test_only_the_exponent_of_a_float_scale_counts(chip, type):
    scales = np.array([3, 2, -5, 0.3, np.nextafter(DTYPES[type](4), DTYPES[type](0)), np.inf], DTYPES[type])
    op = f"arith.scaling_truncf %x, %s : f32, {type} to f8E4M3FN"
    (result,) = elementwise({"x": np.full(6, 12, np.float32), "s": scales}, [("f8E4M3FN", op)], chip=chip)
    assert_same(result, [6, 6, 3, 48, 6, np.nan])


@on_both_chips
@pytest.mark.parametrize(
    ("shape", "kept", "name"),
    [
        ((2, 3), (1, 3), "f8E5M2"),
        ((2, 3), (2, 1), "f8E5M2"),
        ((2, 11), (1, 1), "f4E2M1FN"),
        ((2, 32), (2, 1), "f6E2M3FN"),
    ],
)
def test_each_element_gets_the_scale_that_was_broadcast_to_it(chip, shape, kept, name):
    random = np.random.default_rng(3)
    x = random.normal(0, 3, (64, *shape)).astype(np.float32)
    scales = random.integers(124, 130, x.shape).astype("u1").view(DTYPES[E8M0])
    part = f"vector<{kept[0]}x{kept[1]}x{E8M0}>"
    before = f"""%part = vector.extract_strided_slice %s {{offsets = [0, 0], sizes = {list(kept)}, strides = [1, 1]}}
          : <{E8M0}> to {part}
        %spread = vector.broadcast %part : {part} to <{E8M0}>
        %small = arith.scaling_truncf %x, %spread : <f32>, <{E8M0}> to <{name}>"""
    op = f"arith.scaling_extf %small, %spread : <{name}>, <{E8M0}> to <f32>"
    (result,) = elementwise(
        {"x": x.ravel(), "s": scales.ravel()}, [("f32", op)], shape=shape, before=before, chip=chip
    )
    used = as_f64(scales)[:, : kept[0], : kept[1]]
    assert_same(result, (as_f64(rounded(x / used, name)) * used).ravel())
