"""Counts what memory accesses cost, under two stated models. They are counts, never times."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.hardware.chips import BANK_BYTES, WIDEST_ACCESS
from lanewise.ir.diagnostics import Location
from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.graph.addresses import find_region
from lanewise.simulator.launch.workspace import WorkgroupContext
from lanewise.simulator.plan import Plan
from lanewise.simulator.state import (
    REGION_SHIFT,
    InsertionPoint,
    Mode,
    Space,
    Tally,
    as_mask,
    lowest_bit,
)

LINE_BYTES = 128
LDS_MODEL = (
    "LDS serves as many consecutive lanes at once as fit its banks; on GCN and CDNA1 to CDNA4, reads of 16 "
    "bytes group them in AMD's own pattern. A group takes one cycle for each "
    "different word that its busiest bank must supply; ideally, one. Wider accesses count in pieces of "
    f"{WIDEST_ACCESS} bytes."
)
GLOBAL_MODEL = (
    f"A wave's access takes one transaction for each {LINE_BYTES}-byte line that it touches, with arrays "
    "aligned to a line; ideally, as many as its different bytes would fill."
)
_MAX_BANKS = _MAX_LANES = 64


class Count(NamedTuple):
    """The totals, over all waves, of one kind of operation at one place in the source."""

    location: Location
    operation: str
    """"load", "store", "atomic", or the name of a matrix instruction."""
    executions: int
    lds_cycles: int
    ideal_lds_cycles: int
    transactions: int
    ideal_transactions: int

    @property
    def is_matrix(self) -> bool:
        return not (self.lds_cycles or self.transactions)


def counts_of(plan: Plan, contexts: list[WorkgroupContext]) -> list[Count]:
    """What the contexts of a finished launch counted, for the sites that ran."""
    counts = []
    for number in range(len(plan.sites)):
        tallies = [context.tally(number) for context in contexts]
        totals = [sum(getattr(tally, field) for tally in tallies) for field in Tally.FIELDS]
        if totals[0]:
            counts.append(Count(*plan.site(number)[:2], *totals))
    return counts


def count(
    place: InsertionPoint, mode: Mode, addresses_at: Val, parts_at: Val, size: Val, unit: Val, writes: Val
) -> None:
    """One access by a wave. For each `unit` of its `size` bytes, a mask has the lanes that touch it."""
    addresses, parts = addresses_at, parts_at
    f, tally = place.f, Tally(place.worker.tallies) + place.site.to("i64")
    some, every = f.variable(f.const("i64", 0)), f.variable(f.const("i64", -1))
    with f.loop(size // unit) as number:
        lanes = (parts + number * 8).load("i64")
        some.set(some.get() | lanes)
        every.set(every.get() & lanes)
    access = _Counted(addresses, parts, size, some.get().cmp("eq", every.get()).select(size, unit), writes)
    regions, left = addresses.load(vec("i64", mode.lanes)) >> REGION_SHIFT[64], f.variable(some.get())
    in_lds, in_global = f.variable(f.const("i64", 0)), f.variable(f.const("i64", 0))
    with f.forever() as done:  # Through a flat pointer, lanes can reach different kinds of memory.
        f.jump_if(~left.get().any(), done)
        address = access.address(lowest_bit(left.get()))
        lanes = as_mask(regions.cmp("eq", address >> REGION_SHIFT[64])) & left.get()
        space = find_region(place, address)[0].space
        for found, wanted in ((in_lds, Space.LDS), (in_global, Space.GLOBAL)):
            found.set(found.get() | space.cmp("eq", wanted).select(lanes, 0))
        left.set(left.get() & ~lanes)
    tally.executions += (in_lds.get() | in_global.get()).any().to("i64")
    with f.when(in_lds.get().any()), f.loop(size, WIDEST_ACCESS) as start:
        _count_cycles(place, mode, tally, access, in_lds.get(), start)
    with f.when(in_global.get().any()):
        _count_lines(tally, access, in_global.get())


class _Counted(NamedTuple):
    addresses: Val
    parts: Val
    size: Val
    unit: Val
    writes: Val

    def address(self, lane: Val) -> Val:
        return (self.addresses + lane * 8).load("i64")

    def lanes(self, part: Val) -> Val:
        return (self.parts + part * 8).load("i64")


def _count_lines(tally: Tally[Val], access: _Counted, lanes: Val) -> None:
    """In the order of their addresses, each part adds what lies beyond the one before."""
    f, unit = lanes.f, access.unit
    starts = f.call("malloc", "ptr", access.size // unit * (8 * _MAX_LANES))
    listed = f.variable(f.const("i64", 0))
    with f.loop(access.size // unit) as part, f.each_bit(access.lanes(part) & lanes) as lane:
        (starts + listed.get() * 8).store(access.address(lane) + part * unit)
        listed.set(listed.get() + 1)
    _sort(starts, listed.get())
    lines, bytes, reached = (f.variable(f.const("i64", 0)) for _ in range(3))
    with f.loop(listed.get()) as index:
        start = (starts + index * 8).load("i64")
        bytes.set(bytes.get() + start + unit - f.math("umax", start, reached.get()))
        first_new = f.math("umax", start // LINE_BYTES, _whole_lines(reached.get()))
        lines.set(lines.get() + _whole_lines(start + unit) - first_new)
        reached.set(start + unit)
    f.call("free", "void", starts)
    tally.lines += lines.get()
    tally.ideal_lines += _whole_lines(bytes.get())


def _whole_lines(bytes: Val) -> Val:
    return (bytes + (LINE_BYTES - 1)) // LINE_BYTES


def _sort(items: Val, length: Val) -> None:
    """Shell's sort. For one item a lane it is a plain insertion sort, as lanes are mostly in order."""
    f = items.f
    gaps = f.variable(length // _MAX_LANES | 1)
    with f.forever() as done:
        gap = gaps.get()
        with f.loop(length - gap) as index:
            hole = f.variable(index + gap)
            item = (items + hole.get() * 8).load("i64")
            with f.forever() as placed:
                f.jump_if(hole.get().cmp("ult", gap), placed)
                before = (items + (hole.get() - gap) * 8).load("i64")
                f.jump_if(before.cmp("ule", item), placed)
                (items + hole.get() * 8).store(before)
                hole.set(hole.get() - gap)
            (items + hole.get() * 8).store(item)
        f.jump_if(gap.cmp("eq", 1), done)
        gaps.set(gap // 3 | 1)


def _count_cycles(
    place: InsertionPoint, mode: Mode, tally: Tally[Val], access: _Counted, lanes: Val, start: Val
) -> None:
    """The piece of an access that one instruction makes, from byte `start` on."""
    f, banks, unit = place.f, place.worker.banks, access.unit
    stop = f.math("umin", start + WIDEST_ACCESS, access.size)
    width = stop - start
    group_size = banks >> width.cmp("ugt", BANK_BYTES).to("i64") + width.cmp("ugt", 2 * BANK_BYTES).to("i64")
    is_wide_read = width.cmp("eq", WIDEST_ACCESS) & ~access.writes.any()
    first_part = start // unit
    parts = (stop - 1) // unit - first_part + 1
    depths, words = f.scratch(_MAX_BANKS), f.scratch(4 * _MAX_BANKS * _MAX_LANES)
    with f.loop((group_size + (mode.lanes - 1)) // group_size) as number:
        neighbours = (f.const("i64", -1) >> (64 - group_size)) << (number * group_size)
        half, first_lane = number * group_size & 32, number * group_size & 31
        apart = (place.worker.wide_read_groups + (first_lane // group_size & 3) * 4).load("i32").to(
            "i64"
        ) << half
        group = lanes & (is_wide_read & apart.any()).select(apart, neighbours)
        f.fill(depths, 0, _MAX_BANKS)
        with f.loop(parts) as index:
            part = first_part + index
            low, high = f.math("umax", part * unit, start), f.math("umin", (part + 1) * unit, stop)
            with f.each_bit(access.lanes(part) & group) as lane:
                first = (access.address(lane) + low) // BANK_BYTES
                with f.loop((access.address(lane) + high - 1) // BANK_BYTES - first + 1) as offset:
                    bank = (first + offset) & (banks - 1)
                    _add_to_set(words + bank * (4 * _MAX_LANES), depths + bank, (first + offset).to("i32"))
        cycles = depths.load(vec("i8", _MAX_BANKS)).reduce("umax")
        tally.lds_cycles += cycles.to("i64")
        tally.ideal_lds_cycles += cycles.any().to("i64")


def _add_to_set(items: Val, length: Val, item: Val) -> None:
    f, done = items.f, items.f.label()
    held = length.load("i8")
    with f.loop(held.to("i64")) as index:
        f.jump_if((items + index * 4).load("i32").cmp("eq", item), done)
    (items + held.to("i64") * 4).store(item)
    length.store(held + 1)
    f.fall_into(done)
