"""The picture of a matrix instruction: which lane and register holds each element, and the reverse."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from lanewise.hardware.matrix_forms import MatrixForm
from lanewise.report.layout_facts import formulas, instruction_facts, operand_facts
from lanewise.report.layout_picture import Cell, Picture, checked_choice, checked_number, grid
from lanewise.report.layout_slots import (
    Slot,
    apply_modifiers,
    modifier_values,
    operand_layouts,
    slots,
    spell_bits,
)
from lanewise.report.page import Content, tag
from lanewise.report.tables import Json, Table, as_html

_NOTES = {
    "A": "the stored values: column j stands in dense column 4 * (j // 2) + index[row][j]",
    "index": "the position of each stored value of A within its four",
    "scaleA": "column j scales the jth block of k in that row of A",
    "scaleB": "row n is for column n of B, and column j scales the jth block of k",
}
_DENSE_NOTES = {
    **_NOTES,
    "A": "by dense column: each four share two places, and the index says which two are stored",
    "index": "by dense column: the two positions that choose among each four",
}


class MatrixPicture(Picture):
    def __init__(self, form: MatrixForm, modifiers: Mapping[str, int | str]) -> None:
        self.modifiers = modifiers
        self.dense = bool(modifiers.get("dense"))
        form, numbers = apply_modifiers(form, modifiers)
        self.form = form
        self.layouts = operand_layouts(form, numbers)
        self.slots = {name: list(slots(form, name, layout, numbers)) for name, layout in self.layouts.items()}
        given = "".join(f", {name}={value}" for name, value in modifiers.items())
        self.title = f"{form} on {form.chip}, wave{form.wave}{given}"
        row = form.row
        self.summary = (
            f"D ({row.m}x{row.n} {row.d_type}) = A ({row.m}x{row.k} {form.a_type}{', sparse' if row.sparse else ''})"
            f" * B ({row.k}x{row.n} {form.b_type}) + {'D' if row.sparse else 'C'}"
            + (f", for each of {row.blocks} blocks" if row.blocks > 1 else "")
            + "."
        )

    # Questions

    def find(self, operand: str, row: int, col: int, block: int = 0) -> list[Slot]:
        """The lane and bits that hold an element. On RDNA3, several lanes hold each one of A and B."""
        shape = self.layouts[self._operand(operand)].shape
        for name, value, size in zip(("the block", "the row", "the column"), (block, row, col), shape):
            checked_number(name, value, range(size), f" in {operand}")
        return [slot for slot in self.slots[operand] if slot[1:4] == (block, row, col)]

    def held(self, operand: str, lane: int | None = None, register: int | None = None) -> list[Slot]:
        """The elements that come from a lane, a register, or both."""
        registers = self.layouts[self._operand(operand)].registers
        for name, value, size in (("the lane", lane, self.form.wave), ("the register", register, registers)):
            if value is not None:
                checked_number(name, value, range(size), f" in {operand}")
        found = [
            s for s in self.slots[operand] if lane in (None, s.lane) and register in (None, *s.registers)
        ]
        return sorted(found, key=lambda slot: slot[4:7])

    def inputs(self, row: int, col: int, block: int = 0) -> list[Slot]:
        """Everything that an element of D is computed from."""
        groups = self._links(self.find("D", row, col, block)[0])
        return [slot for every in self.slots.values() for slot in every if self._group(slot) in groups]

    def _operand(self, operand: str) -> str:
        return checked_choice("the operand", operand, list(self.layouts))

    def _group(self, slot: Slot) -> str:
        """A name for the row of A, column of B or element of C that an input belongs to."""
        if slot.operand in ("C", "D"):
            return f"{slot.operand}:{slot.block}:{slot.row}:{slot.col}"
        side = "B" if slot.operand.endswith("B") else "A"
        return f"{side}:{slot.block}:{slot.col if slot.operand == 'B' else slot.row}"

    def _links(self, slot: Slot) -> list[str]:
        _, block, row, col, *_ = slot
        if slot.operand != "D":
            return []
        return [f"A:{block}:{row}", f"B:{block}:{col}", f"C:{block}:{row}:{col}"]

    # Text

    def tables(self, operand: str | None = None, by: str = "element") -> list[Table]:
        """`by` is "element" for the place of each element, or "lane" for the contents of each lane."""
        checked_choice("`by`", by, ["element", "lane"])
        table = self._by_element if by == "element" else self._by_lane
        if operand:
            return [table(self._operand(operand))]
        return [*self.details(), *map(table, self._distinct_operands())]

    def details(self) -> list[Table]:
        facts = instruction_facts(self.form)
        facts |= {
            "sparse": "yes" if facts["sparse"] else "no",
            "modifiers": ", ".join(modifier_values(self.form)) or "none",
        }
        known = [(name, str(value)) for name, value in facts.items() if value is not None]
        operands = {name: operand_facts(self.form, name, layout) for name, layout in self.layouts.items()}
        written = [
            (operand, f"{name} = {text}")
            for operand, layout in self.layouts.items()
            for name, text in formulas(layout).items()
        ]
        return [
            Table("Instruction", [("fact", "value"), *known]),
            Table(
                "Operands", [("", *operands["A"]), *((k, *map(str, v.values())) for k, v in operands.items())]
            ),
            Table("Formulas, before cbsz and blgp move any lanes", [("operand", "formula"), *written]),
        ]

    def listing(self, found: list[Slot], title: str = "") -> Table:
        """Where cbsz or blgp feed an element from another's place, a fourth column names that other."""
        rows = [(s.signed(self._name(s)), str(s.lane), s.bits, self._loaded_as(s)) for s in found]
        columns = 4 if any(row[3] for row in rows) else 3
        shown = [row[:columns] for row in [("element", "lane", "register", "loaded as"), *rows]]
        return Table(title if found else "Nothing is read from there.", shown)

    def calculation(self, result: Slot) -> Table:
        """The sum that gives an element of D, and where each of its terms is."""
        _, block, i, j, *_ = result
        row, inputs = self.form.row, self.inputs(i, j, block)
        dense_k = f"4 * (k // 2) + index[{i}][k]" if row.sparse and not self.dense else "k"
        factors = [f"A[{i}][k]", f"B[{dense_k}][{j}]"]
        if row.scale_block:
            factors += [f"{scale}[k // {row.scale_block}]" for scale in (f"scaleA[{i}]", f"scaleB[{j}]")]
        products = f"sum({' * '.join(factors)} for k in range({self.layouts['A'].shape[2]}))"
        signs = ", with the signs below" if any(slot.sign for slot in inputs) else ""
        addend = "D" if row.sparse else "C"
        return self.listing([result, *inputs], f"D[{i}][{j}] = {addend}[{i}][{j}] + {products}{signs}")

    def _loaded_as(self, slot: Slot) -> str:
        layout, place = self.layouts[slot.operand], (slot.lane, slot.start // slot.width)
        if place in layout.places(slot.row, slot.col, slot.block):
            return ""
        element = layout.element(*place)
        assert element, "the instructions that move lanes have no unused items"
        return self._name(slot._replace(block=element[0], row=element[1], col=element[2]))

    def _distinct_operands(self) -> list[str]:
        same = [slot[1:] for slot in self.slots.get("C", ())] == [slot[1:] for slot in self.slots["D"]]
        return [operand for operand in self.layouts if operand != "C" or not same]

    def _heading(self, operand: str) -> str:
        if operand == "D" and "C" in self.layouts and "C" not in self._distinct_operands():
            return "C and D"
        notes = _DENSE_NOTES if self.dense else _NOTES
        note = notes.get(operand) if operand != "A" or self.form.row.sparse else None
        return f"{operand} ({note})" if note else operand

    def _name(self, slot: Slot) -> str:
        name = f"{slot.operand}[{slot.row}][{slot.col}]"
        return f"{name} of block {slot.block}" if self.form.row.blocks > 1 else name

    def _short_name(self, slot: Slot) -> str:
        return slot.signed((f"b{slot.block}:" if self.form.row.blocks > 1 else "") + f"{slot.row},{slot.col}")

    def _element_rows(self, operand: str) -> dict[str, list[list[Slot]]]:
        blocks, rows, cols = self.layouts[operand].shape
        places = _grouped(self.slots[operand], lambda slot: slot[1:4])
        return {
            (f"b{block} " if blocks > 1 else "") + str(row): [places[block, row, col] for col in range(cols)]
            for block in range(blocks)
            for row in range(rows)
        }

    def _register_rows(self, operand: str) -> dict[str, list[list[Slot]]]:
        contents = _grouped(self.slots[operand], lambda slot: (slot.start, slot.lane))
        width, lanes = self.layouts[operand].width, range(self.form.wave)
        starts = sorted({slot.start for slot in self.slots[operand]})
        return {
            spell_bits(start, width): [contents.get((start, lane), []) for lane in lanes] for start in starts
        }

    def _by_element(self, operand: str) -> Table:
        rows = [(label, *map(_places, cells)) for label, cells in self._element_rows(operand).items()]
        heading = ("", *map(str, range(self.layouts[operand].shape[2])))
        return Table(f"{self._heading(operand)}: lane:register of each element", [heading, *rows])

    def _by_lane(self, operand: str) -> Table:
        rows = [
            (label, *(" ".join(map(self._short_name, held)) or "." for held in cells))
            for label, cells in self._register_rows(operand).items()
        ]
        title = f"{self._heading(operand)}: row,column in each lane"
        return Table(title, [("lane", *map(str, range(self.form.wave))), *rows]).transposed()

    # JSON and HTML

    def data(self) -> dict[str, Json]:
        operands: dict[str, Json] = {
            name: {
                **operand_facts(self.form, name, layout),
                "formulas": formulas(layout),
                "slots": [dict(list(slot._asdict().items())[1:]) for slot in self.slots[name]],
            }
            for name, layout in self.layouts.items()
        }
        target: dict[str, Json] = {"chip": self.form.chip.name, "wave": self.form.wave}
        return {**target, **instruction_facts(self.form), "given": self.modifiers, "operands": operands}

    def _drawing(self) -> Content:
        matrices, registers = [], []
        for operand in self._distinct_operands():
            heading, columns = self._heading(operand), range(self.layouts[operand].shape[2])
            matrices.append(grid(heading, columns, self._cells(self._element_rows(operand), _first_lane)))
            cells = self._cells(self._register_rows(operand), self._short_name)
            for first in range(0, self.form.wave, 32):
                half = {label: row[first : first + 32] for label, row in cells.items()}
                registers.append(
                    grid(f"{heading}, lanes {first} to {first + 31}", range(first, first + 32), half)
                )
        return [
            tag("h2", "The lane that holds each element, coloured by register"),
            tag("div", matrices, class_="grids"),
            tag("h2", "The row and column that each lane holds"),
            tag("div", registers, class_="grids"),
            [[tag("h2", table.title), as_html(table)] for table in self.details()],
        ]

    def _cells(self, rows: dict[str, list[list[Slot]]], text: Callable[[Slot], str]) -> dict[str, list[Cell]]:
        return {label: [self._cell(found, text) for found in cells] for label, cells in rows.items()}

    def _cell(self, found: list[Slot], text: Callable[[Slot], str]) -> Cell:
        if not found:
            return Cell(".", "unused")
        first = found[0]
        names = ", ".join(dict.fromkeys(slot.signed(self._name(slot)) for slot in found))
        keys = list(dict.fromkeys("{}.{}.{}.{}".format(*slot) for slot in found))
        tip = f"{names}: lane {_lanes(found)}, {' or '.join(dict.fromkeys(slot.bits for slot in found))}"
        groups = list(dict.fromkeys(map(self._group, found)))
        shown = text(first) + ("+" if len(keys) > 1 else "")
        return Cell(shown, tip, first.register, keys, groups, self._links(first))


def _first_lane(slot: Slot) -> str:
    return slot.signed(str(slot.lane))


def _places(found: list[Slot]) -> str:
    by_bits = _grouped(found, lambda slot: slot.start).values()
    return " or ".join(same[0].signed(f"{_lanes(same)}:{same[0].bits}") for same in by_bits)


def _lanes(found: list[Slot]) -> str:
    return ",".join(dict.fromkeys(str(slot.lane) for slot in found))


def _grouped(every: list[Slot], key: Callable[[Slot], Hashable]) -> dict[Hashable, list[Slot]]:
    groups: dict[Hashable, list[Slot]] = {}
    for slot in every:
        groups.setdefault(key(slot), []).append(slot)
    return groups
