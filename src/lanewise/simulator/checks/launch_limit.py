"""The chip would refuse the launch, or give its threads wrong ids."""

from __future__ import annotations

from math import prod

from lanewise.ir.diagnostics import KernelFault
from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Scene
from lanewise.simulator.state import Space


class LaunchLimit(Check):
    kind = "launch-limit"

    def prepare(self, scene: Scene, arena: Arena, threads: int) -> None:
        if account := _large_block(scene) or _tall_grid(scene) or _much_private_memory(scene):
            fault = KernelFault(account.message, scene.plan.signature.location, help=account.help)
            fault.kind = self.kind
            raise fault


def _large_block(scene: Scene) -> Account | None:
    threads, most = prod(scene.block), scene.plan.compiled_threads
    if threads <= most:
        return None
    return Account(
        f"block {scene.block} has {threads} threads, but a kernel that states no block is compiled for at most {most}",
        "state the block in the kernel, by @lw.kernel(block=...) or known_block_size",
    )


def _tall_grid(scene: Scene) -> Account | None:
    most = scene.chip.max_grid_height
    if max(scene.grid[1:]) <= most:
        return None
    return Account(
        f"the grid is {scene.grid}, but {scene.chip} numbers at most {most:,} workgroups along y and z",
        "put the long axis along x",
    )


def _much_private_memory(scene: Scene) -> Account | None:
    arrays = [
        each for each in scene.plan.allocations if each.space == Space.PRIVATE and each.filled != "stack"
    ]
    size, most = sum(each.size for each in arrays), scene.chip.max_wave_scratch // scene.lanes
    if size <= most:
        return None
    return Account(
        f"the kernel's private arrays take {size:,} bytes, but a lane has at most {most:,} on {scene.chip}",
        "keep large arrays in global memory",
    )
