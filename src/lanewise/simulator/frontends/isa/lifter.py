"""Lifts a kernel's stretches of code in turn, and joins their registers where paths meet.

At a loop's header, only the registers that the loop seems to write get a phi, and EXEC is taken to come back
as it was, but for the lanes that have finished. If that turns out wrong, the code is lifted again.
"""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir.diagnostics import CompileError, Error, Location, unexpected
from lanewise.machine_code.decoder import EXEC, VCC, Decoded
from lanewise.simulator.frontends.isa import (  # noqa: F401
    intrinsic_units,
    memory_units,
    ordering_units,
    scalar_unit,
    vector_unit,
)
from lanewise.simulator.frontends.isa.flow import CALLS, INDIRECT_JUMPS, Placed, Stretch
from lanewise.simulator.frontends.isa.loops import guess_loops
from lanewise.simulator.frontends.isa.machine import Machine, Surroundings, lifts, rule_for
from lanewise.simulator.frontends.isa.masks import ALL_LANES, NO_LANES
from lanewise.simulator.frontends.isa.waits import Waits
from lanewise.simulator.frontends.isa.words import Bits, Join, Merge, Part, Word
from lanewise.simulator.graph.nodes import Block, Edge
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Refusal

Step = Callable[[Machine], None]
_EXEC_WORDS = (EXEC, EXEC + 1)


class Lifter:
    def __init__(
        self,
        b: Builder,
        surroundings: Surroundings,
        stretches: dict[int, Stretch],
        locate: Callable[[Placed], Location],
    ) -> None:
        self.b, self.surroundings, self.locate = b, surroundings, locate
        self.stretches = stretches
        self.waits = Waits(self.stretches, b.target.chip)
        self.loops = guess_loops(self.stretches, self.waits)

    def lift(self, prepare: Step, exit: tuple[int, Step] | None = None) -> None:
        """From the builder's block on. `prepare` gives the registers their first values.

        Code that goes on elsewhere has an `exit`: its address, and what takes the registers' last values.
        """
        start, length = self.b.block, len(self.b.block.nodes)
        while not self._attempt(prepare, exit):
            self.b.block, start.nodes[length:], start.edges, start.condition = start, [], [], None

    def _attempt(self, prepare: Step, exit: tuple[int, Step] | None) -> bool:
        self.m = m = Machine(self.b, self.surroundings)
        self.joins = {address: Join(Block()) for address in self.stretches}
        self.assumed: dict[int, tuple[dict[int, Word], set[int]]] = {}  # at headers, and which of them merge
        after = Block()
        prepare(m)
        self._jump(next(iter(self.stretches)))
        for address, stretch in self.stretches.items():
            self._enter(address)
            for placed in stretch.instructions:
                self._lift_instruction(placed)
            if exit and exit[0] == stretch.instructions[-1].address:
                exit[1](m)
                after = self.b.block
            self._leave(stretch)
        if self._learn_about_loops():
            return False
        m.registers.fill_phis()
        self.b.block = after
        return True

    # Instructions.

    def _lift_instruction(self, placed: Placed) -> None:
        m, d = self.m, placed.decoded
        self.b.location = location = self.locate(placed)
        try:
            m.start_instruction(placed.end)
            self.waits.before(m, placed.address)
            if d.partner:
                m.held_back = held_back = list[Callable[[], None]]()
                _lift(m, d)
                _lift(m, d.partner)
                m.held_back = None
                for write in held_back:
                    write()
            else:
                _lift(m, d)
            m.under_all_lanes()
            self.waits.after(m, placed.address)
        except Refusal as refusal:
            raise CompileError(
                f"the simulator cannot run {d.name or 'these bytes'}: {refusal.reason}",
                location,
                help=refusal.help,
            ) from None
        except Error:
            raise
        except Exception as failure:
            raise unexpected(failure, location, f"lifting '{d.name}'") from failure

    # Control flow.

    def _jump(self, target: int) -> None:
        join = self.joins[target]
        join.block.site = join.block.site or self.b.site()
        Edge(self.b.block, join.block)
        join.paths.append((self.b.block, self.m.registers.words))

    def _leave(self, stretch: Stretch) -> None:
        m, b, d = self.m, self.b, stretch.instructions[-1].decoded
        if d.name in INDIRECT_JUMPS or d.name in CALLS:
            return self._leave_by_address(d, stretch.targets)
        if len(stretch.targets) == 2:
            subject = d.name.removeprefix("s_cbranch_")
            holds = (
                m.scc
                if "scc" in subject
                else m.any_lane(m.registers.mask_at(VCC if "vcc" in subject else EXEC))
            )
            holds = holds.like(0) if "cdbg" in subject else holds if subject.endswith(("1", "nz")) else ~holds
            b.block.condition, b.block.site = holds.node, b.site()
        for target in stretch.targets:
            self._jump(target)

    def _leave_by_address(self, d: Decoded, targets: list[int]) -> None:
        m, b = self.m, self.b
        address = m.source(d, "src0", "u64") if d.name in INDIRECT_JUMPS else None
        if d.name in CALLS:
            m.write(d, "dst", self.surroundings.code_address(m.next_address))
        for target in targets:
            if address is None:
                return self._jump(target)
            start = self.surroundings.code_address(self.stretches[target].instructions[0].address)
            is_there = address.compare("eq", m.term(start, "u64")).node
            if is_there.constant and len(targets) == 1:
                return self._jump(target)
            b.block, otherwise = b.branch(is_there)
            self._jump(target)
            b.block = otherwise
        b.fail("the kernel jumps to an address that starts no function and follows no call")

    def _enter(self, address: int) -> None:
        join, registers, loop = self.joins[address], self.m.registers, self.loops.get(address)
        (block, first), *others = join.paths
        differing = set(loop.carried if loop else ())
        for _, other in others:
            differing.update(register for register, _ in first.items() ^ other.items())
        if differing.intersection(_EXEC_WORDS):
            differing.update(_EXEC_WORDS[: registers.mask_words])
        if not others and not loop and len(block.edges) == 1:
            block.edges.clear()  # It simply goes on.
        else:
            block = join.block
        self.b.block, registers.words = (
            block,
            first | {register: Merge(join, register) for register in differing},
        )
        if not (loop and EXEC in loop.carried):
            join.exec = self.m.masks.bound([registers.mask_at(EXEC, words) for _, words in join.paths])
        lanes = registers.mask_at(EXEC)
        if loop and loop.finished is not None:
            finished = self.m.masks.both(join.exec, registers.mask_at(loop.finished))
            registers.put(loop.finished, registers.bits(finished))
            lanes = self.m.masks.choose(finished, NO_LANES, ALL_LANES)
            differing.update(_EXEC_WORDS)
        registers.put(EXEC, registers.bits(self.m.masks.both(lanes, join.exec)))
        if loop:
            self.assumed[address] = dict(registers.words), differing

    def _learn_about_loops(self) -> bool:
        """Whether any loop does more than was assumed."""
        registers, masks, has_learnt = self.m.registers, self.m.masks, False
        for header, loop in self.loops.items():
            (assumed, merged), join = self.assumed[header], self.joins[header]
            for _, words in join.paths:
                missed = {register for register, _ in assumed.items() ^ words.items()} - merged
                if loop.finished is not None and not self._splits(join.exec, words, loop.finished):
                    missed, loop.finished = missed | {EXEC}, None
                if EXEC not in loop.carried and not masks.covers(join.exec, registers.mask_at(EXEC, words)):
                    missed.add(EXEC)
                loop.carried |= missed
                has_learnt |= bool(missed)
        return has_learnt

    def _splits(self, lanes: int, words: dict[int, Word], finished: int) -> bool:
        """Whether each of these lanes is either on or among the finished, and no other is."""
        registers, masks = self.m.registers, self.m.masks
        if any(type(words.get(finished + n)) not in (Bits, Part) for n in range(registers.mask_words)):
            return False
        on, done = registers.mask_at(EXEC, words), registers.mask_at(finished, words)
        return masks.both(on, done) == NO_LANES and masks.choose(on, ALL_LANES, done) == lanes


def _lift(m: Machine, d: Decoded) -> None:
    if not d.name:
        raise Refusal(f"they are no instruction of {m.chip}")
    if d.extension == "dpp":
        vector_unit.limit_to_dpp_lanes(m, d)
    if rule := rule_for(d.name):
        return rule(m, d)
    if not d.encoding.startswith(("sop", "vop", "dual")):
        raise Refusal("it has no model of it")
    (scalar_unit if d.encoding.startswith("sop") else vector_unit).lift_row(m, d)


@lifts(r"s_(branch|cbranch_(scc[01]|(vcc|exec)n?z|cdbg.*)|endpgm)|" + "|".join((*CALLS, *INDIRECT_JUMPS)))
def _ends_stretch(m: Machine, d: Decoded) -> None:
    """Where it leads is the stretch's business."""


@lifts("s_add_pc_i64")
def _jump_far(m: Machine, d: Decoded) -> None:
    if d.operands["src0"].file == "s":
        raise Refusal("its distance is not a constant")


@lifts("s_trap|s_code_end|s_sethalt|v_illegal")
def _trap(m: Machine, d: Decoded) -> None:
    lanes = m.term(m.registers.word_of(m.lanes), "u64")
    m.under(
        lanes.compare("eq", 0).choose(lanes.like(1), lanes).node
    )  # It ignores EXEC, which says whose fault it is.
    if d.name == "s_trap":
        m.b.emit("trap")
    else:
        m.b.fail("the kernel halted" if d.name == "s_sethalt" else "the kernel ran past the end of its code")
