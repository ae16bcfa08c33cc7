"""Lanes of one wave pass data through memory in a way that lets the compiler reorder the two accesses.

LLVM sees one lane. Where it can tell that a lane's two addresses differ, it takes the accesses for unrelated.
That is so when both depend on the lane in the same way, as `t`, `t + 32` and `t ^ 1` do.
Other exchanges keep their order.
"""

from __future__ import annotations

from lanewise.simulator.checks.support.conflicts import (
    SEVERAL_LANES,
    UNKNOWN_PATTERN,
    Conflict,
    Meeting,
    Race,
)
from lanewise.simulator.checks.support.history import History
from lanewise.simulator.checks.support.racing_loads import RacingLoads
from lanewise.simulator.checks.support.scene import Account
from lanewise.simulator.checks.support.touch import Trait, has
from lanewise.simulator.emitter import Val


class LaneExchange(Race):
    kind = "lane-exchange"
    needs = (History, RacingLoads)
    can_be_ordered = False

    def judge(self, meeting: Meeting) -> Val:
        earlier, now = meeting.earlier, meeting.now
        # A load whose value the wave has needed since is over.
        is_plain = ~has(earlier.traits | now.traits, Trait.ATOMIC | Trait.DEFERRED)
        is_free = meeting.is_unfenced & is_plain & ~has(earlier.traits, Trait.CONSUMED)
        is_alike = earlier.pattern.cmp("eq", now.pattern) & now.pattern.cmp("ne", UNKNOWN_PATTERN)
        ahead = (now.first - earlier.first).to("i16").to("i64", signed=True)
        is_apart = ahead.cmp("sge", 1 << earlier.log_size) | (-ahead).cmp("sge", 1 << now.log_size)
        # With one address for all, the compiler may load ahead for the lanes that skip the store.
        is_broadcast = earlier.first.cmp("ne", SEVERAL_LANES) & ahead.any() & ~has(now.traits, Trait.WRITE)
        is_exchange = now.pattern.any().select(is_apart, is_broadcast)
        return (is_free & is_alike & is_exchange).select(meeting.changed, 0)

    @classmethod
    def word(cls, conflict: Conflict) -> Account:
        earlier, now = conflict.earlier, conflict.now
        return Account(
            f"race between lanes on {conflict.byte}: the compiler may reorder this {now.action} "
            f"and another lane's {earlier.action}",
            "put lw.wave_barrier() between the two accesses, or use atomics",
            ((earlier.location, f"the other lane's {earlier.action} is here"),),
        )
