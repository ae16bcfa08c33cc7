"""Builds the graph: nodes in the current block, the sites that faults name, and the kernel's allocations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from lanewise.dialects.llvm.layout import (
    BUFFER,
    CONSTANT,
    FAT_POINTER,
    GENERIC,
    GLOBAL,
    PRIVATE,
    WORKGROUP,
    field_offsets,
    pointer_bits,
    size_of,
)
from lanewise.dialects.llvm.types import ArrayType, PointerType, StructType
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.limits import MAX_SIMULATED_INTEGER_BITS, MAX_VALUE_BYTES
from lanewise.ir.types import FloatType, IntegerType, Type
from lanewise.simulator.graph import moves
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.folding import fold
from lanewise.simulator.graph.nodes import (
    I8,
    I32,
    I64,
    SCALAR_SIZES,
    Block,
    Call,
    Edge,
    Node,
    Opcode,
    assemble,
    computed,
    const,
    raw,
)
from lanewise.simulator.meaning import Helper, Shape
from lanewise.simulator.plan import Allocation, Site
from lanewise.simulator.state import MAX_REGIONS, Mode, Space, Worker, region_address, split_address
from lanewise.target import Target

# A struct, an array or a buffer pointer is a tuple of its members.
Tree: TypeAlias = Any
SPACES = dict.fromkeys((GENERIC, GLOBAL, CONSTANT), Space.GLOBAL)
SPACES |= {WORKGROUP: Space.LDS, PRIVATE: Space.PRIVATE}
_DESCRIPTOR = (I64, I64, I32)  # base, number of records, flags
_MAX_MEMBERS = 1 << 14


class Refusal(Exception):
    """The op being read has no meaning here. Its arguments are the reason, and perhaps what would work."""


class Instruction(NamedTuple):
    """An op, an intrinsic or a library call, by one name for all its spellings. `args` include immediates."""

    name: str
    op: Op
    args: list[Tree]

    def shape(self, operand: int = 0) -> Shape:
        return shape_of(self.op.operands[operand].type)

    @property
    def result(self) -> Shape:
        return shape_of(self.op.results[0].type)

    def constant(self, position: int) -> int:
        if (value := self.args[position].constant) is None:
            raise Refusal(f"its operand {position} is not a constant")
        return value


Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[[Any, Instruction], Tree]] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Each name may also be several, with spaces between."""

    def register(read: Rule) -> Rule:
        RULES.update(dict.fromkeys(" ".join(names).split(), read))
        return read

    return register


@cache
def shape_of(type: Type) -> Shape:
    element = type.element
    if isinstance(element, PointerType) and element.space in SPACES:
        shape = Shape("int", pointer_bits(element.space), type.count)
    elif isinstance(element, IntegerType) and 0 < element.bits <= MAX_SIMULATED_INTEGER_BITS:
        shape = Shape("int", element.bits, type.count)
    elif isinstance(element, FloatType) and element.text in ("f16", "bf16", "f32", "f64"):
        shape = Shape("bfloat" if element.text == "bf16" else "float", element.bits, type.count)
    else:
        raise Refusal(f"it has no use for a value of type {type} here")
    if not 0 < shape.size <= MAX_VALUE_BYTES:
        raise Refusal(f"a lane's value takes at most {MAX_VALUE_BYTES} bytes, and {type} takes {shape.size}")
    return shape


@cache
def shapes_of(type: Type) -> Tree:
    """Like a value of this type, with lists in place of tuples and shapes in place of nodes."""
    if isinstance(type, PointerType) and type.space in (BUFFER, FAT_POINTER):
        return [*_DESCRIPTOR, *[I32] * (type.space == FAT_POINTER)]
    if not isinstance(type, ArrayType | StructType):
        return shape_of(type)
    if _member_count(type) > _MAX_MEMBERS:
        raise Refusal(f"a value holds at most {_MAX_MEMBERS} members", "keep large arrays in memory")
    return [shapes_of(member) for member, _ in members(type)]


@cache
def _member_count(type: Type) -> int:
    if isinstance(type, ArrayType):
        return type.length * max(1, _member_count(type.item))
    return sum(map(_member_count, type.members)) if isinstance(type, StructType) else 1


def members(type: Any) -> list[tuple[Type, int]]:
    """The types and byte offsets of an aggregate's members."""
    if isinstance(type, ArrayType):
        return [(type.item, position * size_of(type.item)) for position in range(type.length)]
    return list(zip(type.members, field_offsets(type)))


def grow(shapes: Tree, make: Callable[[Shape], Node]) -> Tree:
    return tuple([grow(member, make) for member in shapes]) if type(shapes) is list else make(shapes)


def leaves(tree: Tree) -> Iterator[Any]:
    if type(tree) in (tuple, list):
        for member in tree:
            yield from leaves(member)
    else:
        yield tree


def splat(value: int, shape: Shape) -> Node:
    element = (value & ((1 << shape.bits) - 1)).to_bytes(shape.element_size, "little")
    return const(int.from_bytes(element * shape.count, "little"), shape.size)


def packed_size(shape: Shape) -> int:
    return -(-shape.bits * shape.count // 8)


class Builder:
    def __init__(self, target: Target, mode: Mode) -> None:
        self.target, self.mode = target, mode
        self.prologue, self.entry = Block(), Block()
        Edge(self.prologue, self.entry)
        self.block = self.entry
        self.op: Any = None
        self.callers: list[Op] = []
        self.sites: list[Site] = []
        self._site_numbers: dict[tuple[Any, ...], int] = {}
        self.allocations: list[Allocation] = []
        self.regions: dict[object, int] = {}
        self.messages: dict[Node, list[Node]] = {}  # what each printf has been given so far
        self.has_flat_lds = False
        self.counts_issues = False  # The front end states an ISSUE for each memory instruction.
        self.is_imported = False  # The kernel came as LLVM IR.
        self.has_triton_lds = False
        self.saturates = False  # MODE.FP16_OVFL
        self.flushed: set[int] = set()  # the widths of the floats whose subnormals count as zero

    def site(self, label: str = "", words: int = 0, kind: str = "trap") -> int:
        place = self.op.location
        key = (place.file, place.line, place.column, place.caller, label, words, kind, *self.callers)
        if key not in self._site_numbers:
            self._site_numbers[key] = len(self.sites)
            self.sites.append(Site(self.location(), label, words, kind))
        return self._site_numbers[key]

    def location(self) -> Location:
        place = self.op.location
        for caller in reversed(self.callers):
            place = place.called_from(caller.location)
        return place

    def allocate(self, key: object, bits: int, describe: Callable[[], Allocation]) -> Node:
        """The address of a region, which is made when its key is first seen. Region 0 holds null."""
        if key not in self.regions:
            if len(self.regions) >= MAX_REGIONS // 2:
                raise CompileError(
                    f"the simulator takes at most {MAX_REGIONS // 2} variables", self.location()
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
        return block.add(Node(Opcode.STATE, (), size, getattr(Worker, field).offset))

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

    def select(self, condition: Node, chosen: Tree, otherwise: Tree) -> Tree:
        if type(chosen) is tuple:
            return tuple([self.select(condition, *pair) for pair in zip(chosen, otherwise)])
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

    def fail(self, message: str, kind: str = "trap") -> None:
        self.fail_if(const(1, 1), message, kind)

    def fail_if(self, condition: Node, message: str, kind: str = "trap") -> None:
        if condition.constant != 0 and self.mode.has(kind):
            self.event(Event(Moment.FAILURE), condition, site=self.site(message, kind=kind))

    def jump(self, target: Block, values: Tree = ()) -> None:
        Edge(self.block, target)
        target.site = target.site or self.site()
        for phi, value in zip(target.phis, leaves(values)):
            phi.args.append(value)

    def block_taking(self, shapes: Tree) -> tuple[Block, Tree]:
        block = Block()
        return block, grow(shapes, lambda shape: block.add(Node(Opcode.PHI, (), shape.size)))


def _unpacking(shape: Shape) -> Call:
    return Call(Helper(moves.unpack), (raw(packed_size(shape)),), (shape,), moves=(0,))
