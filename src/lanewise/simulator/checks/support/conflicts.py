"""Two accesses to the same bytes: as generated code meets them, and as a fault words them."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from lanewise.ir.diagnostics import Location
from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Scene
from lanewise.simulator.checks.support.touch import QUEUE_SHIFT, SCOPE_SHIFT, Trait
from lanewise.simulator.emitter import Val
from lanewise.simulator.state import Number, Record, Space, Word

LINE_SHIFT = 6
LINE = 1 << LINE_SHIFT
UNKNOWN_PATTERN, SEVERAL_LANES, LAST_SITE = 2, 0xFFFF, 0xFFFF
# Among an entry's traits.
STALE = 1 << 6  # a store whose value has been overwritten
MERGED = 1 << 7  # it stands for several workgroups: ones that have ended, or that are `Forgotten`
VARIED = 1 << 13  # a store that also stands for its wave's earlier ones, of other values


class Entry(Record[Number]):
    """Some bytes of a line of memory, and who accessed them."""

    bytes = Word()
    next = Word(4)  # the line's next entry, by its number in the pool
    tick = Word(4)  # counted from its workgroup's start
    group = Word(4)
    context = Word(2)
    wave = Word(1)
    log_size = Word(1)  # of each lane's access, rounded up
    site = Word(2)
    traits = Word(2)
    pattern = Word(2)
    first = Word(2)  # lane 0's offset; where all lanes have one address, the only lane that is on

    def set_together(self: Entry[Val], **fields: Val) -> None:
        """The last 16 bytes in one store, since loading them at once just after several would stall."""
        f, start = self.address.f, self.FIELDS["group"].offset
        words = [f.const("i64", 0)] * 2
        for name, value in fields.items():
            word, byte = divmod(self.FIELDS[name].offset - start, 8)
            words[word] |= value.to(f"i{8 * self.FIELDS[name].size}").to("i64") << 8 * byte
        (self.address + start).store(words[0].splat(2).insert(1, words[1]))

    @property
    def scope(self) -> Number:
        return self.traits >> SCOPE_SHIFT & 3

    @property
    def queue(self) -> Number:
        return self.traits >> QUEUE_SHIFT & 7


class Meeting(NamedTuple):
    """An access finds an earlier one in its line, and at least one of them writes."""

    earlier: Entry[Val]
    now: Entry[Val]
    shared: Val
    """The mask of the bytes that both access."""
    changed: Val
    """Those, less the ones that both store the same value to."""
    racing: Val
    """Those, less the ones that atomics or identical stores make harmless."""
    is_same_wave: Val
    is_ordered: Val
    """By the wave's own order, or by a barrier."""
    is_in_flight: Val
    """The earlier is a load to LDS that no wait has covered."""
    is_unfenced: Val
    """The earlier is the wave's own, and no fence, wait or barrier has followed it."""


class Party(NamedTuple):
    action: str
    is_atomic: bool
    location: Location
    workgroup: tuple[int, int, int] | None
    wave: int

    @classmethod
    def of(cls, entry: Entry[int], scene: Scene) -> Party:
        traits = entry.traits
        action = "atomic" if traits & Trait.UPDATE else "store" if traits & Trait.WRITE else "load"
        location = scene.plan.site(entry.site if entry.site < LAST_SITE else 0).location
        workgroup = None if traits & MERGED else scene.workgroup(entry.group)
        return cls(action, bool(traits & Trait.ATOMIC), location, workgroup, entry.wave)


class Conflict(NamedTuple):
    earlier: Party
    now: Party
    byte: str
    passed_barrier: bool
    """A barrier lies between the two, but the earlier was not complete by then."""

    def between_lanes(self, what: str, more_help: str = "") -> Account:
        message = f"{what} between lanes on {self.byte}: lanes of this one store write different values to it"
        return Account(message, f"let one lane store, or use an atomic{more_help}")


class Race(Check):
    """A check on pairs of accesses. All such checks share one history, which asks each for its verdict."""

    space: ClassVar[Space | None] = None
    """The only one that it looks at, if not both."""
    can_be_ordered: ClassVar[bool] = True
    """Atomics that release and acquire may yet show that what it finds is no race."""

    def judge(self, meeting: Meeting) -> Val:
        """The mask of the bytes on which the two conflict."""
        raise NotImplementedError

    @classmethod
    def word(cls, conflict: Conflict) -> Account:
        raise NotImplementedError
