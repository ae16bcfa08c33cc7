"""Leaves a module with nothing but one gpu.module, which holds all of its device code."""

from __future__ import annotations

from lanewise.dialects.func import Func as FuncFunc
from lanewise.dialects.gpu.modules import GpuModule
from lanewise.dialects.llvm.symbols import Func
from lanewise.hardware.chips import MAX_WORKGROUP_SIZE
from lanewise.ir.attributes import UNIT, ArrayAttr, Attribute, StringAttr, SymbolRefAttr
from lanewise.ir.core import Block, Op
from lanewise.ir.symbols import symbol_name
from lanewise.passes.lower.conversion.calls import is_kernel


def members(table: Op) -> list[Op]:
    return [op for block in table.regions[0].blocks for op in block.ops]


def gpu_modules(op: Op) -> list[Op]:
    if op.name == "gpu.module":
        return [op]
    return [module for inner in members(op) if inner.symbol_table for module in gpu_modules(inner)]


def isolate_device_code(module: Op) -> Op:
    """Gives the gpu.module. Host code is dropped; a module without a gpu.module is all device code."""
    host = [op for op in members(module) if op.name != "gpu.module"]
    if any(inner.name == "gpu.launch" for op in host for inner in op.walk()):
        from lanewise.passes.transform import gpu_kernel_outlining

        gpu_kernel_outlining.run(module)
    found = gpu_modules(module)
    device = found[0] if found else _wrap(module)
    if not device.regions[0].blocks:
        device.regions[0].append(Block())
    taken = {symbol_name(op): op for op in members(device)}
    for other in found[1:]:
        _merge(other, device, taken)
    for op in members(device):
        _mark_imported_kernel(op)
    module.regions[0].entry.ops = []
    module.regions[0].entry.append(device)
    return device


def passed_through(function: Func, key: str) -> str | None:
    """The value of one of the LLVM attributes that an llvm.func carries as text."""
    pairs = (entry.value for entry in function.passthrough or () if isinstance(entry, ArrayAttr))
    return next((pair[-1].value for pair in pairs if pair and pair[0].value == key), None)


def _mark_imported_kernel(op: Op) -> None:
    """`mlir-translate --import-llvm` leaves only the calling convention."""
    if not isinstance(op, Func) or "rocdl.kernel" in op.attrs:
        return
    if op.c_conv == "amdgpu_kernelcc":
        op.attrs["rocdl.kernel"] = UNIT
        if not passed_through(op, "amdgpu-flat-work-group-size"):
            op.attrs.setdefault("rocdl.flat_work_group_size", StringAttr(f"1,{MAX_WORKGROUP_SIZE}"))
    elif "gpu.kernel" in op.attrs:
        op.attrs["rocdl.kernel"] = UNIT


def _wrap(module: Op) -> Op:
    ops = members(module)
    while len(ops) == 1 and ops[0].name == "builtin.module":
        ops = members(ops[0])
    body = Block()
    for op in ops:
        body.append(op)
    if not any(is_kernel(op) or getattr(op, "c_conv", "") == "amdgpu_kernelcc" for op in ops):
        used = {attribute for op in ops for inner in op.walk() for attribute in inner.attrs.values()}
        for op in ops:
            if _could_be_launched(op) and SymbolRefAttr(symbol_name(op)) not in used:
                op.attrs["gpu.kernel"] = UNIT
    return GpuModule.build(sym_name="kernels", body=body, location=module.location)


def _could_be_launched(op: Op) -> bool:
    if not isinstance(op, FuncFunc | Func) or _is_declaration(op) or op.function_type.results:
        return False
    return op.sym_visibility in (None, "public") and getattr(op, "linkage", "external") == "external"


def _is_declaration(op: Op) -> bool:
    return op.name in ("llvm.func", "func.func") and not op.regions[0].blocks


def _merge(other: Op, device: Op, taken: dict[str | None, Op]) -> None:
    """A symbol whose name is taken gets its module's name in front."""
    renamed: dict[Attribute, Attribute] = {}
    own = set(map(symbol_name, members(other)))
    for op in members(other):
        name = symbol_name(op)
        if name is not None and name in taken:
            if _is_declaration(op) and _is_declaration(taken[name]) and op.attrs == taken[name].attrs:
                continue
            old = name
            while name in taken or name in own:
                name = f"{symbol_name(other)}_{name}"
            op.attrs["sym_name"] = StringAttr(name)
            renamed[SymbolRefAttr(old)] = SymbolRefAttr(name)
        taken[name] = op
        device.regions[0].entry.append(op)
    for op in other.walk() if renamed else ():
        op.attrs = {key: renamed.get(attribute, attribute) for key, attribute in op.attrs.items()}
