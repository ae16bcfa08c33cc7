"""LDS arrays that avoid bank conflicts without padding."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import Any

from lanewise.ir.core import Value
from lanewise.language.arrays import Array
from lanewise.language.context import current, refuse
from lanewise.language.dtypes import DType
from lanewise.language.known_bits import alignment, known_bits
from lanewise.language.tiling import WIDEST_ACCESS

_CHUNK_BITS = WIDEST_ACCESS  # four banks


class SwizzledArray(Array):
    """A row is made of 16-byte chunks, and a chunk's place is its number XOR a number taken from the row."""

    def __init__(self, memref: Value, dtype: DType, name: str, sizes: Sequence[Any]) -> None:
        if len(sizes) < 2 or dtype.bits < 8 or sizes[-1] * dtype.bits % (2 * _CHUNK_BITS):
            raise refuse(
                "a swizzled array has rows of a multiple of 32 bytes, and elements of a byte or more",
                help="write lw.lds((64, 32), lw.f16, swizzle=True), or pad the rows in place of swizzling",
            )
        super().__init__(memref, dtype, name, sizes)
        self._chunk = _CHUNK_BITS // dtype.bits

    def _in_memory(self, index: list[Any]) -> list[Any]:
        *outer, row, column = index
        # With the constant bits apart, the accesses of a fragment share a few address registers.
        row_ones, column_ones = (known_bits(each).ones for each in (row, column))
        varying = (column - column_ones) ^ self._turn(row - row_ones)
        return [*outer, row, varying ^ (column_ones ^ self._turn(row_ones))]

    def _turn(self, row: Any) -> Any:
        """What the columns of a row are XORed with. The turn of `a ^ b` is that of `a` XOR that of `b`."""
        across_banks = current().chip.lds.banks * 32 // _CHUNK_BITS
        chunks = gcd(self._sizes[-1] // self._chunk, across_banks)
        # Neighbouring rows differ, for reads of a fragment; so do rows a chunk apart, for a transposing copy.
        near = across_banks // chunks
        turn = row // near ^ row // self._chunk if self._chunk > near else row // near
        return turn % chunks * self._chunk

    def _longest_access(self, start: Any, count: int) -> int:
        return gcd(super()._longest_access(start, count), alignment(start), self._chunk)


def unswizzled(array: Array) -> Array:
    """For instructions that work out addresses by themselves."""
    if isinstance(array, SwizzledArray):
        raise refuse(f"this instruction cannot follow the swizzle of {array}", help="leave out swizzle=True")
    return array
