"""Builds the graph: nodes in the current block, the sites that faults name, and the kernel's allocations."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from lanewise.ir.diagnostics import UNKNOWN, CompileError, Location
from lanewise.program import Promises
from lanewise.simulator.graph import moves
from lanewise.simulator.graph.effects import Event, Moment, Ordering
from lanewise.simulator.graph.folding import fold
from lanewise.simulator.graph.nodes import (
    I8,
    I32,
    SCALAR_SIZES,
    Block,
    Call,
    Edge,
    Node,
    Opcode,
    assemble,
    computed,
    const,
    poison,
    raw,
)
from lanewise.simulator.instructions.instruction import Instruction, Outcome, Refusal, Value, ValueShape
from lanewise.simulator.instructions.registry import find_meaning
from lanewise.simulator.meaning import Helper, Shape
from lanewise.simulator.plan import Allocation, Site
from lanewise.simulator.state import MAX_REGIONS, Mode, Space, Worker, region_address, split_address
from lanewise.target import Target

Operand = tuple[Value, ValueShape] | Node | int  # with its shape, as raw bytes, or an immediate
_NO_PROMISES = Promises()


def splat(value: int, shape: Shape) -> Node:
    if shape.count == 1:
        return const(value & (1 << shape.bits) - 1, shape.size)
    element = (value & ((1 << shape.bits) - 1)).to_bytes(shape.element_size, "little")
    return const(int.from_bytes(element * shape.count, "little"), shape.size)


def packed_size(shape: Shape) -> int:
    return -(-shape.bits * shape.count // 8)


class Builder:
    def __init__(self, target: Target, mode: Mode, promises: Promises = _NO_PROMISES) -> None:
        self.target, self.mode, self.promises = target, mode, promises
        self.prologue, self.entry = Block(), Block()
        Edge(self.prologue, self.entry)
        self.block = self.entry
        self.location = UNKNOWN
        self.callers: list[Location] = []
        self.sites: list[Site] = []
        self._site_numbers: dict[Hashable, int] = {}
        self.allocations: list[Allocation] = []
        self.regions: dict[Hashable, int] = {}
        self.has_flat_lds = False
        self.is_compiled = False  # The kernel is machine code, whose front end states each ISSUE itself.
        self.cluster: Sequence[int] = (1, 1, 1)  # the workgroups in one, along each axis
        self.saturates = False  # MODE.FP16_OVFL
        self.flushed: set[int] = set()  # the widths of the floats whose subnormals count as zero

    # Instructions.

    def run(self, instruction: Instruction) -> Outcome:
        if not (meaning := find_meaning(instruction.name)):
            raise Refusal("it has no model of it")
        self.location = instruction.location
        return meaning(self, instruction)

    def emit(
        self,
        name: str,
        *operands: Operand,
        result: ValueShape | list[ValueShape] | None = None,
        ordering: Ordering | None = None,
        alignment: int = 1,
    ) -> Outcome:
        """Run an instruction at the current location."""
        values: list[Value] = []
        shapes: list[ValueShape] = []
        for operand in operands:
            given = const(operand, 4) if isinstance(operand, int) else operand
            value, shape = (given, raw(given.size)) if isinstance(given, Node) else given
            values.append(value)
            shapes.append(shape)
        results = result if isinstance(result, list) else [result] if result else []
        return self.run(Instruction(name, values, shapes, results, self.location, ordering, alignment))

    def value(
        self, name: str, *operands: Operand, result: ValueShape, ordering: Ordering | None = None
    ) -> Node:
        outcome = self.emit(name, *operands, result=result, ordering=ordering)
        assert isinstance(outcome, Node), name
        return outcome

    def expect_uniform(self, instruction: Instruction, *positions: int) -> None:
        """The chip takes these operands from one lane, for all."""
        for value in map(instruction.arg, positions):
            if value.constant is None:
                self.event(Event(Moment.UNIFORM), value, site=self.site(instruction.name))

    def expect_aligned(self, address: Node, alignment: int) -> None:
        self.event(Event(Moment.ALIGNED), address, const(alignment, 8), site=self.site("pointer"))

    # Sites and memory.

    def site(self, label: str = "", words: int = 0, kind: str = "trap") -> int:
        place = self.location
        key = (place.file, place.line, place.column, place.caller, label, words, kind, *self.callers)
        if key not in self._site_numbers:
            self._site_numbers[key] = len(self.sites)
            self.sites.append(Site(self.full_location(), label, words, kind))
        return self._site_numbers[key]

    def full_location(self) -> Location:
        place = self.location
        for caller in reversed(self.callers):
            place = place.called_from(caller)
        return place

    def allocate(self, key: Hashable, bits: int, describe: Callable[[], Allocation]) -> Node:
        """The address of a region, which is made when its key is first seen. Region 0 holds null."""
        if key not in self.regions:
            if len(self.regions) >= MAX_REGIONS // 2:
                raise CompileError(
                    f"the simulator takes at most {MAX_REGIONS // 2} variables", self.full_location()
                )
            position = len(self.allocations)
            self.regions[key] = position + 1
            self.allocations.append(Allocation("", Space.GLOBAL, 0))  # Its contents may point to it.
            self.allocations[position] = describe()
        return const(region_address(self.regions[key], bits), bits // 8)

    def allocation_at(self, address: Node) -> Allocation | None:
        region, _ = split_address(address.constant or 0)
        return self.allocations[region - 1] if 0 < region <= len(self.allocations) else None

    # Nodes.

    def add(self, node: Node) -> Node:
        return node if node.block or node.op is Opcode.CONST else self.block.add(node)

    def state(self, field: str, size: int = 8) -> Node:
        block = self.entry if field.startswith("group_") else self.prologue
        return block.add(Node(Opcode.STATE, (), size, Worker.FIELDS[field].offset))

    def argument(self, offset: int, shape: Shape) -> Node:
        """The value at this offset in the packed arguments."""
        start, words = Worker.SIZE + offset, raw(packed_size(shape))
        step = words.element_size
        parts = [Node(Opcode.STATE, (), step, start + at) for at in range(0, words.size, step)]
        return self.from_bytes(self.join([self.prologue.add(part) for part in parts]), shape)

    def compute(self, op: str, shape: Shape, *args: Node | int, result: Shape | None = None) -> Node:
        nodes = [splat(arg, shape) if isinstance(arg, int) else arg for arg in args]
        result = result or shape
        return fold(op, nodes, shape, result) or self.block.add(computed(op, nodes, shape, result))

    def compare(self, predicate: str, shape: Shape, left: Node, right: Node | int) -> Node:
        family = "icmp" if shape.kind == "int" else "fcmp"
        return self.compute(f"{family}.{predicate}", shape, left, right, result=Shape("int", 1, shape.count))

    def resize(self, value: Node, shape: Shape, bits: int, signed: bool = False) -> Node:
        if bits == shape.bits:
            return value
        op = "trunc" if bits < shape.bits else "sext" if signed else "zext"
        return self.compute(op, shape, value, result=shape._replace(bits=bits))

    def call(self, call: Call, *args: Node, site: int = 0) -> Node:
        return self.block.add(Node(Opcode.CALL, args, sum(shape.size for shape in call.results), call, site))

    def event(self, event: Event, *args: Node, site: int | None = None) -> None:
        self.block.add(Node(Opcode.EVENT, args, 0, event, self.site() if site is None else site))

    def first(self, value: Node) -> Node:
        """Lane 0's value, for all lanes."""
        step = raw(value.size).element_size
        return self.join(
            [self.block.add(Node(Opcode.FIRST, [value], step, at)) for at in range(0, value.size, step)]
        )

    def first_active(self, word: Node) -> Node:
        """What the chip reads for an operand that it takes from a scalar register."""
        call = Call(Helper(moves.first_active), (I32,), (I32,), scalars=(0,), pinned=True, moves=(0,))
        return word if word.op is Opcode.CONST else self.first(self.call(call, word))

    def select(self, condition: Node, chosen: Node, otherwise: Node) -> Node:
        shape = raw(chosen.size)
        if chosen is otherwise:
            return chosen
        if chosen.size in SCALAR_SIZES:
            return self.compute("select", shape, condition, chosen, otherwise)
        call = Call(Helper(moves.choose), (I8, shape, shape), (shape,), moves=(1, 2))
        return self.call(call, condition, chosen, otherwise)

    # Bytes.

    def slice(self, value: Node, offset: int, length: int) -> Node:
        return self.add(assemble([(value, offset, length)]))

    def join(self, parts: Sequence[Node]) -> Node:
        return self.add(assemble([(part, 0, part.size) for part in parts]))

    def elements(self, value: Node, shape: Shape) -> list[Node]:
        return [self.slice(value, at, shape.element_size) for at in range(0, shape.size, shape.element_size)]

    def to_bytes(self, value: Node, shape: Shape) -> Node:
        """The value as it lies in memory, where elements of odd widths are packed."""
        size = packed_size(shape)
        if shape.bits == 8 * shape.element_size or shape.count == 1:
            return self.slice(value, 0, size)
        if value.op is Opcode.CONST:
            codes = [
                value.bits >> 8 * at & (1 << shape.bits) - 1
                for at in range(0, shape.size, shape.element_size)
            ]
            return const(sum(code << shape.bits * position for position, code in enumerate(codes)), size)
        if value.payload == _unpacking(shape) and shape.bits * shape.count == 8 * size:
            return value.args[0]
        return self.call(Call(Helper(moves.pack), (shape,), (raw(size),), moves=(0,)), value)

    def from_bytes(self, data: Node, shape: Shape) -> Node:
        if shape.bits == 8 * shape.element_size:
            return data
        if shape.count > 1:
            return self.call(_unpacking(shape), data)
        padded = self.join([data, const(0, shape.size - data.size)])
        return self.compute("and", Shape("int", 8 * shape.size), padded, (1 << shape.bits) - 1)

    # Control flow.

    def branch(self, condition: Node) -> tuple[Block, Block]:
        """End the block, and give the new blocks for lanes where the condition holds and where not."""
        self.block.condition, self.block.site = condition, self.site()
        return Edge(self.block, Block()).target, Edge(self.block, Block()).target

    @contextmanager
    def when(self, condition: Node) -> Iterator[None]:
        """What is built inside runs only in the lanes where the condition holds."""
        self.block, others = self.branch(condition)
        yield
        after = Block()
        self.jump(after)
        self.block = others
        self.jump(after)
        self.block = after

    def wait_until(self, is_over: Callable[[], Node]) -> None:
        self.jump(polling := Block())
        self.block = polling
        after, self.block = self.branch(is_over())
        self.jump(polling)
        self.block = after

    def fail(self, message: str, kind: str = "trap") -> None:
        self.fail_if(const(1, 1), message, kind)

    def fail_if(self, condition: Node, message: str, kind: str = "trap") -> None:
        if condition.constant != 0 and self.mode.has(kind):
            self.event(Event(Moment.FAILURE), condition, site=self.site(message, kind=kind))

    def doubt(self, is_undefined: Node, what: str, kind: str) -> Node:
        """A flag that is never set, but is undefined in these lanes. So is whatever is selected by it."""
        if is_undefined.constant == 0 or self.is_compiled or not self.mode.has(kind):
            return const(0, 1)
        event = Event(Moment.UNDEFINED, kind=kind)
        return self.block.add(Node(Opcode.DOUBT, [is_undefined], 1, event, self.site(what)))

    def doubted(self, value: Node, doubt: Node) -> Node:
        return value if doubt.op is Opcode.CONST else self.select(doubt, const(0, value.size), value)

    def poison(self, size: int) -> Node:
        return poison(size, self.site("a poison or undef value"))

    def jump(self, target: Block, values: Sequence[Node] = ()) -> None:
        Edge(self.block, target)
        target.site = target.site or self.site()
        for phi, value in zip(target.phis, values):
            phi.args.append(value)

    def block_taking(self, shapes: Sequence[Shape]) -> tuple[Block, list[Node]]:
        block = Block()
        return block, [block.add(Node(Opcode.PHI, (), shape.size)) for shape in shapes]


def _unpacking(shape: Shape) -> Call:
    return Call(Helper(moves.unpack), (raw(packed_size(shape)),), (shape,), moves=(0,))
