"""The signature of a matrix instruction, from its row in the hardware table."""

from lanewise.dialects.rocdl.signature import Signature
from lanewise.hardware.chips import Feature
from lanewise.hardware.matrix import REGISTER_OPERANDS, MatrixInstruction

_FLAGS = ("signA", "signB", "clamp", "opsel", "reuseA", "reuseB")


def matrix_signature(row: MatrixInstruction) -> Signature:
    if row.kind in ("mfma", "smfmac"):
        overloaded = ("a", "b") if row.scale_block else ()
        inputs = [
            f"{name}:any{'*' if name in overloaded else ''}" if name in REGISTER_OPERANDS else f"{name}:i32!"
            for name in row.operands
        ]
        syntax = "$args attr-dict `:` functional-type($args, $res)"
        return Signature(_describe(row), " ".join(inputs), "any", syntax, row.needs, "convergent variadic")
    inputs = [_wmma_argument(row, name) for name in row.operands]
    syntax = "$* attr-dict `:` functional-type(operands, $res)"
    output = _type_word(row, row.d_type) + "*"
    return Signature(
        _describe(row), " ".join(inputs), output, syntax, row.needs, "convergent", newer=row.sparse
    )


def _wmma_argument(row: MatrixInstruction, name: str) -> str:
    if name not in REGISTER_OPERANDS:
        return f"#{name}:{'i1' if name in _FLAGS else 'i16' if name == 'modC' else 'i32'}=0"
    if name.startswith("scale"):
        return f"{name}:{'i64' if row.scale_block == 16 else 'i32'}"
    if name == "index":
        return "index:any*"
    own_type = {
        "a": True,
        "b": row.sparse or "f4" in row.b_type,
        "c": row.c_type != row.d_type and not row.sparse,
    }[name]
    return f"{name}:{_type_word(row, getattr(row, name + '_type'))}{'*' if own_type else ''}"


def _type_word(row: MatrixInstruction, element: str) -> str:
    if row.sparse and row.c_type != row.d_type:  # MLIR types its sums as D, and LLVM as C.
        return "floats"
    native = element in ("f16", "f32") or (element == "bf16" and row.needs is Feature.WMMA_WIDE_K)
    return f"{element}s" if native else "integers"


def _describe(row: MatrixInstruction) -> str:
    types = row.a_type if row.a_type == row.b_type else f"{row.a_type} by {row.b_type}"
    doc = f"D = A * B + C across a wave, for a {row.shape} product of {types} with a {row.d_type} result."
    if row.blocks > 1:
        doc += f" It does {row.blocks} such products at once."
    if row.sparse:
        doc += " A stores two of every four values along k, and `index` says which."
    if row.scale_block:
        doc += f" Each {row.scale_block} values of A and of B along k share a scale."
    if "mfma" in row.kind:
        doc += f" `args` are {', '.join(row.operands)}."
    return f"{doc} `lanewise layout CHIP {row.name}` shows which lane holds what."
