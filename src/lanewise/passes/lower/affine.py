"""Turns affine ops into arith, scf, memref and vector ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import TypeGuard

from lanewise.dialects.affine import (
    Delinearize,
    Evaluate,
    For,
    If,
    Linearize,
    Load,
    Parallel,
    Prefetch,
    Radix,
    Store,
    VectorLoad,
    VectorStore,
    Yield,
)
from lanewise.ir.affine import AffineExpr, AffineMap
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.directives import mixed
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i1, index
from lanewise.passes.lower.combiners import atomic_operation, neutral_element
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules, access_rules = RuleSet(), RuleSet()
_NO_SIGNED_WRAP = frozenset(["nsw"])


def run(op: Op) -> None:
    LlvmRewriter(rules | access_rules).run(op)


class _Expander:
    """Computes expressions of the dimensions and symbols in `operands`."""

    def __init__(self, b: LlvmRewriter, dims: int, operands: Sequence[Value]) -> None:
        self.b, self.dims, self.operands = b, dims, operands
        self.known: dict[AffineExpr, Value] = {}

    def value(self, expression: AffineExpr) -> Value:
        if expression not in self.known:
            self.known[expression] = self._compute(expression)
        return self.known[expression]

    def _compute(self, expression: AffineExpr) -> Value:
        b, kind = self.b, expression.kind
        if kind == "constant":
            return b.constant(expression.left, index)
        if not expression.right:
            return self.operands[expression.left + (self.dims if kind == "s" else 0)]
        left, amount = self.value(expression.left), expression.right.constant
        if kind == "+":
            return b.arith.addi(left, self.value(expression.right))
        if kind == "*":
            return b.arith.muli(left, self.value(expression.right), overflow_flags=_NO_SIGNED_WRAP)
        if amount is not None and amount < 1:
            raise b.error(f"'{expression}' has the divisor {amount}", help="a divisor must be positive")
        return _DIVISIONS[kind](b, left, amount or self.value(expression.right))


def _as_value(b: LlvmRewriter, item: int | Value) -> Value:
    return b.constant(item, index) if isinstance(item, int) else item


def _is_shift(divisor: int | Value, b: LlvmRewriter) -> TypeGuard[int]:
    """Shifts and masks round down by themselves, in far fewer ops than MLIR's form."""
    return b.optimizes and isinstance(divisor, int) and divisor.bit_count() == 1


def _modulo(b: LlvmRewriter, dividend: Value, amount: int | Value) -> Value:
    if _is_shift(amount, b):
        return b.arith.andi(dividend, b.constant(amount - 1, index))
    divisor = _as_value(b, amount)
    remainder = b.arith.remsi(dividend, divisor)
    negative = b.arith.cmpi(remainder, b.constant(0, index), predicate="slt")
    return b.arith.select(negative, b.arith.addi(remainder, divisor), remainder)


def _floor_divide(b: LlvmRewriter, dividend: Value, amount: int | Value) -> Value:
    if _is_shift(amount, b):
        return b.arith.shrsi(dividend, b.constant(amount.bit_length() - 1, index))
    divisor, zero, minus_one = _as_value(b, amount), b.constant(0, index), b.constant(-1, index)
    negative = b.arith.cmpi(dividend, zero, predicate="slt")
    quotient = b.arith.divsi(b.arith.select(negative, b.arith.subi(minus_one, dividend), dividend), divisor)
    return b.arith.select(negative, b.arith.subi(minus_one, quotient), quotient)


def _ceil_divide(b: LlvmRewriter, dividend: Value, amount: int | Value) -> Value:
    divisor, zero, one = _as_value(b, amount), b.constant(0, index), b.constant(1, index)
    not_positive = b.arith.cmpi(dividend, zero, predicate="sle")
    magnitude = b.arith.select(not_positive, b.arith.subi(zero, dividend), b.arith.subi(dividend, one))
    quotient = b.arith.divsi(magnitude, divisor)
    return b.arith.select(not_positive, b.arith.subi(zero, quotient), b.arith.addi(quotient, one))


_DIVISIONS = {"mod": _modulo, "floordiv": _floor_divide, "ceildiv": _ceil_divide}


def expand_map(b: LlvmRewriter, map: AffineMap, operands: Sequence[Value]) -> list[Value]:
    expander = _Expander(b, map.dims, operands)
    return [expander.value(result) for result in map.results]


@rules.rule
def lower_apply(op: Evaluate, b: LlvmRewriter) -> Value:
    pick = b.arith.minsi if op.name == "affine.min" else b.arith.maxsi
    return reduce(pick, expand_map(b, op.map, op.operands))


@rules.rule
def lower_yield(op: Yield, b: LlvmRewriter) -> Op:
    return b.scf.yield_(op.operands)


@rules.rule
def lower_for(op: For, b: LlvmRewriter) -> Op:
    lower = reduce(b.arith.maxsi, expand_map(b, op.lower_bound_map, op.lower_bound_operands))
    upper = reduce(b.arith.minsi, expand_map(b, op.upper_bound_map, op.upper_bound_operands))
    return b.scf.for_(lower, upper, b.constant(op.step, index), op.inits, body=op.body)


@rules.rule
def lower_parallel(op: Parallel, b: LlvmRewriter) -> Op:
    lower = [reduce(b.arith.maxsi, group) for group in op.bounds("lower", partial(expand_map, b))]
    upper = [reduce(b.arith.minsi, group) for group in op.bounds("upper", partial(expand_map, b))]
    steps, inits, reductions = [b.constant(step, index) for step in op.steps], [], []
    for name, result in zip(map(atomic_operation, op.reductions), op.results):
        inits.append(b.constant(neutral_element(name, result.type.element), result.type))
        with b.inside(Block([result.type] * 2)) as block:
            b.scf.reduce_return([b.op(name, *block.args)])
        reductions.append(block)
    with b.inside(op.body.entry) as block:
        b.scf.reduce(block.ops.pop().operands, reductions=reductions)
    return b.scf.parallel(lower, upper, steps, inits, body=op.body)


@rules.rule
def lower_if(op: If, b: LlvmRewriter) -> Op:
    expander, zero = _Expander(b, op.condition.dims, op.operands), b.constant(0, index)
    tests = [
        b.arith.cmpi(expander.value(expression), zero, predicate="eq" if relation == "==" else "sge")
        for expression, relation in op.condition.constraints
    ]
    return b.scf.if_(
        reduce(b.arith.andi, tests) if tests else b.constant(1, i1),
        then_region=op.then_region,
        else_region=op.else_region if op.else_region.blocks else Region(),
        types=[result.type for result in op.results],
    )


@access_rules.rule
def lower_load(op: Load | VectorLoad, b: LlvmRewriter) -> Value:
    load = b.memref.load if op.name == "affine.load" else b.vector.load
    return load(op.memref, expand_map(b, op.map, op.indices), type=op.result.type)


@access_rules.rule
def lower_store(op: Store | VectorStore, b: LlvmRewriter) -> Op:
    store = b.memref.store if op.name == "affine.store" else b.vector.store
    return store(op.value, op.memref, expand_map(b, op.map, op.indices))


@access_rules.rule
def lower_prefetch(op: Prefetch, b: LlvmRewriter) -> Op:
    indices = expand_map(b, op.map, op.indices)
    return b.memref.prefetch(
        op.memref, indices, is_write=op.is_write, is_data=op.is_data, locality=op.locality
    )


def _inner_basis(op: Radix, digits: int) -> list[int | Value]:
    """The outermost size, if given, is only a promise."""
    basis = mixed(op.static_basis, op.dynamic_basis)
    return basis[len(basis) - digits + 1 :]


@rules.rule
def lower_linearize(op: Linearize, b: LlvmRewriter) -> Value:
    total, *digits = op.multi_index or [b.constant(0, index)]
    for digit, size in zip(digits, _inner_basis(op, len(digits) + 1)):
        total = b.arith.addi(b.arith.muli(total, _as_value(b, size)), digit)
    return total


@rules.rule
def lower_delinearize(op: Delinearize, b: LlvmRewriter) -> list[Value]:
    rest, digits = op.linear_index, []
    for size in reversed(_inner_basis(op, len(op.results))):
        digits.append(_modulo(b, rest, size))
        rest = _floor_divide(b, rest, size)
    return [rest, *reversed(digits)] if op.results else []
