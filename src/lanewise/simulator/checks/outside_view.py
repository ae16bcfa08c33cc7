"""An access leaves a view but not its storage: it lands between its rows or elements, or beside it."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check, Service
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.checks.support.touch import Touch
from lanewise.simulator.emitter import Val
from lanewise.simulator.state import (
    InsertionPoint,
    Region,
    Space,
)


class OutsideView(Check):
    kind = "outside-view"

    def on_access(self, touch: Touch) -> None:
        if touch.space is Space.GLOBAL:
            with touch.place.f.when(touch.region.pitch.any()):
                where = touch.region.address, touch.start, touch.distances, touch.lanes, touch.size
                touch.place.service("keep_to_view", *where)

    def services(self) -> list[Service]:
        return [self.keep_to_view]

    def keep_to_view(
        self, place: InsertionPoint, region_at: Val, start: Val, distances_at: Val, lanes: Val, size: Val
    ) -> None:
        f, region = place.f, Region(region_at)
        with f.each_bit(lanes) as lane:
            offset = start + (distances_at + lane * 4).load("i32").to("i64", signed=True)
            inside = f.math("usub.sat", region.width, offset % region.pitch)
            with f.when(inside.cmp("ult", size)):
                place.fault(self.kind, lane, region.number, offset + inside)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        byte = evidence.scene.byte(*evidence.details[:2])
        return cls.account(
            f"out-of-bounds {evidence.site.label}: {byte} lies between the elements of that strided view"
        )

    @classmethod
    def account(cls, message: str) -> Account:
        help = (
            f'guard or mask the access; if it is meant, ignore={{"{cls.kind}"}} makes the storage the bound'
        )
        return Account(message, help, kind=cls.kind)
