"""First guesses about each loop, which the lifter checks and mends."""

from __future__ import annotations

import re
from functools import cache

from lanewise.machine_code.decoder import EXEC, M0, SCC
from lanewise.simulator.frontends.isa.flow import CALLS, Stretch
from lanewise.simulator.frontends.isa.waits import Waits, result_field
from lanewise.simulator.frontends.isa.words import FILES

# Older chips' calls pass it in these registers. It is told from other buffers by its value, so that must stay known.
_SCRATCH_BUFFER = range(4)


class LoopGuess:
    def __init__(self) -> None:
        self.carried = {SCC}
        """The registers that differ from one round to the next."""
        self.finished: int | None = None
        """Where a compiler collects the lanes that have left, to take them out of EXEC."""


def guess_loops(stretches: dict[int, Stretch], waits: Waits) -> dict[int, LoopGuess]:
    """By header. A loop is taken to be all stretches from its header to the last that leads back there."""
    order = list(stretches)
    positions = {address: position for position, address in enumerate(order)}
    ends = {
        target: position
        for position, stretch in enumerate(stretches.values())
        for target in stretch.targets
        if positions[target] <= position
    }
    written = cache(lambda address: _written_by(stretches[address], waits))
    loops, in_inner_loops = {}, set[int]()
    for header in sorted(ends, key=lambda header: ends[header] - positions[header]):
        loops[header], members = LoopGuess(), order[positions[header] : ends[header] + 1]
        loops[header].carried.update(*map(written, members))
        for address in (each for each in members if each not in in_inner_loops):
            if (finished := _finished_lanes(stretches[address])) is not None:
                loops[header].finished = finished
                loops[header].carried.add(finished)
        in_inner_loops.update(members)
    return loops


def _finished_lanes(stretch: Stretch) -> int | None:
    if not stretch.instructions[-1].decoded.name.startswith("s_cbranch_exec"):
        return None
    for _, d in reversed(stretch.instructions):
        if re.fullmatch(r"s_and(n2|_not1)_b\d+", d.name) and all(
            operand.file == "s" for operand in d.operands.values()
        ):
            result, first, second = (operand.number for operand in d.operands.values())
            if result == first == EXEC:
                return second
    return None


def _written_by(stretch: Stretch, waits: Waits) -> set[int]:
    found, is_call = set[int](), stretch.instructions[-1].decoded.name in CALLS
    for address, d in stretch.instructions:
        if d.name.startswith("s_mov_b") and d.operands["dst"].number in _SCRATCH_BUFFER and is_call:
            continue
        found.update(waits.counts_written(address), [M0] if d.name.startswith("s_set_gpr_idx") else [])
        for each in filter(None, (d, d.partner)):
            results = result_field(each), "sdst", "vcc", "src0" if "swap" in each.name else ""
            for operand in filter(None, map(each.operands.get, results)):
                if operand.file in FILES and not each.name.startswith("s_cmpk"):
                    found.update(range(first := FILES[operand.file] + operand.number, first + operand.words))
    return found - {EXEC, EXEC + 1}
