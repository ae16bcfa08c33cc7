"""The facts of a matrix instruction, and its layouts as formulas."""

from __future__ import annotations

from lanewise.hardware import matrix_encoding
from lanewise.hardware.chips import SIMDS
from lanewise.hardware.matrix_forms import MatrixForm
from lanewise.hardware.matrix_layout import Bits, Layout, fields
from lanewise.report.layout_slots import modifier_values
from lanewise.report.tables import Json

_ENCODING_FIELDS = {"A": "src0", "B": "src1", "C": "src2", "D": "vdst", "index": "src2"}


def instruction_facts(form: MatrixForm) -> dict[str, Json]:
    row, opcode = form.row, matrix_encoding.opcode(form)
    return {
        "mnemonic": form.mnemonic,
        "rocdl op": f"rocdl.{row.name}" if row.has_op else None,
        "intrinsic": row.intrinsic,
        "encoding": "VOP3P-MAI" if "mfma" in row.kind else "VOP3P",
        "opcode": f"{opcode:#x}",
        "VOP3P-MAI opcode": f"{opcode & 0x3F:#x}" if "mfma" in row.kind else None,
        "m": row.m,
        "n": row.n,
        "k": row.k,
        "blocks": row.blocks,
        "sparse": row.sparse,
        "operations": form.operations,
        "cycles": form.cycles,
        "operations a cycle on four SIMDs": form.cycles and SIMDS * form.operations // form.cycles,
        "cycles open to other vector instructions": matrix_encoding.overlap_cycles(form),
        "register alignment": matrix_encoding.register_alignment(form),
        "modifiers": list(modifier_values(form)),
    }


def operand_facts(form: MatrixForm, operand: str, layout: Layout) -> dict[str, Json]:
    types = {"A": form.a_type, "B": form.b_type, "C": form.row.c_type, "D": form.row.d_type, "index": "i2"}
    return {
        "type": types.get(operand, "scale"),
        "rows": layout.shape[1],
        "columns": layout.shape[2],
        "item bits": layout.width,
        "registers": layout.registers,
        "lanes": layout.lanes,
        "kept in": matrix_encoding.register_files(form, operand),
        "field": _ENCODING_FIELDS.get(operand, "prefix"),
    }


def formulas(layout: Layout) -> dict[str, str]:
    """Python expressions for an element from its place, and for its first place from the element."""
    indices = {"block": layout.block, "row": layout.row, "col": layout.col}
    starts = dict(zip(("lane", "item"), layout.first))
    shifted = {name: f"({name} - {start})" if start else name for name, start in starts.items()}
    found = {
        name: _sum(tuple((shifted.get(of, of), bit) for of, bit in bits))
        for name, bits in indices.items()
        if bits
    }
    origins = {place: (name, bit) for name, bits in indices.items() for bit, place in enumerate(bits)}
    for name, start in starts.items():
        inverse = tuple(origins.get((name, bit), ("", bit)) for bit in range(8))
        found[name] = _sum(inverse, start)
    return found | _register_formulas(layout.width)


def _register_formulas(width: int) -> dict[str, str]:
    if width % 32 == 0:
        return {"register": "item" + (f" * {width // 32}" if width > 32 else "")}
    return {"register": f"item * {width} // 32", "bit": f"item * {width} % 32"}


def _sum(bits: Bits, constant: int = 0) -> str:
    terms = [
        name
        + (f" // {1 << shift}" if shift > 0 else "")
        + f" % {1 << count}"
        + (f" * {1 << position}" if position > 0 else "")
        for name, shift, count, position in fields(bits)
        if name
    ]
    return " + ".join(terms + ([str(constant)] if constant or not terms else []))
