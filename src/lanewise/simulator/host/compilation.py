"""Compiles host code in workers, through the caches.

New code is first compiled as a draft, without optimisation, which takes a fifth of the time. Most launches are
over before more would pay.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from threading import Thread

from lanewise import cache as disk
from lanewise import worker
from lanewise.ir.diagnostics import UNKNOWN, Location
from lanewise.simulator.cpu import host
from lanewise.simulator.host.recent import Recent
from lanewise.simulator.plan import Plan, Unit

COMPILER = "lanewise.simulator.host.host_compiler"
_BATCH_CHARACTERS = 50_000  # what a worker gets to go on with, while more is being written
_shared: Recent[Unit] = Recent(4096)


class _Batch(Thread):
    """Units that one worker compiles while the caller goes on."""

    def __init__(self, units: list[Unit], optimised: bool, location: Location, after: _Batch | None) -> None:
        super().__init__(daemon=True)
        self.units, self.optimised, self.location, self.after = units, optimised, location, after
        self.failure: Exception | None = None
        self.start()

    def run(self) -> None:
        if self.after:
            self.after.join()
        arguments = [unit.source for unit in self.units], self.optimised, *host()
        try:
            self.images = worker.call(f"{COMPILER}:compile_objects", *arguments, location=self.location)
        except Exception as failure:
            self.failure = failure

    def result(self) -> list[Unit]:
        self.join()
        if self.failure:
            raise self.failure
        return [
            Unit(name, image, "" if self.optimised else source)
            for (name, _, source), image in zip(self.units, self.images)
        ]


class Compilation:
    """The units of one kernel. The workers that are running draft them, as starting another would take longer."""

    def __init__(self, cached: bool) -> None:
        self.cached, self.location = cached, UNKNOWN
        self._known: list[Unit] = []
        self._written: list[Unit] = []
        self._batches: list[_Batch] = []
        self._is_kernel_final = False

    def add(self, text: str, optimised: bool) -> None:
        """The kernel's own module. Unless it is to be `optimised` in the end, its draft is final."""
        self._is_kernel_final = not optimised
        self._written.append(Unit("", b"", text))
        self.dispatch()

    def add_shared(self, name: str, write: Callable[[], str]) -> None:
        """A module that other kernels use too. It is written only if it is new."""
        if self.cached and (known := _find(name)):
            self._known.append(known)
            return
        self._written.append(Unit(name, b"", write()))
        if sum([len(unit.source) for unit in self._written]) > _BATCH_CHARACTERS:
            self.dispatch()

    def dispatch(self) -> None:
        if self._written:
            running = len(worker.process_ids()) or 1
            after = self._batches[-running] if len(self._batches) >= running else None
            self._batches.append(_Batch(self._written, False, self.location, after))
            self._written = []

    def units(self) -> list[Unit]:
        self.dispatch()
        return self._known + [
            unit._replace(source="") if self._is_kernel_final and not unit.name else unit
            for unit in _collect(self._batches, self.cached)
        ]


def optimised(units: list[Unit], cached: bool, location: Location) -> list[Unit]:
    """The same units, none of them a draft. All cores work on those that no cache has."""
    best = [_best_known(unit) for unit in units] if cached else units
    drafts = sorted((unit for unit in best if unit.source), key=lambda unit: -len(unit.source))
    count = min(worker.core_count(), 1 + sum(len(unit.source) for unit in drafts) // _BATCH_CHARACTERS)
    shares = [drafts[first::count] for first in range(count)]
    batches = [_Batch(share, True, location, None) for share in shares if share]
    return [unit for unit in best if not unit.source] + _collect(batches, cached)


def store_plan(key: str, plan: Plan) -> None:
    """Shared units have entries of their own, so it only names them."""
    units = [Unit(unit.name, b"", "") if unit.name else unit for unit in plan.units]
    disk.store(key, plan._replace(units=units).to_plain())


def load_plan(key: str) -> Plan | None:
    if not (stored := disk.load(key)):
        return None
    plan = Plan.from_plain(stored)
    units = [found for unit in plan.units if (found := _find(unit.name) if unit.name else unit)]
    return plan._replace(units=units) if len(units) == len(plan.units) else None


def _find(name: str) -> Unit | None:
    known = _shared.peek(name) or _load(name)
    return known and _shared.put(name, known)


def _best_known(unit: Unit) -> Unit:
    if unit.name and unit.source:
        for find in _shared.peek, _load:
            if (known := find(unit.name)) and not known.source:
                return _shared.put(unit.name, known)
    return unit


def _collect(batches: Iterable[_Batch], cached: bool) -> list[Unit]:
    units = []
    for batch in batches:
        for unit in batch.result():
            units.append(unit)
            if cached and unit.name:
                disk.store(_key(unit.name), tuple(_shared.put(unit.name, unit)))
    return units


def _load(name: str) -> Unit | None:
    stored = disk.load(_key(name))
    return Unit(*stored) if stored else None


def _key(name: str) -> str:
    return disk.key("simulator helper", name, host())
