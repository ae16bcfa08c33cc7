"""Runs a formula over each element of each lane, for the families whose instructions are one formula each."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.instructions.uses import wrong_types
from lanewise.simulator.meaning import Helper, Meaning, Registers, Use, narrow, widen

_ELEMENTS_AT_ONCE = 32


class Formula(NamedTuple):
    """`signature` has a letter for each operand and result, as in "fi>f".

    `f` is the op's one float type, which `compute` sees as f32 or f64; `b` is that type as its bits; `w` is
    i32; and `i` is any integer, signed.
    """

    signature: str
    compute: Callable[..., Val | tuple[Val, ...]]

    def check(self, use: Use) -> None:
        operands, results = self.signature.split(">")
        shapes = list(zip(operands + results, use.operands + use.results))
        floats = {shape for letter, shape in shapes if letter in "fb"}
        integers = [(letter, shape) for letter, shape in shapes if letter in "wi"]
        if not (
            (len(operands), len(results)) == (len(use.operands), len(use.results))
            and len(floats) <= 1
            and all(shape.kind != "int" for shape in floats)
            and all(shape.kind == "int" and (letter == "i" or shape.bits == 32) for letter, shape in integers)
            and all(shape.count in (1, use.results[0].count) for shape in use.operands)
        ):
            words = {"f": "float", "b": "float", "w": "i32", "i": "integer"}
            takes, gives = (", ".join(words[letter] for letter in side) for side in (operands, results))
            raise wrong_types(use, f"the type ({takes}) -> ({gives})")

    def meaning(self, helper: Helper, use: Use) -> Meaning:
        self.check(use)
        return Meaning(helper, shadow=Helper(_spread_by_element))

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
