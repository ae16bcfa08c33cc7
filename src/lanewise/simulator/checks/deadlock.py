"""Waves wait for something that cannot happen."""

from __future__ import annotations

from lanewise.ir.diagnostics import KernelFault
from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence, Scene
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint, Worker

UNSIGNALLED, NO_MEMBERS = range(2)


class Deadlock(Check):
    kind = "deadlock"
    is_optional = False
    moments = (Moment.AWAIT,)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        has_signalled = (place.worker.signalled >> place.wave.index & 1).any()
        self.fail(place, has_signalled.select(0, r.exec), UNSIGNALLED)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        if evidence.details[0] == NO_MEMBERS:
            return Account(
                "this named barrier has no members", "initialise it first, and then pass a barrier"
            )
        return Account("deadlock: this wave waits at a barrier that it has not signalled", "signal it first")

    @classmethod
    def fault(cls, scene: Scene, worker: Worker[int], most_resident: int | None) -> KernelFault:
        """Every running workgroup only polls. If others have yet to start, `most_resident` says why not."""
        waves = [index for index in range(worker.waves) if worker.live >> index & 1]
        waiting = [index for index in waves if worker.waiting >> index & 1]
        related = tuple(
            (scene.plan.site(worker.wave_at(n).site).location, f"wave {n} waits here") for n in waiting[:1]
        )
        help = "make sure that another wave changes it, before any barrier that it has to pass"
        if most_resident is not None:
            help += f"; with this chip no GPU holds more than {most_resident} of these workgroups,"
            help += " so the rest cannot start"
        account = Account("deadlock: this wave waits for a change that nothing can make", help, related)
        return scene.stopped(
            cls.kind, account, worker, next((n for n in waves if n not in waiting), waves[0])
        )
