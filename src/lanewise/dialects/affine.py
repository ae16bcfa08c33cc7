"""The affine dialect: index arithmetic, loops and accesses given by affine maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lanewise.dialects.func import ReturnLike
from lanewise.dialects.scf import Conditional, Structured, read_carried, show_carried, types_of
from lanewise.ir.affine import AffineExpr, AffineMap, IntegerSet, dim, number, symbol
from lanewise.ir.affine_parser import affine_expression
from lanewise.ir.attributes import DYNAMIC
from lanewise.ir.constraints import AnyMemRef, AnyVector
from lanewise.ir.core import Op, Value
from lanewise.ir.dialect import Dialect
from lanewise.ir.directives import check_mixed, read_index_list, show_index_list
from lanewise.ir.fields import Attr, Body, Operand, Operands, Result, Results
from lanewise.ir.kinds import AFFINE_MAP, UNIT, Int, IntArray, Whole
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

affine = Dialect("affine")
YIELD = "affine.yield"


def _read_applied(parser: Parser, kind: type = AffineMap) -> tuple[Any, list[Value]]:
    """`#map(%d0)[%s0]`."""
    start, map = parser.position, parser.attribute()
    if not isinstance(map, kind):
        raise parser.error(
            f"expected an affine {'map' if kind is AffineMap else 'set'}, not {map.text:.80}", start
        )
    dims = parser.list_in("()", parser.operand)
    symbols = parser.list_in("[]", parser.operand) if parser.peek() == "[" else []
    wanted = map.parameters[:2]  # type: ignore[attr-defined]
    if (len(dims), len(symbols)) != wanted:
        raise parser.error("this takes {} dimensions and {} symbols".format(*wanted), start)
    return map, dims + symbols


def _show_applied(printer: Printer, map: Any, operands: list[Value]) -> str:
    symbols = f"[{printer.values(operands[map.dims :])}]" if map.symbols else ""
    return f"{map.text}({printer.values(operands[: map.dims])}){symbols}"


def _read_subscripts(parser: Parser) -> tuple[AffineMap, list[Value]]:
    """`[%i + 1, symbol(%n)]`."""
    dims: dict[Value, AffineExpr] = {}
    symbols: dict[Value, AffineExpr] = {}

    def leaf() -> AffineExpr:
        if not parser.accept("symbol"):
            return dims.setdefault(parser.operand(), dim(len(dims)))
        parser.expect("(")
        found = symbols.setdefault(parser.operand(), symbol(len(symbols)))
        parser.expect(")")
        return found

    results = parser.list_in("[]", lambda: affine_expression(parser, leaf))
    return AffineMap(len(dims), len(symbols), tuple(results)), [*dims, *symbols]


def _show_subscripts(printer: Printer, map: AffineMap, operands: list[Value]) -> str:
    def name(leaf: AffineExpr) -> str:
        is_dim = leaf.kind == "d"
        return (
            printer.names[operands[leaf.left]]
            if is_dim
            else f"symbol({printer.names[operands[map.dims + leaf.left]]})"
        )

    return f"[{', '.join(result.spell_with(name) for result in map.results)}]"


DIRECTIVES["AppliedMap"] = _read_applied, _show_applied
DIRECTIVES["Subscripts"] = _read_subscripts, _show_subscripts
DIRECTIVES["Basis"] = (
    lambda parser: read_index_list(parser, "()"),
    lambda printer, dynamic, static: show_index_list(printer, dynamic, static, "()"),
)


def _check_inputs(op: Op, map: Any, operands: Sequence[Value]) -> None:
    if len(operands) != map.dims + map.symbols:
        raise op.error(f"passes {len(operands)} values to {map}")


class _Evaluate(Op):
    pure = True
    map = Attr(AFFINE_MAP)
    map_operands = Operands(index)
    result = Result(index)
    syntax = "custom<AppliedMap>($map, $map_operands) attr-dict"

    def verify(self) -> None:
        map = self.attrs["map"]
        _check_inputs(self, map, self.operands)
        if not map.results or (len(map.results) > 1 and self.name == "affine.apply"):
            raise self.error(f"cannot make one index of the {len(map.results)} results of {map}")


affine.table(
    _Evaluate,
    {
        "apply": "The map's one result.",
        "min": "The least of the map's results.",
        "max": "The greatest of them.",
    },
)


@affine.op("yield", parents=("affine.for", "affine.if"))
class Yield(ReturnLike):
    """Ends a region, with its values."""


@affine.op("for")
class For(Structured):
    """Loops from the greatest result of one map to the least of another, in constant steps."""

    lower_bound_operands, upper_bound_operands, inits = Operands(index), Operands(index), Operands()
    lower_bound_map = Attr(AFFINE_MAP, name="lowerBoundMap")
    upper_bound_map = Attr(AFFINE_MAP, name="upperBoundMap")
    step = Attr(Int(index, range(1, 1 << 63)))
    outputs = Results(infer=lambda op: types_of(op.inits))
    body = Body(ends_with=YIELD)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        counter = parser.argument(index)
        lower_map, lower = _read_bound(parser, "=", "max")
        upper_map, upper = _read_bound(parser, "to", "min")
        step = parser.number(index) if parser.accept("step") else 1
        carried, values = read_carried(parser)
        body = parser.region([counter, *carried], YIELD)
        maps = {"lower_bound_map": lower_map, "upper_bound_map": upper_map}
        return cls.build(lower, upper, values, step=step, body=body, attrs=parser.attr_dict(), **maps)

    def show(self, printer: Printer) -> str:
        counter, *carried = self.body.entry.args
        lower = _show_bound(printer, self.lower_bound_map, self.lower_bound_operands, "max")
        upper = _show_bound(printer, self.upper_bound_map, self.upper_bound_operands, "min")
        text = f" {printer.names[counter]} = {lower} to {upper}" + f" step {self.step}" * (self.step != 1)
        text += show_carried(printer, carried, self.inits) + self.show_body(printer, self.body)
        return text + printer.attr_dict(self, ("lowerBoundMap", "upperBoundMap", "step"))

    def verify(self) -> None:
        _check_inputs(self, self.lower_bound_map, self.lower_bound_operands)
        _check_inputs(self, self.upper_bound_map, self.upper_bound_operands)
        if not self.lower_bound_map.results or not self.upper_bound_map.results:
            raise self.error("needs a result in the map of each bound")
        self.check_yields([self.body], [index, *types_of(self.inits)])


_SYMBOL_BOUND = AffineMap(0, 1, (symbol(0),))


def _read_bound(parser: Parser, opener: str, chooser: str) -> tuple[AffineMap, list[Value]]:
    parser.expect(opener)
    if parser.peek().startswith("%"):
        return _SYMBOL_BOUND, [parser.operand()]
    if parser.peek() == "-" or parser.peek()[:1].isdigit():
        return AffineMap(0, 0, (number(parser.number(index)),)), []
    parser.accept(chooser)
    return _read_applied(parser)


def _show_bound(printer: Printer, map: AffineMap, operands: list[Value], chooser: str) -> str:
    if map is _SYMBOL_BOUND:
        return printer.values(operands)
    if len(map.results) > 1:
        return f"{chooser} {_show_applied(printer, map, operands)}"
    fixed = not operands and map.results[0].constant is not None
    return map.results[0].text if fixed else _show_applied(printer, map, operands)


@affine.op("if")
class If(Conditional):
    """Runs the first region if the operands lie in the set, else the second."""

    condition = Attr(Whole("an affine set", IntegerSet))
    set_operands = Operands(index)
    outputs = Results()
    then_region, else_region = Body(ends_with=YIELD), Body(ends_with=YIELD, optional=True)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        condition, operands = _read_applied(parser, IntegerSet)
        return cls.read_branches(parser, operands, condition=condition)

    def show(self, printer: Printer) -> str:
        return f" {_show_applied(printer, self.condition, self.operands)}{self.show_branches(printer)}"

    def verify(self) -> None:
        _check_inputs(self, self.condition, self.operands)
        super().verify()


class _Access(Op):
    map = Attr(AFFINE_MAP)

    def verify(self) -> None:
        memref, moved = self.memref.type, (self.results or self.operands)[0].type
        _check_inputs(self, self.map, self.indices)
        if len(self.map.results) != memref.rank:
            raise self.error(f"has {len(self.map.results)} subscripts for {memref}")
        if (moved.element if "vector" in self.name else moved) is not memref.element:
            raise self.error(f"cannot move {moved} to or from {memref}")


_PLACE = "$memref `` custom<Subscripts>($map, $indices) attr-dict `:` type($memref)"


@affine.op("load", only_reads=True)
class Load(_Access):
    """As `memref.load`, with affine subscripts."""

    memref, indices = Operand(AnyMemRef), Operands(index)
    result = Result(infer=lambda op: op.memref.type.element)
    syntax = _PLACE


@affine.op("store")
class Store(_Access):
    """As `memref.store`, with affine subscripts."""

    value, memref, indices = Operand(), Operand(AnyMemRef), Operands(index)
    syntax = f"$value `,` {_PLACE}"


@affine.op("vector_load", only_reads=True)
class VectorLoad(_Access):
    """As `vector.load`, with affine subscripts."""

    memref, indices = Operand(AnyMemRef), Operands(index)
    result = Result(AnyVector)
    syntax = f"{_PLACE} `,` type($result)"


@affine.op("vector_store")
class VectorStore(_Access):
    """As `vector.store`, with affine subscripts."""

    value, memref, indices = Operand(AnyVector), Operand(AnyMemRef), Operands(index)
    syntax = f"$value `,` {_PLACE} `,` type($value)"


class _Radix(Op):
    pure = True
    static_basis = Attr(IntArray())

    def verify(self) -> None:
        basis, digits = self.static_basis, len(self.multi_index)
        check_mixed(self, "sizes", basis, self.dynamic_basis)
        if len(basis) not in (digits, digits - 1):
            raise self.error(f"needs a size for each of its {digits} indices, or for all but the first")
        if any(DYNAMIC < size < 1 for size in basis):
            raise self.error("needs sizes above zero")


@affine.op("delinearize_index")
class Delinearize(_Radix):
    """Splits a row-major position into an index per size."""

    linear_index, dynamic_basis = Operand(index), Operands(index)
    multi_index = Results(index)
    syntax = (
        "$linear_index `into` custom<Basis>($dynamic_basis, $static_basis) attr-dict `:` type($multi_index)"
    )


@affine.op("linearize_index")
class Linearize(_Radix):
    """The row-major position of an index per size."""

    multi_index, dynamic_basis = Operands(index), Operands(index)
    disjoint = Attr(UNIT)
    result = Result(index)
    syntax = """(`disjoint` $disjoint^)? ` ` `[` $multi_index `]` `by` custom<Basis>($dynamic_basis, $static_basis)
        attr-dict `:` type($result)"""
