"""An atomic's address is no multiple of its size."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.checks.support.touch import Touch, Trait, has


class MisalignedAtomic(Check):
    kind = "misaligned-atomic"
    is_optional = False

    def on_access(self, touch: Touch) -> None:
        if touch.writes and touch.may_be_atomic:
            with touch.place.f.when(has(touch.traits, Trait.UPDATE)):
                touch.require_aligned(touch.size, self.kind)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        region, offset, size, *_ = evidence.details
        name = evidence.scene.areas[region].name
        return Account(f"the {size}-byte atomic at byte {offset} of {name} is not aligned to its size")
