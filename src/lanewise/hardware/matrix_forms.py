"""A matrix instruction on one chip in one wave size: layouts, operand types, modifiers and rounding."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from lanewise.hardware.chips import Chip, Feature
from lanewise.hardware.floats import FORMATS
from lanewise.hardware.matrix import BY_NAME, FORMAT_CODES, INSTRUCTIONS, MatrixInstruction, takes
from lanewise.hardware.matrix_layout import ITEM, LANE, Bits, Layout

_OTHER_WIDTHS = {"xf32": 32, "i32": 32, "i8": 8, "iu8": 8, "iu4": 4}

# For each `blgp`, the quarter of the wave from which each quarter takes its B.
_B_QUARTERS = (
    *((0, 1, 2, 3), (0, 1, 0, 1), (2, 3, 2, 3), (1, 2, 3, 0)),
    *((quarter,) * 4 for quarter in range(4)),
)


class Rounding(NamedTuple):
    """How sums are rounded: `group` products at a time, by the recipe of this name.

    The recipes: integer, fma, cdna1, cdna2, cdna3, cdna3_fp8, rdna3, rdna4, and unknown where no source says.
    """

    recipe: str
    group: int


class MatrixForm(NamedTuple):
    """A sparse A is laid out as the m by k/2 matrix of its stored values.

    Stored column j stands in dense column `4 * (j // 2) + index[row, j]`.
    """

    row: MatrixInstruction
    chip: Chip
    wave: int
    a_type: str  # as in the row, with fp8, bf8 and f8f6f4 replaced by MLIR's types
    b_type: str
    a: Layout
    b: Layout
    c: Layout
    d: Layout

    def __str__(self) -> str:
        return self.mnemonic

    @property
    def mnemonic(self) -> str:
        row = self.row
        name = row.name.removesuffix(".tied")
        if row.kind == "mfma" and Feature.MFMA_CDNA3 in self.chip.has and not row.scale_block:
            blocks = f".{row.blocks}b" if row.blocks > 1 else ""
            second = f".{row.b_type}" if row.b_type in ("fp8", "bf8") else ""
            name = f"mfma.{row.d_type}.{row.shape}{blocks}.{row.a_type}{second}"
        return "v_" + name.replace(".", "_")

    @property
    def operations(self) -> int:
        """Multiplications and additions, with a sparse A counted as dense."""
        return 2 * self.row.m * self.row.n * self.row.k * self.row.blocks

    @property
    def cycles(self) -> int | None:
        """How long the matrix unit is busy, or None where no source says."""
        row, widest = self.row, max(self.a.width, self.b.width)
        if row.needs is Feature.WMMA_WIDE_K:
            return None
        if row.needs is Feature.WMMA_REPEATED:
            return 16 if widest == 4 else 32
        if row.needs is Feature.WMMA_SPREAD:
            return 16 if widest == 16 else 8
        if row.a_type == "f64":
            return 16 if row.m == 4 else 64 if Feature.MFMA_WIDE_K in self.chip.has else 32
        if row.scale_block:
            return row.m * (2 if widest == 8 else 1)
        return row.m * (1 if self._double_rate else 2)

    @property
    def _double_rate(self) -> bool:
        return Feature.MFMA_CDNA3 in self.chip.has and self.row.blocks == 1 and self.row.a_type != "f32"

    @property
    def rounding(self) -> Rounding:
        row, recipe = self.row, self.chip.summation
        if row.d_type == "i32":
            bits = {"rdna3": 16, "rdna4": 64}.get(recipe)  # of A, after which `clamp` saturates
            return Rounding("integer", min(bits // self.a.width, row.k) if bits and not row.sparse else row.k)
        if row.a_type in ("f32", "f64"):
            return Rounding("fma", 1)
        match recipe:
            case "cdna1" | "cdna2":
                two_a_lane = row.a_type == "bf16" and row.needs is Feature.MFMA_CDNA1
                return Rounding(recipe, 2 if two_a_lane else 4)
            case "cdna3":
                return Rounding("cdna3_fp8" if self.a.width == 8 else recipe, min(row.k, 128 // self.a.width))
            case "rdna3":
                return Rounding(recipe, 2)
            case "rdna4":
                return Rounding(recipe, 64 // self.a.width)
        return Rounding(recipe, row.k)

    def operand_type(self, operand: str) -> tuple[str, int]:
        """The LLVM element type and count of a register operand, or of the result "d". One is a scalar."""
        row = self.row
        if operand == "index":
            return f"i{2 * self.a.items}" if row.kind == "swmmac" else "i32", 1
        if operand in ("scaleA", "scaleB"):
            return "i64" if row.scale_block == 16 else "i32", 1
        if operand == "d" and row.sparse:  # The result replaces C, even where it is narrower.
            operand = "c"
        layout: Layout = getattr(self, operand)
        element: str = getattr(row, operand + "_type")
        if layout.width <= 8:
            as_i64 = row.kind == "mfma" and layout.registers == 2
            return ("i64", 1) if as_i64 else ("i32", layout.registers)
        if element == "bf16" and row.needs not in (Feature.MFMA_WIDE_K, Feature.WMMA_WIDE_K):
            element = "i16"
        return element.removeprefix("x"), layout.items

    @property
    def field_limits(self) -> dict[str, int]:
        """The largest value that each immediate operand can have here."""
        row = self.row
        limits = dict.fromkeys(("signA", "signB", "clamp", "reuseA", "reuseB", "scaleAType", "scaleBType"), 1)
        limits |= {"modC": 3, "opselA": 3, "opselB": 3, "fmtScaleA": 2, "fmtScaleB": 2, "fmtA": 4, "fmtB": 4}
        limits["opsel"] = int(row.needs is Feature.WMMA_REPEATED)
        if row.scale_block:
            limits |= {"cbsz": 4, "blgp": 4}
        elif row.sparse:
            limits |= {"cbsz": 7, "abid": 15}
        elif row.a_type == "f64":
            limits |= {"cbsz": 0, "abid": 0, "blgp": 7 * self.blgp_negates}
        else:
            limits |= {
                "cbsz": _log2(row.blocks),
                "abid": row.blocks - 1,
                "blgp": 0 if self._double_rate else 7,
            }
        return {name: limits[name] for name in row.operands if name in limits}

    def field_problem(self, fields: Mapping[str, int]) -> str | None:
        """What is wrong with these immediates, worded to follow the instruction's name. A missing one is 0."""
        limits = [(name, most, f"in {self} on {self.chip}") for name, most in self.field_limits.items()]
        if self.row.blocks > 1:
            cbsz = fields.get("cbsz", 0)
            limits.append(("abid", (1 << cbsz % 8) - 1, f"when 'cbsz' is {cbsz}"))
        for name, most, where in limits:
            if not 0 <= (value := fields.get(name, 0)) <= most:
                return f"needs '{name}' to be {f'from 0 to {most}' if most else 0} {where}, but it is {value}"
        return None

    @property
    def blgp_negates(self) -> bool:
        """Whether bits 0, 1 and 2 of `blgp` negate A, B and C, and move no lanes."""
        return self.row.a_type == "f64" and Feature.MFMA_CDNA3 in self.chip.has

    def a_place(self, row: int, col: int, block: int = 0, cbsz: int = 0, abid: int = 0) -> tuple[int, int]:
        """Where an element of A is read from: each run of `2 ** cbsz` blocks shares the A of its `abid`th."""
        if self.row.blocks > 1 and cbsz:
            block = block >> cbsz << cbsz | abid % (1 << cbsz)
        return self.a.place(row, col, block)

    def b_place(self, row: int, col: int, block: int = 0, blgp: int = 0) -> tuple[int, int]:
        """Where an element of B is read from, once `blgp` has moved it between the quarters of the wave."""
        lane, item = self.b.place(row, col, block)
        if self.row.scale_block or self.blgp_negates:
            return lane, item
        return _B_QUARTERS[blgp][lane // 16] * 16 + lane % 16, item

    @property
    def index_sets(self) -> int:
        """How many sets of sparse positions fit in the index register."""
        return max(1, 16 // self.a.items)

    def sparse_index(self, select: int = 0, cbsz: int = 0) -> Layout:
        """The 2-bit position of each stored value of A. `select` is SMFMAC's `abid` or SWMMAC's `opsel`."""
        chosen = 0 if cbsz % 4 else select % self.index_sets
        return self.a._replace(width=2, first=(0, chosen * self.a.items))

    def scale(self, operand: str, select: int = 0) -> Layout:
        """The scale of "a" or "b", whose row is A's row or B's column, and whose column is k / scale_block.

        `select` picks a byte in MFMA (`opselA`), and a half of the wave in WMMA (`scaleAType`).
        """
        outer = _log2(self.row.m if operand == "a" else self.row.n)
        if self.row.kind == "mfma":
            return Layout(8, LANE[:outer], LANE[outer:], first=(0, select))
        blocks = _log2(self.row.k // self.row.scale_block)
        return Layout(8, LANE[:outer], ITEM[:blocks], first=(16 * select * (outer == 4), 0))

    def with_fields(self, fields: Mapping[str, int]) -> MatrixForm:
        """The form that these immediates give: they choose formats, and on RDNA3 halves of C and D."""
        form = self
        if self.row.a_type == "f8f6f4":
            names = ("cbsz", "blgp") if self.row.kind == "mfma" else ("fmtA", "fmtB")
            form = self.with_formats(*(FORMAT_CODES[fields.get(name, 0)] for name in names))
        if fields.get("opsel") and "opsel" in self.row.operands:
            form = form._replace(c=form.c._replace(first=(0, 1)), d=form.d._replace(first=(0, 1)))
        return form

    def with_formats(self, a_type: str, b_type: str) -> MatrixForm:
        return _make_form(self.row, self.chip, self.wave, a_type, b_type)


@cache
def form_of(name: str, chip: Chip, wave: int) -> MatrixForm | None:
    """The instruction with this row name, if the chip has it. An `f8f6f4` one starts with f8E4M3FN inputs."""
    for row in BY_NAME.get(name, ()):
        if row.needs in chip.has:
            resolved = {"f8f6f4": FORMAT_CODES[0], **dict(zip(("fp8", "bf8"), chip.fp8))}
            return _make_form(row, chip, wave, *(resolved.get(of, of) for of in (row.a_type, row.b_type)))
    return None


def forms(chip: Chip, wave: int) -> list[MatrixForm]:
    found = (form_of(row.name, chip, wave) for row in INSTRUCTIONS if row.needs in chip.has)
    return [form for form in found if form]


def forms_taking(chip: Chip, wave: int, a_type: str, b_type: str) -> list[MatrixForm]:
    """The chip's instructions, of every shape and kind, whose inputs can have these MLIR element types."""
    found = []
    for row in INSTRUCTIONS:
        if row.needs in chip.has and takes(row.a_type, a_type) and takes(row.b_type, b_type):
            form = form_of(row.name, chip, wave)
            assert form
            if row.a_type == "f8f6f4":
                found.append(form.with_formats(a_type, b_type))
            elif row.a_type not in ("fp8", "bf8") or (form.a_type, form.b_type) == (a_type, b_type):
                found.append(form)
    return found


def element_width(element: str) -> int:
    return _OTHER_WIDTHS.get(element) or FORMATS[element].bits


def _log2(size: int) -> int:
    return size.bit_length() - 1


@cache
def _make_form(row: MatrixInstruction, chip: Chip, wave: int, a_type: str, b_type: str) -> MatrixForm:
    inputs, outputs = _LAYOUT_RULES.get(row.needs, (_mfma_input, _mfma_output))
    stored_k = row.k // 2 if row.sparse else row.k
    a = inputs(row, wave, row.m, stored_k, element_width(a_type)).checked(row.blocks, row.m, stored_k, wave)
    b = inputs(row, wave, row.n, row.k, element_width(b_type)).checked(row.blocks, row.n, row.k, wave)
    c, d = (
        outputs(row, wave, element_width(element)).checked(row.blocks, row.m, row.n, wave)
        for element in (row.c_type, row.d_type)
    )
    return MatrixForm(row, chip, wave, a_type, b_type, a, b.transposed(), c, d)


def _in_runs(size: int, run: int, lanes: Bits) -> Bits:
    """An index of which each lane holds `run` neighbours, and `lanes` take turns until `size` is covered."""
    items = ITEM[: _log2(size) - len(lanes)]
    return items[: _log2(run)] + lanes + items[_log2(run) :]


def _mfma_input(row: MatrixInstruction, wave: int, outer: int, k: int, width: int) -> Layout:
    low, high = _log2(outer), _log2(outer * row.blocks)
    run = 32 if width < 8 else 128 // width
    return Layout(width, row=LANE[:low], block=LANE[low:high], col=_in_runs(k, run, LANE[high:]))


def _mfma_output(row: MatrixInstruction, wave: int, width: int) -> Layout:
    if row.m == 4 and width == 64:
        return Layout(width, col=LANE[:2], block=LANE[2:4], row=LANE[4:])
    if row.m == 4:
        return Layout(width, col=LANE[:2], block=LANE[2:], row=ITEM[:2])
    columns = _log2(row.n)
    rows = _in_runs(row.m, 1 if width == 64 else 4, LANE[columns:])
    blocks = ITEM[_log2(row.m * row.n // wave) :][: _log2(row.blocks)]
    return Layout(width, row=rows, col=LANE[:columns], block=blocks)


def _repeated_input(row: MatrixInstruction, wave: int, outer: int, k: int, width: int) -> Layout:
    return Layout(width, row=LANE[:4], col=ITEM[:4], repeat=LANE[4 : _log2(wave)])


def _repeated_output(row: MatrixInstruction, wave: int, width: int) -> Layout:
    """A 16-bit result takes half of each register."""
    items = ITEM[1:] if width == 16 else ITEM
    return Layout(width, row=(LANE[4 : _log2(wave)] + items)[:4], col=LANE[:4])


def _spread_input(row: MatrixInstruction, wave: int, outer: int, k: int, width: int) -> Layout:
    run = k // 4 if width == 16 else k // 2
    return _widened(Layout(width, row=LANE[:4], col=_in_runs(k, run, LANE[4:5])), wave)


def _spread_output(row: MatrixInstruction, wave: int, width: int) -> Layout:
    return _widened(Layout(width, row=_in_runs(row.m, 8, LANE[4:5]), col=LANE[:4]), wave)


def _widened(layout: Layout, wave: int) -> Layout:
    """In wave64, lanes 32 to 63 take over the upper half of each lane's registers, if it has several."""
    if wave == 32 or layout.registers == 1:
        return layout
    moved = {ITEM[_log2(layout.items) - 1]: LANE[5]}
    row, col = (tuple(moved.get(bit, bit) for bit in bits) for bits in (layout.row, layout.col))
    return layout._replace(row=row, col=col)


def _wide_input(row: MatrixInstruction, wave: int, outer: int, k: int, width: int) -> Layout:
    dense_run = 32 if width < 8 else 16 if row.a_type == "f8f6f4" else 8
    run = dense_run * (2 if row.sparse and k == row.k else 1)  # A run of a sparse A meets a run of B.
    upper_rows = ITEM[_log2(k // 2) :][: _log2(outer // 16)]
    return Layout(width, row=LANE[:4] + upper_rows, col=_in_runs(k, run, LANE[4:5]))


_LAYOUT_RULES = {
    Feature.WMMA_REPEATED: (_repeated_input, _repeated_output),
    Feature.WMMA_SPREAD: (_spread_input, _spread_output),
    Feature.WMMA_WIDE_K: (_wide_input, _spread_output),
}
