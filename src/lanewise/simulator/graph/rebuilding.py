"""Makes nodes so that as little as possible is done per lane, and as seldom as possible.

Integers are kept as a per-lane part plus a uniform part, and each pure node goes to the earliest block that
has its operands. The per-lane part of an address then usually depends only on thread ids. It is computed
once per launch, in the prologue, and a loop is left with scalar additions.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from lanewise.simulator.graph import moves
from lanewise.simulator.graph.folding import fold
from lanewise.simulator.graph.footprints import FOOTPRINT, measure
from lanewise.simulator.graph.nodes import (
    I32,
    I64,
    SCALAR_SIZES,
    Block,
    Call,
    Node,
    Opcode,
    Operation,
    Payload,
    Runs,
    assemble,
    const,
    raw,
)
from lanewise.simulator.graph.uniformity import ALWAYS_UNIFORM, varies_by_itself
from lanewise.simulator.meaning import Helper, Shape

LINEAR = ("add", "sub", "mul", "shl", "trunc")
WIDENINGS = (Operation("sext", I32, I64), Operation("zext", I32, I64))
DEEPEST = 12  # operations that a rewrite looks through
_DIVISIONS = ("udiv", "urem", "sdiv", "srem")
_MOST_RUNS = 32


def classified(node: Node) -> Node:
    if node.op not in ALWAYS_UNIFORM:
        node.varying = varies_by_itself(node)
        node.tainted = type(node.payload) is Call and node.payload.taints
        for argument in node.args:
            node.varying |= argument.varying
            node.tainted |= argument.tainted
    return node


def runs_less_often(block: Block, other: Block) -> bool:
    return block.depth < other.depth if block.index else bool(other.index)


def measuring(lanes: Node) -> Call:
    return Call(Helper(measure), (raw(lanes.size),), (FOOTPRINT,))


class Rebuilder:
    def __init__(self, prologue: Block) -> None:
        self.prologue = self.block = prologue
        self.known: dict[Hashable, Node] = {}

    # Placing nodes.

    def here(self, node: Node) -> Node:
        return self.block.add(classified(node))

    def unless(self, flag: Node, nodes: Sequence[Node]) -> None:
        """Place nodes that are skipped when a uniform flag is set."""
        if flag.constant == 0:
            for node in nodes:
                self.block.add(node)
        elif flag.constant is None and nodes:
            for node in Node(Opcode.UNLESS, [flag], 0), *nodes, Node(Opcode.REJOIN, (), 0):
                self.block.add(node)

    def once(self, node: Node, block: Block) -> Node:
        found = self.known.setdefault((node.op, node.payload, node.size, block, *node.args), node)
        if found is node:
            block.add(classified(node))
        return found

    def constant(self, value: int, size: int) -> Node:
        if known := self.known.get((value, size)):
            return known
        node = const(value, size)
        node.block = self.prologue
        return self.known.setdefault((node.payload, size), node)

    def pure(self, op: Opcode, args: Sequence[Node], size: int, payload: Payload, cheap: bool = True) -> Node:
        """A cheap node goes as early as it can, to be shared. Others move only to be run less often."""
        home = self.prologue
        for argument in args:
            if argument.block and argument.block.index > home.index:
                home = argument.block
        if (home.loop and not home.loop.holds(self.block)) or not (cheap or self.is_rarer(home)):
            home = self.block
        return self.once(Node(op, args, size, payload), home)

    def is_rarer(self, block: Block) -> bool:
        return block is self.prologue or block.depth < self.block.depth

    def footprint(self, lanes: Node) -> Node:
        return self.pure(Opcode.CALL, [lanes], FOOTPRINT.size, measuring(lanes))

    # Bytes.

    def per_lane(self, value: Node) -> Node:
        if value.varying:
            return value
        if value.op is not Opcode.CONST:
            return self.filled(value, value.size)
        data = value.bits.to_bytes(value.size, "little")
        for period in SCALAR_SIZES:
            if data == data[:period] * (value.size // period):
                return self.filled(self.constant(value.bits, period), value.size)
        unit = raw(value.size).element_size
        parts = [self.constant(value.bits >> 8 * start, unit) for start in range(0, value.size, unit)]
        return self.joined([self.per_lane(part) for part in parts], [(0, unit)] * len(parts))

    def filled(self, value: Node, size: int) -> Node:
        call = Call(Helper(moves.fill), (raw(value.size),), (raw(size),), scalars=(0,))
        return self.pure(Opcode.CALL, [value], size, call)

    def assembled(self, pieces: list[tuple[Node, int, int]]) -> Node:
        node = assemble(pieces)
        if node.op is Opcode.CONST:
            return self.constant(node.bits, node.size)
        if node.block:
            return node
        sources = [self.constant(arg.bits, arg.size) if arg.op is Opcode.CONST else arg for arg in node.args]
        first = sources[0]
        if not first.varying and all(s is first and run == (0, s.size) for s, run in zip(sources, node.runs)):
            return self.filled(first, node.size)
        return self.joined([self.per_lane(source) for source in sources], node.runs)

    def joined(self, sources: Sequence[Node], runs: Sequence[tuple[int, int]]) -> Node:
        """Many runs are joined in stages, which keeps helpers small and few."""
        if len(sources) > _MOST_RUNS:
            groups = [slice(start, start + _MOST_RUNS) for start in range(0, len(sources), _MOST_RUNS)]
            parts = [self.joined(sources[group], runs[group]) for group in groups]
            return self.joined(parts, [(0, part.size) for part in parts])
        return self.pure(Opcode.ASSEMBLE, sources, sum(length for _, length in runs), Runs(runs), cheap=False)

    # Arithmetic.

    def compute(self, op: str, args: Sequence[Node], shape: Shape, result: Shape | None = None) -> Node:
        result = result or shape
        # Rewriting would blur which bits of a tainted value are undefined.
        rewritable = (
            shape.kind == "int" and shape.bits in (32, 64) and not (args[0].tainted or args[-1].tainted)
        )
        if op == "disjoint":
            op = "add" if rewritable else "or"
        if folded := fold(op, args, shape, result):
            return self.constant(folded.bits, folded.size) if folded.op is Opcode.CONST else folded
        if shape.count > 1 or max(shape.size, result.size) > 8:
            args = [self.per_lane(argument) for argument in args]
        elif rewritable and (args[0].varying or args[-1].varying):
            if op in LINEAR and result in (I32, I64) and (linear := self.linear(op, args, shape, result)):
                return linear
            if op in _DIVISIONS and (divisor := args[1].constant) and divisor.bit_count() == 1:
                return self.divided(op, args[0], divisor.bit_length() - 1, shape) or self.plain(
                    op, args, shape
                )
        return self.operated(op, args, shape, result)

    def operated(self, op: str, args: Sequence[Node], shape: Shape, result: Shape) -> Node:
        cheap = shape.kind == result.kind == "int"
        return self.pure(Opcode.COMPUTE, args, result.size, Operation(op, shape, result), cheap)

    def plain(self, op: str, args: Sequence[Node], shape: Shape, result: Shape | None = None) -> Node:
        result = result or shape
        if folded := fold(op, args, shape, result):
            return self.constant(folded.bits, folded.size) if folded.op is Opcode.CONST else folded
        return self.operated(op, args, shape, result)

    def split(self, value: Node) -> tuple[Node, Node]:
        """Its per-lane part and its uniform part. Either may be the constant 0."""
        if not value.varying:
            return self.constant(0, value.size), value
        if value.computes == "add" and value.operation.shape == raw(value.size) and not value.args[1].varying:
            return value.args[0], value.args[1]
        return value, self.constant(0, value.size)

    def linear(self, op: str, args: Sequence[Node], shape: Shape, result: Shape) -> Node | None:
        if op == "mul" and not args[0].varying:
            args = args[::-1]
        if op in ("mul", "shl") and args[1].varying:
            return None
        if op == "trunc" and (narrow := self.narrowed(args[0])):
            return narrow
        lanes, uniform = self.split(args[0])
        others = [self.split(arg) if op in ("add", "sub") else (arg, arg) for arg in args[1:]]
        if op == "shl" and (amount := args[1].constant) is not None:
            op, others = "mul", [(self.constant(1 << amount % shape.bits, shape.size),) * 2]
        uniform = self.compute(op, [uniform, *(other[1] for other in others)], shape, result)
        lanes = self.plain(op, [lanes, *(other[0] for other in others)], shape, result)
        if lanes.op is Opcode.CONST:
            return uniform
        return self.plain("add", [lanes, uniform], result)

    def narrowed(self, value: Node, depth: int = DEEPEST // 2) -> Node | None:
        """The low half of a sum of widened values, from those values."""
        if not value.varying:
            return self.compute("trunc", [value], I64, I32)
        if value.payload in WIDENINGS:
            return value.args[0]
        name = value.computes
        if (
            name not in ("add", "sub", "mul")
            or value.operation.shape != I64
            or not depth
            or value.block is self.prologue
        ):
            return None
        halves = [half for each in value.args if (half := self.narrowed(each, depth - 1))]
        return self.compute(name, halves, I32) if len(halves) == 2 else None

    def divided(self, op: str, value: Node, power: int, shape: Shape) -> Node | None:
        """Division by 2**power as shifts, since hosts divide 64-bit lanes one at a time."""

        def by(name: str, operand: Node, number: int) -> Node:
            return self.compute(name, [operand, self.constant(number, shape.size)], shape)

        if op in ("udiv", "urem"):
            return by("lshr", value, power) if op == "udiv" else by("and", value, (1 << power) - 1)
        if power == shape.bits - 1:
            return None
        biased = self.plain(
            "add", [value, by("and", by("ashr", value, shape.bits - 1), (1 << power) - 1)], shape
        )
        if op == "sdiv":
            return by("ashr", biased, power)
        return self.plain("sub", [value, by("and", biased, -1 << power)], shape)
