"""How uninitialised bits pass through a matrix instruction: from a row of A, a column of B, or C itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.instructions.matrix_variant import Variant
from lanewise.simulator.meaning import Registers


def spread_shadows(f: Function, r: Registers, variant: Variant) -> None:
    form, shadows = variant.form, variant.slots(r, r.shadows)
    blocks, m, n = form.d.shape
    flags = f.scratch(blocks * (m + n))  # one for each row, then one for each column
    f.fill(flags, 0, blocks * (m + n))
    c, d = shadows["c"], r.results[0]
    is_tainted = c.read("i64").any()
    for source in variant.sources().values():
        first, outer = (0, m) if source.has_rows else (blocks * m, n)
        slot = shadows[source.name]
        reads = []
        for block, line, k in product(range(blocks), range(outer), range(source.depth)):
            lane, item = source.place(block, line, k)
            reads.append((lane * slot.shape.size * 8 + item * source.width, first + block * outer + line))
        used = sum((1 << source.width) - 1 << bit for bit in {bit for bit, _ in reads})
        words = slot.read("i64")
        matters = (words & f.const("i64", [used >> 64 * word for word in range(words.count)])).any()
        is_tainted |= matters
        with f.when(matters), _each_row(f, reads) as (bit, flag):
            element = ((slot.address + (bit >> 3)).load("i64") >> (bit & 7)) << 64 - source.width
            (flags + flag).store((flags + flag).load("i8") | element.cmp("ne", 0).to("i8"))

    with f.when(~is_tainted):
        f.fill(d.address, 0, r.lanes * d.shape.size)
        f.ret()
    if c.shape.size == d.shape.size:
        d.write(c.read())
    writes = []
    for block, row, column in form.d.elements():
        lane, item = form.d.place(row, column, block)
        writes.append((lane * form.d.items + item, block * m + row, blocks * m + block * n + column))
    with _each_row(f, writes) as (index, row_flag, column_flag):
        from_c = (c.address + index * (form.c.width // 8)).load(f"i{form.c.width}").any()
        tainted = from_c | ((flags + row_flag).load("i8") | (flags + column_flag).load("i8")).any()
        (d.address + index * (form.d.width // 8)).store(tainted.to(f"i{form.d.width}", signed=True))


@contextmanager
def _each_row(f: Function, rows: Sequence[Sequence[int]]) -> Iterator[list[Val]]:
    table, size = f.table("i16", (number for row in rows for number in row)), 2 * len(rows[0])
    with f.loop(len(rows) * size, size) as offset:
        yield [(table + offset + start).load("i16").to("i64") for start in range(0, size, 2)]
