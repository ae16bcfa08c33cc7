"""Which lane and which item of an operand holds each element of a matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

# One bit of the lane number, or of the item number: ("lane", 3).
Bit = tuple[str, int]
Bits = tuple[Bit, ...]

LANE: Bits = tuple(("lane", bit) for bit in range(6))
ITEM: Bits = tuple(("item", bit) for bit in range(8))
_SPARSE_INDEX: Bits = (("index", 0), ("index", 1))


class Layout(NamedTuple):
    """Each index of an element is made of bits of its lane and item numbers, listed lowest first.

    Item i of a lane is bits `i * width` and up of its operand, whose registers are joined little-endian.
    """

    width: int
    row: Bits
    col: Bits
    block: Bits = ()
    repeat: Bits = ()  # places that differ only in these bits hold the same elements
    first: tuple[int, int] = (0, 0)  # the lane and item of element 0, which selector fields move

    @property
    def shape(self) -> tuple[int, int, int]:
        """Blocks, rows and columns."""
        return 1 << len(self.block), 1 << len(self.row), 1 << len(self.col)

    @property
    def items(self) -> int:
        """How many items each lane's operand has, unused ones between the others included."""
        return 1 << max((bit + 1 for of, bit in self.block + self.row + self.col if of == "item"), default=0)

    @property
    def registers(self) -> int:
        return -(-self.items * self.width // 32)

    @property
    def lanes(self) -> int:
        """How many lanes hold any of the matrix."""
        return 1 << sum(of == "lane" for of, _ in self.block + self.row + self.col + self.repeat)

    def transposed(self) -> Layout:
        return self._replace(row=self.col, col=self.row)

    def by_dense_column(self) -> Layout:
        """For a sparse operand: each four dense columns share a pair of items, and the index chooses."""
        return self._replace(col=_SPARSE_INDEX + self.col[1:], repeat=self.col[:1])

    def place(self, row: int, col: int, block: int = 0) -> tuple[int, int]:
        """The lane and item that hold an element; the lowest lane, if several do."""
        return _scatter(self.first, (self.row, row), (self.col, col), (self.block, block))

    def places(self, row: int, col: int, block: int = 0) -> list[tuple[int, int]]:
        first = self.place(row, col, block)
        return [_scatter(first, (self.repeat, copy)) for copy in range(1 << len(self.repeat))]

    def element(self, lane: int, item: int) -> tuple[int, int, int] | None:
        """The block, row and column that an item holds, or None if it is unused."""
        numbers = {"lane": lane - self.first[0], "item": item - self.first[1]}
        block, row, col = (
            sum((numbers[of] >> bit & 1) << index for index, (of, bit) in enumerate(bits))
            for bits in (self.block, self.row, self.col)
        )
        return (block, row, col) if (lane, item) in self.places(row, col, block) else None

    def elements(self) -> Iterator[tuple[int, int, int]]:
        blocks, rows, cols = self.shape
        return ((block, row, col) for block in range(blocks) for row in range(rows) for col in range(cols))

    def checked(self, blocks: int, rows: int, cols: int, wave: int) -> Layout:
        """This layout, once it is seen to give each element of such a matrix a place of its own."""
        bits = self.block + self.row + self.col + self.repeat
        assert self.shape == (blocks, rows, cols), f"{self} does not cover {blocks} x {rows} x {cols}"
        assert len(set(bits)) == len(bits), f"{self} uses a bit twice"
        assert all(1 << bit < wave for of, bit in bits if of == "lane"), f"{self} needs a wider wave"
        return self


def _scatter(first: tuple[int, int], *indices: tuple[Bits, int]) -> tuple[int, int]:
    numbers = {"lane": first[0], "item": first[1], "index": 0}
    for bits, index in indices:
        for position, (of, bit) in enumerate(bits):
            numbers[of] += (index >> position & 1) << bit
    return numbers["lane"], numbers["item"]


def fields(bits: Bits) -> list[tuple[str, int, int, int]]:
    """An index as a sum of terms `(number >> shift & (1 << count) - 1) << position`, for address arithmetic.

    Each term is (which number: "lane" or "item", shift, count, position).
    """
    terms: list[tuple[str, int, int, int]] = []
    for position, (of, bit) in enumerate(bits):
        if terms and (of, bit) == (terms[-1][0], terms[-1][1] + terms[-1][2]):
            terms[-1] = (of, terms[-1][1], terms[-1][2] + 1, terms[-1][3])
        else:
            terms.append((of, bit, 1, position))
    return terms
