"""How a matrix product of any size is made of one of the chip's instructions."""

from __future__ import annotations

import itertools
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from lanewise.hardware.chips import CHIPS, Chip
from lanewise.hardware.lanes import TRANSPOSED_LOADS, TransposedLoad
from lanewise.hardware.matrix_forms import MatrixForm, forms_taking
from lanewise.hardware.matrix_layout import ITEM, Layout
from lanewise.ir.diagnostics import listed
from lanewise.language.context import refuse
from lanewise.language.dtypes import DType

SCALE_BLOCK = 32
WIDEST_ACCESS = 128  # bits


class Product(NamedTuple):
    m: int
    n: int
    k: int
    a: DType
    b: DType
    acc: DType
    scaled: bool
    shape: tuple[int, ...] = ()  # the instruction's m, n and perhaps k, if the user chose

    def __str__(self) -> str:
        inputs = self.a.name if self.a is self.b else f"{self.a.name} and {self.b.name}"
        return f"{'scaled ' if self.scaled else ''}{inputs} into {self.acc.name}"


class Tiling(NamedTuple):
    """An operand as a grid of instruction-sized parts, in row-major order. Runs of items lie along `layout.col`."""

    layout: Layout
    rows: int
    cols: int

    def origins(self) -> list[tuple[int, int]]:
        _, height, width = self.layout.shape
        return list(itertools.product(range(0, self.rows or 1, height), range(0, self.cols or 1, width)))

    @property
    def run(self) -> int:
        """How many items in a row of a lane are neighbours along the columns."""
        low = [bit == ("item", position) for position, bit in enumerate(self.layout.col)]
        return 1 << [*low, False].index(False)


def without_gaps(layout: Layout) -> Layout:
    """RDNA3 gives a 16-bit result half of each register. A fragment holds only the halves that are used."""
    renumbered = dict(zip(sorted(bit for bit in layout.row + layout.col if bit[0] == "item"), ITEM))
    row, col = (tuple(renumbered.get(bit, bit) for bit in bits) for bits in (layout.row, layout.col))
    return layout._replace(row=row, col=col)


def in_long_runs(layout: Layout, k: int) -> Layout:
    """The operands of one or more steps along k as one, with k dealt to the lanes in runs that fill an access.

    A product is the same in any order of k, if A and B agree on it.
    """
    longest = WIDEST_ACCESS // layout.width
    steps = gcd(k // layout.shape[2], max(longest // layout.items, 1))
    items, low = ITEM[: (layout.items * steps).bit_length() - 1], longest.bit_length() - 1
    lanes = tuple(bit for bit in layout.col if bit[0] == "lane")
    return layout._replace(col=items[:low] + lanes + items[low:])


def transposed_read(chip: Chip, bits: int) -> TransposedLoad | None:
    """The chip's transposing read of LDS for elements of this width."""
    in_lds = (load for name, load in TRANSPOSED_LOADS.items() if name.startswith("ds."))
    return next((load for load in in_lds if load.needs in chip.has and load.element_bits == bits >= 8), None)


def _candidates(product: Product, chip: Chip, wave: int) -> list[MatrixForm]:
    """An instruction makes `B @ A.T`, the transposed result. A lane then holds runs of a row, as an operand does."""
    unsigned = "uint" in (product.a.kind, product.b.kind)
    return [
        form
        for form in forms_taking(chip, wave, product.b.ir.text, product.a.ir.text)
        if (row := form.row).blocks == 1
        and form.row.m == form.row.n
        and not row.sparse
        and row.c_type == row.d_type == product.acc.ir.text
        and row.scale_block in ((SCALE_BLOCK,) if product.scaled or row.a_type == "f8f6f4" else (0,))
        and not (unsigned and row.kind == "mfma")
    ]


@lru_cache(maxsize=256)
def find_instruction(product: Product, chip: Chip, wave: int) -> MatrixForm | None:
    """The largest instruction that divides the product."""
    sizes = product[:3]
    fitting = [
        form
        for form in _candidates(product, chip, wave)
        if not any(size % part for size, part in zip(sizes, (form.row.n, form.row.m, form.row.k)))
        and product.shape == (form.row.n, form.row.m, form.row.k)[: len(product.shape)]
    ]
    return max(
        fitting, key=lambda form: (form.row.m * form.row.n, form.row.k, -form.row.scale_block), default=None
    )


def instruction_for(product: Product, chip: Chip, wave: int) -> MatrixForm:
    if form := find_instruction(product, chip, wave):
        return form
    if shapes := sorted({form.row.shape for form in _candidates(product, chip, wave)}):
        chosen = f"{'x'.join(map(str, product.shape))} " if product.shape else ""
        raise refuse(
            f"{chip} has no {chosen}matrix instruction for {product} that divides {product.m}x{product.n}x{product.k}",
            help=f"use {'' if chosen else 'a multiple of '}{listed(shapes, 'or')}",
        )
    others = [other for other in CHIPS.values() if _candidates(product, other, other.wave)]
    fp8 = [f"lw.{name.lower()}" for name in chip.fp8 if product.a.is_float and product.a.bits == 8]
    raise refuse(
        f"{chip} has no matrix instruction for {product}",
        note=f"available on {listed(others)}" if others else "no chip has one",
        help=f"the 8-bit floats of {chip} are {listed(fp8)}" if fp8 else None,
    )
