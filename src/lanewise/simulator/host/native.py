"""Host code in this process: running it, and replacing a draft that has run for long."""

from __future__ import annotations

import os
from time import thread_time

from lanewise.simulator.host.compilation import optimised, store_plan
from lanewise.simulator.host.linking import Code
from lanewise.simulator.plan import Plan
from lanewise.simulator.state import Mode, Worker

# How long a draft may run. A kernel's first launch is often its last, so there it is about as long as optimising takes.
_FIRST_SECONDS, _DRAFT_SECONDS = (0.0, 0.0) if os.environ.get("LANEWISE_DRAFTS") == "0" else (0.3, 0.002)


class Library:
    """A kernel's code. All state is in workers and frames, so optimised code can take over in mid-launch."""

    def __init__(self, plan: Plan, mode: Mode, key: str | None, is_new: bool) -> None:
        """`key` is the plan's in the disk cache."""
        self._key, self._mode = key, mode if key else None
        self._code = Code(plan.units, self._mode, plan.signature.location)
        self._draft = plan if any(unit.source for unit in plan.units) else None
        self._seconds = 0.0
        self.is_new = is_new  # No launch of it has ended, in any process.

    def run(self, worker: Worker[int]) -> int:
        """Run the scheduler until it returns a `Status`."""
        code = self._code
        worker.kernel = code.kernel
        if not self._draft:
            return code.run(worker.frames, 0)
        start = thread_time()
        status = code.run(worker.frames, 0)
        self._seconds += thread_time() - start
        return status

    def is_worth_optimising(self) -> bool:
        return self._draft is not None and self._seconds >= (
            _FIRST_SECONDS if self.is_new else _DRAFT_SECONDS
        )

    def optimise(self) -> None:
        if plan := self._draft:
            location = plan.signature.location
            plan = plan._replace(units=optimised(plan.units, self._key is not None, location))
            self._code, self._draft = Code(plan.units, self._mode, location), None
            if self._key:
                store_plan(self._key, plan)
