"""The scf dialect: loops and conditions as nested regions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lanewise.dialects.func import ReturnLike
from lanewise.ir.constraints import Signless
from lanewise.ir.core import Argument, Op, Region, Value
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Attr, Bodies, Body, Operand, Operands, Results
from lanewise.ir.functions import check_types
from lanewise.ir.kinds import UNIT, IntArray
from lanewise.ir.types import FunctionType, Type, i1, i64, index, spell_results

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

scf = Dialect("scf")
YIELD = "scf.yield"


def types_of(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def read_carried(parser: Parser) -> tuple[list[Argument], list[Value]]:
    """`iter_args(%a = %x) -> (f32)`, if it comes next."""
    if not parser.accept("iter_args"):
        return [], []
    arguments, values = parser.assignments()
    parser.expect("->")
    return _typed_like(arguments, parser.typed(values, parser.result_types())), values


def _typed_like(arguments: list[Argument], values: list[Value]) -> list[Argument]:
    for argument, value in zip(arguments, values):
        argument.type = value.type
    return arguments


def show_carried(printer: Printer, arguments: list[Value], values: list[Value]) -> str:
    return (
        f" iter_args({printer.assignments(arguments, values)}) -> ({printer.types(values)})" if values else ""
    )


class Structured(Op):
    """An op whose results are what its regions yield."""

    effects_of_body = True

    def check_yields(self, regions: Sequence[Region], takes: Sequence[Type] = ()) -> None:
        for region in regions:
            if region.blocks:
                check_types(self, "has a body that takes", region.entry.args, takes, "passes it")
            for last in [block.ops[-1] for block in region.blocks if block.ops and not block.successors]:
                check_types(last, "yields", last.operands, types_of(self.results), f"'{self.name}' gives")

    def show_body(self, printer: Printer, region: Region) -> str:
        return " " + printer.region(region, entry_label=False, implicit_end=not self.results)


class Conditional(Structured):
    """What `scf.if` and `affine.if` share, from the result types on."""

    @classmethod
    def read_branches(cls, parser: Parser, *operands: Any, **fields: Any) -> Op:
        end = cls.declaration.regions[0].ends_with
        types, then = parser.arrow_types(), parser.region((), end)
        otherwise = parser.region((), end) if parser.accept("else") else Region()
        attrs = parser.attr_dict()
        return cls.build(
            *operands, types=types, then_region=then, else_region=otherwise, attrs=attrs, **fields
        )

    def show_branches(self, printer: Printer) -> str:
        then, otherwise = self.regions
        text = (f" -> ({printer.types(self.results)})" if self.results else "") + self.show_body(
            printer, then
        )
        text += f" else{self.show_body(printer, otherwise)}" if otherwise.blocks else ""
        return text + printer.attr_dict(self, [field.name for field in self.declaration.attrs])

    def verify(self) -> None:
        if self.results and not self.regions[1].blocks:
            raise self.error("gives results, so it needs an else region")
        self.check_yields(self.regions)


@scf.op("yield", parents=("scf.for", "scf.if", "scf.while", "scf.index_switch", "scf.execute_region"))
class Yield(ReturnLike):
    """Ends a region, with its values."""


@scf.op("for")
class For(Structured):
    """Runs its body from the lower bound up to, not including, the upper, carrying values between steps."""

    lower_bound = Operand(Signless | index)
    upper_bound, step = Operand(like=lower_bound), Operand(like=lower_bound)
    init_args = Operands()
    unsigned_cmp = Attr(UNIT, name="unsignedCmp")
    outputs = Results(infer=lambda op: types_of(op.init_args))
    body = Body(ends_with=YIELD)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        unsigned, counter, bounds = parser.accept("unsigned"), parser.argument(index), []
        for word in ("=", "to", "step"):
            parser.expect(word)
            bounds.append(parser.operand())
        carried, values = read_carried(parser)
        counter.type = parser.type() if parser.accept(":") else index
        parser.typed(bounds, [counter.type] * 3)
        body = parser.region([counter, *carried], YIELD)
        return cls.build(*bounds, values, unsigned_cmp=unsigned, body=body, attrs=parser.attr_dict())

    def show(self, printer: Printer) -> str:
        counter, *carried = self.body.entry.args
        names = [printer.names[value] for value in (counter, *self.operands[:3])]
        text = " unsigned" * self.unsigned_cmp + " {} = {} to {} step {}".format(*names)
        text += show_carried(printer, carried, self.init_args) + f"  : {counter.type}" * (
            counter.type is not index
        )
        return text + self.show_body(printer, self.body) + printer.attr_dict(self, ["unsignedCmp"])

    def verify(self) -> None:
        step = self.step.constant
        if step and (step.value == 0 or (step.value < 0 and not self.unsigned_cmp)):
            raise self.error(f"needs a step above zero, but has {step.value}")
        self.check_yields([self.body], types_of(self.operands[2:]))


@scf.op("if")
class If(Conditional):
    """Runs the first region if the condition holds, else the second."""

    condition = Operand(i1)
    outputs = Results()
    then_region, else_region = Body(ends_with=YIELD), Body(ends_with=YIELD, optional=True)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        return cls.read_branches(parser, parser.operand())

    def show(self, printer: Printer) -> str:
        return f" {printer.names[self.condition]}{self.show_branches(printer)}"


@scf.op("while")
class While(Op):
    """Runs `before`, and while its condition holds `after` and then `before` again."""

    inits = Operands()
    outputs = Results()
    before, after = Body(ends_with="scf.condition"), Body(ends_with=YIELD)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        arguments, values = parser.assignments() if parser.peek() == "(" else ([], [])
        parser.expect(":")
        type = parser.function_type()
        before = parser.region(_typed_like(arguments, parser.typed(values, type.inputs)))
        parser.expect("do")
        after = parser.region()
        return cls.build(
            values, types=type.results, before=before, after=after, attrs=parser.keyword_attr_dict()
        )

    def show(self, printer: Printer) -> str:
        start = f" ({printer.assignments(self.before.entry.args, self.inits)})" if self.inits else ""
        type = FunctionType(tuple(types_of(self.inits)), tuple(types_of(self.results)))
        regions = f"{printer.region(self.before, entry_label=False)} do {printer.region(self.after)}"
        return f"{start} : {type} {regions}{printer.attr_dict(self, keyword=True)}"

    def verify(self) -> None:
        inits, outputs = types_of(self.inits), types_of(self.results)
        condition, last = self.before.entry.ops[-1], self.after.entry.ops[-1]
        check_types(self, "has a first region that takes", self.before.entry.args, inits, "starts with")
        check_types(self, "has a second region that takes", self.after.entry.args, outputs, "gives")
        check_types(condition, "passes", condition.operands[1:], outputs, "the loop gives")
        check_types(last, "yields", last.operands, inits, "the loop starts with")


@scf.op("condition", terminator=True, pure=True, parents=("scf.while",))
class Condition(Op):
    """Passes its values to the loop's second region if the condition holds, and else out of the loop."""

    condition = Operand(i1)
    values = Operands()
    syntax = "`(` $condition `)` attr-dict ($values^ `:` type($values))?"


@scf.op("index_switch")
class IndexSwitch(Structured):
    """Runs the region of the case that equals the index, or the default."""

    arg = Operand(index)
    cases = Attr(IntArray())
    outputs = Results()
    default_region, case_regions = Body(ends_with=YIELD), Bodies(ends_with=YIELD)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        arg, attrs = parser.operand(), parser.attr_dict()
        types, cases, regions = parser.type_list() if parser.accept("->") else [], [], []
        while parser.accept("case"):
            cases.append(parser.number(i64))
            regions.append(parser.region((), YIELD))
        parser.expect("default")
        default = parser.region((), YIELD)
        return cls.build(
            arg, types=types, cases=cases, default_region=default, case_regions=regions, attrs=attrs
        )

    def show(self, printer: Printer) -> str:
        text = f" {printer.names[self.arg]}{printer.attr_dict(self, ['cases'])}"
        text += f" -> {printer.types(self.results)}" if self.results else ""
        for case, region in zip(self.cases, self.case_regions):
            text += f"\n{printer.indent}case {case} {printer.region(region)}"
        return f"{text}\n{printer.indent}default{self.show_body(printer, self.default_region)}"

    def verify(self) -> None:
        if not len(set(self.cases)) == len(self.cases) == len(self.case_regions):
            raise self.error("needs a different value for each case region")
        self.check_yields(self.regions)


@scf.op("execute_region")
class ExecuteRegion(Structured):
    """Runs its region once. The region may have several blocks."""

    no_inline = Attr(UNIT)
    outputs = Results()
    body = Body()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        types, no_inline, body = parser.arrow_types(), parser.accept("no_inline"), parser.region()
        return cls.build(types=types, no_inline=no_inline, body=body, attrs=parser.attr_dict())

    def show(self, printer: Printer) -> str:
        text = (
            f" -> {spell_results(types_of(self.results))}" if self.results else ""
        ) + " no_inline" * self.no_inline
        return f"{text} {printer.region(self.body)}{printer.attr_dict(self, ['no_inline'])}"

    def verify(self) -> None:
        self.check_yields(self.regions)
