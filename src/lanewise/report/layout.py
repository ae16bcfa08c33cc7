"""`lw.layout`: finds the instruction that a name means, and makes its picture."""

from __future__ import annotations

from lanewise.hardware.chips import CHIPS, spell_chips
from lanewise.hardware.matrix_forms import MatrixForm, forms
from lanewise.ir.diagnostics import Error, suggestion
from lanewise.report.layout_facts import instruction_facts
from lanewise.report.layout_lanes import MOVES, LanePicture, parse_move, plain_name
from lanewise.report.layout_matrix import MatrixPicture
from lanewise.report.layout_picture import Picture
from lanewise.report.tables import Json, Table
from lanewise.target import Target, chip_in_product, make_target

# Any chip of a family draws the same pictures, so the first one stands for it.
_CHIP_NAMES = {
    **{name: name for name in CHIPS},
    **{chip.family.lower(): chip.name for chip in reversed(CHIPS.values())},
    **dict.fromkeys(("cdna", "arcturus"), "gfx908"),
    **dict.fromkeys(("mi200", "aldebaran"), "gfx90a"),
    **dict.fromkeys(("gfx940", "gfx941", "aqua_vanjaram"), "gfx942"),
}


def layout(
    chip: str, instruction: str | None = None, *, wave: int | None = None, **modifiers: int | str
) -> Picture:
    """A picture of a matrix instruction or a cross-lane move, or without one the chip's list of them.

    `chip` can also be a family or a product. `instruction` is an assembly, rocdl or LLVM name, or a move such
    as `"row_shr:1"`. The picture prints as text, shows in a notebook, and has `.json()` and `.html()`.
    """
    product = chip_in_product(str(chip))
    target = make_target(product.name if product else _CHIP_NAMES.get(str(chip).lower(), chip), wave)
    if instruction is None:
        if modifiers:
            raise Error(f"{next(iter(modifiers))} needs an instruction to modify")
        return InstructionList(target)
    if not isinstance(instruction, str):
        raise Error(f"the instruction must be a name, but is {instruction!r:.100}")
    if move := parse_move(instruction):
        return LanePicture(*move, target, modifiers)
    if form := _find_form(instruction, target):
        return MatrixPicture(form, modifiers)
    raise _unknown(instruction, target)


def _find_form(name: str, target: Target) -> MatrixForm | None:
    available = forms(target.chip, target.wave)
    # Without its prefix, a scaled MFMA is an instruction of its own with the same layouts.
    for wanted in (plain_name(name), plain_name(name).replace("mfma", "mfmascale")):
        for form in available:
            if wanted in (plain_name(form.mnemonic), plain_name(form.row.name)):
                return form
    return None


def _unknown(name: str, target: Target) -> Error:
    others = [chip for chip in CHIPS.values() if _find_form(name, Target(chip, chip.wave))]
    known = [form.mnemonic for form in forms(target.chip, target.wave)] + list(MOVES)
    return Error(
        f"{target.chip} has no instruction {name!r:.100}",
        note=f"available on {spell_chips(others)}"
        if others
        else f"`lanewise layout {target.chip}` lists them",
        help=suggestion(name.lower(), known),
    )


class InstructionList(Picture):
    def __init__(self, target: Target) -> None:
        self.target = target
        self.forms = forms(target.chip, target.wave)
        self.moves = {name: move for name, move in MOVES.items() if move.needs in target.chip.has}
        self.title = f"{target.chip} ({target.chip.family}), wave{target.wave}"
        self.summary = f"`lanewise layout {target.chip} NAME` draws any of these."

    def tables(self) -> list[Table]:
        matrix = [
            (form.mnemonic, form.row.name, form.row.shape, str(form.row.blocks), str(form.cycles or "?"))
            for form in self.forms
        ]
        moves = [(f"{name}:{move.arguments}".rstrip(":"), move.meaning) for name, move in self.moves.items()]
        tables = [
            Table(
                "Matrix instructions",
                [("mnemonic", "rocdl or LLVM name", "MxNxK", "blocks", "cycles"), *matrix],
            ),
            Table("Cross-lane moves", [("name", "meaning"), *moves]),
        ]
        return [table for table in tables if len(table.rows) > 1]

    def data(self) -> dict[str, Json]:
        return {
            "chip": self.target.chip.name,
            "wave": self.target.wave,
            "matrix": list(map(instruction_facts, self.forms)),
            "moves": [
                {"name": k, "arguments": v.arguments, "meaning": v.meaning} for k, v in self.moves.items()
            ],
        }
