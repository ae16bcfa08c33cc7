"""Runs a kernel's statements and calls, building its control flow."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType, MethodType

from lanewise.dialects.cf import ONLY_SIMULATED
from lanewise.ir.attributes import UNIT
from lanewise.ir.diagnostics import Location, counted
from lanewise.language.arrays import Array
from lanewise.language.builtins import HIGHER_ORDER, PASS_THROUGH, Function, is_pure, kernel_version, truth
from lanewise.language.context import is_ours, refuse, tracing
from lanewise.language.dtypes import boolean
from lanewise.language.expressions import OPERATORS, Evaluator
from lanewise.language.flow import Join, Variable, branch, loop
from lanewise.language.iterators import Cursor
from lanewise.language.native import NativeCall
from lanewise.language.printing import Formatted
from lanewise.language.ranges import Range
from lanewise.language.scopes import Closure, Scope, positional_defaults
from lanewise.language.source import bound_names, definition_of, source_of
from lanewise.language.values import FixedList, LaneValue, defined, describe, is_runtime
from lanewise.language.vectors import with_part

_DEEPEST_CALL = 16


def closure_of(function: FunctionType, caller: Location | None = None) -> Closure:
    source = source_of(function)
    node = definition_of(function.__code__, source, caller)
    defaults = positional_defaults(node, function.__defaults__ or ()) | (function.__kwdefaults__ or {})
    return Closure(node, function, source, None, defaults)


class Interpreter(Evaluator):
    depth = 0

    def run_kernel(self, kernel: Closure, arguments: Sequence[LaneValue | Array]) -> None:
        self.trace.call = self.inline
        self._closures = {kernel.function: kernel}
        self.captures.definition(kernel.function)
        self._enter(
            kernel, Scope(kernel.node, kernel.function, kernel.source, None, None), tuple(arguments), {}
        )
        self._return(None)

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.trace.reachable:
                self.trace.count_step()
                self.visit(statement)

    # Calls.

    def _Call(self, node: ast.Call, for_effect: bool = False) -> object:
        function, arguments = self.visit(node.func), self.items(node.args)
        named: dict[str, object] = {}
        for keyword in node.keywords:
            named |= {keyword.arg: self.visit(keyword.value)} if keyword.arg else self.mapping(keyword.value)
        return self.call(function, arguments, named, for_effect)

    def call(
        self,
        function: object,
        arguments: tuple[object, ...],
        named: dict[str, object],
        for_effect: bool = False,
    ) -> object:
        if isinstance(function, Closure):
            return self.inline(function, arguments, named)
        if isinstance(function, partial):
            return self.call(function.func, function.args + arguments, function.keywords | named, for_effect)
        if not callable(function):
            raise refuse(f"{describe(function)} is no function", help="leave out the ()")
        owner = getattr(function, "__self__", None)
        if (
            is_ours(function)
            or is_ours(owner)
            or (isinstance(owner, tuple) and function == getattr(owner, "_replace", None))
        ):
            return function(*arguments, **named)
        if isinstance(method := type(function).__call__, FunctionType) and not isinstance(function, type):
            function = MethodType(method, function)
        if isinstance(function, MethodType) and isinstance(function.__func__, FunctionType):
            return self.call(function.__func__, (function.__self__, *arguments), named, for_effect)
        if isinstance(function, FunctionType):
            return self._call_helper(function, arguments, named, for_effect)
        return self._call_builtin(function, arguments, named)

    def _call_builtin(
        self, function: Function, arguments: tuple[object, ...], named: dict[str, object]
    ) -> object:
        if is_pure(function) and function in PASS_THROUGH:
            return self._pass_through(function, arguments, named)
        if function is not any and function is not all:
            arguments = tuple(tuple(each) if isinstance(each, Cursor) else each for each in arguments)
        given = (*arguments, *named.values())
        if replacement := kernel_version(function, given):
            return replacement(*arguments, **named)
        name = getattr(function, "__name__", describe(function))
        if isinstance(function, type) and tuple in function.__mro__:
            return function(*arguments, **named)
        if is_runtime(given):
            advice = "use the functions of lw, or a helper written with def"
            if isinstance(function, type) and isinstance(function.__init__, FunctionType):  # type: ignore[misc]
                advice = "hold run-time values in a NamedTuple"
            raise refuse(f"{name} cannot run on the GPU", help=advice)
        if is_pure(function) and not any(map(callable, given)):
            return function(*arguments, **named)
        self.captures.reusable = False
        mutable = self._mutable((getattr(function, "__self__", None), *given))
        return NativeCall(partial(function, *arguments, **named), mutable).result(name)

    def _pass_through(
        self, function: Function, arguments: tuple[object, ...], named: dict[str, object]
    ) -> object:
        def traced(given: object) -> object:
            is_called = (function in HIGHER_ORDER or function is iter) and callable(given)
            return (lambda *items: self.call(given, items, {})) if is_called else given

        result = function(*map(traced, arguments), **{name: traced(each) for name, each in named.items()})
        if isinstance(result, Iterator) and not isinstance(result, Cursor):
            return Cursor(result)
        return self.captures.own(result) if function is partial or function is dict else result

    def _mutable(self, values: tuple[object, ...]) -> list[object]:
        return [value for value in values if not self.captures.is_fixed(value) or isinstance(value, dict)]

    def _call_helper(
        self,
        function: FunctionType,
        arguments: tuple[object, ...],
        named: dict[str, object],
        for_effect: bool,
    ) -> object:
        given = (*arguments, *named.values())
        if (
            for_effect
            or is_runtime(given)
            or any(isinstance(each, (FixedList, Closure, Cursor)) for each in given)
        ):
            return self.inline(function, arguments, named)
        # It may read anything, so the check for a change is to run it again.
        run = partial(self.captures.watch, object(), partial(function, *arguments, **named))
        try:
            with tracing(None):
                call = NativeCall(run, self._mutable(given))
        except Exception:  # It uses the GPU after all, or has a fault that tracing will locate.
            return self.inline(function, arguments, named)
        return call.result(function.__name__)

    def inline(self, function: object, arguments: tuple[object, ...], named: dict[str, object]) -> object:
        if isinstance(function, FunctionType):
            if function not in self._closures:
                self._closures[function] = closure_of(function, caller=self.trace.b.location)
                self.captures.definition(function)
            function = self._closures[function]
        assert isinstance(function, Closure)
        outer, trace = self.scope, self.trace
        scope = Scope(function.node, function.function, function.source, function.outer, trace.b.location)
        self.depth += not scope.hidden
        if self.depth > _DEEPEST_CALL:
            raise refuse(
                f"calls nest more than {_DEEPEST_CALL} deep",
                help="every call is inlined: write recursion as a loop",
            )
        scope.returns = Join(trace)
        self._enter(function, scope, arguments, named)
        self._return(None)
        if not scope.returns.enter():
            raise refuse("this call never returns")
        result = defined(trace.variables.pop(Variable(scope, "the result")))
        self.leave(outer)
        self.depth -= not scope.hidden
        return result

    def _enter(
        self, function: Closure, scope: Scope, arguments: tuple[object, ...], named: dict[str, object]
    ) -> None:
        self.trace.variables |= {
            Variable(scope, name): value for name, value in function.bind(arguments, named).items()
        }
        self.scope = scope
        if isinstance(function.node, ast.Lambda):
            self._return(self.visit(function.node.body))
        else:
            self.run(function.node.body)

    def _Return(self, node: ast.Return) -> None:
        self._return(node.value and self.visit(node.value))

    def _return(self, value: object) -> None:
        trace, scope = self.trace, self.scope
        if scope.returns and trace.reachable:
            trace.variables[Variable(scope, "the result")] = value
            scope.returns.jump()
        elif trace.reachable:
            if value is not None:
                raise refuse("a kernel returns nothing", help="write the result to an array")
            trace.b.gpu.return_()
            trace.reachable = False

    # Simple statements.

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Call):
            self._Call(node.value, for_effect=True)
        elif isinstance(self.visit(node.value), (FunctionType, Closure)):
            raise refuse("this names a function, and does nothing", help="call it, with ()")

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Nonlocal = _Pass

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise refuse(
                "a function inside a kernel takes no decorator",
                help="leave it out: any function can be called",
            )
        self._set(node.name, self._Lambda(node))

    def _Assert(self, node: ast.Assert) -> None:
        """As in Python, the message is evaluated only where the test fails."""
        condition, trace = truth(self.visit(node.test)), self.trace
        branch(trace, condition, after := Join(trace), failed := Join(trace))
        if failed.enter():
            given, written = Formatted.of(self.visit(node.msg) if node.msg else ""), ast.unparse(node.test)
            message = written if given.values or not node.msg else given.template.replace("%%", "%")
            if condition is False and not isinstance(node.test, ast.Constant):  # `assert False` marks a path
                raise refuse(f"assertion failed: {message}")
            if given.values:
                values = [value.ir for value in given.values]
                trace.b.gpu.printf(values, format=given.template, attrs={ONLY_SIMULATED: UNIT})
            trace.b.cf.assert_(boolean(False).ir, msg=message)
        after.enter()

    def _Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        read, write = self._place(node.target)
        if isinstance(old := read(), FixedList):
            raise refuse(
                "a list keeps its length in a kernel", help="build it at once, as in [f(i) for i in range(4)]"
            )
        if hasattr(type(old), f"__i{OPERATORS[type(node.op)].__name__.rstrip('_')}__"):
            raise refuse(
                f"this would change {describe(old)} in place, which exists only at compile time",
                help="make a new one, as in x = x + 1",
            )
        write(self.binary(node.op, old, self.visit(node.value)))

    def assign(self, target: ast.expr, value: object) -> None:
        if not isinstance(target, (ast.Tuple, ast.List)):
            return self._place(target)[1](value)
        items, targets = list(self.unrolled(value)), target.elts
        for position, each in enumerate(targets):
            if isinstance(each, ast.Starred) and len(items) >= len(targets) - 1:
                rest = slice(position, position + len(items) - len(targets) + 1)
                items[rest] = [FixedList(items[rest])]
        if len(items) != len(targets):
            raise refuse(f"cannot unpack {counted(len(items), 'value')} into {counted(len(targets), 'name')}")
        for each, item in zip(targets, items):
            self.assign(each.value if isinstance(each, ast.Starred) else each, item)

    def _set(self, name: str, value: object) -> None:
        if (variable := self.scope.variable(name)) is None:
            raise refuse(
                f"{name} belongs to the Python outside the kernel", help="copy it to a new name first"
            )
        if isinstance(value, Array):
            value.christen(name)
        self.trace.variables[variable] = value

    def _place(self, target: ast.expr) -> tuple[Callable[[], object], Callable[[object], None]]:
        """How to read and write a target, with its subscripts evaluated once."""
        if isinstance(target, ast.Name):
            return lambda: self.visit(target), partial(self._set, target.id)
        if not isinstance(target, ast.Subscript):
            return lambda: self.visit(target), self._refuse_target
        read_whole, write_whole = self._place(target.value)
        whole, key = read_whole(), self.visit(target.slice)

        def write(value: object) -> None:
            if isinstance(whole, LaneValue):  # A vector is a value, so its holder gets a new one.
                write_whole(with_part(whole, key, value))
            elif isinstance(whole, (Array, FixedList)):
                assign_item: Function = operator.setitem
                if isinstance(whole, FixedList):
                    self.item(whole.items, key)
                assign_item(whole, key, value)
            else:
                raise refuse(
                    f"a kernel cannot change {describe(whole)}",
                    help="write to an array argument, or to a list made in the kernel",
                )

        return lambda: self.item(whole, key), write

    def _refuse_target(self, value: object) -> None:
        raise refuse("a kernel cannot assign to an attribute", help="use a variable, or write to an array")

    # Control flow.

    def _If(self, node: ast.If) -> None:
        after = Join(self.trace)
        for join, body in zip(self.decide(node.test), (node.body, node.orelse)):
            if join.enter():
                self.run(body)
                after.jump()
        after.enter()

    def _Break(self, node: ast.Break) -> None:
        self.scope.loops[-1][1].jump()

    def _Continue(self, node: ast.Continue) -> None:
        self.scope.loops[-1][0].jump()

    def _step(self, body: list[ast.stmt], broken: Join) -> bool:
        """One pass through a loop's body. False if no path goes on to the next."""
        self.scope.loops.append((finished := Join(self.trace), broken))
        self.run(body)
        self.scope.loops.pop()
        return finished.enter()

    def _end_loop(self, node: ast.For | ast.While, exhausted: Join, broken: Join) -> None:
        if exhausted.enter():
            self.run(node.orelse)
        broken.enter()

    def _assigned_in(self, node: ast.stmt) -> list[Variable | None]:
        return [self.scope.variable(name) for name in bound_names(node)]

    def _While(self, node: ast.While) -> None:
        exhausted, broken = Join(self.trace), Join(self.trace)

        def iterate(again: Join) -> None:
            self._decide(node.test, inside := Join(self.trace), exhausted)
            if inside.enter() and self._step(node.body, broken):
                again.jump()

        loop(self.trace, iterate, self._assigned_in(node))
        self._end_loop(node, exhausted, broken)

    def _For(self, node: ast.For) -> None:
        iterable, exhausted, broken = self.visit(node.iter), Join(self.trace), Join(self.trace)
        if isinstance(iterable, range):
            iterable = Range(iterable.start, iterable.stop, iterable.step)
        if isinstance(iterable, Range):
            self._count(node, iterable, exhausted, broken)
        else:
            for item in self.unrolled(iterable):
                self.assign(node.target, item)
                if not self._step(node.body, broken):
                    break
        self._end_loop(node, exhausted, broken)

    def _count(self, node: ast.For, numbers: Range, exhausted: Join, broken: Join) -> None:
        trace, counter = self.trace, Variable(object(), "the counter")

        def iterate(again: Join) -> None:
            reached = trace.variables.pop(counter)
            assert isinstance(reached, LaneValue)
            self.assign(node.target, now := numbers.member(reached))
            if self._step(node.body, broken):
                branch(trace, numbers.continues_after(now), onward := Join(trace), exhausted)
                onward.enter()
                trace.variables[counter] = numbers.after(now)
                again.jump()

        branch(trace, numbers.has_any(), first := Join(trace), exhausted)
        if first.enter():
            trace.variables[counter] = numbers.first()
            loop(trace, iterate, [counter, *self._assigned_in(node)], numbers.stays_a_loop)
