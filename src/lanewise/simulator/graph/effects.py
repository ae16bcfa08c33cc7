"""What a node does besides giving a value: accesses to memory, and the events that checks listen for."""

from __future__ import annotations

from enum import Enum, IntEnum, auto
from typing import NamedTuple

from lanewise.simulator.meaning import Shape
from lanewise.simulator.state import Counter, Intent, Sink, Space


class Scope(IntEnum):
    """Whom an atomic or a fence reaches. A launch has one device, so the system is no wider than that."""

    LANE = 0
    WAVE = auto()
    WORKGROUP = auto()
    DEVICE = auto()


class Ordering(NamedTuple):
    """What an atomic or a fence orders. An atomic that neither acquires nor releases is a relaxed one."""

    scope: Scope = Scope.DEVICE
    acquires: bool = False
    releases: bool = False
    spaces: tuple[Space, ...] = (Space.GLOBAL, Space.LDS)


class BoundsRule(Enum):
    """How a chip decides whether a buffer access is in range."""

    START = auto()  # by where it starts, leaving out the scalar offset; sources disagree on this one
    SELECTED = auto()  # as the descriptor's flags say
    END = auto()  # by where it ends


class Update(NamedTuple):
    """What an atomic read-modify-write computes."""

    name: str  # as in llvm.atomicrmw, or "cmpxchg"
    shape: Shape
    is_used: bool = False  # its result
    flushes_inputs: bool = False
    flushes_result: bool = False


class Access(NamedTuple):
    """Its node's arguments are the address, the values to store, the mask, and then for a buffer the base,
    number of records, flags and scalar offset. A buffer's address is an offset.

    Simplifying splits the address in three: its footprint, its per-lane part and its uniform part.
    """

    size: int
    bits: int
    space: Space
    """Where it goes. For a 64-bit address this is only the likeliest."""
    intent: Intent
    mask: int = 0
    """How many elements have a flag each."""
    buffer: BoundsRule | None = None
    update: Update | None = None
    counters: tuple[Counter, ...] = ()
    """The waits that can cover a load to LDS."""
    ordering: Ordering = Ordering()
    """Only for an atomic. A volatile access counts as a relaxed one."""
    alignment: int = 1
    """What the kernel promises, or the instruction needs, of each lane's address."""
    is_steady: bool = False
    """The per-lane part of its address stays the same throughout a launch."""
    traits: int = 0
    """What checks have found out about it, for their hooks."""
    may_be_widened: bool = False
    """Machine code may have made a narrow access one of a whole word, so its array may end within its last."""
    stands_for_pointer: bool = False
    """Its buffer has no real bounds, and lanes are switched off by an offset of 2^31. A higher one is a bug."""

    @property
    def spaces(self) -> int:
        """A mask of the spaces that it may reach."""
        reachable = [self.space] if self.bits == 32 and not self.buffer else list(Space)
        return sum(1 << space for space in reachable)

    @property
    def values(self) -> int:
        return 2 if self.update and self.update.name == "cmpxchg" else int(self.writes)

    @property
    def writes(self) -> bool:
        return Intent.WRITE in self.intent

    @property
    def has_result(self) -> bool:
        return bool(self.update) or not self.writes


class Moment(Enum):
    """The kinds of event, each with its node's arguments.

    Simplifying turns a flag into a uniform mask of lanes, and splits an index into its per-lane and uniform parts.
    """

    FAILURE = auto()  # a fault that its site words; in the lanes where a flag is set
    UNDEFINED = auto()  # a source of `kind` gives undefined data, in the lanes where a flag is set
    INDICES = auto()  # an i64 index for each dimension of an array, and then each dimension's size
    WHOLE_WAVE = auto()  # the instruction that its site names needs all lanes
    ALL_ACTIVE = auto()  # the kernel has promised that all of the wave's lanes are here
    ALIGNED = auto()  # an address, and a uniform i64 that the kernel has promised it is a multiple of
    SCALING = (
        auto()
    )  # an index, the limit below which its offset is sure to fit, and what a check needs besides
    UNIFORM = auto()  # a value that the instruction named by its site takes from one lane for all
    USE = auto()  # a value that reaches `sink`, in the lanes of a uniform i64
    FENCE = auto()  # as `ordering` says
    ISSUE = auto()  # a uniform i64 of instructions that `counter` counts
    WAIT = auto()  # until only a uniform i64 of them are outstanding
    NEED = auto()  # the wave uses a load that `counter` counts, from before its last barrier
    BARRIER = auto()  # the wave is about to wait at any barrier
    SIGNAL = auto()  # it has signalled the workgroup's split barrier
    AWAIT = auto()  # it is about to wait for that one
    NAMED_SIGNAL = auto()  # it signals the named barrier at a uniform i64 address, or leaves its own
    NAMED_PASS = auto()  # the named barrier that it has joined has let it go on


class Event(NamedTuple):
    """Something that changes no value. Front ends state all events, and those that no check hears are dropped."""

    moment: Moment
    ordering: Ordering = Ordering()
    counter: Counter = Counter.MEMORY
    sink: Sink = Sink.STORE
    kind: str = ""
