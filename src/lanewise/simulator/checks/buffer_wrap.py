"""A buffer's size or an offset in it has lost its high bits, so that an access goes to the wrong place."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.moves import lane_values, scalar
from lanewise.simulator.graph.nodes import Graph, Node, Opcode, const
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint, as_mask, lowest_bit

_OFFSETS = 1 << 32


class BufferWrap(Check):
    """An offset is found as an index times a constant. Instructions that make descriptors state the sizes."""

    kind = "buffer-wrap"
    help = "a buffer reaches 4 GiB: move its base instead, or use a plain pointer"
    moments = (Moment.SCALING,)

    def instrument(self, graph: Graph) -> None:
        sound: set[tuple[Node, int]] = set()

        def with_event(node: Node) -> list[Node]:
            if node.op is not Opcode.ACCESS or not node.access.buffer or node.access.mask:
                return [node]
            offset, *choice = _chosen_offset(node.args[0])
            index, scale = _factors(offset)
            if scale * (1 << 8 * index.size) <= _OFFSETS or index.op is Opcode.CONST:
                return [node]
            if _has_cut_constant(index, 32 - _trailing_zeros(scale), sound):
                return [node]
            limit = const(min(_OFFSETS // scale, _OFFSETS - 1), index.size)
            args = [index, limit, const(scale, 8), node.args[-3], *choice]
            return [Node(Opcode.EVENT, args, 0, Event(Moment.SCALING), node.site), node]

        if not graph.is_compiled:
            graph.replace_each(with_event)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        own, shared, _, scale, records, *choice = r.operands
        indices = (lane_values(own, r.lanes) + lane_values(shared, r.lanes)).to("i64", signed=True)
        offsets = indices * scalar(scale)
        is_lost = offsets.cmp("sge", _OFFSETS) | offsets.cmp("slt", -_OFFSETS // 2)
        wraps = is_lost & (offsets & _OFFSETS - 1).cmp("ult", lane_values(records, r.lanes))
        if choice:
            wraps &= lane_values(choice[0], r.lanes).cmp("eq", scalar(choice[1]))
        lanes = as_mask(wraps) & r.exec
        self.fail(place, lanes, offsets[lowest_bit(lanes) & r.lanes - 1])

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        offset = evidence.details[0]
        problem = f"the offset of this buffer {evidence.site.label} is {offset} bytes"
        return Account(f"{problem}, which wraps to {offset % _OFFSETS} in its 32 bits", cls.help)


def _chosen_offset(offset: Node) -> list[Node]:
    """Where other lanes get a constant that switches them off: the offset, a flag, and its value when it is used."""
    if offset.computes == "select":
        flag, chosen, otherwise = offset.args
        if otherwise.op is Opcode.CONST or chosen.op is Opcode.CONST:
            is_first = otherwise.op is Opcode.CONST
            return [chosen if is_first else otherwise, flag, const(is_first, 1)]
    return [offset]


def _scaled(value: Node) -> tuple[Node, int]:
    if value.computes in ("shl", "mul") and (amount := value.args[1].constant) is not None:
        return value.args[0], 1 << amount % 32 if value.computes == "shl" else amount
    return value, 1


def _factors(offset: Node) -> tuple[Node, int]:
    index, scale = _scaled(offset)
    if index.computes == "trunc" and index.args[0].size == 8:
        index = index.args[0]
    return (index, scale) if 0 < scale <= 64 else (offset, 1)


def _trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1


def _has_cut_constant(index: Node, bits: int, sound: set[tuple[Node, int]]) -> bool:
    """Whether an optimiser may have used the fact that only the low `bits` of the index count.

    LLVM clears the others in constants, so that `(i - 1) * 4` becomes `(i + 0x3FFFFFFF) << 2`, which wraps
    rightly. `sound` remembers the values that have no such constant.
    """
    work, seen = [(index, bits)], set()
    while work:
        if (entry := work.pop()) in seen or entry in sound:
            continue
        seen.add(entry)
        node, bits = entry
        if node.op is Opcode.CONST:
            if node.bits.bit_length() == bits:
                return True
        elif node.op in (Opcode.PHI, Opcode.COMPUTE, Opcode.ASSEMBLE) and bits > 0:
            value, scale = _scaled(node)
            work += [(value, bits - _trailing_zeros(scale))] if scale > 1 else []
            work += [(each, bits) for each in node.args]
    sound |= seen
    return False
