"""LDS arrays that avoid bank conflicts without padding."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from functools import cache, reduce
from math import gcd

from lanewise.hardware.chips import BANK_BYTES, Chip
from lanewise.ir.attributes import DYNAMIC, StridedLayout
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import listed
from lanewise.ir.types import MemRefType, row_major_strides
from lanewise.language.arrays import Array
from lanewise.language.context import builder, current, refuse
from lanewise.language.dtypes import DType
from lanewise.language.known_bits import alignment, known_bits
from lanewise.language.tiling import transposed_read
from lanewise.language.values import Index, Integer, LaneValue, span_of
from lanewise.language.vectors import as_index

PIECES = (16, 8, 4)  # bytes


def piece_bytes(swizzle: bool | int) -> int:
    """What a `swizzle=` option means; 0 for none."""
    if swizzle not in (False, True, *PIECES):
        raise refuse(f"swizzle is True, or the bytes of a piece: {listed(PIECES, 'or')}")
    return PIECES[0] if swizzle == 1 else int(swizzle)


class SwizzledArray(Array):
    """A row is made of pieces, and a piece's place is its number XOR a number taken from the row."""

    def __init__(
        self, memref: Value, dtype: DType, name: str, sizes: Sequence[int], piece_bytes: int
    ) -> None:
        row_bytes = sizes[-1] * dtype.bits // 8
        if len(sizes) < 2 or dtype.bits not in range(8, 8 * piece_bytes + 1) or row_bytes % (2 * piece_bytes):
            raise refuse(
                f"a swizzled array has rows of a multiple of {2 * piece_bytes} bytes, and elements of a byte or more",
                help="write lw.lds((64, 32), lw.f16, swizzle=True), or pad the rows in place of swizzling",
            )
        super().__init__(memref, dtype, name, sizes)
        self.piece_bytes = piece_bytes
        self._turns = tuple(_turns(current().chip, row_bytes, piece_bytes, dtype.bits))
        self.pieces = 1 << max(self._turns).bit_length()  # that change places among themselves

    @property
    def piece(self) -> int:
        """In elements."""
        return self.piece_bytes * 8 // self.dtype.bits

    def locate(self, index: Index) -> tuple[Value, list[Value]]:
        """With the constant bits apart, the accesses of a fragment share a few address registers."""
        *outer, row, column = self.place(index)
        row_ones, column_ones = (known_bits(each).ones for each in (row, column))
        fixed, group = column_ones ^ self.turn(row_ones), self.pieces * self.piece
        varying_row = _less(row, row_ones)
        varying = _less(column, column_ones) ^ self.turn(varying_row) ^ fixed % group
        fixed -= fixed % group
        rows, columns = self.type.shape[-2:]
        if not all(
            0 <= span_of(at)[0] <= span_of(at)[1] < size for at, size in ((row, rows), (column, columns))
        ):
            return self.memref, list(
                map(as_index, [*outer, row, varying + fixed])
            )  # for the simulator to check
        # LLVM would fold a constant that is merely added to an index into the bits around it.
        start = as_index(varying_row * columns + varying)
        moved = current().once_here((self.memref, start), lambda: self._starting_at(start))
        return moved, list(map(as_index, [*outer, row_ones, fixed]))

    def _starting_at(self, start: Value) -> Value:
        type = self.type
        strides = row_major_strides(type.shape)
        return builder().memref.reinterpret_cast(
            self.memref,
            [start],
            static_offsets=[DYNAMIC],
            static_sizes=type.shape,
            static_strides=strides,
            type=MemRefType(type.shape, type.element, StridedLayout(strides, None), type.space),
        )

    def turn(self, row: Integer) -> Integer:
        """What the columns of a row are XORed with. The turn of `a ^ b` is that of `a` XOR that of `b`."""
        terms = [
            (row << left if left > 0 else row >> -left) & mask
            for left, mask in _masks(self._turns, self.piece)
        ]
        return reduce(operator.xor, terms)

    def longest_access(self, start: Integer, count: int) -> int:
        return gcd(super().longest_access(start, count), alignment(self.starts[-1] + start), self.piece)


@cache
def _masks(turns: tuple[int, ...], piece: int) -> list[tuple[int, int]]:
    """How far some bits of a row's number move to the left, and where they land."""
    masks = Counter[int]()
    for bit, turn in enumerate(turns):
        for target in range((turn * piece).bit_length()):
            masks[target - bit] |= turn * piece & 1 << target
    return list((+masks).items())


def _less(number: Integer, constant: int) -> Integer:
    """Where the constant was just added, the value from before, whose sums are known already."""
    if isinstance(number, LaneValue) and isinstance(op := number.ir.owner, Op) and op.name == "arith.addi":
        before, added = op.operands
        if added.constant and added.constant.value == constant and number.span:
            return LaneValue(before, number.dtype, (number.span[0] - constant, number.span[1] - constant))
    return number - constant


def _turns(chip: Chip, row_bytes: int, piece_bytes: int, bits: int) -> list[int]:
    """For each bit of a row's number, what it XORs the number of a piece with."""
    all_banks = chip.lds.banks * BANK_BYTES
    pieces = gcd(row_bytes, all_banks) // piece_bytes
    # The first rows lie in different banks as they are. The next bits each move a row to other banks.
    near = (all_banks // (pieces * piece_bytes)).bit_length() - 1
    moves = [1 << bit for bit in range(pieces.bit_length() - 1)]
    if transposed_read(
        chip, 16
    ):  # It takes a long run from each of a few rows, and then from those 8 further.
        turns = [0] * near + moves[::-1]
        turns[-1] |= 2 * (bits == 16 and pieces > 4)
        return turns
    turns = [0] * near + moves
    turns += [0] * (7 - len(turns))
    # A copy that transposes writes to several rows at once, each as far from the last as a load has elements.
    further = (
        {3: pieces // 2, 4: pieces // 4} if bits > 8 else {4: pieces // 4, 5: pieces // 2, 6: pieces // 8}
    )
    for bit, move in further.items():
        turns[bit] = turns[bit] or move
    return turns


def unswizzled(array: Array) -> Array:
    """For instructions that work out addresses by themselves."""
    if isinstance(array, SwizzledArray):
        raise refuse(f"this instruction cannot follow the swizzle of {array}", help="leave out swizzle=True")
    return array
