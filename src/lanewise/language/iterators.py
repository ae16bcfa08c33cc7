"""Iterators in a kernel. They move on at compile time, so their place cannot depend on the path that a lane takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lanewise.language.context import current, refuse


class Cursor(Iterator[object]):
    """Each path keeps, as a variable, the place at which it left the iterator."""

    name = "an iterator"

    def __init__(self, items: Iterable[object]) -> None:
        self._items = iter(items)
        self._place: object = object()
        current().variables[self] = self._place

    def __next__(self) -> object:
        trace = current()
        if trace.variables.get(self) is not self._place:
            raise refuse(
                "where this iterator stands depends on a loop or branch that is decided only when the kernel runs",
                help="make it inside that loop or branch, count with lw.unroll, or keep its items as a tuple",
            )
        trace.count_step()
        try:
            item = next(self._items)
        except StopIteration:
            self._place = None
            trace.variables.pop(self, None)
            raise
        self._place = trace.variables[self] = object()
        return item
