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


class NativeCall:
    """Runs the call twice, and watches the objects that it is given."""

    def __init__(self, run: Callable[[], object], mutable: Sequence[object]) -> None:
        self._mutable, self._states = mutable, [list(map(_state, mutable))]
        self._results = []
        for _ in range(2):
            self._results.append(run())
            self._states.append(list(map(_state, mutable)))

    def result(self, title: str, may_memoise: bool) -> object:
        first, second = self._results
        settled = 1 if may_memoise and first is not None else 0
        for thing, *states in zip(self._mutable, *self._states[settled:]):
            if len(set(states)) > 1:
                raise refuse(
                    f"{title} changes {describe(thing)}, which exists only at compile time",
                    help="do it before the kernel, or keep the state in variables or an array",
                )
        if _differ(first, second):
            raise refuse(
                f"{title} gives something else at each call, but would run only once, at compile time",
                help="call it before the kernel, and pass the result",
            )
        return Cursor(first) if isinstance(first, Iterator) else _own_lists(first, second)
