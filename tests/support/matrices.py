"""Runs one matrix instruction as a kernel, on matrices rather than registers."""

import ml_dtypes  # noqa: F401 (gives NumPy the names of its types)
import numpy as np

from lanewise.dialects.rocdl.ops import signature_of
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.floats import FORMATS
from lanewise.hardware.matrix import REGISTER_OPERANDS
from lanewise.hardware.matrix_forms import form_of
from support.lanes import call, codes_of, mlir_type, pack_codes, per_lane, size_of


def form_on(chip, name, wave=None):
    return form_of(name, CHIPS[chip], wave or CHIPS[chip].wave)


def dtype_of(type):
    others = {"xf32": "float32", "i32": "int32", "i8": "int8", "iu8": "int8", "iu4": "int8"}
    return np.dtype(others.get(type) or FORMATS[type].dtype)


def _places(layout):
    """Lane, item, block, row and column of everything that the layout holds."""
    cells = [(*place, b, r, c) for b, r, c in layout.elements() for place in layout.places(r, c, b)]
    return np.array(cells).T


def to_registers(layout, matrices, wave, size):
    """[case, block, row, column] as [case, lane, byte]. Unused items hold a pattern that must not matter."""
    lane, item, block, row, column = _places(layout)
    codes = np.full((len(matrices), wave, size * 8 // layout.width), 0x35, f"u{matrices.itemsize}")
    codes[:, lane, item] = codes_of(matrices)[:, block, row, column]
    return pack_codes(codes, layout.width)


def from_registers(layout, data, wave, dtype):
    lane, item, block, row, column = _places(layout)
    items = data.view(dtype).reshape(-1, wave, layout.items)
    matrices = np.zeros((len(items), *layout.shape), dtype)
    matrices[:, block, row, column] = items[:, lane, item]
    return matrices


def operand_types(form):
    return {
        name: mlir_type(*form.operand_type(name))
        for name in (*form.row.operands, "d")
        if name in (*REGISTER_OPERANDS, "d")
    }


def instruction(form, fields):
    """The op, or the intrinsic where there is none. A field may also stand in for a register."""
    types, row = operand_types(form), form.row
    immediates = {argument.name: argument.type for argument in signature_of(row.name).arguments} | types
    arguments = [
        (f"%{name}", types[name])
        if name in types and name not in fields
        else (f"${fields.get(name, 0)}:{immediates[name]}", immediates[name])
        for name in row.operands
    ]
    if not row.has_op:
        return call(row.name.replace("_", "."), arguments, types["d"], "d")
    attributes = ""
    if row.kind in ("wmma", "swmmac"):
        arguments = [pair for name, pair in zip(row.operands, arguments) if name in types]
        attributes = (
            "{" + ", ".join(f"{name} = {value} : {immediates[name]}" for name, value in fields.items()) + "}"
        )
    values, written = (", ".join(column) for column in zip(*arguments))
    return f"%d = rocdl.{row.name} {values} {attributes} : ({written}) -> {types['d']}"


def run_registers(form, registers, fields, **options):
    types = operand_types(form)
    inputs = {name: (types[name], data) for name, data in registers.items()}
    return per_lane(
        instruction(form, fields), inputs, {"d": types["d"]}, chip=form.chip.name, wave=form.wave, **options
    )[0]


def multiply(form, a, b, c, fields=None, extras=None, **options):
    """D as [case, block, row, column]. `extras` gives (layout, matrices) for an index or for scales."""
    form = form.with_fields(fields or {})
    operands = {"a": (form.a, a), "b": (form.b, b), "c": (form.c, c), **(extras or {})}
    types = operand_types(form)
    registers = {
        name: to_registers(*pair, form.wave, size_of(types[name])) for name, pair in operands.items()
    }
    d = run_registers(form, registers, fields or {}, **options)
    d = np.ascontiguousarray(d[..., : form.d.items * form.d.width // 8])
    return from_registers(form.d, d, form.wave, dtype_of(form.row.d_type))
