"""LDS is accessed while a load to it, or a store from it, is under way."""

from __future__ import annotations

from lanewise.simulator.checks.support.conflicts import Conflict, Meeting, Race
from lanewise.simulator.checks.support.history import History
from lanewise.simulator.checks.support.racing_loads import RacingLoads
from lanewise.simulator.checks.support.scene import Account
from lanewise.simulator.checks.support.touch import Trait, has
from lanewise.simulator.emitter import Val
from lanewise.simulator.state import Space


class EarlyRead(Race):
    kind = "early-read"
    needs = (History, RacingLoads)
    space = Space.LDS
    can_be_ordered = False

    def judge(self, meeting: Meeting) -> Val:
        """Loads to LDS land in their wave's order, and those of two waves may bring the same bytes."""
        is_load_to_lds = has(meeting.now.traits, Trait.DEFERRED) & has(
            meeting.earlier.traits & meeting.now.traits, Trait.WRITE
        )
        clashing = is_load_to_lds.select(meeting.is_same_wave.select(0, meeting.racing), meeting.shared)
        return meeting.is_in_flight.select(clashing, 0)

    @classmethod
    def word(cls, conflict: Conflict) -> Account:
        if conflict.earlier.action == "load":
            return Account(
                f"{conflict.byte} is written before any wait has covered the asynchronous store that reads it",
                "wait for the asynchronous counter in the wave that stores",
                ((conflict.earlier.location, f"wave {conflict.earlier.wave} started the store here"),),
            )
        done = "written" if conflict.now.action == "store" else "read"
        return Account(
            f"{conflict.byte} is {done} before any wait or fence has covered its load to LDS",
            "wait in the wave that loads (amdgpu.memory_counter_wait), and then pass a barrier",
            ((conflict.earlier.location, f"wave {conflict.earlier.wave} started the load here"),),
        )
