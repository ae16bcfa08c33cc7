"""The simulator's own form of a kernel: one function, whose values are untyped bytes per lane."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import IntEnum, auto
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from lanewise.hardware.chips import Chip
from lanewise.simulator.graph.effects import Access, Event
from lanewise.simulator.meaning import Helper, Shape
from lanewise.simulator.state import Status

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
SCALAR_SIZES = (1, 2, 4, 8)
I1, I8, I32, I64 = (Shape("int", bits) for bits in (1, 8, 32, 64))
_MOST_RUNS_SEEN_THROUGH = 64  # Or filling a long vector element by element would take quadratic time.


@lru_cache(maxsize=1024)
def raw(size: int) -> Shape:
    """A shape for bytes whose meaning does not matter."""
    unit = min(size & -size, 8)
    return Shape("int", 8 * unit, size // unit)


class Opcode(IntEnum):
    """What a node does, and in backquotes the name of its payload."""

    CONST = auto()  # `bits`
    STATE = auto()  # reads the worker at `offset`: an argument, a size, or the workgroup's id
    LANES = auto()  # the mask of the lanes that the wave has, as a uniform i64
    PHI = auto()  # one argument for each of its block's `incoming` edges
    KEEP = auto()  # its argument as it was when each lane left `loop`
    COMPUTE = auto()  # `operation`, on each element
    ASSEMBLE = auto()  # joins `runs`, one from each argument
    FIRST = auto()  # the bytes at `offset` in its argument's slot, as a uniform value
    LANES_WHERE = auto()  # those lanes of a uniform i64, its second argument, in which its first is set
    CALL = auto()  # runs the helper of `call`
    ACCESS = auto()  # reads or writes memory as `access` says
    EVENT = auto()  # tells the checks of `event`
    DOUBT = (
        auto()
    )  # a false flag that is undefined where its argument is set, for the source that `event` names
    UNLESS = auto()  # when its uniform flag is set, skips the per-lane nodes up to the next REJOIN
    REJOIN = auto()
    EITHER = (
        auto()
    )  # for an access, the slot of its second argument if its uniform flag is set, else its third's
    SET_EXEC = auto()  # until the block ends, only the lanes of its uniform i64 are on
    PAUSE = auto()  # leaves the kernel with `status`, to be resumed later


class Operation(NamedTuple):
    """One of `instructions.elementwise`, or "disjoint": an `or` of values that share no bits, so also their sum."""

    name: str
    shape: Shape
    result: Shape


class Call(NamedTuple):
    """A helper, and what the simulator may do around it."""

    helper: Helper
    operands: tuple[Shape, ...] = ()
    results: tuple[Shape, ...] = ()
    scalars: tuple[int, ...] = ()
    """The operands that it also takes as uniform values, which it sees as slots of one lane."""
    pinned: bool = False
    """It reads other lanes or the exec mask, so it must run exactly where it stands."""
    effect: bool = False
    moves: tuple[int, ...] = ()
    """It only moves the bits of these operands, so it can move their shadows too."""
    shadow: Helper | None = None
    """Gives the results' shadows. Without it or `moves`, an undefined bit spreads to all of its lane's results."""
    in_place: int | None = None
    """The operand that may share its slot with the result."""
    taints: bool = False
    """Its `shadow` may be set even where those of its operands are not."""
    takes_mode: bool = False
    """Its last parameter is the `Mode`. When tracking it gets shadows, and its result's as a second result."""
    weight: int = 2
    """Roughly the nanoseconds that it takes, which bounds the time between two looks at the clock."""


def effect(build: Callable[..., None], *static: Hashable, scalars: int = 0) -> Call:
    """A call of a helper that has no result, and takes only this many uniform i64."""
    return Call(Helper(build, static), (I64,) * scalars, scalars=tuple(range(scalars)), effect=True)


class Loop:
    """The blocks from `header` to `last`, which are consecutive once ordered."""

    def __init__(self, header: Block) -> None:
        self.header = self.last = header
        self.parent: Loop | None = None
        self.depth = 1
        self.divergent = False  # Lanes may leave it in different iterations.
        self.polls = False  # It may wait for another wave, and so must let that run.

    def holds(self, block: Block) -> bool:
        return self.header.index <= block.index <= self.last.index


class Runs(tuple[tuple[int, int], ...]):
    """Bytes to join, each run as its offset and its length."""


Payload: TypeAlias = int | Loop | Operation | Runs | Call | Access | Event | Status | None
_EFFECTS = frozenset(
    (Opcode.ACCESS, Opcode.EVENT, Opcode.UNLESS, Opcode.REJOIN, Opcode.SET_EXEC, Opcode.PAUSE)
)


class _Field(Protocol[T_co]):
    def __get__(self, node: Node, owner: type[Node], /) -> T_co: ...


def _payload_as(kind: type[T]) -> _Field[T]:
    """A node's payload, where the reader knows its type from the opcode."""
    return property(attrgetter("payload"))


class Node:
    __slots__ = ("op", "args", "size", "payload", "site", "block", "varying", "tainted", "poison")

    bits = offset = _payload_as(int)
    loop = _payload_as(Loop)
    operation = _payload_as(Operation)
    runs = _payload_as(Runs)
    call = _payload_as(Call)
    access = _payload_as(Access)
    event = _payload_as(Event)
    status = _payload_as(Status)

    def __init__(
        self, op: Opcode, args: Sequence[Node], size: int, payload: Payload = None, site: int = 0
    ) -> None:
        self.op, self.args, self.size, self.payload, self.site = op, list(args), size, payload, site
        self.block: Block | None = None
        self.varying = False
        self.tainted = False  # It may hold bits that the chip does not define.
        self.poison = 0  # Of a constant, the bits that are zero only because they had to be something.

    @property
    def home(self) -> Block:
        """Its block, where it is known to have one. Constants need not."""
        assert self.block
        return self.block

    @property
    def constant(self) -> int | None:
        return self.bits if self.op is Opcode.CONST else None

    @property
    def computes(self) -> str:
        """The name of its operation, if it has one."""
        return self.payload.name if type(self.payload) is Operation else ""

    @property
    def has_effect(self) -> bool:
        return self.op in _EFFECTS or (type(self.payload) is Call and self.payload.effect)


def computed(name: str, args: Sequence[Node], shape: Shape, result: Shape) -> Node:
    return Node(Opcode.COMPUTE, args, result.size, Operation(name, shape, result))


def const(value: int, size: int) -> Node:
    return Node(Opcode.CONST, (), size, value & ((1 << 8 * size) - 1))


def poison(size: int, site: int) -> Node:
    node = Node(Opcode.CONST, (), size, 0, site)
    node.poison = (1 << 8 * size) - 1
    return node


def _constant_part(source: Node, offset: int, length: int) -> Node:
    part = const(source.bits >> 8 * offset, length)
    part.poison, part.site = source.poison >> 8 * offset & (1 << 8 * length) - 1, source.site
    return part


def _joined_constants(low: Node, high: Node) -> Node:
    both = const(low.bits | high.bits << 8 * low.size, low.size + high.size)
    both.poison, both.site = low.poison | high.poison << 8 * low.size, low.site or high.site
    return both


class Edge:
    __slots__ = ("source", "target", "position")

    def __init__(self, source: Block, target: Block) -> None:
        self.source, self.target, self.position = source, target, len(target.incoming)
        source.edges.append(self)
        target.incoming.append(self)


class Block:
    """It ends the lanes that run it, or has one edge, or two of which `condition` picks the first."""

    def __init__(self) -> None:
        self.phis: list[Node] = []
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []
        self.incoming: list[Edge] = []
        self.condition: Node | None = None
        self.lanes_taken: Node | None = None  # for a varying condition, the mask of lanes where it holds
        self.site = 0
        self.index = 0
        self.loop: Loop | None = None
        self.polls = False  # It is a loop that waits for other waves.
        self.is_silent = False  # Its branch only picks values, which are tainted if its condition is.
        self.joins = False  # Lanes of one wave may arrive by different edges.

    def add(self, node: Node) -> Node:
        node.block = self
        (self.phis if node.op is Opcode.PHI else self.nodes).append(node)
        return node

    @property
    def depth(self) -> int:
        return self.loop.depth if self.loop else 0

    def loops(self) -> Iterator[Loop]:
        """The loops around it, innermost first."""
        loop = self.loop
        while loop:
            yield loop
            loop = loop.parent

    def outermost_loop_without(self, other: Block) -> Loop | None:
        found, loop = None, self.loop
        while loop and not loop.holds(other):
            found, loop = loop, loop.parent
        return found


Piece = tuple[Node, int, int]


def assemble(pieces: Sequence[Piece]) -> Node:
    """These (value, offset, length) runs end to end, taken from where their bytes were first made."""
    if len(pieces) == 1 and (whole := pieces[0][0]).size == pieces[0][2] and whole.op is not Opcode.ASSEMBLE:
        return whole
    runs: list[Piece] = []
    for piece in pieces:
        for source, offset, length in _origins(*piece):
            if source.op is Opcode.CONST:
                source, offset = _constant_part(source, offset, length), 0
            last, start, count = runs[-1] if runs else (None, 0, 0)
            if last is source and start + count == offset:
                runs[-1] = source, start, count + length
            elif last and last.op is source.op is Opcode.CONST:
                runs[-1] = _joined_constants(last, source), 0, count + length
            else:
                runs.append((source, offset, length))
    if len(runs) == 1 and runs[0][2] == runs[0][0].size:
        return runs[0][0]
    size = sum(length for _, _, length in runs)
    return Node(Opcode.ASSEMBLE, [run[0] for run in runs], size, Runs([run[1:] for run in runs]))


def _origins(source: Node, offset: int, length: int) -> Iterator[Piece]:
    if source.op is not Opcode.ASSEMBLE or len(source.args) > _MOST_RUNS_SEEN_THROUGH:
        if length:
            yield source, offset, length
        return
    position = 0
    for inner, (start, count) in zip(source.args, source.runs):
        low, high = max(offset, position), min(offset + length, position + count)
        if low < high:
            yield inner, start + low - position, high - low
        position += count


class Graph:
    """A kernel. Its first block is the prologue, which a wave runs once per launch, and its second the entry."""

    def __init__(self, prologue: Block, chip: Chip) -> None:
        self.blocks = [prologue]  # and all the others, once they are ordered
        self.chip = chip
        # What its front end knows.
        self.has_flat_pointers = False  # A 64-bit address may be in LDS or private memory.
        self.is_compiled = (
            False  # It is machine code: nothing will be reordered, and its waits and issues are all stated.
        )
        # What the passes find.
        self.is_reducible = True  # Each loop has only one entry.
        self.may_poll = False  # A wave may wait for what another workgroup does.
        self.observing: set[Node] = set()  # the atomics whose results it looks at
        self.observes = False  # Those, or named barriers, may put accesses in order.
        self.stored_loads: set[Node] = set()
        self.has_undefined = False  # It may meet undefined data other than by a race.
        self.roles: dict[tuple[int, ...], int] = {}

    def nodes(self) -> list[Node]:
        return [node for block in self.blocks for nodes in (block.phis, block.nodes) for node in nodes]

    def accesses(self) -> list[Node]:
        return [node for block in self.blocks for node in block.nodes if type(node.payload) is Access]

    def replace_each(self, replace: Callable[[Node], Sequence[Node]]) -> None:
        """Put any number of nodes in the place of each one, phis aside."""
        for block in self.blocks:
            nodes, block.nodes = block.nodes, []
            for node in nodes:
                for each in replace(node):
                    block.add(each)


def remove_dead_nodes(graph: Graph) -> None:
    work = [node for block in graph.blocks for node in block.nodes if node.has_effect]
    work += [root for block in graph.blocks if (root := block.lanes_taken or block.condition)]
    live = set(work)
    while work:
        for argument in work.pop().args:
            if argument not in live:
                live.add(argument)
                work.append(argument)
    for block in graph.blocks:
        block.phis = [node for node in block.phis if node in live]
        block.nodes = [node for node in block.nodes if node in live]
