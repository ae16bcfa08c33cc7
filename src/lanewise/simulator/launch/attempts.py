"""Runs a launch until the checks are satisfied.

Ordinary code only notices undefined data, such as that of uninitialised memory or of a load that races. Whether
it matters shows when the launch is undone and run again, with code that follows that data.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from lanewise.ir.diagnostics import KernelFault
from lanewise.progress import Progress
from lanewise.simulator.checks.support.observer import Observers
from lanewise.simulator.checks.support.undefined import UndefinedSource
from lanewise.simulator.host.native import Library
from lanewise.simulator.launch.running import Limits, Run, UndefinedUse, Unsettled
from lanewise.simulator.launch.workspace import Workspace
from lanewise.simulator.plan import Plan
from lanewise.simulator.state import Mode

_FIRST_PATIENCE, _PATIENCE_GROWTH = 8, 4  # in slices; so all attempts but the last take a third as long as it


class Loaded(NamedTuple):
    plan: Plan
    library: Library


class Attempts:
    def __init__(
        self,
        space: Workspace,
        load: Callable[[Mode], Loaded],
        threads: int,
        timeout: float | None,
        progress: Progress,
    ) -> None:
        self.space, self.load, self.threads, self.progress = space, load, threads, progress
        self.observers = Observers(space.mode, in_launch=True)
        self.timeout, self.started = timeout, time.monotonic()
        self.patience = _FIRST_PATIENCE
        self.most_printed = self.printed = self.most_finished = 0

    def complete(self, library: Library) -> Run:
        self.library = library
        while True:
            try:
                return self.attempt()
            except Unsettled as stop:
                self.patience = _PATIENCE_GROWTH * max(self.patience, stop.slices)
                sources = (each for each in stop.observers if isinstance(each, UndefinedSource))
                self.track({each.name for each in sources if each.needs_tracking})
            except UndefinedUse as use:
                raise self.blame(use) from None

    def attempt(self) -> Run:
        self.printed = 0
        limits = Limits(self.threads, self.timeout, self.started, self.patience)
        run = Run(self.space, self.library, self.observers, limits, self.report, self.print)
        self.scene, self.arena = run.scene, run.arena  # Blaming and rewinding read them afterwards.
        try:
            run.complete()
        finally:
            self.started = run.limits.started
        return run

    def track(self, sources: set[str]) -> None:
        self.rewind()
        space, waited = self.space, time.monotonic()
        space.mode = self.observers.mode = space.mode._replace(
            tracking=tuple(sorted({*space.mode.tracking, *sources}))
        )
        space.plan, self.library = self.load(space.mode)
        self.started += time.monotonic() - waited

    def rewind(self) -> None:
        for observer in self.observers.all:
            observer.rewind()
        if any(observer.needs_one_order for observer in self.observers.all):
            self.threads = 1

    def blame(self, use: UndefinedUse) -> KernelFault:
        """Shadows do not say where their bits come from. If several causes gave some, each is tried alone."""
        sources = self.observers.of_type(UndefinedSource)
        culprits = sorted(
            (each for each in sources if each.finding(use.worker).count), key=lambda each: each.rank
        )
        fault = culprits[0].blame(self.scene, use.worker, use.sink)
        self.patience = sys.maxsize
        causes = [(culprit, cause) for culprit in culprits for cause in culprit.causes()]
        for culprit, cause in causes if len(causes) > 1 else ():
            for source in sources:
                source.is_muted, source.sole = source is not culprit, cause
            self.rewind()
            try:
                with suppress(Unsettled):
                    self.attempt()
            except UndefinedUse as again:
                return culprit.blame(self.scene, again.worker, again.sink)
        return fault

    def report(self, finished: int, total: int) -> None:
        self.most_finished = max(self.most_finished, finished)
        self.progress(self.most_finished, total)

    def print(self, text: str) -> None:
        """A kernel that prints runs on one thread, so each attempt prints the same."""
        sys.stdout.write(text[max(0, self.most_printed - self.printed) :])
        self.printed += len(text)
        self.most_printed = max(self.most_printed, self.printed)
