"""Runs elementwise ops on whole arrays in the simulator, and rounds by looking up ml_dtypes' values."""

from functools import cache

import ml_dtypes
import numpy as np

import lanewise as lw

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


def run(inputs, results, *, shape=(), before="", chip="gfx942", compiles=True, **options):
    """`results` holds (element type, op) pairs. In the ops, `%x` is the input "x", and `<T>` a type of `shape`."""
    count, length = int(np.prod(shape)), len(next(iter(inputs.values())))
    padded = -(-length // (count * _BLOCK)) * count * _BLOCK
    arrays = {name: np.resize(array, padded) for name, array in inputs.items()}
    arrays |= {f"r{n}": np.zeros(padded, DTYPES[element]) for n, (element, _) in enumerate(results)}
    types = {name: _NAMES[array.dtype] for name, array in arrays.items()}
    lines = [_move(name, types[name], shape, store=False) for name in inputs] + [before]
    for n, (element, op) in enumerate(results):
        lines += [f"%r{n} = {op}", _move(f"r{n}", element, shape, store=True)]
    body = "\n".join(lines)
    for element in DTYPES:
        body = body.replace(f"<{element}>", _shaped(shape, element))
    stored = {name: f"i{8 * array.itemsize}" for name, array in arrays.items()}
    module = lw.parse(f"""gpu.module @kernels {{
        gpu.func @main({", ".join(f"%{name}_all: memref<?x{stored[name]}>" for name in arrays)}) kernel {{
          %thread = gpu.global_id x
          %count = arith.constant {count} : index
          %start = arith.muli %thread, %count : index
          {body}
          gpu.return
        }}
      }}""")
    codes = [array.view(f"i{array.itemsize}") for array in arrays.values()]
    lw.simulate(module, *codes, chip=chip, grid=padded // count // _BLOCK, block=_BLOCK, fast=True, **options)
    if compiles:
        assert lw.compile(module, chip=chip, **options).hsaco
    return [arrays[f"r{n}"][:length] for n in range(len(results))]


def _shaped(shape, element):
    return f"vector<{'x'.join(map(str, shape))}x{element}>" if shape else element


def _move(name, element, shape, store):
    """Arrays hold one code in each byte or word, whatever the width of the type."""
    stored, flat = f"i{8 * np.dtype(DTYPES[element]).itemsize}", (int(np.prod(shape)),) if shape else ()
    types = [
        _shaped(flat, stored),
        *(_shaped(shape, each) for each in (stored, f"i{bits_of(element)}", element)),
    ]
    casts = ["vector.shape_cast", "arith.extui" if store else "arith.trunci", "arith.bitcast"]
    steps = [(cast, old, new) for cast, old, new in zip(casts, types, types[1:]) if old != new]
    names = [f"%{name}_{n}" for n in range(len(steps))] + [f"%{name}"]
    place = f"%{name}_all[%start] : memref<?x{stored}>" + f", {types[0]}" * bool(shape)
    dialect = "vector" if shape else "memref"
    if store:
        lines = [
            f"{names[n]} = {cast} {names[n + 1]} : {new} to {old}" for n, (cast, old, new) in enumerate(steps)
        ]
        return "\n".join([*reversed(lines), f"{dialect}.store {names[0]}, {place}"])
    lines = [
        f"{names[n + 1]} = {cast} {names[n]} : {old} to {new}" for n, (cast, old, new) in enumerate(steps)
    ]
    return "\n".join([f"{names[0]} = {dialect}.load {place}", *lines])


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
