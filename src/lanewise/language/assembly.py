"""Makes a finished trace into a tidy, verified module."""

from __future__ import annotations

from lanewise.dialects.builtin import Module
from lanewise.dialects.cf import Branch
from lanewise.dialects.gpu.modules import GpuFunc, GpuModule
from lanewise.ir.attributes import UNIT, Attribute
from lanewise.ir.builder import Builder
from lanewise.ir.cfg import predecessors, reverse_postorder
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.diagnostics import Location
from lanewise.ir.effects import is_droppable
from lanewise.ir.types import FunctionType
from lanewise.ir.verifier import verify
from lanewise.language.context import Trace


def assemble(trace: Trace, name: str, location: Location, attrs: dict[str, Attribute]) -> Op:
    region, entry = trace.region, trace.region.entry
    signature = FunctionType(tuple(argument.type for argument in entry.args), ())
    for first in reversed(trace.prologue.block.ops):
        entry.insert(0, first)
    region.blocks = reverse_postorder(region)
    live = _live_values(region)
    _drop_the_rest(region, live)
    _skip_empty_blocks(region)
    _let_loads_pass_barriers(region, trace.lds_barriers)
    workgroup, private = ([memory for memory in each if memory in live] for each in trace.memories.values())
    entry.args += workgroup + private
    op: Op = GpuFunc.build(
        sym_name=name,
        function_type=signature,
        kernel=True,
        known_block_size=trace.block_size,
        workgroup_count=len(workgroup),
        body=region,
        attrs=attrs,
        location=location,
    )
    op = GpuModule.build(sym_name="kernels", body=_holding(op), location=location)
    op = Module.build(body=_holding(op), attrs={"gpu.container_module": UNIT}, location=location)
    verify(op)
    return op


def _holding(op: Op) -> Block:
    block = Block()
    block.append(op)
    return block


def _live_values(region: Region) -> set[Value]:
    """Those that an effect or a branch depends on. Only `cf.br` passes block arguments here."""
    sources = predecessors(region.blocks)
    roots = [op for block in region.blocks for op in block.ops if op.name != "cf.br" and not is_droppable(op)]
    pending = [operand for root in roots for op in root.walk() for operand in op.operands]
    live = set()
    while pending:
        if (value := pending.pop()) not in live:
            live.add(value)
            if isinstance(value.owner, Op):
                pending += value.owner.operands
            elif sources.get(value.owner):
                position = value.owner.args.index(value)
                pending += [source.ops[-1].operands[position] for source in sources[value.owner]]
    return live


def _drop_the_rest(region: Region, live: set[Value]) -> None:
    for block in region.blocks:
        block.ops = [op for op in block.ops if not is_droppable(op) or not live.isdisjoint(op.results)]
        if isinstance(last := block.ops[-1], Branch):
            last.operands = [value for value, taker in zip(last.operands, last.dest.args) if taker in live]
    for block in region.blocks[1:]:
        block.args = [argument for argument in block.args if argument in live]


def _skip_empty_blocks(region: Region) -> None:
    """A conditional branch to a block that only branches on goes there directly."""
    for branch in [block.ops[-1] for block in region.blocks if block.ops[-1].name == "cf.cond_br"]:
        for side, key in enumerate(("true_dest_operands", "false_dest_operands")):
            (onward, *others), targets = branch.successors[side].ops, list(branch.successors)
            if not others and isinstance(onward, Branch) and onward.dest not in targets:
                targets[side] = onward.dest
                branch.successors = targets
                setattr(branch, key, onward.operands)
    region.blocks = reverse_postorder(region)


def _let_loads_pass_barriers(region: Region, barriers: set[Op]) -> None:
    """LLVM takes a load to LDS for a write to it, and so waits for all of them at the fence of `lds_barrier`.

    A kernel that counts its own loads gets the bare barrier, with fences that bind only the compiler.
    """
    ops = [op for block in region.blocks for op in block.ops]
    counts_loads = any(op.name == "amdgpu.memory_counter_wait" and "load" in op.attrs for op in ops)
    if not counts_loads or all(op.name != "amdgpu.gather_to_lds" for op in ops):
        return
    for block in region.blocks:
        old, block.ops = block.ops, []
        for op in old:
            if op in barriers:
                b = Builder(block, op.location)
                b.llvm.fence(ordering="release", syncscope="wavefront")
                b.amdgpu.memory_counter_wait(ds=0)
                b.rocdl.s_barrier()
                b.llvm.fence(ordering="acquire", syncscope="wavefront")
            else:
                block.append(op)
