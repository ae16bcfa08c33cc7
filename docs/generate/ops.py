"""The op reference, from the declarations."""

import inspect
from itertools import groupby

from lanewise.ir.dialect import find_dialect
from lanewise.ir.fields import Attr, OperandField, RegionField, ResultField

DIALECTS = "amdgpu rocdl gpu arith math vector memref scf cf func affine index ub llvm builtin".split()  # noqa: SIM905
HEAD = """\
# Op reference

Generated from the ops' declarations by `make docs`. Names and syntax are MLIR 22's, or MLIR 24's for
[the ops that are new since](mlir.md#mlir-23-and-24). Syntax is in MLIR's
assembly-format notation; fields have their Python names, with an attribute's name in text after it where that differs.
Ops that are declared alike share an entry.
"""


def describe(field):
    if isinstance(field, Attr):
        name = f"`{field.key}`" + (f" (`{field.name}`)" if field.name != field.key else "")
        usual = f"; by default `{field.kind.show(field.default)}`" if field.default else ""
        return name, "attribute" if field.required else "optional attribute", field.kind.summary + usual
    if not isinstance(field, (OperandField, ResultField)):
        return f"`{field.key}`", "region" if isinstance(field, RegionField) else "successor", ""
    noun = "operand" if isinstance(field, OperandField) else "result"
    allowed = "follows from the rest" if field.infer else str(field.constraint)
    sort = noun if field.single else f"optional {noun}" if field.optional else f"{noun}s"
    return f"`{field.key}`", sort, f"as `{field.like.key}`" if field.like else allowed


def form(op):
    """What two ops must have in common to share an entry."""
    text = f"```\n{' '.join(op.syntax.split())}\n```\n\n" if op.syntax and op.syntax != "attr-dict" else ""
    rows = [
        " | ".join(cell.replace("|", "\\|") for cell in describe(f)) for f in op.declaration.fields.values()
    ]
    table = "| Field | Is | Takes |\n|---|---|---|\n" + "".join(f"| {row} |\n" for row in rows)
    return text + (table.replace("<", "\\<") if rows else "")


def entry(ops, shared):
    docs = [inspect.cleandoc(op.__doc__) + (" New since MLIR 22." if op.newer else "") for op in ops]
    if len(ops) == 1:
        return f"### {ops[0].name}\n\n{docs[0]}\n\n{shared}"
    lines = [
        f"- {', '.join(f'`{op.name}`' for op, _ in alike)}: {' '.join(doc.split())}"
        for doc, alike in groupby(zip(ops, docs), key=lambda pair: pair[1])
    ]
    return f"### {ops[0].name} and others\n\n" + "\n".join(lines) + f"\n\n{shared}"


def render():
    parts = [HEAD, " · ".join(f"[{name}](#{name})" for name in DIALECTS)]
    for name in DIALECTS:
        groups = {}
        for op in find_dialect(name).all_ops():
            groups.setdefault((form(op), op.name * (name == "amdgpu")), []).append(op)
        parts += [f"## {name}", *(entry(ops, shared) for (shared, _), ops in groups.items())]
    return "\n\n".join(part.strip() for part in parts) + "\n"
