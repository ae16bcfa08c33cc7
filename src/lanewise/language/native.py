"""Calls that Python itself runs while a kernel is traced.

Such a call runs once, whatever loops and branches stand around it. That is right only if it changes nothing, and would
give the same again.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from types import FunctionType, ModuleType

from lanewise.language.context import is_ours, refuse
from lanewise.language.iterators import Cursor
from lanewise.language.values import FixedList, describe

_IMMUTABLE_TYPE = 1 << 8  # Python's flag of the types that are written in C


class _Fingerprint(pickle.Pickler):
    def persistent_id(self, thing: object) -> int | None:
        return id(thing) if isinstance(thing, (type, FunctionType, ModuleType)) or is_ours(thing) else None


def _state(thing: object) -> bytes | None:
    """None for an object that does not show what it holds."""
    try:
        _Fingerprint(stream := io.BytesIO()).dump(thing)
    except Exception:
        return None
    return stream.getvalue()


def _differ(first: object, second: object) -> bool:
    if isinstance(first, (tuple, list)) and isinstance(second, (tuple, list)):
        return len(first) != len(second) or any(map(_differ, first, second))
    if isinstance(first, Iterator):
        return first is second  # It is not new, and so has a place of its own.
    return isinstance(first, (Number, str)) and repr(first) != repr(second)


def _own_lists(result: object, again: object) -> object:
    """Lists that a function makes anew in each call are the kernel's, to change as it likes."""
    if result is again or not (isinstance(result, (list, tuple)) and isinstance(again, (list, tuple))):
        return result
    if type(result) not in (list, tuple):
        return result
    owned = {id(item): _own_lists(item, other) for item, other in zip(result, again, strict=True)}
    return (FixedList if isinstance(result, list) else tuple)(owned[id(item)] for item in result)


def _attributes(thing: object) -> list[str] | None:
    """Those of an object of plain Python classes, which holds nothing else."""
    is_plain = all(kind is object or not kind.__flags__ & _IMMUTABLE_TYPE for kind in type(thing).__mro__)
    return (
        list(vars(thing))
        if is_plain and hasattr(thing, "__dict__") and not hasattr(thing, "__slots__")
        else None
    )


class NativeCall:
    """Runs the call twice, and watches the objects that it is given. One may gain attributes, as a cache does."""

    def __init__(self, run: Callable[[], object], mutable: Sequence[object]) -> None:
        watched = [(thing, _attributes(thing)) for thing in mutable]

        def states() -> list[bytes | None]:
            return [
                _state(thing if names is None else [*map(vars(thing).get, names)]) for thing, names in watched
            ]

        before = states()
        self._results = run(), run()
        self._changed = [thing for thing, old, new in zip(mutable, before, states()) if old != new]

    def result(self, title: str) -> object:
        first, second = self._results
        if self._changed:
            raise refuse(
                f"{title} changes {describe(self._changed[0])}, which exists only at compile time",
                help="do it before the kernel, or keep the state in variables or an array",
            )
        if _differ(first, second):
            raise refuse(
                f"{title} gives something else at each call, but would run only once, at compile time",
                help="call it before the kernel, and pass the result",
            )
        return Cursor(first) if isinstance(first, Iterator) else _own_lists(first, second)
