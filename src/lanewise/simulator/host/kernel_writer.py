"""Writes the host function that runs one wave: scalar code inline, and a helper call for all else."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from lanewise.simulator.checks.support.hooks import write_event
from lanewise.simulator.emitter import Function, Module, Val
from lanewise.simulator.graph import moves
from lanewise.simulator.graph.nodes import I8, Block, Call, Edge, Loop, Node, Opcode, Operation, raw
from lanewise.simulator.host.accesses import access_call
from lanewise.simulator.host.helpers import Routine
from lanewise.simulator.host.slots import assign_slots
from lanewise.simulator.instructions import elementwise
from lanewise.simulator.meaning import Helper, Shape
from lanewise.simulator.state import ALIGNMENT, KERNEL, Mode, Status, Wave, Worker, aligned

_NEXT_WORKGROUP = 1  # where a wave resumes once it has ended; 0 is the prologue
_CALLS = frozenset((Opcode.CALL, Opcode.ACCESS, Opcode.EVENT))


def call_of(node: Node) -> Call:
    """The helper call that computes a per-lane node."""
    if node.op is Opcode.CALL:
        return node.call
    if node.op is Opcode.ACCESS:
        return access_call(node.access)
    if node.op is Opcode.EVENT:
        shapes = tuple([raw(argument.size) for argument in node.args])
        return Call(Helper(write_event, (node.event,)), shapes, takes_mode=True)
    if node.op is Opcode.ASSEMBLE:
        return _joining(tuple([length for _, length in node.runs]), tuple([each.size for each in node.args]))
    return _applying(node.operation, len(node.args))


@lru_cache(maxsize=1024)
def _joining(lengths: tuple[int, ...], sizes: tuple[int, ...]) -> Call:
    helper = Helper(moves.join_runs, (lengths,))
    return Call(helper, tuple(map(raw, sizes)), (raw(sum(lengths)),), moves=tuple(range(len(sizes))))


@lru_cache(maxsize=1024)
def _applying(operation: Operation, count: int) -> Call:
    name, shape, result = operation
    operands = (shape,) * count
    if name == "select":
        operands = (I8._replace(count=shape.count), shape, shape)
    shadow = Helper(elementwise.apply_to_shadows, (name,))
    return Call(Helper(elementwise.apply, (name,)), operands, (result,), shadow=shadow)


def weight_of(blocks: Sequence[Block]) -> int:
    """A rough cost of running each block once, in units of fuel."""
    nodes = [node for block in blocks for node in (*block.phis, *block.nodes)]
    moved = sum([value.size for node in nodes for value in (node, *node.args) if value.varying])
    return (
        len(blocks) + sum([call_of(node).weight if node.op in _CALLS else 1 for node in nodes]) + moved // 16
    )


class KernelWriter:
    """A frame is a `Wave`, the lanes waiting at each block, uniform values, and the slots. Code that tracks
    undefined data keeps shadows in a second one."""

    def __init__(
        self, blocks: list[Block], mode: Mode, provide: Callable[[str, Callable[[], str]], None]
    ) -> None:
        """`provide` gets each helper's symbol and writer at its first use, so that compiling can start."""
        self.blocks, self.mode, self.provide = blocks, mode, provide
        self.f = f = Function(Module(), KERNEL, ["ptr", "ptr"], returns="i64")
        self.frame = f.parameters[0]
        self.wave, self.worker = Wave(self.frame), Worker(f.parameters[1])
        self.routines: dict[Routine, str] = {}
        self.resumes = ["block0", "start"]
        self.held: dict[Node, Val] = {}  # uniform values at hand since the last place to resume at
        self.chosen: dict[Node, str] = {}  # the offsets that are picked as the code runs
        self.pending = Wave.SIZE
        saved, start = list(dict.fromkeys(self.saved_uniforms())), self.pending + 8 * len(blocks)
        self.offsets, end = assign_slots(blocks, mode.lanes, aligned(start + 8 * len(saved)))
        # Shadows of the spare slot stay clean, and stand in for those of values that cannot be tainted.
        self.clean, widest = end, max((node.size for node in self.offsets), default=0)
        self.spare = end + aligned(widest * mode.lanes)
        self.offsets.update((node, start + 8 * number) for number, node in enumerate(saved))
        swapped = [
            sum(aligned(phi.size * mode.lanes) for phi in _swapped(e)) for b in blocks for e in b.edges
        ]
        self.size = self.spare + max(swapped, default=0) + ALIGNMENT

    def saved_uniforms(self) -> Iterator[Node]:
        """The uniform values that must outlast a block, or a return to the scheduler."""
        for block in self.blocks:
            local: set[Node] = set()
            used = list(block.phis)
            for node in block.nodes:
                used += [argument for argument in node.args if argument not in local]
                local = set() if node.op is Opcode.PAUSE else local
                local.add(node)
            last = [phi.args[edge.position] for edge in block.edges for phi in edge.target.phis]
            used += [
                node for node in (block.lanes_taken or block.condition, *last) if node and node not in local
            ]
            yield from (node for node in used if not node.varying and node.op is not Opcode.CONST)

    def write(self) -> str:
        f = self.f
        f.line("br label %dispatch")
        for block in self.blocks:
            self.write_block(block)
        self.wave.resume = _NEXT_WORKGROUP
        f.ret(Status.ENDED)
        f.fall_into("dispatch")
        cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(self.resumes))
        f.line(f"switch {self.wave.resume}, label %start [{cases}]")
        f.start("nowhere")
        f.finish()
        return str(f.module)

    # Control flow.

    def waiting_at(self, block: Block) -> Val:
        return self.frame + (self.pending + 8 * block.index)

    def write_block(self, block: Block) -> None:
        f, self.held = self.f, {}
        if block.index < 2:  # All lanes run the prologue and the entry.
            f.fall_into("start") if block.index else f.start("block0")
            self.wave.exec = self.wave.lanes
        else:
            f.fall_into(f"block{block.index}")
            waiting = self.waiting_at(block)
            self.wave.exec = lanes = waiting.load("i64")
            f.jump_if(lanes.cmp("eq", 0), f"after{block.index}")
            waiting.store(f.const("i64", 0))
        for node in block.nodes:
            self.write_node(node)
        if block.index:
            self.write_branch(block)
        f.fall_into(f"after{block.index}")
        for loop in block.loops():
            if loop.last is block:
                self.write_loop_end(loop)

    def write_branch(self, block: Block) -> None:
        lanes = self.wave.exec
        if not block.condition:
            for edge in block.edges:
                self.write_edge(edge, lanes)
            return
        if block.lanes_taken:
            taken = lanes & self.uniform(block.lanes_taken)
        else:
            taken = self.uniform(block.condition).any().select(lanes, 0)
        for edge, mask in zip(block.edges, (taken, lanes ^ taken)):
            if not edge.target.phis:
                self.write_edge(edge, mask)
                continue
            held = dict(self.held)
            with self.f.when(mask.any()):
                self.wave.exec = mask
                self.write_edge(edge, mask)
            self.held = held

    def write_edge(self, edge: Edge, lanes: Val) -> None:
        waiting = self.waiting_at(edge.target)
        waiting.store(waiting.load("i64") | lanes)
        pairs = [(phi, phi.args[edge.position]) for phi in edge.target.phis]
        scalars = [(phi, self.uniform(value)) for phi, value in pairs if not phi.varying]
        for phi, scalar in scalars:
            (self.frame + self.offsets[phi]).store(scalar)
        staged, spare = {}, self.spare
        for phi in _swapped(edge):
            value = phi.args[edge.position]
            self.copy(phi, spare, self.offsets[value], self.shadow_of(value))
            staged[phi], spare = spare, spare + aligned(phi.size * self.mode.lanes)
        for phi, value in pairs:
            if phi in staged:
                self.copy(phi, self.offsets[phi], staged[phi], staged[phi] + self.size)
            elif phi.varying and self.offsets[phi] != self.offsets[value]:
                self.copy(phi, self.offsets[phi], self.offsets[value], self.shadow_of(value))

    def copy(self, phi: Node, target: int, source: int, shadow: int) -> None:
        helper, shapes = Helper(moves.copy_active), (raw(phi.size),)
        self.invoke(helper, shapes, [target], shapes, [source])
        if phi.tainted:
            self.invoke(helper, shapes, [target + self.size], shapes, [shadow])

    def write_loop_end(self, loop: Loop) -> None:
        f, header = self.f, f"block{loop.header.index}"
        with f.when(self.waiting_at(loop.header).load("i64").any()):
            weight = weight_of(self.blocks[loop.header.index : loop.last.index + 1])
            self.worker.fuel = fuel = self.worker.fuel - weight
            if not loop.polls:
                f.jump_if(fuel.cmp("sge", 0), header)
            self.wave.site = loop.header.site
            self.resume_at(header)
            f.ret(Status.POLLING if loop.polls else Status.PAUSED)

    def resume_at(self, label: str) -> None:
        self.wave.resume = len(self.resumes)
        self.resumes.append(label)

    # Values.

    def uniform(self, node: Node) -> Val:
        if node.op is Opcode.CONST:
            return Val(self.f, f"i{8 * node.size}", str(node.bits))
        if node not in self.held:
            self.held[node] = (self.frame + self.offsets[node]).load(f"i{8 * node.size}")
        return self.held[node]

    def write_node(self, node: Node) -> None:
        if node.op is Opcode.PAUSE:
            return self.write_pause(node)
        if node.op is Opcode.SET_EXEC:
            self.wave.exec = self.uniform(node.args[0])
        elif node.op is Opcode.UNLESS:
            self.skipped = self.f.label(), self.held
            self.f.jump_if(self.uniform(node.args[0]).any(), self.skipped[0], is_likely=True)
            self.held = dict(self.held)
        elif node.op is Opcode.REJOIN:
            label, self.held = self.skipped
            self.f.fall_into(label)
        elif node.op is Opcode.EITHER:
            flag, usual, otherwise = node.args
            chosen = (
                self.uniform(flag)
                .any()
                .select(self.f.const("i32", self.offsets[usual]), self.offsets[otherwise])
            )
            self.chosen[node] = chosen.text
        elif node.varying or node.op is Opcode.EVENT:
            self.write_call(node, call_of(node))
        else:
            self.write_uniform(node)

    def write_uniform(self, node: Node) -> None:
        type = f"i{8 * node.size}"
        if node.op is Opcode.STATE:
            value = (self.worker.address + node.offset).load(type)
        elif node.op is Opcode.LANES:
            value = self.wave.lanes
        elif node.op is Opcode.FIRST:
            value = (self.frame + (self.offsets[node.args[0]] + node.offset)).load(type)
        else:
            name, shape, result = node.operation
            operands = [self.uniform(argument) for argument in node.args]
            if shape.kind == "float":
                operands = [operand.bitcast(shape.element) for operand in operands]
            value = elementwise.evaluate(name, operands, shape, result).bitcast(type)
        self.held[node] = value
        if node in self.offsets:
            (self.frame + self.offsets[node]).store(value)

    def write_pause(self, node: Node) -> None:
        label = self.f.label()
        self.wave.site = node.site
        for message in node.args:
            self.wave.message = self.offsets[message]
        self.resume_at(label)
        self.f.ret(node.status)
        self.f.fall_into(label)
        self.held = {}

    def write_call(self, node: Node, call: Call) -> None:
        operands = [self.operand(node, position) for position in range(len(node.args))]
        results, offset = [], self.offsets.get(node, 0)
        for shape in call.results:
            results.append(offset)
            offset += shape.size * self.mode.lanes
        helper, shapes, shadows = call.helper, call.results, None
        if call.takes_mode:
            helper = Helper(helper.build, (*helper.static, self.mode))
            if self.mode.tracking:
                shapes, shadows = shapes * 2, [self.shadow_of(arg) for arg in node.args if arg.varying]
                results += [offset + self.size for offset in results]
        elif node.tainted and results:
            self.write_shadow(node, call, [offset + self.size for offset in results], operands)
        self.invoke(helper, shapes, results, call.operands, operands, node.site, shadows)

    def operand(self, node: Node, position: int) -> Val | int | str:
        argument = node.args[position]
        if argument.op is Opcode.EITHER:
            return self.chosen[argument]
        if not argument.varying:
            return self.uniform(argument)
        return self.offsets[argument] + (node.runs[position][0] if node.op is Opcode.ASSEMBLE else 0)

    def shadow_of(self, node: Node) -> int:
        return self.size + (self.offsets[node] if node.tainted else self.clean)

    def write_shadow(
        self, node: Node, call: Call, results: list[int], operands: list[Val | int | str]
    ) -> None:
        shadows = [self.shadow_of(argument) for argument in node.args if argument.varying]
        if call.shadow:
            return self.invoke(
                call.shadow, call.results, results, call.operands, operands, node.site, shadows
            )
        moved = list(operands)
        for position in call.moves:
            argument, operand = node.args[position], operands[position]
            if isinstance(operand, int):
                moved[position] = self.shadow_of(argument) + operand - self.offsets[argument]
        if call.moves:
            self.invoke(call.helper, call.results, results, call.operands, moved, node.site)
        spreading = [
            arg for position, arg in enumerate(node.args) if arg.tainted and position not in call.moves
        ]
        for shape, result in zip(call.results, results):
            if not call.moves:
                self.invoke(Helper(moves.fill), (raw(shape.size),), [result], (I8,), [self.f.const("i8", 0)])
            for argument in spreading:
                source = [self.shadow_of(argument)]
                self.invoke(
                    Helper(moves.spread_shadow), (raw(shape.size),), [result], (raw(argument.size),), source
                )

    def invoke(
        self,
        helper: Helper,
        result_shapes: tuple[Shape, ...],
        results: list[int],
        operand_shapes: tuple[Shape, ...],
        operands: Sequence[Val | int | str],
        site: int = 0,
        shadows: list[int] | None = None,
    ) -> None:
        uniform = tuple([type(operand) is Val for operand in operands])
        routine = Routine(
            helper, self.mode.lanes, result_shapes, operand_shapes, uniform, shadows is not None
        )
        if not (symbol := self.routines.get(routine)):
            self.routines[routine] = symbol = routine.symbol()
            self.provide(symbol, routine.write)
            self.f.module.items[symbol] = f"declare void @{symbol}({', '.join(routine.parameters())})"
        values = (site, *results, *operands, *(shadows or ()))
        arguments = ", ".join([str(value) if type(value) is Val else f"i32 {value}" for value in values])
        self.f.line(f"call void @{symbol}({self.frame}, {arguments})")


def _swapped(edge: Edge) -> list[Node]:
    """The per-lane phis that take their value from another phi of the same block."""
    phis = [(phi, phi.args[edge.position]) for phi in edge.target.phis if phi.varying]
    return [
        phi
        for phi, value in phis
        if value.op is Opcode.PHI and value.block is edge.target and value is not phi
    ]
