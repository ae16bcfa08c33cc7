"""The scalar ALU, and the instructions that change the wave's mode."""

from __future__ import annotations

import re

from lanewise.machine_code import descriptor
from lanewise.machine_code.decoder import EXEC, M0, Decoded
from lanewise.simulator.frontends.isa.carries import with_carry
from lanewise.simulator.frontends.isa.flow import READS_PC
from lanewise.simulator.frontends.isa.machine import PRIVATE_APERTURE, SHARED_APERTURE, Machine, lifts
from lanewise.simulator.frontends.isa.masks import ALL_LANES, NO_LANES, LaneSet
from lanewise.simulator.frontends.isa.rounding import compute_in_mode
from lanewise.simulator.frontends.isa.rows import LOGIC, ROWS, row_name
from lanewise.simulator.frontends.isa.terms import FLAG, Term
from lanewise.simulator.frontends.isa.words import INDEXING, MODE, SKIPPING, VGPR_BANKS, Bits, Part
from lanewise.simulator.graph.folding import signed
from lanewise.simulator.graph.nodes import I64
from lanewise.simulator.instructions.instruction import Refusal

_SETS_NONZERO = re.compile("(lshl|lshr|ashr|abs|absdiff|bcnt.|wqm|quadmask)_")
_MODE, _MEMORY_BASES, _CYCLES, _CYCLES_HIGH = 1, 15, 29, 30  # hardware registers
_INDEXED_SHIFT = 12  # where M0 has the operands that are indexed
_REAL_TIME = 131  # the message that asks for it


def _sources(m: Machine, d: Decoded, types: tuple[str, ...]) -> list[Term]:
    """An instruction with a 16-bit immediate, or with one operand too few, also reads its destination."""
    fields = [field for field in d.operands if field != "dst"]
    if len(fields) < len(types):
        fields = ["dst", *fields] if "simm16" in fields else [*fields, "dst"]
    return [
        m.term(_immediate(d, type), type) if field == "simm16" else m.source(d, field, type)
        for field, type in zip(fields, types)
    ]


def _immediate(d: Decoded, type: str) -> int:
    number = d.operands["simm16"].number
    return number if type[0] == "u" else signed(number, 16)


def lift_row(m: Machine, d: Decoded) -> None:
    name = row_name(d.name.replace("mulk", "mul").replace("movk_i", "mov_b"))
    if not (row := ROWS.get(name)):
        raise Refusal("it has no model of it")
    sources = _sources(m, d, row.sources)
    result = compute_in_mode(m, name, row, sources)
    if row.result == FLAG:
        return m.set_scc(lambda: result)
    m.write(d, "dst", (result.bits.widened() if result.width == 16 else result).node)
    if _SETS_NONZERO.match(name):
        m.set_scc(lambda: result.compare("ne", 0))
    elif re.fullmatch("(min|max)_[iu]32", name):
        m.set_scc(lambda: sources[0].compare("lt" if "min" in name else "ge", sources[1]))


@lifts(r"s_mov_b(32|64)")
def _move(m: Machine, d: Decoded) -> None:
    m.put(d.operands["dst"], m.words(d.operands["src0"]))


@lifts(r"s_(cselect|cmov)_b(32|64)|s_cmovk_i32")
def _select(m: Machine, d: Decoded) -> None:
    type = f"b{32 * d.operands['dst'].words}"
    chosen, otherwise = _sources(m, d, (type, type))[:: -1 if "simm16" in d.operands else 1]
    if chosen.width == m.b.mode.lanes and {chosen.node.constant, otherwise.node.constant} == {
        0,
        2**chosen.width - 1,
    }:
        flag = m.scc if chosen.node.constant else ~m.scc
        return m.put(d.operands["dst"], m.registers.bits(m.registers.mask_of(flag.node)))
    m.write(d, "dst", m.scc.choose(chosen, otherwise).node)


@lifts(r"s_(not|n?and|n?or|xn?or|(and|or)(n[12]|_not[01]))(_saveexec|_wrexec)?_b(32|64)")
def _logic(m: Machine, d: Decoded) -> None:
    """On sets of lanes, where it is given any. The forms for EXEC take that as their second operand."""
    name, effect = re.sub("_saveexec|_wrexec", "", row_name(d.name)), re.search("save|wr", d.name)
    registers, result = m.registers, d.operands["dst"]
    exec = result._replace(number=EXEC)
    operands = [operand for field, operand in d.operands.items() if field != "dst"]
    if effect:
        operands.append(exec)
    words, before = [m.words(operand) for operand in operands], m.words(exec)
    if result.words == registers.mask_words and any(type(each[0]) is Bits for each in words):
        mask = LOGIC[name[:-4]](*(LaneSet(m.masks, registers.mask_in(each)) for each in words)).mask
        value = registers.bits(mask)
        m.set_scc(lambda: m.any_lane(mask))
    else:
        terms = [m.term(registers.node(registers.parts(each, ALL_LANES), False), name[-3:]) for each in words]
        bits = ROWS[name].compute(*terms)
        value = [*registers.split(bits.node)]
        m.set_scc(lambda: bits.compare("ne", 0))
    m.put(result, before if effect and effect[0] == "save" else value)
    if effect:
        m.put(exec, value)


@lifts(r"s_(add|sub)(c|b|_co|_co_ci)?_u32")
def _unsigned_sum(m: Machine, d: Decoded) -> None:
    a, b = _sources(m, d, ("u32", "u32"))
    carry = m.scc if re.search("addc|subb|_ci", d.name) else None
    result, flag = with_carry(m, d.name[2:5], a, b, carry, is_vector=False)
    m.write(d, "dst", [result])
    m.set_scc(lambda: flag)


@lifts(r"s_(add|addk|sub)(_co)?_i32")
def _signed_sum(m: Machine, d: Decoded) -> None:
    (a, b), adds = _sources(m, d, ("i32", "i32")), "add" in d.name
    result = a + b if adds else a - b
    m.write(d, "dst", result.node)
    m.set_scc(lambda: ((a ^ result) & (b ^ result if adds else a ^ b)).compare("lt", 0))


@lifts(r"s_lshl\d_add_u32")
def _scaled_sum(m: Machine, d: Decoded) -> None:
    (a, b), shift = _sources(m, d, ("u32", "u32")), int(d.name[6])
    m.write(d, "dst", ((a << shift) + b).node)
    m.set_scc(lambda: ((a.widened() << shift) + b).compare("ge", 1 << 32))


@lifts(r"s_bfe_[iu](32|64)")
def _bit_field(m: Machine, d: Decoded) -> None:
    """Unlike the vector unit's, this field may be as wide as its register."""
    value, control = _sources(m, d, (d.name[-3:], "u32"))
    width = control >> 16 & 0x7F
    spare = width.compare("lt", value.width).choose(value.width - width, 0)
    result = width.compare("eq", 0).choose(
        value.like(0), value >> (control & value.width - 1) << spare >> spare
    )
    m.write(d, "dst", result.node)
    m.set_scc(lambda: result.compare("ne", 0))


@lifts(r"s_movrel[sd]_b(32|64)")
def _indexed_move(m: Machine, d: Decoded) -> None:
    index, source, result = m.scalar(M0), d.operands["src0"], d.operands["dst"]
    if "rels" in d.name:
        return m.write(d, "dst", [m.indexed(source.number + word, index) for word in range(source.words)])
    for word, part in enumerate(m.parts(d, "src0")):
        m.write_indexed(result.number + word, index, part, NO_LANES)


@lifts("|".join(READS_PC))
def _program_counter(m: Machine, d: Decoded) -> None:
    m.write(d, "dst", m.surroundings.code_address(m.next_address))


# The mode, and other hardware registers.


def _set(m: Machine, register: int, value: int) -> None:
    m.registers.words[register] = m.registers.constant(value)


def _set_mode(m: Machine, field: int, value: int) -> None:
    _set(m, MODE, m.setting(MODE) & ~field | value * (field & -field) & field)


def _hardware_field(d: Decoded) -> tuple[int, int, int]:
    """The register, the field's lowest bit and its mask."""
    code = d.operands["simm16"].number
    lowest = code >> 6 & 31
    return code & 63, lowest, (2 << (code >> 11)) - 1 << lowest & 0xFFFFFFFF


@lifts(r"s_setreg(_imm32)?_b32")
def _set_hardware_register(m: Machine, d: Decoded) -> None:
    """The others hold scheduling hints, trap state, and the base of scratch, which the simulator knows."""
    register, _, field = _hardware_field(d)
    if register == _MODE:
        if (value := m.value(d, "dst" if "dst" in d.operands else "literal").constant) is None:
            raise Refusal("it models only modes that are set to constants")
        _set_mode(m, field, value)


@lifts("s_getreg_b32")
def _get_hardware_register(m: Machine, d: Decoded) -> None:
    """Every wave finds itself on the first compute unit, and in no cluster."""
    register, lowest, field = _hardware_field(d)
    if register in (_CYCLES, _CYCLES_HIGH):
        value = (_clock(m) >> 32 * (register - _CYCLES)).to("u32")
    elif register == _MEMORY_BASES:
        m.surroundings.has_apertures, value = True, m.term(SHARED_APERTURE | PRIVATE_APERTURE >> 16)
    else:
        value = m.term(m.setting(MODE) if register == _MODE else 0)
    m.write(d, "dst", ((value & field) >> lowest).node)


def _clock(m: Machine) -> Term:
    return m.term(m.b.value("readcyclecounter", result=I64), "u64")


@lifts(r"s_mem(real)?time|s_get_shader_cycles_u64|s_sendmsg_rtn_b(32|64)")
def _read_clock(m: Machine, d: Decoded) -> None:
    is_clock = "sendmsg" not in d.name or d.operands["src0"].number == _REAL_TIME
    m.write(
        d, "dst", (_clock(m) if is_clock else m.term(0, "u64")).to(f"u{32 * d.operands['dst'].words}").node
    )


@lifts("s_(round|denorm)_mode")
def _set_float_mode(m: Machine, d: Decoded) -> None:
    _set_mode(
        m, descriptor.ROUNDING if "round" in d.name else descriptor.SUBNORMALS, d.operands["simm16"].number
    )


@lifts("s_set_vgpr_msb")
def _set_banks(m: Machine, d: Decoded) -> None:
    _set(m, VGPR_BANKS, d.operands["simm16"].number & 0xFF)


@lifts("s_set_gpr_idx_(on|off|idx|mode)")
def _set_indexing(m: Machine, d: Decoded) -> None:
    m0, slots = m.scalar(M0), d.operands.get("src1") or d.operands.get("simm16")
    if "src0" in d.operands:
        m0 = m0 & ~0xFF | m.source(d, "src0", "u32") & 0xFF
    if slots:
        m0 = m0 & ~(15 << _INDEXED_SHIFT) | (slots.number & 15) << _INDEXED_SHIFT
    m.registers.put(M0, m.registers.split(m0.node))
    if not d.name.endswith("idx_idx"):
        _set(m, INDEXING, slots.number & 15 if slots else 0)


@lifts("s_setvskip")
def _set_skipping(m: Machine, d: Decoded) -> None:
    bits, position = _sources(m, d, ("u32", "u32"))
    flag = (bits >> (position & 31)).to(FLAG).node
    m.registers.words[SKIPPING] = Part(flag) if flag.constant is None else m.registers.constant(flag.bits)


@lifts(
    "s_(nop|sleep(_var)?|monitor_sleep|setprio.*|clause|delay_alu|version|wakeup.*|(in|de)cperflevel|ttracedata.*"
    "|(buffer_)?prefetch.*|inst_prefetch|set_inst_prefetch_distance|[di]cache_.*|gl1_inv|atc_probe.*|wait.*)"
    "|v_(nop|pipeflush|clrexcp)|ds_nop|(flat|global)_prefetch_b8"
)
def _hint(m: Machine, d: Decoded) -> None:
    """These change no value. What a wait covers is in `waits`."""
