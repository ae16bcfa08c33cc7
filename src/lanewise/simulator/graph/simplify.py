"""Rebuilds a kernel's blocks, with scalar tests in place of per-lane work on branches, addresses and indices."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.simulator.graph import moves
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.footprints import FOOTPRINT
from lanewise.simulator.graph.guesses import Guesser
from lanewise.simulator.graph.nodes import I1, I8, I64, Block, Call, Graph, Node, Opcode, raw
from lanewise.simulator.graph.rebuilding import Rebuilder, classified, measuring
from lanewise.simulator.meaning import Helper
from lanewise.simulator.state import Sink

_LANES_WHERE = Call(Helper(moves.lanes_where), (I8,), (I64,))


def simplify(graph: Graph) -> None:
    _Simplifier(graph.blocks).run()


class _Simplifier(Rebuilder):
    def __init__(self, blocks: list[Block]) -> None:
        super().__init__(blocks[0])
        self.blocks, self.has_set_exec = blocks, False
        self.rebuilt: dict[Node, Node] = {}

    def run(self) -> None:
        for block in self.blocks:
            self.block, nodes, block.nodes = block, block.nodes, []
            self.guesser = Guesser(self)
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
        guess = None if self.is_rarer(condition.home) else self.guesser.of(condition)
        if not (guess and guess.is_uniform):
            return self.pure(Opcode.FIRST, [self.call(_LANES_WHERE, [condition])], 8, 0)
        copies: dict[Node, Node] = {}
        mask = classified(Node(Opcode.CALL, [self.guesser.afresh(condition, copies)], 8, _LANES_WHERE))
        self.unless(guess.holds, [*copies.values(), mask])
        masks = self.compute("sext", [guess.uniform], I1, I64), self.pure(Opcode.FIRST, [mask], 8, 0)
        return self.compute("select", [guess.holds, *masks], I64)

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

    def call(self, call: Call, args: Sequence[Node], site: int = 0) -> Node:
        if call.helper.build is moves.choose and args[0].op is Opcode.CONST:
            return args[1 if args[0].bits else 2]
        args = [arg if i in call.scalars else self.per_lane(arg) for i, arg in enumerate(args)]
        size = sum(shape.size for shape in call.results)
        at_entry = self.block.index == 1 and all(arg.block is self.prologue for arg in args)
        if call.effect or (call.pinned and (self.has_set_exec or not at_entry)):
            return self.here(Node(Opcode.CALL, args, size, call, site))
        return self.pure(Opcode.CALL, args, size, call, cheap=False)

    def keep(self, node: Node, value: Node) -> Node:
        left = [loop for loop in self.block.loops() if loop.depth >= node.loop.depth]
        if not node.loop.holds(value.home) or not any(loop.divergent for loop in left):
            return value
        call = Call(Helper(moves.copy_active), (raw(node.size),), (raw(node.size),), pinned=True, moves=(0,))
        return self.here(Node(Opcode.CALL, [self.per_lane(value)], node.size, call))

    # Memory.

    def access(self, node: Node, args: list[Node]) -> Node:
        access, end = node.access, 1 + node.access.values
        address = self.address(args[0])
        masks = [self.mask(args[end])] if access.mask else []
        args = [*address, *map(self.per_lane, args[1:end]), *masks, *args[end + len(masks) :]]
        if args[0].block is self.prologue:
            access = access._replace(is_steady=True)
        result = self.here(Node(Opcode.ACCESS, args, node.size, access, node.site))
        result.tainted = node.tainted
        return result

    def address(self, value: Node) -> tuple[Node, Node, Node]:
        """Its footprint, its per-lane part and its uniform part."""
        lanes, uniform = self.split(value)
        guess = None if self.is_rarer(lanes.home) else self.guesser.of(value)
        if not guess or guess.holds.op is Opcode.CONST or not self.is_rarer(guess.lanes.home):
            return self.footprint(lanes := self.per_lane(lanes)), lanes, uniform
        copies: dict[Node, Node] = {}
        guessed, lanes = self.per_lane(guess.lanes), self.guesser.afresh(lanes, copies)
        footprint = classified(Node(Opcode.CALL, [lanes], FOOTPRINT.size, measuring(lanes)))
        self.unless(guess.holds, [*copies.values(), footprint])
        return (
            self.either(guess.holds, self.footprint(guessed), footprint),
            self.either(guess.holds, guessed, lanes),
            self.compute("select", [guess.holds, guess.uniform, uniform], raw(value.size)),
        )

    def mask(self, flag: Node) -> Node:
        is_open = flag.size == 1 and flag.varying and not self.is_rarer(flag.home)
        guess = self.guesser.of(flag) if is_open else None
        if not (guess and guess.is_uniform):
            return self.per_lane(flag)
        copies: dict[Node, Node] = {}
        is_set, flag = self.guesser.all_of(guess.holds, guess.uniform), self.guesser.afresh(flag, copies)
        self.unless(is_set, list(copies.values()))
        return self.either(is_set, self.per_lane(self.constant(1, 1)), flag)

    def either(self, flag: Node, usual: Node, otherwise: Node) -> Node:
        if flag.op is Opcode.CONST:
            return usual if flag.bits else otherwise
        return self.here(Node(Opcode.EITHER, [flag, usual, otherwise], usual.size))

    # Events.

    def tell(self, event: Event, args: Sequence[Node], site: int, is_well: Node | None = None) -> Node:
        """With `is_well` set, there is nothing to tell."""
        copies: dict[Node, Node] = {}
        if is_well and is_well.op is not Opcode.CONST:
            args = [self.guesser.afresh(each, copies) for each in args]
        node = classified(Node(Opcode.EVENT, args, 0, event, site))
        self.unless(is_well or self.constant(0, 1), [*copies.values(), node])
        return node

    def event(self, node: Node, args: list[Node]) -> Node:
        event = node.event
        if event.moment is Moment.INDICES:
            return self.indices(node, args)
        if event.moment is Moment.UNIFORM and not args[0].varying:
            return args[0]
        if event.moment is Moment.SCALING:
            index, limit, *others = args
            is_well = self.guesser.all_below(index, limit)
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
            inside = self.compute("and", [inside, self.guesser.all_below(index, size)], I1)
        return self.tell(node.event, operands, node.site, inside)
