"""What generated code does with a kernel's addresses."""

from __future__ import annotations

from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import REGION_SHIFT, InsertionPoint, Region, Space, region_address


def find_region(place: InsertionPoint, address: Val) -> tuple[Region[Val], Val]:
    """An address's region, and its offset there. The last region is empty, and stands for all unknown ones."""
    shift, wide = REGION_SHIFT[address.bits], address.to("i64")
    if address.bits == 64:
        own = place.f.variable(wide)
        with place.f.when(place.worker.pointees.any()):
            own.set(place.service("from_host", wide, returns="i64"))
        wide = own.get()
    number = place.f.math("umin", wide >> shift, place.worker.last_region)
    return Region(place.worker.regions) + number, wide - _start_of(wide >> shift, address.bits)


def _start_of(region: Val, bits: int) -> Val:
    return (region * 2 + 1) * region_address(0, bits)


def from_host(place: InsertionPoint, address: Val) -> Val:
    """A pointee's host address as one in its region, and any other as it is. Theirs are last, and sorted."""
    f, worker, regions = place.f, place.worker, Region(place.worker.regions)
    low, count = f.variable(worker.last_region - worker.pointees), f.variable(worker.pointees)
    with f.forever() as found:
        f.jump_if(count.get().cmp("eq", 1), found)
        middle = low.get() + (count.get() >> 1)
        low.set((regions + middle).known_as.cmp("ule", address).select(middle, low.get()))
        count.set(count.get() - (count.get() >> 1))
    region = regions + low.get()
    offset = address - region.known_as
    inside = _start_of(low.get(), 64) + offset
    return offset.cmp("ult", region.size).select(inside, address)


def to_flat(address: Val) -> Val:
    """The 64-bit form of an address."""
    if address.bits == 64:
        return address
    wide, narrow, full = address.to("i64"), REGION_SHIFT[32], REGION_SHIFT[64]
    return (wide >> narrow << full) + wide + (1 << (full - 1))


def fits(offset: Val, size: Val, limit: Val) -> Val:
    return offset.cmp("ult", limit) & (offset + size).cmp("ule", limit)


def points_into(f: Function, r: Registers, space: Space) -> None:
    with f.loop(r.lanes) as lane:
        region, _ = find_region(InsertionPoint(f), r.operands[0].at(lane).load("i64"))
        r.results[0].at(lane).store(region.space.cmp("eq", space).to("i8"))
