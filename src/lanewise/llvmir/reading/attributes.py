"""Reads the attributes of parameters and functions."""

from __future__ import annotations

from lanewise.dialects.llvm.attributes import CALLING_CONVENTION, DENORMAL_MODES, ConstantRange
from lanewise.ir.attributes import (
    FALSE,
    TRUE,
    UNIT,
    ArrayAttr,
    Attribute,
    StringAttr,
    TypeAttr,
    dictionary,
    integer,
)
from lanewise.ir.types import IntegerType
from lanewise.llvmir.attributes import (
    FLAT_WORK_GROUP_SIZE,
    FUNCTION_FLAGS,
    PARAMETER_FLAGS,
    PARAMETER_NUMBERS,
    PARAMETER_TYPES,
    PASSTHROUGH_FLAGS,
    UNIFORM_WORK_GROUP_SIZE,
)
from lanewise.llvmir.instructions import spell_convention
from lanewise.llvmir.reading.cursor import Cursor

CONVENTIONS = {spell_convention(keyword).strip() or keyword: keyword for keyword in CALLING_CONVENTION.cases}
# These only promise something, so the program means the same without them.
_DROPPED_FROM_PARAMETERS = frozenset(
    [
        "allocalign",
        "allocptr",
        "captures",
        "dead_on_return",
        "dead_on_unwind",
        "elementtype",
        "immarg",
        "initializes",
        "nocapture",
        "noext",
        "nofpclass",
        "nofreeobj",
        "writable",
    ]
)
_FLAG_NAMES = {word: name for name, word in FUNCTION_FLAGS.items()}
_INLINE_FUNCTION_WORDS = frozenset(
    [
        *_FLAG_NAMES,
        *PASSTHROUGH_FLAGS,
        "memory",
        "uwtable",
        "nocreateundeforpoison",
        "flatten",
        "noipa",
        "nooutline",
    ]
)
# LLVM 23 has one attribute for both of LLVM 22's strings.
_DENORMAL_KEYS = {"": "denormal-fp-math", "float:": "denormal-fp-math-f32"}
_LLVM_DEFAULT_WORK_GROUP_SIZE = "1,1024"


def read_parameter_attributes(cursor: Cursor) -> dict[str, Attribute]:
    attrs: dict[str, Attribute] = {}
    while True:
        word = cursor.peek()
        if word in PARAMETER_FLAGS:
            attrs[f"llvm.{cursor.take()}"] = UNIT
        elif word in PARAMETER_NUMBERS or word in PARAMETER_TYPES or word == "range":
            cursor.take()
            bracketed = cursor.accept("(")
            attrs[f"llvm.{word}"] = _parameter_value(cursor, word)
            if bracketed:
                cursor.expect(")")
        elif word in _DROPPED_FROM_PARAMETERS:
            _skip_attribute(cursor)
        elif word.startswith('"') and not word.endswith(":"):
            cursor.take()
            if cursor.accept("="):
                cursor.string()
        else:
            return attrs


def _parameter_value(cursor: Cursor, word: str) -> Attribute:
    if word == "align":
        return integer(cursor.alignment())
    if word in PARAMETER_NUMBERS:
        return integer(cursor.bounded((1 << 63) - 1, "a number of bytes", least=1))
    type = cursor.type()
    if word in PARAMETER_TYPES:
        return TypeAttr(type)
    if not isinstance(type, IntegerType):
        raise cursor.error("a range is of an integer type", cursor.position - 1)
    lower = integer(cursor.integer(), type)
    cursor.expect(",")
    return ConstantRange(type.bits, lower.value, integer(cursor.integer(), type).value)


def _skip_attribute(cursor: Cursor) -> None:
    cursor.keyword()
    if cursor.peek() == "(":
        cursor.skip()
    elif cursor.accept("="):
        cursor.integer()


def parameter_lists(
    arguments: list[dict[str, Attribute]], results: list[dict[str, Attribute]]
) -> dict[str, Attribute]:
    lists = {"arg_attrs": arguments, "res_attrs": results}
    return {name: ArrayAttr(tuple(map(dictionary, each))) for name, each in lists.items() if any(each)}


def read_function_attributes(cursor: Cursor, in_group: bool = False) -> dict[str, str | None]:
    """Those written here or in the groups named here. A keyword has None for its value."""
    found: dict[str, str | None] = {}
    while True:
        token = cursor.peek()
        if token[:1] == "#" and token[1:].isdigit() and not in_group:
            if token not in cursor.attribute_groups:
                with cursor.at(cursor.definition(cursor.position)):
                    cursor.attribute_groups[token] = read_group(cursor)
            found |= cursor.attribute_groups[cursor.take()]
        elif token.startswith('"') and not token.endswith(":"):
            key = cursor.string()
            found[key] = cursor.string() if cursor.accept("=") else ""
        elif cursor.accept("denormal_fpenv"):
            found |= cursor.list_in("()", lambda: _denormal_modes(cursor))
        elif token in _INLINE_FUNCTION_WORDS or (in_group and cursor.at_keyword()):
            _skip_attribute(cursor)
            found[token] = None
        else:
            return found


def _denormal_modes(cursor: Cursor) -> tuple[str, str]:
    """The modes of results and of inputs, as LLVM 22's key and value."""
    key = _DENORMAL_KEYS[cursor.take() if cursor.peek() == "float:" else ""]
    results = cursor.one_of(DENORMAL_MODES, "a mode for subnormals")
    inputs = cursor.one_of(DENORMAL_MODES, "a mode for subnormals") if cursor.accept("|") else results
    return key, f"{DENORMAL_MODES[results]},{DENORMAL_MODES[inputs]}"


def read_group(cursor: Cursor) -> dict[str, str | None]:
    cursor.expect("{")
    found = read_function_attributes(cursor, in_group=True)
    cursor.expect("}")
    return found


def function_attributes(found: dict[str, str | None], kernel: bool) -> dict[str, Attribute]:
    """The same as attributes of an llvm.func. Keywords that LLVM can infer are dropped."""
    attrs: dict[str, Attribute] = {}
    if kernel:  # LLVM's defaults are spelt out, since those of rocdl.kernel are different.
        sizes = found.pop(FLAT_WORK_GROUP_SIZE, None) or _LLVM_DEFAULT_WORK_GROUP_SIZE
        uniform = found.pop(UNIFORM_WORK_GROUP_SIZE, "false") != "false"
        attrs = {"rocdl.kernel": UNIT, "rocdl.flat_work_group_size": StringAttr(sizes)}
        attrs["rocdl.uniform_work_group_size"] = TRUE if uniform else FALSE
    passthrough: list[Attribute] = []
    for key, value in found.items():
        if key in _FLAG_NAMES:
            attrs[_FLAG_NAMES[key]] = UNIT
        elif key == "target-cpu" and value:
            attrs["target_cpu"] = StringAttr(value)
        elif value is not None or key in PASSTHROUGH_FLAGS:
            passthrough.append(ArrayAttr((StringAttr(key), StringAttr(value))) if value else StringAttr(key))
    return attrs | ({"passthrough": ArrayAttr(tuple(passthrough))} if passthrough else {})
