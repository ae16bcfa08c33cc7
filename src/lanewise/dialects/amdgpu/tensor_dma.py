"""The tensor data mover of gfx1250, which copies tiles between global memory and LDS by itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.amdgpu.common import amdgpu, check_access, check_same_element
from lanewise.ir.constraints import AnyMemRef, instance_of, vector_of
from lanewise.ir.core import Op, Value
from lanewise.ir.directives import check_mixed, mixed
from lanewise.ir.fields import Attr, Operand, Operands, OptionalOperand, Result
from lanewise.ir.kinds import IntArray
from lanewise.ir.types import Type, i1, i16, i32, index, vector

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser

GROUP_TYPES = tuple(vector(words, i32) for words in (4, 8, 4, 4))  # the registers of a descriptor

# The operands and the attribute that hold each list of a descriptor op.
INDEX_LISTS = {
    "globalSize": ("global_dynamic_sizes", "global_static_sizes"),
    "globalStride": ("global_dynamic_strides", "global_static_strides"),
    "sharedSize": ("shared_dynamic_sizes", "shared_static_sizes"),
}


@amdgpu.type("tdm_base")
class BaseType(Type):
    """Where a tile starts in global memory and in LDS."""

    element_type: Type
    lowers_to = GROUP_TYPES[0]

    def spell(self) -> str:
        return f"!amdgpu.tdm_base<{self.element_type}>"

    @classmethod
    def parse(cls, parser: AttributeParser) -> Type:
        parser.expect("<")
        element = parser.type()
        parser.expect(">")
        return cls(element)


@amdgpu.type("tdm_gather_base")
class GatherBaseType(Type):
    """The same for a tile whose rows are picked by indices."""

    element_type: Type
    index_type: Type
    lowers_to = GROUP_TYPES[0]

    def spell(self) -> str:
        return f"!amdgpu.tdm_gather_base<{self.element_type}, {self.index_type}>"

    @classmethod
    def parse(cls, parser: AttributeParser) -> Type:
        start = parser.position
        types = parser.list_in("<>", parser.type)
        if len(types) != 2 or types[1] not in (i16, i32):
            raise parser.error("expected an element type and an index type, which is i16 or i32", start)
        return cls(*types)


@amdgpu.type("tdm_descriptor")
class DescriptorType(Type):
    """All that a transfer needs, in four groups of scalar registers."""

    @property
    def lowers_to(self) -> Type:
        from lanewise.dialects.llvm.types import StructType  # Reading amdgpu ops should not load llvm.

        return StructType(GROUP_TYPES)

    def spell(self) -> str:
        return "!amdgpu.tdm_descriptor"


_BASE = instance_of(BaseType, "an !amdgpu.tdm_base")
_GATHER_BASE = instance_of(GatherBaseType, "an !amdgpu.tdm_gather_base")


def _check_element(op: Op, element: Type) -> None:
    if element.bits not in (8, 16, 32, 64):
        raise op.error(f"moves elements of 1, 2, 4 or 8 bytes, not {element}")


class MakeBase(Op):
    result: Result[BaseType | GatherBaseType]
    global_ = Operand(AnyMemRef)
    global_indices = Operands(index)
    lds = Operand(AnyMemRef)
    lds_indices = Operands(index)
    syntax = (
        "$global_ `[` $global_indices `]` `,` $lds `[` $lds_indices `]` attr-dict "
        "`:` type($global_) `,` type($lds) `->` type($result)"
    )

    def verify(self) -> None:
        check_same_element(self, self.global_, self.lds)
        check_access(self, self.lds, self.lds_indices, "workgroup")
        check_access(self, self.global_, self.global_indices, "global")
        _check_element(self, self.lds.type.element)


@amdgpu.op("make_dma_base", pure=True)
class MakeDmaBase(MakeBase):
    """The two places, in global memory and in LDS, at which a tile starts. Needs gfx1250."""

    result = Result(_BASE)


@amdgpu.op("make_gather_dma_base", pure=True)
class MakeGatherDmaBase(MakeBase):
    """Like `amdgpu.make_dma_base`, for `amdgpu.make_gather_dma_descriptor`. Needs gfx1250."""

    result = Result(_GATHER_BASE)


_TILE = " ".join(
    f"`{keyword}` custom<DynamicIndexList>(${dynamic}, ${static})"
    for keyword, (dynamic, static) in INDEX_LISTS.items()
)
_OPTIONS = (
    "(`padShared` `(` $pad_amount^ `every` $pad_interval `)`)? "
    "(`workgroupMask` $workgroup_mask^ (`earlyTimeout` $early_timeout^)?)? "
    "(`atomicBarrier` `(` $atomic_barrier_address^ `[` $atomic_barrier_indices `]` "
    "`:` type($atomic_barrier_address) `)`)? "
    "(`iterate` $global_increment^ `,` $lds_increment `,` $iteration_count)? attr-dict"
)


class Tile(Op):
    base: Operand[BaseType | GatherBaseType]
    global_dynamic_sizes, global_static_sizes = Operands(index), Attr(IntArray())
    global_dynamic_strides, global_static_strides = Operands(index), Attr(IntArray())
    shared_dynamic_sizes, shared_static_sizes = Operands(index), Attr(IntArray())
    workgroup_mask, early_timeout = OptionalOperand(vector(16, i1)), OptionalOperand(i1)
    pad_amount, pad_interval = OptionalOperand(i32), OptionalOperand(i32)
    atomic_barrier_address, atomic_barrier_indices = OptionalOperand(AnyMemRef), Operands(index)
    global_increment, lds_increment = OptionalOperand(index), OptionalOperand(i32)
    iteration_count = OptionalOperand(index)
    result = Result(DescriptorType())
    max_rank = 5

    def index_list(self, keyword: str) -> list[int | Value]:
        """One of `INDEX_LISTS`, as ints and values."""
        dynamic, static = INDEX_LISTS[keyword]
        return mixed(getattr(self, static), getattr(self, dynamic))

    def verify(self) -> None:
        rank = len(self.global_static_sizes)
        if not 1 <= rank <= self.max_rank:
            raise self.error(f"takes tensors of 1 to {self.max_rank} dimensions, not {rank}")
        for keyword, (dynamic, static) in INDEX_LISTS.items():
            check_mixed(self, f"entries in {keyword}", getattr(self, static), getattr(self, dynamic), rank)
        if self.global_static_strides[-1] != 1:
            raise self.error("needs the last globalStride to be the constant 1")
        _check_element(self, self.base.type.element_type)
        if self.atomic_barrier_address:
            check_access(self, self.atomic_barrier_address, self.atomic_barrier_indices, "workgroup")
        padding = self.pad_amount, self.pad_interval
        iteration = self.global_increment, self.lds_increment, self.iteration_count
        if any(any(group) and not all(group) for group in (padding, iteration)):
            raise self.error("needs all operands of padShared or none, and likewise for iterate")


# Bases declare their operands from the last to the first, so these two put `base` before the tile's.
class _OnBase(Op):
    base: Operand[BaseType | GatherBaseType] = Operand(_BASE)


class _OnGatherBase(Op):
    base: Operand[BaseType | GatherBaseType] = Operand(_GATHER_BASE)
    indices = Operand(vector_of(i32, lengths=range(1, 9)) | vector_of(i16, lengths=range(1, 17)))


@amdgpu.op("make_dma_descriptor", pure=True)
class MakeDmaDescriptor(Tile, _OnBase):
    """Describes the transfer of a tile of `sharedSize` from a tensor of up to five dimensions. Needs gfx1250.

    `globalSize` is how much of the tensor lies from the base onward, and `globalStride` is in elements.

    - `padShared(a every n)` makes a load skip `a` dwords of LDS (1 to 128) after every `n` (a power of two
      from 2 to 256).
    - `workgroupMask` sends a load to these workgroups of the cluster. With `earlyTimeout`, the data goes out
      as soon as the cache has it.
    - `atomicBarrier` is a barrier object in LDS, aligned to 8 bytes, that is signalled at the end.
    - `iterate g, l, n` makes `n` transfers (1 to 256), stepping `g` elements in global memory and `l` in LDS.
      It is for two or three dimensions.
    """

    syntax = f"$base {_TILE} {_OPTIONS} `:` type($base) `->` type($result)"


@amdgpu.op("make_gather_dma_descriptor", pure=True)
class MakeGatherDmaDescriptor(Tile, _OnGatherBase):
    """Like `amdgpu.make_dma_descriptor`, for a tile made of the rows `indices` of a matrix. Needs gfx1250."""

    max_rank = 2
    syntax = (
        f"$base `[` $indices `]` {_TILE} {_OPTIONS} `:` type($base) `,` type($indices) `->` type($result)"
    )

    def verify(self) -> None:
        if (
            isinstance(base := self.base.type, GatherBaseType)
            and self.indices.type.element is not base.index_type
        ):
            raise self.error(f"needs indices of {base.index_type}, but has {self.indices.type}")
        super().verify()


class Transfer(Op):
    desc = Operand(DescriptorType())
    syntax = "$desc attr-dict `:` type($desc)"


_ASYNCHRONOUS = " Wait for it with `amdgpu.memory_counter_wait tensor(...)`. Needs gfx1250."
amdgpu.table(
    Transfer,
    {
        "tensor_load_to_lds": f"Starts to copy a tile from global memory to LDS.{_ASYNCHRONOUS}",
        "tensor_store_from_lds": f"Starts to copy a tile from LDS to global memory.{_ASYNCHRONOUS}",
    },
)
