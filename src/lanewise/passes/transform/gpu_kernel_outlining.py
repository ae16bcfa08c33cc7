"""gpu-kernel-outlining: makes the region of each gpu.launch a kernel in a gpu.module of its own."""

from __future__ import annotations

from collections import Counter
from itertools import product

from lanewise.dialects.gpu.launch import Launch, LaunchFunc
from lanewise.dialects.gpu.modules import GpuFunc, GpuModule
from lanewise.ir.attributes import UNIT, SymbolRefAttr
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.rewrite import Rewriter, RuleSet, replace_uses
from lanewise.ir.symbols import Symbols, symbol_name
from lanewise.ir.types import FunctionType
from lanewise.passes.transform.folding.constants import uniform_integers
from lanewise.passes.transform.symbol_dce import symbols_used

rules = RuleSet()

# What the arguments of a launch's region stand for, three at a time.
_INDEX_OPS = ("block_id", "thread_id", "grid_dim", "block_dim", "cluster_id", "cluster_dim")


class _Host:
    """The module that holds the launches."""

    def __init__(self, module: Op) -> None:
        self.symbols = Symbols()
        self.names = set(self.symbols.of(module))
        self.suffixes: Counter[str] = Counter()
        self.function: Op = module
        self.outlined: list[Op] = []

    def unused_name(self, wanted: str) -> str:
        name = wanted
        while name in self.names:
            name = f"{wanted}_{self.suffixes[wanted]}"
            self.suffixes[wanted] += 1
        self.names.add(name)
        return name


def run(op: Op) -> None:
    if op.name != "builtin.module":
        raise op.error("is no builtin.module, so gpu-kernel-outlining cannot run on it")
    host, body, members = _Host(op), op.regions[0].entry, []
    for member in body.ops:
        host.function, host.outlined = member, []
        if symbol_name(member) is not None and not member.symbol_table:
            Rewriter(rules, host).run(member)
        members += [member, *host.outlined]
    if len(members) > len(body.ops):
        op.attrs["gpu.container_module"] = UNIT
    body.ops = []
    for member in members:
        body.append(member)


@rules.rule
def outline(op: Launch, b: Rewriter[_Host]) -> Op:
    host = b.context
    name = op.function or f"{symbol_name(host.function)}_kernel"
    module_name = host.unused_name(op.module or name)
    captured, needed = _captured(op), _needed_symbols(op, host.symbols)
    body = Block()
    for member in (_make_kernel(op, name, captured), *(each.clone() for each in needed)):
        body.append(member)
    host.outlined.append(GpuModule.build(sym_name=module_name, body=body, location=op.location))
    return b.create(
        LaunchFunc,
        op.async_dependencies,
        kernel=SymbolRefAttr(module_name, (name,)),
        kernel_operands=captured,
        dynamic_shared_memory_size=op.dynamic_shared_memory_size,
        types=[result.type for result in op.results],
        **{
            f"{level}_size_{axis}": size
            for level in ("grid", "block", "cluster")
            for axis, size in zip("xyz", op.sizes(level))
        },
    )


def _captured(launch: Op) -> list[Value]:
    """The values from outside that the region uses, in the order of their first use."""
    ops = list(launch.walk())
    inside = {*ops, *(block for op in ops for region in op.regions for block in region.blocks)}
    return list(dict.fromkeys(value for op in ops[1:] for value in op.operands if value.owner not in inside))


def _needed_symbols(launch: Launch, symbols: Symbols) -> list[Op]:
    needed: dict[Op, None] = {}
    pending = [op for block in launch.body.blocks for op in block.ops]
    while pending:
        found = [op for op in symbols_used(pending.pop(), symbols) if op not in needed]
        pending += dict.fromkeys(found)
        needed |= dict.fromkeys(found)
    return list(needed)


def _known_sizes(sizes: list[Value]) -> list[int] | None:
    known = uniform_integers(sizes)
    return known if known and all(0 < size < 1 << 31 for size in known) else None


def _make_kernel(launch: Launch, name: str, captured: list[Value]) -> Op:
    old, *others = launch.body.blocks
    passed = captured + old.args[launch.index_count :]
    entry = Block(value.type for value in passed)
    b, values = Builder(entry, launch.location), dict(zip(passed, entry.args))
    for argument, (index_op, axis) in zip(old.args[: launch.index_count], product(_INDEX_OPS, "xyz")):
        values[argument] = b.op(f"gpu.{index_op}", dimension=axis)
    for op in old.ops:
        entry.append(op)
    body = Region([entry, *others])
    for b.block in body.blocks:
        if b.block.ops[-1].name == "gpu.terminator":
            b.location = b.block.ops.pop().location
            b.gpu.return_([])
    replace_uses(body, values)
    return GpuFunc.build(
        sym_name=name,
        function_type=FunctionType(tuple(value.type for value in captured), ()),
        kernel=True,
        workgroup_count=launch.workgroup_count,
        known_block_size=_known_sizes(launch.sizes("block")),
        known_grid_size=_known_sizes(launch.sizes("grid")),
        body=body,
        location=launch.location,
    )
