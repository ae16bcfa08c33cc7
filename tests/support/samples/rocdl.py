"""A small kernel for each rocdl op, and for each choice of types or fields on which chips differ."""

import re
from functools import cache

from lanewise.dialects.rocdl import rocdl
from lanewise.dialects.rocdl.ops import exact_type, signature_of
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.lanes import DPP_CONTROLS
from lanewise.hardware.matrix import BY_NAME, REGISTER_OPERANDS
from lanewise.hardware.matrix_forms import form_of

# By the first pattern that fits an op's name: what to try for its open types and its fields.
CHOICES = {
    r"sin|cos|exp2?|log|rcp|rsq|sqrt|tanh|fmed3": [{"*": word} for word in ("f32", "f16", "bf16", "f64")],
    r"ballot": [{"*": "i32"}, {"*": "i64"}],
    r"update.dpp": [
        *({"dppCtrl": control.base + control.arguments[-1]} for control in DPP_CONTROLS.values()),
        *({"*": word} for word in ("f64", "v2f16", "i8")),
    ],
    r"readfirstlane|permlanex16": [{"*": word} for word in ("f32", "v2i64", "v4i8")],
    r".*atomic.f(add|max)": [{"*": word} for word in ("f32", "f64", "v2f16", "v2bf16", "f16")],
    r".*buffer.atomic.*": [{"*": word} for word in ("i32", "i64", "i16")],
    r".*buffer.(load|store)": [{"*": word} for word in ("i8", "v8f16", "v3f32", "v8i32", "v4i8")],
    r".*\.tr\d*\.b\d+": [{"*": word} for word in ("i32", "v2i32", "v3i32", "v4f16", "v8bf16")],
    r".*load(.async)?.lds|load(.async)?.to.lds": [{"*": "p1", "size": size} for size in (4, 8, 16)],
    r"make.buffer.rsrc": [{"base": "p1", "res": "p8"}, {"base": "p3", "res": "p8"}],
    r".*\.dim\..": [{"*": "i64"}],
    r".*": [{}],
}


def matrix_choices(name):
    found = []
    for chip in CHIPS.values():
        for form in filter(None, (form_of(name, chip, wave) for wave in chip.waves)):
            types = {of: form.operand_type(of) for of in form.row.operands if of in REGISTER_OPERANDS}
            types["res"] = form.operand_type("d")
            choice = {
                of: f"v{count}{element}" if count > 1 else element for of, (element, count) in types.items()
            }
            found += [choice] * (choice not in found)
    return found


def choices(name):
    if name in BY_NAME:
        return matrix_choices(name)
    return next(found for pattern, found in CHOICES.items() if re.fullmatch(pattern, name))


def kernel(name, choice, symbol="k"):
    """Operands are loaded by each lane and the result is stored, so that LLVM has to keep the op."""
    signature, types = signature_of(name), {}
    as_call = name not in rocdl.op_makers
    lines, operands, attributes = [], [], []
    for argument in (*signature.arguments, *filter(None, [signature.result])):
        stated = types.get(argument.type[1:]) if argument.type[0] == "=" else exact_type(argument.type)
        type = types[argument.name] = stated or exact_type(choice.get(argument.name, choice.get("*", "i32")))
        if argument.name == "res":
            break
        value = choice.get(argument.name, 0)
        if argument.is_attribute and not as_call:
            attributes.append(f"{argument.name} = {value} : {type}")
            continue
        operands.append(argument.name)
        made = f"llvm.mlir.constant({value} : {type}) : {type}"
        loaded = f"llvm.load volatile %own : !llvm.ptr<1> -> {type}"
        lines.append(f"%{argument.name} = {made if argument.constant else loaded}")
    result, inputs = types.get("res"), ", ".join(f"%{operand}" for operand in operands)
    call = f'"rocdl.{name}"({inputs}) {{{", ".join(attributes)}}}'
    if as_call:
        call = f'llvm.call_intrinsic "{BY_NAME[name][0].intrinsic}"({inputs})'
    call += f" : ({', '.join(str(types[operand]) for operand in operands)}) -> ({result or ''})"
    lines += [f"%res = {call}", f"llvm.store %res, %own : {result}, !llvm.ptr<1>"] if result else [call]
    body = "\n  ".join(lines)
    return f"""llvm.func @{symbol}(%memory: !llvm.ptr<1>) attributes {{rocdl.kernel}} {{
  %thread = rocdl.workitem.id.x : i32
  %own = llvm.getelementptr %memory[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, vector<32xi32>
  {body}
  llvm.return
}}
"""


@cache
def samples():
    """(op name, choice, text), with the matrix instructions that have no op as calls of their intrinsics."""
    pairs = [
        (name, choice) for name in dict.fromkeys([*rocdl.op_makers, *BY_NAME]) for choice in choices(name)
    ]
    return [(name, choice, kernel(name, choice, f"k{number}")) for number, (name, choice) in enumerate(pairs)]
