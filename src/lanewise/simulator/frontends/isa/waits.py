"""What each instruction adds to the wave's counters or waits for, and the check that a load is awaited.

A pass over all paths finds the uses that might come too early. Compiled code has none, and pays nothing.
For the rest the kernel counts as it runs, so that only the path that is taken is judged.
"""

from __future__ import annotations

import re
from enum import IntEnum
from functools import reduce
from itertools import zip_longest
from operator import or_
from typing import NamedTuple

from lanewise.hardware.chips import Chip, Feature
from lanewise.hardware.counters import SPLIT_COUNTER_MAX, decode_waitcnt, waitcnt_layout
from lanewise.machine_code.decoder import NULL, Decoded, Operand
from lanewise.machine_code.text import operand_text
from lanewise.simulator.frontends.isa.flow import Placed, Stretch
from lanewise.simulator.frontends.isa.machine import Machine, bank_slot
from lanewise.simulator.frontends.isa.terms import FLAG, Term
from lanewise.simulator.frontends.isa.words import FIRST_COUNT, SKIPPING
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.state import Counter

KIND = "early-use"


class Queue(IntEnum):
    """Instructions of one queue end in order, except scalar ones."""

    LOADS = 0  # and on gfx9 stores
    LDS = 1
    SCALAR = 2
    STORES = 3
    ASYNC = 4
    TENSOR = 5


_COUNTERS = {
    Queue.LOADS: Counter.MEMORY,
    Queue.LDS: Counter.LDS,
    Queue.STORES: Counter.STORES,
    Queue.ASYNC: Counter.ASYNC,
    Queue.TENSOR: Counter.TENSOR,
}
_QUEUES = {
    **dict.fromkeys(("vm", "load"), (Queue.LOADS,)),
    **dict.fromkeys(("vs", "store"), (Queue.STORES,)),
    "lgkm": (Queue.LDS, Queue.SCALAR),
    "ds": (Queue.LDS,),
    "km": (Queue.SCALAR,),
    "async": (Queue.ASYNC,),
    "tensor": (Queue.TENSOR,),
}
_RETURNING = (Queue.LOADS, Queue.LDS, Queue.SCALAR)
_FILE_STARTS = {"s": 0, "a": 128, "v": 384}  # Sets of registers are integers with a bit for each half.
_HALVES = 1 << 12


class Traffic(NamedTuple):
    uses: int
    loads: int
    issues: tuple[Queue, ...]
    waits: dict[Queue, int]


def _halves(operand: Operand, bank: int = 0) -> int:
    if operand.file not in _FILE_STARTS or (operand.file == "s" and operand.number >= NULL):
        return 0
    bits = (1 << 2 * operand.words) - 1 if operand.half is None or operand.file == "s" else 1 << operand.half
    return bits << 2 * (_FILE_STARTS[operand.file] + operand.number + 256 * bank * (operand.file == "v"))


def _issues(d: Decoded, chip: Chip) -> tuple[Queue, ...]:
    if d.encoding == "smem" or d.name.startswith(("s_sendmsg", "s_get_barrier_state")):
        return (Queue.SCALAR,)
    if d.encoding == "ds":
        return (Queue.ASYNC if "async" in d.name else Queue.LDS,)
    if d.encoding not in ("flat", "buffer") or re.search("prefetch|gl._inv", d.name):
        return ()
    if "async" in d.name:
        return (Queue.ASYNC,)
    is_store = re.search("store|_wb", d.name) or ("atomic" in d.name and not d.returns)
    queue = Queue.STORES if is_store and Feature.WAITCNT_GFX9 not in chip.has else Queue.LOADS
    return (queue, Queue.LDS) if d.name.startswith("flat") else (queue,)


def _waits(d: Decoded, chip: Chip) -> dict[Queue, int]:
    if d.name == "s_wait_idle":
        return dict.fromkeys(Queue, 0)
    if not d.name.startswith("s_wait") or "simm16" not in d.operands:
        return {}
    number, names = d.operands["simm16"].number, re.findall("_([a-z]+)cnt", d.name[6:])
    counts = decode_waitcnt(chip, number) if d.name == "s_waitcnt" else {}
    counts |= {name: number >> 8 * at & SPLIT_COUNTER_MAX for at, name in enumerate(reversed(names))}
    return {
        queue: count
        for name, count in counts.items()
        for queue in _QUEUES.get(name, ())
        if queue is not Queue.SCALAR or not count
    }


def result_field(d: Decoded) -> str:
    """The operand that a memory instruction fills, if it has one."""
    if d.encoding == "buffer":
        return "data" if "load" in d.name or ("atomic" in d.name and d.returns) else ""
    return (
        ""
        if d.encoding == "smem" and ("store" in d.name or ("atomic" in d.name and not d.returns))
        else "dst"
    )


def traffic_of(d: Decoded, chip: Chip, banks: int) -> Traffic:
    issues, uses, loads = _issues(d, chip), 0, 0
    for each in filter(None, (d, d.partner)):
        for field, operand in each.operands.items():
            slot = bank_slot(each, field)
            if issues and field == result_field(d) and "d16" in d.name:
                operand = operand._replace(half=int("_hi" in d.name))
            halves = _halves(operand, banks >> 2 * slot & 3 if slot is not None else 0)
            is_result = bool(issues) and field == result_field(d)
            loads |= halves * is_result
            uses |= halves * (not is_result or (field == "data" and "atomic" in d.name))
    return Traffic(uses, loads, issues, _waits(d, chip))


class Waits:
    def __init__(self, stretches: dict[int, Stretch], chip: Chip) -> None:
        self.chip, self.traffic = chip, dict[int, Traffic]()
        self.suspects: dict[int, dict[Queue, int]] = {}
        """By address, the registers that an instruction may use too early."""
        layout = waitcnt_layout(chip) if Feature.SPLIT_COUNTERS not in chip.has else {}
        # A full counter stalls the wave, so anything older than this many instructions has ended.
        self.depths = [
            (1 << len(layout[name])) - 1 if layout else SPLIT_COUNTER_MAX for name in ("vm", "lgkm")
        ]
        known: dict[tuple[int, int], Traffic] = {}
        self.may_skip = False
        for stretch in stretches.values():
            banks = 0
            for address, d in stretch.instructions:
                banks = d.operands["simm16"].number if d.name == "s_set_vgpr_msb" else banks
                self.may_skip |= d.name == "s_setvskip"
                if (key := (d.word, banks)) not in known:
                    known[key] = traffic_of(d, chip, banks)
                self.traffic[address] = known[key]
        self._find_suspects(stretches)
        self.watched = [
            reduce(or_, (each.get(queue, 0) for each in self.suspects.values()), 0) for queue in Queue
        ]

    def _find_suspects(self, stretches: dict[int, Stretch]) -> None:
        """A queue is a list of the registers that may be loading, by how many instructions have followed."""
        entering: dict[int, list[list[int]]] = {next(iter(stretches)): [[] for _ in _RETURNING]}
        changed = set(entering)
        while changed:
            for address in (address for address in stretches if address in changed):
                changed.remove(address)
                queues = self._through(stretches[address].instructions, entering[address])
                for target in stretches[address].targets:
                    before = entering.get(target)
                    entering[target] = [
                        [x | y for x, y in zip_longest(*pair, fillvalue=0)]
                        for pair in zip(before or queues, queues)
                    ]
                    if entering[target] != before:
                        changed.add(target)

    def _through(self, instructions: list[Placed], entering: list[list[int]]) -> list[list[int]]:
        queues = list(entering)
        loading = reduce(or_, (each for queue in queues for each in queue), 0)
        for address, _ in instructions:
            uses, loads, issues, waits = self.traffic[address]
            if (uses | loads) & loading:
                for queue in _RETURNING:
                    touched = uses if queue in issues and queue is not Queue.SCALAR else uses | loads
                    if early := touched & reduce(or_, queues[queue], 0):
                        suspects = self.suspects.setdefault(address, {})
                        suspects[queue] = suspects.get(queue, 0) | early
            for queue in issues:
                if queue is Queue.SCALAR:
                    queues[queue] = [reduce(or_, queues[queue], loads)]
                elif queue in _RETURNING and (loads or queue is Queue.LDS or not self.may_skip):
                    queues[queue] = [loads, *queues[queue]][: self.depths[queue]]
            loading |= loads
            if waits:
                queues = [ages[: waits.get(queue)] for queue, ages in zip(_RETURNING, queues)]
                loading = reduce(or_, (each for queue in queues for each in queue), 0)
        return queues

    # While lifting.

    def counts_written(self, address: int) -> list[int]:
        _, loads, issues, waits = self.traffic[address]
        watching = [queue for queue in (*issues, *waits) if self.watched[queue]]
        tickets = [
            _ticket(queue, half) for queue in watching for half in _each_half(loads & self.watched[queue])
        ]
        return [*map(_issued, watching), *map(_ended, watching), *tickets]

    def before(self, m: Machine, address: int) -> None:
        for queue, halves in self.suspects.get(address, {}).items():
            ended = m.scalar(_ended(queue))
            if queue is not Queue.SCALAR:
                ended = ended.max(m.scalar(_issued(queue)).apply("usub.sat", m.term(self.depths[queue])))
            for register, half in {half // 2: half for half in _each_half(halves)}.items():
                is_early = m.scalar(_ticket(queue, half)).compare("gt", ended) & _runs(m, m.term(1, FLAG))
                m.b.fail_if(is_early.node, self._wording(register, queue), KIND)

    def after(self, m: Machine, address: int) -> None:
        _, loads, issues, waits = self.traffic[address]
        for queue in issues:
            count = m.term(1) if queue is Queue.SCALAR else _runs(m, m.term(1))
            if queue in _COUNTERS and m.b.is_compiled:
                m.b.event(Event(Moment.ISSUE, counter=_COUNTERS[queue]), count.to("u64").node)
            if self.watched[queue]:
                ticket = m.registers.split((m.scalar(_issued(queue)) + count).node)
                for register in (
                    _issued(queue),
                    *(_ticket(queue, half) for half in _each_half(loads & self.watched[queue])),
                ):
                    m.registers.put(register, ticket)
        for queue, left in waits.items():
            if queue in _COUNTERS:
                m.b.event(Event(Moment.WAIT, counter=_COUNTERS[queue]), m.term(left, "u64").node)
            if self.watched[queue]:
                issued = m.scalar(_issued(queue))
                ended = (
                    issued.apply("usub.sat", m.term(left)).max(m.scalar(_ended(queue))) if left else issued
                )
                m.registers.put(_ended(queue), m.registers.split(ended.node))

    def _wording(self, register: int, queue: Queue) -> str:
        file = [file for file, start in _FILE_STARTS.items() if start <= register][-1]
        name = operand_text(Operand(file, register - _FILE_STARTS[file]), self.chip)
        source = ("memory", "LDS", "scalar memory")[queue]
        if Feature.SPLIT_COUNTERS in self.chip.has:
            wait = f"s_wait_{('load', 'ds', 'km')[queue]}cnt"
        else:
            wait = f"s_waitcnt {('vmcnt', 'lgkmcnt', 'lgkmcnt(0)')[queue]}"
        return f"{name} is used while its load from {source} may be under way: no {wait} has covered it"


def _runs(m: Machine, value: Term) -> Term:
    """The value, or 0 while `s_setvskip` has vector instructions skipped."""
    return m.scalar(SKIPPING, FLAG).choose(value.like(0), value)


def _each_half(halves: int) -> list[int]:
    return [half for half in range(halves.bit_length()) if halves >> half & 1]


def _issued(queue: Queue) -> int:
    return FIRST_COUNT + 2 * queue


def _ended(queue: Queue) -> int:
    return _issued(queue) + 1


def _ticket(queue: Queue, half: int) -> int:
    """Holds the count at which this half of a register was last loaded."""
    return FIRST_COUNT + (queue + 1) * _HALVES + half
