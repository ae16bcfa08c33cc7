"""Where a thread is, and what it is being compiled for."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from lanewise.hardware.chips import MAX_WORKGROUP_SIZE, Chip
from lanewise.ir.builder import Builder
from lanewise.language.context import current
from lanewise.language.dtypes import i32
from lanewise.language.values import Integer, LaneValue, Runtime, Span


def _read(name: str, span: Span, **fields: str) -> LaneValue:
    def build(b: Builder) -> LaneValue:
        return LaneValue(b.arith.index_castui(b.op(f"gpu.{name}", **fields), type=i32.ir), i32, span)

    return current().once((name, *fields.values()), build)


class _Axes(Runtime):
    """Has `.x`, `.y` and `.z`, each an i32."""

    def __init__(self, name: str) -> None:
        self._name, self.advice = name, f"write lw.{name}.x"

    def __repr__(self) -> str:
        return f"lw.{self._name}"

    def __iter__(self) -> Iterator[Integer]:
        return map(self._along, range(3))

    def __getitem__(self, axis: int) -> Integer:
        return tuple(self)[axis]

    @property
    def x(self) -> Integer:
        return self._along(0)

    @property
    def y(self) -> Integer:
        return self._along(1)

    @property
    def z(self) -> Integer:
        return self._along(2)

    def _along(self, axis: int) -> Integer:
        block = current().block_size
        if self._name == "block_dim" and block:
            return block[axis]
        threads = block[axis] if block else MAX_WORKGROUP_SIZE
        spans = {"thread_id": (0, threads - 1), "block_dim": (1, threads), "grid_dim": (1, i32.span[1])}
        return _read(self._name, spans.get(self._name, (0, i32.span[1])), dimension="xyz"[axis])


thread_id, block_id, block_dim, grid_dim = map(_Axes, ("thread_id", "block_id", "block_dim", "grid_dim"))


def lane_id() -> LaneValue:
    """The thread's place in its wave."""
    return _read("lane_id", (0, wave_size() - 1))


def wave_id() -> LaneValue:
    """The wave's place in its workgroup."""
    threads = prod(current().block_size or [MAX_WORKGROUP_SIZE])
    return _read("subgroup_id", (0, (threads - 1) // wave_size()))


def wave_size() -> int:
    """The number of lanes in a wave, as a compile-time constant."""
    return current().wave


def chip() -> Chip:
    """The chip being compiled for: `.name`, `.family`, `.lds_bytes`, and `.has`, its features."""
    return current().chip
