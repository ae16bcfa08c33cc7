"""`lw.matrix`: a wave's matrix product, on whichever instruction and lane layout the chip has."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import gcd, prod

from lanewise.hardware.matrix_forms import MatrixForm
from lanewise.hardware.matrix_layout import Bits, Layout
from lanewise.ir.diagnostics import CompileError
from lanewise.language.arithmetic import require
from lanewise.language.arrays import Array, two_dimensional
from lanewise.language.bitcasts import bitcast
from lanewise.language.context import builder, current, refuse
from lanewise.language.conversion import convert, fitted, integer, promoted, to_type
from lanewise.language.dtypes import DType, f8e8m0fnu, f32, f64, holds, i32, u8
from lanewise.language.fragments import load_parts, of_item, of_lane, store_parts
from lanewise.language.known_bits import alignment
from lanewise.language.lanes import COMBINERS, Combiner, butterfly, wave_reduce
from lanewise.language.relayout import in_layout, order_of_k
from lanewise.language.tiling import (
    SCALE_BLOCK,
    Product,
    Tiling,
    find_instruction,
    in_long_runs,
    instruction_for,
    without_gaps,
)
from lanewise.language.values import Fragment, Integer, LaneValue, Number, describe
from lanewise.language.vectors import full, vector
from lanewise.target import make_target

_UNIT_SCALE = 127  # 1.0 in E8M0
_SCALE_SELECTORS = {
    "mfma": ("scales_idx_a", "scales_idx_b"),
    "wmma": ("a_first_scale_lane", "b_first_scale_lane"),
}


def matrix(
    m: int,
    n: int,
    k: int,
    a: DType,
    b: DType | None = None,
    acc: DType | None = None,
    *,
    scaled: bool = False,
    instruction: Sequence[int] = (),
) -> Matrix:
    """`acc[m, n] += A[m, k] @ B[n, k].T`, done by a whole wave. With `scaled`, each 32 values along k have a scale.

    `instruction` is the m, n and perhaps k of the instruction to make it of, in place of the largest that fits.
    """
    if not all(isinstance(dtype, DType) for dtype in (a, b or a, acc or a)):
        raise refuse("a, b and acc are element types, such as lw.f16")
    if not isinstance(instruction, Sequence) or len(instruction) not in (0, 2, 3):
        raise refuse(
            f"an instruction is chosen by its shape, as in (16, 16, 16), not by {describe(instruction)}"
        )
    if not all(hasattr(size, "__index__") and size.__index__() > 0 for size in (m, n, k, *instruction)):
        raise refuse(f"a matrix needs whole sizes above zero, not {m!r}x{n!r}x{k!r}")
    usual = f64 if a is f64 else f32 if a.is_float else i32
    return Matrix(
        Product(int(m), int(n), int(k), a, b or a, acc or usual, bool(scaled), (*map(int, instruction),))
    )


class Matrix:
    """Fragments are loaded and stored by the row and column of their first element. Outside an array is zero."""

    def __init__(self, product: Product) -> None:
        self.product = product
        self.m, self.n, self.k, self.a, self.b, self.acc = product[:6]

    def __repr__(self) -> str:
        return f"a {self.m}x{self.n}x{self.k} matrix product of {self.product}"

    def instruction(self, chip: str, wave: int | None = None) -> str | None:
        """The instruction that it is made of on a chip, or None if the chip has none."""
        target = make_target(chip, wave)
        form = find_instruction(self.product, target.chip, target.wave)
        return form.mnemonic if form else None

    @property
    def _form(self) -> MatrixForm:
        """Its first operand is our B, and its second our A."""
        return instruction_for(self.product, current().chip, current().wave)

    def _layout(self, operand: str) -> Layout:
        return self._form.a if operand == "b" else self._form.b.transposed()

    @property
    def _k_is_fixed(self) -> bool:
        """Scales, and inputs of two widths, tie each value to its place along k."""
        return self._form.row.a_type == "f8f6f4" or bool(self._form.row.scale_block)

    def _tiling(self, role: str) -> Tiling:
        form, outer = self._form, self.n if role.endswith("b") else self.m
        if role == "acc":
            return Tiling(without_gaps(form.d).transposed(), self.m, self.n)
        if role.startswith("scale"):
            if not self.product.scaled:
                raise refuse(f"{self} takes no scales", help="make it with lw.matrix(..., scaled=True)")
            return Tiling(form.scale("a" if role.endswith("b") else "b"), outer, self.k // SCALE_BLOCK)
        layout = self._layout(role)
        return Tiling(layout if self._k_is_fixed else in_long_runs(layout, self.k), outer, self.k)

    def _misfit(self, fragment: object, role: str) -> CompileError:
        source = "zeros() or load_acc()" if role == "acc" else f"load_{role}()"
        return refuse(
            f"expected the '{role}' fragment of {self}, but got {describe(fragment)}",
            help=f"get it from its {source}",
        )

    def _checked(self, fragment: object, role: str) -> Fragment:
        """A fragment of the right size, in any layout. An accumulator can be either operand."""
        roles = (role, "acc") if role in ("a", "b") else (role,)
        if (
            isinstance(fragment, Fragment)
            and fragment.role in roles
            and fragment.tiling[1:] == self._tiling(role)[1:]
        ):
            return fragment
        raise self._misfit(fragment, role)

    def _accumulator(self, fragment: object) -> Fragment:
        """One with a value for each row or column is spread out."""
        tiling = self._tiling("acc")
        if (
            isinstance(fragment, Fragment)
            and fragment.role == "acc"
            and (parts := fragment.parts_for(tiling))
        ):
            return Fragment("acc", tiling, [to_type(part, part.dtype[tiling.layout.items]) for part in parts])
        return Fragment("acc", tiling, in_layout(self._checked(fragment, "acc"), tiling))

    # Making fragments.

    def _filled(self, tiling: Tiling, value: Number) -> Fragment:
        part = full(tiling.layout.items, fitted(value, self.acc, "the accumulator"))
        return Fragment("acc", tiling, [part if tiling.cols else part[0]] * len(tiling.origins()))

    def full(self, value: Number) -> Fragment:
        """An accumulator with one value everywhere."""
        return self._filled(self._tiling("acc"), value)

    def per_row(self, value: Number) -> Fragment:
        """One value for each row, as `row_max` gives. It combines with accumulators of any width."""
        return self._filled(self._tiling("acc")._replace(cols=0), value)

    def per_column(self, value: Number) -> Fragment:
        return self._filled(self._tiling("acc")._replace(rows=0), value)

    def zeros(self) -> Fragment:
        return self.full(0)

    def load_a(self, array: Array, row: Integer = 0, k: Integer = 0) -> Fragment:
        """From an [M, K] array of any type that widens to the operand's. For [K, M], pass `array.T`."""
        return self._load("a", self.a, array, row, k)

    def load_b(self, array: Array, column: Integer = 0, k: Integer = 0) -> Fragment:
        """From an [N, K] array. For [K, N], pass `array.T`."""
        return self._load("b", self.b, array, column, k)

    def load_scale_a(self, array: Array, row: Integer = 0, k: Integer = 0) -> Fragment:
        """From an [M, K / 32] array of E8M0 scales. `k` counts values, as for `load_a`."""
        return self._load("scale_a", f8e8m0fnu, array, row, _groups(k, SCALE_BLOCK))

    def load_scale_b(self, array: Array, column: Integer = 0, k: Integer = 0) -> Fragment:
        return self._load("scale_b", f8e8m0fnu, array, column, _groups(k, SCALE_BLOCK))

    def load_acc(self, array: Array, row: Integer = 0, column: Integer = 0) -> Fragment:
        """From an [M, N] array of any type that widens to the accumulator's."""
        loaded = self._load("acc", two_dimensional(array, "a fragment").dtype, array, row, column)
        return loaded.with_parts(fitted(part, self.acc, "the accumulator") for part in loaded.parts)

    def _load(self, role: str, dtype: DType, array: Array, row: Integer, col: Integer) -> Fragment:
        """Types below a byte may come packed in bytes, lowest bits first, and scales as plain bytes."""
        stored = two_dimensional(array, "a fragment").dtype
        as_bytes = _packed_in_bytes(dtype, stored)
        if not as_bytes and (stored.is_float != dtype.is_float or not holds(dtype, stored)):
            raise refuse(
                f"{self} takes {dtype.name} here, but {array} holds {stored.name}",
                help=f"declare it as lw.Array[{dtype}, 2], or load it with an lw.matrix of {stored} and convert",
            )
        row, col, bits = integer(row, "a row"), integer(col, "a column"), dtype.bits if as_bytes else 8
        if bits < 8:
            _groups(col, 8 // gcd(bits, 8))
        fill = _UNIT_SCALE if dtype is f8e8m0fnu and as_bytes else int(dtype is f8e8m0fnu)

        def load(tiling: Tiling) -> Fragment:
            parts = load_parts(array, tiling, row, col, bits, fill)
            return Fragment(role, tiling, parts if as_bytes else [convert(part, dtype) for part in parts])

        fragment, unchanged = load(self._tiling(role)), current().memory_unchanged()
        fragment.reload = lambda tiling: load(tiling) if unchanged() else None
        return fragment

    def store(self, array: Array, row: Integer, column: Integer, acc: Fragment) -> None:
        """Into an [M, N] array. What falls outside it is left out."""
        array, acc = two_dimensional(array, "a fragment"), self._accumulator(acc)
        parts = tuple(fitted(part, array.dtype, array.name) for part in acc.parts)
        store_parts(array, acc.tiling, integer(row, "a row"), integer(column, "a column"), parts)

    # The product.

    def __call__(
        self,
        a: Fragment,
        b: Fragment,
        acc: Fragment,
        scale_a: Fragment | None = None,
        scale_b: Fragment | None = None,
    ) -> Fragment:
        """`acc + a @ b.T`. Every lane of the wave must take part."""
        form, block = self._form, current().block_size
        if block and prod(block) < form.wave:
            raise refuse(
                f"a matrix product needs a whole wave of {form.wave} lanes, but the block has {prod(block)}",
                help="write @lw.kernel(waves=1) for one wave on any chip",
            )
        given = {"a": self._checked(a, "a"), "b": self._checked(b, "b")}
        order = self._order_of_k(given)
        operands = {role: self._operands(role, fragment, order) for role, fragment in given.items()}
        for role, scale in ("scale_a", scale_a), ("scale_b", scale_b):
            if scale is not None:
                parts = in_layout(self._checked(scale, role), self._tiling(role))
                operands[role] = [_as_input(part, f8e8m0fnu, role) for part in parts]
        acc, steps, results = self._accumulator(acc), self.k // form.row.k, []
        for position, total in enumerate(acc.parts):
            total = fitted(total, self.acc, "the accumulator")
            places, spacing = (
                dict(zip("ab", divmod(position, self.n // form.row.m))),
                form.d.items // len(total),
            )
            if spacing > 1:
                total = vector([each for each in total for _ in range(spacing)])
            for step in range(steps):
                inputs = {role: each[places[role[-1]] * steps + step] for role, each in operands.items()}
                total = _multiply(form, total, **inputs)
            results.append(total[::spacing])
        return acc.with_parts(results)

    def _order_of_k(self, given: dict[str, Fragment]) -> Bits | None:
        """That of an operand which was computed, so that the other is loaded to suit it."""
        computed_first = sorted(given.items(), key=lambda each: each[1].reload is not None)
        orders = [order_of_k(fragment.tiling.layout, self._layout(role)) for role, fragment in computed_first]
        return None if self._k_is_fixed else next(filter(None, orders), None)

    def _operands(self, role: str, fragment: Fragment, order: Bits | None) -> list[LaneValue]:
        """One for each instruction, by rows and then along k."""
        tiling, items = self._tiling(role), self._layout(role).items
        if order:
            tiling = tiling._replace(layout=tiling.layout._replace(col=order))
        dtype = self.a if role == "a" else self.b
        if _packed_in_bytes(dtype, fragment.dtype) and fragment.tiling != tiling:
            raise self._misfit(fragment, role)
        wholes = [_as_input(part, dtype, role) for part in in_layout(fragment, tiling)]
        return [whole[first : first + items] for whole in wholes for first in range(0, len(whole), items)]

    # Working with the accumulator.

    def row_index(self, first: Integer = 0) -> Fragment:
        """For each row, `first` plus its number."""
        tiling = self._tiling("acc")._replace(cols=0)
        base = integer(first, "the first") + of_lane(tiling.layout.row)
        return Fragment("acc", tiling, [promoted(base + top)[0] for top, _ in tiling.origins()])

    def column_index(self, first: Integer = 0) -> Fragment:
        tiling = self._tiling("acc")._replace(rows=0)
        bits = tiling.layout.col
        steps = vector([of_item(item, bits) for item in range(tiling.layout.items)])
        base = steps + (integer(first, "the first") + of_lane(bits))
        return Fragment("acc", tiling, [base + left for _, left in tiling.origins()])

    def rows(self, first: Integer = 0) -> Fragment:
        """An accumulator that holds, for each element, `first` plus its row."""
        return self._accumulator(self.row_index(first))

    def columns(self, first: Integer = 0) -> Fragment:
        return self._accumulator(self.column_index(first))

    def row_sum(self, acc: Fragment) -> Fragment:
        """The sum of each row, as a per-row fragment."""
        return _reduce_rows(self._accumulator(acc), "sum")

    def row_max(self, acc: Fragment) -> Fragment:
        return _reduce_rows(self._accumulator(acc), "max")

    def column_sum(self, acc: Fragment) -> Fragment:
        """The sum of each column, as a per-column fragment."""
        return _reduce_columns(self._accumulator(acc), "sum")

    def column_max(self, acc: Fragment) -> Fragment:
        return _reduce_columns(self._accumulator(acc), "max")


def _reduce_rows(acc: Fragment, operation: str) -> Fragment:
    """A row is in the items of a few lanes."""
    combine, layout = COMBINERS[operation][0], acc.tiling.layout
    across, totals = acc.tiling.cols // layout.shape[2], []
    for first in range(0, len(acc.parts), across):
        items = list(acc.parts[first : first + across])
        if operation == "sum":  # Chips add pairs at a time, but take the maximum of three.
            pairs = [part[at : at + 2] for part in items for at in range(0, len(part), 2)]
            items = [_in_a_tree(combine, pairs, 2)]
        total = _in_a_tree(combine, [item for part in items for item in part], 3)
        for bit in (bit for of, bit in layout.col if of == "lane"):
            total = combine(total, butterfly(total, 1 << bit))
        totals.append(total)
    return Fragment("acc", acc.tiling._replace(cols=0), totals)


def _in_a_tree(combine: Combiner, items: list[LaneValue], arity: int) -> LaneValue:
    """Each step of a chain would have to wait for the last."""
    while len(items) > 1:
        items = [reduce(combine, items[first : first + arity]) for first in range(0, len(items), arity)]
    return items[0]


def _reduce_columns(acc: Fragment, operation: str) -> Fragment:
    """In every instruction, a column is in a run of neighbouring lanes."""
    _, height, width = acc.tiling.layout.shape
    across = acc.tiling.cols // width
    sums = [reduce(COMBINERS[operation][0], acc.parts[first::across]) for first in range(across)]
    totals = [wave_reduce(each, operation, height, all_active=True) for each in sums]
    return Fragment("acc", acc.tiling._replace(rows=0), totals)


def _packed_in_bytes(dtype: DType, stored: DType) -> bool:
    return stored is u8 and (dtype.bits < 8 or dtype is f8e8m0fnu)


def _as_input(part: LaneValue, dtype: DType, role: str) -> LaneValue:
    return (
        bitcast(part, dtype)
        if _packed_in_bytes(dtype, part.dtype)
        else fitted(part, dtype, f"the matrix's {role}")
    )


def _groups(k: Integer, size: int) -> Integer:
    """`k // size`, where a fragment cannot start inside a byte, or among values that share a scale."""
    if alignment(k := integer(k, "k")) % size:
        shown = f", not {k}" if isinstance(k, int) else ""
        require(k % size == 0, f"k must be a multiple of {size} here{shown}")
    return k // size


def _multiply(
    form: MatrixForm,
    acc: LaneValue,
    a: LaneValue,
    b: LaneValue,
    scale_a: LaneValue | None = None,
    scale_b: LaneValue | None = None,
) -> LaneValue:
    row, b_unsigned, a_unsigned = form.row, b.dtype.kind == "uint", a.dtype.kind == "uint"
    operands = [(each[0] if each.length == 1 else each).ir for each in (b, a, acc)]
    fields = {"unsigned_a": b_unsigned, "unsigned_b": a_unsigned} if row.kind == "wmma" else dict[str, int]()
    if row.scale_block:
        unit = bitcast(convert(_UNIT_SCALE, u8), f8e8m0fnu)
        scales = [
            unit if each is None else each[0] if each.length == 1 else each for each in (scale_b, scale_a)
        ]
        operands += [(each if row.kind == "mfma" else to_type(each, f8e8m0fnu[4])).ir for each in scales]
        fields = dict.fromkeys(_SCALE_SELECTORS[row.kind], 0)
    name = f"amdgpu.{'scaled_' if row.scale_block else ''}{row.kind}"
    return LaneValue(builder().op(name, *operands, m=row.m, n=row.n, k=row.k, **fields), acc.dtype)
