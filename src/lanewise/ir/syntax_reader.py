"""Turns an op's syntax into a function that reads it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lanewise.ir.attributes import UNIT, DenseArrayAttr
from lanewise.ir.clauses import Clauses
from lanewise.ir.core import Op, Region, Value
from lanewise.ir.declare import Declaration
from lanewise.ir.fields import SEGMENTS, Attr, OperandField, RegionField, SuccessorField
from lanewise.ir.kinds import UNIT as UNIT_KIND
from lanewise.ir.syntax import Element, syntax_tree
from lanewise.ir.types import Type, i32

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser

# What has been read so far: a list under each field's key, types under ":key", and attributes under "".
Found = dict[str, Any]
Step = Callable[["Parser", Found], object]


def make_reader(declaration: Declaration) -> Callable[[Parser], Op]:
    cls = declaration.op_class
    if cls.syntax is None:
        return _refuse
    tree = syntax_tree(declaration)
    steps = [_step(element) for element in tree.parts]
    leaves = list(tree.leaves())
    written = {
        _key(part) for leaf in leaves if leaf.kind in ("type", "functional-type") for part in leaf.parts
    }
    all_operands = any(part.subject == "operands" for part in tree.parts)
    operand_keys = ["operands"] if all_operands else [field.key for field in declaration.operands]

    def type_key(field: Any) -> str | None:
        peers = [peer for peer in declaration.alike(field) if peer.single and field.single]
        sole_result = ["results"] if declaration.has_one_result and declaration.results[0] in peers else []
        return next(
            (f":{key}" for key in [field.key, *(p.key for p in peers), *sole_result] if key in written), None
        )

    checks = [
        (field.key, key) for field in declaration.operands if not all_operands and (key := type_key(field))
    ]
    result_keys = [":results"] if "results" in written else list(map(type_key, declaration.results))
    rules = [key or declaration.result_rule(field) for key, field in zip(result_keys, declaration.results)]
    check_all, has_parts = "operands" in written, declaration.has_parts

    def read(parser: Parser) -> Op:
        start = parser.position - 1
        found: Found = {"": {}}
        for step in steps:
            step(parser, found)
        operands: list[Value] = []
        for key in operand_keys:
            operands += found.get(key, ())
        for key, types_key in checks:
            values, types = found.get(key, []), found.get(types_key, ())
            if len(values) != 1 or len(types) != 1 or values[0].type is not types[0]:
                parser.typed(values, types)
        if check_all:
            parser.typed(operands, found.get(":operands", ()))
        op = cls(operands, (), found[""])
        if declaration.segmented:
            op.attrs[SEGMENTS] = DenseArrayAttr(tuple([len(found.get(key, ())) for key in operand_keys]), i32)
        if has_parts:
            _attach_parts(op, found)
        for rule in rules:
            for type in found.get(rule, ()) if isinstance(rule, str) else _infer(parser, start, op, rule):
                op.results.append(Value(type, op))
        return op

    return read


def _refuse(parser: Parser) -> Op:
    raise parser.error("this op has only the generic form", parser.position - 1)


def _attach_parts(op: Op, found: Found) -> None:
    if fields := op.declaration.successors:
        op.successors = [block for field in fields for block in found.get(field.key, ())]
    if bodies := op.declaration.regions:
        op.regions = [region for field in bodies for region in found.get(field.key, [Region()])]
        for region in op.regions:
            region.parent = op


def _infer(parser: Parser, start: int, op: Op, rule: Callable[[Op], Any]) -> Any:
    """A rule may assume sound operands. They are checked only when it fails, which keeps reading quick."""
    op.location = parser.here(start)
    try:
        found = rule(op)
        return (found,) if isinstance(found, Type) else tuple(found)
    except (AttributeError, LookupError, TypeError, ValueError):
        if any(operand.type is None for operand in op.operands):
            raise op.error("uses a value that is not defined above it") from None
        op.declaration.check_inputs(op)
        raise op.error("has operands and attributes from which no result type follows") from None


def _key(element: Element) -> str:
    return element.subject if element.kind == "all" else element.subject.key


def _step(element: Element) -> Step:
    return _STEPS[element.kind](element)


def _literal(element: Element) -> Step:
    text = element.subject

    def expect(parser: Parser, found: Found) -> None:
        if parser.tokens[parser.position] != text:
            raise parser.expected(f"'{text}'")
        parser.position += 1

    return expect if text.strip() else lambda parser, found: None


def _field(element: Element) -> Step:
    field, key = element.subject, _key(element)

    def one_operand(parser: Parser, found: Found) -> None:
        found[key] = [parser.operand()]

    def operands(parser: Parser, found: Found) -> None:
        found[key] = parser.operand_list()

    def attribute(parser: Parser, found: Found) -> None:
        found[""][field.name] = (
            parser.attribute() if element.kind == "qualified" else field.kind.parse(parser)
        )

    if isinstance(field, Attr):
        return (
            (lambda parser, found: found[""].update({field.name: UNIT}))
            if field.kind is UNIT_KIND
            else attribute
        )
    if isinstance(field, RegionField):
        return lambda parser, found: found.update({key: [parser.region((), field.ends_with)]})
    if isinstance(field, SuccessorField):
        return lambda parser, found: found.update({key: [parser.successor()]})
    if element.kind == "field" and field.optional:
        return lambda parser, found: one_operand(parser, found) if parser.peek()[:1] == "%" else None
    return one_operand if element.kind == "field" and field.single else operands


def _type(element: Element) -> Step:
    target = element.parts[0]
    key, field = _key(target), target.subject
    types_key = f":{key}"

    def one(parser: Parser, found: Found) -> None:
        found[types_key] = (parser.type(),)

    def several(parser: Parser, found: Found) -> None:
        if key not in found:
            found[types_key] = parser.type_list() if _starts_type(parser.peek()) else ()
        elif found[key]:  # One type per value, so that a comma after the last is left for what follows.
            found[types_key] = types = [parser.type()]
            while len(types) < len(found[key]) and parser.accept(","):
                types.append(parser.type())

    return one if target.kind == "field" and field.single else several


def _starts_type(token: str) -> bool:
    return token[:1] in ("!", "(") or token[:1].isalpha()


def _functional_type(element: Element) -> Step:
    inputs, results = (f":{_key(part)}" for part in element.parts)

    def read(parser: Parser, found: Found) -> None:
        type = parser.function_type()
        found[inputs], found[results] = type.inputs, type.results

    return read


def _attr_dict(element: Element) -> Step:
    if element.subject:
        return lambda parser, found: found[""].update(parser.keyword_attr_dict())
    clauses = Clauses(element.unshown)
    openers = {"{", "<", ",", *clauses.fields}

    def read(parser: Parser, found: Found) -> None:
        if parser.tokens[parser.position] in openers:
            clauses.read(parser, found[""])

    return read


def _custom(element: Element) -> Step:
    def read(parser: Parser, found: Found) -> bool:
        values = element.subject[0](parser)
        for part, value in zip(element.parts, values or ()):
            if isinstance(part.subject, Attr):
                part.subject.store(found[""], value)
            elif value is not None:
                key = f":{_key(part.parts[0])}" if part.kind == "type" else _key(part)
                found[key] = value if isinstance(value, (list, tuple)) else [value]
        return values is not None

    return read


def _starts(element: Element) -> Callable[[str], bool]:
    subject = element.subject
    if element.kind == "literal":
        return subject.__eq__
    if isinstance(subject, Attr):
        return subject.kind.starts
    if isinstance(subject, RegionField):
        return "{".__eq__
    if isinstance(subject, OperandField) or element.kind == "all":
        return lambda token: token[:1] == "%"
    return _starts_type


def _group(element: Element) -> Callable[[Parser, Found], bool]:
    first, *rest = [part for part in element.parts if part.kind != "literal" or part.subject.strip()]
    opening, starts = _step(first), _starts(first)
    steps, otherwise = list(map(_step, rest)), list(map(_step, element.otherwise))
    decides_itself = first.kind == "custom"

    def read(parser: Parser, found: Found) -> bool:
        if decides_itself:
            present = bool(opening(parser, found))
        elif present := starts(parser.tokens[parser.position]):
            opening(parser, found)
        for step in steps if present else otherwise:
            step(parser, found)
        return present

    return read


def _any_order(element: Element) -> Step:
    clauses = {clause.parts[0].subject: _group(clause) for clause in element.parts}

    def read(parser: Parser, found: Found) -> None:
        seen = set()
        while (keyword := parser.peek()) in clauses:
            if keyword in seen:
                raise parser.error(f"'{keyword}' is given twice")
            seen.add(keyword)
            clauses[keyword](parser, found)

    return read


_STEPS: dict[str, Callable[[Element], Step]] = {
    "literal": _literal,
    "field": _field,
    "qualified": _field,
    "all": _field,
    "type": _type,
    "functional-type": _functional_type,
    "attr-dict": _attr_dict,
    "custom": _custom,
    "group": _group,
    "oilist": _any_order,
}
