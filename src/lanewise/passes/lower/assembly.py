"""Replaces inline assembly that only waits, meets at a barrier or idles by the intrinsics for the same.

llvmlite has no assembler for AMD GPUs, but it takes an empty text. One stays on either side, with the
operands and clobbers, so that LLVM moves no more across the instructions than it could across the assembly.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from lanewise.dialects.llvm.calls import CallIntrinsic, InlineAsm
from lanewise.hardware.chips import Chip
from lanewise.hardware.counters import encode_waitcnt, waitcnt_layout
from lanewise.ir.attributes import IntegerAttr, integer
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op
from lanewise.ir.types import i16

# Builds what one instruction stands for, from the chip and the text of its operands. False if it cannot.
Instruction = Callable[[Builder, Chip, str], object]

_NUMBER = r"-?(?:0x[0-9a-f]{1,4}|0|[1-9][0-9]{0,4})"
_COUNTER = re.compile(rf"(vm|exp|lgkm)cnt\s*\(\s*({_NUMBER})\s*\)[\s,&]*")
_COMMENT = re.compile(r";.*|//.*|/\*(?s:.*?)\*/")
_OPERAND = re.compile(r"\$(\d{1,4})|\$\{(\d{1,4})(?::c)?\}")


def _with_number(build: Callable[[Builder, Chip, int], object], lead: str = "") -> Instruction:
    def instruction(b: Builder, chip: Chip, operands: str) -> object:
        found = re.fullmatch(rf"{lead}({_NUMBER})", operands)
        return found and -(1 << 15) <= (number := int(found[1], 0)) < 1 << 16 and build(b, chip, number)

    return instruction


def _op(name: str, field: str) -> Instruction:
    return _with_number(lambda b, _, number: b.op(f"rocdl.{name}", **{field: number}))


def _split_wait(*counters: str) -> Instruction:
    """The last counter has the lowest byte."""

    def wait(b: Builder, _: Chip, number: int) -> bool:
        for position, counter in enumerate(reversed(counters)):
            count = number >> 8 * position & 0x3F if len(counters) > 1 else number
            if counter in ("km", "sample", "bvh"):
                operand = b.llvm.mlir_constant(value=integer(count, i16), type=i16)
                b.create(CallIntrinsic, [operand], types=[], intrin=f"llvm.amdgcn.s.wait.{counter}cnt")
            else:
                b.op(f"rocdl.s.wait.{counter}cnt", count=count)
        return True

    return _with_number(wait)


def _packed_wait(b: Builder, chip: Chip, counts: dict[str, int]) -> object:
    fits = all(0 <= count < 1 << len(waitcnt_layout(chip)[counter]) for counter, count in counts.items())
    return fits and b.rocdl.s_waitcnt(bitfield=encode_waitcnt(chip, counts))


def _waitcnt(b: Builder, chip: Chip, operands: str) -> object:
    if not operands or _COUNTER.sub("", operands):
        return _op("s.waitcnt", "bitfield")(b, chip, operands)
    return _packed_wait(b, chip, {counter: int(count, 0) for counter, count in _COUNTER.findall(operands)})


def _one_counter(counter: str) -> Instruction:
    return _with_number(lambda b, chip, count: _packed_wait(b, chip, {counter: count}), lead=r"null\s*,\s*")


def _idle(b: Builder, _: Chip, operands: str) -> object:
    return b.rocdl.s_nop(count=0)


_SPLIT_WAITS = "load store ds exp km sample bvh async tensor load_ds store_ds"
_INSTRUCTIONS: dict[str, Instruction] = {
    "s_waitcnt": _waitcnt,
    **{f"s_waitcnt_{counter}cnt": _one_counter(counter) for counter in ("vm", "exp", "lgkm")},
    **{
        f"s_wait_{each.replace('_', 'cnt_')}cnt": _split_wait(*each.split("_"))
        for each in _SPLIT_WAITS.split()
    },
    "s_barrier": lambda b, _, operands: not operands and b.rocdl.s_barrier(),
    "s_barrier_signal": _op("s.barrier.signal", "id"),
    "s_barrier_wait": _op("s.barrier.wait", "id"),
    "s_nop": _op("s.nop", "count"),
    "s_sleep": _op("s.sleep", "count"),
    "s_setprio": _op("s.setprio", "priority"),
    # These wait for the ALUs, which LLVM does itself wherever its own instructions need it.
    **dict.fromkeys(("v_nop", "s_waitcnt_depctr", "s_wait_alu", "s_delay_alu"), _idle),
}
# No intrinsic waits for stores alone. A release does that and more, so the simulator must not take it for one.
_ONLY_COMPILED: dict[str, Instruction] = {
    "s_waitcnt_vscnt": _with_number(
        lambda b, *_: b.llvm.fence(ordering="release", syncscope="agent"), lead=r"null\s*,\s*"
    )
}


def replace_simple_assembly(module: Op, chip: Chip, for_simulator: bool = False) -> None:
    """Any other assembly is left as it is. Then an assembler gets all of it, as LLVM cannot see what it awaits."""
    known = _INSTRUCTIONS if for_simulator else _INSTRUCTIONS | _ONLY_COMPILED
    statements = [op for op in module.walk() if isinstance(op, InlineAsm) and op.asm_string]
    replacements = {op: block.ops for op in statements if (block := _instructions(op, chip, known))}
    if len(replacements) < len(statements) and not for_simulator:
        return
    for parent in filter(None, {op.parent for op in replacements}):
        ops, parent.ops = parent.ops, []
        for op in ops:
            if isinstance(op, InlineAsm) and op in replacements:
                op.asm_string = ""
                for new in replacements[op]:
                    parent.append(new)
            parent.append(op)


def _instructions(op: InlineAsm, chip: Chip, known: dict[str, Instruction]) -> Block | None:
    b = Builder(location=op.location)
    text = _OPERAND.sub(
        lambda found: _constant(op, int(found[1] or found[2])), _COMMENT.sub("", op.asm_string)
    )
    lines = [[*line.split(None, 1), ""] for line in text.lower().splitlines() if line.strip()]
    if lines:
        b.llvm.inline_asm([], asm_string="", constraints="~{memory}", has_side_effects=True)
    understood = all(name in known and known[name](b, chip, operands.strip()) for name, operands, *_ in lines)
    return b.block if understood else None


def _constant(op: InlineAsm, number: int) -> str:
    """The results are numbered before the operands."""
    position = number - sum(each.startswith("=") and "*" not in each for each in op.constraints.split(","))
    value = op.operands[position].constant if 0 <= position < len(op.operands) else None
    return str(value.value) if isinstance(value, IntegerAttr) else "?"
