"""Evaluates a kernel's expressions. What is known at compile time is computed by Python; the rest becomes IR."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from types import FunctionType
from typing import Any

from lanewise.ir.diagnostics import Error, suggestion
from lanewise.language.builtins import first_with, truth
from lanewise.language.captures import Captures
from lanewise.language.context import Trace, is_ours, refuse
from lanewise.language.conversion import not_a_number
from lanewise.language.flow import Join, Variable, branch
from lanewise.language.iterators import Cursor
from lanewise.language.printing import Formatted
from lanewise.language.ranges import Range
from lanewise.language.scopes import Closure, Scope, positional_defaults
from lanewise.language.values import FixedList, Numeric, Runtime, defined, describe, is_runtime

OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Not: lambda value: negation(truth(value)),
    ast.Eq: lambda left, right: _equal(left, right), ast.NotEq: lambda left, right: negation(_equal(left, right)),
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Is: lambda left, right: _identical(left, right), ast.IsNot: lambda left, right: not _identical(left, right),
    ast.In: lambda item, items: _contains(items, item),
    ast.NotIn: lambda item, items: negation(_contains(items, item)),
}  # fmt: skip

# What to write in place of the syntax that a kernel cannot have.
_INSTEAD = {
    **dict.fromkeys(["Try", "TryStar", "Raise"], ("exceptions", "use assert, or return early")),
    **dict.fromkeys(["Import", "ImportFrom"], ("imports", "import at the top of the file")),
    **dict.fromkeys(["Yield", "YieldFrom"], ("generator functions", "return a list")),
    **dict.fromkeys(["Set", "SetComp", "DictComp"], ("sets or dict comprehensions", "use a tuple or a list")),
    "Global": ("global statements", "write the result to an array"),
    "ClassDef": ("class definitions", "define the class outside the kernel"),
    "With": ("with statements", "write the body without it"),
    "Match": ("match statements", "use if and elif"),
    "Delete": ("del statements", "leave it out"),
}


def negation(value: object) -> object:
    return ~value if isinstance(value, Numeric) else not value


def _equal(left: object, right: object) -> object:
    for kind in tuple, list | FixedList:
        if isinstance(left, kind) and isinstance(right, kind):
            assert isinstance(left, Sequence) and isinstance(right, Sequence)
            return len(left) == len(right) and reduce(operator.and_, map(_equal, left, right), True)
    if (left is None) != (right is None):
        return False
    _check_operands(left, right)
    return left == right


def _identical(left: object, right: object) -> bool:
    """A run-time value has no identity, and may stand for either of two objects."""
    if left is right or left is None or right is None:
        return left is right
    if is_runtime((left, right)) or (isinstance(left, FixedList) and left.twins):
        raise refuse("'is' cannot compare values that are known only when the kernel runs", help="write ==")
    return False


def _check_operands(left: object, right: object) -> None:
    """Python would find `lw.thread_id == 0` or `lw.lane_id == 0` simply false."""
    for operand, other in ((left, right), (right, left)):
        uncalled = (
            isinstance(operand, FunctionType)
            and is_ours(operand)
            and isinstance(other, (Numeric, int, float))
        )
        if uncalled or (isinstance(operand, Runtime) and not isinstance(operand, Numeric)):
            raise not_a_number(operand)


def _compare(op: ast.cmpop, left: object, right: object) -> object:
    if isinstance(op, (ast.Lt, ast.LtE, ast.Gt, ast.GtE)):
        _check_operands(left, right)
    return OPERATORS[type(op)](left, right)


def _contains(items: Any, item: Any) -> object:
    if isinstance(items, Range) or (isinstance(items, range) and is_runtime(item)):
        return Range(items.start, items.stop, items.step).holds(item)
    if isinstance(items, Cursor):
        return first_with(True, (_equal(item, each) for each in items))
    if is_runtime(item) or is_runtime(items) or isinstance(item, FixedList):
        return reduce(operator.or_, [_equal(item, each) for each in items], False)
    return item in items


def _public(owner: object) -> list[str]:
    return [name for name in dir(owner) if not name.startswith("_")]


class Evaluator:
    scope: Scope

    def __init__(self, trace: Trace, captures: Captures) -> None:
        self.trace, self.captures = trace, captures

    def visit(self, node: ast.expr | ast.stmt, used: bool = True) -> object:
        """Evaluate an expression or run a statement, with its line as the location of all that it builds.

        An object is not yet `used` while only an attribute or an item is taken from it.
        """
        b, scope = self.trace.b, self.scope
        outer = b.location
        if not scope.hidden:
            b.location = scope.source.location(node, scope.caller)
        try:
            value = getattr(self, f"_{type(node).__name__}", self._unsupported)(node)
            return self.captures.use(value) if used and not scope.hidden else value
        except Error:
            raise
        except Exception as failure:
            advice = None
            if isinstance(failure, AttributeError) and failure.name:
                advice = suggestion(failure.name, _public(failure.obj))
            raise refuse(f"{type(failure).__name__}: {failure}", help=advice) from failure
        finally:
            b.location = outer

    def _unsupported(self, node: ast.AST) -> None:
        what, instead = _INSTEAD.get(type(node).__name__, ("syntax of this kind", "leave it out"))
        raise refuse(f"a kernel has no {what}", help=instead)

    def assign(self, target: ast.expr, value: object) -> None:
        raise NotImplementedError

    # Names and containers.

    def _Constant(self, node: ast.Constant) -> object:
        return node.value

    def _Name(self, node: ast.Name) -> object:
        variable = self.scope.variable(node.id)
        if variable is None:
            return self.captures.name(self.scope.function, node.id)
        if variable not in self.trace.variables:
            raise refuse(
                f"{node.id} has no value yet",
                help=f"give {node.id} a value before any branch or loop that uses it",
            )
        return defined(self.trace.variables[variable])

    def _NamedExpr(self, node: ast.NamedExpr) -> object:
        self.assign(node.target, value := self.visit(node.value))
        return value

    def _Attribute(self, node: ast.Attribute) -> object:
        owner = self.visit(node.value, used=False)
        if isinstance(owner, (FixedList, list, set, dict)) and node.attr not in _READING_METHODS:
            raise refuse(
                f"a kernel cannot use .{node.attr}() on {describe(owner)}: nothing grows or shrinks on a GPU",
                help="build the list at once, as in [f(i) for i in range(4)], or use lw.zeros(n) or an lw.lds array",
            )
        if (
            is_runtime(owner)
            and isinstance(member := getattr(type(owner), node.attr, None), property)
            and not is_ours(owner)
        ):
            return self.trace.call(member.fget, (owner,), {})
        if is_ours(owner) or (isinstance(owner, tuple) and node.attr in getattr(owner, "_fields", ())):
            if not hasattr(type(owner), node.attr) and not hasattr(owner, node.attr):
                raise refuse(
                    f"{describe(owner)} has no .{node.attr}",
                    help=_INSTEAD_OF_METHOD.get(node.attr) or suggestion(node.attr, _public(owner)),
                )
            return getattr(owner, node.attr)
        return self.captures.attribute(owner, node.attr)

    def _Subscript(self, node: ast.Subscript) -> object:
        return self.item(self.visit(node.value, used=False), self.visit(node.slice))

    def item(self, whole: object, key: object) -> object:
        if is_runtime(key) and not isinstance(whole, Runtime):
            raise refuse(
                f"{describe(whole)} takes only compile-time indices, but this one is known only when the kernel runs",
                help="count with `for i in lw.unroll(n)`, make it an lw.vector, or pass an array as an argument",
            )
        return self.captures.item(whole, key, is_ours=self.scope.hidden)

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def items(self, nodes: Sequence[ast.expr]) -> tuple[object, ...]:
        found: list[object] = []
        for node in nodes:
            found += (
                self.unrolled(self.visit(node.value)) if isinstance(node, ast.Starred) else [self.visit(node)]
            )
        return tuple(found)

    def mapping(self, node: ast.expr) -> Mapping[str, object]:
        if not isinstance(found := self.visit(node), Mapping):
            raise refuse(f"** takes a dict, not {describe(found)}")
        return found

    def unrolled(self, iterable: Any) -> Iterator[object]:
        for item in iterable:
            self.trace.count_step()
            yield item

    def _Tuple(self, node: ast.Tuple) -> tuple[object, ...]:
        return self.items(node.elts)

    def _List(self, node: ast.List) -> FixedList:
        return FixedList(self.items(node.elts))

    def _Dict(self, node: ast.Dict) -> dict[object, object]:
        found: dict[object, object] = self.captures.own({})
        for key, value in zip(node.keys, node.values):
            found.update([(self.visit(key), self.visit(value))] if key else self.mapping(value).items())
        if is_runtime(tuple(found)):
            raise refuse("the keys of a dict must be known at compile time", help="use an array, or lw.where")
        return found

    def _ListComp(self, node: ast.ListComp) -> FixedList:
        return FixedList(self._comprehension(node))

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Cursor:
        self.scope.keep()
        return Cursor(self._comprehension(node))

    def _comprehension(self, node: ast.GeneratorExp | ast.ListComp) -> Iterator[object]:
        """As in Python, only the first iterable is evaluated at once, and each item when it is asked for."""
        outer, first = self.scope, self.visit(node.generators[0].iter)
        scope = Scope(node, outer.function, outer.source, outer, outer.caller)

        def expand(clauses: list[ast.comprehension], iterable: object) -> Iterator[object]:
            clause, *inner = clauses
            for item in self.unrolled(iterable):
                self.assign(clause.target, item)
                if all(self._known(self.visit(test)) for test in clause.ifs):
                    yield from expand(inner, self.visit(inner[0].iter)) if inner else [self.visit(node.elt)]

        def in_its_scope(items: Iterator[object]) -> Iterator[object]:
            asking, self.scope = self.scope, scope
            for item in items:
                self.scope = asking
                yield item
                asking, self.scope = self.scope, scope
            self.leave(asking)

        return in_its_scope(expand(node.generators, first))

    def _known(self, condition: object) -> bool:
        if isinstance(condition, Runtime):
            raise refuse(
                "the length of a list cannot depend on data", help="keep every item, and choose with lw.where"
            )
        return bool(condition)

    def leave(self, outer: Scope) -> None:
        if not self.scope.outlives_call:
            for name in self.scope.names:
                self.trace.variables.pop(Variable(self.scope, name), None)
        self.scope = outer

    def _Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Closure:
        scope, spec = self.scope, node.args
        scope.keep()
        defaults = positional_defaults(node, self.items(spec.defaults))
        defaults |= {
            each.arg: self.visit(value) for each, value in zip(spec.kwonlyargs, spec.kw_defaults) if value
        }
        return Closure(node, scope.function, scope.source, scope, defaults)

    def _JoinedStr(self, node: ast.JoinedStr) -> str | Formatted:
        return Formatted.joined(self.items(node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> str | Formatted:
        value, spec = self.visit(node.value), str(self.visit(node.format_spec)) if node.format_spec else ""
        if is_runtime(value):
            return Formatted.of(value, spec)
        return format(
            {"r": repr, "s": str, "a": ascii}[chr(node.conversion)](value) if node.conversion > 0 else value,
            spec,
        )

    # Operators.

    def _UnaryOp(self, node: ast.UnaryOp) -> object:
        operand = self.visit(node.operand)
        _check_operands(operand, None)
        return OPERATORS[type(node.op)](operand)

    def _BinOp(self, node: ast.BinOp) -> object:
        return self.binary(node.op, self.visit(node.left), self.visit(node.right))

    def binary(self, op: ast.operator, left: object, right: object) -> object:
        if isinstance(left, (str, Formatted)) and is_runtime((left, right)):
            raise refuse("operators cannot put run-time values in text", help='write print(f"x is {x}")')
        _check_operands(left, right)
        if isinstance(op, ast.MatMult) and is_runtime((left, right)):
            raise refuse(
                "a kernel has no @ operator", help="make an lw.matrix(...), and call it: mma(a, b, acc)"
            )
        return OPERATORS[type(op)](left, right)

    def _Compare(self, node: ast.Compare) -> object:
        if len(node.ops) > 1:
            return self._either(node, lambda: True, lambda: False)
        return _compare(node.ops[0], self.visit(node.left), self.visit(node.comparators[0]))

    def _IfExp(self, node: ast.IfExp) -> object:
        return self._either(node.test, lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def _either(self, test: ast.expr, *arms: Callable[[], object]) -> object:
        result, done = Variable(object(), "the result"), Join(self.trace)
        for join, arm in zip(self.decide(test), arms):
            if join.enter():
                value = arm()
                self.trace.variables[result] = value
                done.jump()
        done.enter()
        return defined(self.trace.variables.pop(result))

    def _BoolOp(self, node: ast.BoolOp) -> object:
        """As in Python, the value is the operand that decided."""
        result, done = Variable(object(), "the result"), Join(self.trace)
        for operand in node.values:
            value = self.visit(operand)
            self.trace.variables[result] = value
            if operand is node.values[-1]:
                break
            onward = Join(self.trace)
            branch(
                self.trace,
                truth(value),
                *((onward, done) if isinstance(node.op, ast.And) else (done, onward)),
            )
            if not onward.enter():
                break
        done.enter()
        return defined(self.trace.variables.pop(result))

    def decide(self, test: ast.expr) -> tuple[Join, Join]:
        """Evaluate a condition, no further than Python would. Gives the places for true and for false."""
        yes, no = Join(self.trace), Join(self.trace)
        self._decide(test, yes, no)
        return yes, no

    def _decide(self, test: ast.expr, yes: Join, no: Join) -> None:
        trace = self.trace
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            self._decide(test.operand, no, yes)
        elif isinstance(test, ast.BoolOp):
            is_and = isinstance(test.op, ast.And)
            for operand in test.values:
                onward = Join(trace)
                self._decide(operand, *((onward, no) if is_and else (yes, onward)))
                if not onward.enter():
                    break
            (yes if is_and else no).jump()
        elif isinstance(test, ast.Compare) and len(test.ops) > 1:
            left = self.visit(test.left)
            for op, operand in zip(test.ops, test.comparators):
                right, onward = self.visit(operand), Join(trace)
                branch(trace, truth(_compare(op, left, right)), onward, no)
                if not onward.enter():
                    break
                left = right
            yes.jump()
        else:
            branch(trace, truth(self.visit(test)), yes, no)


_READING_METHODS = ("get", "keys", "values", "items", "index", "count")
_INSTEAD_OF_METHOD = {
    **dict.fromkeys(["astype", "to"], "convert with the type, as in lw.f32(x)"),
    **{
        name: f"write {name}(x) for the elements of a vector, or lw.wave_{name}(x) across lanes"
        for name in ("sum", "max", "min")
    },
}
