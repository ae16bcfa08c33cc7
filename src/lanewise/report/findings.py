"""What to mend in a hot loop, found by following its loads and waits through one pass."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lanewise.ir.diagnostics import counted
from lanewise.report.listing import Instruction, Line

STRICTER = "stricter wait"
_REMEDIES = {
    "drained loads": "Start the next step's loads before this step's work, and use them only after, as lw.stream "
    "does. With loads to LDS, wait for the older ones only.",
    "serialised loads": "Start all the loads, then use them. A branch or a small loop around each load keeps them "
    "apart: use buffer bounds, or peel the edge off the loop.",
    STRICTER: "LLVM waits for every load to LDS at a fence, and before a read that one may overlap. Give each buffer "
    "its own LDS array, unroll the loop so that each step names its own, and use a barrier with no fence, as "
    "lw.lds_barrier is in a kernel that has lw.wait.",
    "bank conflicts": "Swizzle the array, or pad its rows.",
    "spills": "Use smaller tiles or fewer waves_per_eu, or put lw.schedule_barrier() between the parts of a step.",
}
_COSTLIEST = 5


class Finding(NamedTuple):
    kind: str
    line: Line | None
    text: str
    remedy: str | None  # None if there is nothing to mend


def _finding(kind: str, line: Line | None, text: str) -> Finding:
    return Finding(kind, line, text, _REMEDIES[kind])


class HotLoop(NamedTuple):
    instructions: int
    matrix_instructions: int
    costliest: list[tuple[Line, int]]  # the source lines with the most instructions
    findings: list[Finding]

    @property
    def per_matrix_instruction(self) -> float | None:
        return self.instructions / self.matrix_instructions if self.matrix_instructions else None


class _Wait(NamedTuple):
    line: Line | None
    allowed: int
    awaited: list[Instruction]  # the loads that it waits for
    in_flight: int
    products: int  # matrix instructions since the newest load began


def examine(
    code: list[Instruction], asked: Mapping[Line, int], totals: Mapping[Line, Counter[str]]
) -> HotLoop:
    """`asked` is how many loads each wait in the source leaves in flight, and `totals` are a launch's counts."""
    lines = Counter(each.line for each in code if each.line)
    products, waits = sum(each.kind == "matrix" for each in code), list(_waits(code))
    spills = Counter(each.line for each in code if each.kind == "scratch")
    findings = [
        *_stricter(code, asked),
        *_drains(waits, products),
        *_serialised(waits, sum(map(_is_load, code))),
        *_conflicts({line: totals[line] for line in sorted(lines) if line in totals}),
        *(
            _finding("spills", line, f"{counted(count, 'instruction')} on scratch memory")
            for line, count in spills.items()
        ),
    ]
    return HotLoop(len(code), products, lines.most_common(_COSTLIEST), list(dict.fromkeys(findings)))


def _is_load(instruction: Instruction) -> bool:
    return instruction.kind == "global memory" and "_load" in instruction.text.partition(" ")[0]


def _loads_allowed(instruction: Instruction) -> int | None:
    """How many loads a wait leaves in flight; None if it is no wait for loads."""
    if found := re.search(r"\bvmcnt\((\d+)\)", instruction.text):
        return int(found[1])
    if found := re.match(r"s_wait_loadcnt(_dscnt)? (\w+)", instruction.text):
        return int(found[2], 0) >> (8 if found[1] else 0)
    return None


def _located(code: list[Instruction]) -> list[Instruction]:
    """A wait that LLVM adds may have no line. It is for the instruction after it."""
    located, line = [], None
    for each in reversed(code):
        line = each.line or line
        located.append(each._replace(line=line))
    return located[::-1]


def _waits(code: list[Instruction]) -> Iterator[_Wait]:
    """Those of the second pass, which meets the loads that the first left in flight."""
    queue: list[Instruction] = []
    products = 0
    for position, each in enumerate(_located(code) * 2):
        products += each.kind == "matrix"
        if _is_load(each):
            queue, products = [*queue, each], 0
        elif (allowed := _loads_allowed(each)) is not None and allowed < len(queue):
            if position >= len(code):
                yield _Wait(each.line, allowed, queue[: len(queue) - allowed], len(queue), products)
            queue = queue[len(queue) - allowed :]


def _drains(waits: list[_Wait], products: int) -> Iterator[Finding]:
    """One does no harm if the products before it are at least half of its share."""
    drains = [wait for wait in waits if not wait.allowed]
    for wait in drains:
        found = _finding("drained loads", wait.line, "a wait leaves no load in flight")
        if products:
            since = f"{wait.products} of {counted(products, 'matrix instruction')} after the last one began"
            found = found._replace(text=f"{found.text}, {since}")
        yield found._replace(remedy=None) if 2 * wait.products * len(drains) >= products > 0 else found


def _serialised(waits: list[_Wait], loads: int) -> Iterator[Finding]:
    """A load is alone if the wait before it left none in flight, and it is awaited before any other work."""
    alone = Counter(
        wait.awaited[0].line
        for before, wait in zip([*waits[-1:], *waits], waits)
        if wait.in_flight == 1 and not before.allowed and not wait.products and loads > 1
    )
    for line, count in alone.items():
        yield _finding(
            "serialised loads",
            line,
            f"{count} of {counted(loads, 'load')} waited for with no other in flight",
        )


def _stricter(code: list[Instruction], asked: Mapping[Line, int]) -> Iterator[Finding]:
    """From a wait in the source up to the next load, no wait should leave fewer loads to LDS in flight."""
    if not any(_is_load(each) and "lds" in each.text for each in code):
        return
    source: Line | None = None
    for each in _located(code) * 2:
        if _is_load(each):
            source = None
        elif (allowed := _loads_allowed(each)) is not None:
            source = each.line if each.line in asked else source
            if source and allowed < asked[source]:
                text = f"LLVM's wait leaves {counted(allowed, 'load')} in flight, where the wait on line {source[1]}"
                yield _finding(STRICTER, each.line, f"{text} asks for {asked[source]}")


def _conflicts(totals: Mapping[Line, Counter[str]]) -> Iterator[Finding]:
    for line, counts in totals.items():
        if counts["lds_cycles"] > counts["ideal_lds_cycles"]:
            excess = counts["lds_cycles"] / counts["ideal_lds_cycles"]
            yield _finding("bank conflicts", line, f"LDS takes {excess:.3g} times its ideal cycles")
