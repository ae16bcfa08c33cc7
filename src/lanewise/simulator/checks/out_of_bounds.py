"""An index is outside its dimension, or a byte outside its allocation."""

from __future__ import annotations

from enum import IntEnum, auto

from lanewise.simulator.checks.outside_view import OutsideView
from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.checks.support.touch import BufferReach
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.moves import lane_value, lane_values
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint, Space, as_mask, lowest_bit

_SWITCHED_OFF, _LOWEST_NEGATIVE_OFFSET = 1 << 31, 0xC0000000


class Stray(IntEnum):
    """What was out of bounds. It is the first detail."""

    ADDRESS = auto()  # then the address and the size
    OFFSET = auto()  # of a buffer that stands for a pointer; then the same
    INDEX = auto()  # then each index and its dimension's size


class OutOfBounds(Check):
    """Addresses are tested on the way to memory, since no kernel may reach what it was not given."""

    kind = "out-of-bounds"
    is_optional = False
    moments = (Moment.INDICES,)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        dimensions = [r.operands[start : start + 3] for start in range(0, len(r.operands), 3)]
        outside = place.f.const("i64", 0)
        for dimension in dimensions:
            a, b, size = (lane_values(slot, r.lanes) for slot in dimension)
            outside |= as_mask((a + b).cmp("uge", size))
        with place.f.when((outside & r.exec).any()):
            lane = lowest_bit(outside & r.exec)
            values = [[lane_value(slot, lane) for slot in dimension] for dimension in dimensions]
            place.fault(
                self.kind, lane, Stray.INDEX, *(each for a, b, size in values for each in (a + b, size))
            )

    def on_buffer(self, reach: BufferReach) -> None:
        if not reach.access.stands_for_pointer:
            return
        lanes = as_mask(reach.offsets.cmp("ugt", _SWITCHED_OFF)) & reach.lanes
        with reach.place.f.when(lanes.any()):
            lane = lowest_bit(lanes)
            offset = reach.offsets[lane]
            negative = offset.cmp("uge", _LOWEST_NEGATIVE_OFFSET)  # or else it was more likely meant as large
            address = reach.starts[lane] + negative.select(offset.to("i64", signed=True), offset.to("i64"))
            reach.place.fault(self.kind, lane, Stray.OFFSET, address, reach.access.size)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        stray, address, size, *_ = evidence.details
        if stray == Stray.INDEX:
            return _bad_index(evidence)
        area, offset = evidence.scene.locate(address)
        access = f"out-of-bounds {evidence.site.label}"
        if stray == Stray.OFFSET and area and 0 <= offset < area.size:
            return Account(
                f"{access}: its offset in the buffer is negative, so the chip drops it",
                "mask the access, or add the offset to the pointer",
            )
        access += f" of {size} {'bytes' if size > 1 else 'byte'}"
        if area is None:
            help = (
                "the pointer is null or far out of range, or it was in memory and pointees= lacks its array"
            )
            return Account(f"{access} through a pointer into no array", help, lacks_array=True)
        if area.closed:
            return Account(f"{access}: {area.name} {area.closed}")
        extent = f"{area.size} bytes"
        if area.item_bytes:
            extent = f"{area.size // area.item_bytes} elements ({extent})"
        help = "guard or mask the access, or pass a larger array"
        if area.space != Space.GLOBAL:
            help = (
                "check the index, or pass a larger lds_bytes" if "dynamic" in area.name else "check the index"
            )
        message = f"{access} at {area.element(offset)} of {area.name}, which has {extent}"
        if stray == Stray.ADDRESS and area.storage_holds(offset, size):
            return OutsideView.account(f"{message} and is a view of larger storage")
        return Account(message, help)


def _bad_index(evidence: Evidence) -> Account:
    site = evidence.site
    indices, sizes = (evidence.details[start : 1 + 2 * site.words : 2] for start in (1, 2))
    shape = "x".join(map(str, sizes))
    message = f"out-of-bounds access: index {list(indices)} is outside {site.label}, whose shape is {shape}"
    help = "guard the access, or launch fewer threads"
    if len(sizes) > 1 and indices[-1] >= sizes[-1]:
        help += "; past the end of a row lies the next, or the gap between the elements of a view"
    return Account(message, help)
