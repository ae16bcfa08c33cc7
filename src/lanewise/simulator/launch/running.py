"""Drives a launch in slices of a few milliseconds, between which Python sees signals and deadlines."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cached_property
from math import prod

from lanewise.ir.diagnostics import KernelFault
from lanewise.progress import Progress
from lanewise.simulator.checks import faults
from lanewise.simulator.host.native import Library
from lanewise.simulator.launch.printing import printed_text
from lanewise.simulator.launch.workspace import Seat, Workspace
from lanewise.simulator.state import Fault, Status

_FIRST_FUEL, _MOST_FUEL = 1 << 16, 1 << 21
_SLICE_SECONDS = 0.01
_BATCHES_PER_THREAD, _LARGEST_BATCH = 256, 256
_REMEMBERED_STATES = 1024


class Run:
    """Each host thread starts with one seat, and gets more only when all workgroups under way wait for others.

    The caller's thread runs the first slice alone, so that a small launch starts no other.
    """

    def __init__(
        self, space: Workspace, library: Library, tracking: Callable[[], Library], threads: int
    ) -> None:
        self.space, self.library, self.load_tracking = space, library, tracking
        self.groups = prod(space.grid)
        # With one thread, what a kernel prints comes in the grid's order.
        self.wanted = 1 if space.plan.prints else min(threads, self.groups)
        self.seats: list[Seat] = []
        self.helpers: list[threading.Thread] = []
        self.failures: list[BaseException] = []
        self.changes = 0  # how many slices have got anywhere, on any thread
        self.stuck_since: dict[Seat, int | None] = {}

    @cached_property
    def tracking(self) -> Library:
        return self.load_tracking()

    def complete(self, timeout: float | None, progress: Progress) -> None:
        self.timeout, self.progress, self.started = timeout, progress, time.monotonic()
        try:
            self.work(self.new_seat(), leads=True)
            for helper in self.helpers:
                while helper.is_alive():
                    helper.join(0.1)
                    self.report()
        except BaseException as failure:
            self.failures.insert(0, failure)
        for helper in self.helpers:
            if helper.is_alive():
                helper.join()
        if self.failures:
            raise min(self.failures, key=lambda failure: (getattr(failure, "workgroup", None) or ())[::-1])
        self.report()

    def new_seat(self) -> Seat:
        batch = min(self.groups // (self.wanted * _BATCHES_PER_THREAD), _LARGEST_BATCH)
        # A workgroup that polls may be waiting for the next one, which must then be free to start elsewhere.
        self.seats.append(
            seat := Seat(self.space, self.library.kernel, 1 if self.space.plan.polls else batch or 1)
        )
        self.stuck_since[seat] = None
        return seat

    def report(self) -> None:
        self.progress(sum(seat.worker.finished for seat in self.seats), self.groups)

    def start_helpers(self) -> None:
        while len(self.helpers) + 1 < self.wanted and self.space.queue.value < self.groups:
            self.helpers.append(helper := threading.Thread(target=self.help, args=(self.new_seat(),)))
            helper.start()

    def help(self, seat: Seat) -> None:
        try:
            self.work(seat)
        except BaseException as failure:
            self.failures.append(failure)

    def work(self, seat: Seat, leads: bool = False) -> None:
        turns, fuel = deque([seat]), _FIRST_FUEL
        while turns and not self.failures:
            seat, start, changes = turns.popleft(), time.monotonic(), self.changes
            finished = seat.worker.finished
            if not self.run_slice(seat, fuel):
                self.changes += 1
                del self.stuck_since[seat]
                continue
            turns.append(seat)
            fuel = min(2 * fuel, _MOST_FUEL) if time.monotonic() - start < _SLICE_SECONDS else fuel // 2 + 1
            if leads:
                self.report()
                self.start_helpers()
            if self.space.plan.polls and seat.only_polled() and seat.worker.finished == finished:
                turns += self.seats_to_relieve(seat, changes)
                fuel = _FIRST_FUEL
            else:
                seat.states.clear()
                self.changes += 1

    def run_slice(self, seat: Seat, fuel: int) -> bool:
        """Whether the seat has more to do."""
        seat.worker.fuel = fuel
        while (status := self.resume(seat)) != Status.ENDED:
            if status != Status.PAUSED:
                self.attend(seat, status)
            if self.timeout is not None and time.monotonic() - self.started > self.timeout:
                raise faults.timed_out(self.space, seat, self.timeout)
            if status == Status.PAUSED or self.failures:
                return True
        return False

    def resume(self, seat: Seat) -> int:
        library = self.library if seat.worker.kernel == self.library.kernel else self.tracking
        return library.run(seat.worker.frames, 0)

    def attend(self, seat: Seat, status: int) -> None:
        if status == Status.FAULTED:
            fault = faults.recorded_fault(self.space, seat)
            raise self.race_behind(seat) or fault
        if status == Status.NEEDS_TRACKING:
            waited = time.monotonic()
            seat.worker.kernel = self.tracking.kernel
            self.started += time.monotonic() - waited
        else:
            sys.stdout.write(printed_text(self.space, seat))

    def race_behind(self, seat: Seat) -> KernelFault | None:
        """LDS may seem uninitialised only because the wave that writes it has not had its turn yet."""
        worker = seat.worker
        worker.is_last_round, worker.fuel = 1, _MOST_FUEL
        while worker.fault == Fault.UNINITIALISED:
            worker.turn &= ~(1 << worker.wave)
            if self.resume(seat) != Status.FAULTED:
                return None
            if worker.fault == Fault.LDS_RACE:
                return faults.recorded_fault(self.space, seat)
        return None

    def seats_to_relieve(self, seat: Seat, changes: int) -> list[Seat]:
        """This seat's workgroup is waiting. If all others are too, later ones start, as far as a GPU holds them."""
        room = min(seat.most_resident - len(self.seats), self.groups - self.space.queue.value)
        if room <= 0 and (state := seat.fingerprint()) not in seat.states:
            # Only a workgroup that comes back to an earlier state is sure never to get on by itself.
            if len(seat.states) > _REMEMBERED_STATES:
                seat.states.clear()
            seat.states.add(state)
            self.changes += 1
            return []
        self.stuck_since[seat] = changes
        if set(self.stuck_since.copy().values()) != {self.changes}:
            return []
        if room <= 0:
            raise faults.deadlock(
                self.space, min(self.stuck_since.copy(), key=lambda each: each.worker.group)
            )
        self.changes += 1
        return [self.new_seat() for _ in range(min(room, len(self.seats)))]
