"""Lowers `gpu.barrier`, with the fences that it asks for."""

from __future__ import annotations

from lanewise.dialects.gpu.threads import Barrier
from lanewise.dialects.llvm.attributes import MMRATag
from lanewise.hardware.chips import Feature
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()

_WORKGROUP_BARRIER = -1
_SHARED_SPACES = {
    "workgroup": "local",
    "global": "global",
}  # and the names by which a fence is narrowed to one


def fence_only(space: str) -> dict[str, MMRATag]:
    return {"llvm.mmra": MMRATag("amdgpu-synchronize-as", _SHARED_SPACES[space])}


def wait_for_workgroup(b: LlvmRewriter) -> None:
    """It orders no memory access."""
    if Feature.SPLIT_BARRIER in b.chip.has:
        b.rocdl.s_barrier_signal(id=_WORKGROUP_BARRIER)
        b.rocdl.s_barrier_wait(id=_WORKGROUP_BARRIER)
    else:
        b.rocdl.s_barrier()


@rules.rule
def lower_barrier(op: Barrier, b: LlvmRewriter) -> tuple[()]:
    if op.scope == "cluster":
        raise op.error("has the scope 'cluster', which Lanewise does not support")
    listed = _SHARED_SPACES if op.address_spaces is None else op.address_spaces
    spaces = [space for space in _SHARED_SPACES if space in listed]
    in_wave = op.scope == "subgroup"

    def fence(ordering: str) -> None:
        if spaces:
            attrs = fence_only(spaces[0]) if len(spaces) == 1 else None
            b.llvm.fence(ordering=ordering, syncscope="wavefront" if in_wave else "workgroup", attrs=attrs)

    if not in_wave and len(spaces) == len(_SHARED_SPACES):
        b.rocdl.barrier()
        return ()
    fence("release")
    if in_wave:
        b.rocdl.wave_barrier()
    else:
        wait_for_workgroup(b)
    fence("acquire")
    return ()
