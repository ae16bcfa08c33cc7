"""The workgroup's barrier, where a wave signals it first and waits for it later."""

from __future__ import annotations

from lanewise.simulator.emitter import Function
from lanewise.simulator.instructions.named_barriers import state_word
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint


def signal_barrier(f: Function, r: Registers) -> None:
    """Its result, if it has one, says whether this wave is the first to signal."""
    place = InsertionPoint(f)
    for result in r.results:
        result.address.store((~place.worker.signalled.any()).to(result.shape.element))
    place.worker.signalled |= 1 << place.wave.index


def barrier_state(f: Function, r: Registers) -> None:
    worker = InsertionPoint(f).worker
    r.results[0].address.store(state_word(f.math("ctpop", worker.signalled), f.math("ctpop", worker.live)))
