"""Helpers that move bytes between slots without computing on them."""

from __future__ import annotations

from math import gcd

from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.graph.nodes import raw
from lanewise.simulator.meaning import Registers, Slot
from lanewise.simulator.state import all_lanes, as_mask, lowest_bit

_SHUFFLED_UP_TO = 32  # bytes per lane; wider values move faster lane by lane


def scalar(slot: Slot) -> Val:
    """A uniform operand, or lane 0 of another."""
    return slot.address.load(slot.shape.element)


def lane_value(slot: Slot, lane: Val) -> Val:
    return scalar(slot if slot.lanes == 1 else slot.part(lane, 1))


def lane_values(slot: Slot, lanes: int) -> Val:
    return scalar(slot).splat(lanes) if slot.lanes == 1 else slot.read()


def copy_bytes(target: Val, source: Val, size: int) -> None:
    if size > 512:
        return target.f.copy(target, source, size)
    for start in range(0, size, 64):
        shape = raw(min(64, size - start))
        (target + start).store((source + start).load(vec(shape.element, shape.count * (shape.count > 1))))


def copy_slot(target: Slot, source: Val) -> None:
    size = target.lanes * target.shape.size
    step = min(size & -size, 512)
    with source.f.loop(size, step) as offset:
        copy_bytes(target.address + offset, source + offset, step)


def fill(f: Function, r: Registers) -> None:
    """A uniform scalar, repeated over the whole result."""
    pattern, result = scalar(r.operands[0]).splat(r.lanes), r.results[0]
    with f.loop(r.lanes * result.shape.size, r.lanes * r.operands[0].shape.size) as offset:
        (result.address + offset).store(pattern)


def broadcast(f: Function, r: Registers, offset: int) -> None:
    """Bytes of lane 0, for every lane."""
    r.results[0].write((r.operands[0].address + offset).load(r.results[0].shape.element).splat(r.lanes))


def part(f: Function, r: Registers, preceding: int) -> None:
    """One of the results of a helper that has several."""
    copy_slot(r.results[0], r.operands[0].address + preceding * r.lanes)


def _copy_lanes(target: Slot, source: Slot, mask: Val) -> None:
    f = mask.f
    if target.shape.count == 1:
        flags = mask.to(f"i{target.lanes}").bitcast(vec("i1", target.lanes))
        target.write(flags.select(source.read(), target.read()))
        return
    with f.when(mask.cmp("eq", all_lanes(target.lanes))):
        copy_slot(target, source.address)
        f.ret()
    with f.each_bit(mask) as lane:
        copy_bytes(target.at(lane), source.at(lane), target.shape.size)


def copy_active(f: Function, r: Registers) -> None:
    _copy_lanes(r.results[0], r.operands[0], r.exec)


def copy_first(f: Function, r: Registers) -> None:
    """The other operands are there only for their shadows."""
    copy_slot(r.results[0], r.operands[0].address)


def choose(f: Function, r: Registers) -> None:
    """A select between whole vectors."""
    condition, chosen, otherwise = r.operands
    copy_slot(r.results[0], otherwise.address)
    _copy_lanes(r.results[0], chosen, as_mask(condition.read().cmp("ne", 0)))


def lanes_where(f: Function, r: Registers) -> None:
    r.results[0].address.store(as_mask(r.operands[0].read().cmp("ne", 0)))


def first_active(f: Function, r: Registers) -> None:
    r.results[0].address.store(lane_value(r.operands[0], lowest_bit(r.exec)))


def join_runs(f: Function, r: Registers, lengths: tuple[int, ...]) -> None:
    """A run of bytes from each operand, whose address is that of the run in lane 0."""
    result = r.results[0]
    sizes = [result.shape.size, *(operand.shape.size for operand in r.operands)]
    if max(sizes) > _SHUFFLED_UP_TO // (1 if len(lengths) == 2 else 2):
        with f.loop(r.lanes, unroll=max(1, 8 >> (len(lengths) - 1).bit_length())) as lane:
            offset = 0
            for operand, length in zip(r.operands, lengths):
                copy_bytes(result.at(lane) + offset, operand.at(lane), length)
                offset += length
        return
    unit, lanes = gcd(8, *sizes, *lengths), min(r.lanes, 64 >> (max(sizes) - 1).bit_length())
    width = result.shape.size // unit
    with f.loop(r.lanes, lanes, unroll=4) as first:
        joined, offset = f.poison(vec(f"i{8 * unit}", lanes * width)), 0
        for operand, length in zip(r.operands, lengths):
            stride = operand.shape.size // unit
            source = operand.at(first).load(vec(joined.element, lanes * stride))
            run = range(offset, offset + length // unit)
            picks = [
                lane * stride + i - offset if i in run else -1 for lane in range(lanes) for i in range(width)
            ]
            blend = [i + joined.count * (pick >= 0) for i, pick in enumerate(picks)]
            joined, offset = joined.shuffle(blend, source.shuffle(picks)), run.stop
        result.at(first).store(joined)


def _element_at(vector: Slot, index: Slot, lane: Val) -> Val:
    position = lane.f.math("umin", lane_value(index, lane).to("i64"), vector.shape.count - 1)
    return vector.at(lane) + position * vector.shape.element_size


def extract_element(f: Function, r: Registers) -> None:
    with f.loop(r.lanes, unroll=8) as lane:
        source = _element_at(r.operands[0], r.operands[1], lane)
        copy_bytes(r.results[0].at(lane), source, r.results[0].shape.size)


def insert_element(f: Function, r: Registers) -> None:
    vector, value, index = r.operands
    copy_slot(r.results[0], vector.address)
    with f.loop(r.lanes, unroll=8) as lane:
        copy_bytes(_element_at(r.results[0], index, lane), value.at(lane), value.shape.size)


def pack(f: Function, r: Registers) -> None:
    """Elements of an odd width, from one container each to a stream of bits."""
    source, result = r.operands[0], r.results[0]
    bits, count = source.shape.bits, source.shape.count
    if bits == 4 and count % 2 == 0:
        with f.loop(r.lanes * result.shape.size, 32) as offset:
            pairs = (source.address + offset * 2).load(vec("i16", 32))
            (result.address + offset).store((pairs | pairs >> 4).to("i8"))
        return
    with f.loop(r.lanes) as lane:
        elements = source.part(lane, 1).read().to(f"i{bits}")
        result.at(lane).store(elements.bitcast(f"i{bits * count}").to(f"i{8 * result.shape.size}"))


def unpack(f: Function, r: Registers) -> None:
    source, result = r.operands[0], r.results[0]
    bits, count = result.shape.bits, result.shape.count
    if bits == 4 and count % 2 == 0:
        with f.loop(r.lanes * source.shape.size, 32) as offset:
            pairs = (source.address + offset).load(vec("i8", 32)).to("i16")
            (result.address + offset * 2).store((pairs | pairs << 4) & 0x0F0F)
        return
    with f.loop(r.lanes) as lane:
        stream = source.at(lane).load(f"i{8 * source.shape.size}").to(f"i{bits * count}")
        result.at(lane).store(stream.bitcast(vec(f"i{bits}", count)).to(result.shape.element))


def lanes_with_bits(slot: Slot) -> Val:
    """The mask of lanes in which a slot is not all zero."""
    f, shape = slot.address.f, raw(slot.shape.size)
    if slot.lanes == 1:
        return f.const("i64", 0)  # Only shadows are asked about, and a uniform value's is clean.
    if shape.count == 1:
        return as_mask(slot.read(shape.element).cmp("ne", 0))
    mask = f.variable(f.const("i64", 0))
    with f.loop(slot.lanes) as lane:
        mask.set(mask.get() | slot.at(lane).load(vec(shape.element, shape.count)).any().to("i64") << lane)
    return mask.get()


def spread_shadow(f: Function, r: Registers) -> None:
    """Taint all of the result in each lane where the operand is tainted at all."""
    result = r.results[0]
    with f.each_bit(lanes_with_bits(r.operands[0])) as lane:
        f.fill(result.at(lane), 0xFF, result.shape.size)
