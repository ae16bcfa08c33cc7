"""Two accesses to a byte of global memory have nothing to order them, and one of them writes."""

from __future__ import annotations

from lanewise.simulator.checks.support.conflicts import Conflict, Meeting, Race
from lanewise.simulator.checks.support.history import History
from lanewise.simulator.checks.support.racing_loads import RacingLoads
from lanewise.simulator.checks.support.scene import Account
from lanewise.simulator.emitter import Val
from lanewise.simulator.state import Space

_IF_MEANT = '; if the race is meant, pass ignore={"global-race"}'


class GlobalRace(Race):
    kind = "global-race"
    needs = (History, RacingLoads)
    space = Space.GLOBAL

    def judge(self, meeting: Meeting) -> Val:
        return meeting.is_ordered.select(0, meeting.racing)

    @classmethod
    def word(cls, conflict: Conflict) -> Account:
        earlier, now = conflict.earlier, conflict.now
        if earlier.workgroup != now.workgroup:
            return _between_workgroups(conflict)
        if earlier.wave == now.wave:
            return conflict.between_lanes("race", _IF_MEANT)
        other = f"the {earlier.action} by wave {earlier.wave}"
        message = (
            f"race between waves on {conflict.byte}: no barrier orders this {now.action} by wave {now.wave}"
        )
        help = "put a barrier between the two accesses, or use an atomic"
        if conflict.passed_barrier:
            help = "the barrier between them does not fence global memory: use one that does, such as lw.barrier()"
        return Account(f"{message} and {other}", help + _IF_MEANT, ((earlier.location, f"{other} is here"),))


def _between_workgroups(conflict: Conflict) -> Account:
    earlier, now = conflict.earlier, conflict.now
    other = f"workgroup {earlier.workgroup}" if earlier.workgroup else "another workgroup"
    problem = f"nothing orders this {now.action} of {conflict.byte} and the {earlier.action} by {other}"
    help = "give each workgroup its own elements, or order the two by atomics that release and acquire"
    if earlier.action == now.action == "store":
        problem = f"{other} stored a different value to {conflict.byte}"
    elif earlier.is_atomic and now.is_atomic:
        help = 'an atomic is one only within its scope: use scope="agent"'
    related = ((earlier.location, f"the {earlier.action} by {other} is here"),)
    return Account(f"race between workgroups: {problem}", help + _IF_MEANT, related)
