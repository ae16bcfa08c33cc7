"""Small helpers that only check or keep the books: indices, exec masks, shadows, waits."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from lanewise.simulator.checks.lds_checks import stamp_wave
from lanewise.simulator.emitter import Function
from lanewise.simulator.graph.moves import lane_value, lane_values, lanes_with_bits, scalar
from lanewise.simulator.graph.nodes import I64, Call
from lanewise.simulator.instructions.named_barriers import state_word
from lanewise.simulator.meaning import Helper, Registers, Shape
from lanewise.simulator.state import (
    Counter,
    Fault,
    Mode,
    Place,
    Sink,
    Tally,
    all_lanes,
    as_mask,
    element,
    lowest_bit,
)


def effect(build: Callable[..., None], *static: Hashable, scalars: int = 0) -> Call:
    """A call of a helper that has no result, and takes only this many uniform i64."""
    return Call(Helper(build, static), (I64,) * scalars, scalars=tuple(range(scalars)), effect=True)


def check_indices_call(rank: int) -> Call:
    """Its operands are, for each dimension, the two parts of the index and the size."""
    return effect(check_indices, scalars=3 * rank)._replace(guarded=True)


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


def require_defined_call(shape: Shape, sink: Sink) -> Call:
    return Call(Helper(require_defined, (sink,)), (shape,), effect=True, takes_mode=True, only_tracking=True)


def require_defined(f: Function, r: Registers, sink: Sink, mode: Mode) -> None:
    Place(f).fault_in(lanes_with_bits(r.shadows[0]) & r.exec, Fault.UNINITIALISED, sink)


def require_full_wave(f: Function, r: Registers) -> None:
    Place(f).fault_in(r.exec ^ all_lanes(r.lanes), Fault.PARTIAL_MATRIX, r.exec)


def require_converged(f: Function, r: Registers) -> None:
    place = Place(f)
    place.fault_in(r.exec ^ place.wave.lanes, Fault.DIVERGENT_BARRIER, r.exec)


def signal_barrier(f: Function, r: Registers) -> None:
    """Its result, if it has one, says whether this wave is the first to signal."""
    place = Place(f)
    for result in r.results:
        result.address.store((~place.worker.signalled.any()).to(result.shape.element))
    place.worker.signalled |= 1 << place.wave.index
    stamp_wave(place)


def barrier_state(f: Function, r: Registers) -> None:
    worker = Place(f).worker
    r.results[0].address.store(state_word(f.math("ctpop", worker.signalled), f.math("ctpop", worker.live)))


def require_signalled(f: Function, r: Registers) -> None:
    place = Place(f)
    with f.when(~(place.worker.signalled >> place.wave.index & 1).any()):
        place.fault(Fault.UNSIGNALLED_BARRIER, lowest_bit(r.exec))


def trap(f: Function, r: Registers) -> None:
    r.fail(r.exec)


def trap_if(f: Function, r: Registers) -> None:
    r.fail(as_mask(r.operands[0].read().cmp("ne", 0)) & r.exec)


def count_execution(f: Function, r: Registers) -> None:
    place = Place(f)
    element(place.worker.pointer("tallies"), place.site.to("i64"), Tally).executions += 1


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
