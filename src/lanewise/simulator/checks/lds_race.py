"""Two waves touch a byte of LDS with nothing to order them, and one of them writes."""

from __future__ import annotations

from lanewise.simulator.checks.support.conflicts import Conflict, Meeting, Race
from lanewise.simulator.checks.support.history import History
from lanewise.simulator.checks.support.racing_loads import RacingLoads
from lanewise.simulator.checks.support.scene import Account
from lanewise.simulator.emitter import Val
from lanewise.simulator.state import Space


class LdsRace(Race):
    kind = "lds-race"
    needs = (History, RacingLoads)
    space = Space.LDS

    def judge(self, meeting: Meeting) -> Val:
        return (meeting.is_ordered | meeting.is_in_flight).select(0, meeting.racing)

    @classmethod
    def word(cls, conflict: Conflict) -> Account:
        earlier, now = conflict.earlier, conflict.now
        if earlier.wave == now.wave:
            return conflict.between_lanes("LDS race")
        other = f"the {earlier.action} by wave {earlier.wave}"
        accesses = f"this {now.action} by wave {now.wave} and {other}"
        message = f"LDS race on {conflict.byte}: no barrier orders {accesses}"
        help = "put a barrier between the two accesses"
        if conflict.passed_barrier:
            message = (
                f"LDS race on {conflict.byte}: the barrier between {accesses} does not wait for the latter"
            )
            help = "use a barrier that fences LDS, such as lw.barrier(), or wait for LDS before a bare one"
        return Account(message, help, ((earlier.location, f"{other} is here"),))
