"""Writes the helper that computes D = A * B + C.

A lane holds several rows of one column of D, so the host's vectors run down columns: a *strip* is up to 16
rows in the order in which D stores them. A is rearranged to match, B is read one number at a time, and C and
D need no rearranging. A *tile* is a strip by a few columns, whose sums stay in the host's registers. It is
one vector, so that LLVM interleaves its columns' long chains of operations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby, product

from lanewise.simulator.cpu import host_features
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.instructions.formats import F32, F64, absolute, shape_of
from lanewise.simulator.instructions.matrix_panels import (
    Bounds,
    Panel,
    decoded,
    format_of,
    gather,
    in_place,
    look_up,
)
from lanewise.simulator.instructions.matrix_variant import Source, Variant
from lanewise.simulator.instructions.summation import RECIPES, Product, Recipe, Step, in_order
from lanewise.simulator.meaning import Registers, narrow, widen

_STRIP = 16


def multiply(f: Function, r: Registers, variant: Variant, fast: bool) -> None:
    if variant.form.a.repeat and not fast:
        _check_copies(f, r, 1 << len(variant.form.a.row))
    product = _ProductWriter(f, r, variant, fast)
    is_ordinary = product.is_ordinary()
    if is_ordinary is None:
        product.write_tiles(careful=False)
    else:
        with f.when(is_ordinary):
            product.write_tiles(careful=False)
        with f.when(~is_ordinary):
            product.write_tiles(careful=True)
    product.write_narrow_result()


def _check_copies(f: Function, r: Registers, lanes: int) -> None:
    """Each run of `lanes` lanes must hold the same A and B, for the chip may read any of them."""
    for slot in r.operands[:2]:
        first = slot.part(0, lanes).read("i64")
        for start in range(lanes, r.lanes, lanes):
            differences = slot.part(start, lanes).read("i64") ^ first
            with f.when(differences.any()):
                word = differences.cmp("ne", 0).bitcast(f"i{first.count}")
                lowest = f.intrinsic("cttz", word, f.const("i1", 1)).to("i64")
                r.fail(1 << lowest // (first.count // lanes) + start)


class _ProductWriter:
    def __init__(self, f: Function, r: Registers, variant: Variant, fast: bool) -> None:
        self.f, self.variant, self.form = f, variant, variant.form
        self.slots = variant.slots(r, r.operands) | {"d": r.results[0]}
        self.blocks, self.m, self.n = self.form.d.shape
        self.inputs = format_of(self.form.a_type) or F32
        self.result = format_of(self.form.row.d_type)
        sources = variant.sources()
        self.depth = sources["a"].depth
        self.recipe, self.group = self._choose_recipe(fast)

        rows = sorted(range(self.m), key=lambda row: self.form.d.place(row, 0))
        self.strips = [rows[start : start + _STRIP] for start in range(0, self.m, _STRIP)]
        self.a, self.b = (decoded(self._codes(sources[name]), sources[name], self.recipe) for name in "ab")
        self.positions = self._codes(sources["index"]) if "index" in sources else None
        scales = [source for source in sources.values() if source.name.startswith("scale")]
        self.scales = [decoded(self._codes(source), source, in_order(F64)).values for source in scales]
        self.c, self.d = self._accumulators()

    def _choose_recipe(self, fast: bool) -> tuple[Recipe, int]:
        name, group = self.form.rounding
        recipe = RECIPES[name] if name in RECIPES and not fast else in_order(self.inputs)
        if not recipe.is_ordinary and not self._saturates_early:
            group = 16 if "scaleA" in self.slots else 8  # any size gives the same sum, within a scale's block
        return recipe, min(group, self.depth)

    @property
    def _saturates_early(self) -> bool:
        return bool(self.variant.field("clamp")) and self.form.rounding.group < self.depth

    def _codes(self, source: Source) -> Panel:
        slot = self.slots[source.name]
        if source.has_rows:
            return gather(slot, source, self.blocks, self.strips)
        lanes_move = self.variant.field("blgp") and not self.form.row.scale_block
        if source.name == "b" and source.width >= 8 and not lanes_move:
            return in_place(slot, source, self.blocks, self.n)
        columns = [range(start, min(start + _STRIP, self.n)) for start in range(0, self.n, _STRIP)]
        return gather(slot, source, self.blocks, columns)

    # C and D. Those of 16 bits pass through an array of f32, and so does a C with modifiers.

    @property
    def _spacing(self) -> int:
        """2 where each register holds one 16-bit element."""
        return self.form.d.items * self.form.wave // (self.blocks * self.m * self.n)

    def _accumulators(self) -> tuple[Panel, Panel]:
        layout, spacing = self.form.d, self._spacing

        def offset(block: int, row: int, column: int) -> int:
            lane, item = layout.place(row, column, block)
            return (lane * layout.items + item) // spacing

        element = "i32" if not self.result else "double" if layout.width == 64 else "float"
        c, d = (
            Panel(self.slots[name].address, element, self.blocks * self.m * self.n, offset) for name in "cd"
        )
        negated, made_positive = self.variant.negates("C"), self.variant.field("modC") & 2
        if (format := format_of(self.form.row.c_type)) and (format.bits == 16 or negated or made_positive):
            value = self.slots["c"].read(shape_of(format).element)
            value = widen(value.shuffle(range(layout.first[1], value.count, spacing)), shape_of(format))
            value = absolute(value) if made_positive else value
            c = c.beside(element)
            c.address.store(-value if negated else value)
        return c, d.beside(element) if layout.width == 16 else d

    def write_narrow_result(self) -> None:
        if not self.result or self.result.bits != 16:
            return
        value = narrow(self.d.address.load(vec("float", self.d.length)), shape_of(self.result)).view("i16")
        if self._spacing == 2:
            half, count = self.form.d.first[1], 2 * self.d.length
            picks = (i if i % 2 == half else count + i for i in range(count))
            value = value.repeat(2).shuffle(picks, self.slots["c"].read("i16"))
        self.slots["d"].write(value)

    def is_ordinary(self) -> Val | None:
        if not (self.recipe.is_ordinary and self.a.extent and self.b.extent):
            return None
        bounds = Bounds(self.f, _STRIP)
        with self.f.loop(self.c.length, _STRIP, unroll=4) as offset:
            bounds.include(self.c.load(offset, count=_STRIP))
        return self.recipe.is_ordinary(self.a.extent, self.b.extent, bounds.extent(F32))

    @cached_property
    def _runs(self) -> list[tuple[int, int]]:
        """The offset and length of each piece of a strip's column that is contiguous in D."""
        offsets = [self.d.offset(0, row, 0) for row in self.strips[0]]
        runs = [list(run) for _, run in groupby(enumerate(offsets), key=lambda pair: pair[1] - pair[0])]
        return [(run[0][1], len(run)) for run in runs]

    def _load_c(self, base: Val, column: int) -> Val:
        start = self.c.offset(0, 0, column)
        return self.f.concat([self.c.load(base, start + offset, length) for offset, length in self._runs])

    def _store_d(self, base: Val, columns: range, value: Val) -> None:
        for number, (column, (offset, length)) in enumerate(product(columns, self._runs)):
            piece = value.shuffle(range(number * length, (number + 1) * length))
            self.d.at(base + (self.d.offset(0, 0, column) + offset)).store(piece)

    # The loops. Offsets that change from one pass to the next come from tables.

    def _tile_width(self, careful: bool) -> int:
        """Enough independent sums to keep the host busy, and few enough for its registers."""
        if careful:
            return 1
        wide = "avx512f" in host_features()
        if self.recipe.is_ordinary or self.positions:
            return min(self.n, 8, (64 if wide else 16) // self.group)
        doubles = self.recipe.element == "double" or bool(self.scales)
        return min(self.n, 8 if wide else 2 if doubles else 4)

    def write_tiles(self, careful: bool) -> None:
        f, width = self.f, self._tile_width(careful)
        tiles = [
            (block, strip[0], column)
            for block in range(self.blocks)
            for strip in self.strips
            for column in range(0, self.n, width)
        ]
        with f.loop(len(tiles)) as tile:
            d_base = look_up(tile, (self.d.offset(*corner) for corner in tiles))
            c = f.concat([self._load_c(d_base, column) for column in range(width)])
            total = f.variable(self._first_sum(c))
            with f.loop(self.depth // self.group) as step:
                total.set(self._add_step(total.get(), self._bases(tile, tiles, step), range(width), careful))
            self._store_d(d_base, range(width), self._last_sum(total.get(), c))

    def _bases(self, tile: Val, tiles: Sequence[tuple[int, int, int]], step: Val) -> list[Val]:
        """Where this step of this tile starts in A, in B, and in their scales."""
        starts = range(0, self.depth, self.group)

        def base(panel: Panel, side: int, along_k: Callable[[int], int]) -> Val:
            of_tile = look_up(tile, (panel.offset(block, corner[side], 0) for block, *corner in tiles))
            return of_tile + look_up(step, (panel.offset(0, 0, along_k(k)) for k in starts))

        stretch, per_scale = self.form.row.k // self.depth, self.form.row.scale_block
        return [
            base(self.a.values, 0, lambda k: k),
            base(self.b.values, 1, lambda k: k * stretch),
            *(base(panel, side, lambda k: k // per_scale) for side, panel in enumerate(self.scales)),
        ]

    def _first_sum(self, c: Val) -> Val:
        if self._saturates_early:
            return c
        # Integer products add up exactly in f32, and C joins them at the end.
        if not self.result:
            return self.f.const("float", [0.0] * c.count)
        return self.recipe.take(c, F32).to("double" if self.scales else self.recipe.element)

    def _last_sum(self, total: Val, c: Val) -> Val:
        if self._saturates_early:
            return total
        if not self.result:
            total = total.cast("fptosi", "i32")
            return self.f.math("sadd.sat", c, total) if self.variant.field("clamp") else c + total
        if self.result.bits == 16 and total.element == "double":
            return widen(narrow(total, shape_of(self.result)), shape_of(self.result))
        return total.to(self.d.element)

    def _add_step(self, total: Val, bases: Sequence[Val], columns: range, careful: bool) -> Val:
        products = [self._product(bases, columns, k) for k in range(self.group)]
        if not (self.scales or self._saturates_early):
            return self.recipe.add(Step(products, total, self.inputs, self.result or F32, careful))
        partial = self.recipe.add(Step(products, self.f.const(products[0].a.type, -0.0)))
        if self._saturates_early:
            return self.f.math("sadd.sat", total, partial.cast("fptosi", "i32"))
        of_rows = self._of_rows(self.scales[0], bases[2], 0, columns)
        of_columns = self._of_columns(self.scales[1], bases[3], 0, columns)
        return self.f.math("fmuladd", partial.to("double"), of_rows * of_columns, total)

    def _of_rows(self, panel: Panel, base: Val, k: int, columns: range) -> Val:
        return self.f.concat([panel.load(base, panel.offset(0, 0, k), len(self.strips[0]))] * len(columns))

    def _of_columns(self, panel: Panel, base: Val, k: int, columns: range) -> Val:
        height = len(self.strips[0])
        return self.f.concat(
            [panel.load(base, panel.offset(0, column, k)).splat(height) for column in columns]
        )

    def _product(self, bases: Sequence[Val], columns: range, k: int) -> Product:
        def of_a(panel: Panel) -> Val:
            return self._of_rows(panel, bases[0], k, columns)

        def of_b(panel: Panel) -> Val:
            if not self.positions:
                return self._of_columns(panel, bases[1], k, columns)
            four = [self._of_columns(panel, bases[1], k // 2 * 4 + i, columns) for i in range(4)]
            odd, upper = ((of_a(self.positions) & bit).cmp("ne", 0) for bit in (1, 2))
            return upper.select(odd.select(four[3], four[2]), odd.select(four[1], four[0]))

        a, b = self.a.exponents, self.b.exponents
        return Product(of_a(self.a.values), of_b(self.b.values), (of_a(a), of_b(b)) if a and b else ())
