"""Small helpers that only check or keep the books: indices, exec masks, shadows, waits."""

from __future__ import annotations

from lanewise.hardware.chips import WIDEST_ACCESS, Chip, Feature
from lanewise.simulator.checks.lds_checks import stamp_wave
from lanewise.simulator.emitter import Function
from lanewise.simulator.graph.effects import Event, Moment, Scope
from lanewise.simulator.graph.moves import lane_value, lane_values, lanes_with_bits, scalar
from lanewise.simulator.graph.nodes import Graph, Node, Opcode, const, effect
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import (
    Counter,
    Fault,
    Mode,
    Place,
    Space,
    all_lanes,
    as_mask,
    lowest_bit,
)


def check_indices(f: Function, r: Registers) -> None:
    dimensions = [r.operands[start : start + 3] for start in range(0, len(r.operands), 3)]
    outside = f.const("i64", 0)
    for dimension in dimensions:
        a, b, size = (lane_values(slot, r.lanes) for slot in dimension)
        outside |= as_mask((a + b).cmp("uge", size))
    with f.when((outside & r.exec).any()):
        lane = lowest_bit(outside & r.exec)
        values = [[lane_value(slot, lane) for slot in dimension] for dimension in dimensions]
        Place(f).fault(Fault.BAD_INDEX, lane, *(detail for a, b, size in values for detail in (a + b, size)))


def require_full_wave(f: Function, r: Registers) -> None:
    Place(f).fault_in(r.exec ^ all_lanes(r.lanes), Fault.PARTIAL_MATRIX, r.exec)


def require_converged(f: Function, r: Registers) -> None:
    place = Place(f)
    place.fault_in(r.exec ^ place.wave.lanes, Fault.DIVERGENT_BARRIER, r.exec)


def require_signalled(f: Function, r: Registers) -> None:
    place = Place(f)
    with f.when(~(place.worker.signalled >> place.wave.index & 1).any()):
        place.fault(Fault.UNSIGNALLED_BARRIER, lowest_bit(r.exec))


def count_issued(f: Function, r: Registers, counter: Counter) -> None:
    count = Place(f).wave.at("issued") + 8 * counter
    count.store(count.load("i64") + scalar(r.operands[0]))


def wait(f: Function, r: Registers, counter: Counter) -> None:
    Place(f).service("wait", counter, scalar(r.operands[0]))


def trust_waves(f: Function, r: Registers) -> None:
    """A wave that polls a flag may be ordered after the others by it."""
    Place(f).service("advance_epoch")


def trust_workgroup(f: Function, r: Registers) -> None:
    """A workgroup that acts on what an atomic returned may hold a lock, so its stores conflict with none."""
    Place(f).worker.owner = 0


def write_event(f: Function, r: Registers, event: Event, mode: Mode) -> None:
    place = Place(f)
    match event.moment:
        case Moment.FAILURE:
            r.fail(lanes_with_bits(r.operands[0]) & r.exec if r.operands else r.exec)
        case Moment.INDICES:
            check_indices(f, r)
        case Moment.WHOLE_WAVE:
            require_full_wave(f, r)
        case Moment.USE:
            lanes = lanes_with_bits(r.shadows[0]) & r.exec & scalar(r.operands[1])
            place.fault_in(lanes, Fault.UNINITIALISED, event.sink)
        case Moment.FENCE:
            place.service("wait", Counter.FENCE, 0)
        case Moment.ISSUE:
            count_issued(f, r, event.counter)
        case Moment.WAIT:
            wait(f, r, event.counter)
        case Moment.BARRIER:
            require_converged(f, r)
        case Moment.SIGNAL:
            stamp_wave(place)
        case Moment.AWAIT:
            require_signalled(f, r)
        case Moment.NAMED_PASS:
            trust_waves(f, r)


def attach_checks(graph: Graph, mode: Mode, chip: Chip, has_flat_lds: bool, counts_itself: bool) -> None:
    heard = {Moment.FAILURE, Moment.INDICES, Moment.AWAIT}
    if mode.checks:
        heard |= {Moment.WHOLE_WAVE, Moment.BARRIER, Moment.SIGNAL, Moment.NAMED_PASS}
        if any(node.access.counters for node in graph.accesses()):
            heard |= {Moment.FENCE, Moment.ISSUE, Moment.WAIT}

    def checked(node: Node) -> list[Node]:
        if node.op is Opcode.EVENT:
            return [node] if node.event.moment in heard and node.event.ordering.scope > Scope.WAVE else []
        nodes = [node]
        if node.op is Opcode.ACCESS and mode.checks:
            access = node.access
            node.tainted = not access.writes and (access.space is Space.LDS or has_flat_lds)
            node.payload = access._replace(avoids_lds=not access.writes and not node.tainted)
            counts = access.space is Space.GLOBAL and (node.size or Feature.WAITCNT_GFX9 in chip.has)
            if Moment.ISSUE in heard and counts and not counts_itself:
                instructions = const(-(-access.size // WIDEST_ACCESS), 8)
                nodes.append(Node(Opcode.EVENT, [instructions], 0, Event(Moment.ISSUE)))
            if node in graph.locks and node in graph.deciding:
                nodes.append(Node(Opcode.CALL, (), 0, effect(trust_waves)))
            if node in graph.locks and access.space is Space.GLOBAL:
                nodes.append(Node(Opcode.CALL, (), 0, effect(trust_workgroup)))
        return nodes

    graph.replace_each(checked)
