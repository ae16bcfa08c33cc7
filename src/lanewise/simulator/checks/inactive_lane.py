"""A value that is read from a lane which is off, or which the wave does not have, reaches a result."""

from __future__ import annotations

from lanewise.simulator.checks.support.doubts import Doubted


class InactiveLane(Doubted):
    kind = "inactive-lane"
    help = "read from other lanes outside the branch, and keep lane numbers below the wave's size"
