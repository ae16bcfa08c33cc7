"""The modes in which a kernel can ask for other than IEEE arithmetic.

With MODE.FP16_OVFL, which Triton sets, results too large for f16 or fp8 become the largest number. A kernel's
`denormal-fp-math` attributes can make subnormal operands and results count as zero.
"""

from __future__ import annotations

from lanewise.hardware.floats import FORMATS
from lanewise.simulator.graph.nodes import Node
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import (
    Instruction,
    Refusal,
    plain_shape,
)
from lanewise.simulator.instructions.registry import meaning
from lanewise.simulator.meaning import Shape

_FP16_OVFL = 1 | 23 << 6  # register 1 (MODE), from bit 23, one bit wide
_CAN_OVERFLOW = ("fadd", "fsub", "fmul", "fdiv", "fma", "fptrunc", "sitofp", "uitofp")


def flushed(b: Builder, value: Node, shape: Shape) -> Node:
    """Hardware that lacks bf16 arithmetic does it in f32."""
    if shape.kind == "int" or (32 if shape.kind == "bfloat" else shape.bits) not in b.flushed:
        return value
    return without_subnormals(b, value, shape)


def without_subnormals(b: Builder, value: Node, shape: Shape) -> Node:
    name = f"flush.{Shape(shape.kind, shape.bits)}"
    return value if value.computes == name else b.compute(name, Shape("int", shape.bits, shape.count), value)


def in_modes(b: Builder, i: Instruction, name: str, args: list[Node]) -> Node:
    """An elementwise operation, as the kernel's modes have it."""
    if not (b.flushed or b.saturates):
        return b.compute(name, i.shape(), *args, result=i.result)
    value = b.compute(name, i.shape(), *(flushed(b, arg, i.shape()) for arg in args), result=i.result)
    return flushed(b, _saturated(b, i, name, value), i.result)


@meaning("amdgcn.s.setreg")
def mode_change(b: Builder, i: Instruction) -> None:
    """Before the first branch, the setting holds for exactly the ops that are read after it."""
    if i.immediate(0) != _FP16_OVFL or b.block is not b.entry:
        raise Refusal("it models only MODE.FP16_OVFL, set before the kernel's first branch")
    b.saturates = bool(i.immediate(1) & 1)


def expect_default_overflow(b: Builder, i: Instruction) -> None:
    if b.saturates and any(plain_shape(shape).element == "half" for shape in i.results):
        raise Refusal("it has no model of its f16 result once the kernel has set MODE.FP16_OVFL")


def _saturated(b: Builder, i: Instruction, name: str, value: Node) -> Node:
    """An f16 infinity that comes of overflow steps back to the largest number. A true one stays."""
    if not b.saturates or name not in _CAN_OVERFLOW or i.result.element != "half":
        return value
    flags, bits = Shape("int", 1, i.result.count), i.result._replace(kind="int")

    def size_is(predicate: str, shape: Shape, number: Node, code: int | None = None) -> Node:
        format, integer = FORMATS[str(shape._replace(count=1))], shape._replace(kind="int")
        size = b.compute("and", integer, number, format.sign_bit - 1)
        return b.compare(predicate, integer, size, format.max_code + 1 if code is None else code)

    tests = [size_is("ult", i.shape(), operand) for operand in i.args if i.shape().kind != "int"]
    if name == "fdiv":
        tests.append(size_is("ne", i.shape(), i.args[1], 0))
    overflowed = size_is("eq", i.result, value)
    for test in tests:
        overflowed = b.compute("and", flags, overflowed, test)
    return b.compute("sub", bits, value, b.resize(overflowed, flags, 16))
