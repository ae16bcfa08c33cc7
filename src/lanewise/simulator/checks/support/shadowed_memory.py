"""LDS and private memory, where each byte has a shadow that says which of its bits are defined."""

from __future__ import annotations

from typing import ClassVar

from lanewise.ir.diagnostics import KernelFault
from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Scene
from lanewise.simulator.checks.support.touch import Piece, Touch, Trait, has
from lanewise.simulator.checks.support.undefined import SINKS, UNDEFINED, Finding, UndefinedSource
from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.state import Address, Mode, Number, Sink, Space, Word, Worker


class Plane(Finding[Number]):
    bits = Address()
    written_up_to = Word()  # No byte before this one is undefined.
    defined = Word()
    """What a defined byte holds there. Zeroed bits so mean unwritten memory, unless the check is off."""


class ShadowedMemory(UndefinedSource, Check):
    space: ClassVar[Space]
    what: ClassVar[str]
    state_size = Plane.SIZE

    @classmethod
    def is_on(cls, mode: Mode) -> bool:
        """Even when it is ignored, it carries the undefined data of other sources."""
        return mode.checks

    def size_in(self, worker: Worker[int]) -> int:
        raise NotImplementedError

    def plane(self, worker: Worker[Number]) -> Plane[Number]:
        return Plane(self.state_at(worker))

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        if size := self.size_in(worker):
            plane = self.plane(worker)
            plane.bits = arena.take(size)
            plane.defined = 0xFF if self.mode.has(self.kind) and not self.is_muted else 0

    def bits_of(self, worker: Worker[Val], host: Val) -> Val:
        start = worker.lds if self.space is Space.LDS else worker.private
        return self.plane(worker).bits + (host.cast("ptrtoint", "i64") - start.cast("ptrtoint", "i64"))

    def on_access(self, touch: Touch) -> None:
        if touch.space is not self.space or not (self.mode.tracking or self.mode.has(self.kind)):
            return
        f = touch.place.f
        with f.when(self.may_be_undefined(touch)):
            with f.when(has(touch.traits, Trait.RETURNS) | int(not touch.writes)):
                self._read(touch)
            if touch.writes:
                with f.when(~has(touch.traits, Trait.UPDATE) | has(touch.traits, Trait.OVERWRITES)):
                    self._write(touch)

    def may_be_undefined(self, touch: Touch) -> Val:
        """Whether any of the bytes may be, before the access or after it."""
        return touch.place.f.const("i1", 1)

    def _places(self, touch: Touch) -> tuple[Val, Val]:
        """How far the bits are from their memory, and a defined byte."""
        worker, host = touch.place.worker, touch.region.host
        distance = self.bits_of(worker, host).cast("ptrtoint", "i64") - host.cast("ptrtoint", "i64")
        return distance, self.plane(worker).defined.to("i8")

    def _write(self, touch: Touch) -> None:
        distance, defined = self._places(touch)

        def write(piece: Piece) -> None:
            bits = defined.splat(piece.size)
            if self.mode.tracking:
                bits ^= (touch.shadow + piece.position).load(bits.type)
            (touch.host(piece) + distance).store(bits)

        touch.each_piece(write)

    def _read(self, touch: Touch) -> None:
        place, (distance, defined) = touch.place, self._places(touch)

        def read(piece: Piece) -> None:
            undefined = (touch.host(piece) + distance).load(vec("i8", piece.size)) ^ defined
            with place.f.when(undefined.bitcast(f"i{8 * piece.size}").any()):
                with place.f.when(defined.any()):
                    self.note(place)
                if self.mode.tracking and touch.writes:
                    place.fault(UNDEFINED, piece.lane, Sink.ATOMIC)
                elif self.mode.tracking:
                    shadow = touch.shadow + piece.position
                    shadow.store(shadow.load(undefined.type) | undefined)

        touch.each_piece(read)

    @property
    def is_tracked(self) -> bool:
        """Code that tracks anything follows what is in these memories."""
        return bool(self.mode.tracking)

    def blame(self, scene: Scene, worker: Worker[int], sink: Sink) -> KernelFault:
        related = ((scene.plan.site(self.finding(worker).site).location, f"{self.what} was last read here"),)
        account = Account(f"a value from {self.what} {SINKS[sink]}", self.help, related)
        return self.reached(self.kind, account, scene, worker)
