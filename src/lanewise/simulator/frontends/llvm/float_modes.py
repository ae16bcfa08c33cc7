"""The modes in which a kernel can ask for other than IEEE arithmetic.

With MODE.FP16_OVFL, which Triton sets, results too large for f16 or fp8 become the largest number. A kernel's
`denormal-fp-math` attributes can make subnormal operands and results count as zero.
"""

from __future__ import annotations

from lanewise.hardware.floats import FORMATS
from lanewise.ir.core import Op
from lanewise.passes.transform.isolate_device_code import passed_through
from lanewise.simulator.frontends.llvm.builder import Builder, Instruction, Refusal, rule
from lanewise.simulator.graph.nodes import Node
from lanewise.simulator.meaning import Shape

_FP16_OVFL = 1 | 23 << 6  # register 1 (MODE), from bit 23, one bit wide
_CAN_OVERFLOW = ("fadd", "fsub", "fmul", "fdiv", "fma", "fmuladd", "fptrunc", "sitofp", "uitofp")


def flushed_widths(kernel: Op) -> set[int]:
    def mode(name: str) -> str | None:
        return getattr(kernel.attrs.get(name.replace("-", "_")), "value", None) or passed_through(
            kernel, name
        )

    others = mode("denormal-fp-math") or "ieee"
    single = mode("denormal-fp-math-f32") or others
    modes = {16: others, 32: single, 64: others}
    return {bits for bits, words in modes.items() if set(words.split(",")) == {"preserve-sign"}}


def flushed(b: Builder, value: Node, shape: Shape) -> Node:
    """Hardware that lacks bf16 arithmetic does it in f32."""
    if shape.kind == "int" or (32 if shape.kind == "bfloat" else shape.bits) not in b.flushed:
        return value
    format, bits = FORMATS[str(shape._replace(count=1))], shape._replace(kind="int")
    size = b.compute("and", bits, value, format.sign_bit - 1)
    is_tiny = b.compare("ult", bits, size, 1 << format.mantissa_bits)
    return b.compute("select", bits, is_tiny, b.compute("xor", bits, value, size), value)


def in_modes(b: Builder, i: Instruction, name: str, args: list[Node]) -> Node:
    """An elementwise operation, as the kernel's modes have it."""
    value = b.compute(name, i.shape(), *(flushed(b, arg, i.shape()) for arg in args), result=i.result)
    return flushed(b, _saturated(b, i, value), i.result)


@rule("amdgcn.s.setreg")
def read_mode_change(b: Builder, i: Instruction) -> None:
    """Before the first branch, the setting holds for exactly the ops that are read after it."""
    if i.constant(0) != _FP16_OVFL or b.block is not b.entry:
        raise Refusal("it models only MODE.FP16_OVFL, set before the kernel's first branch")
    b.saturates = bool(i.constant(1) & 1)


def _saturated(b: Builder, i: Instruction, value: Node) -> Node:
    """An f16 infinity that comes of overflow steps back to the largest number. A true one stays."""
    if not b.saturates or i.name not in _CAN_OVERFLOW or i.result.element != "half":
        return value
    flags, bits = Shape("int", 1, i.result.count), i.result._replace(kind="int")

    def size_is(predicate: str, shape: Shape, number: Node, code: int | None = None) -> Node:
        format, integer = FORMATS[str(shape._replace(count=1))], shape._replace(kind="int")
        size = b.compute("and", integer, number, format.sign_bit - 1)
        return b.compare(predicate, integer, size, format.max_code + 1 if code is None else code)

    tests = [size_is("ult", i.shape(), operand) for operand in i.args if i.shape().kind != "int"]
    if i.name == "fdiv":
        tests.append(size_is("ne", i.shape(), i.args[1], 0))
    overflowed = size_is("eq", i.result, value)
    for test in tests:
        overflowed = b.compute("and", flags, overflowed, test)
    return b.compute("sub", bits, value, b.resize(overflowed, flags, 16))
