"""Runs a formula over each element of each lane, for the families whose instructions are one formula each."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.graph.nodes import Call, Node
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.helper_calls import call_helper
from lanewise.simulator.instructions.instruction import (
    Instruction,
    plain_shape,
)
from lanewise.simulator.meaning import Helper, Registers, narrow, widen

_ELEMENTS_AT_ONCE = 32


class Formula(NamedTuple):
    """`signature` has a letter for each operand and result, as in "fi>f".

    `f` is the op's one float type, which `compute` sees as f32 or f64; `b` is that type as its bits; `w` is
    i32; and `i` is any integer, signed.
    """

    signature: str
    compute: Callable[..., Val | tuple[Val, ...]]
    weight: int = 8

    def _check(self, i: Instruction) -> None:
        operands, results = self.signature.split(">")
        given = [plain_shape(shape) for shape in (*i.shapes, *i.results)]
        shapes = list(zip(operands + results, given))
        floats = {shape for letter, shape in shapes if letter in "fb"}
        integers = [(letter, shape) for letter, shape in shapes if letter in "wi"]
        if not (
            (len(operands), len(results)) == (len(i.operands), len(i.results))
            and len(floats) <= 1
            and all(shape.kind != "int" for shape in floats)
            and all(shape.kind == "int" and (letter == "i" or shape.bits == 32) for letter, shape in integers)
            and all(shape.count in (1, i.result.count) for shape in given)
        ):
            words = {"f": "float", "b": "float", "w": "i32", "i": "integer"}
            takes, gives = (", ".join(words[letter] for letter in side) for side in (operands, results))
            raise i.wrong_types(f"the type ({takes}) -> ({gives})")

    def run(self, b: Builder, i: Instruction, helper: Helper, shadow: Helper | None = None) -> Node:
        self._check(i)
        weight = self.weight * i.result.count
        return call_helper(b, i, Call(helper, shadow=shadow or Helper(_spread_by_element), weight=weight))

    def write(self, f: Function, r: Registers, *before: object) -> None:
        """`compute` gets `before`, and then the operands."""
        count = r.results[0].shape.count
        step = min(r.lanes, 1 << max(0, (_ELEMENTS_AT_ONCE // count).bit_length() - 1))
        with f.loop(r.lanes, step) as first:
            values = []
            for letter, slot in zip(self.signature, r.operands):
                value = slot.part(first, step).read().repeat(count // slot.shape.count)
                values.append(value.view(f"i{value.bits}") if letter == "b" else widen(value, slot.shape))
            results = self.compute(*before, *values)
            for slot, value in zip(r.results, results if isinstance(results, tuple) else [results]):
                signed = value.bits > 1
                value = narrow(value, slot.shape) if value.is_float else value.to(slot.shape.element, signed)
                slot.part(first, step).write(value)


def _spread_by_element(f: Function, r: Registers) -> None:
    count = r.results[0].shape.count
    with f.loop(r.lanes) as lane, f.loop(count) as index:
        tainted = f.const("i1", 0)
        for slot in r.shadows:
            size = slot.shape.element_size
            tainted |= (slot.at(lane) + index * (size * (slot.shape.count > 1))).load(f"i{8 * size}").any()
        for slot in r.results:
            size = slot.shape.element_size
            (slot.at(lane) + index * size).store(
                tainted.to(f"i{slot.shape.bits}", signed=True).to(f"i{8 * size}")
            )
