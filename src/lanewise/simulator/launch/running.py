"""Drives a launch in slices of a few milliseconds, between which Python sees signals and deadlines."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from math import prod
from typing import NamedTuple

from lanewise.ir.diagnostics import KernelFault
from lanewise.progress import Progress
from lanewise.simulator.checks.catalogue import check_of, kinds
from lanewise.simulator.checks.deadlock import Deadlock
from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.observer import Observer, Observers
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.checks.support.undefined import UNDEFINED
from lanewise.simulator.checks.timeout import Timeout
from lanewise.simulator.host.native import Library
from lanewise.simulator.launch.printing import Printer
from lanewise.simulator.launch.workspace import WorkgroupContext, Workspace
from lanewise.simulator.state import MAX_DETAILS, Fault, Sink, Status, Worker, kind_code

_FIRST_FUEL, _MOST_FUEL = 1 << 16, 1 << 21
_SLICE_SECONDS = 0.01
_BATCHES_PER_THREAD, _LARGEST_BATCH = 256, 256
_REMEMBERED_STATES = 1024
_SLICES_OF_GRACE = 2  # after the first doubt, in which the workgroup's other waves may show its cause


class Limits(NamedTuple):
    threads: int
    timeout: float | None
    started: float
    patience: int
    """How many slices must have run before the attempt is given up."""


class Unsettled(Exception):
    """These observers need another attempt."""

    def __init__(self, observers: list[Observer], slices: int) -> None:
        self.observers, self.slices = observers, slices


class UndefinedUse(Exception):
    """Undefined data has reached a result, in this worker's memory."""

    def __init__(self, worker: Worker[int], sink: Sink) -> None:
        self.worker, self.sink = worker, sink


class Run:
    """Each host thread starts with one context, and gets more only when all workgroups under way wait for others.

    The caller's thread runs the first slice alone, so that a small launch starts no other.
    """

    def __init__(
        self,
        space: Workspace,
        library: Library,
        observers: Observers,
        limits: Limits,
        progress: Progress,
        print: Callable[[str], None],
    ) -> None:
        self.space, self.library, self.observers, self.limits = space, library, observers, limits
        self.progress, self.scene = progress, space.scene()
        self.printer = Printer(self.scene, space.fresh_host_calls(), print)
        self.groups, self.queue, self.arena = prod(space.grid), ctypes.c_int64(), Arena()
        # With one thread, what a kernel prints comes in the grid's order.
        self.wanted = 1 if space.plan.prints else min(limits.threads, self.groups)
        self.contexts: list[WorkgroupContext] = []
        self.helpers: list[threading.Thread] = []
        self.failures: list[BaseException] = []
        self.changes = 0  # how many slices have got anywhere, on any thread
        self.stuck_since: dict[WorkgroupContext, int | None] = {}
        self.slices = self.doubts = 0
        self.verdicts: list[KernelFault] = []
        self.lock = threading.Lock()

    def complete(self) -> None:
        for observer in self.observers.all:
            observer.prepare(self.scene, self.arena, self.wanted)
        try:
            self.work(self.new_context(), leads=True)
            for helper in self.helpers:
                while helper.is_alive():
                    helper.join(0.1)
                    self.optimise()
                    self.report()
        except BaseException as failure:
            self.failures.insert(0, failure)
        for helper in self.helpers:
            if helper.is_alive():
                helper.join()
        self.library.is_new = False
        self.conclude()
        sys.stderr.writelines(text for _, text in sorted(self.printer.errors.items()))
        self.report()

    def conclude(self) -> None:
        """A fault may only follow from a race or from undefined data, so the observers have the first word."""
        failure = min(self.failures, key=_precedence, default=None)
        is_open = (
            isinstance(failure, KernelFault) and failure.kind != Timeout.kind and failure not in self.verdicts
        )
        if (is_open or isinstance(failure, Unsettled | UndefinedUse | None)) and (
            doubters := self.doubters()
        ):
            raise Unsettled(doubters, self.slices)
        if failure:
            raise failure

    def doubters(self) -> list[Observer]:
        workers = [context.worker for context in self.contexts]
        try:
            return [observer for observer in self.observers.all if observer.review(workers)]
        except KernelFault as verdict:
            self.verdicts.append(verdict)
            raise

    def review(self) -> None:
        with self.lock:
            self.slices += 1
            if not self.verdicts and (doubters := self.doubters()):
                self.doubts += 1
                if self.doubts > _SLICES_OF_GRACE and self.slices > self.limits.patience:
                    raise Unsettled(doubters, self.slices)

    def new_context(self) -> WorkgroupContext:
        batch = min(self.groups // (self.wanted * _BATCHES_PER_THREAD), _LARGEST_BATCH)
        with self.lock:
            worker = (context := WorkgroupContext(self.space, self.observers, self.arena)).worker
            worker.queue, worker.context = ctypes.addressof(self.queue), len(self.contexts)
            worker.is_alone = self.wanted == 1
            # A workgroup that polls may be waiting for the next one, which must then be free to start elsewhere.
            worker.batch = 1 if self.space.plan.polls else batch or 1
            self.contexts.append(context)
        self.stuck_since[context] = None
        return context

    def report(self) -> None:
        self.progress(sum(context.worker.finished for context in self.contexts), self.groups)

    def optimise(self) -> None:
        """Time spent compiling does not count against the timeout."""
        if self.library.is_worth_optimising():
            before = time.monotonic()
            limits, self.limits = self.limits, self.limits._replace(timeout=None)
            self.library.optimise()
            self.limits = limits._replace(started=limits.started + time.monotonic() - before)

    def start_helpers(self) -> None:
        while len(self.helpers) + 1 < self.wanted and self.queue.value < self.groups:
            self.helpers.append(helper := threading.Thread(target=self.help, args=(self.new_context(),)))
            helper.start()

    def help(self, context: WorkgroupContext) -> None:
        try:
            self.work(context)
        except BaseException as failure:
            self.failures.append(failure)

    def work(self, context: WorkgroupContext, leads: bool = False) -> None:
        turns, fuel = deque([context]), _FIRST_FUEL
        while turns and not self.failures:
            if leads:
                self.optimise()
            context, start, changes = turns.popleft(), time.monotonic(), self.changes
            finished = context.worker.finished
            if not self.run_slice(context, fuel):
                self.changes += 1
                del self.stuck_since[context]
                continue
            turns.append(context)
            self.review()
            fuel = min(2 * fuel, _MOST_FUEL) if time.monotonic() - start < _SLICE_SECONDS else fuel // 2 + 1
            if leads:
                self.report()
                self.start_helpers()
            if self.space.plan.polls and context.only_polled() and context.worker.finished == finished:
                turns += self.contexts_to_relieve(context, changes)
                fuel = _FIRST_FUEL
                os.sched_yield()  # The thread that it waits for may be waiting for this core.
            else:
                context.states.clear()
                self.changes += 1

    def run_slice(self, context: WorkgroupContext, fuel: int) -> bool:
        """Whether the context has more to do."""
        context.worker.fuel = fuel
        timeout = self.limits.timeout
        while (status := self.library.run(context.worker)) != Status.ENDED:
            if status == Status.FAULTED:
                for observer in self.observers.all:
                    observer.abandon(context.worker)
                raise self.recorded_fault(context.worker)
            if status == Status.PRINTING:
                self.attend(context)
            if timeout is not None and time.monotonic() - self.limits.started > timeout:
                raise Timeout.fault(self.scene, context.worker, timeout)
            if status == Status.PAUSED or self.failures:
                return True
        return False

    def attend(self, context: WorkgroupContext) -> None:
        self.printer.serve(context.worker)

    def recorded_fault(self, worker: Worker[int]) -> Exception:
        fault = Fault(worker.fault)
        details, site = (
            (ctypes.c_int64 * MAX_DETAILS).from_address(fault.details)[:],
            self.scene.plan.site(fault.site),
        )
        if fault.kind == kind_code(UNDEFINED):
            return UndefinedUse(worker, Sink(details[0]))
        if kind := next((kind for kind in kinds() if kind_code(kind) == fault.kind), None):
            account = check_of(kind).describe(Evidence(self.scene, worker, site, details))
        else:
            last_words = self.printer.errors.get((worker.group, worker.wave, fault.lane), "").strip()
            message = f"{site.label}: {last_words}" if last_words else site.label
            kind, account = site.kind, Account(message, check_of(site.kind).help)
        return self.scene.fault(kind, account, fault.site, worker.group, worker.wave, fault.lane)

    def contexts_to_relieve(self, context: WorkgroupContext, changes: int) -> list[WorkgroupContext]:
        """This context's workgroup is waiting. If all others are too, later ones start, as far as a GPU holds them."""
        room = min(context.most_resident - len(self.contexts), self.groups - self.queue.value)
        if room <= 0 and (state := context.fingerprint()) not in context.states:
            # Only a workgroup that comes back to an earlier state is sure never to get on by itself.
            if len(context.states) > _REMEMBERED_STATES:
                context.states.clear()
            context.states.add(state)
            self.changes += 1
            return []
        self.stuck_since[context] = changes
        if set(self.stuck_since.copy().values()) != {self.changes}:
            return []
        if room <= 0:
            first = min(self.stuck_since.copy(), key=lambda each: each.worker.group)
            are_some_left = self.queue.value < self.groups
            raise Deadlock.fault(self.scene, first.worker, context.most_resident if are_some_left else None)
        self.changes += 1
        return [self.new_context() for _ in range(min(room, len(self.contexts)))]


def _precedence(failure: BaseException) -> tuple[int, ...]:
    """Of several threads' failures, an interruption comes first, and then the fault of the lowest workgroup."""
    if isinstance(failure, KernelFault):
        return 1, *(failure.workgroup or ())[::-1]
    return (2 if isinstance(failure, UndefinedUse) else 3 if isinstance(failure, Unsettled) else 0,)
