"""Transposed loads: each lane reads a run of items, and then items change lanes."""

from __future__ import annotations

from lanewise.hardware.lanes import TRANSPOSED_LOADS
from lanewise.simulator.emitter import Function, vec
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.nodes import I32, Call, Node, raw
from lanewise.simulator.instructions.builder import Builder, packed_size
from lanewise.simulator.instructions.ids import lane_number
from lanewise.simulator.instructions.instruction import Instruction, Refusal
from lanewise.simulator.instructions.pointers import pointer
from lanewise.simulator.instructions.registry import meanings
from lanewise.simulator.meaning import Helper, Registers
from lanewise.simulator.state import Intent


@meanings({f"amdgcn.{name}": name for name in TRANSPOSED_LOADS})
def transposed_load(b: Builder, i: Instruction, name: str) -> Node:
    load, lanes, readers = TRANSPOSED_LOADS[name], b.mode.lanes, b.target.chip.wave
    size = load.size * readers // lanes
    if packed_size(i.result) != size or (lanes != readers and load.element_bits < 8):
        raise Refusal(f"in a wave of {lanes} it gives each lane {size} bytes, not a {i.result}")
    b.event(Event(Moment.WHOLE_WAVE), site=b.site(name))
    reading = b.compare("ult", I32, lane_number(b), readers) if lanes > readers else None
    data = pointer(b, i._replace(alignment=load.alignment), 0).access(load.size, Intent.READ, mask=reading)
    call = Call(Helper(_transpose, (name, readers)), (raw(load.size),), (raw(size),), pinned=True, moves=(0,))
    return b.from_bytes(b.call(call, data), i.result)


def _transpose(f: Function, r: Registers, name: str, lanes: int) -> None:
    _, bits, items, source = TRANSPOSED_LOADS[name]
    loaded, result = r.operands[0], r.results[0]
    places = [[source(lane, n) for n in range(items)] for lane in range(lanes)]
    picks = [[lane * items + item for lane, item in row] for row in places]
    if r.lanes > lanes:  # Only the first half of the wave reads, and each half gets half of the items.
        halves = (pick for start in (0, items // 2) for row in picks for pick in row[start:][: items // 2])
        return result.write(loaded.part(0, lanes).read(f"i{bits}").shuffle(halves))
    if bits >= 8:  # These stay within 16 lanes.
        with f.loop(lanes, 16) as first:
            group = loaded.at(first).load(vec(f"i{bits}", 16 * items))
            result.at(first).store(group.shuffle(pick for row in picks[:16] for pick in row))
        return
    sources, word = f.table("i8", [lane for row in places for lane, _ in row]), f"i{bits * items}"
    columns = f.table(
        "i8", [row[0][1] * bits for row in places]
    )  # A lane takes the same item of each source.
    with f.loop(lanes) as lane:
        value, shift = f.const(word, 0), (columns + lane).load("i8").to(word)
        for n in range(items):
            other = loaded.at((sources + (lane * items + n)).load("i8").to("i64")).load(word)
            value |= (other >> shift & (1 << bits) - 1) << n * bits
        result.at(lane).store(value)
