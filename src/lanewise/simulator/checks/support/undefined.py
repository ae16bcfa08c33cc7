"""Follows data that the chip does not define, from where it arises to where it would matter.

Ordinary code only notes that a source has given such data. The launch then starts again with code in which
each value that the source can reach has a shadow, with a bit set for each undefined bit.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, ClassVar

from lanewise.ir.diagnostics import KernelFault
from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.observer import Observer
from lanewise.simulator.checks.support.scene import Account, Scene
from lanewise.simulator.checks.support.touch import Piece, Touch, Trait, has
from lanewise.simulator.checks.support.undo import Undo
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.moves import lanes_with_bits, scalar
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import Fault, InsertionPoint, Number, Record, Sink, Space, Word, Worker

if TYPE_CHECKING:
    from lanewise.simulator.graph.nodes import Graph

UNDEFINED = "undefined"  # Stands for the kind of a fault until its source is known.
SINKS = {
    Sink.STORE: "is stored",
    Sink.BRANCH: "decides a branch or a mask",
    Sink.ADDRESS: "is used in an address",
    Sink.ATOMIC: "is what this atomic returns",
    Sink.PRINT: "is printed",
}


class Sinks(Observer):
    """Faults where undefined bits reach a result. LDS and private memory only pass them on."""

    moments = (Moment.USE,)

    def instrument(self, graph: Graph) -> None:
        for node in graph.accesses():
            access = node.access
            may_be_local = access.space is not Space.GLOBAL or (graph.has_flat_pointers and not access.buffer)
            graph.has_undefined |= may_be_local
            node.tainted |= may_be_local and not access.writes and bool(self.mode.tracking)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        lanes = lanes_with_bits(r.shadows[0]) & r.exec & scalar(r.operands[1])
        place.fault_in(lanes, UNDEFINED, event.sink)

    def on_access(self, touch: Touch) -> None:
        if not (self.mode.tracking and touch.writes and touch.space is Space.GLOBAL):
            return

        def require_defined(piece: Piece) -> None:
            with touch.place.f.when((touch.shadow + piece.position).load(piece.type).any()):
                touch.place.fault(UNDEFINED, piece.lane, Sink.STORE)

        with touch.place.f.when(~has(touch.traits, Trait.UPDATE)):
            touch.each_piece(require_defined, joined=False)


class Finding(Record[Number]):
    """What a source has done in a context."""

    count = Word()
    site = Word()  # the last one that gave undefined data
    detail = Word()
    is_muted = Word()


class UndefinedSource(Observer):
    """Something that gives undefined data. Its state starts with a `Finding`."""

    needs: ClassVar[tuple[type[Observer], ...]] = (Undo, Sinks)
    state_size = Finding.SIZE
    rank: ClassVar[int] = 1
    """Where several sources reach a result, the lowest is blamed."""
    sole: Hashable = None
    is_muted = False  # It gives defined data, so that an attempt can show which source is to blame.

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def is_tracked(self) -> bool:
        return self.name in self.mode.tracking

    @property
    def needs_tracking(self) -> bool:
        """Whether it has asked for another attempt in order to follow its data."""
        return True

    def finding(self, worker: Worker[Number]) -> Finding[Number]:
        return Finding(self.state_at(worker))

    def note(self, place: InsertionPoint) -> None:
        finding = self.finding(place.worker)
        finding.count, finding.site = finding.count + 1, place.site

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        self.finding(worker).is_muted = self.is_muted

    def review(self, workers: Sequence[Worker[int]]) -> bool:
        return not self.is_tracked and any(self.finding(worker).count for worker in workers)

    def causes(self) -> Sequence[Hashable]:
        """If it stands for several causes, a key for each. An attempt follows only `sole`, if that is set."""
        return [None]

    def blame(self, scene: Scene, worker: Worker[int], sink: Sink) -> KernelFault:
        """The fault for this source's data, at the place where the worker has stopped."""
        raise NotImplementedError

    def reached(self, kind: str, account: Account, scene: Scene, worker: Worker[int]) -> KernelFault:
        fault = Fault(worker.fault)
        return scene.fault(kind, account, fault.site, worker.group, worker.wave, fault.lane)
