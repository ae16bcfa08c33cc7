"""An address is less aligned than the kernel has promised, or than its instruction needs."""

from __future__ import annotations

from lanewise.hardware.chips import WIDEST_ACCESS
from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.checks.support.touch import Touch
from lanewise.simulator.graph.addresses import find_region
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.moves import lane_value, scalar
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint


class Misaligned(Check):
    """Arrays on the host are aligned to 16 bytes and those on a GPU to more, so higher promises count as that."""

    kind = "misaligned"
    help = "pad the rows or move the start, or state the alignment that the address really has"
    moments = (Moment.ALIGNED,)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        f, alignment = place.f, place.f.math("umin", scalar(r.operands[1]), WIDEST_ACCESS)
        with f.each_bit(r.exec & -r.exec if r.operands[0].lanes == 1 else r.exec) as lane:
            region, offset = find_region(place, lane_value(r.operands[0], lane))
            with f.when(
                region.size.any() & (region.host.cast("ptrtoint", "i64") + offset & alignment - 1).any()
            ):
                place.fault(self.kind, lane, region.number, offset, alignment)

    def on_access(self, touch: Touch) -> None:
        f, wanted = touch.place.f, touch.alignment
        if isinstance(wanted, int) and wanted == 1:
            return
        alignment = (
            min(wanted, WIDEST_ACCESS) if isinstance(wanted, int) else f.math("umin", wanted, WIDEST_ACCESS)
        )
        touch.require_aligned(alignment, self.kind)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        region, offset, alignment, *_ = evidence.details
        area = evidence.scene.areas[region]
        message = (
            f"this {evidence.site.label} at byte {offset} of {area.name} must be aligned to {alignment} bytes"
        )
        if area.item_bytes and area.start % alignment:
            return Account(f"{message}, and that array's start is not", "pass a copy of the view")
        return Account(message, cls.help)
