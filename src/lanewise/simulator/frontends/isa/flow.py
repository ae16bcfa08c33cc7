"""Finds the instructions of one function, in straight runs, and where each run can go next."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from lanewise.ir.cfg import postorder
from lanewise.machine_code.decoder import Decoded
from lanewise.simulator.graph.folding import signed

CALLS = ("s_swappc_b64", "s_swap_pc_i64", "s_call_b64", "s_call_i64")
INDIRECT_JUMPS = ("s_setpc_b64", "s_set_pc_i64", "s_swappc_b64", "s_swap_pc_i64")
READS_PC = ("s_getpc_b64", "s_get_pc_i64")
_LEAVES = re.compile(r"s_(c?branch|call|endpgm|trap|code_end|(set|swap|add)_?pc)|$")
_LOOK_BACK = 64


class Placed(NamedTuple):
    address: int
    decoded: Decoded

    @property
    def end(self) -> int:
        return self.address + self.decoded.size


class Stretch(NamedTuple):
    """A basic block. A conditional branch's target comes before the address that follows it."""

    instructions: list[Placed]
    targets: list[int]


def find_stretches(decode: Callable[[int], Decoded], entry: int) -> dict[int, Stretch]:
    """By address, in reverse postorder. A call leads to what follows it, and a jump to an unknown place nowhere."""
    found: dict[int, Placed] = {}
    targets: dict[int, list[int]] = {}
    starts, work = {entry}, [entry]
    while work:
        address, run = work.pop(), list[Placed]()
        while address not in found:
            found[address] = placed = Placed(address, decode(address))
            run.append(placed)
            if _LEAVES.match(placed.decoded.name):
                targets[address] = _targets(run)
                starts.update(targets[address])
                work += targets[address]
                break
            address = placed.end
        else:
            starts.add(address)
    return in_order({start: _stretch(start, found, starts, targets) for start in starts}, entry)


def _stretch(
    address: int, found: dict[int, Placed], starts: set[int], targets: dict[int, list[int]]
) -> Stretch:
    instructions = [found[address]]
    while (last := instructions[-1]).address not in targets and last.end not in starts:
        instructions.append(found[last.end])
    return Stretch(instructions, list(targets.get(last.address, [last.end])))


def _targets(run: list[Placed]) -> list[int]:
    last, name, operands = run[-1], run[-1].decoded.name, run[-1].decoded.operands
    if name in CALLS:
        return [last.end]
    if name in INDIRECT_JUMPS:
        return [target] if (target := _relative_target(run)) else []
    if name == "s_add_pc_i64" and operands["src0"].file in ("int", "literal", "literal64"):
        distance = operands["src0"]
        return [last.end + signed(distance.number % 2**64, 32 if distance.file == "literal" else 64)]
    if "simm16" not in operands or not re.match("s_c?branch", name):
        return []
    target = near_target(last)
    return [target, last.end] if name.startswith("s_cbranch") and target != last.end else [target]


def near_target(placed: Placed) -> int:
    return placed.end + 4 * signed(placed.decoded.operands["simm16"].number, 16)


def _relative_target(run: list[Placed]) -> int | None:
    """Where a jump goes if its registers were just made from the program counter and a literal."""
    register, distance = run[-1].decoded.operands["src0"].number, 0
    for placed in reversed(run[-_LOOK_BACK:-1]):
        name, operands = placed.decoded.name, placed.decoded.operands
        written = operands.get("dst")
        if not written or written.file != "s" or not 0 <= register - written.number < written.words:
            continue
        if name in READS_PC:
            return placed.end + distance
        if not name.startswith("s_add") or "src1" not in operands or operands["src1"].file == "s":
            return None
        distance += signed(operands["src1"].number % 2**32, 32)
    return None


def in_order(stretches: dict[int, Stretch], entry: int) -> dict[int, Stretch]:
    """Those that can be reached, in reverse postorder. Later ones are explored first, to stay near the code's order."""
    order = postorder([entry], lambda address: sorted(stretches[address].targets, reverse=True))
    return {address: stretches[address] for address in reversed(order)}
