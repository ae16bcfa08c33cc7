"""The vector ALU: modifiers, SDWA, DPP and packing around the rows, and the instructions that use lane masks."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lanewise.hardware import lanes as permutations
from lanewise.hardware.chips import Feature
from lanewise.machine_code import descriptor
from lanewise.machine_code.decoder import EXEC, M0, VCC, WHOLE_WORD, Decoded, Operand
from lanewise.simulator.frontends.isa.carries import with_carry
from lanewise.simulator.frontends.isa.machine import Machine, lifts, mode_field
from lanewise.simulator.frontends.isa.masks import ALL_LANES
from lanewise.simulator.frontends.isa.rounding import compute_in_mode
from lanewise.simulator.frontends.isa.rows import ROWS, row_name
from lanewise.simulator.frontends.isa.terms import FLAG, SHAPES, Row, Term
from lanewise.simulator.frontends.isa.words import FILES, MODE
from lanewise.simulator.graph.nodes import I1, Node, const
from lanewise.simulator.instructions.instruction import Refusal

_VCC = Operand("s", VCC)
_OUTPUT_FACTORS = (1, 2, 4, 0.5)
_PADDED, _SIGN_EXTENDED = 0, 1  # what SDWA does to the rest of a result's register; 2 keeps it


def source_fields(d: Decoded) -> list[str]:
    fields = list(d.operands)
    return fields[fields.index("src0") :]


def selected_half(d: Decoded, field: str) -> int:
    """By `op_sel`, which has a bit for each source and lastly one for the result."""
    if (half := d.operands[field].half) is not None or "op_sel" not in d.modifiers:
        return half or 0
    position = d.form.modifiers["op_sel"].length - 1 if field == "dst" else int(field[3])
    return d.modifiers["op_sel"] >> position & 1


def sources(m: Machine, d: Decoded, *types: str) -> list[Term]:
    """An instruction that has one operand too few also reads its destination."""
    return [
        m.source(d, field, type, selected_half(d, field) if SHAPES[type].bits == 16 else 0)
        for field, type in zip([*source_fields(d), "dst"], types)
    ]


def limit_to_dpp_lanes(m: Machine, d: Decoded) -> None:
    """Lanes outside the row and bank masks are not written, and without `bound_ctrl` nor are those with no source."""
    fields, registers = d.modifiers, m.registers
    control, argument = permutations.decode_dpp(fields["control"]) or (None, 0)
    if control is None:
        raise Refusal(f"there is no DPP control {fields['control']:#x}")
    written = sum(
        1 << lane
        for lane in range(m.b.mode.lanes)
        if permutations.dpp_writes(lane, fields["row_mask"], fields["bank_mask"])
        and (fields["bound_ctrl"] or control.source(lane, argument) is not None)
    )
    mask = registers.mask_in(registers.split(const(written, 4 * registers.mask_words)))
    if m.lanes != ALL_LANES and not (fields["bound_ctrl"] or fields["fi"]):
        m.under_exec()
        found = m.term(0).apply("amdgcn.update.dpp", m.term(1), fields["control"], 15, 15, 1)
        m.under_all_lanes()
        mask = m.masks.both(mask, registers.mask_of(found.compare("ne", 0).node))
    m.lanes = m.masks.both(m.lanes, mask)


def finished(m: Machine, d: Decoded, result: Term) -> Term:
    """With the output modifier and the clamp of a float."""
    if not result.is_float or not (d.modifiers.get("omod") or d.modifiers.get("clamp")):
        return result
    mode, has_mode_bits = m.setting(MODE), Feature.SPLIT_COUNTERS not in m.chip.has
    keeps_subnormals = mode_field(mode, descriptor.SUBNORMALS, result.width) & 2
    is_ignored = Feature.WMMA not in m.chip.has and (mode & descriptor.IEEE or keeps_subnormals)
    if d.modifiers.get("omod") and not is_ignored:
        result = (result * _OUTPUT_FACTORS[d.modifiers["omod"]]).flushed() + 0.0
    if not d.modifiers.get("clamp"):
        return result
    clamped = result.max(0.0).min(1.0)
    passes_nan = has_mode_bits and not mode & descriptor.DX10_CLAMP
    return result.compare("uno", result).choose(result, clamped) if passes_nan else clamped


def write_result(m: Machine, d: Decoded, result: Term) -> None:
    result, selector = finished(m, d, result), d.modifiers.get("dst_sel", WHOLE_WORD)
    if d.operands["dst"].file == "s":
        m.write(d, "dst", result.bits.to("u32").node)
    elif selector < WHOLE_WORD:
        m.write(d, "dst", _placed(m, d, result.bits, selector))
    elif result.width == 16:  # gfx9 clears the other half, except in instructions that can pick a half.
        keeps_rest = not m.is_gfx9 or "op_sel" in d.modifiers
        m.write_half(d, "dst", result.node, selected_half(d, "dst"), keeps_rest and d.extension != "sdwa")
    else:
        m.write(d, "dst", result.node)


def _placed(m: Machine, d: Decoded, result: Term, selector: int) -> Node:
    start, width = (8 * selector, 8) if selector < 4 else (16 * (selector - 4), 16)
    rest = d.modifiers["dst_unused"]
    field = result.to("i32" if rest == _SIGN_EXTENDED else "u32").low(width) << start
    if rest not in (_PADDED, _SIGN_EXTENDED):
        field |= m.term(m.value(d, "dst")) & ~((1 << width) - 1 << start)
    return field.node


def _computed(m: Machine, d: Decoded, name: str, row: Row, terms: Sequence[Term]) -> Term:
    """An integer is clamped by working it out at twice the width."""
    if not d.modifiers.get("clamp") or any(SHAPES[type].kind != "int" for type in (row.result, *row.sources)):
        return compute_in_mode(m, name, row, terms)
    width = max(64, 2 * SHAPES[row.result].bits)
    exact = row.compute(*(term.to(f"{term.type[0]}{width}") for term in terms))
    return exact.view(f"i{width}").saturated(row.result)


def _row_of(d: Decoded) -> tuple[str, Row]:
    if not (row := ROWS.get(name := row_name(d.name))):
        raise Refusal("it has no model of it")
    return name, row


def lift_row(m: Machine, d: Decoded) -> None:
    name, row = _row_of(d)
    if d.name.startswith("v_pk_"):
        return _packed(m, d, name, row)
    terms = sources(m, d, *row.sources)
    if row.result != FLAG:
        return write_result(m, d, _computed(m, d, name, row, terms))
    flag = compute_in_mode(m, name, row, terms)
    for result in [d.operands[field] for field in ("dst", "vcc") if field in d.operands]:
        m.write_flags(result, flag)
    if d.name.startswith("v_cmpx"):
        m.write_flags(Operand("s", EXEC), flag)


def packed_halves(m: Machine, d: Decoded, field: str, type: str) -> list[Term]:
    """What the low and the high half of a packed instruction take from this operand."""
    position, fields, is_vector = (
        int(field[3]) if field != "dst" else 2,
        d.modifiers,
        d.operands[field].file == "v",
    )
    halves = []
    for selector, negation, default in ("op_sel", "neg_lo", 0), ("op_sel_hi", "neg_hi", 7):
        half = fields.get(selector, default) >> position & 1
        if SHAPES[type].bits == 32:
            term = m.term(m.registers.node(m.parts(d, field, type)[half : half + 1], is_vector), type)
        else:
            word = m.value(d, field, type if SHAPES[type].kind != "int" else "b32")
            term = m.portion(
                m.permuted(d) if field == "src0" and d.extension else word, type, half, is_vector
            )
        is_negated = fields.get(negation, 0) >> position & 1
        halves.append((-term.view(f"f{term.width}")).view(type) if is_negated else term)
    return halves


def _packed(m: Machine, d: Decoded, name: str, row: Row) -> None:
    operands = [
        packed_halves(m, d, field, type) for field, type in zip([*source_fields(d), "dst"], row.sources)
    ]
    low, high = (finished(m, d, _computed(m, d, name, row, terms)).node for terms in zip(*operands))
    m.write(
        d,
        "dst",
        m.b.join([low, high]) if low.size == 2 else [*m.registers.split(low), *m.registers.split(high)],
    )


@lifts("v_pk_mov_b32")
def _packed_move(m: Machine, d: Decoded) -> None:
    m.write(d, "dst", [m.parts(d, f"src{n}", "b32")[d.modifiers["op_sel"] >> n & 1] for n in (0, 1)])


@lifts(r"v_(dual_)?mov_b(32|64)|v_accvgpr_(read|write|mov)_b32")
def _move(m: Machine, d: Decoded) -> None:
    """A plain copy makes no node, so that a matrix stays one value on its way between the register files."""
    source = d.operands["src0"]
    if d.extension or source.neg or source.abs:
        return lift_row(m, d)
    m.write(d, "dst", m.parts(d, "src0"))


@lifts(r"v_(dual_)?cndmask_b(16|32)")
def _select(m: Machine, d: Decoded) -> None:
    otherwise, chosen = sources(m, d, d.name[-3:], d.name[-3:])
    write_result(m, d, m.flag(d.operands.get("src2", _VCC)).choose(chosen, otherwise))


@lifts(r"v_(add|sub)[bc]?(rev)?_co(_ci)?_u32")
def _sum_with_carry(m: Machine, d: Decoded) -> None:
    a, b = sources(m, d, "u32", "u32")[:: -1 if "rev" in d.name else 1]
    carry = m.flag(d.operands[source_fields(d)[2]]) if source_fields(d)[2:] else None
    part, flag = with_carry(m, d.name[2:5], a, b, carry, is_vector=True)
    if d.modifiers.get("clamp") or d.extension == "sdwa":
        result = m.term(m.registers.node([part], True))
        limit = result.like(-1 if "add" in d.name else 0)
        write_result(m, d, flag.choose(limit, result) if d.modifiers.get("clamp") else result)
    else:
        m.write(d, "dst", [part])
    m.write_flags(d.operands.get("sdst", _VCC), flag)


@lifts(r"v_mad_(co_)?[iu]64_[iu]32")
def _wide_multiply_add(m: Machine, d: Decoded) -> None:
    name = row_name(d.name).replace("co_", "")
    a, b, c = terms = sources(m, d, *ROWS[name].sources)
    result = _computed(m, d, name, ROWS[name], terms)
    if not a.is_signed and not d.modifiers["clamp"]:
        m.registers.products[result.node] = [term.node for term in terms]
    m.write(d, "dst", result.node)
    m.write_flags(d.operands["sdst"], (a.to(c.type).widened() * b + c >> 64).to(FLAG))


@lifts(r"v_(dual_bitop2|bitop3)_b(16|32)")
def _by_truth_table(m: Machine, d: Decoded) -> None:
    type = d.name[-3:]
    a, b, *c = sources(m, d, *[type] * len(source_fields(d)))
    write_result(m, d, a.apply("amdgcn.bitop3", b, *(c or [a.like(0)]), m.term(d.modifiers["bitop3"])))


@lifts(r"v_(fma|mad)_mix(_f32|_f32_bf16|(lo|hi)_b?f16)")
def _mixed(m: Machine, d: Decoded) -> None:
    """Each source is an f32, or by `op_sel_hi` the half that `op_sel` picks."""
    narrow, name = "bf16" if "bf16" in d.name else "f16", f"{d.name[2:5]}_f32"
    m.follow_float_mode()
    terms = [
        m.source(d, field, narrow, d.modifiers["op_sel"] >> n & 1).to("f32")
        if d.modifiers["op_sel_hi"] >> n & 1
        else m.source(d, field, "f32")
        for n, field in enumerate(source_fields(d))
    ]
    result = compute_in_mode(m, name, ROWS[name], terms)
    if "_f32" in d.name:
        return write_result(m, d, result)
    m.write_half(d, "dst", finished(m, d, result.to(narrow)).node, "mixhi" in d.name)


@lifts(r"v_div_scale_f(32|64)")
def _scale_for_division(m: Machine, d: Decoded) -> None:
    type = d.name[-3:]
    operands = [(term.node, term.shape) for term in sources(m, d, type, type, type)]
    scaled, flag = m.results("isa.div.scale", *operands, shapes=[SHAPES[type], I1])
    write_result(m, d, m.term(scaled, type))
    m.write_flags(d.operands["sdst"], m.term(flag, FLAG))


@lifts(r"v_div_fmas_f(32|64)")
def _unscale_quotient(m: Machine, d: Decoded) -> None:
    a, b, c = sources(m, d, *[d.name[-3:]] * 3)
    result = a.apply("amdgcn.div.fmas", b, c, m.flag(_VCC))
    keeps_subnormals = mode_field(m.setting(MODE), descriptor.SUBNORMALS, a.width) & 2
    write_result(m, d, result if keeps_subnormals else result.flushed())


@lifts(r"v_swap_b(16|32)")
def _swap(m: Machine, d: Decoded) -> None:
    for field, value in [
        (field, m.source(d, other, d.name[-3:])) for field, other in (("dst", "src0"), ("src0", "dst"))
    ]:
        if value.width == 16:
            m.write_half(d, field, value.node, d.operands[field].half or 0)
        else:
            m.write(d, field, value.node)


@lifts(r"v_movrel(s|d|sd|sd_2)_b32")
def _indexed_move(m: Machine, d: Decoded) -> None:
    kind, index = re.sub("v_movrel|_b32", "", d.name), m.scalar(M0)
    indices = (index & 0x3FF, index >> 16 & 0x3FF) if kind == "sd_2" else (index, index)
    source, result = (
        m.first_register(d, field) if d.operands[field].file in FILES else None for field in ("src0", "dst")
    )
    [part] = [m.indexed(source, indices[0], m.lanes)] if source and "s" in kind else m.parts(d, "src0")
    if result and "d" in kind:
        m.write_indexed(result, indices[1], part, m.lanes)
    else:
        m.write(d, "dst", [part])
