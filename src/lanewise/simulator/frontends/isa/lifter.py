"""Lifts a kernel's stretches of code in turn, and joins their registers where paths meet.

At a loop's header, only the registers that the loop seems to write get a phi, and EXEC is taken to come back
as it was. If that turns out wrong, the code is lifted again.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from lanewise.ir.diagnostics import CompileError, Error, Location, unexpected
from lanewise.machine_code.decoder import EXEC, M0, SCC, VCC, Decoded
from lanewise.simulator.frontends.isa import intrinsic_units, memory_units, scalar_unit, vector_unit  # noqa: F401
from lanewise.simulator.frontends.isa.flow import CALLS, INDIRECT_JUMPS, Placed, Stretch, find_stretches
from lanewise.simulator.frontends.isa.machine import Machine, Surroundings, lifts, rule_for
from lanewise.simulator.frontends.isa.masks import ALL_LANES
from lanewise.simulator.frontends.isa.waits import Waits, result_field
from lanewise.simulator.frontends.isa.words import FILES, Join, Merge, Word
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
        decode: Callable[[int], Decoded],
        locate: Callable[[Placed], Location],
        entry: int,
        functions: Collection[int] = (),
    ) -> None:
        self.b, self.surroundings, self.locate = b, surroundings, locate
        self.stretches = find_stretches(decode, entry, functions)
        self.waits = Waits(self.stretches, b.target.chip)
        self.carried = self._guess_carried()
        """For each loop's header, the registers that differ from one round to the next."""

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
        self.on_entry: dict[int, tuple[dict[int, Word], set[int]]] = {}  # of headers, with those that merge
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
        if self._carries_more():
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
            holds = m.scc if "scc" in subject else m.any_lane(m.mask_at(VCC if "vcc" in subject else EXEC))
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
            b.block, otherwise = b.branch(
                address.compare("eq", m.term(self.surroundings.code_address(target), "u64")).node
            )
            self._jump(target)
            b.block = otherwise
        b.fail("the kernel jumps to an address that starts no function and follows no call")

    def _enter(self, address: int) -> None:
        join, registers = self.joins[address], self.m.registers
        (block, first), *others = join.paths
        words, differing = dict(first), set(self.carried.get(address, ()))
        for _, other in others:
            differing.update(register for register, _ in first.items() ^ other.items())
        if differing.intersection(_EXEC_WORDS):
            differing.update(_EXEC_WORDS[: registers.mask_words])
        words.update({register: Merge(join, register) for register in differing})
        if not others and address not in self.carried and len(block.edges) == 1:
            block.edges.clear()  # It simply goes on.
        else:
            block = join.block
        self.b.block, registers.words = block, words
        registers.note_exec()
        join.exec = ALL_LANES if EXEC in differing else registers.exec
        if address in self.carried:
            self.on_entry[address] = dict(words), differing

    # Loops.

    def _guess_carried(self) -> dict[int, set[int]]:
        order = list(self.stretches)
        positions = {address: position for position, address in enumerate(order)}
        written: dict[int, set[int]] = {}
        carried: dict[int, set[int]] = {}
        for position, stretch in enumerate(self.stretches.values()):
            for header in (target for target in stretch.targets if positions[target] <= position):
                registers = carried.setdefault(header, {SCC})
                for member in order[positions[header] : position + 1]:
                    registers |= written.get(member) or written.setdefault(member, self._written_by(member))
                if stretch.instructions[-1].decoded.name == "s_cbranch_execnz":
                    registers.add(EXEC)
        return carried

    def _written_by(self, address: int) -> set[int]:
        found = set[int]()
        for at, d in self.stretches[address].instructions:
            found.update(self.waits.counts_written(at), [M0] * d.name.startswith("s_set_gpr_idx"))
            for each in filter(None, (d, d.partner)):
                results = result_field(each), "sdst", "vcc", "src0" if "swap" in each.name else ""
                for operand in filter(None, map(each.operands.get, results)):
                    if operand.file in FILES and not each.name.startswith("s_cmpk"):
                        found.update(
                            range(first := FILES[operand.file] + operand.number, first + operand.words)
                        )
        return found.difference(_EXEC_WORDS)

    def _carries_more(self) -> bool:
        is_more = False
        for header, carried in self.carried.items():
            assumed, merged = self.on_entry[header]
            for _, words in self.joins[header].paths:
                missed = {register for register, _ in assumed.items() ^ words.items()} - merged
                carried |= missed
                is_more |= bool(missed)
        return is_more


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
    if d.name == "s_trap":
        m.b.emit("trap")
    else:
        m.b.fail("the kernel halted" if d.name == "s_sethalt" else "the kernel ran past the end of its code")
