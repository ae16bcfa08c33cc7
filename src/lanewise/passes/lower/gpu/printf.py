"""`gpu.printf`, as calls to the library of either runtime."""

from __future__ import annotations

from functools import partial

from lanewise.dialects.builtin import f64
from lanewise.dialects.cf import ONLY_SIMULATED
from lanewise.dialects.gpu.threads import Printf
from lanewise.dialects.llvm.layout import CONSTANT
from lanewise.dialects.llvm.types import FuncType, PointerType, ptr
from lanewise.ir.attributes import StringAttr
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import FloatType, i32, i64
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import is_small_float

hip_rules, opencl_rules = RuleSet(), RuleSet()

_FORMAT_PREFIX = "printfFormat_"
_ARGUMENTS_PER_CALL = 7
_BEGIN, _APPEND_ARGUMENTS, _APPEND_STRING = (
    f"__ockl_printf_{step}" for step in ("begin", "append_args", "append_string_n")
)


def _as_word(op: Op, b: LlvmRewriter, argument: Value) -> Value:
    value = b.lowered(argument)
    if is_small_float(argument.type) or value.type.bits > 64:
        raise op.error(f"cannot print {argument.type}", help="convert it to f32 or i64 first")
    if isinstance(value.type, FloatType):
        return b.bitcast(value if value.type is f64 else b.llvm.fpext(value, type=f64), i64)
    return b.resize(value, i64)


@hip_rules.rule
def lower_for_hip(op: Printf, b: LlvmRewriter) -> tuple[()]:
    declare = partial(b.declare_function, at_start=True)
    is_last_words = (
        ONLY_SIMULATED in op.attrs
    )  # The simulator puts standard error into the trap that follows.
    begin = "__ockl_fprintf_stderr_begin" if is_last_words else _BEGIN
    declare(begin, FuncType(() if is_last_words else (i64,), (i64,)))
    if op.args:
        declare(_APPEND_ARGUMENTS, FuncType((i64, i32, *[i64] * _ARGUMENTS_PER_CALL, i32), (i64,)))
    declare(_APPEND_STRING, FuncType((i64, ptr, i64, i32), (i64,)))
    zero = b.i64(0)
    message = b.call_for(begin, i64) if is_last_words else b.call_for(begin, i64, zero)
    text = b.string_constant(_FORMAT_PREFIX, op.format)
    length, last, not_last = b.i64(len(StringAttr(op.format).data) + 1), b.i32(1), b.i32(0)
    message = b.call_for(_APPEND_STRING, i64, message, text, length, not_last if op.args else last)
    arguments = op.args
    for start in range(0, len(arguments), _ARGUMENTS_PER_CALL):
        group = arguments[start : start + _ARGUMENTS_PER_CALL]
        count = b.i32(len(group))
        words = [_as_word(op, b, each) for each in group] + [zero] * (_ARGUMENTS_PER_CALL - len(group))
        ends = start + len(group) == len(arguments)
        message = b.call_for(_APPEND_ARGUMENTS, i64, message, count, *words, last if ends else not_last)
    return ()


@opencl_rules.rule
def lower_for_opencl(op: Printf, b: LlvmRewriter) -> tuple[()]:
    type = FuncType((PointerType(CONSTANT),), (i32,), True)
    b.declare_function("printf", type, at_start=True)
    text = b.string_constant(_FORMAT_PREFIX, op.format, CONSTANT)
    b.llvm.call([text, *b.all_lowered(op.args)], callee="printf", var_callee_type=type, types=[i32])
    return ()
