"""Rebuilds a kernel so that as little as possible is done per lane, and as seldom as possible.

Integers are kept as a per-lane part plus a uniform part, and each pure node goes to the earliest block that
has its operands. The per-lane part of an address then usually depends only on thread ids. It is computed
once per launch, in the prologue, and a loop is left with scalar additions.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from lanewise.simulator.graph import moves
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.folding import fold
from lanewise.simulator.graph.footprints import FOOTPRINT, LOWEST, SPAN, WIDEST_SPAN, measure
from lanewise.simulator.graph.nodes import (
    I1,
    I8,
    I32,
    I64,
    SCALAR_SIZES,
    Block,
    Call,
    Graph,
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
from lanewise.simulator.state import Sink

_LINEAR = ("add", "sub", "mul", "shl", "trunc")
_DIVISIONS = ("udiv", "urem", "sdiv", "srem")
_MOST_RUNS = 32
# The predicate, whether the operands change places, and whether the result is negated.
_AS_LESS_THAN = {
    f"icmp.{sign}{name}": (f"{sign}lt", name in ("gt", "le"), name in ("ge", "le"))
    for sign in "su"
    for name in ("lt", "gt", "ge", "le")
}


def simplify(graph: Graph) -> None:
    _Simplifier(graph.blocks).run()


class _Simplifier:
    def __init__(self, blocks: list[Block]) -> None:
        self.blocks, self.prologue, self.block = blocks, blocks[0], blocks[0]
        self.rebuilt: dict[Node, Node] = {}
        self.known: dict[Hashable, Node] = {}
        self.has_set_exec = False

    def run(self) -> None:
        for block in self.blocks:
            self.block, nodes, block.nodes = block, block.nodes, []
            self.rebuilt.update(zip(block.phis, block.phis))
            for node in nodes:
                self.rebuilt[node] = self.rebuild(node, [self.value(argument) for argument in node.args])
            self.finish(block)

    def value(self, old: Node) -> Node:
        return self.constant(old.bits, old.size) if old.op is Opcode.CONST else self.rebuilt[old]

    def finish(self, block: Block) -> None:
        for edge in block.edges:
            for phi in edge.target.phis:
                value = self.value(phi.args[edge.position])
                phi.args[edge.position] = self.per_lane(value) if phi.varying else value
        block.condition = condition = block.condition and self.value(block.condition)
        if condition and condition.varying:
            if not block.is_silent:
                self.use(condition, Sink.BRANCH, block.site)
            block.lanes_taken = self.lanes_where(condition)

    def lanes_where(self, condition: Node) -> Node:
        """A flag of each lane as one mask."""
        if not condition.varying:
            return self.compute("sext", [condition], I1, I64)
        name = condition.computes
        if name in ("and", "or") and condition.operation.shape == I1:
            return self.compute(name, [self.lanes_where(flag) for flag in condition.args], I64)
        if name in _AS_LESS_THAN and condition.operation.shape in (I32, I64) and not condition.tainted:
            less, swapped, negated = _AS_LESS_THAN[name]
            if mask := self.lanes_below(less, *(condition.args[::-1] if swapped else condition.args)):
                return self.compute("xor", [mask, self.constant(-negated, 8)], I64)
        mask = self.call(Call(Helper(moves.lanes_where), (I8,), (I64,)), [condition])
        return self.pure(Opcode.FIRST, [mask], 8, 0)

    def lanes_below(self, less: str, value: Node, limit: Node) -> Node | None:
        """Most guards hold for the whole wave, which a scalar test can tell."""
        inside = self.all_below(less, value, limit)
        if inside.op is Opcode.CONST:
            return None
        helper, shapes = Helper(moves.lanes_below, (less,)), (raw(value.size),) * 3
        call = Call(helper, shapes, (I64,), scalars=(1, 2), guarded=True)
        mask = self.pure(Opcode.FIRST, [self.call(call, [*self.split(value), limit, inside])], 8, 0)
        return self.compute("select", [inside, self.constant(-1, 8), mask], I64)

    def all_below(self, less: str, value: Node, limit: Node) -> Node:
        """A uniform flag that is set only if every lane is. It needs the lanes' spread to be known ahead."""
        (lanes, low), shape = self.split(value), raw(value.size)
        if limit.varying or not self.is_rarer(lanes.home):
            return self.constant(0, 1)
        if not lanes.varying:
            return self.compute(f"icmp.{less}", [low, limit], shape, I1)
        footprint = self.footprint(lanes)
        low = self.compute("add", [low, self.pure(Opcode.FIRST, [footprint], value.size, LOWEST)], shape)
        room = self.compute("sub", [limit, low], shape)
        room = self.compute("umin", [room, self.constant(WIDEST_SPAN, value.size)], shape)
        room = room if shape == I64 else self.compute("zext", [room], shape, I64)
        fits = self.compute("icmp.ult", [self.pure(Opcode.FIRST, [footprint], 8, SPAN), room], I64, I1)
        return self.compute("and", [self.compute(f"icmp.{less}", [low, limit], shape, I1), fits], I1)

    def rebuild(self, node: Node, args: list[Node]) -> Node:
        match node.op:
            case Opcode.COMPUTE:
                name, shape, result = node.operation
                return self.compute(name, args, shape, result)
            case Opcode.CALL:
                return self.call(node.call, args, node.site)
            case Opcode.ASSEMBLE:
                return self.assembled([(source, at, size) for source, (at, size) in zip(args, node.runs)])
            case Opcode.ACCESS:
                return self.access(node, args)
            case Opcode.EVENT:
                return self.event(node, args)
            case Opcode.KEEP:
                return self.keep(node, args[0])
            case Opcode.STATE | Opcode.LANES:
                return self.once(Node(node.op, (), node.size, node.payload), node.home)
            case Opcode.FIRST:
                return self.pure(node.op, args, node.size, node.payload)
            case Opcode.LANES_WHERE:
                within = self.uniform(args[1], node.site)
                self.use(args[0], Sink.BRANCH, node.site, within)
                return self.compute("and", [self.lanes_where(args[0]), within], I64)
            case Opcode.SET_EXEC:
                self.has_set_exec = args[0].op is not Opcode.LANES
                return self.here(Node(node.op, [self.uniform(args[0], node.site)], 0))
        for message in args:
            self.use(message, Sink.PRINT, node.site)
        return self.here(Node(Opcode.PAUSE, [self.per_lane(a) for a in args], 0, node.status, node.site))

    # Placing nodes.

    def here(self, node: Node) -> Node:
        self.classify(node)
        return self.block.add(node)

    def classify(self, node: Node) -> None:
        if node.op not in ALWAYS_UNIFORM:
            node.varying = varies_by_itself(node)
            node.tainted = type(node.payload) is Call and node.payload.taints
            for argument in node.args:
                node.varying |= argument.varying
                node.tainted |= argument.tainted

    def once(self, node: Node, block: Block) -> Node:
        found = self.known.setdefault((node.op, node.payload, node.size, block, *node.args), node)
        if found is node:
            self.classify(node)
            block.add(node)
        return found

    def constant(self, value: int, size: int) -> Node:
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

    def call(self, call: Call, args: Sequence[Node], site: int = 0) -> Node:
        if call.helper.build is moves.choose and args[0].op is Opcode.CONST:
            return args[1 if args[0].bits else 2]
        args = [
            arg if i in call.scalars or i == len(call.operands) else self.per_lane(arg)
            for i, arg in enumerate(args)
        ]
        size = sum(shape.size for shape in call.results)
        at_entry = self.block.index == 1 and all(arg.block is self.prologue for arg in args)
        if call.effect or (call.pinned and (self.has_set_exec or not at_entry)):
            return self.here(Node(Opcode.CALL, args, size, call, site))
        return self.pure(Opcode.CALL, args, size, call, cheap=False)

    def keep(self, node: Node, value: Node) -> Node:
        left = [loop for loop in self.block.loops() if loop.depth >= node.loop.depth]
        if not node.loop.holds(value.home) or not any(loop.divergent for loop in left):
            return value
        call = Call(Helper(moves.copy_active), (raw(node.size),), (raw(node.size),), moves=(0,))
        return self.here(Node(Opcode.CALL, [self.per_lane(value)], node.size, call))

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
            if op in _LINEAR and result.bits >= 32 and (linear := self.linear(op, args, shape, result)):
                return linear
            if op in _DIVISIONS and (divisor := args[1].constant) and divisor.bit_count() == 1:
                return self.divided(op, args[0], divisor.bit_length() - 1, shape) or self.plain(
                    op, args, shape
                )
        return self.operated(op, args, shape, result)

    def operated(self, op: str, args: Sequence[Node], shape: Shape, result: Shape) -> Node:
        cheap = shape.kind == result.kind == "int"
        return self.pure(Opcode.COMPUTE, args, result.size, Operation(op, shape, result), cheap)

    def plain(self, op: str, args: Sequence[Node], shape: Shape) -> Node:
        return fold(op, args, shape, shape) or self.operated(op, args, shape, shape)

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
        lanes, uniform = self.split(args[0])
        others = [self.split(arg) if op in ("add", "sub") else (arg, arg) for arg in args[1:]]
        if op == "shl" and (amount := args[1].constant) is not None:
            op, others = "mul", [(self.constant(1 << amount % shape.bits, shape.size),) * 2]
        uniform = self.compute(op, [uniform, *(other[1] for other in others)], shape, result)
        operands = [lanes, *(other[0] for other in others)]
        lanes = fold(op, operands, shape, result) or self.operated(op, operands, shape, result)
        if lanes.op is Opcode.CONST:
            return uniform
        return self.plain("add", [lanes, uniform], result)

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

    # Memory.

    def footprint(self, lanes: Node) -> Node:
        return self.pure(
            Opcode.CALL, [lanes], FOOTPRINT.size, Call(Helper(measure), (raw(lanes.size),), (FOOTPRINT,))
        )

    def access(self, node: Node, args: list[Node]) -> Node:
        access = node.access
        lanes, uniform = self.split(args[0])
        lanes, end = self.per_lane(lanes), 1 + access.values + bool(access.mask)
        args = [self.footprint(lanes), lanes, uniform, *map(self.per_lane, args[1:end]), *args[end:]]
        if args[0].block is self.prologue:
            access = access._replace(is_steady=True)
        result = self.here(Node(Opcode.ACCESS, args, node.size, access, node.site))
        result.tainted = node.tainted
        return result

    # Events.

    def tell(self, event: Event, args: Sequence[Node], site: int, is_well: Node | None = None) -> Node:
        if is_well and is_well.constant == 1:
            return is_well
        args = [*args, is_well] if is_well else args
        return self.here(Node(Opcode.EVENT, args, 0, event._replace(guarded=bool(is_well)), site))

    def event(self, node: Node, args: list[Node]) -> Node:
        event = node.event
        if event.moment is Moment.INDICES:
            return self.indices(node, args)
        if event.moment is Moment.UNIFORM and not args[0].varying:
            return args[0]
        if event.moment is Moment.SCALING:
            index, limit, *others = args
            is_well = self.all_below("ult", index, limit)
            return self.tell(event, [*self.split(index), limit, *others], node.site, is_well)
        if event.moment is Moment.FAILURE:
            self.use(args[0], Sink.BRANCH, node.site)
        if event.moment in (Moment.FAILURE, Moment.UNDEFINED):
            lanes = self.lanes_where(args[0])
            return self.tell(
                event, [lanes], node.site, self.compute("icmp.eq", [lanes, self.constant(0, 8)], I64, I1)
            )
        return self.tell(event, args, node.site)

    def use(self, value: Node, sink: Sink, site: int, within: Node | None = None) -> None:
        if value.tainted:
            self.tell(Event(Moment.USE, sink=sink), [value, within or self.constant(-1, 8)], site)

    def uniform(self, mask: Node, site: int) -> Node:
        """A mask of lanes is held in a slot only so that it can have a shadow."""
        self.use(mask, Sink.BRANCH, site)
        return self.pure(Opcode.FIRST, [mask], mask.size, 0) if mask.varying else mask

    def indices(self, node: Node, args: list[Node]) -> Node:
        """The checks get, for each dimension, the two parts of the index and the size."""
        rank = len(args) // 2
        operands: list[Node] = []
        inside = self.constant(1, 1)
        for index, size in zip(args[:rank], args[rank:]):
            self.use(index, Sink.ADDRESS, node.site)
            operands += *self.split(index), size
            inside = self.compute("and", [inside, self.all_below("ult", index, size)], I1)
        return self.tell(node.event, operands, node.site, inside)
