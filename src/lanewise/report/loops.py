"""The loops of a kernel's machine code that do its work."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lanewise.ir.cfg import postorder
from lanewise.report.listing import Instruction

_Graph = dict[int, list[int]]  # each block, by its first position, with those that may follow it


def hot_loops(code: list[Instruction]) -> list[list[Instruction]]:
    """The loops with matrix instructions, or else those that reach global memory. Each starts at its head."""
    starts, graph = _blocks(code)
    ends = dict(zip(starts, [*starts[1:], len(code)]))

    def instructions(blocks: list[int]) -> list[Instruction]:
        return [each for start in blocks for each in code[start : ends[start]] if each.kind]

    def count(blocks: list[int], kind: str) -> int:
        return sum(each.kind == kind for each in instructions(blocks))

    def innermost(blocks: list[int]) -> Iterator[list[int]]:
        inner = [loop for loop in _cycles(graph, blocks[1:]) if count(loop, "matrix")]
        if sum(count(loop, "matrix") for loop in inner) < count(blocks, "matrix"):
            yield blocks
        else:
            yield from (found for loop in inner for found in innermost(loop))

    outermost = _cycles(graph, starts)
    hot = [found for loop in outermost for found in innermost(loop)]
    return list(map(instructions, hot or [loop for loop in outermost if count(loop, "global memory")]))


def _blocks(code: list[Instruction]) -> tuple[list[int], _Graph]:
    labels = {each.text[:-1]: position for position, each in enumerate(code) if not each.kind}
    after_branches = (position + 1 for position, each in enumerate(code[:-1]) if each.kind == "branch")
    starts = sorted({0, *labels.values(), *after_branches})
    graph: _Graph = {}
    for start, end in zip(starts, [*starts[1:], len(code)]):
        last = code[end - 1].text if end else ""
        target = labels.get(last.rpartition(" ")[2]) if re.match("s_c?branch", last) else None
        falls = end < len(code) and not last.startswith(("s_branch", "s_endpgm"))
        graph[start] = [block for block in (target, end if falls else None) if block is not None]
    return starts, graph


def _cycles(graph: _Graph, among: list[int]) -> list[list[int]]:
    """The largest sets of these blocks that all reach each other, in the order in which a pass runs them."""
    backward: _Graph = {block: [] for block in graph}
    for block, targets in graph.items():
        for target in targets:
            backward[target].append(block)
    found, left = [], set(among)
    for head in reversed(_finishing_order(graph, among, set(among))):
        members = set(_finishing_order(backward, [head], left))
        left -= members
        if len(members) > 1 or (members and head in graph[head]):
            found.append(_finishing_order(graph, [head], members)[::-1])
    return sorted(found)


def _finishing_order(graph: _Graph, roots: list[int], allowed: set[int]) -> list[int]:
    def among(blocks: list[int]) -> list[int]:
        return [block for block in blocks if block in allowed]

    return postorder(among(roots), lambda block: among(graph[block]))
