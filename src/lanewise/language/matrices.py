"""`lw.matrix`: a wave's matrix product, on whichever instruction and lane layout the chip has."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from math import gcd, prod
from typing import Any

from lanewise.hardware.matrix_forms import MatrixForm
from lanewise.hardware.matrix_layout import Bits, fields
from lanewise.language.arithmetic import where
from lanewise.language.arrays import Array
from lanewise.language.bitcasts import bitcast, code_of
from lanewise.language.context import builder, current, inlined, refuse
from lanewise.language.conversion import convert, fitted, integer, to_type
from lanewise.language.dtypes import DType, f8e8m0fnu, f32, f64, i32, u8, u32, u64
from lanewise.language.known_bits import alignment
from lanewise.language.lanes import COMBINERS, wave_reduce
from lanewise.language.ranges import no_unroll
from lanewise.language.threads import lane_id
from lanewise.language.tiling import (
    SCALE_BLOCK,
    Product,
    Tiling,
    find_instruction,
    in_long_runs,
    instruction_for,
    without_gaps,
)
from lanewise.language.values import Fragment, LaneValue, describe
from lanewise.language.vectors import arange, full, vector, zeros
from lanewise.target import make_target

_UNIT_SCALE = 127  # 1.0 in E8M0


def matrix(
    m: int,
    n: int,
    k: int,
    a: DType,
    b: DType | None = None,
    acc: DType | None = None,
    *,
    scaled: bool = False,
) -> Matrix:
    """`acc[m, n] += A[m, k] @ B[n, k].T`, done by a whole wave. With `scaled`, each 32 values along k have a scale."""
    if not all(isinstance(dtype, DType) for dtype in (a, b or a, acc or a)):
        raise refuse("a, b and acc are element types, such as lw.f16")
    if not all(hasattr(size, "__index__") and size.__index__() > 0 for size in (m, n, k)):
        raise refuse(f"a matrix needs whole sizes above zero, not {m!r}x{n!r}x{k!r}")
    usual = f64 if a is f64 else f32 if a.is_float else i32
    return Matrix(Product(int(m), int(n), int(k), a, b or a, acc or usual, bool(scaled)))


class Matrix:
    """Fragments are loaded and stored by the row and column of their first element. Outside an array is zero."""

    def __init__(self, product: Product) -> None:
        self.product = product
        self.m, self.n, self.k, self.a, self.b, self.acc, _ = product

    def __repr__(self) -> str:
        return f"a {self.m}x{self.n}x{self.k} matrix product of {self.product}"

    def instruction(self, chip: str, wave: int | None = None) -> str | None:
        """The instruction that it is made of on a chip, or None if the chip has none."""
        target = make_target(chip, wave)
        form = find_instruction(self.product, target.chip, target.wave)
        return form.mnemonic if form else None

    @property
    def _form(self) -> MatrixForm:
        return instruction_for(self.product, current().chip, current().wave)

    def _tiling(self, role: str) -> Tiling:
        """B is held as [n, k], and the accumulator as [n, m], so that a lane's items run along the columns."""
        form, outer = self._form, self.n if role.endswith("b") else self.m
        if role in ("acc", "per-row"):
            return Tiling(without_gaps(form.d).transposed(), self.n if role == "acc" else 0, self.m)
        if role.startswith("scale"):
            if not self.product.scaled:
                raise refuse(f"{self} takes no scales", help="make it with lw.matrix(..., scaled=True)")
            return Tiling(form.scale(role[-1]), outer, self.k // SCALE_BLOCK)
        layout = form.a if role == "a" else form.b.transposed()
        # Scales, and inputs of two widths, tie each value to its place along k.
        return Tiling(
            layout if form.row.a_type == "f8f6f4" or form.row.scale_block else in_long_runs(layout, self.k),
            outer,
            self.k,
        )

    def _checked(self, fragment: Any, role: str) -> Fragment:
        if (
            role == "acc"
            and isinstance(fragment, Fragment)
            and fragment.frame == ("per-row", self._tiling("per-row"))
        ):
            return Fragment(role, self._tiling(role), fragment.parts * (self.n // self._form.row.n))
        if not isinstance(fragment, Fragment) or fragment.frame != (role, self._tiling(role)):
            source = "zeros() or load_acc()" if role == "acc" else f"load_{role}()"
            raise refuse(
                f"expected the '{role}' fragment of {self}, but got {describe(fragment)}",
                help=f"get it from its {source}",
            )
        return fragment

    # Making fragments.

    def full(self, value: Any) -> Fragment:
        """An accumulator with one value everywhere."""
        tiling = self._tiling("acc")
        part = full(tiling.layout.items, fitted(value, self.acc, "the accumulator"))
        return Fragment("acc", tiling, [part] * len(tiling.origins()))

    def per_row(self, value: Any) -> Fragment:
        """One value for each row, as `row_max` gives. It combines with accumulators of any width."""
        parts = self.full(value).parts
        return Fragment("per-row", self._tiling("per-row"), parts[: self.m // self._form.row.m])

    def zeros(self) -> Fragment:
        return self.full(0)

    def load_a(self, array: Array, row: Any = 0, k: Any = 0) -> Fragment:
        """From an [M, K] array. For [K, M], pass `array.T`."""
        return self._load("a", self.a, array, row, k)

    def load_b(self, array: Array, column: Any = 0, k: Any = 0) -> Fragment:
        """From an [N, K] array. For [K, N], pass `array.T`."""
        return self._load("b", self.b, array, column, k)

    def load_scale_a(self, array: Array, row: Any = 0, k: Any = 0) -> Fragment:
        """From an [M, K / 32] array of E8M0 scales. `k` counts values, as for `load_a`."""
        return self._load("scale_a", f8e8m0fnu, array, row, _groups(k, SCALE_BLOCK))

    def load_scale_b(self, array: Array, column: Any = 0, k: Any = 0) -> Fragment:
        return self._load("scale_b", f8e8m0fnu, array, column, _groups(k, SCALE_BLOCK))

    def load_acc(self, array: Array, row: Any = 0, column: Any = 0) -> Fragment:
        """From an [M, N] array of any type that widens to the accumulator's."""
        loaded = self._load("acc", _two_dimensional(array).dtype, array.T, column, row)
        return loaded.with_parts(fitted(part, self.acc, "the accumulator") for part in loaded.parts)

    def _load(self, role: str, dtype: DType, array: Array, row: Any, col: Any) -> Fragment:
        """Types below a byte may come packed in bytes, lowest bits first, and scales as plain bytes."""
        as_bytes = _two_dimensional(array).dtype is u8 and (dtype.bits < 8 or dtype is f8e8m0fnu)
        if array.dtype is not dtype and not as_bytes:
            raise refuse(
                f"{self} takes {dtype.name} here, but {array} holds {array.dtype.name}",
                help=f"declare it as lw.Array[{dtype}, 2], or make the matrix with {role[-1]}={array.dtype}",
            )
        tiling, bits = self._tiling(role), dtype.bits if as_bytes else 8
        row, col = integer(row, "a row"), integer(col, "a column")
        if bits < 8:
            _groups(col, 8 // gcd(bits, 8))
        col = _in_bytes(col, bits)
        fill = _UNIT_SCALE if dtype is f8e8m0fnu and as_bytes else int(dtype is f8e8m0fnu)

        def gather(read: Callable[[tuple[Any, Any], Any], Any]) -> Fragment:
            count = _in_bytes(tiling.run, bits) if tiling.run > 1 else None
            parts = [vector([read(at, count) for at in places]) for places in _places(tiling, row, col, bits)]
            return Fragment(role, tiling, parts)

        if array.dtype.bits < 8:
            words = gather(partial(_packed_run, array))
            return words.with_parts(bitcast(part, dtype) for part in words.parts)
        inside = array.contains(row, col, extent=(tiling.rows, _in_bytes(tiling.cols, bits)))
        return _choose(inside, gather, array.read, lambda at, count: array.load(*at, count=count, fill=fill))

    def store(self, array: Array, row: Any, column: Any, acc: Fragment) -> None:
        """Into an [M, N] array. What falls outside it is left out."""
        tiling, parts = self._tiling("acc"), self._checked(acc, "acc").parts
        view, row, column = _two_dimensional(array).T, integer(row, "a row"), integer(column, "a column")
        _scatter(view, tiling, column, row, tuple(fitted(part, array.dtype, array.name) for part in parts))

    # The product.

    def __call__(
        self, a: Fragment, b: Fragment, acc: Fragment, scale_a: Any = None, scale_b: Any = None
    ) -> Fragment:
        """`acc + a @ b.T`. Every lane of the wave must take part."""
        form, block = self._form, current().block_size
        if block and prod(block) < form.wave:
            raise refuse(
                f"a matrix product needs a whole wave of {form.wave} lanes, but the block has {prod(block)}",
                help="write @lw.kernel(waves=1) for one wave on any chip",
            )
        steps, down = self.k // form.row.k, self.m // form.row.m
        given = {"a": a, "b": b, "scale_a": scale_a, "scale_b": scale_b}
        operands = {
            role: self._operands(role, value)
            for role, value in given.items()
            if value is not None or len(role) == 1
        }
        results = []
        acc = self._checked(acc, "acc")
        for position, total in enumerate(acc.parts):
            total = fitted(total, self.acc, "the accumulator")
            places, spacing = dict(zip("ba", divmod(position, down))), form.d.items // len(total)
            if spacing > 1:
                total = vector([each for each in total for _ in range(spacing)])
            for step in range(steps):
                parts = {role: each[places[role[-1]] * steps + step] for role, each in operands.items()}
                total = _multiply(form, total, **parts)
            results.append(total[::spacing])
        return acc.with_parts(results)

    def _operands(self, role: str, fragment: Any) -> list[LaneValue]:
        dtype = {"a": self.a, "b": self.b}.get(role, f8e8m0fnu)
        parts = self._checked(fragment, role).parts
        if fragment.dtype is u8 and (dtype.bits < 8 or dtype is f8e8m0fnu):
            wholes = [bitcast(part, dtype) for part in parts]
        else:
            wholes = [fitted(part, dtype, f"the matrix's {role}") for part in parts]
        if role.startswith("scale"):
            return wholes
        items = getattr(self._form, role).items
        return [whole[first : first + items] for whole in wholes for first in range(0, len(whole), items)]

    # Working with the accumulator.

    def rows(self, first: Any = 0) -> Fragment:
        """An accumulator that holds, for each element, `first` plus its row."""
        return self._coordinates(1, first)

    def columns(self, first: Any = 0) -> Fragment:
        return self._coordinates(0, first)

    def _coordinates(self, axis: int, first: Any) -> Fragment:
        tiling = self._tiling("acc")
        bits = (tiling.layout.row, tiling.layout.col)[axis]
        steps = vector([_of_item(item, bits) for item in range(tiling.layout.items)])
        base = steps + (integer(first, "the first") + _of_lane(bits))
        parts = {start: base + start for start in sorted({origin[axis] for origin in tiling.origins()})}
        return Fragment("acc", tiling, [parts[origin[axis]] for origin in tiling.origins()])

    def row_sum(self, acc: Fragment) -> Fragment:
        """The sum of each row, as a per-row fragment."""
        return self._reduce_rows(acc, "sum")

    def row_max(self, acc: Fragment) -> Fragment:
        return self._reduce_rows(acc, "max")

    def _reduce_rows(self, acc: Fragment, operation: str) -> Fragment:
        """In every instruction, the columns of the result are a run of neighbouring lanes."""
        row, parts = self._form.row, self._checked(acc, "acc").parts
        down = self.m // row.m
        sums = [reduce(COMBINERS[operation][0], parts[first::down]) for first in range(down)]
        totals = [wave_reduce(each, operation, row.n, all_active=True) for each in sums]
        return Fragment("per-row", self._tiling("per-row"), totals)


def _two_dimensional(array: Any) -> Array:
    if not isinstance(array, Array) or array.ndim != 2:
        raise refuse(
            f"a fragment needs a 2-D array, not {describe(array)}",
            help="fix the leading indices, as in x[batch]",
        )
    return array


def _in_bytes(count: Any, bits: int) -> Any:
    return count if bits == 8 else count // 2 if bits == 4 else count // 4 * 3


@inlined
def _packed_run(array: Array, at: tuple[Any, Any], count: int) -> Any:
    """Values that take a byte each, packed in words. Written out one by one, they take seconds to compile."""
    bits = array.dtype.bits
    words = zeros(count * bits // 32, u32)
    for step in no_unroll(count):
        word, shift = divmod(step * bits, 32)
        placed, apart = u64(code_of(array.load(at[0], at[1] + step))) << shift, arange(len(words)) - word
        words |= where(apart == 0, u32(placed), where(apart == 1, u32(placed >> 32), 0))
    return words


def _groups(k: Any, size: int) -> Any:
    """`k // size`, where a fragment cannot start inside a byte, or among values that share a scale."""
    if alignment(k := integer(k, "k")) % size:
        if isinstance(k, int):
            raise refuse(f"k must be a multiple of {size} here, not {k}")
        builder().cf.assert_((k % size == 0).ir, msg=f"k must be a multiple of {size} here")
    return k // size


def _of_item(item: Any, bits: Bits) -> Any:
    return _decided_by("item", item, bits)


def _of_lane(bits: Bits) -> Any:
    return _decided_by("lane", lane_id(), bits)


def _decided_by(which: str, number: Any, bits: Bits) -> Any:
    """The part of a row or column number that the lane, or the item, decides."""
    terms = [term[1:] for term in fields(bits) if term[0] == which]
    return sum((number >> shift & (1 << count) - 1) << position for shift, count, position in terms)


def _places(tiling: Tiling, row: Any, col: Any, bits: int = 8) -> list[list[tuple[Any, Any]]]:
    """For each part, the index at which each of this lane's runs starts."""
    row, col = row + _of_lane(tiling.layout.row), col + _in_bytes(_of_lane(tiling.layout.col), bits)
    runs = [(_of_item(item, tiling.layout.row), _of_item(item, tiling.layout.col)) for item in tiling.runs()]
    return [
        [(row + (top + down), col + _in_bytes(left + along, bits)) for down, along in runs]
        for top, left in tiling.origins()
    ]


@inlined
def _scatter(array: Array, tiling: Tiling, row: Any, col: Any, parts: tuple[Any, ...]) -> None:
    if array.contains(row, col, extent=(tiling.rows, tiling.cols)):
        _write_whole(array, tiling, row, col, parts)
        return
    layout = tiling.layout
    row, col = row + _of_lane(layout.row), col + _of_lane(layout.col)
    for item in no_unroll(layout.items):
        along = col + _of_item(item, layout.col)
        for part, (top, left) in zip(parts, tiling.origins()):
            array.store(row + top, along + left, part[item])


def _write_whole(array: Array, tiling: Tiling, row: Any, col: Any, parts: tuple[Any, ...]) -> None:
    for part, places in zip(parts, _places(tiling, row, col)):
        for item, at in zip(tiling.runs(), places):
            array.write(at, part[item : item + tiling.run] if tiling.run > 1 else part[item])


@inlined
def _choose(inside: Any, gather: Any, plain: Any, at_edge: Any) -> Any:
    return gather(plain) if inside else gather(at_edge)


def _multiply(
    form: MatrixForm, acc: LaneValue, a: Any, b: Any, scale_a: Any = None, scale_b: Any = None
) -> LaneValue:
    row, ops = form.row, builder().amdgpu
    shape = {"m": row.m, "n": row.n, "k": row.k}
    operands = [(each[0] if each.length == 1 else each).ir for each in (a, b, acc)]
    if row.scale_block:
        unit = bitcast(convert(_UNIT_SCALE, u8), f8e8m0fnu)
        scales = [
            unit if scale is None else scale[0] if scale.length == 1 else scale
            for scale in (scale_a, scale_b)
        ]
        if row.kind == "mfma":
            ir = ops.scaled_mfma(
                *operands, *(scale.ir for scale in scales), scales_idx_a=0, scales_idx_b=0, **shape
            )
        else:
            words = [to_type(scale, f8e8m0fnu[4]).ir for scale in scales]
            ir = ops.scaled_wmma(*operands, *words, a_first_scale_lane=0, b_first_scale_lane=0, **shape)
    elif row.kind == "mfma":
        ir = ops.mfma(*operands, **shape)
    else:
        ir = ops.wmma(
            *operands, unsigned_a=a.dtype.kind == "uint", unsigned_b=b.dtype.kind == "uint", **shape
        )
    return LaneValue(ir, acc.dtype)
