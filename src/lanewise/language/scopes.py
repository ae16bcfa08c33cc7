"""The scope of a call or a comprehension, and the functions defined inside a kernel."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from types import FunctionType

from lanewise.ir.diagnostics import Location
from lanewise.language.context import current, is_ours
from lanewise.language.flow import Join, Variable
from lanewise.language.source import Definition, Source, bound_names


class Scope:
    def __init__(
        self,
        node: ast.AST,
        function: FunctionType,
        source: Source,
        outer: Scope | None,
        caller: Location | None,
    ) -> None:
        self.names, self.function, self.source = bound_names(node), function, source
        self.outer, self.caller = outer, caller
        self.hidden = is_ours(function)  # errors in the language's own functions belong to the user's line
        self.outlives_call = False  # a function defined in it may be returned
        self.returns: Join | None = None  # None in the kernel itself, where `return` ends the thread
        self.loops: list[tuple[Join, Join]] = []  # where `continue` and `break` lead

    def keep(self) -> None:
        self.outlives_call = True
        if self.outer:
            self.outer.keep()

    def variable(self, name: str) -> Variable | None:
        if name in self.names:
            return Variable(self, name)
        return self.outer.variable(name) if self.outer else None


class Closure:
    """A function ready to be traced. `function` is the real Python function around it, or itself."""

    def __init__(
        self,
        node: Definition,
        function: FunctionType,
        source: Source,
        outer: Scope | None,
        defaults: dict[str, object],
    ) -> None:
        self.node, self.function, self.source, self.outer, self.defaults = (
            node,
            function,
            source,
            outer,
            defaults,
        )

    def __call__(self, *arguments: object, **named: object) -> object:
        """For builtins that take a function, such as `map`."""
        return current().call(self, arguments, named)

    def bind(self, arguments: tuple[object, ...], named: dict[str, object]) -> dict[str, object]:
        """Each parameter's value. Raises TypeError as Python would."""
        spec, title = self.node.args, getattr(self.node, "name", "this lambda")
        positional = [each.arg for each in spec.posonlyargs + spec.args]
        parameters = positional + [each.arg for each in spec.kwonlyargs]
        bound = dict(zip(positional, arguments))
        if len(arguments) > len(positional) and not spec.vararg:
            raise TypeError(f"{title} takes {len(positional)} arguments, but {len(arguments)} are given")
        others = {name: value for name, value in named.items() if name not in parameters}
        if wrong := [name for name in named if name in bound or (name in others and not spec.kwarg)]:
            raise TypeError(f"{title} cannot take the argument '{wrong[0]}' here")
        bound = self.defaults | bound | {name: named[name] for name in parameters if name in named}
        if missing := [name for name in parameters if name not in bound]:
            raise TypeError(f"{title} needs the argument '{missing[0]}'")
        rests = (spec.vararg, arguments[len(positional) :]), (spec.kwarg, others)
        return bound | {parameter.arg: value for parameter, value in rests if parameter}


def positional_defaults(node: Definition, values: Sequence[object]) -> dict[str, object]:
    return dict(
        zip([each.arg for each in reversed(node.args.posonlyargs + node.args.args)], reversed(values))
    )
