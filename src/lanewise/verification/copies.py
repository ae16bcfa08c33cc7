"""Copies of a launch's arrays, which overlap and lie in order as the originals do."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate

import numpy as np

from lanewise.abi.arrays import Array, Relocated, describe_array, is_array
from lanewise.hardware.numpy_types import numpy_dtype
from lanewise.ir.limits import MAX_NESTING

_PAGE = 1 << 12


class Copies:
    """Whatever is no array that the simulator takes is passed on as it is, for it to refuse."""

    def __init__(
        self,
        args: Sequence[object],
        pointees: Sequence[object],
        symbols: Mapping[str, object] | None,
        with_storage: bool,
    ) -> None:
        self._originals: dict[int, Array] = {}
        self._note([args, pointees, list(symbols.values()) if isinstance(symbols, Mapping) else ()], 0)
        self._copies = _copied(self._originals, with_storage)
        self.args = [self._replaced(each, 0) for each in args]
        self.pointees = (
            [self._replaced(each, 0) for each in pointees] if isinstance(pointees, list | tuple) else pointees
        )
        self.symbols = (
            {name: self._replaced(each, 0) for name, each in symbols.items()}
            if isinstance(symbols, Mapping)
            else symbols
        )

    def _note(self, value: object, depth: int) -> None:
        if isinstance(value, tuple | list) and depth < MAX_NESTING + 2:
            for item in value:
                self._note(item, depth + 1)
        elif is_array(value):
            with suppress(BufferError, RuntimeError, ValueError):
                if not (array := describe_array(value, None)).on_device:
                    self._originals[id(value)] = array

    def _replaced(self, value: object, depth: int) -> object:
        if isinstance(value, tuple | list) and depth < MAX_NESTING:
            return tuple(self._replaced(item, depth + 1) for item in value)
        return self._copies.get(id(value), value)


def _copied(originals: dict[int, Array], with_storage: bool) -> dict[int, Relocated]:
    stretches: list[tuple[int, int, list[int]]] = []
    spans = {key: array.storage() if with_storage else array.bounds() for key, array in originals.items()}
    for key in sorted(spans, key=spans.__getitem__):
        start, end = spans[key]
        first, last, keys = stretches.pop() if stretches and start < stretches[-1][1] else (start, end, [])
        stretches.append((first, max(last, end), [*keys, key]))
    # Each keeps its place in a page, and so its alignment.
    places = [0, *accumulate(end - start + 2 * _PAGE for start, end, _ in stretches)]
    block, copies = np.zeros(places[-1], np.uint8), dict[int, Relocated]()
    for place, (start, end, keys) in zip(places, stretches):
        place += (start - block.ctypes.data - place) % _PAGE
        memory = np.frombuffer(block.data[place : place + end - start], np.uint8)
        ctypes.memmove(block.ctypes.data + place, start, end - start)
        copies |= {key: _view(originals[key], memory, start) for key in keys}
    return copies


def _view(array: Array, memory: np.ndarray, start: int) -> Relocated:
    dtype = array.owner.dtype if isinstance(array.owner, np.ndarray) else numpy_dtype(array.dtype)
    view = Relocated(array.shape, dtype, memory, array.address - start, array.strides)
    view.flags.writeable, view.moved_by = array.writable, view.ctypes.data - array.address
    return view
