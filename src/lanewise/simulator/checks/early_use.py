"""Machine code uses a register before a wait has covered the load into it."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check


class EarlyUse(Check):
    """Only the lifter knows the registers, so it states these failures: see `frontends.isa.waits`."""

    kind = "early-use"
    help = "put an s_waitcnt before it whose count leaves only newer instructions outstanding"
