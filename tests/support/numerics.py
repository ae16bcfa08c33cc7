"""Runs elementwise ops on whole arrays in the simulator, and rounds by looking up ml_dtypes' values."""

from functools import cache

import ml_dtypes
import numpy as np

from support.lanes import per_lane

DTYPES = {
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f8E3M4": ml_dtypes.float8_e3m4,
    "f8E4M3": ml_dtypes.float8_e4m3,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "i1": np.bool_,
    **{f"i{bits}": np.dtype(f"int{bits}").type for bits in (8, 16, 32, 64)},
}
SMALL = [name for name in DTYPES if name.startswith(("f4", "f6E", "f8"))]
MODES = ("to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward")
_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
_BLOCK = 64


def bits_of(name):
    return 1 if name == "i1" else int(name[1]) if name in SMALL else 8 * np.dtype(DTYPES[name]).itemsize


def every(name):
    """All codes of a type of at most 16 bits."""
    return np.arange(1 << bits_of(name)).astype(f"u{np.dtype(DTYPES[name]).itemsize}").view(DTYPES[name])


def as_f64(array):
    with np.errstate(invalid="ignore"):
        return np.asarray(array).astype(np.float64)


def elementwise(inputs, results, *, shape=(), before="", chip="gfx942", compiles=True, **options):
    """`results` holds (element type, op) pairs. In the ops, `%x` is the input "x", and `<T>` a type of `shape`."""
    count, length = int(np.prod(shape)), len(next(iter(inputs.values())))
    padded = -(-length // (count * _BLOCK)) * count * _BLOCK
    operands, outputs, lines = {}, {}, []
    for name, array in inputs.items():
        element = _NAMES[array.dtype]
        operands[f"{name}_0"] = _stored(element, shape), np.resize(array, padded)
        lines += _casts(name, element, shape, to_codes=False)
    lines.append(before)
    for n, (element, op) in enumerate(results):
        outputs[f"r{n}_0"] = _stored(element, shape)
        lines += [f"%r{n} = {op}", *_casts(f"r{n}", element, shape, to_codes=True)]
    body = "\n".join(lines)
    for element in DTYPES:
        body = body.replace(f"<{element}>", _shaped(shape, element))
    found = per_lane(body, operands, outputs, chip=chip, compiles=compiles, fast=True, **options)
    return [data.view(DTYPES[element]).ravel()[:length] for data, (element, _) in zip(found, results)]


def _shaped(shape, element):
    return f"vector<{'x'.join(map(str, shape))}x{element}>" if shape else element


def _word(element):
    """Arrays hold one code in each byte or word, whatever the width of the type."""
    return f"i{8 * np.dtype(DTYPES[element]).itemsize}"


def _stored(element, shape):
    return _shaped((int(np.prod(shape)),) if shape else (), _word(element))


def _casts(name, element, shape, to_codes):
    """The ops between `%name` and its stored form, `%name_0`."""
    stages = (_word(element), f"i{bits_of(element)}", element)
    types = [_stored(element, shape), *(_shaped(shape, each) for each in stages)]
    casts = ["vector.shape_cast", "arith.extui" if to_codes else "arith.trunci", "arith.bitcast"]
    steps = [step for step in zip(casts, types, types[1:]) if step[1] != step[2] or step[0] == casts[-1]]
    names = [f"%{name}_{n}" for n in range(len(steps))] + [f"%{name}"]
    if to_codes:
        lines = [
            f"{names[n]} = {op} {names[n + 1]} : {new} to {old}" for n, (op, old, new) in enumerate(steps)
        ]
        return lines[::-1]
    return [f"{names[n + 1]} = {op} {names[n]} : {old} to {new}" for n, (op, old, new) in enumerate(steps)]


@cache
def magnitudes(name):
    """The finite ones in order, and then the next that a longer exponent would give."""
    values = as_f64(every(name))
    finite = np.unique(np.abs(values[np.isfinite(values)]))
    is_power = np.frexp(finite[-1])[0] == 0.5
    return np.append(finite, finite[-1] + (finite[-1] - finite[-2]) * (1 + is_power))


def rounded(values, name, mode="to_nearest_even", saturate=False):
    """Exact values, as f64, rounded once to a type of at most 16 bits."""
    table, size, negative = magnitudes(name), np.abs(values), np.signbit(values)
    low = np.clip(np.searchsorted(table, size, side="right") - 1, 0, len(table) - 2)
    middle, unsigned = (table[low] + table[low + 1]) / 2, name == "f8E8M0FNU"
    outward = np.broadcast_to({"upward": ~negative, "downward": negative}.get(mode, False), size.shape)
    if mode.startswith("to_nearest"):
        ties_up = (low % 2 == 1) | (mode == "to_nearest_away") | unsigned
        up = (size > middle) | ((size == middle) & ties_up)
    else:
        up = outward & (size > table[low])
    rank = np.minimum(low + up, len(table) - 2) if saturate else low + up
    result = np.where((rank == len(table) - 1) | np.isinf(size), np.inf, table[rank])
    result = np.copysign(np.where(np.isnan(size), np.nan, result), values)
    if bits_of(name) < 8:  # The chips' rule; ml_dtypes turns NaN into a zero.
        result = np.where(np.isnan(size), np.copysign(np.inf, values), result)
    with np.errstate(all="ignore"):
        return np.where(unsigned & (size == 0), np.nan, result).astype(DTYPES[name])


def assert_same(actual, expected, what="", inputs=None):
    """Bit for bit, but for the sign and payload of NaNs."""
    actual, expected = as_f64(actual), as_f64(expected)
    same = np.where(np.isnan(expected), np.isnan(actual), actual.view("i8") == expected.view("i8"))
    wrong = np.flatnonzero(~same)[:5]
    shown = "" if inputs is None else f" from {inputs[wrong]}"
    assert not wrong.size, f"{what}: {actual[wrong]} for {expected[wrong]} at {wrong}{shown}"
