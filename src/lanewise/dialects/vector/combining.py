"""Ops that do arithmetic across the elements of vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.arith import FastMath
from lanewise.dialects.vector.base import shaped, vector
from lanewise.ir.attributes import ArrayAttr, Attribute, StringAttr, dictionary
from lanewise.ir.constraints import AnyFloat, AnyVector, vector_of
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, OptionalOperand, Result
from lanewise.ir.kinds import AFFINE_MAP, BOOL, IntArray, ListOf
from lanewise.ir.types import FloatType, Type, VectorType, i64

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

# Each way to combine two elements, with the arith op that does it. The first two get an "i" or "f" suffix.
COMBINERS = {
    **{kind: kind for kind in ("add", "mul", "minui", "minsi", "minnumf", "maxui", "maxsi", "maxnumf")},
    **{kind: f"{kind}i" for kind in ("and", "or", "xor")},
    **{kind: kind for kind in ("minimumf", "maximumf", "minimumnumf", "maximumnumf")},
}
KIND = vector.enum("kind", " ".join(COMBINERS), brackets=True)
ITERATOR = vector.enum("iterator_type", "parallel reduction", brackets=True)


def combiner(kind: str, element: Type) -> str:
    """The name of the arith op that combines two elements."""
    suffix = ("f" if isinstance(element, FloatType) else "i") if kind in ("add", "mul") else ""
    return f"arith.{COMBINERS[kind]}{suffix}"


def check_combiner(op: Op, kind: str, element: Type) -> None:
    if combiner(kind, element).endswith("f") != isinstance(element, FloatType):
        raise op.error(f"cannot do '{kind}' on {element}")


class Combining(Op):
    pure = True
    kind: Attr[str]

    def verify(self) -> None:
        check_combiner(self, self.kind, self.results[0].type.element)


@vector.op("fma", pure=True)
class Fma(Op):
    """`lhs * rhs + acc` for each element, rounded once."""

    lhs = Operand(vector_of(AnyFloat))
    rhs, acc = Operand(like=lhs), Operand(like=lhs)
    result = Result(like=lhs)
    syntax = "$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs)"


@vector.op("reduction")
class Reduction(Combining, FastMath):
    """Combines the elements of a 1-D vector, and the accumulator if there is one."""

    kind = Attr(KIND)
    source = Operand(AnyVector)
    result = Result(infer=lambda op: op.source.type.element)
    acc = OptionalOperand(like=result)
    syntax = """$kind `,` $source (`,` $acc^)? (`fastmath` `` $fastmath^)? attr-dict
        `:` type($source) `into` type($result)"""

    def verify(self) -> None:
        super().verify()
        if self.source.type.rank > 1:
            raise self.error(f"takes a 1-D vector, not {self.source.type}", help="use vector.multi_reduction")


def _without(op: MultiReduction | Scan, axes: tuple[int, ...]) -> list[int]:
    source = op.source.type
    if not all(0 <= axis < source.rank for axis in axes):
        raise op.error(f"names a dimension that {source} does not have")
    return [size for axis, size in enumerate(source.shape) if axis not in axes]


@vector.op("multi_reduction")
class MultiReduction(Combining):
    """Combines along some dimensions, starting from the accumulator."""

    kind = Attr(KIND)
    source = Operand(AnyVector)
    reduction_dims = Attr(IntArray())
    result = Result(infer=lambda op: shaped(_without(op, op.reduction_dims), op.source.type.element))
    acc = Operand(like=result)
    syntax = "$kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($result)"


@vector.op("scan")
class Scan(Combining):
    """Running totals along one dimension, and the last of them."""

    kind = Attr(KIND)
    source = Operand(AnyVector)
    initial_value = Operand(
        infer=lambda op: VectorType(tuple(_without(op, (op.reduction_dim,))), op.source.type.element)
    )
    reduction_dim, inclusive = Attr(i64), Attr(BOOL)
    dest, accumulated_value = Result(like=source), Result(like=initial_value)
    syntax = "$kind `,` $source `,` $initial_value attr-dict `:` type($source) `,` type($initial_value)"


@vector.op("outerproduct")
class OuterProduct(Combining):
    """Each element of `lhs` times each of `rhs`, or times a scalar, combined into the accumulator."""

    kind = Attr(KIND, default="add")
    lhs, rhs = Operand(AnyVector), Operand()
    result = Result(infer=lambda op: VectorType(op.lhs.type.shape + op.rhs.type.shape, op.lhs.type.element))
    acc = OptionalOperand(like=result)
    syntax = "$lhs `,` $rhs (`,` $acc^)? attr-dict `:` type($lhs) `,` type($rhs)"

    def verify(self) -> None:
        super().verify()
        lhs, rhs = self.lhs.type, self.rhs.type
        if lhs.rank != 1 or rhs not in (lhs.element, shaped(rhs.shape[:1], lhs.element)):
            raise self.error(f"takes a 1-D vector, and another or a scalar of its type, not {lhs} and {rhs}")


@vector.op("contract")
class Contract(Combining):
    """A sum of products, such as a matrix product. The maps say which loops index each operand."""

    lhs, rhs, acc = Operand(AnyVector), Operand(AnyVector), Operand()
    indexing_maps, iterator_types = Attr(ListOf(AFFINE_MAP)), Attr(ListOf(ITERATOR))
    kind = Attr(KIND, default="add")
    result = Result(like=acc)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        start, traits = parser.position, parser.attribute().value
        if not isinstance(traits, dict):
            raise parser.error("expected a dictionary with indexing_maps and iterator_types", start)
        operands, attrs = parser.operand_list(), traits | parser.attr_dict()
        if isinstance(words := attrs.get("iterator_types"), ArrayAttr):
            known: dict[Attribute, Attribute] = {
                StringAttr(word): ITERATOR.wrap(word) for word in ITERATOR.cases
            }
            attrs["iterator_types"] = ArrayAttr(tuple(known.get(word, word) for word in words.value))
        parser.expect(":")
        types = parser.type_list()
        parser.expect("into")
        types.append(parser.type())
        return cls(parser.typed(operands, types), types[-1:], attrs)

    def show(self, printer: Printer) -> str:
        traits = {
            "indexing_maps": self.attrs["indexing_maps"],
            "iterator_types": ArrayAttr(tuple(map(StringAttr, self.iterator_types))),
            "kind": KIND.wrap(self.kind),
        }
        types = f"{self.lhs.type}, {self.rhs.type} into {self.acc.type}"
        return f" {dictionary(traits)} {printer.values(self.operands)}{printer.attr_dict(self, traits)} : {types}"

    def loop_sizes(self) -> list[int]:
        sizes: dict[int, int] = {}
        for operand, map in zip(self.operands, self.indexing_maps):
            axes = [result.left for result in map.results if result.kind == "d"]
            if not len(set(axes)) == len(map.results) == operand.type.rank or map.inputs != len(
                self.iterator_types
            ):
                raise self.error(
                    f"needs a map that picks a loop for each dimension of {operand.type}, not {map}"
                )
            for axis, size in zip(axes, operand.type.shape):
                if sizes.setdefault(axis, size) != size:
                    raise self.error(f"has operands of sizes {sizes[axis]} and {size} along loop {axis}")
        if len(self.indexing_maps) != 3 or len(sizes) != len(self.iterator_types):
            raise self.error("needs three maps that together use every loop")
        return [sizes[axis] for axis in range(len(sizes))]

    def verify(self) -> None:
        super().verify()
        self.loop_sizes()
        parallel = {axis for axis, kind in enumerate(self.iterator_types) if kind == "parallel"}
        if parallel != {result.left for result in self.indexing_maps[2].results}:
            raise self.error("needs the result to be indexed by the parallel loops, and only those")
        kinds = {isinstance(operand.type.element, FloatType) for operand in self.operands}
        if len(kinds) > 1:
            raise self.error("cannot mix integers and floats")
