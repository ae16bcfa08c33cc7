"""Runs a few lines of llvm and rocdl ops in the simulator, with one array element or vector for each lane."""

import re

import numpy as np

import lanewise as lw
from lanewise.hardware.chips import CHIPS

UNTOUCHED = 0xA5

_KERNEL = """
gpu.module @kernels {{
  {declarations}
  llvm.func @test({parameters}) attributes {{gpu.kernel, rocdl.kernel}} {{
    %wave_size = llvm.mlir.constant({wave} : i32) : i32
    %lane = rocdl.workitem.id.x : i32
    %group = rocdl.workgroup.id.x : i32
    %group_start = llvm.mul %group, %wave_size : i32
    %thread = llvm.add %group_start, %lane : i32
    {loads}
    {branch}
  ^body:
    {body}
    {stores}
    llvm.br ^end
  ^end:
    llvm.return
  }}
}}
"""


def mlir_type(element, count):
    return element if count == 1 else f"vector<{count}x{element}>"


def size_of(type):
    count, bits = re.fullmatch(r"(?:vector<(\d+)x)?[ibf]+(\d+)>?", type).groups()
    return int(count or 1) * max(1, int(bits) // 8)


def _address(name, type):
    pointer = f"%{name}_array[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>"
    return f"%{name}_at = llvm.getelementptr {pointer}, !llvm.array<{size_of(type)} x i8>\n"


def run(body, inputs, outputs, *, chip, wave=None, active=None, declarations="", **options):
    """`inputs` gives each value that `body` reads as (type, array), and `outputs` the type of each it defines.

    Returns each output's bytes, shaped [thread, byte]. `body` runs only in the lanes that are true in `active`.
    Constants are written in place, as in `$3:i32`.
    """
    wave = wave or CHIPS[chip].wave
    branch = "llvm.br ^body"
    if active is not None:
        inputs = inputs | {"active": ("i8", np.asarray(active, np.uint8))}
        branch = "%on = llvm.trunc %active : i8 to i1\n llvm.cond_br %on, ^body, ^end"
    constants = sorted(set(re.findall(r"\$(\d+):(i\d+)", body)))
    loads = [
        f"%c{number}_{type} = llvm.mlir.constant({number} : {type}) : {type}" for number, type in constants
    ]
    for name, (type, _) in inputs.items():
        loads.append(
            f"{_address(name, type)} %{name} = llvm.load %{name}_at {{alignment = 1}} : !llvm.ptr<1> -> {type}"
        )
    stores = [
        f"{_address(name, type)} llvm.store %{name}, %{name}_at {{alignment = 1}} : {type}, !llvm.ptr<1>"
        for name, type in outputs.items()
    ]
    text = _KERNEL.format(
        declarations=declarations,
        parameters=", ".join(f"%{name}_array: !llvm.ptr<1>" for name in (*inputs, *outputs)),
        wave=wave,
        loads="\n".join(loads),
        branch=branch,
        body=re.sub(r"\$(\d+):(i\d+)", r"%c\1_\2", body),
        stores="\n".join(stores),
    )
    arrays = [
        np.ascontiguousarray(array).view(np.uint8).reshape(-1, size_of(type))
        for type, array in inputs.values()
    ]
    threads = len(arrays[0])
    assert threads % wave == 0 and all(len(array) == threads for array in arrays)
    results = [np.full((threads, size_of(type)), UNTOUCHED, np.uint8) for type in outputs.values()]
    lw.simulate(
        lw.parse(text), *arrays, *results, chip=chip, wave=wave, grid=threads // wave, block=wave, **options
    )
    return results


def call(intrinsic, arguments, result, name="r"):
    """A line that calls `llvm.amdgcn.<intrinsic>`. Each argument is (value, type), or a constant like `$3:i32`."""
    pairs = [(each, each.split(":")[1]) if isinstance(each, str) else each for each in arguments]
    values, types = (", ".join(column) for column in zip(*pairs))
    return f'%{name} = llvm.call_intrinsic "llvm.amdgcn.{intrinsic}"({values}) : ({types}) -> {result}'


def run_intrinsic(intrinsic, arguments, result, dtype, **options):
    """Each argument is (type, array) or a constant. Returns one `dtype` value for each thread."""
    inputs = {f"x{i}": each for i, each in enumerate(arguments) if not isinstance(each, str)}
    written = [each if isinstance(each, str) else (f"%x{i}", each[0]) for i, each in enumerate(arguments)]
    (output,) = run(call(intrinsic, written, result), inputs, {"r": result}, **options)
    return output.view(dtype).ravel()


def pack_codes(codes, bits):
    """The last axis as a little-endian stream of `bits`-wide fields, in bytes."""
    if bits >= 8:
        return np.ascontiguousarray(codes.astype(f"u{bits // 8}")).view(np.uint8)
    stream = np.unpackbits(codes.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(stream.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


def unpack_codes(data, bits):
    stream = np.unpackbits(data, axis=-1, bitorder="little").reshape(*data.shape[:-1], -1, bits)
    return np.packbits(stream, axis=-1, bitorder="little")[..., 0]


def codes_of(values):
    return values.view(f"u{values.itemsize}")


def assert_same_bits(found, expected):
    """Any NaN stands for any other."""
    assert found.dtype == expected.dtype and found.shape == expected.shape
    with np.errstate(invalid="ignore"):
        both_nan = np.isnan(found.astype(np.float64)) & np.isnan(expected.astype(np.float64))
    np.testing.assert_array_equal(
        np.where(both_nan, 0, codes_of(found)), np.where(both_nan, 0, codes_of(expected))
    )
