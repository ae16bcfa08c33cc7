"""gpu-to-llvm: host code becomes llvm ops, and calls of MLIR's runtime libraries. Each token is a stream."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lanewise.dialects.builtin import f32
from lanewise.dialects.gpu import host
from lanewise.dialects.gpu.launch import LaunchFunc
from lanewise.dialects.llvm.layout import size_of
from lanewise.dialects.llvm.types import ptr
from lanewise.dialects.vector.host import Print
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import FloatType, IntegerType, Type, i1, i8, i64, index
from lanewise.passes.lower.conversion.calls import Convention
from lanewise.passes.lower.conversion.descriptor import Descriptor, dense_strides, describe_buffer, times
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.to_llvm import host_rules
from lanewise.passes.transform.isolate_device_code import gpu_modules

rules = RuleSet()


def run(
    op: Op, *, use_bare_pointers_for_host: bool = False, use_bare_pointers_for_kernels: bool = False
) -> None:
    b = LlvmRewriter(
        rules | host_rules(op), use_bare_pointers_for_kernels, bare_pointers=use_bare_pointers_for_host
    )
    for device_op in [inner for module in gpu_modules(op) for inner in module.walk()]:
        b.keep(device_op)
    b.run(op)


@contextmanager
def _stream(b: LlvmRewriter, op: host.Asynchronous | host.Alloc) -> Iterator[Value]:
    """The stream that an op works in. Without a token of its own, the op then waits for it."""
    if len(op.async_dependencies) > 1 or (op.async_token and not op.async_dependencies):
        raise op.error("needs one token to wait for", help="make one with gpu.wait async")
    stream = b.lowered(op.async_dependencies[0]) if op.async_dependencies else b.llvm.mlir_zero(type=ptr)
    yield stream
    if not op.async_token:
        b.call("mgpuStreamSynchronize", None, stream)


@rules.rule
def lower_wait(op: host.Wait, b: LlvmRewriter) -> list[Value]:
    streams = b.all_lowered(op.async_dependencies)
    if not op.async_token:
        for stream in streams:
            b.call("mgpuStreamSynchronize", None, stream)
            b.call("mgpuStreamDestroy", None, stream)
        return []
    events = []
    for stream in streams:
        events.append(b.call_for("mgpuEventCreate", ptr))
        b.call("mgpuEventRecord", None, events[-1], stream)
    joined = b.call_for("mgpuStreamCreate", ptr)
    for event in events:
        b.call("mgpuStreamWaitEvent", None, joined, event)
        b.call("mgpuEventDestroy", None, event)
    return [joined]


@rules.rule
def lower_alloc(op: host.Alloc, b: LlvmRewriter) -> list[Value]:
    type, dynamic = op.memref.type, iter(op.dynamic_sizes)
    if type.layout:
        raise op.error(f"cannot allocate {type}, which has a layout")
    sizes = [next(dynamic) if size is None else size for size in type.shape]
    size = times(b, dense_strides(b, sizes)[1], size_of(b.types[type.element]))
    with _stream(b, op) as stream:
        address = b.call_for("mgpuMemAlloc", ptr, b.as_index(size), stream, b.number(op.host_shared, i8))
    return [describe_buffer(b, type, b.in_space(address, b.types.pointer(type)), sizes), stream][
        : len(op.results)
    ]


@rules.rule
def lower_dealloc(op: host.Dealloc, b: LlvmRewriter) -> list[Value]:
    with _stream(b, op) as stream:
        b.call("mgpuMemFree", None, b.in_space(Descriptor(b, op.memref).allocated(), ptr), stream)
    return [stream for _ in op.results]


def _dense(op: Op, b: LlvmRewriter, memref: Value, unit: int) -> tuple[Value, Value]:
    """Where a memref starts, and its number of elements times `unit`."""
    fields = Descriptor(b, memref)
    if fields.type.layout:
        raise op.error(f"cannot work on {fields.type}, which has a layout")
    return b.in_space(fields.aligned(), ptr), b.as_index(times(b, dense_strides(b, fields.sizes())[1], unit))


@rules.rule
def lower_memcpy(op: host.Memcpy, b: LlvmRewriter) -> list[Value]:
    unit = size_of(b.types[op.src.type.element])
    (target, _), (source, size) = _dense(op, b, op.dst, unit), _dense(op, b, op.src, unit)
    with _stream(b, op) as stream:
        b.call("mgpuMemcpy", None, target, source, size, stream)
    return [stream for _ in op.results]


@rules.rule
def lower_memset(op: host.Memset, b: LlvmRewriter) -> list[Value]:
    if (bits := op.value.type.bits) not in (16, 32):
        raise op.error(f"fills with values of 16 or 32 bits, not with {op.value.type}")
    (target, count), value = _dense(op, b, op.dst, 1), b.bitcast(b.lowered(op.value), IntegerType(bits))
    with _stream(b, op) as stream:
        b.call(f"mgpuMemset{bits}", None, target, value, count, stream)
    return [stream for _ in op.results]


@rules.rule
def lower_registration(op: host.Registration, b: LlvmRewriter) -> Op:
    name = "mgpuMemHostRegisterMemRef" if op.name == "gpu.host_register" else "mgpuMemHostUnregisterMemRef"
    memref, unit = b.lowered(op.value), size_of(b.types[op.value.type.element])
    return b.call(name, None, b.member(memref, 0), b.member(memref, 1), b.index_constant(unit))


@rules.rule
def lower_device_choice(op: host.SetDefaultDevice, b: LlvmRewriter) -> Op:
    return b.call("mgpuSetDefaultDevice", None, op.device)


@rules.rule
def lower_launch(op: LaunchFunc, b: LlvmRewriter) -> list[Value] | None:
    """The op stays, on llvm values, for the translation to LLVM IR that embeds the binary."""
    if len(op.async_dependencies) > 1:
        raise op.error("can wait for only one token", help="join them with gpu.wait async")
    streams = b.all_lowered(op.async_dependencies)
    if op.async_token and not streams:
        streams = [b.call_for("mgpuStreamCreate", ptr)]
    convention = Convention(b, bool(b.context))
    sizes = {
        f"{level}_size_{axis}": size and b.lowered(size)
        for level in ("grid", "block", "cluster")
        for axis, size in zip("xyz", op.sizes(level))
    }
    launch = LaunchFunc.build(
        **sizes,
        dynamic_shared_memory_size=op.dynamic_shared_memory_size,
        kernel_operands=[
            part for each in op.kernel_operands for part in convention.spread(b.lowered(each), each.type)
        ],
        async_object=streams[0] if streams else op.async_object,
        attrs=op.attrs,
    )
    b.insert(b.keep(launch))
    if streams and not op.async_token:
        b.call("mgpuStreamSynchronize", None, *streams)
    return streams[: len(op.results)]


@rules.rule
def lower_print(op: Print, b: LlvmRewriter) -> tuple[()]:
    if op.source:
        type = op.source.type
        rows = b.rows(b.lowered(op.source), type)
        numbers = [
            b.element(row, n) if row.type.shape else row for row in rows for n in range(row.type.count)
        ]
        _print_nested(op, b, numbers, type.shape, type.element)
    if op.text is not None:
        b.call("printString", None, b.string_constant("vector_print_str", op.text))
    elif op.punctuation != "no_punctuation":
        b.call(f"print{op.punctuation.title()}", None)
    return ()


def _print_nested(
    op: Op, b: LlvmRewriter, numbers: Sequence[Value], shape: Sequence[int], element: Type
) -> None:
    if not shape:
        return _print_number(op, b, numbers[0], element)
    step = len(numbers) // shape[0]
    for start in range(0, len(numbers), step):
        b.call("printComma" if start else "printOpen", None)
        _print_nested(op, b, numbers[start : start + step], shape[1:], element)
    b.call("printClose", None)


def _print_number(op: Op, b: LlvmRewriter, number: Value, element: Type) -> None:
    if isinstance(element, FloatType) and number.type is element and element.bits <= 64:
        wide = number if element.bits >= 32 else b.llvm.fpext(number, type=f32)
        b.call(f"printF{wide.type.bits}", None, wide)
    elif element is index or (isinstance(element, IntegerType) and element.bits <= 64):
        unsigned = element is index or element.text.startswith("u")
        b.call(
            "printU64" if unsigned else "printI64",
            None,
            b.resize(number, i64, not unsigned and element is not i1),
        )
    else:
        raise op.error(f"cannot print {element}")
