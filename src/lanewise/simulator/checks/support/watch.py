"""Notes the last store to one byte of global memory."""

from __future__ import annotations

from lanewise.ir.diagnostics import KernelFault
from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.observer import Observer
from lanewise.simulator.checks.support.scene import Account, Scene
from lanewise.simulator.checks.support.touch import Touch
from lanewise.simulator.state import Address, Number, Record, Space, Word, Worker


class Sighting(Record[Number]):
    byte = Word()  # its address in the host
    is_seen = Word()
    site = Word()
    group = Word()
    wave = Word()
    lane = Word()


class Watching(Record[Number]):
    sighting = Address()  # All contexts share one.


class Watch(Observer):
    state_size = Watching.SIZE

    def prepare(self, scene: Scene, arena: Arena, threads: int) -> None:
        self.scene, self.sighting = scene, Sighting(arena.take(Sighting.SIZE))
        self.sighting.byte = self.team.watched

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        Watching(self.state_at(worker)).sighting = self.sighting.address

    def on_move(self, touch: Touch) -> None:
        if not touch.writes or touch.space is not Space.GLOBAL:
            return
        place, sighting = touch.place, Sighting(Watching(self.state_at(touch.place.worker)).sighting)
        offset = sighting.byte - touch.region.host.cast("ptrtoint", "i64")
        with (
            place.f.each_bit(touch.lanes) as lane,
            place.f.when((offset - touch.offset(lane)).cmp("ult", touch.size)),
        ):
            sighting.is_seen, sighting.site, sighting.lane = 1, place.site.to("i64"), lane
            sighting.group, sighting.wave = place.worker.group, place.wave.index

    def last_store(self) -> KernelFault | None:
        """Its place, workgroup, wave and lane, in a fault that has no words yet."""
        seen = self.sighting
        return (
            self.scene.fault("", Account(""), seen.site, seen.group, seen.wave, seen.lane)
            if seen.is_seen
            else None
        )
