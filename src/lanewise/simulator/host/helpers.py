"""Wraps helpers as functions that kernels call with offsets into the frame."""

from __future__ import annotations

from typing import NamedTuple

from lanewise import cache
from lanewise.simulator.emitter import Function, Module, Val
from lanewise.simulator.graph.nodes import raw
from lanewise.simulator.meaning import Helper, Registers, Shape, Slot
from lanewise.simulator.state import Wave


class Routine(NamedTuple):
    """A helper for these shapes. After the frame and the site, its parameters are the offsets of its results,
    then for each operand an offset or a uniform value, then the offsets of the shadows of per-lane operands."""

    helper: Helper
    lanes: int
    results: tuple[Shape, ...]
    operands: tuple[Shape, ...]
    uniform: tuple[bool, ...]
    shadows: bool = False

    def symbol(self) -> str:
        build = self.helper.build
        return f"{build.__name__}.{cache.digest(repr((build.__module__, self.helper.static, self[1:])))[:24]}"

    def parameters(self) -> list[str]:
        operands = [raw(s.size).element if flag else "i32" for s, flag in zip(self.operands, self.uniform)]
        shadows = ["i32"] * self.uniform.count(False) if self.shadows else []
        return ["ptr", "i32", *["i32"] * len(self.results), *operands, *shadows]

    def write(self) -> str:
        f = Function(Module(), self.symbol(), self.parameters())
        frame, _, *rest = f.parameters
        parameters = iter(rest)

        def slot(shape: Shape, value: Val, uniform: bool = False) -> Slot:
            if not uniform:
                return Slot(frame + value.to("i64"), shape, self.lanes)
            (address := f.scratch(shape.size)).store(value)
            return Slot(address, shape, 1)

        results = [slot(shape, next(parameters)) for shape in self.results]
        kinds = list(zip(self.operands, self.uniform))
        operands = [slot(shape, next(parameters), uniform) for shape, uniform in kinds]
        shadows = [
            slot(shape, f.const(raw(shape.size).element, 0) if uniform else next(parameters), uniform)
            for shape, uniform in kinds * self.shadows
        ]
        self.helper.write(f, Registers(self.lanes, Wave(frame).exec, operands, results, shadows))
        f.finish()
        return str(f.module)
