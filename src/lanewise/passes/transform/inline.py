"""inline: puts each function's body in the place of its calls, then canonicalizes."""

from __future__ import annotations

from typing import TypeGuard

from lanewise.dialects.func import Call as FuncCall
from lanewise.dialects.llvm.calls import Call as LlvmCall
from lanewise.ir.attributes import SymbolRefAttr
from lanewise.ir.cfg import definition_order
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.diagnostics import UNKNOWN, Error, Location
from lanewise.ir.functions import FunctionLike
from lanewise.ir.rewrite import Rewriter, RuleSet
from lanewise.ir.symbols import Symbols
from lanewise.passes.transform import canonicalize
from lanewise.passes.transform.symbol_dce import is_private, remove_unused_symbols

rules = RuleSet()

_CALLS = ("func.call", "llvm.call")
_RETURNS = ("func.return", "llvm.return")
# Stack memory lasts until its function returns, so in a loop the copies would pile up.
_STACK_OPS = ("llvm.alloca", "memref.alloca")
_MOST_OPS = 200_000  # A chain of calls can double in size with each link. Beyond this, calls stay.
_DEEPEST_TRACE = 4


class _Plan:
    """The functions whose own calls have been dealt with, and that can be copied, with their sizes."""

    def __init__(self) -> None:
        self.symbols = Symbols()
        self.sizes: dict[Op, int] = {}
        self.room = _MOST_OPS

    def callee(self, call: Op) -> FunctionLike | None:
        symbol = call.attrs.get("callee")
        found = self.symbols.lookup(call, symbol) if isinstance(symbol, SymbolRefAttr) else None
        return found if isinstance(found, FunctionLike) else None


def run(op: Op, *, default_pipeline: str = "canonicalize", max_iterations: int = 4) -> None:
    """`max_iterations` is taken for mlir-opt's sake: callees go first, so once is enough."""
    if default_pipeline not in ("canonicalize", ""):
        raise Error(
            "the default-pipeline of inline is canonicalize or empty", help="name other passes after it"
        )
    if not op.symbol_table:
        raise op.error("holds no symbols, so inline cannot run on it", help="run it on a module")
    plan = _Plan()
    for function in _callees_first(op, plan):
        Rewriter(rules, plan).run(function)
        if default_pipeline:
            canonicalize.run(function)
        if _can_be_copied(function, plan):
            plan.sizes[function] = sum(1 for _ in function.walk())
    remove_unused_symbols(op, lambda each: is_private(each) and _has_body(each))


def _has_body(op: Op | None) -> TypeGuard[FunctionLike]:
    return isinstance(op, FunctionLike) and bool(op.body.blocks)


def _callees_first(root: Op, plan: _Plan) -> list[FunctionLike]:
    order, seen = [], set()
    pending = [(function, False) for function in reversed(list(root.walk())) if _has_body(function)]
    while pending:
        function, is_ready = pending.pop()
        if is_ready:
            order.append(function)
        elif function not in seen:
            seen.add(function)
            callees = [plan.callee(op) for op in function.walk() if op.name in _CALLS]
            pending += [(function, True), *((callee, False) for callee in callees if _has_body(callee))]
    return order


def _can_be_copied(function: FunctionLike, plan: _Plan) -> bool:
    if (
        function.name not in ("func.func", "llvm.func")
        or "no_inline" in function.attrs
        or function.function_type.variadic
    ):
        return False
    if any("llvm.byval" in attrs for attrs in function.arg_attrs or ()):
        return False
    return all(
        op.registered and not (op.name in _CALLS and plan.callee(op) is function) for op in function.walk()
    )


@rules.rule
def inline_call(op: FuncCall | LlvmCall, b: Rewriter[_Plan]) -> list[Value] | None:
    plan = b.context
    callee = plan.callee(op)
    if not callee or callee not in plan.sizes or "no_inline" in op.attrs or plan.sizes[callee] > plan.room:
        return None
    blocks, at_top = callee.body.blocks, isinstance(op.parent_op, FunctionLike)
    is_straight = len(blocks) == 1 and blocks[0].ops[-1].name in _RETURNS
    if not is_straight and not at_top:
        return None  # Structured ops take only one block.
    runs_once = at_top and op.parent is b.owner.regions[0].entry
    if not runs_once and any(inner.name in _STACK_OPS for inner in callee.walk()):
        return None
    plan.room -= plan.sizes[callee]
    body = callee.body.clone()
    for argument, value in zip(body.entry.args, op.operands):
        b.replace(argument, value)
    for inner in (inner for block in body.blocks for member in block.ops for inner in member.walk()):
        if inner.name in _CALLS:
            b.keep(inner)  # The callee has inlined what it can.
        inner.location = _called_from(inner.location, op.location)
    if is_straight:
        for inner in body.entry.ops[:-1]:
            b.insert(inner)
        return body.entry.ops[-1].operands
    return _splice_blocks(op, b, definition_order(body))


def _called_from(location: Location, call: Location) -> Location:
    """Only the innermost calls are recorded, so that a long chain of them stays cheap."""
    outermost, depth = location, 0
    while outermost.caller:
        outermost, depth = outermost.caller, depth + 1
    return location if UNKNOWN in (location, call) or depth >= _DEEPEST_TRACE else location.called_from(call)


def _splice_blocks(call: Op, b: Rewriter, blocks: list[Block]) -> list[Value]:
    branch = "llvm.br" if call.name == "llvm.call" else "cf.br"
    after = Block(result.type for result in call.results)
    blocks[0].args = []
    b.op(branch, [], dest=blocks[0])
    for block in blocks:
        b.start(block)
        if block.ops[-1].name in _RETURNS:
            b.op(branch, block.ops.pop().operands, dest=after)
    return b.start(after).args
