"""Barriers, cache controls and messages."""

from __future__ import annotations

import re

from lanewise.machine_code.decoder import M0, Decoded
from lanewise.simulator.frontends.isa.machine import (
    Machine,
    lifts,
)
from lanewise.simulator.frontends.isa.terms import FLAG
from lanewise.simulator.graph.effects import Event, Moment, Ordering, Scope
from lanewise.simulator.graph.nodes import I1, I32
from lanewise.simulator.instructions import barriers


@lifts("s_barrier")
def _barrier(m: Machine, d: Decoded) -> None:
    barriers.meet(m.b)


@lifts("s_barrier_(signal(_isfirst)?|wait|init|join|leave)|s_get_barrier_state")
def _split_barrier(m: Machine, d: Decoded) -> None:
    """A named barrier's number is in the low bits of its operand, and M0 may hold its members in the high ones."""
    name = f"amdgcn.{d.name}".replace("_", ".")
    field = "src0" if "src0" in d.operands else "simm16"
    word = (
        m.term(d.operands[field].number if field in d.operands else 0)
        if field != "src0"
        else m.source(d, field, "u32")
    )
    is_m0 = field == "src0" and d.operands[field].file == "s"
    operands, members = [word.node], (m.scalar(M0) >> 16 & 0x7F).node
    if (is_m0 and "isfirst" not in name) or re.search("init|join", name):
        name = name.replace("signal", "signal.var").replace("get.", "get.named.")
        operands = [((word & 31) * barriers.BARRIER_SPACING).node]
        if re.search("init|var", name):
            operands.append(members)
    if "isfirst" in name:
        is_first = m.term(m.b.value(name, *operands, result=I1), FLAG)
        m.set_scc(lambda: is_first)
    elif "state" in name:
        m.write(d, "dst", m.b.value(name, *operands, result=I32))
    else:
        m.b.emit(name, *operands)


@lifts("buffer_(inv|invl2|wbinvl1.*|wbl2|gl[01]_inv)|global_(inv|wb|wbinv)")
def _cache_control(m: Machine, d: Decoded) -> None:
    fields = d.modifiers
    is_narrow = "gl0" in d.name or fields.get("sc1") == 0 or fields.get("scope", 2) < 2
    ordering = Ordering(Scope.WORKGROUP if is_narrow else Scope.DEVICE, "inv" in d.name, "wb" in d.name)
    m.b.event(Event(Moment.FENCE, ordering))


@lifts("s_sendmsg")
def _message(m: Machine, d: Decoded) -> None:
    m.b.emit("amdgcn.s.sendmsg", d.operands["simm16"].number, 0)
