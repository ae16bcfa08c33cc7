"""Reads the signatures of a lowered module's kernels."""

from __future__ import annotations

from collections.abc import Iterator

from lanewise.abi.llvm_types import HostSymbols, element_fields, parameter_for
from lanewise.abi.parameters import Kind, Parameter, Symbol
from lanewise.abi.signature import KernelSignature, Slot, extent_of
from lanewise.dialects.llvm.layout import align_of, size_of
from lanewise.dialects.llvm.symbols import Func
from lanewise.hardware.chips import MAX_WORKGROUP_SIZE
from lanewise.ir.attributes import ArrayAttr, DictionaryAttr, IntegerAttr, TypeAttr
from lanewise.ir.core import Op
from lanewise.ir.types import FunctionType, MemRefType, Type, UnrankedMemRefType


def kernel_functions(module: Op) -> dict[str, Func]:
    """The kernels of a lowered module, by name."""
    found: dict[str, Func] = {}
    for op in module.regions[0].entry.ops:
        if op.symbol_table:
            found |= kernel_functions(op)
        elif isinstance(op, Func) and op.body.blocks and _is_kernel(op):
            found[op.sym_name] = op
    return found


def _is_kernel(function: Func) -> bool:
    return "rocdl.kernel" in function.attrs or function.c_conv == "amdgpu_kernelcc"


def read_signatures(device: Op) -> list[KernelSignature]:
    symbols = HostSymbols(device.regions[0].entry.ops)
    return [read_signature(function, symbols) for function in kernel_functions(device).values()]


def read_signature(function: Func, symbols: HostSymbols | None = None) -> KernelSignature:
    try:
        return _read_signature(
            function, symbols or HostSymbols(function.parent.ops if function.parent else [])
        )
    except (AttributeError, IndexError, TypeError):  # Nothing verifies the attributes that it reads.
        raise function.error("has a malformed `lanewise.*` or block size attribute") from None


def _read_signature(function: Func, symbols: HostSymbols) -> KernelSignature:
    held, slots, end = list(_held_types(function)), [], 0
    for type, alignment in held:
        slots.append(Slot(parameter_for(type).type, end + -end % alignment, size_of(type)))
        end = slots[-1].offset + slots[-1].size
    flat = [parameter_for(type)._replace(name=f"arg{position}") for position, (type, _) in enumerate(held)]
    original = _original_parameters(function, flat)
    block = _value(function, "rocdl.reqd_work_group_size") or _value(function, "gpu.known_block_size")
    return KernelSignature(
        function.sym_name,
        function.location,
        tuple(flat if original is None else original),
        tuple(slots),
        (*symbols.of(function), *map(Symbol, _strings(function, "lanewise.unused_globals"))),
        original is None,
        extent_of(block),
        extent_of(_value(function, "gpu.known_grid_size")),
        *_thread_range(function),
        32 if "lanewise.narrow_sizes" in function.attrs else 64,
    )


def _value(function: Func, name: str) -> object:
    return function.attrs[name].value if name in function.attrs else None


def _strings(function: Func, name: str) -> list[str]:
    found = function.attrs.get(name)
    return [str(each.value) for each in found.value] if isinstance(found, ArrayAttr) else []


def referenced_type(function: Func, position: int) -> Type | None:
    """What a `byref` argument points to, which lies in the argument segment itself."""
    found = _argument_attribute(function, position, "llvm.byref")
    return found.value if isinstance(found, TypeAttr) else None


def _argument_attribute(function: Func, position: int, name: str) -> object:
    every = function.attrs.get("arg_attrs")
    own = every.value[position] if isinstance(every, ArrayAttr) else None
    return own.value.get(name) if isinstance(own, DictionaryAttr) else None


def _held_types(function: Func) -> Iterator[tuple[Type, int]]:
    """The type and the alignment that each argument has in the segment."""
    for position, argument in enumerate(function.body.entry.args):
        if _argument_attribute(function, position, "llvm.byval"):
            raise function.error(f"takes argument {position} byval, which no kernel can", help="use byref")
        type = referenced_type(function, position)
        stated = type and _argument_attribute(function, position, "llvm.align")
        type = type or argument.type
        yield type, stated.value if isinstance(stated, IntegerAttr) and stated.value > 0 else align_of(type)


def _original_parameters(function: Func, flat: list[Parameter]) -> list[Parameter] | None:
    """The parameters that the kernel had before lowering, if it says so and that fits its arguments."""
    signature, names = _value(function, "lanewise.signature"), _strings(function, "lanewise.arg_names")
    if not isinstance(signature, FunctionType):
        return None
    memref_kind = Kind.BARE if "lanewise.bare_pointers" in function.attrs else Kind.DESCRIPTOR
    parameters, slot, buffers = [], 0, _value(function, "lanewise.buffers")
    signs = str(_value(function, "lanewise.signs") or "")
    for position, type in enumerate(signature.inputs):
        if slot >= len(flat):
            return None
        if isinstance(type, MemRefType):
            parameter = _memref_parameter(type, memref_kind)
            parameter = parameter._replace(is_buffer=isinstance(buffers, tuple) and position in buffers)
            count = parameter.slot_count
            if flat[slot].kind != Kind.POINTER or not parameter.element:
                parameter = parameter._replace(kind=Kind.UNSUPPORTED)
        else:
            is_referenced = referenced_type(function, slot) is not None
            parameter = flat[slot] if is_referenced else parameter_for(type)
            count = 2 if isinstance(type, UnrankedMemRefType) else 1
        # IR's integers have no sign. A Python kernel's have, so that a launch need not change a value.
        if signs[position : position + 1] in ("s", "u"):
            parameter = parameter._replace(element=signs[position] + parameter.element)
        parameters.append(
            parameter._replace(name=position < len(names) and names[position] or f"arg{position}")
        )
        slot += count
    return parameters if slot == len(flat) else None


def _memref_parameter(type: MemRefType, kind: str) -> Parameter:
    parameter = Parameter("", type.text, kind, shape=type.shape)
    if type.strides_and_offset is None or not type.element.bits:
        return parameter
    strides, offset = type.strides_and_offset
    element, bits, lanes = element_fields(type.element)
    return parameter._replace(
        element=element, bits=bits, lanes=lanes, strides=strides if type.layout else None, offset=offset
    )


def stated_threads(function: Func) -> str | None:
    """The range of block sizes that it is to be compiled for, as it spells that, or None."""
    stated = _value(function, "rocdl.flat_work_group_size") or _value(
        function, "rocdl.max_flat_work_group_size"
    )
    for entry in function.passthrough or ():
        if isinstance(entry, ArrayAttr) and entry.value[0].value == "amdgpu-flat-work-group-size":
            stated = entry.value[-1].value
    return str(stated) if stated else None


def _thread_range(function: Func) -> tuple[int, int]:
    least, _, most = (word.strip() for word in str(stated_threads(function)).rpartition(","))
    return max(1, int(least)) if least.isdecimal() else 1, int(
        most
    ) if most.isdecimal() else MAX_WORKGROUP_SIZE
