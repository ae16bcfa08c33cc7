"""Loads, stores, atomics and copies of single elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from lanewise.dialects.arith import CompareIntegers
from lanewise.dialects.llvm.layout import PRIVATE, size_of
from lanewise.dialects.memref.access import (
    ORDERING,
    SYNCSCOPE,
    AtomicUpdate,
    Copy,
    GenericAtomicUpdate,
    Load,
    Store,
)
from lanewise.dialects.memref.hints import Prefetch
from lanewise.ir.attributes import UNIT
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, MemRefType, row_major_strides
from lanewise.passes.lower.combiners import atomic_operation
from lanewise.passes.lower.conversion.descriptor import Descriptor, dense_strides, times
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import address_space, is_small_float

rules = RuleSet()

_ATOMIC_WIDTHS = (8, 16, 32, 64)
_SWAP = ["arith.bitcast", "arith.cmpi", "arith.select"]
# Without these LLVM allows for memory across PCIe, where most atomics need a compare-and-swap loop.
_IN_DEVICE_MEMORY = {"rocdl.no_fine_grained_memory": UNIT, "rocdl.no_remote_memory": UNIT}
_ATOMIC_OPERATIONS = {
    **{"addf": "fadd", "addi": "add", "assign": "xchg", "andi": "_and", "ori": "_or", "xori": "_xor"},
    **{"maxs": "max", "mins": "min", "maxu": "umax", "minu": "umin"},
    **{"maximumf": "fmaximum", "minimumf": "fminimum", "maxnumf": "fmax", "minnumf": "fmin"},
}


def _address(op: Load | Store, b: LlvmRewriter) -> Value:
    """MLIR promises LLVM that nothing wraps, which is untrue of negative strides and of buffers."""
    memref = Descriptor(b, op.memref)
    flags: tuple[str, ...] = ("inbounds", "nuw")
    if address_space(memref.type) > PRIVATE:
        flags = ()
    elif memref.type.layout and any(step is None or step < 0 for step in memref.static_strides):
        flags = ("inbounds",)
    return memref.element_pointer(op.indices, flags)


@rules.rule
def lower_load(op: Load, b: LlvmRewriter) -> Value:
    type = b.types[op.result.type]
    stored = b.stored_type(op.memref.type, type)
    loaded = b.llvm.load(_address(op, b), type=stored, nontemporal=op.nontemporal, alignment=op.alignment)
    return b.resize(loaded, type)


@rules.rule
def lower_store(op: Store, b: LlvmRewriter) -> Op:
    value = b.lowered(op.value)
    stored = b.resize(value, b.stored_type(op.memref.type, value.type))
    return b.llvm.store(stored, _address(op, b), nontemporal=op.nontemporal, alignment=op.alignment)


@rules.rule
def lower_prefetch(op: Prefetch, b: LlvmRewriter) -> Op | tuple[()]:
    if b.optimizes:  # Most chips have no such instruction.
        return ()
    address = Descriptor(b, op.memref).element_pointer(op.indices)
    return b.llvm.intr_prefetch(address, rw=int(op.is_write), hint=op.locality, cache=int(op.is_data))


def _ordering(op: Op) -> str:
    return op.attrs[ORDERING].value if ORDERING in op.attrs else "acq_rel"


def _scope(op: Op) -> str | None:
    return op.attrs[SYNCSCOPE].value or None if SYNCSCOPE in op.attrs else None


def _swap(op: Op, b: LlvmRewriter, address: Value, expected: Value, new: Value, failure: str) -> Value:
    return b.llvm.cmpxchg(
        address, expected, new, success_ordering=_ordering(op), failure_ordering=failure, syncscope=_scope(op)
    )


def _update_in_loop(
    op: AtomicUpdate | GenericAtomicUpdate, b: LlvmRewriter, update: Callable[[Value], Value]
) -> Value:
    """Try compare-and-swap until no other thread came between. Gives the value from before."""
    address, type = Descriptor(b, op.memref).element_pointer(op.indices), b.types[op.result.type]
    bits = IntegerType(type.bits)
    word = b.stored_type(op.memref.type, bits)
    if word.bits not in _ATOMIC_WIDTHS:
        raise op.error(f"cannot update {op.result.type} in one step", help="use 8, 16, 32 or 64 bits")
    loop, after = Block([word]), Block()
    b.jump(loop, b.llvm.load(address, type=word, ordering="monotonic", alignment=size_of(word)))
    expected = b.start(loop).args[0]
    old = b.bitcast(b.resize(expected, bits), type)
    new = b.resize(b.bitcast(update(old), bits), word)
    outcome = _swap(op, b, address, expected, new, failure="monotonic")
    found, swapped = b.member(outcome, 0), b.member(outcome, 1)
    b.branch(swapped, after, loop, (), [found])
    b.start(after)
    return old


@rules.rule
def lower_atomic(op: AtomicUpdate, b: LlvmRewriter) -> Value | None:
    value, kind = b.lowered(op.value), op.kind
    if is_small_float(op.value.type) and kind != "assign":
        return None
    if value.type.bits not in _ATOMIC_WIDTHS or kind not in _ATOMIC_OPERATIONS:
        name = atomic_operation(kind)
        return _update_in_loop(op, b, lambda old: value if kind == "assign" else b.op(name, old, value))
    address = Descriptor(b, op.memref).element_pointer(op.indices)
    return b.llvm.atomicrmw(
        address,
        value,
        bin_op=_ATOMIC_OPERATIONS[kind],
        ordering=_ordering(op),
        syncscope=_scope(op),
        attrs=dict(_IN_DEVICE_MEMORY) if _scope(op) else None,
    )


def _compare_and_swap(op: GenericAtomicUpdate, b: LlvmRewriter) -> Value | None:
    """One instruction for a body that yields `select(bits(old) == expected, new, old)`."""
    (old,), (*casts, test, choice, last) = op.body.entry.args, op.body.entry.ops
    is_swap = (
        [each.name for each in (*casts, test, choice)] in (_SWAP, _SWAP[1:])
        and all(cast.operands == [old] for cast in casts)
        and isinstance(test, CompareIntegers)
        and test.predicate == "eq"
        and test.operands[0] is (casts[0].results[0] if casts else old)
        and choice.operands[::2] == [test.results[0], old]
        and last.operands == choice.results
        and test.operands[1] is not test.operands[0]
        and choice.operands[1] not in (old, *test.operands[:1], *test.results)
    )
    if not is_swap or old.type.bits not in _ATOMIC_WIDTHS:
        return None
    address, expected = Descriptor(b, op.memref).element_pointer(op.indices), b.lowered(test.operands[1])
    new = b.bitcast(b.lowered(choice.operands[1]), expected.type)
    # A swap that fails is a load, which cannot release.
    failure = {"acq_rel": "acquire", "release": "monotonic"}.get(_ordering(op), _ordering(op))
    return b.bitcast(b.member(_swap(op, b, address, expected, new, failure), 0), b.types[old.type])


@rules.rule
def lower_generic_atomic(op: GenericAtomicUpdate, b: LlvmRewriter) -> Value:
    def update(old: Value) -> Value:
        *body, last = op.body.entry.ops
        b.replace(op.body.entry.args[0], old)
        for inner in body:
            b.insert(inner)
        return b.lowered(last.operands[0])

    is_ours = ORDERING in op.attrs and len(op.body.entry.ops) > 2
    return (is_ours and _compare_and_swap(op, b)) or _update_in_loop(op, b, update)


def _is_dense(type: MemRefType) -> bool:
    strides, _ = type.strides_and_offset or (None, None)
    return not type.layout or (type.is_static and strides == row_major_strides(type.shape))


def _loops(stack: ExitStack, b: LlvmRewriter, sizes: Sequence[int | Value]) -> list[Value]:
    return [stack.enter_context(b.counting_to(b.as_index(size))) for size in sizes]


@rules.rule
def lower_copy(op: Copy, b: LlvmRewriter) -> tuple[()] | None:
    if not all(isinstance(operand.type, MemRefType) for operand in op.operands):
        return None
    source, target = Descriptor(b, op.source), Descriptor(b, op.target)
    if _is_dense(source.type) and _is_dense(target.type) and not b.optimizes:
        size = b.as_index(times(b, dense_strides(b, source.sizes())[1], size_of(source.element_type)))
        start = source.buffer_pointer()
        b.llvm.intr_memcpy(target.buffer_pointer(), start, size, is_volatile=False)
        return ()
    with ExitStack() as stack:
        indices = _loops(stack, b, source.sizes())
        element = b.llvm.load(
            source.element_pointer(indices), type=b.stored_type(source.type, source.element_type)
        )
        b.llvm.store(element, target.element_pointer(indices))
    return ()
