"""What a kernel takes from the Python around it, and whether its trace can be used again.

A trace is used again only if that is shown to be safe. Each name, attribute and item that it read must read the same
again, and each value that it then used must be of a kind that cannot change. Any other kernel is traced at each launch.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from functools import lru_cache, partial
from numbers import Number
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TypeVar

from lanewise.language.context import refuse, tracing
from lanewise.language.values import describe

T = TypeVar("T")
_ABSENT = object()
# A function's code and defaults are watched where it is called, and a class's attributes where they are read.
_FIXED = (int, float, str, bytes, range, slice, type(None), type(...), FunctionType, type, Enum)
_RECORD_METHODS = {"__new__", "__repr__", "__getnewargs__", "__replace__"}


@lru_cache(maxsize=256)
def _is_fixed_kind(kind: type) -> bool:
    if kind.__module__.startswith(("lanewise.language", "lanewise.hardware")) or issubclass(
        kind, (type, Enum)
    ):
        return True
    return kind in (bool, *_FIXED) or (kind.__module__ == "numpy" and issubclass(kind, Number))


@lru_cache(maxsize=256)
def _is_record(kind: type) -> bool:
    """A tuple, or a named one with no operators of its own."""
    operators = {name for name, member in vars(kind).items() if name[:2] == "__" and callable(member)}
    return kind is tuple or (kind.__bases__ == (tuple,) and operators <= _RECORD_METHODS)


def same(first: object, second: object) -> bool:
    """Whether a kernel cannot tell two values apart: 1 is not 1.0, and 0.0 is not -0.0."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, (MethodType, BuiltinFunctionType)):
        return first == second
    return isinstance(first, (Number, str, bytes, range)) and repr(first) == repr(second)


class Captures:
    def __init__(self) -> None:
        self.reusable = True
        self._readings: dict[Hashable, tuple[Callable[[], object], object]] = {}
        self._own: dict[int, object] = {}

    def unchanged(self) -> bool:
        try:
            with tracing(None):
                return self.reusable and all(same(read(), seen) for read, seen in self._readings.values())
        except Exception:  # Tracing again will say what is wrong, and where.
            return False

    def own(self, made: T) -> T:
        """A dict or a partial that the kernel made, of values that it has used already."""
        self._own[id(made)] = made
        return made

    def is_fixed(self, value: object) -> bool:
        kind: type = type(value)
        if _is_fixed_kind(kind) or id(value) in self._own:
            return True
        if isinstance(value, Iterator):
            raise refuse(
                f"{describe(value)} from outside the kernel would move on once, not in each thread",
                help="make the iterator in the kernel, or keep its items as a tuple",
            )
        if isinstance(value, tuple):
            return all([*map(self.is_fixed, value)]) and _is_record(kind)
        if isinstance(value, MethodType):
            return self.is_fixed(value.__self__)
        return isinstance(value, BuiltinFunctionType)

    def use(self, value: T) -> T:
        """Every value that a kernel computes with comes through here."""
        if not self.is_fixed(value):
            self.reusable = False
        return value

    def watch(self, key: Hashable, read: Callable[[], T]) -> T:
        value = read()
        if not same(self._readings.setdefault(key, (read, value))[1], value):
            self.reusable = False
        return value

    def name(self, function: FunctionType, name: str) -> object:
        """A variable of an enclosing function, a global or a builtin. Raises NameError if there is none."""
        free = function.__code__.co_freevars
        cell = function.__closure__[free.index(name)] if function.__closure__ and name in free else None

        def read() -> object:
            if cell:
                return cell.cell_contents
            return function.__globals__.get(name, getattr(builtins, name, _ABSENT))

        is_ours = str(function.__module__).startswith("lanewise.language")
        found = read() if is_ours else self.watch((function, name), read)
        if found is _ABSENT:
            raise NameError(f"name '{name}' is not defined")
        return found

    def attribute(self, owner: object, name: str) -> object:
        return self.watch((id(owner), name), partial(getattr, owner, name))

    def item(self, whole: object, key: object, is_ours: bool) -> object:
        """The language's own code sees only values that it made, or that the kernel has used."""
        get: Callable[..., object] = operator.getitem
        if is_ours or (isinstance(whole, tuple) and _is_record(type(whole))):
            return get(whole, key)
        watched = isinstance(whole, type) or not self.is_fixed(whole)
        return self.watch(object(), partial(get, whole, key)) if watched else get(whole, key)

    def definition(self, function: FunctionType) -> None:
        """Reloading a module, as IPython does, replaces these in the old functions."""
        self.watch(
            function,
            lambda: (function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).items()),
        )
