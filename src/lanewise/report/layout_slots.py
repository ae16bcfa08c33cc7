"""Where each element of a matrix instruction's operands is, once its modifier fields are applied."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lanewise.hardware.chips import Feature
from lanewise.hardware.matrix import FORMAT_CODES
from lanewise.hardware.matrix_encoding import negation_bits
from lanewise.hardware.matrix_forms import MatrixForm
from lanewise.hardware.matrix_layout import Layout
from lanewise.ir.diagnostics import Error, listed
from lanewise.report.layout_picture import checked_choice, checked_number


class Slot(NamedTuple):
    """An element, and the lane and bits that it is read from or written to."""

    operand: str
    block: int
    row: int
    col: int
    lane: int
    register: int  # counted from the operand's first
    bit: int  # the lowest, within that register
    width: int
    sign: str  # "", "-", "abs" or "-abs"

    @property
    def bits(self) -> str:
        return spell_bits(self.start, self.width)

    @property
    def start(self) -> int:
        """The lowest bit, counted through all of the operand's registers."""
        return self.register * 32 + self.bit

    @property
    def registers(self) -> range:
        return _registers(self.start, self.width)

    def signed(self, text: str) -> str:
        return f"{self.sign}({text})" if "abs" in self.sign else self.sign + text


def _registers(start: int, width: int) -> range:
    """All that an item touches: 64-bit items take two, and so do some 6-bit ones."""
    return range(start // 32, (start + width - 1) // 32 + 1)


def spell_bits(start: int, width: int) -> str:
    """`v1`, `v1[15:0]` or `v[2:3]`, as in assembly."""
    span, low = _registers(start, width), start % 32
    registers = f"v{span[0]}" if len(span) == 1 else f"v[{span[0]}:{span[-1]}]"
    return registers if width % 32 == 0 else f"{registers}[{low + width - 1}:{low}]"


def modifier_values(form: MatrixForm) -> dict[str, Sequence[int | str]]:
    """The fields that change this instruction's picture, each with the values that it can have."""
    row = form.row
    values: dict[str, Sequence[int | str]] = {
        name: range(limit + 1)
        for name, limit in form.field_limits.items()
        if name in ("cbsz", "abid", "blgp")
    }
    if row.kind == "swmmac":
        values["opsel"] = range(form.index_sets)
    elif form.field_limits.get("opsel"):
        values["opsel"] = (0, 1, 4)  # In assembly, bit 2 of the field is the one that counts.
    if row.a_type == "f8f6f4":
        values["a_type"] = values["b_type"] = FORMAT_CODES
    if row.scale_block:
        values["opsel_a"] = values["opsel_b"] = range(4 if row.kind == "mfma" else 2)
    for name, bits in zip(("neg", "neg_hi"), negation_bits(form)):
        values[name] = [value for value in range(8) if not value & ~bits]
    return {name: allowed for name, allowed in values.items() if len(allowed) > 1}


def apply_modifiers(
    form: MatrixForm, modifiers: Mapping[str, int | str]
) -> tuple[MatrixForm, dict[str, int]]:
    """Check the modifiers. Gives the form with the formats and register halves that they choose, and the numbers."""
    values, numbers, types = modifier_values(form), {}, {"a_type": form.a_type, "b_type": form.b_type}
    for name, value in modifiers.items():
        if name == "dense":
            numbers[name] = int(bool(value))
        elif name in types and name in values:
            types[name] = checked_choice(name, value, FORMAT_CODES)
        elif name in values:
            numbers[name] = checked_number(name, value, values[name], f" for {form}")
        elif value != 0 or name not in ("cbsz", "abid", "blgp", "opsel", "neg", "neg_hi"):
            help = f"its modifiers are {listed(values)}" if values else "it has none"
            raise Error(f"{form} has no modifier {name} on {form.chip}", help=help)
    if form.row.blocks > 1:
        cbsz = numbers.get("cbsz", 0)
        checked_number("abid", numbers.get("abid", 0), range(2**cbsz), f" when cbsz is {cbsz}")
    form = form.with_fields(numbers)
    return form.with_formats(**types) if "a_type" in values else form, numbers


def operand_layouts(form: MatrixForm, modifiers: Mapping[str, int]) -> dict[str, Layout]:
    layouts = {"A": form.a, "B": form.b, "C": form.c, "D": form.d}
    if form.row.sparse:  # The result is added to D in place.
        del layouts["C"]
        layouts["index"] = form.sparse_index(
            modifiers.get("abid") or modifiers.get("opsel", 0), modifiers.get("cbsz", 0)
        )
        if modifiers.get("dense"):
            layouts |= {operand: layouts[operand].by_dense_column() for operand in ("A", "index")}
    if form.row.scale_block:
        layouts |= {f"scale{of.upper()}": form.scale(of, modifiers.get(f"opsel_{of}", 0)) for of in "ab"}
    return layouts


def slots(form: MatrixForm, operand: str, layout: Layout, modifiers: Mapping[str, int]) -> Iterator[Slot]:
    cbsz, abid, blgp = (modifiers.get(name, 0) for name in ("cbsz", "abid", "blgp"))
    for block, row, col in layout.elements():
        if operand == "A" and cbsz and form.row.blocks > 1:
            places = [form.a_place(row, col, block, cbsz, abid)]
        elif operand == "B" and blgp:
            places = [form.b_place(row, col, block, blgp)]
        else:
            places = layout.places(row, col, block)
        for lane, item in places:
            register, bit = divmod(item * layout.width, 32)
            sign = _sign(form, operand, bit, modifiers)
            yield Slot(operand, block, row, col, lane, register, bit, layout.width, sign)


def _sign(form: MatrixForm, operand: str, bit: int, modifiers: Mapping[str, int]) -> str:
    own = {"A": 1, "B": 2, "C": 4}.get(operand, 0) * (form.row.d_type != "i32")
    low = modifiers.get("blgp" if form.blgp_negates else "neg", 0) & own
    high = modifiers.get("neg_hi", 0) & own
    if operand == "C":
        return ("-" if low else "") + ("abs" if high else "")
    by_halves = form.row.needs is not Feature.WMMA_WIDE_K
    negates = high if bit == 16 and by_halves else low
    return "-" if negates else ""
