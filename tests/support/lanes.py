"""Runs a few lines of MLIR in which each lane has its own operands and results."""

import re

import numpy as np

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from support.harness import gpu_func, gpu_module, run

UNTOUCHED = 0xA5
_LLVM_ELEMENTS = ("i1", "i8", "i16", "i32", "i64", "i128", "f16", "bf16", "f32", "f64")


def mlir_type(element, count):
    return element if count == 1 else f"vector<{count}x{element}>"


def split(type):
    count, element = re.fullmatch(r"(?:vector<(\d+)x)?(\w+)>?", type).groups()
    return int(count or 1), element


def size_of(type):
    """Elements narrower than a byte are packed."""
    count, element = split(type)
    return -(-count * (64 if element == "index" else int(re.search(r"\d+", element)[0])) // 8)


def _address(name, type):
    pointer = f"%{name}_array[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>"
    return f"%{name}_at = llvm.getelementptr {pointer}, !llvm.array<{size_of(type)} x i8>"


def _load(name, type):
    count, element = split(type)
    load = f"llvm.load %{name}_at {{alignment = 1}} : !llvm.ptr<1>"
    if element in _LLVM_ELEMENTS:
        return [f"%{name} = {load} -> {type}"]
    raw, whole = f"vector<{size_of(type)}xi8>", f"vector<{count}x{element}>"
    cast = f"vector.bitcast %{name}_raw : {raw} to {whole}"
    lines = [f"%{name}_raw = {load} -> {raw}"]
    if type == whole:
        return [*lines, f"%{name} = {cast}"]
    return [*lines, f"%{name}_all = {cast}", f"%{name} = vector.extract %{name}_all[0] : {type} from {whole}"]


def _store(name, type):
    count, element = split(type)
    if element in _LLVM_ELEMENTS:
        return [f"llvm.store %{name}, %{name}_at {{alignment = 1}} : {type}, !llvm.ptr<1>"]
    raw, whole = f"vector<{size_of(type)}xi8>", f"vector<{count}x{element}>"
    return [
        f"%{name}_all = vector.broadcast %{name} : {type} to {whole}",
        f"%{name}_raw = vector.bitcast %{name}_all : {whole} to {raw}",
        f"llvm.store %{name}_raw, %{name}_at {{alignment = 1}} : {raw}, !llvm.ptr<1>",
    ]


def lane_kernel(body, inputs, outputs, name="k"):
    """`inputs` and `outputs` give the type of each value that `body` reads and defines.

    A memref is a parameter as it is; any other value has a row of bytes for each thread. `body` runs only in the
    lanes whose input `active` is true, if there is one. Constants are written in place, as in `$3:i32`.
    """
    values = inputs | outputs
    rows = {value: type for value, type in values.items() if not type.startswith("memref")}
    lines = [
        "%lane = rocdl.workitem.id.x : i32",
        "%thread_index = gpu.global_id x",
        "%thread = arith.index_cast %thread_index : index to i32",
        *(_address(value, type) for value, type in rows.items()),
    ]
    for number, type in sorted(set(re.findall(r"\$(\d+):(i\d+)", body))):
        lines.append(f"%c{number}_{type} = llvm.mlir.constant({number} : {type}) : {type}")
    lines += [line for value in inputs if value in rows for line in _load(value, rows[value])]
    lines += ["llvm.cond_br %active, ^body, ^end" if "active" in inputs else "llvm.br ^body", "^body:"]
    lines.append(re.sub(r"\$(\d+):(i\d+)", r"%c\1_\2", body))
    lines += [line for value in outputs for line in _store(value, rows[value])]
    parameters = [f"%{v}_array: !llvm.ptr<1>" if v in rows else f"%{v}: {values[v]}" for v in values]
    return gpu_func(", ".join(parameters), "\n".join([*lines, "llvm.br ^end", "^end:"]), name)


def per_lane(
    body,
    inputs,
    outputs,
    *,
    chip,
    wave=None,
    active=None,
    declarations="",
    compiles=False,
    fast=False,
    **target,
):
    """Runs `lane_kernel` in workgroups of one wave. `inputs` holds (type, array) pairs.

    Returns each output's bytes, shaped [thread, byte].
    """
    wave = wave or CHIPS[chip].wave
    if active is not None:
        inputs = inputs | {"active": ("i1", np.asarray(active, np.uint8))}
    types = {name: type for name, (type, _) in inputs.items()}
    module = lw.parse(gpu_module(lane_kernel(body, types, outputs), declarations))
    rows = {
        name: np.ascontiguousarray(array).view(np.uint8).reshape(-1, size_of(type))
        for name, (type, array) in inputs.items()
        if not type.startswith("memref")
    }
    (threads,) = {len(array) for array in rows.values()} or {wave}
    assert threads % wave == 0
    results = [np.full((threads, size_of(type)), UNTOUCHED, np.uint8) for type in outputs.values()]
    arrays = [rows.get(name, array) for name, (_, array) in inputs.items()]
    target |= {"chip": chip, "wave": wave}
    run(module, *arrays, *results, grid=threads // wave, block=wave, fast=fast, **target)
    assert not compiles or lw.compile(module, **target).hsaco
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
    (output,) = per_lane(call(intrinsic, written, result), inputs, {"r": result}, **options)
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
