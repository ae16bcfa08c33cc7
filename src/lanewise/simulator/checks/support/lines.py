"""The history of a line of memory: a list of entries, each a mask of bytes and who accessed them.

An access takes the place of those that it follows and stands for. So most lines have one entry, and a wave's access
costs a few stores.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.simulator.checks.support.conflicts import (
    LINE,
    LINE_SHIFT,
    Entry,
)
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.state import Address, Inline, Number, Record, Region, Word, lowest_bit

LOCKED = 1 << 31  # in the `next` of a line's first entry
POOL_BATCH = 64


class Pool(Record[Number]):
    """Where the entries of a space are."""

    heads = Address()  # the first of each line
    covered = Address()  # in LDS, for each line, a mask with all the bytes that its entries have
    entries = Address()
    taken = Address()  # of the count of entries that contexts have taken, a batch at a time
    size = Word()
    next, end = Word(), Word()  # this context's batch
    line_tag = Word()  # `IN_LDS`, or 0
    is_shared = Word()  # between threads
    may_merge = Word()  # entries of different times, as no wave can have released anything between them
    is_exhaustive = Word()  # No question is left out because one like it has been asked.
    tells_evictions = Word()
    asked = Inline(Entry.SIZE)
    asked_by = Word()
    may_repeat = Word()  # The store that was last entered may have lanes that share an address.


class Visit(Record[Number]):
    """An access, as it is entered. A run of lanes whose bytes follow each other counts as its first lane."""

    entry = Inline(Entry.SIZE)
    pool = Address()
    region = Address()
    origin = Word()  # where the region starts among the lines
    start = Word()
    extent = Word()
    distances = Address()
    lanes = Word()
    joined = Word()  # as in `Touch`
    size = Word()
    since = Word()  # the tick of its wave's last fence
    data = Address()
    stride = Word()

    def spans(self: Visit[Val]) -> Spans:
        return Spans(self.origin + self.start, self.distances, self.joined >> 1, self.size)


class Spans(NamedTuple):
    """Where a visit's runs are among the lines. Its fields are loaded once, for a loop over the lanes."""

    start: Val
    distances: Val
    followers: Val
    size: Val

    def offset(self, lane: Val) -> Val:
        return self.start + (self.distances + lane * 4).load("i32").to("i64", signed=True)

    def length(self, lane: Val) -> Val:
        return (lowest_bit(~(self.followers >> lane)) + 1) * self.size


def bits_between(low: Val, high: Val) -> Val:
    """The mask of the bytes from `low` up to `high`, which are not the same."""
    return low.f.const("i64", -1) >> (LINE - (high - low)) << low


def overwrite(entry: Entry[Val], now: Entry[Val], bytes: Val) -> None:
    """All but its link."""
    entry.bytes, entry.tick = bytes, now.tick
    entry.address_of("group").store(now.address_of("group").load(vec("i64", 2)))


def actor_of(entry: Entry[Val]) -> Val:
    """Its workgroup, context and wave as one number."""
    return entry.address_of("group").load("i64") << 8


def copy_part(target: Val, source: Val, size: Val) -> None:
    with target.f.when(size.cmp("eq", LINE)):
        target.f.copy(target, source, LINE)
    with target.f.when(size.cmp("ne", LINE)):
        target.f.copy(target, source, size)


@contextmanager
def lane_parts(visit: Visit[Val], line: Val, lanes: Val) -> Iterator[tuple[Val, Val, Val, Val]]:
    """For each lane's bytes in a line: where they are in memory, in its value and in the line, and how many."""
    f, spans = line.f, visit.spans()
    with f.each_bit(lanes) as lane:
        offset, first = spans.offset(lane), line << LINE_SHIFT
        low, high = f.math("umax", offset, first), f.math("umin", offset + spans.length(lane), first + LINE)
        memory = Region(visit.region).host + (low - visit.origin)
        yield memory, visit.data + (lane * visit.stride + low - offset), low - first, high - low


def changed_bytes(f: Function, visit_at: Val, line: Val, lanes: Val) -> Val:
    """The bytes of a line that a store changes."""
    found, old, type = f.variable(f.const("i64", 0)), f.scratch(LINE), vec("i8", LINE)
    with lane_parts(Visit(visit_at), line, lanes) as (memory, data, low, size):
        copy_part(old, memory, size)
        differing = f.emit(type, f"freeze {old.load(type)}").cmp("ne", data.load(type)).bitcast("i64")
        found.set(found.get() | differing << low & bits_between(low, low + size))
    return found.get()
