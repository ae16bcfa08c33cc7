"""Drives a launch in slices of a few milliseconds, between which Python sees signals and deadlines."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from functools import cached_property
from math import prod

from lanewise.ir.diagnostics import KernelFault
from lanewise.simulator import faults
from lanewise.simulator.native import Library
from lanewise.simulator.printing import printed_text
from lanewise.simulator.state import Fault, Status
from lanewise.simulator.workspace import Thread, Workspace

Progress = Callable[[int, int], None]
_FIRST_FUEL, _MOST_FUEL = 1 << 16, 1 << 21
_SLICE_SECONDS = 0.01
_BATCHES_PER_THREAD, _LARGEST_BATCH = 256, 256
_REMEMBERED_STATES = 1024


class Run:
    """The caller's thread runs the first slice alone, so that a small launch starts no other."""

    def __init__(
        self, space: Workspace, library: Library, tracking: Callable[[], Library], threads: int
    ) -> None:
        self.space, self.library, self.load_tracking = space, library, tracking
        self.groups = prod(space.grid)
        self.wanted = (
            1 if space.plan.prints else min(threads, self.groups)
        )  # Output comes in the grid's order.
        self.threads: list[Thread] = []
        self.helpers: list[threading.Thread] = []
        self.failures: list[BaseException] = []
        self.changes = 0  # how many slices have got anywhere, on any thread
        self.stuck_since: dict[Thread, int | None] = {}

    @cached_property
    def tracking(self) -> Library:
        return self.load_tracking()

    def complete(self, timeout: float | None, progress: Progress | None) -> None:
        self.timeout, self.progress, self.started = timeout, progress, time.monotonic()
        try:
            self.work(self.new_thread())
            for helper in self.helpers:
                while helper.join(0.1) or helper.is_alive():  # type: ignore[func-returns-value]
                    self.report()
        except BaseException as failure:
            self.failures.insert(0, failure)
        for helper in self.helpers:
            helper.join()
        if self.failures:
            raise min(self.failures, key=lambda failure: (getattr(failure, "workgroup", None) or ())[::-1])
        self.report()

    def new_thread(self) -> Thread:
        batch = min(self.groups // (self.wanted * _BATCHES_PER_THREAD), _LARGEST_BATCH)
        self.threads.append(thread := Thread(self.space, self.library.kernel, max(1, batch)))
        self.stuck_since[thread] = None
        return thread

    def report(self) -> None:
        if self.progress:
            self.progress(sum(thread.worker.finished for thread in self.threads), self.groups)

    def help(self, thread: Thread) -> None:
        try:
            self.work(thread)
        except BaseException as failure:
            self.failures.append(failure)

    def work(self, thread: Thread) -> None:
        worker, run, fuel = thread.worker, self.library.run, _FIRST_FUEL
        states: set[int] = set()
        worker.fuel, start, changes = fuel, time.monotonic(), self.changes
        while not self.failures and (status := run(worker.frames, 0)) != Status.ENDED:
            if status == Status.NEEDS_TRACKING:
                waited = time.monotonic()
                worker.kernel, run = self.tracking.kernel, self.tracking.run
                self.started += time.monotonic() - waited
            elif status != Status.PAUSED:
                self.attend(thread, status)
            now = time.monotonic()
            if self.timeout is not None and now - self.started > self.timeout:
                raise faults.timed_out(self.space, thread, self.timeout)
            if status == Status.PAUSED:
                self.between_slices(thread, states, changes)
                fuel = min(2 * fuel, _MOST_FUEL) if now - start < _SLICE_SECONDS else max(fuel // 2, 1)
                worker.fuel, start, changes = fuel, time.monotonic(), self.changes
        self.changes += 1
        del self.stuck_since[thread]

    def attend(self, thread: Thread, status: int) -> None:
        if status == Status.FAULTED:
            fault = faults.recorded_fault(self.space, thread)
            raise self.race_behind(thread) or fault
        sys.stdout.write(printed_text(self.space, thread))

    def race_behind(self, thread: Thread) -> KernelFault | None:
        """LDS may seem uninitialised only because the wave that writes it has not had its turn yet."""
        worker = thread.worker
        worker.is_last_round, worker.fuel = 1, _MOST_FUEL
        while worker.fault == Fault.UNINITIALISED:
            worker.turn &= ~(1 << worker.wave)
            if self.tracking.run(worker.frames, 0) != Status.FAULTED:
                return None
            if worker.fault == Fault.LDS_RACE:
                return faults.recorded_fault(self.space, thread)
        return None

    def between_slices(self, thread: Thread, states: set[int], changes: int) -> None:
        if thread is self.threads[0]:
            self.report()
            while len(self.threads) < self.wanted and self.space.queue.value < self.groups:
                self.helpers.append(helper := threading.Thread(target=self.help, args=(self.new_thread(),)))
                helper.start()
        if self.space.plan.has_atomics:
            self.watch_for_deadlock(thread, states, changes)

    def watch_for_deadlock(self, thread: Thread, states: set[int], changes: int) -> None:
        """A workgroup that comes back to an earlier state, with memory unchanged, can only be freed by another."""
        changed, thread.worker.changed_memory = thread.worker.changed_memory, 0
        if changed or len(states) > _REMEMBERED_STATES:
            states.clear()
        if changed or (state := thread.fingerprint()) not in states:
            states.update([] if changed else [state])
            self.changes += 1
            return
        self.stuck_since[thread] = changes
        if set(self.stuck_since.copy().values()) == {self.changes}:
            raise faults.deadlock(self.space, thread)
