"""Counts what memory accesses cost, under two stated models. They are counts, never times."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir.diagnostics import Location
from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.memory import find_region
from lanewise.simulator.plan import Plan
from lanewise.simulator.state import Mode, Place, Record, Space, Tally, as_mask, element, lowest_bit
from lanewise.simulator.workspace import Seat

LINE_BYTES = 128
BANK_BYTES = 4
LDS_MODEL = (
    "LDS serves as many consecutive lanes at once as fit its banks. Such a group takes one cycle for each "
    "different word that its busiest bank must supply; ideally, one."
)
GLOBAL_MODEL = (
    f"A wave's access takes one transaction for each {LINE_BYTES}-byte line that it touches, with arrays "
    "aligned to a line; ideally, as many as its different bytes would fill."
)
_MAX_BANKS = 64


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


def counts_of(plan: Plan, seats: list[Seat]) -> list[Count]:
    """What the seats of a finished launch counted, for the sites that ran."""
    counts = []
    for number in range(len(plan.sites)):
        tallies = [seat.tally(number) for seat in seats]
        totals = [sum(getattr(tally, field[0]) for tally in tallies) for field in Tally._fields_]
        if totals[0]:
            counts.append(Count(*plan.site(number)[:2], *totals))
    return counts


def count(place: Place, mode: Mode, addresses: Val, lanes: Val, size: Val) -> None:
    f, tally = place.f, element(place.worker.pointer("tallies"), place.site.to("i64"), Tally)
    with f.when(lanes.any()):
        region, _ = find_region(place, (addresses + lowest_bit(lanes) * 8).load("i64"))
        tally.executions += region.space.cmp("ne", Space.PRIVATE).to("i64")
        with f.when(region.space.cmp("eq", Space.LDS)):
            _count_cycles(place, mode, tally, addresses, lanes, size)
        with f.when(region.space.cmp("eq", Space.GLOBAL)):
            touched = _distinct(mode, addresses, lanes, size, LINE_BYTES)
            tally.lines += touched
            bytes = _distinct(mode, addresses, lanes, f.const("i64", 1), 1) * size
            tally.ideal_lines += f.math("umin", touched, (bytes + (LINE_BYTES - 1)) // LINE_BYTES)


def _is_new(mode: Mode, addresses: Val, earlier: Val, size: Val, unit: int, number: Val) -> Val:
    """Whether none of the `earlier` lanes touches this unit of memory."""
    starts = addresses.load(vec("i64", mode.lanes))
    touching = (starts // unit).cmp("ule", number) & ((starts + (size - 1)) // unit).cmp("uge", number)
    return (~(as_mask(touching) & earlier).any()).to("i64")


def _units(addresses: Val, lane: Val, size: Val, unit: int) -> tuple[Val, Val]:
    start = (addresses + lane * 8).load("i64")
    return start // unit, (start + size - 1) // unit - start // unit + 1


def _distinct(mode: Mode, addresses: Val, lanes: Val, size: Val, unit: int) -> Val:
    f = lanes.f
    total = f.variable(f.const("i64", 0))
    with f.each_bit(lanes) as lane:
        first, units = _units(addresses, lane, size, unit)
        with f.loop(units) as index:
            total.set(
                total.get() + _is_new(mode, addresses, lanes & ((1 << lane) - 1), size, unit, first + index)
            )
    return total.get()


def _count_cycles(place: Place, mode: Mode, tally: Record, addresses: Val, lanes: Val, size: Val) -> None:
    f, banks = place.f, place.worker.banks
    words = (size + (BANK_BYTES - 1)) // BANK_BYTES
    group_size = f.math("umax", banks // words, 1)
    loads = f.scratch(2 * _MAX_BANKS)
    with f.loop((group_size + (mode.lanes - 1)) // group_size) as number:
        group = lanes & (f.const("i64", -1) >> (64 - group_size)) << (number * group_size)
        f.fill(loads, 0, 2 * _MAX_BANKS)
        with f.each_bit(group) as lane:
            first, units = _units(addresses, lane, size, BANK_BYTES)
            with f.loop(units) as index:
                new = _is_new(mode, addresses, group & ((1 << lane) - 1), size, BANK_BYTES, first + index)
                bank = loads + ((first + index) & (banks - 1)) * 2
                bank.store(bank.load("i16") + new.to("i16"))
        tally.lds_cycles += loads.load(vec("i16", _MAX_BANKS)).reduce("umax").to("i64")
        tally.ideal_lds_cycles += group.any().to("i64")
