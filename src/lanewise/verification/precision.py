"""Works out which of a kernel's arrays may differ between two right translations of it, and by how much.

A value's precision is the number of its leading bits that must agree. It drops where the kernel allows other
roundings or uses an approximate function, and flows from there through values and memory, in any order.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from lanewise.dialects.llvm.attributes import FASTMATH
from lanewise.dialects.llvm.branches import Return
from lanewise.dialects.llvm.calls import Call, CallIntrinsic
from lanewise.dialects.llvm.memory import AtomicRMW, CmpXchg, Load, Store
from lanewise.dialects.llvm.symbols import AddressOf, Func
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.types import FloatType

EXACT = 1 << 10
ANY_ZERO = EXACT - 1  # all but the sign of a zero
_NARROW_FLOAT_BITS = 3  # of fp8, fp6 and fp4, which the lowered kernel holds in integers
_OTHER_ROUNDINGS = frozenset(["contract", "reassoc", "arcp", "afn"])
_APPROXIMATE = re.compile(
    r"(?<![a-z])(exp(2|10)?|log(2|10)?|powi?|a?(sin|cos|tan)h?|atan2|sincos|fmuladd|rcp|rsq|fdot2c?"
    r"|(rocdl|amdgcn)\.sqrt|fdiv\.fast|atomic\.(fadd|add\.f))(?![a-z0-9])|^__ocml_"
)
_EITHER_ZERO = re.compile(r"minnum|maxnum|\.f(min|max|med3)\b|_f(min|max)_")
_NARROWING = re.compile(r"cvt.*([bf][pf][468])\.(b?f16|f32)")
_CLOCK = re.compile(r"read(cycle|steady)counter|s\.mem(real)?time|(cycle|steady)ctr|s\.getreg|sendmsg\.rtn")

Root = int | str | Op  # an argument's position, a global's name, or the op that allocates


class Precisions(NamedTuple):
    """Of what the kernel stores, by its LLVM arguments and by its globals' names."""

    arguments: list[int]
    symbols: dict[str, int]
    elsewhere: int
    has_atomics: bool


def precisions(kernel: Func) -> Precisions:
    """The kernel's module holds nothing that it does not reach."""
    flow = _Flow(kernel)
    while flow.sweep():
        continue
    stored, floor = flow.stored, flow.floor
    return Precisions(
        [min(stored[position], floor) for position in range(len(kernel.body.entry.args))],
        {name: min(stored[name], floor) for name in flow.symbols},
        min([floor, *stored.values()]),
        any(isinstance(op, AtomicRMW | CmpXchg) or "atomic" in _name_of(op) for op in flow.ops),
    )


def _name_of(op: Op) -> str:
    return (
        op.intrin if isinstance(op, CallIntrinsic) else op.callee or "" if isinstance(op, Call) else op.name
    )


def _own_precision(op: Op) -> int:
    """That of its results, if its operands are exact."""
    name, attribute = _name_of(op), op.attrs.get("fastmathFlags")
    flags = FASTMATH.unwrap(attribute) if attribute else ()
    is_float_sum = isinstance(op, AtomicRMW) and op.bin_op in ("fadd", "fsub")
    if _CLOCK.search(name):
        return 0
    if is_float_sum or _APPROXIMATE.search(name) or "fast" in flags or not _OTHER_ROUNDINGS.isdisjoint(flags):
        return _bits(op.operands + op.results)
    return ANY_ZERO if "nsz" in flags or _EITHER_ZERO.search(name) else EXACT


def _bits(values: list[Value]) -> int:
    types = [value.type.element for value in values]
    return min(
        [type.format.mantissa_bits + 1 for type in types if isinstance(type, FloatType)], default=EXACT
    )


class _Flow:
    def __init__(self, kernel: Func) -> None:
        members = kernel.parent.ops if kernel.parent else [kernel]
        self.symbols = {op.attrs["sym_name"].value: op for op in members}
        self.functions = [op for op in members if isinstance(op, Func) and op.body.blocks]
        self.ops = [op for function in self.functions for block in function.body.blocks for op in block.ops]
        self.own = {op: _own_precision(op) for op in self.ops}
        self.precision: dict[Value | Op, int] = defaultdict(
            lambda: EXACT
        )  # A function stands for its result.
        self.roots: dict[Value | Op, frozenset[Root]] = defaultdict(frozenset)  # what it may point into
        self.stored: dict[Root, int] = defaultdict(lambda: EXACT)
        self.held: dict[Root, frozenset[Root]] = defaultdict(frozenset)  # what pointers in there point into
        self.floor, self.changed = EXACT, False
        for position, argument in enumerate(kernel.body.entry.args):
            if "ptr" in argument.type.text:
                self.roots[argument] = self.held[position] = frozenset([position])

    def sweep(self) -> bool:
        before = self.floor, dict(self.stored), dict(self.held)
        self.changed = False
        for op in self.ops if min(self.own.values()) < EXACT else ():
            if op.successors:
                self._branch(op)
            elif isinstance(op, Return) and op.operands and op.parent_op:
                self._pass(op.operands[0], op.parent_op)
            elif isinstance(op, Call) and (callees := self._callees(op)):
                self._call(op, callees)
            else:
                self._compute(op)
        return self.changed or before != (self.floor, self.stored, self.held)

    def _give(self, target: Value | Op, precision: int, roots: frozenset[Root]) -> None:
        if precision < self.precision[target] or not roots <= self.roots[target]:
            self.precision[target], self.changed = min(precision, self.precision[target]), True
            self.roots[target] |= roots

    def _pass(self, source: Value | Op, target: Value | Op) -> None:
        self._give(target, self.precision[source], self.roots[source])

    def _branch(self, op: Op) -> None:
        blocks: list[Block] = list(op.successors)
        if (
            len(blocks) > 1 and self.precision[op.operands[0]] < ANY_ZERO
        ):  # Anything may depend on the way taken.
            self.floor = min(self.floor, self.precision[op.operands[0]])
        for position, block in enumerate(blocks):
            for value, argument in zip(op.operands[op.successor_slice(position)], block.args):
                self._pass(value, argument)

    def _callees(self, op: Call) -> list[Func]:
        if op.callee is None:
            return self.functions
        callee = self.symbols.get(op.callee)
        is_opaque = op.callee.startswith(
            "__ocml_"
        )  # The simulator has its own model, even if there is a body.
        return [callee] if isinstance(callee, Func) and callee.body.blocks and not is_opaque else []

    def _call(self, op: Call, callees: list[Func]) -> None:
        for callee in callees:
            for value, parameter in zip(op.arguments, callee.body.entry.args):
                self._pass(value, parameter)
            for result in op.results:
                self._pass(callee, result)

    def _compute(self, op: Op) -> None:
        precision = min([self.own[op], *(self.precision[value] for value in op.operands)])
        roots = frozenset[Root]().union(*(self.roots[value] for value in op.operands))
        if isinstance(op, AddressOf) or op.allocates:
            roots = frozenset([op.global_name if isinstance(op, AddressOf) else op])
        elif isinstance(op, Store):
            self._write(self.roots[op.addr], precision, self.roots[op.value])
        elif not op.pure and roots:
            precision = min([precision, *(self.stored[root] for root in roots)])
            held = frozenset[Root]().union(*(self.held[root] for root in roots))
            if not isinstance(op, Load) and not re.search(r"load(?!.*lds)|read", _name_of(op)):
                self._write(roots, precision, held)
            roots = held if any("ptr" in value.type.text for value in op.results) else frozenset()
        if precision < ANY_ZERO:  # A narrower type may round to its neighbour.
            narrow = _NARROW_FLOAT_BITS if _NARROWING.search(_name_of(op)) else EXACT
            precision = min(precision, narrow, _bits(op.results))
        for result in op.results:
            self._give(result, precision, roots)

    def _write(self, roots: frozenset[Root], precision: int, pointers: frozenset[Root]) -> None:
        for root in roots or [""]:
            self.stored[root] = min(self.stored[root], precision)
            self.held[root] |= pointers
