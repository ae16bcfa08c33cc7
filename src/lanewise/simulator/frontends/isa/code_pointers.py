"""Follows the addresses that a function makes from the program counter, to see where its calls go."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from lanewise.machine_code.decoder import Operand
from lanewise.simulator.frontends.isa.flow import INDIRECT_JUMPS, READS_PC, Placed, Stretch, near_target
from lanewise.simulator.graph.folding import signed

Values: TypeAlias = frozenset[int | None]  # addresses, and None for anything else
_Home: TypeAlias = int | tuple[int, int]  # a scalar register, or the register and lane that it is spilled to
_UNKNOWN: Values = frozenset([None])


class CodePointers:
    """Only an address's low word is followed. `pointers` has those in the object's data, by their places."""

    def __init__(self, stretches: dict[int, Stretch], pointers: Mapping[int, int]) -> None:
        self.pointers = pointers
        self.destinations: dict[int, Values] = {}
        """For each call or jump through a register, by its address."""
        self.escaped: set[int | None] = set()
        """What the function may pass on or store."""
        self._counters = {
            placed.end
            for each in stretches.values()
            for placed in each.instructions
            if placed.decoded.name in READS_PC
        }
        entering: dict[int, dict[_Home, Values]] = {next(iter(stretches)): {}}
        changed = set(entering)
        while changed:
            for address in (address for address in stretches if address in changed):
                changed.remove(address)
                held = dict(entering[address])
                for placed in stretches[address].instructions:
                    self._follow(placed, held)
                for target in stretches[address].targets:
                    before = entering.get(target)
                    entering[target] = held if before is None else _either(before, held)
                    if entering[target] != before:
                        changed.add(target)

    def _follow(self, placed: Placed, held: dict[_Home, Values]) -> None:
        name, operands = placed.decoded.name, placed.decoded.operands

        def read(field: str, word: int = 0) -> Values:
            return (
                held.get(operands[field].number + word, _UNKNOWN) if operands[field].file == "s" else _UNKNOWN
            )

        homes: list[_Home] = [*_registers(operands.get("dst")), *_registers(operands.get("sdst"))]
        values: list[Values] = []
        if name in READS_PC:
            values = [frozenset([placed.end])]
        elif name.startswith("s_call"):
            self.destinations[placed.address] = frozenset([near_target(placed)])
        elif name in INDIRECT_JUMPS:
            self.destinations[placed.address] = read("src0")
        elif name in ("s_mov_b32", "s_mov_b64"):
            values = [read("src0", word) for word in range(len(homes))]
        elif name.startswith("s_add") and "src1" in operands and operands["src1"].file != "s":
            distance = signed(operands["src1"].number % 2**32, 32)
            values = [
                frozenset(at + distance if at and at in self._counters else None for at in read("src0"))
            ]
        elif name.startswith("s_load") and "soffset" not in operands:
            offset = placed.decoded.modifiers["offset"]
            values = [frozenset(at and self.pointers.get(at + offset) for at in read("base"))]
        elif name == "v_writelane_b32" and operands["src1"].file == "int":
            homes, values = [(operands["dst"].number, operands["src1"].number)], [read("src0")]
        elif name == "v_readlane_b32" and operands["src1"].file == "int":
            values = [held.get((operands["src0"].number, operands["src1"].number), _UNKNOWN)]
        elif held:
            for each in filter(None, (placed.decoded, placed.decoded.partner)):
                sources = (
                    _registers(operand) for field, operand in each.operands.items() if field.startswith("src")
                )
                self.escaped.update(*(held.get(register, ()) for source in sources for register in source))
        for home in homes:
            held.pop(home, None)
        held.update((home, value) for home, value in zip(homes, values) if value != _UNKNOWN)


def _registers(operand: Operand | None) -> range:
    return (
        range(operand.number, operand.number + operand.words) if operand and operand.file == "s" else range(0)
    )


def _either(a: dict[_Home, Values], b: dict[_Home, Values]) -> dict[_Home, Values]:
    return {home: a.get(home, _UNKNOWN) | b.get(home, _UNKNOWN) for home in a.keys() | b.keys()}
