"""The hooks through which a check sees a kernel: its graph, its generated code, and its launch."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

from lanewise.simulator.checks.catalogue import check_of, kinds
from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.scene import Account, Evidence, Scene
from lanewise.simulator.emitter import Operand, Val
from lanewise.simulator.state import InsertionPoint, Mode, Number, Worker, aligned

if TYPE_CHECKING:
    from lanewise.simulator.checks.support.touch import BufferReach, Touch
    from lanewise.simulator.graph.effects import Event, Moment
    from lanewise.simulator.graph.nodes import Graph
    from lanewise.simulator.meaning import Registers

Some = TypeVar("Some", bound="Observer")
Service = Callable[..., Val | None]
_OF_LAUNCH = ("prepare", "furnish", "review", "abandon", "rewind", "needs_one_order")


class Observer:
    """A check, or books that checks share. Every hook does nothing unless it is overridden."""

    needs: ClassVar[tuple[type[Observer], ...]] = ()
    """Observers that must be on with it, and whose hooks run before its own."""
    moments: ClassVar[tuple[Moment, ...]] = ()
    """The events that `on_event` is for."""
    state_size: ClassVar[int] = 0
    """It gets this many zeroed bytes in each context, at `state_at`."""
    note_size: ClassVar[int] = 0
    """And this many for each region, at `note_at`."""
    needs_one_order = False
    """Further attempts must run their workgroups in the same order each time, and so on one thread."""

    def __init__(self, team: Observers, state_offset: int, note_offset: int) -> None:
        self.team, self._state_offset, self._note_offset = team, state_offset, note_offset

    @classmethod
    def is_on(cls, mode: Mode) -> bool:
        return False

    @property
    def mode(self) -> Mode:
        return self.team.mode

    def state_at(self, worker: Worker[Number]) -> Number:
        return worker.states + self._state_offset

    def note_at(self, worker: Worker[Number], region: Number) -> Number:
        return worker.notes + (region * self.team.note_size + self._note_offset)

    # The graph, once its dead code is gone.

    def instrument(self, graph: Graph) -> None:
        """Add nodes, or facts to those that are there."""

    def hears(self, event: Event, graph: Graph) -> bool:
        """Whether this kernel needs the event. One that no observer hears is dropped."""
        return event.moment in self.moments

    # Generated code. It is shared between kernels, so it may depend only on the mode and the hook's arguments.

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None: ...

    def on_access(self, touch: Touch) -> None: ...

    def on_move(self, touch: Touch) -> None:
        """No check has objected, so from here on the access's bytes may move."""

    def after_access(self, touch: Touch) -> None:
        """Once the bytes have moved. Updates have `after_atomic` alone."""

    def after_atomic(self, place: InsertionPoint) -> None: ...

    def on_buffer(self, reach: BufferReach) -> None: ...

    def on_workgroup(self, place: InsertionPoint) -> None:
        """A workgroup starts in the context."""

    def on_barrier(self, place: InsertionPoint) -> None:
        """All live waves have come to the workgroup's barrier."""

    def services(self) -> Sequence[Service]:
        """Methods that are compiled once, for hooks to call by `InsertionPoint.service`. Each takes a place first."""
        return ()

    # The launch. It may take several attempts, and one instance sees them all.

    def prepare(self, scene: Scene, arena: Arena, threads: int) -> None:
        """An attempt is about to start. The arena lasts until its end."""

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        """Fill in the state and the notes of a new context."""

    def review(self, workers: Sequence[Worker[int]]) -> bool:
        """Between slices and at the end: raise a fault, or say whether only another attempt can tell of one."""
        return False

    def abandon(self, worker: Worker[int]) -> None:
        """The context has faulted. Let go of whatever other threads may be waiting for."""

    def rewind(self) -> None:
        """The attempt is given up, and another follows."""


class Check(Observer):
    kind: ClassVar[str]
    """For `fault.kind`, `ignore=` and the docs' table. Its module has the same name."""
    is_optional: ClassVar[bool] = True
    """A kernel can run on after such a fault, so `fast` and `ignore` switch the check off."""
    help: ClassVar[str | None] = None

    @classmethod
    def is_on(cls, mode: Mode) -> bool:
        return not cls.is_optional or mode.has(cls.kind)

    @classmethod
    def fail(cls, place: InsertionPoint, lanes: Val, *details: Operand) -> None:
        """Fault at the first of these lanes, if there is one."""
        place.fault_in(lanes, cls.kind, *details)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        """By default, the front end has put the words in the site."""
        return Account(evidence.site.label, cls.help)


class Observers:
    """Those that a mode switches on, each after the ones that it needs."""

    def __init__(self, mode: Mode, in_launch: bool = False) -> None:
        """A launch makes only those that take part in it, until another is asked for.

        The checks that cannot be switched off keep nothing, so a launch with `fast` need not import any.
        """
        self.mode = mode
        self.watched = 0  # the host address of the byte that the mode is watching
        is_idle = in_launch and not mode.checks and not mode.watching
        self._layout = layout = _NOBODY if is_idle else _layout_for(mode)
        self.state_size, self.note_size = layout.state_size, layout.note_size
        # A cycle would keep a launch's arrays and shadows until the next collection.
        self._team: Observers | None = weakref.proxy(self) if in_launch else None
        self._members = {
            kind: kind(self._team or self, *layout.offsets[kind])
            for kind in (layout.in_launch if in_launch else layout.offsets)
        }
        self.all = list(self._members.values())

    def __getitem__(self, kind: type[Some]) -> Some:
        if kind not in self._members:
            self._members[kind] = kind(self._team or self, *self._layout.offsets[kind])
        observer = self._members[kind]
        assert isinstance(observer, kind)
        return observer

    def number_of(self, observer: Observer) -> int:
        """The same in generated code and in a launch."""
        return list(self._layout.offsets).index(type(observer))

    def numbered(self, number: int) -> Observer:
        return self[list(self._layout.offsets)[number]]

    def before_move(self, touch: Touch) -> None:
        for observer in self.all:
            observer.on_access(touch)
        for observer in self.all:
            observer.on_move(touch)

    def after_move(self, touch: Touch) -> None:
        for observer in self.all:
            observer.after_access(touch)

    def of_type(self, kind: type[Some]) -> list[Some]:
        return [self[each] for each in self._layout.offsets if issubclass(each, kind)]


class _Layout(NamedTuple):
    offsets: dict[type[Observer], tuple[int, int]]
    """Of each one's state and notes."""
    state_size: int
    note_size: int
    in_launch: list[type[Observer]]


_NOBODY = _Layout({}, 0, 0, [])


@lru_cache(64)
def _layout_for(mode: Mode) -> _Layout:
    offsets, state_size, note_size = {}, 0, 0
    for kind in _switched_on(mode._replace(tracking=())):
        offsets[kind] = state_size, note_size
        state_size, note_size = state_size + aligned(kind.state_size), note_size + kind.note_size
    in_launch = [
        kind
        for kind in offsets
        if any(getattr(kind, name) is not getattr(Observer, name) for name in _OF_LAUNCH)
    ]
    return _Layout(offsets, state_size, note_size, in_launch)


def _switched_on(mode: Mode) -> tuple[type[Observer], ...]:
    def with_needs(observer: type[Observer]) -> list[type[Observer]]:
        return [*(each for need in observer.needs for each in with_needs(need)), observer]

    checks: list[type[Observer]] = [check for check in map(check_of, kinds()) if check.is_on(mode)]
    if mode.watching:
        from lanewise.simulator.checks.support.watch import Watch

        checks.append(Watch)
    return tuple(dict.fromkeys(each for check in checks for each in with_needs(check)))


@lru_cache(64)
def observers_of(mode: Mode) -> Observers:
    """For writing code, which changes nothing in them."""
    return Observers(mode)
