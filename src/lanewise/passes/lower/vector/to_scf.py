"""Unrolls vector transfers into loads and stores of one row, or of one element, under masks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product

from lanewise.dialects.vector.memory import Transfer, TransferRead, TransferWrite
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import Type, i1, index, vector

rules = RuleSet()


def run(
    op: Op,
    *,
    full_unroll: bool = False,
    target_rank: int = 1,
    lower_tensors: bool = False,
    lower_scalable: bool = False,
) -> None:
    rewrite(op, rules)


class _Transfer:
    """Cuts a transfer into pieces whose elements are neighbours both in the vector and in memory."""

    def __init__(self, op: Transfer, b: Rewriter, type: Type) -> None:
        self.op, self.b, self.type, base = op, b, type, op.base.type
        if base.element.shape:
            raise op.error(
                f"cannot move parts of the vectors in {base}", help="use memref.load and memref.store"
            )
        # For each dimension of the vector, that of the memref; None where it is a broadcast.
        self.axes = [result.left if result.kind == "d" else None for result in op.permutation_map.results]
        self.by_rows = base.has_contiguous_rows and self.axes[-1:] == [base.rank - 1]
        self.piece_type = vector(type.shape[-1] if self.by_rows else 1, type.element)
        self.sizes = {
            axis: b.memref.dim(op.base, b.constant(axis, index))
            for axis, inside in zip(self.axes, op.in_bounds)
            if axis is not None and not inside
        }

    def positions(self) -> Iterator[tuple[int, ...]]:
        return product(*map(range, self.type.shape[: -1 if self.by_rows else None]))

    def steps(self, position: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
        """How far along each dimension of the memref a position lies."""
        return tuple(sorted((axis, step) for axis, step in zip(self.axes, position) if axis is not None))

    def place(self, steps: tuple[tuple[int, int], ...]) -> tuple[list[Value], Value | None]:
        """The indices of a piece, and its mask if it needs one."""
        op, b, mask_type = self.op, self.b, self.piece_type.with_element(i1)
        indices, masks = op.indices, []
        for axis, step in steps:
            indices[axis] = b.arith.addi(indices[axis], b.constant(step, index)) if step else indices[axis]
        for axis, size in self.sizes.items():
            if self.by_rows and axis == len(indices) - 1:
                masks.append(b.vector.create_mask([b.arith.subi(size, indices[axis])], type=mask_type))
            else:
                masks.append(
                    b.vector.broadcast(b.arith.cmpi(indices[axis], size, predicate="slt"), type=mask_type)
                )
        if op.mask:  # Its dimensions are in the order of the memref's.
            position = [step for _, step in steps] if steps or self.by_rows else [0] * op.mask.type.rank
            masks.append(self.piece_of(op.mask, position))
        return indices, reduce(b.arith.andi, masks) if masks else None

    def piece_of(self, whole: Value, position: Sequence[int]) -> Value:
        b, type = self.b, self.piece_type.with_element(whole.type.element)
        if self.by_rows:
            return b.vector.extract(whole, static_position=position, type=type) if position else whole
        return b.vector.broadcast(
            b.vector.extract(whole, static_position=position, type=type.element), type=type
        )


@rules.rule
def unroll_read(op: TransferRead, b: Rewriter) -> Value:
    type = op.result.type
    transfer, pieces, loaded = _Transfer(op, b, type), [], {}
    for position in transfer.positions():
        steps = transfer.steps(position)
        if steps not in loaded:
            indices, mask = transfer.place(steps)
            if mask:
                padding = b.vector.broadcast(op.padding, type=transfer.piece_type)
                piece = b.vector.maskedload(op.base, indices, mask, padding)
            else:
                piece = b.vector.load(op.base, indices, type=transfer.piece_type)
            loaded[steps] = (
                piece if transfer.by_rows else b.vector.extract(piece, static_position=[0], type=type.element)
            )
        pieces.append(loaded[steps])
    if not transfer.by_rows:
        return b.vector.from_elements(pieces, type=type)
    if type.rank == 1:
        return pieces[0]
    whole = b.ub.poison(type=type)
    for position, row in zip(transfer.positions(), pieces):
        whole = b.vector.insert(row, whole, static_position=position)
    return whole


@rules.rule
def unroll_write(op: TransferWrite, b: Rewriter) -> tuple[()]:
    transfer = _Transfer(op, b, op.value_to_store.type)
    for position in transfer.positions():
        indices, mask = transfer.place(transfer.steps(position))
        piece = transfer.piece_of(op.value_to_store, position)
        if mask:
            b.vector.maskedstore(op.base, indices, mask, piece)
        else:
            b.vector.store(piece, op.base, indices)
    return ()
