"""The scf dialect: loops and conditions as nested regions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanewise.dialects.func import ReturnLike
from lanewise.ir.attributes import Attribute
from lanewise.ir.constraints import Signless
from lanewise.ir.core import Argument, Block, Op, Region, Value
from lanewise.ir.dialect import Dialect
from lanewise.ir.directives import check_mixed, mixed, read_index_list, show_index_list
from lanewise.ir.fields import Attr, Bodies, Body, Operand, Operands, Results
from lanewise.ir.functions import check_types
from lanewise.ir.kinds import ANY, UNIT, IntArray, ListOf
from lanewise.ir.types import FunctionType, Type, i1, i64, index, spell_results

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

scf = Dialect("scf")
YIELD = "scf.yield"
LOOPS = ("scf.for", "scf.while", "scf.parallel", "scf.forall", "affine.for", "affine.parallel")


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
    def read_branches(cls, parser: Parser, *operands: Value | list[Value], **fields: Attribute) -> Op:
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
        text = (" unsigned" if self.unsigned_cmp else "") + " {} = {} to {} step {}".format(*names)
        text += show_carried(printer, carried, self.init_args)
        if counter.type is not index:
            text += f"  : {counter.type}"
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
        text = f" -> {spell_results(types_of(self.results))}" if self.results else ""
        if self.no_inline:
            text += " no_inline"
        return f"{text} {printer.region(self.body)}{printer.attr_dict(self, ['no_inline'])}"

    def verify(self) -> None:
        self.check_yields(self.regions)


def read_counters(parser: Parser) -> list[Argument]:
    return parser.list_in("()", lambda: parser.argument(index))


def check_counters(op: Op, count: int) -> None:
    if not count:
        raise op.error("needs a counter")
    check_types(op, "has a body that takes", op.regions[0].entry.args, [index] * count, "passes it")


def _check_steps(op: Op, steps: Sequence[int | Value]) -> None:
    stated = [step if isinstance(step, int) else step.constant and step.constant.value for step in steps]
    known = [step for step in stated if isinstance(step, int)]
    if min(known, default=1) < 1:
        raise op.error(f"needs steps above zero, but has {min(known)}")


_BOUND_WORDS = ("=", "to", "step")


@scf.op("parallel", effects_of_body=True)
class Parallel(Op):
    """Nested loops whose rounds may run in any order. One thread runs them all."""

    lower_bounds, upper_bounds, steps = Operands(index), Operands(index), Operands(index)
    inits = Operands()
    outputs = Results(infer=lambda op: types_of(op.inits))
    body = Body(ends_with="scf.reduce")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        counters, bounds = read_counters(parser), []
        for word in _BOUND_WORDS:
            parser.expect(word)
            bounds.append(parser.typed(parser.list_in("()", parser.operand), [index] * len(counters)))
        inits = parser.list_in("()", parser.operand) if parser.accept("init") else []
        parser.typed(inits, parser.arrow_types())
        body = parser.region(counters, "scf.reduce")
        return cls.build(*bounds, inits, body=body, attrs=parser.attr_dict())

    def show(self, printer: Printer) -> str:
        lists = self.body.entry.args, self.lower_bounds, self.upper_bounds, self.steps
        text = " ({}) = ({}) to ({}) step ({})".format(*map(printer.values, lists))
        if self.inits:
            text += f" init ({printer.values(self.inits)}) -> {spell_results(types_of(self.inits))}"
        return f"{text} {printer.region(self.body, entry_label=False)}{printer.attr_dict(self)}"

    def verify(self) -> None:
        if not len(self.lower_bounds) == len(self.upper_bounds) == len(self.steps):
            raise self.error("needs two bounds and a step for each counter")
        check_counters(self, len(self.steps))
        _check_steps(self, self.steps)
        last = self.body.entry.ops[-1]
        check_types(last, "reduces", last.operands, types_of(self.results), "the loop gives")


@scf.op("reduce", terminator=True, effects_of_body=True, parents=("scf.parallel",))
class Reduce(Op):
    """Combines each value into a result of the loop, by a region of its own."""

    values = Operands()
    reductions = Bodies(ends_with="scf.reduce.return")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        values, regions = [], list[Region]()
        if parser.accept("("):
            values = parser.typed_operands()
            parser.expect(")")
        while len(regions) < len(values) and (not regions or parser.accept(",")):
            regions.append(parser.region())
        return cls.build(values, reductions=regions, attrs=parser.attr_dict())

    def show(self, printer: Printer) -> str:
        values = f"({printer.typed_values(self.operands)})" if self.operands else ""
        return f"{values} {', '.join(map(printer.region, self.regions))}{printer.attr_dict(self)}"

    def verify(self) -> None:
        if len(self.regions) != len(self.operands):
            raise self.error("needs a region for each value")
        for value, region in zip(self.operands, self.regions):
            last = region.entry.ops[-1]
            check_types(self, "has a region that takes", region.entry.args, [value.type] * 2, "combines")
            check_types(last, "returns", last.operands, [value.type], "the reduction gives")


@scf.op("reduce.return", parents=("scf.reduce",))
class ReduceReturn(ReturnLike):
    """The combined value."""


@scf.op("forall", effects_of_body=True)
class Forall(Op):
    """As `scf.parallel`, with no results. A `mapping` asks an earlier tool to spread the rounds over threads."""

    lower_bounds, upper_bounds, steps = Operands(index), Operands(index), Operands(index)
    shared_outputs = Operands()
    static_lower_bounds = Attr(IntArray(), name="staticLowerBound")
    static_upper_bounds = Attr(IntArray(), name="staticUpperBound")
    static_steps = Attr(IntArray(), name="staticStep")
    mapping = Attr(ListOf(ANY), optional=True)
    body = Body(ends_with="scf.forall.in_parallel")
    _PARTS = ("lower_bounds", "upper_bounds", "steps")

    def bounds(self) -> list[list[int | Value]]:
        """The lower bounds, the upper bounds and the steps, as ints and values."""
        return [mixed(getattr(self, f"static_{part}"), getattr(self, part)) for part in self._PARTS]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        counters, lists = read_counters(parser), []
        if parser.accept("in"):
            lists = [([], [0] * len(counters)), read_index_list(parser, "()"), ([], [1] * len(counters))]
        for word in _BOUND_WORDS[len(lists) :]:
            parser.expect(word)
            lists.append(read_index_list(parser, "()"))
        body = parser.region(counters, "scf.forall.in_parallel")
        if (last := body.entry.ops[-1]).name == InParallel.name and not last.regions:
            body.entry.ops.pop()
            body.entry.append(InParallel.build(body=Block(), location=last.location))
        static = {f"static_{part}": numbers for part, (_, numbers) in zip(cls._PARTS, lists)}
        dynamic = [parser.typed(values, [index] * len(values)) for values, _ in lists]
        return cls.build(*dynamic, [], body=body, attrs=parser.attr_dict(), **static)

    def show(self, printer: Printer) -> str:
        lists = [
            show_index_list(printer, getattr(self, part), getattr(self, f"static_{part}"), "()")
            for part in self._PARTS
        ]
        is_plain = set(self.static_lower_bounds) == {0} and set(self.static_steps) == {1}
        bounds = f"in {lists[1]}" if is_plain else "= {} to {} step {}".format(*lists)
        body = printer.region(self.body, entry_label=False, implicit_end=True)
        attrs = printer.attr_dict(self, ("staticLowerBound", "staticUpperBound", "staticStep"))
        return f" ({printer.values(self.body.entry.args)}) {bounds} {body}{attrs}"

    def verify(self) -> None:
        if self.shared_outputs:
            raise self.error("has shared outputs, which are tensors", help="bufferize the loop first")
        count = len(self.static_steps)
        for part in self._PARTS:
            check_mixed(
                self, part.replace("_", " "), getattr(self, f"static_{part}"), getattr(self, part), count
            )
        check_counters(self, count)
        _check_steps(self, self.bounds()[2])


# Like a symbol table, it holds a block with no terminator.
@scf.op("forall.in_parallel", terminator=True, pure=True, parents=("scf.forall",), symbol_table=True)
class InParallel(Op):
    """Ends the body of an `scf.forall`. Only tensors would give its region something to do."""

    body = Body(single_block=True)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        return cls.build(body=parser.region(needs_block=True), attrs=parser.attr_dict())

    def show(self, printer: Printer) -> str:
        return f" {printer.region(self.body)}{printer.attr_dict(self)}"

    def verify(self) -> None:
        if self.body.entry.ops or self.body.entry.args:
            raise self.error("needs an empty region")
