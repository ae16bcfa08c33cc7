"""Builds a kernel around a few lines of MLIR, with a memref parameter for each NumPy array."""

import numpy as np

import lanewise as lw
from support.harness import gpu_func, gpu_module, run, with_names

LANES = 64
_ELEMENTS = {"bool": "i1", "float16": "f16", "float32": "f32", "float64": "f64", "bfloat16": "bf16"}
_ELEMENTS |= {"float8_e4m3fn": "f8E4M3FN", "float4_e2m1fn": "f4E2M1FN", "int4": "i4"}


def element_of(array):
    return _ELEMENTS.get(array.dtype.name, f"i{8 * array.itemsize}")


def shaped(kind, shape, element):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


def normal(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def random(shape, dtype=np.int32, low=-100, high=100, seed=0):
    """Whole numbers, so that float sums do not depend on their order."""
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def kernel(body, arrays, *, before="", types=None, attributes=""):
    """The array `x` is the argument `%x`, of the type `!x`. It also has the names of `with_names`."""
    types = {name: shaped("memref", a.shape, element_of(a)) for name, a in arrays.items()} | (types or {})
    aliases = "\n".join(f"!{name} = {type}" for name, type in types.items())
    parameters = ", ".join(f"%{name}: !{name}" for name in arrays)
    function = gpu_func(parameters, with_names(body), "main", attributes=attributes)
    return aliases + "\n" + gpu_module(f"{before}\n{function}")


def run_on(body, arrays, *, before="", types=None, attributes="", **options):
    module = lw.parse(kernel(body, arrays, before=before, types=types, attributes=attributes))
    assert str(lw.parse(str(module))) == str(module)
    run(module, *arrays.values(), **options)
    return module


def _move(name, array, store):
    place = f"%{name}_all[%t{', %c0' * (array.ndim - 1)}] : !{name}_all"
    dialect = "memref"
    if array.ndim > 1:
        dialect, place = "vector", f"{place}, {shaped('vector', array.shape[1:], element_of(array))}"
    return f"{dialect}.store %{name}, {place}" if store else f"%{name} = {dialect}.load {place}"


def check(body, inputs, expected, *, chip="gfx942", wave=None, **options):
    """Thread t gets `inputs[name][t]` as `%name`, and must compute `expected[name][t]` as `%name`.

    The kernel must also compile.
    """
    expected = {name: np.asarray(array) for name, array in expected.items()}
    outputs = {name: np.zeros(array.shape, array.dtype) for name, array in expected.items()}
    lines = [_move(name, array, store=False) for name, array in inputs.items()]
    lines += [body, *(_move(name, array, store=True) for name, array in outputs.items())]
    arrays = {f"{name}_all": np.ascontiguousarray(array) for name, array in inputs.items()}
    arrays |= {f"{name}_all": array for name, array in outputs.items()}
    options.setdefault("block", len(next(iter(expected.values()))))
    module = run_on("\n".join(lines), arrays, chip=chip, wave=wave, **options)
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array, err_msg=name)
    assert lw.compile(module, chip=chip, wave=wave).hsaco


def refusal(body, arrays=None, *, chip="gfx942", bare_pointers=False, **options):
    """The error that compiling gives, and the line that it points at."""
    try:
        lw.compile(lw.parse(kernel(body, arrays or {}, **options)), chip=chip, bare_pointers=bare_pointers)
    except lw.Error as error:
        return error.message, error.location.source_line().strip()
    raise AssertionError("the kernel compiled")
