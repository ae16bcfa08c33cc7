"""Builds small kernels around a few lines of MLIR, and runs them in the simulator."""

import numpy as np

import lanewise as lw
from lanewise.ir.verifier import verify
from lanewise.passes.registry import parse_pipeline, schedule

LANES = 64
_ELEMENTS = {"bool": "i1", "float16": "f16", "float32": "f32", "float64": "f64", "bfloat16": "bf16"}
_ELEMENTS |= {"float8_e4m3fn": "f8E4M3FN", "float4_e2m1fn": "f4E2M1FN", "int4": "i4"}


def element_of(array):
    return _ELEMENTS.get(array.dtype.name, f"i{8 * array.itemsize}")


def shaped(kind, shape, element):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


def random(shape, dtype=np.int32, low=-100, high=100, seed=0):
    """Whole numbers, so that float sums do not depend on their order."""
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def kernel(body, arrays, *, before="", types=None, attributes=""):
    """The array `x` is the argument `%x`, of the type `!x`. `%t` is the thread, `%c0` to `%c8` are indices."""
    types = {name: shaped("memref", a.shape, element_of(a)) for name, a in arrays.items()} | (types or {})
    aliases = "\n".join(f"!{name} = {type}" for name, type in types.items())
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(9))
    return f"""{aliases}
        gpu.module @kernels {{
          {before}
          gpu.func @main({", ".join(f"%{name}: !{name}" for name in arrays)}) kernel {attributes} {{
            %t = gpu.thread_id x
            {constants}
            {body}
            gpu.return
          }}
        }}"""


def run(body, arrays, *, before="", types=None, attributes="", chip="gfx942", block=LANES, grid=1, **options):
    module = lw.parse(kernel(body, arrays, before=before, types=types, attributes=attributes))
    assert str(lw.parse(str(module))) == str(module)
    lw.simulate(module, *arrays.values(), chip=chip, grid=grid, block=block, **options)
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
    module = run("\n".join(lines), arrays, chip=chip, wave=wave, **options)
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


def named_pipeline(chip):
    """The passes with which MLIR 22 itself lowers a kernel."""
    return (
        f"gpu.module(convert-arith-to-amdgpu{{chipset={chip}}},expand-strided-metadata,lower-affine,"
        f"convert-scf-to-cf,convert-gpu-to-rocdl{{chipset={chip}}},convert-vector-to-llvm,"
        "convert-arith-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)"
    )


def run_passes(text, pipeline):
    module = lw.parse(text)
    for step, op in schedule(parse_pipeline(f"builtin.module({pipeline})"), module):
        step.run(op)
        verify(module)
    return module
