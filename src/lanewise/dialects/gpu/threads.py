"""Where a thread is, and what threads do together."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.func import ReturnLike
from lanewise.dialects.gpu.base import ADDRESS_SPACE, WORKGROUP, gpu
from lanewise.dialects.vector.combining import COMBINERS, check_combiner
from lanewise.ir.constraints import AnyFloat, AnyInteger, Signless, vector_of
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Body, Operand, Operands, OptionalOperand, Result
from lanewise.ir.functions import check_types
from lanewise.ir.kinds import STRING, UNIT, Int, ListOf
from lanewise.ir.types import MemRefType, i1, i8, i32, index

DIMENSION = gpu.enum("dim", "x y z")
REDUCTION = gpu.enum("all_reduce_op", " ".join(COMBINERS))
_LaneData = AnyInteger | AnyFloat | vector_of(Signless, AnyFloat, rank=1)
_POWER_OF_TWO = Int(i32, [1 << power for power in range(31)])
_POWER_OF_TWO.summary = "an i32 power of two"


class Index(Op):
    pure = True
    upper_bound = Attr(index, optional=True)
    result = Result(index)
    syntax = "(`upper_bound` $upper_bound^)? attr-dict `:` type($result)"


class Coordinate(Index):
    dimension = Attr(DIMENSION)
    syntax = "$dimension (`upper_bound` $upper_bound^)? attr-dict"

    def result_names(self) -> Sequence[str]:
        return (f"{self.name.removeprefix('gpu.')}_{self.dimension}",)


gpu.table(
    Coordinate,
    {
        "thread_id": "The thread's place in its workgroup.",
        "block_id": "The workgroup's place in the grid.",
        "block_dim": "The number of threads in a workgroup.",
        "grid_dim": "The number of workgroups in the grid.",
        "global_id": "The thread's place in the grid.",
        "cluster_id": "The cluster's place in the grid.",
        "cluster_dim": "The number of clusters in the grid.",
        "cluster_block_id": "The workgroup's place in its cluster.",
        "cluster_dim_blocks": "The number of workgroups in a cluster.",
    },
)
gpu.table(
    Index,
    {
        "subgroup_id": "The wave's place in its workgroup.",
        "subgroup_size": "The number of lanes in a wave.",
        "num_subgroups": "The number of waves in a workgroup.",
    },
)
gpu.table(
    Index, {"lane_id": "The thread's place in its wave."}, syntax="(`upper_bound` $upper_bound^)? attr-dict"
)


@gpu.op("barrier", convergent=True)
class Barrier(Op):
    """Waits for the whole workgroup, or for the `scope`, and makes earlier writes visible to all of it.

    With `memfence`, that holds only for the memory listed.
    """

    address_spaces = Attr(ListOf(ADDRESS_SPACE), optional=True)
    scope = Attr(gpu.enum("barrier_scope", "subgroup workgroup cluster", brackets=True), optional=True)
    syntax = "oilist(`memfence` $address_spaces | `scope` $scope) attr-dict"


@gpu.op("ballot", newer=True, convergent=True, only_reads=True)
class Ballot(Op):
    """Bit n is set if lane n of the wave is active, and its `predicate` is true."""

    predicate = Operand(i1)
    result = Result(Signless)
    syntax = "$predicate attr-dict `:` type($result)"


class _Exchange(Op):
    convergent = only_reads = True

    def result_names(self) -> Sequence[str]:
        return f"{self.name.removeprefix('gpu.')}Result", "valid"


@gpu.op("shuffle")
class Shuffle(_Exchange):
    """The value of lane `lane ^ offset`, `lane - offset`, `lane + offset` or `offset`, if within `width`."""

    mode = Attr(gpu.enum("shuffle_mode", "xor down up idx"))
    value, offset, width = Operand(_LaneData), Operand(i32), Operand(i32)
    result, valid = Result(like=value), Result(i1)
    syntax = "$mode $value `,` $offset `,` $width attr-dict `:` type($value)"


@gpu.op("rotate")
class Rotate(_Exchange):
    """The value of lane `(lane + offset) mod width`."""

    value = Operand(_LaneData)
    offset, width = Attr(i32), Attr(_POWER_OF_TWO)
    result, valid = Result(like=value), Result(i1)
    syntax = "$value `,` $offset `,` $width attr-dict `:` type($value)"

    def verify(self) -> None:
        if not 0 <= self.offset < self.width:
            raise self.error(f"needs an offset from 0 to {self.width - 1}")


@gpu.op("subgroup_broadcast", convergent=True, only_reads=True)
class SubgroupBroadcast(Op):
    """The value of the first active lane, or of one lane that all agree on."""

    src, lane = Operand(), OptionalOperand(i32)
    broadcast_type = Attr(gpu.enum("broadcast", "first_active_lane specific_lane"))
    result = Result(like=src)
    syntax = "$src `,` $broadcast_type ($lane^)? attr-dict `:` type($result)"

    def verify(self) -> None:
        if (self.lane is None) == (self.broadcast_type == "specific_lane"):
            raise self.error("takes a lane with specific_lane, and only then")


@gpu.op("subgroup_reduce", convergent=True)
class SubgroupReduce(Op):
    """Combines the values of a wave, or of each cluster of `cluster_size` lanes `cluster_stride` apart."""

    op = Attr(REDUCTION)
    value = Operand(_LaneData)
    uniform = Attr(UNIT)
    cluster_size, cluster_stride = Attr(_POWER_OF_TWO, optional=True), Attr(_POWER_OF_TWO, default=1)
    result = Result(like=value)
    syntax = """$op $value (`uniform` $uniform^)?
        (`cluster` `(` `size` `=` $cluster_size^ (`,` `stride` `=` $cluster_stride^)? `)`)?
        attr-dict `:` functional-type($value, $result)"""

    def verify(self) -> None:
        check_combiner(self, self.op, self.value.type.element)
        if self.cluster_stride != 1 and self.cluster_size is None:
            raise self.error("has a cluster stride, so it needs a cluster size")


@gpu.op("all_reduce", convergent=True, isolated=True)
class AllReduce(Op):
    """Combines the values of a whole workgroup, by a named operation or by its region."""

    op = Attr(REDUCTION, optional=True)
    value = Operand(AnyInteger | AnyFloat)
    uniform = Attr(UNIT)
    result = Result(like=value)
    body = Body(optional=True)
    syntax = "($op^)? $value (`uniform` $uniform^)? $body attr-dict `:` functional-type($value, $result)"

    def verify(self) -> None:
        type = self.value.type
        if (self.op is None) != bool(self.body.blocks):
            raise self.error("takes either an operation or a region")
        if self.op:
            return check_combiner(self, self.op, type)
        check_types(self, "has a region that takes", self.body.entry.args, [type, type], "combines")
        for last in [block.ops[-1] for block in self.body.blocks if block.ops and not block.successors]:
            check_types(last, "yields", last.operands, [type], "the reduction gives")


@gpu.op("yield")
class Yield(ReturnLike):
    """Ends the region of a reduction."""


@gpu.op("printf")
class Printf(Op):
    """Prints, with C's format."""

    format = Attr(STRING)
    args = Operands(AnyInteger | AnyFloat | index)
    syntax = "$format attr-dict (`,` $args^ `:` type($args))?"


@gpu.op("dynamic_shared_memory", pure=True)
class DynamicSharedMemory(Op):
    """The LDS whose size is given at launch."""

    result = Result(MemRefType((None,), i8, None, WORKGROUP))
    syntax = "attr-dict `:` type($result)"
