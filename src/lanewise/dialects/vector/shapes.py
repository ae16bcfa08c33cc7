"""Ops that build vectors and rearrange their elements."""

from __future__ import annotations

from lanewise.dialects.vector.base import shaped, vector
from lanewise.ir.attributes import DYNAMIC
from lanewise.ir.constraints import AnyVector, vector_of
from lanewise.ir.core import Op, Value
from lanewise.ir.directives import check_mixed, mixed
from lanewise.ir.fields import Attr, Operand, Operands, Result, Results
from lanewise.ir.kinds import Int, IntArray, ListOf
from lanewise.ir.types import Type, VectorType, i1, i64, index

_INTEGERS = ListOf(Int(i64))
_CONVERSION = "$source attr-dict `:` type($source) `to` type($result)"
_POSITION = "custom<DynamicIndexList>($dynamic_position, $static_position) attr-dict"
POISON_INDEX = -1


@vector.op("broadcast", pure=True)
class Broadcast(Op):
    """Repeats a scalar or vector along new leading dimensions, and along dimensions of size 1."""

    source, result = Operand(), Result(AnyVector)
    syntax = _CONVERSION

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        pairs = zip(reversed(source.shape), reversed(result.shape))
        fits = source.rank <= result.rank and all(size in (1, wanted) for size, wanted in pairs)
        if not fits or (source.element if isinstance(source, VectorType) else source) is not result.element:
            raise self.error(f"cannot broadcast {source} to {result}")


class Positioned(Op):
    pure = True
    static_position = Attr(IntArray())
    dynamic_position: Operands

    @property
    def position(self) -> list[int | Value]:
        """As ints and values."""
        return mixed(self.static_position, self.dynamic_position)

    def check_part(self, whole: Type, part: Type) -> None:
        position = self.static_position
        check_mixed(self, "indices", position, self.dynamic_position)
        if len(position) > whole.rank or not all(
            at == DYNAMIC or POISON_INDEX <= at < size for at, size in zip(position, whole.shape)
        ):
            raise self.error(f"has a position outside {whole}")
        rest = whole.shape[len(position) :]
        if part is not shaped(rest, whole.element) and (rest or part is not VectorType((1,), whole.element)):
            raise self.error(f"has {shaped(rest, whole.element)} at this position of {whole}, not {part}")


@vector.op("extract")
class Extract(Positioned):
    """The element or sub-vector at a position."""

    source, dynamic_position = Operand(AnyVector), Operands(index)
    result = Result()
    syntax = f"$source `` {_POSITION} `:` type($result) `from` type($source)"

    def verify(self) -> None:
        self.check_part(self.source.type, self.result.type)


@vector.op("insert")
class Insert(Positioned):
    """`dest` with the element or sub-vector at a position replaced."""

    value_to_store, dest, dynamic_position = Operand(), Operand(AnyVector), Operands(index)
    result = Result(like=dest)
    syntax = f"$value_to_store `,` $dest {_POSITION} `:` type($value_to_store) `into` type($dest)"

    def verify(self) -> None:
        whole, part = self.dest.type, self.value_to_store.type
        self.check_part(whole, part)
        if len(self.static_position) + part.rank > whole.rank:
            raise self.error(f"has {whole.element} at this position of {whole}, not {part}")


def _slice_type(op: ExtractSlice) -> Type:
    source = op.source.type
    return VectorType(op.sizes + source.shape[len(op.sizes) :], source.element)


def _check_window(
    op: ExtractSlice | InsertSlice, whole: Type, offsets: tuple[int, ...], sizes: tuple[int, ...]
) -> None:
    if any(stride != 1 for stride in op.strides):
        raise op.error("takes only strides of 1")
    if not all(0 <= start < start + size <= limit for start, size, limit in zip(offsets, sizes, whole.shape)):
        raise op.error(f"has a slice of sizes {list(sizes)} at {list(offsets)}, which is outside {whole}")


@vector.op("extract_strided_slice", pure=True)
class ExtractSlice(Op):
    """A block of a vector."""

    source = Operand(AnyVector)
    offsets, sizes, strides = Attr(_INTEGERS), Attr(_INTEGERS), Attr(_INTEGERS)
    result = Result(AnyVector, infer=_slice_type)
    syntax = _CONVERSION

    def verify(self) -> None:
        offsets, sizes = self.offsets, self.sizes
        if not len(offsets) == len(sizes) == len(self.strides) <= self.source.type.rank:
            raise self.error(
                f"needs an offset, size and stride for each leading dimension of {self.source.type}"
            )
        _check_window(self, self.source.type, offsets, sizes)


@vector.op("insert_strided_slice", pure=True)
class InsertSlice(Op):
    """`dest` with a block replaced."""

    value_to_store, dest = Operand(AnyVector), Operand(AnyVector)
    offsets, strides = Attr(_INTEGERS), Attr(_INTEGERS)
    result = Result(like=dest)
    syntax = "$value_to_store `,` $dest attr-dict `:` type($value_to_store) `into` type($dest)"

    def verify(self) -> None:
        part, whole = self.value_to_store.type, self.dest.type
        if part.element is not whole.element or part.rank > whole.rank:
            raise self.error(f"cannot put {part} into {whole}")
        if (len(self.offsets), len(self.strides)) != (whole.rank, part.rank):
            raise self.error(f"needs {whole.rank} offsets and {part.rank} strides")
        _check_window(self, whole, self.offsets, (1,) * (whole.rank - part.rank) + part.shape)


@vector.op("shuffle", pure=True)
class Shuffle(Op):
    """Picks from the leading dimension of two vectors laid end to end; -1 picks nothing."""

    v1, v2 = Operand(AnyVector), Operand(AnyVector)
    mask = Attr(IntArray())
    result = Result(infer=lambda op: VectorType((len(op.mask), *op.v1.type.shape[1:]), op.v1.type.element))
    syntax = "$v1 `,` $v2 $mask attr-dict `:` type($v1) `,` type($v2)"

    def verify(self) -> None:
        first, second = self.v1.type, self.v2.type
        if (first.element, first.rank, first.shape[1:]) != (second.element, second.rank, second.shape[1:]):
            raise self.error(f"cannot join {first} and {second}")
        count = first.shape[0] + second.shape[0] if first.rank else 2
        if not self.mask or not all(POISON_INDEX <= pick < count for pick in self.mask):
            raise self.error(f"needs a mask of positions below {count}")


@vector.op("shape_cast", pure=True)
class ShapeCast(Op):
    """The same elements, in row-major order, in another shape."""

    source, result = Operand(AnyVector), Result(AnyVector)
    syntax = _CONVERSION

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if source.element is not result.element or source.count != result.count:
            raise self.error(f"cannot reshape {source} to {result}")


@vector.op("bitcast", pure=True)
class Bitcast(Op):
    """The bits of each innermost row as elements of another type."""

    source, result = Operand(AnyVector), Result(AnyVector)
    syntax = _CONVERSION

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if (source.rank, source.shape[:-1], source.bits) != (result.rank, result.shape[:-1], result.bits):
            raise self.error(f"cannot make {result} of {source}: the innermost rows must have the same bits")


def _transposed(op: Transpose) -> Type:
    source = op.source.type
    if sorted(op.permutation) != list(range(source.rank)):
        raise op.error(f"needs a permutation of the {source.rank} dimensions of {source}")
    return VectorType(tuple(source.shape[axis] for axis in op.permutation), source.element)


@vector.op("transpose", pure=True)
class Transpose(Op):
    """Dimension i of the result is dimension `permutation[i]` of the source."""

    source = Operand(AnyVector)
    permutation = Attr(IntArray())
    result = Result(infer=_transposed)
    syntax = "$source `,` $permutation attr-dict `:` type($source) `to` type($result)"


def _interleaved(op: Interleave) -> Type:
    *outer, length = op.lhs.type.shape or (1,)
    return VectorType((*outer, 2 * length), op.lhs.type.element)


@vector.op("interleave", pure=True)
class Interleave(Op):
    """Alternates the elements of two vectors along the last dimension."""

    lhs = Operand(AnyVector)
    rhs = Operand(like=lhs)
    result = Result(infer=_interleaved)
    syntax = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


def _halved(op: Deinterleave) -> Type:
    *outer, length = op.source.type.shape or (1,)
    if length % 2:
        raise op.error(f"needs an even last dimension, unlike {op.source.type}")
    return VectorType((*outer, length // 2), op.source.type.element)


@vector.op("deinterleave", pure=True)
class Deinterleave(Op):
    """The even and the odd elements along the last dimension."""

    source = Operand(AnyVector)
    res1 = Result(infer=_halved)
    res2 = Result(like=res1)
    syntax = "$source attr-dict `:` type($source) `->` type($res1)"


@vector.op("from_elements", pure=True)
class FromElements(Op):
    """A vector of these scalars, in row-major order."""

    elements = Operands(infer=lambda op: [op.result.type.element] * op.result.type.count)
    result = Result(AnyVector)
    syntax = "$elements attr-dict `:` type($result)"


@vector.op("to_elements", pure=True)
class ToElements(Op):
    """Each element, in row-major order."""

    source = Operand(AnyVector)
    elements = Results(infer=lambda op: [op.source.type.element] * op.source.type.count)
    syntax = "$source attr-dict `:` type($source)"


@vector.op("step", pure=True)
class Step(Op):
    """0, 1, 2 and so on."""

    result = Result(vector_of(index, rank=1))
    syntax = "attr-dict `:` type($result)"


@vector.op("constant_mask", pure=True)
class ConstantMask(Op):
    """True where every index is below the size given for its dimension."""

    mask_dim_sizes = Attr(IntArray())
    result = Result(vector_of(i1))
    syntax = "$mask_dim_sizes attr-dict `:` type($result)"

    def verify(self) -> None:
        sizes, shape = self.mask_dim_sizes, self.result.type.shape or (1,)
        if len(sizes) != len(shape) or not all(0 <= size <= limit for size, limit in zip(sizes, shape)):
            raise self.error(f"needs a size within each dimension of {self.result.type}")


@vector.op("create_mask", pure=True)
class CreateMask(Op):
    """As `vector.constant_mask`, with sizes known only when it runs."""

    bounds = Operands(index, infer=lambda op: [index] * max(1, op.result.type.rank))
    result = Result(vector_of(i1))
    syntax = "$bounds attr-dict `:` type($result)"
