"""The general way to memory. Helpers come here when one test cannot show that a whole wave's access is safe."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.simulator.checks.out_of_bounds import OutOfBounds, Stray
from lanewise.simulator.checks.read_only import ReadOnly
from lanewise.simulator.checks.support.observer import observers_of
from lanewise.simulator.checks.support.touch import Piece, Touch, Trait, has
from lanewise.simulator.emitter import Val
from lanewise.simulator.graph.addresses import find_region, fits
from lanewise.simulator.state import InsertionPoint, Mode, Region, Space, lowest_bit

_NEAR = 1 << 30  # Lanes that are further apart go separately, so that distances fit in 32 bits.


class _Group(NamedTuple):
    """Lanes that access one region."""

    region: Region[Val]
    lanes: Val
    start: Val
    distances: Val
    extent: Val
    first: Val


def _next_group(
    place: InsertionPoint, mode: Mode, addresses: Val, left: Val, size: Val, traits: Val, spaces: Val
) -> _Group:
    """The lowest lane that is left, which faults if it is out of bounds, and those near it that are not."""
    f, leader = place.f, lowest_bit(left)
    region, offset = find_region(place, address := (addresses + leader * 8).load("i64"))
    with f.when(~(spaces >> region.space & 1).any()):
        place.fault(OutOfBounds.kind, leader, Stray.ADDRESS, 0, size)
    with f.when(~fits(offset, size, region.size)):
        place.fault(OutOfBounds.kind, leader, Stray.ADDRESS, address, size)
    with f.when(has(traits, Trait.WRITE) & region.space.cmp("eq", Space.GLOBAL) & ~region.writable.any()):
        place.fault(ReadOnly.kind, leader, region.number)
    lanes, low, high = (f.variable(f.const("i64", 0)) for _ in range(3))
    limit, distances = region.size, f.scratch(4 * mode.lanes)
    with f.each_bit(left) as lane:
        distance = (addresses + lane * 8).load("i64") - address
        with f.when((distance + _NEAR).cmp("ult", 2 * _NEAR) & fits(offset + distance, size, limit)):
            lanes.set(lanes.get() | 1 << lane)
            low.set(f.math("smin", low.get(), distance))
            high.set(f.math("smax", high.get(), distance))
    with f.each_bit(lanes.get()) as lane:
        (distances + lane * 4).store(((addresses + lane * 8).load("i64") - address - low.get()).to("i32"))
    first = addresses.load("i64") - address + offset
    return _Group(region, lanes.get(), offset + low.get(), distances, high.get() - low.get() + size, first)


def access(
    place: InsertionPoint,
    mode: Mode,
    addresses_at: Val,
    lanes: Val,
    data_at: Val,
    shadow_at: Val,
    stride: Val,
    size: Val,
    traits: Val,
    spaces: Val,
    pattern: Val,
    alignment: Val,
) -> None:
    """Move `size` bytes for each of `lanes`, whose values are `stride` apart.

    For an update it moves nothing, and turns each lane's address into the host's.
    """
    f, left = place.f, place.f.variable(lanes)
    with f.forever() as done:
        f.jump_if(~left.get().any(), done)
        region, members, start, distances, extent, first = _next_group(
            place, mode, addresses_at, left.get(), size, traits, spaces
        )
        where = region, members, start, distances, extent, f.const("i64", 0), f.const("i1", 0)
        facts = pattern, first, alignment, f.const("i64", -1)
        values = size, stride, data_at, shadow_at
        for space in Space:
            for writes in (False, True):
                with f.when(region.space.cmp("eq", space) & has(traits, Trait.WRITE).cmp("eq", writes)):
                    touch = Touch(place, space, writes, True, traits, *where, *values, *facts)
                    _carry_out(touch, mode, addresses_at)
        left.set(left.get() & ~members)


def _carry_out(touch: Touch, mode: Mode, addresses: Val) -> None:
    f, observers, is_update = touch.place.f, observers_of(mode), has(touch.traits, Trait.UPDATE)
    observers.before_move(touch)
    with f.each_bit(touch.lanes) as lane:
        piece = Piece(lane, touch.offset(lane), lane * touch.stride, 0)
        memory, value = touch.host(piece), touch.data + piece.position
        if touch.writes:
            with f.when(is_update):
                (addresses + lane * 8).store(memory)
        with f.when(~is_update):
            f.copy(*((memory, value) if touch.writes else (value, memory)), touch.size)
    with f.when(~is_update):
        observers.after_move(touch)
