"""A launch runs for longer than its caller allows."""

from __future__ import annotations

from lanewise.ir.diagnostics import KernelFault
from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Scene
from lanewise.simulator.state import Worker


class Timeout(Check):
    kind = "timeout"
    is_optional = False

    @classmethod
    def fault(cls, scene: Scene, worker: Worker[int], seconds: float) -> KernelFault:
        message = f"the kernel was still running at its timeout of {seconds:g} s"
        account = Account(message, "look for a loop that never ends, or allow more time")
        return scene.stopped(cls.kind, account, worker, worker.wave)
