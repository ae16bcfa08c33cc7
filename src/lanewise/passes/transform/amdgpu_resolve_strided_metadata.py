"""amdgpu-resolve-strided-metadata: reads the layout of a fat buffer from the memref that it was cast from."""

from __future__ import annotations

from lanewise.dialects.amdgpu.buffers import FatRawBufferCast
from lanewise.dialects.memref.views import ExtractStridedMetadata
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet
from lanewise.ir.types import index
from lanewise.passes.transform.folding.greedy import rewrite_greedily

rules = RuleSet()


@rules.rule
def read_through_cast(op: ExtractStridedMetadata, b: Rewriter) -> list[Value] | None:
    cast = op.source.owner
    base: Value = op.source
    if not isinstance(cast, FatRawBufferCast):
        return None
    _, offset, *extents = b.memref.extract_strided_metadata(cast.source).results
    if base.type is not op.results[0].type:
        base = b.memref.reinterpret_cast(
            base, static_offsets=[0], static_sizes=[], static_strides=[], type=op.results[0].type
        )
    return [base, b.constant(0, index) if cast.reset_offset else offset, *extents]


def run(op: Op) -> None:
    rewrite_greedily(op, rules)
