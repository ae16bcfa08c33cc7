"""The affine dialect: index arithmetic, loops and accesses given by affine maps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from lanewise.dialects.func import ReturnLike
from lanewise.dialects.memref.access import ATOMIC_KIND
from lanewise.dialects.memref.hints import PREFETCH_HINTS, PrefetchHints
from lanewise.dialects.scf import (
    Conditional,
    Structured,
    check_counters,
    read_carried,
    read_counters,
    show_carried,
    types_of,
)
from lanewise.ir.affine import AffineExpr, AffineMap, IntegerSet, dim, number, symbol
from lanewise.ir.affine_parser import affine_expression
from lanewise.ir.attributes import DYNAMIC, DenseElementsAttr, dense_codes
from lanewise.ir.constraints import AnyMemRef, AnyVector
from lanewise.ir.core import Op, Value
from lanewise.ir.dialect import Dialect
from lanewise.ir.directives import check_mixed, read_index_list, show_index_list
from lanewise.ir.fields import Attr, Body, Operand, Operands, Result, Results
from lanewise.ir.kinds import AFFINE_MAP, UNIT, Int, IntArray, Kind, ListOf, Whole
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import FloatType, MemRefType, TensorType, i32, i64, index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

affine = Dialect("affine")
YIELD = "affine.yield"
T = TypeVar("T")
MapT = TypeVar("MapT", AffineMap, IntegerSet)


def _read_applied(parser: Parser, kind: type[MapT]) -> tuple[MapT, list[Value]]:
    """`#map(%d0)[%s0]`."""
    start, map = parser.position, parser.attribute()
    if not isinstance(map, kind):
        raise parser.error(
            f"expected an affine {'map' if kind is AffineMap else 'set'}, not {map.text:.80}", start
        )
    dims = parser.list_in("()", parser.operand)
    symbols = parser.list_in("[]", parser.operand) if parser.peek() == "[" else []
    wanted = map.dims, map.symbols
    if (len(dims), len(symbols)) != wanted:
        raise parser.error("this takes {} dimensions and {} symbols".format(*wanted), start)
    return map, dims + symbols


def _show_applied(printer: Printer, map: AffineMap | IntegerSet, operands: list[Value]) -> str:
    symbols = f"[{printer.values(operands[map.dims :])}]" if map.symbols else ""
    return f"{map.text}({printer.values(operands[: map.dims])}){symbols}"


def _read_inline_map(
    parser: Parser, read: Callable[[Callable[[], AffineExpr]], Sequence[AffineExpr]]
) -> tuple[AffineMap, list[Value]]:
    """Expressions such as `%i + symbol(%n)`. `read` is given what reads one, and gives all of them."""
    dims: dict[Value, AffineExpr] = {}
    symbols: dict[Value, AffineExpr] = {}

    def leaf() -> AffineExpr:
        if not parser.accept("symbol"):
            return dims.setdefault(parser.operand(), dim(len(dims)))
        parser.expect("(")
        found = symbols.setdefault(parser.operand(), symbol(len(symbols)))
        parser.expect(")")
        return found

    results = read(lambda: affine_expression(parser, leaf))
    return AffineMap(len(dims), len(symbols), tuple(results)), [*dims, *symbols]


def _show_inline_map(printer: Printer, map: AffineMap, operands: list[Value]) -> list[str]:
    def name(leaf: AffineExpr) -> str:
        is_dim = leaf.kind == "d"
        return (
            printer.names[operands[leaf.left]]
            if is_dim
            else f"symbol({printer.names[operands[map.dims + leaf.left]]})"
        )

    return [result.spell_with(name) for result in map.results]


DIRECTIVES["AppliedMap"] = lambda parser: _read_applied(parser, AffineMap), _show_applied
DIRECTIVES["Subscripts"] = (
    lambda parser: _read_inline_map(parser, lambda one: parser.list_in("[]", one)),
    lambda *given: f"[{', '.join(_show_inline_map(*given))}]",
)
DIRECTIVES["Basis"] = (
    lambda parser: read_index_list(parser, "()"),
    lambda printer, dynamic, static: show_index_list(printer, dynamic, static, "()"),
)


def _check_inputs(op: Op, map: AffineMap | IntegerSet, operands: Sequence[Value]) -> None:
    if len(operands) != map.dims + map.symbols:
        raise op.error(f"passes {len(operands)} values to {map}")


class Evaluate(Op):
    pure = True
    map = Attr(AFFINE_MAP)
    map_operands = Operands(index)
    result = Result(index)
    syntax = "custom<AppliedMap>($map, $map_operands) attr-dict"

    def verify(self) -> None:
        map = self.map
        _check_inputs(self, map, self.operands)
        if not map.results or (len(map.results) > 1 and self.name == "affine.apply"):
            raise self.error(f"cannot make one index of the {len(map.results)} results of {map}")


affine.table(
    Evaluate,
    {
        "apply": "The map's one result.",
        "min": "The least of the map's results.",
        "max": "The greatest of them.",
    },
)


@affine.op("yield", parents=("affine.for", "affine.if", "affine.parallel"))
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
        text = f" {printer.names[counter]} = {lower} to {upper}"
        if self.step != 1:
            text += f" step {self.step}"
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
    return _read_applied(parser, AffineMap)


def _show_bound(printer: Printer, map: AffineMap, operands: list[Value], chooser: str) -> str:
    if map is _SYMBOL_BOUND:
        return printer.values(operands)
    if len(map.results) > 1:
        return f"{chooser} {_show_applied(printer, map, operands)}"
    fixed = not operands and map.results[0].constant is not None
    return map.results[0].text if fixed else _show_applied(printer, map, operands)


_GROUPS: Kind[tuple[int, ...]] = Kind(
    "a dense constant", DenseElementsAttr, lambda sizes: dense_codes(sizes, TensorType((len(sizes),), i32))
)


@affine.op("parallel")
class Parallel(Structured):
    """As `scf.parallel`, with affine bounds. Each result reduces what the rounds yield."""

    reductions = Attr(ListOf(ATOMIC_KIND))
    lower_map, lower_groups = Attr(AFFINE_MAP, name="lowerBoundsMap"), Attr(_GROUPS, name="lowerBoundsGroups")
    upper_map, upper_groups = Attr(AFFINE_MAP, name="upperBoundsMap"), Attr(_GROUPS, name="upperBoundsGroups")
    steps = Attr(ListOf(Int(i64, range(1, 1 << 63))))
    map_operands = Operands(index)
    outputs = Results()
    body = Body(ends_with=YIELD)

    def bounds(self, side: str, expand: Callable[[AffineMap, list[Value]], list[T]]) -> list[list[T]]:
        """For each counter, the candidates for its "lower" or "upper" bound, as `expand` gives them."""
        split = self.lower_map.inputs
        operands = self.operands[:split] if side == "lower" else self.operands[split:]
        results = iter(expand(getattr(self, f"{side}_map"), operands))
        return [list(islice(results, size)) for size in getattr(self, f"{side}_groups")]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        counters = read_counters(parser)
        lower_map, lower, lower_groups = _read_bounds(parser, "=", "max")
        upper_map, upper, upper_groups = _read_bounds(parser, "to", "min")
        steps = (
            parser.list_in("()", lambda: parser.number(i64)) if parser.accept("step") else [1] * len(counters)
        )
        kinds = parser.list_in("()", lambda: ATOMIC_KIND.parse(parser)) if parser.accept("reduce") else []
        types, body = parser.arrow_types(), parser.region(counters, YIELD)
        return cls.build(
            lower + upper,
            lower_map=lower_map,
            lower_groups=lower_groups,
            upper_map=upper_map,
            upper_groups=upper_groups,
            steps=steps,
            reductions=kinds,
            types=types,
            body=body,
            attrs=parser.attr_dict(),
        )

    def show(self, printer: Printer) -> str:
        text = f" ({printer.values(self.body.entry.args)})"
        for opener, side, chooser in ("=", "lower", "max"), ("to", "upper", "min"):
            groups = self.bounds(side, lambda *given: _show_inline_map(printer, *given))
            bounds = [f"{chooser}({', '.join(group)})" if group[1:] else group[0] for group in groups]
            text += f" {opener} ({', '.join(bounds)})"
        if set(self.steps) != {1}:
            text += f" step ({', '.join(map(str, self.steps))})"
        if self.results:
            kinds = ", ".join(f'"{kind}"' for kind in self.reductions)
            text += f" reduce ({kinds}) -> ({printer.types(self.results)})"
        shown = [field.name for field in self.declaration.attrs]
        return text + self.show_body(printer, self.body) + printer.attr_dict(self, shown)

    def verify(self) -> None:
        check_counters(self, len(self.steps))
        if len(self.operands) != self.lower_map.inputs + self.upper_map.inputs:
            raise self.error(f"passes {len(self.operands)} values to {self.lower_map} and {self.upper_map}")
        for map, groups in (self.lower_map, self.lower_groups), (self.upper_map, self.upper_groups):
            if len(groups) != len(self.steps) or min(groups) < 1 or sum(groups) != len(map.results):
                raise self.error("needs two bounds and a step for each counter")
        floats = [isinstance(result.type.element, FloatType) for result in self.results]
        if "assign" in self.reductions or floats != [kind.endswith("f") for kind in self.reductions]:
            raise self.error("needs a reduction that suits each result")
        self.check_yields([self.body], [index] * len(self.steps))


def _read_bounds(parser: Parser, opener: str, chooser: str) -> tuple[AffineMap, list[Value], list[int]]:
    """`= (0, max(%i, 2))`: one map for all counters, and how many of its results each has."""
    groups: list[list[AffineExpr]] = []

    def read(one: Callable[[], AffineExpr]) -> list[AffineExpr]:
        groups.extend(
            parser.list_in("()", lambda: parser.list_in("()", one) if parser.accept(chooser) else [one()])
        )
        return [result for group in groups for result in group]

    parser.expect(opener)
    return *_read_inline_map(parser, read), list(map(len, groups))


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


def _check_subscripts(op: Access | Prefetch) -> None:
    _check_inputs(op, op.map, op.indices)
    if len(op.map.results) != op.memref.type.rank:
        raise op.error(f"has {len(op.map.results)} subscripts for {op.memref.type}")


class Access(Op):
    memref: Operand[MemRefType]
    indices: Operands
    map = Attr(AFFINE_MAP)

    def verify(self) -> None:
        memref, moved = self.memref.type, (self.results or self.operands)[0].type
        _check_subscripts(self)
        if (moved.element if "vector" in self.name else moved) is not memref.element:
            raise self.error(f"cannot move {moved} to or from {memref}")


_PLACE = "$memref `` custom<Subscripts>($map, $indices) attr-dict `:` type($memref)"


@affine.op("load", only_reads=True)
class Load(Access):
    """As `memref.load`, with affine subscripts."""

    memref, indices = Operand(AnyMemRef), Operands(index)
    result = Result(infer=lambda op: op.memref.type.element)
    syntax = _PLACE


@affine.op("store")
class Store(Access):
    """As `memref.store`, with affine subscripts."""

    value, memref, indices = Operand(), Operand(AnyMemRef), Operands(index)
    syntax = f"$value `,` {_PLACE}"


@affine.op("vector_load", only_reads=True)
class VectorLoad(Access):
    """As `vector.load`, with affine subscripts."""

    memref, indices = Operand(AnyMemRef), Operands(index)
    result = Result(AnyVector)
    syntax = f"{_PLACE} `,` type($result)"


@affine.op("vector_store")
class VectorStore(Access):
    """As `vector.store`, with affine subscripts."""

    value, memref, indices = Operand(AnyVector), Operand(AnyMemRef), Operands(index)
    syntax = f"$value `,` {_PLACE} `,` type($value)"


@affine.op("prefetch")
class Prefetch(PrefetchHints):
    """As `memref.prefetch`, with affine subscripts."""

    memref, indices = Operand(AnyMemRef), Operands(index)
    map = Attr(AFFINE_MAP)
    syntax = _PLACE.replace("attr-dict", f"{PREFETCH_HINTS} attr-dict")

    def verify(self) -> None:
        _check_subscripts(self)


class Radix(Op):
    pure = True
    dynamic_basis: Operands
    static_basis = Attr(IntArray())

    @property
    def digit_count(self) -> int:
        return len(self.multi_index if isinstance(self, Linearize) else self.results)

    def verify(self) -> None:
        basis, digits = self.static_basis, self.digit_count
        check_mixed(self, "sizes", basis, self.dynamic_basis)
        if len(basis) not in (digits, digits - 1):
            raise self.error(f"needs a size for each of its {digits} indices, or for all but the first")
        if any(DYNAMIC < size < 1 for size in basis):
            raise self.error("needs sizes above zero")


@affine.op("delinearize_index")
class Delinearize(Radix):
    """Splits a row-major position into an index per size."""

    linear_index, dynamic_basis = Operand(index), Operands(index)
    multi_index = Results(index)
    syntax = (
        "$linear_index `into` custom<Basis>($dynamic_basis, $static_basis) attr-dict `:` type($multi_index)"
    )


@affine.op("linearize_index")
class Linearize(Radix):
    """The row-major position of an index per size."""

    multi_index, dynamic_basis = Operands(index), Operands(index)
    disjoint = Attr(UNIT)
    result = Result(index)
    syntax = """(`disjoint` $disjoint^)? ` ` `[` $multi_index `]` `by` custom<Basis>($dynamic_basis, $static_basis)
        attr-dict `:` type($result)"""
