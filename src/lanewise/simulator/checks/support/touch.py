"""One access of a wave to one allocation, as the checks' hooks get it."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntFlag
from math import gcd
from typing import NamedTuple

from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.graph.effects import Access
from lanewise.simulator.state import InsertionPoint, Intent, Region, Space

SCOPE_SHIFT, QUEUE_SHIFT = 8, 10
_WIDEST_PIECE = 64


class Trait(IntFlag):
    """What is known of an access before it runs. Two bits of scope and three of queue lie between these."""

    WRITE = Intent.WRITE.value
    ATOMIC = Intent.ATOMIC.value
    DEFERRED = Intent.DEFERRED.value
    COPY = Intent.COPY.value
    UPDATE = 1 << 4  # an atomic that reads and writes
    CONSUMED = 1 << 5  # a load whose value is needed before the wave's next store
    CERTAIN = 1 << 14  # a load all of whose bytes are sure to reach a result
    AWAITED = 1 << 16  # a load whose value is needed before the wave's next barrier
    OBSERVES = 1 << 17  # an atomic that tells the wave something
    RETURNS = 1 << 18  # an update whose result is used
    OVERWRITES = 1 << 19  # an update that does not depend on the old value
    STEADY = 1 << 20  # its table of distances stays as it is throughout the launch


def traits_of(access: Access) -> int:
    traits = access.traits | int(access.intent) | access.ordering.scope << SCOPE_SHIFT
    traits |= Trait.STEADY * access.is_steady
    if update := access.update:
        traits |= Trait.UPDATE | Trait.RETURNS * update.is_used | Trait.OVERWRITES * (update.name == "xchg")
    return int(traits)


def has(traits: Val, flags: int) -> Val:
    return (traits & int(flags)).any()


class Piece(NamedTuple):
    """Bytes that lie together: at `offset` in their region, and from `position` on among the wave's values."""

    lane: Val
    offset: Val
    position: Val
    size: int

    @property
    def type(self) -> str:
        return f"i{8 * self.size}" if self.size in (1, 2, 4, 8) else vec("i8", self.size)


class Touch(NamedTuple):
    """Each of `lanes` accesses `size` bytes within the region's bounds. Hooks run before any byte moves."""

    place: InsertionPoint
    space: Space
    writes: bool
    may_be_atomic: bool
    traits: Val
    region: Region[Val]
    lanes: Val
    start: Val
    """An offset in the region. Each lane's distance from it is in `distances`, as an i32."""
    distances: Val
    extent: Val
    """No lane's bytes end further from the start than this."""
    joined: Val
    """Lanes whose bytes follow those of the lane before, in memory and among the values. Both take part."""
    is_dense: Val
    """All lanes are joined."""
    size: Val | int
    stride: Val | int
    """From one lane's value to the next one's, in `data` and in `shadow`."""
    data: Val
    shadow: Val
    """The value's undefined bits, when the mode is tracking."""
    pattern: Val
    """A number for how the address depends on the lane: 0 if not at all, and else an odd one."""
    first: Val
    """The lowest bits of lane 0's offset, whether that lane is on or not."""
    alignment: Val | int
    spacing: Val
    """All the bits that are set in any distance."""

    def offset(self, lane: Val) -> Val:
        return self.start + (self.distances + lane * 4).load("i32").to("i64", signed=True)

    def host(self, piece: Piece) -> Val:
        """Where a piece is in the host's memory."""
        address = self.region.host + piece.offset
        if self.space is Space.PRIVATE:
            return address + (self.place.wave.private + piece.lane * self.place.worker.private_size)
        return address

    def require_aligned(self, alignment: Val | int, kind: str) -> None:
        """The fault's details are the region, the offset and the alignment."""
        f, host = self.place.f, self.region.host.cast("ptrtoint", "i64")
        with (
            f.when(((host + self.start | self.spacing) & alignment - 1).any()),
            f.each_bit(self.lanes) as lane,
            f.when((host + self.offset(lane) & alignment - 1).any()),
        ):
            self.place.fault(kind, lane, self.region.number, self.offset(lane), alignment)

    def each_piece(self, visit: Callable[[Piece], None], joined: bool = True) -> None:
        """Pieces are as wide as is known to fit. With `joined`, one may span several lanes from its own on."""
        f, size, done = self.place.f, self.size, self.place.f.label()
        if isinstance(size, int) and joined and self.space is not Space.PRIVATE:
            step = gcd(32 * size, _WIDEST_PIECE)
            with f.when(self.is_dense):
                with f.loop(self.extent, step) as at:
                    visit(Piece(at // size, self.start + at, at, step))
                f.jump(done)
        with f.each_bit(self.lanes) as lane:
            offset, position = self.offset(lane), lane * self.stride
            if isinstance(size, int) and size <= _WIDEST_PIECE:
                visit(Piece(lane, offset, position, size))
            else:
                step = gcd(size, _WIDEST_PIECE) if isinstance(size, int) else 1
                with f.loop(size, step) as at:
                    visit(Piece(lane, offset + at, position + at, step))
        f.fall_into(done)


class BufferReach(NamedTuple):
    """A buffer access, some of whose lanes may be out of the buffer's range."""

    place: InsertionPoint
    access: Access
    lanes: Val
    starts: Val
    """For each lane, the buffer's address with the scalar offset added."""
    offsets: Val
    doubtful: Val
    """The lanes that are in range by the manual, but not by every reading of the rules."""
