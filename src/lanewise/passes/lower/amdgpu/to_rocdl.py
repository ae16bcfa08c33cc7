"""convert-amdgpu-to-rocdl: each amdgpu op becomes the rocdl op that the chip has for it."""

from __future__ import annotations

from lanewise.ir.core import Op
from lanewise.passes.check.amdgpu import check
from lanewise.passes.lower.amdgpu import (
    buffers,
    conversions,
    cross_lane,
    dots,
    lds,
    lds_barriers,
    matrix,
    tensor_dma,
)
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.target import Target, chipset_option

rules = (
    buffers.rules
    | conversions.rules
    | cross_lane.rules
    | dots.rules
    | lds.rules
    | lds_barriers.rules
    | matrix.rules
    | tensor_dma.rules
)


def run(op: Op, *, chipset: str = "gfx000") -> None:
    chip = chipset_option(chipset)
    for inner in op.walk():
        check(inner, Target(chip, chip.wave), knows_wave=False)
    LlvmRewriter(rules, chip=chip).run(op)
