"""What a kernel reads from the Python around it. Once any of that changes, the kernel is traced again."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from types import FunctionType
from typing import Any

from lanewise.language.context import is_ours, tracing

_ABSENT = object()


def _snapshot(value: Any) -> Any:
    """Equal for two values only if a kernel cannot tell them apart: 1 is not 1.0, and 0.0 is not -0.0."""
    if isinstance(value, (int, float)):
        return type(value), repr(value)
    if isinstance(value, (list, tuple, set, dict)):
        return type(value), list(map(_snapshot, value.items() if isinstance(value, dict) else value))
    if hasattr(type(value), "__array__") and hasattr(value, "dtype"):
        contents = value.tobytes() if hasattr(value, "tobytes") else _snapshot(value.tolist())
        return type(value), value.shape, str(value.dtype), contents
    return value


class Captures:
    def __init__(self) -> None:
        self._readings: dict[Any, tuple[Callable[[], Any], Any]] = {}

    def unchanged(self) -> bool:
        try:
            with tracing(None):
                return all(_snapshot(read()) == seen for read, seen in self._readings.values())
        except Exception:  # Tracing again will say what is wrong, and where.
            return False

    def watch(self, key: Any, read: Callable[[], Any]) -> Any:
        value = read()
        if key not in self._readings:
            self._readings[key] = read, _snapshot(value)
        return value

    def name(self, function: FunctionType, name: str) -> Any:
        """A variable of an enclosing function, a global or a builtin. Raises NameError if there is none."""
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))

        def read() -> Any:
            return cells[name].cell_contents if name in cells else function.__globals__.get(name, builtin)

        builtin = getattr(builtins, name, _ABSENT)
        found = read() if is_ours(function) else self.watch((function, name), read)
        if found is _ABSENT:
            raise NameError(f"name '{name}' is not defined")
        return found

    def attribute(self, owner: Any, name: str) -> Any:
        return self.watch((id(owner), name), lambda: getattr(owner, name))

    def result(self, function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        """Run a function as ordinary Python. It may read anything, so the check is to run it again."""
        with tracing(None):
            return self.watch(object(), lambda: function(*arguments, **named))
