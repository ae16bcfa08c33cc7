"""Joins a kernel and the functions that it calls into one flow, in which calls and returns are jumps.

A call gets its own copy of its function, as if that were inlined, so a return has one place to go to. Recursion,
calls through pointers and the calls of a very large kernel share a copy, whose returns pick among their places.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache

from lanewise.machine_code.decoder import Decoded
from lanewise.simulator.frontends.isa.code_pointers import CodePointers
from lanewise.simulator.frontends.isa.flow import CALLS, INDIRECT_JUMPS, Stretch, find_stretches, in_order

_COPY_SPACING = 1 << 40  # A stretch's key is its address, plus this for each copy before its own.
_MOST_COPIED = 30_000  # instructions


@dataclass
class _Instance:
    offset: int
    callers: dict[int, _Instance]  # those that are under way, itself among them, by their functions
    links: set[int] = field(default_factory=set)  # the registers that it is given a return address in
    returns: list[int] = field(default_factory=list)
    tail_callees: list[_Instance] = field(default_factory=list)  # which return in its place

    def return_to(self, links: set[int], places: list[int]) -> None:
        if fresh := [place for place in places if place not in self.returns]:
            self.links |= links
            self.returns += fresh
            for callee in self.tail_callees:
                callee.return_to(links, fresh)


class Linker:
    """`functions` and `pointers` are the code object's."""

    def __init__(
        self,
        decode: Callable[[int], Decoded],
        functions: Collection[int] = (),
        pointers: Mapping[int, int] = {},
    ) -> None:
        self.functions, self.pointers = functions, pointers
        self.body = cache(lambda entry: find_stretches(decode, entry))
        self.analysis = cache(lambda entry: CodePointers(self.body(entry), pointers))
        self.stretches: dict[int, Stretch] = {}
        self.shared: dict[int, _Instance] = {}
        self.waiting: list[tuple[int, _Instance]] = []
        self.exits: list[tuple[list[int], _Instance]] = []  # the targets of each return, which are known last
        self.size = 0

    def link(self, entry: int) -> dict[int, Stretch]:
        """In reverse postorder."""
        body = self.body(entry)
        if not any(each.instructions[-1].decoded.name in (*CALLS, *INDIRECT_JUMPS) for each in body.values()):
            return body
        self.pointed_to = self._pointed_to(entry)
        self._new_copy(entry, {})
        for function, copy in self.waiting:
            for address, (instructions, targets) in self.body(function).items():
                stretch = Stretch(instructions, [target + copy.offset for target in targets])
                self.stretches[address + copy.offset] = self._with_callees(stretch, function, copy)
        for targets, copy in self.exits:
            targets += [place for place in copy.returns if place not in targets]
        return in_order(self.stretches, entry)

    def _pointed_to(self, entry: int) -> list[int]:
        """The functions that a pointer may name: those in the object's data, and those that the code passes on."""
        found = [at for at in set(self.pointers.values()) if at in self.functions]
        reached = [entry, *found]
        for function in reached:
            analysis = self.analysis(function)
            escaped = [at for at in self.functions if at in analysis.escaped]
            found += escaped
            called = (at for each in analysis.destinations.values() for at in each if at is not None)
            reached += {*escaped, *called}.difference(reached)
        return sorted(set(found))

    def _with_callees(self, stretch: Stretch, function: int, copy: _Instance) -> Stretch:
        address, d = stretch.instructions[-1]
        if d.name not in CALLS and (d.name not in INDIRECT_JUMPS or stretch.targets):
            return stretch
        destinations = self.analysis(function).destinations[address]
        is_return = d.name not in CALLS and None in destinations
        known, targets = sorted(at for at in destinations if at is not None), list[int]()
        if is_return:
            self.exits.append((targets, copy))
        if None in destinations and not (is_return and d.operands["src0"].number in copy.links):
            known = sorted({*known, *self.pointed_to})
        for entry in known:
            callee = self._copy_for(entry, copy, is_shared=None in destinations)
            targets.append(entry + callee.offset)
            if d.name in CALLS:
                callee.return_to({d.operands["dst"].number}, stretch.targets)
            else:
                copy.tail_callees.append(callee)
                callee.return_to(copy.links, copy.returns)
        return Stretch(stretch.instructions, targets)

    def _copy_for(self, function: int, caller: _Instance, is_shared: bool) -> _Instance:
        if function in caller.callers:
            return caller.callers[function]
        if not is_shared and self.size < _MOST_COPIED:
            return self._new_copy(function, caller.callers)
        if function not in self.shared:
            self.shared[function] = self._new_copy(function, {})
        return self.shared[function]

    def _new_copy(self, function: int, callers: dict[int, _Instance]) -> _Instance:
        copy = _Instance(len(self.waiting) * _COPY_SPACING, dict(callers))
        copy.callers[function] = copy
        self.size += sum(len(each.instructions) for each in self.body(function).values())
        self.waiting.append((function, copy))
        return copy
