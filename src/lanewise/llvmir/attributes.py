"""LLVM's attributes of functions and parameters, and what stands for each in MLIR."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from lanewise.dialects.llvm.attributes import MEMORY_ACCESSES, ConstantRange
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import is_llvm_type
from lanewise.ir.attributes import (
    ArrayAttr,
    Attribute,
    IntegerAttr,
    StringAttr,
    TypeAttr,
    quote,
    wrap_integer,
)
from lanewise.ir.core import Op
from lanewise.ir.kinds import BOOL, STRING, Kind
from lanewise.ir.types import IntegerType, Type
from lanewise.llvmir.spelling import spell_type

T = TypeVar("T")

# Each is `llvm.` and the same word in MLIR.
PARAMETER_FLAGS = frozenset(
    [
        "inreg",
        "nest",
        "noalias",
        "nofree",
        "nonnull",
        "noundef",
        "readnone",
        "readonly",
        "returned",
        "signext",
        "writeonly",
        "zeroext",
    ]
)
PARAMETER_NUMBERS = ("align", "dereferenceable", "dereferenceable_or_null")
PARAMETER_TYPES = ("byref", "byval", "sret")

FUNCTION_FLAGS = {
    "always_inline": "alwaysinline",
    "convergent": "convergent",
    "inline_hint": "inlinehint",
    "no_inline": "noinline",
    "no_unwind": "nounwind",
    "optimize_none": "optnone",
    "will_return": "willreturn",
}
# MLIR lists these under `passthrough`. Any other word there is a string attribute.
PASSTHROUGH_FLAGS = frozenset(
    [
        "cold",
        "hot",
        "minsize",
        "mustprogress",
        "nobuiltin",
        "nocallback",
        "noduplicate",
        "nofree",
        "nomerge",
        "norecurse",
        "noreturn",
        "nosync",
        "optsize",
        "speculatable",
        "strictfp",
    ]
)
FLAT_WORK_GROUP_SIZE, UNIFORM_WORK_GROUP_SIZE = "amdgpu-flat-work-group-size", "uniform-work-group-size"
DEFAULT_THREADS = 256
_KERNEL_DEFAULTS = {FLAT_WORK_GROUP_SIZE: f"1,{DEFAULT_THREADS}", UNIFORM_WORK_GROUP_SIZE: "true"}
_INTEGER = Kind[int]("an integer", IntegerAttr)
# The string attribute that each sets, and its text. Where two set the same, the later wins.
_FUNCTION_STRINGS: dict[str, tuple[Kind, str, str]] = {
    "target_cpu": (STRING, "target-cpu", "{}"),
    "denormal_fp_math": (STRING, "denormal-fp-math", "{}"),
    "denormal_fp_math_f32": (STRING, "denormal-fp-math-f32", "{}"),
    "fp_contract": (STRING, "fp-contract", "{}"),
    "no_infs_fp_math": (BOOL, "no-infs-fp-math", "{}"),
    "no_nans_fp_math": (BOOL, "no-nans-fp-math", "{}"),
    "no_signed_zeros_fp_math": (BOOL, "no-signed-zeros-fp-math", "{}"),
    "rocdl.flat_work_group_size": (STRING, FLAT_WORK_GROUP_SIZE, "{}"),
    "rocdl.max_flat_work_group_size": (_INTEGER, FLAT_WORK_GROUP_SIZE, "1,{}"),
    "rocdl.uniform_work_group_size": (BOOL, UNIFORM_WORK_GROUP_SIZE, "{}"),
    "rocdl.unsafe_fp_atomics": (BOOL, "amdgpu-unsafe-fp-atomics", "{}"),
    "rocdl.waves_per_eu": (_INTEGER, "amdgpu-waves-per-eu", "{}"),
}
_MEMORY_KINDS = {"argMem": "argmem", "inaccessibleMem": "inaccessiblemem"}


def attribute_of(op: Op, name: str, kind: Kind[T]) -> T | None:
    return checked_attribute(op, name, kind) if name in op.attrs else None


def checked_attribute(op: Op, name: str, kind: Kind[T]) -> T:
    """The value of an attribute that no declaration has checked."""
    if not kind.accepts(attribute := op.attrs[name]):
        raise op.error(f"needs '{name}' to be {kind.summary}, but it is {attribute.text:.100}")
    return kind.unwrap(attribute)


def spell_range(range: ConstantRange, type: Type) -> str:
    """With a space after it. LLVM takes neither the empty nor the full range, which say nothing."""
    lower, upper = (wrap_integer(bound, type.element) for bound in (range.lower, range.upper))
    return "" if lower == upper else f"range({type.element} {lower}, {upper}) "


def spell_parameter_attributes(op: Op, attrs: Mapping[str, Attribute], type: Type) -> str:
    """Each with a space after it. Those that are not LLVM's are left out."""
    text = ""
    for name, attribute in attrs.items():
        word = name.removeprefix("llvm.") if name.startswith("llvm.") else ""
        if word in PARAMETER_FLAGS:
            text += f"{word} "
        elif word == "nocapture":
            text += "captures(none) "
        elif word in PARAMETER_NUMBERS and isinstance(attribute, IntegerAttr):
            text += f"align {attribute.value} " if word == "align" else f"{word}({attribute.value}) "
        elif word in PARAMETER_TYPES and isinstance(attribute, TypeAttr) and is_llvm_type(attribute.value):
            text += f"{word}({spell_type(attribute.value)}) "
        elif (
            word == "range" and isinstance(attribute, ConstantRange) and isinstance(type.element, IntegerType)
        ):
            text += spell_range(attribute, type)
        elif word in (*PARAMETER_NUMBERS, *PARAMETER_TYPES, "range"):
            raise op.error(f"cannot give {name} = {attribute.text:.100} to a parameter of type {type}")
    return text


def spell_function_attributes(function: Func) -> str:
    """What goes in the function's attribute group, in LLVM's order."""
    flags = {word for name, word in FUNCTION_FLAGS.items() if name in function.attrs}
    strings = dict(_KERNEL_DEFAULTS) if "rocdl.kernel" in function.attrs else {}
    for key, value in _passthrough(function):
        if key in PASSTHROUGH_FLAGS or key in FUNCTION_FLAGS.values():
            flags.add(key)
        else:
            strings[key] = value
    for name, (kind, key, template) in _FUNCTION_STRINGS.items():
        if name in function.attrs:
            value = checked_attribute(function, name, kind)
            strings[key] = template.format(str(value).lower() if kind is BOOL else value)
    if function.target_features:
        strings["target-features"] = ",".join(function.target_features.features)
    pairs = [quote(key) + (value and f"={quote(value)}") for key, value in sorted(strings.items())]
    return " ".join([*sorted(flags), *_memory_effects(function), *pairs])


def _passthrough(function: Func) -> list[tuple[str, str]]:
    pairs = []
    for entry in function.passthrough or ():
        parts = entry.value if isinstance(entry, ArrayAttr) else (entry, StringAttr(""))
        if len(parts) != 2 or not all(map(STRING.accepts, parts)):
            raise function.error(
                f"needs strings, or pairs of strings, in 'passthrough', but has {entry.text:.100}"
            )
        pairs.append((parts[0].value, parts[1].value))
    return pairs


def _memory_effects(function: Func) -> list[str]:
    if not function.memory_effects:
        return []
    effects = function.memory_effects.value
    if any(effects.get(kind) not in MEMORY_ACCESSES for kind in ("other", *_MEMORY_KINDS)):
        raise function.error("needs 'memory_effects' to give the access to other, argMem and inaccessibleMem")
    special = [
        f"{word}: {effects[kind]}"
        for kind, word in _MEMORY_KINDS.items()
        if effects[kind] != effects["other"]
    ]
    return [f"memory({', '.join([str(effects['other']), *special])})"]
