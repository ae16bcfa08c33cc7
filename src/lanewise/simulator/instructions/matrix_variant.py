"""A matrix instruction together with its immediates: where each input is read, and what is done to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix import SCALE_FORMAT_CODES
from lanewise.hardware.matrix_forms import MatrixForm, form_of
from lanewise.hardware.matrix_layout import Layout
from lanewise.simulator.meaning import Registers, Slot


class Source(NamedTuple):
    """A register operand other than C: `depth` elements for each row of A, or for each column of B.

    `place(block, row or column, position along k)` is an element's lane and item.
    """

    name: str
    type: str
    width: int
    depth: int
    place: Callable[[int, int, int], tuple[int, int]]
    sign: bool = False
    """Integers are signed, and floats are negated."""

    @property
    def has_rows(self) -> bool:
        return self.name in ("a", "index", "scaleA")


class Variant(NamedTuple):
    name: str
    chip: str
    wave: int
    registers: tuple[str, ...]
    """The names of the helper's operands."""
    fields: tuple[tuple[str, int], ...]

    @property
    def form(self) -> MatrixForm:
        form = form_of(self.name, CHIPS[self.chip], self.wave)
        assert form
        return form.with_fields(dict(self.fields))

    def field(self, name: str) -> int:
        return dict(self.fields).get(name, 0)

    def slots(self, r: Registers, data: list[Slot]) -> dict[str, Slot]:
        """The operands, or their shadows, by name. The byte of a scale that `opsel` picks is moved to byte 0."""
        slots = dict(zip(self.registers, data))
        if (tiers := self._tiers) > 1:
            a = slots["a"]
            slots["a"] = a._replace(
                shape=a.shape._replace(count=a.shape.count // tiers), lanes=a.lanes * tiers
            )
        for side in "AB" if "opselA" in slots else "":
            byte = r.operands[self.registers.index("opsel" + side)].address.load("i32")
            scale = slots["scale" + side]
            slots["scale" + side] = moved = scale._replace(address=byte.f.scratch(4 * r.lanes))
            moved.write(scale.read("i32") >> byte * 8)
        return slots

    @property
    def _tiers(self) -> int:
        """How many rows of A one lane holds. Each is read as if it had a lane of its own."""
        form = self.form
        return 2 if form.a.place(form.row.m - 1, 0)[1] else 1

    def negates(self, operand: str) -> bool:
        if self.form.blgp_negates:
            return bool(self.field("blgp") >> "ABC".index(operand) & 1)
        return bool(self.field("modC") & 1 if operand == "C" else self.field("sign" + operand))

    def sources(self) -> dict[str, Source]:
        form = self.form
        cbsz, abid, blgp = map(self.field, ("cbsz", "abid", "blgp"))
        signed, tiers = form.a_type == "i8", self._tiers

        def a_place(block: int, row: int, k: int) -> tuple[int, int]:
            lane, item = form.a_place(row, k, block, cbsz, abid)
            return divmod(lane * form.a.items + item, form.a.items // tiers)

        found = [
            Source(
                *("a", form.a_type, form.a.width, form.a.shape[2]),
                a_place,
                signed or self.negates("A"),
            ),
            Source(
                *("b", form.b_type, form.b.width, form.b.shape[1]),
                lambda block, column, k: form.b_place(k, column, block, blgp),
                signed or self.negates("B"),
            ),
        ]
        if "index" in self.registers:
            found.append(_source("index", "i2", form.sparse_index(abid, cbsz)))
        for side in "AB" if "scaleA" in self.registers else "":
            layout = form.scale(side.lower(), self.field(f"scale{side}Type"))
            found.append(_source("scale" + side, SCALE_FORMAT_CODES[self.field("fmtScale" + side)], layout))
        return {source.name: source for source in found}


def _source(name: str, type: str, layout: Layout) -> Source:
    return Source(
        name, type, layout.width, layout.shape[2], lambda block, row, k: layout.place(row, k, block)
    )
