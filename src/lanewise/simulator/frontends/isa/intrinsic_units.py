"""Vector instructions whose meanings take operands of their own kinds: across lanes, small floats, dots, matrices."""

from __future__ import annotations

import re
from functools import cache

from lanewise.hardware.chips import Chip
from lanewise.hardware.matrix import BY_NAME, MatrixInstruction
from lanewise.machine_code.decoder import Decoded
from lanewise.simulator.frontends.isa.machine import Machine, lifts
from lanewise.simulator.frontends.isa.masks import ALL_LANES
from lanewise.simulator.frontends.isa.terms import SHAPES, Term
from lanewise.simulator.frontends.isa.vector_unit import (
    packed_halves,
    selected_half,
    source_fields,
    sources,
    write_result,
)
from lanewise.simulator.frontends.isa.words import Spilled
from lanewise.simulator.graph.nodes import I32, Node, const, raw
from lanewise.simulator.instructions.ids import lane_number
from lanewise.simulator.instructions.instruction import Refusal

_SMALL = "(?:[fb]p[468]|bf[68])"
_UNIT_SCALE = 0x7F7F7F7F7F7F7F7F


def _intrinsic(d: Decoded) -> str:
    return "amdgcn." + d.name[2:].replace("_", ".")


def _whole(m: Machine, d: Decoded, field: str) -> Term:
    """With the lanes that are off."""
    return m.term(m.value(d, field, lanes=ALL_LANES))


# Across lanes.


@lifts("v_readfirstlane_b32")
def _read_first_lane(m: Machine, d: Decoded) -> None:
    value = m.source(d, "src0", "u32")
    m.under_exec()
    m.write(d, "dst", value.apply("amdgcn.readfirstlane").node)


@lifts("v_readlane_b32")
def _read_lane(m: Machine, d: Decoded) -> None:
    lane, register = m.source(d, "src1", "u32") & m.b.mode.lanes - 1, m.first_register(d, "src0")
    word = m.registers.words.get(register or -1)
    if type(word) is Spilled and (number := lane.node.constant) is not None and number in word.lanes:
        return m.put(d.operands["dst"], [word.lanes[number]])
    m.write(d, "dst", _whole(m, d, "src0").apply("amdgcn.readlane", lane).node)


@lifts("v_writelane_b32")
def _write_lane(m: Machine, d: Decoded) -> None:
    lane, register = m.source(d, "src1", "u32") & m.b.mode.lanes - 1, m.first_register(d, "dst")
    if register is None or lane.node.constant is None:
        result = m.source(d, "src0", "u32").apply("amdgcn.writelane", lane, _whole(m, d, "dst"))
        return m.write(d, "dst", result.node, ALL_LANES)
    [word], [scalar] = m.registers.get(register), m.words(d.operands["src0"])
    old, lanes = (word.old, word.lanes) if type(word) is Spilled else (word, {})
    m.registers.words[register] = Spilled(old, lanes | {lane.node.bits: scalar})


@lifts(r"v_permlanex?16(_var)?_b32")
def _permute_in_rows(m: Machine, d: Decoded) -> None:
    fetches_inactive, zeroes = d.modifiers["op_sel"] & 1, d.modifiers["op_sel"] >> 1 & 1
    old, value = (
        m.term(m.value(d, "dst")),
        _whole(m, d, "src0") if fetches_inactive else m.term(m.value(d, "src0")),
    )
    selectors = [m.term(m.value(d, field)) for field in source_fields(d)[1:]]
    m.under_exec()
    m.write(d, "dst", old.apply(_intrinsic(d)[:-4], value, *selectors, fetches_inactive, zeroes).node)


@lifts("v_permlane_(bcast|up|down|xor)_b32")
def _permute_in_groups(m: Machine, d: Decoded) -> None:
    """A lane whose source is outside its group reads itself."""
    lane, (_, step, width) = m.term(lane_number(m.b)), sources(m, d, "u32", "u32", "u32")
    own, kind = lane & width - 1, d.name.split("_")[2]
    if kind == "xor":
        is_inside, source = (own ^ step).compare("lt", width), lane ^ step
    elif kind == "bcast":
        is_inside, source = own.compare("lt", width), lane - own + (step & width - 1)
    else:
        is_inside = step.compare("le", own) if kind == "up" else step.compare("lt", width - own)
        source = lane - step if kind == "up" else lane + step
    address = is_inside.choose(source, lane) << 2
    m.write(d, "dst", address.apply("amdgcn.ds.bpermute.fi.b32", _whole(m, d, "src0")).node)


@lifts("v_permlane64_b32")
def _swap_halves(m: Machine, d: Decoded) -> None:
    if m.b.mode.lanes == 64:  # In wave32 it does nothing.
        m.write(d, "dst", _whole(m, d, "src0").apply("amdgcn.permlane64").node)


@lifts("v_permlane(16|32)_swap_b32")
def _swap_rows(m: Machine, d: Decoded) -> None:
    flags = d.modifiers.get("fi", 0), d.modifiers.get("bound_ctrl", 0)
    values = [m.value(d, field, lanes=ALL_LANES if flags[0] else None) for field in ("dst", "src0")]
    m.under_exec()
    for field, value in zip(
        ("dst", "src0"), m.results(_intrinsic(d)[:-4], *values, *flags, shapes=[I32, I32])
    ):
        m.write(d, field, value)


@lifts("ds_(b?permute|bpermute_fi|swizzle)_b32")
def _permute_through_lds(m: Machine, d: Decoded) -> None:
    first, offset = m.term(m.value(d, "address")), d.modifiers["offset"]
    if "swizzle" in d.name:
        name, operands = "amdgcn.ds.swizzle", (first, m.term(offset))
    elif "_fi" in d.name:
        name, operands = "amdgcn.ds.bpermute.fi.b32", (first + offset, _whole(m, d, "data"))
    else:
        name, operands = f"amdgcn.ds.{d.name[3:-4]}", (first + offset, m.term(m.value(d, "data")))
    m.under_exec()
    m.write(d, "dst", operands[0].apply(name, operands[1]).node)


# Small floats.


def _values(m: Machine, d: Decoded, wide: str, count: int) -> list[Node]:
    """The sources of a conversion: `count` of them hold floats of type `wide`, and the rest are words."""
    found = []
    for position, field in enumerate(source_fields(d)):
        is_one_half = position < count and wide != "f32" and "pk" not in d.name
        if d.operands[field].words > 1:
            found.append(m.value(d, field, "f32"))
        else:
            found.append(
                m.source(d, field, wide if is_one_half else "f32", selected_half(d, field) * is_one_half).node
            )
    return found


def _convert(m: Machine, d: Decoded, *operands: Node | int) -> None:
    m.follow_float_mode()
    m.write(d, "dst", m.b.value(_intrinsic(d), *operands, result=raw(4 * d.operands["dst"].words)))


def _small_conversion(m: Machine, d: Decoded) -> str:
    is_e5m3 = bool(d.modifiers.get("clamp")) and not m.is_gfx9
    return _intrinsic(d).replace("f16", "f32") + (".e5m3" if is_e5m3 else "")


@lifts(f"v_cvt_(pk_)?f(16|32)_{_SMALL}")
def _widen(m: Machine, d: Decoded) -> None:
    count, name = 2 if "pk" in d.name else 1, _small_conversion(m, d)
    word = m.source(d, "src0", "u32", d.modifiers.get("op_sel", 0) & 1 if count == 2 else 0)
    value = m.b.value(
        name, word.node, d.modifiers.get("byte_sel", 0), result=SHAPES["f32"]._replace(count=count)
    )
    if "f16" not in d.name:
        return m.write(d, "dst", value)
    low, *high = (m.term(m.b.slice(value, 4 * n, 4), "f32").to("f16") for n in range(count))
    write_result(m, d, low.beside(*high) if high else low)


@lifts(f"v_cvt_(pk|sr)_{_SMALL}_f(16|32)")
def _narrow(m: Machine, d: Decoded) -> None:
    m.follow_float_mode()
    name, type, fields = _small_conversion(m, d), d.name[-3:], d.modifiers
    if "sr" in d.name:
        value, seed = sources(m, d, type, "u32")
        byte = fields.get("byte_sel", fields.get("op_sel", 0) >> 2)
        return m.write(
            d, "dst", value.to("f32").apply(name, seed, m.term(m.value(d, "dst")), byte, result="u32").node
        )
    low, high = sources(m, d, type, type) if type == "f32" else packed_halves(m, d, "src0", type)
    packed = low.to("f32").apply(name, high.to("f32"), m.term(0), 0, result="u32")
    m.write_half(d, "dst", m.b.slice(packed.node, 0, 2), selected_half(d, "dst"))


@lifts("v_cvt_sr_b?f16_f32")
def _narrow_stochastically(m: Machine, d: Decoded) -> None:
    _convert(m, d, m.value(d, "dst"), *_values(m, d, "f32", 1), const(selected_half(d, "dst"), 1))


@lifts(r"v_cvt_scale(f32)?_.*")
def _convert_with_scale(m: Machine, d: Decoded) -> None:
    """`op_sel` picks the source's part with its first two bits, and the result's with the rest."""
    to, source = d.name.split("_")[-2:]
    narrows, selectors = bool(re.fullmatch(_SMALL, to)), d.modifiers.get("op_sel", 0)
    values = _values(m, d, source, int(narrows))
    if "scale_sel" in d.modifiers:
        _convert(m, d, *values, d.modifiers["scale_sel"])
    elif re.search(r"pk\d", d.name):
        _convert(m, d, *values)
    elif narrows:
        by_bytes = "sr" in d.name or to == "fp4"
        _convert(m, d, m.value(d, "dst"), *values, selectors >> 2 if by_bytes else selected_half(d, "dst"))
    elif "pk" in d.name or to == "f32":
        _convert(m, d, *values, selectors & (1 if "pk" in d.name and source != "fp4" else 3))
    else:
        _convert(m, d, m.value(d, "dst"), *values, selectors & 3, selectors >> 2)


# Dot products.

_FLOAT_DOTS = {"f32_f16": "fdot2", "f32_bf16": "fdot2.f32.bf16", "f16_f16": "fdot2.f16.f16"}
_FLOAT_DOTS["bf16_bf16"] = "fdot2.bf16.bf16"


@lifts(r"v_(dual_)?dot\d.*")
def _dot(m: Machine, d: Decoded) -> None:
    _, kind, type, element, *_ = d.name.replace("dual_", "").split("_")
    fields, count, clamp = d.modifiers, kind[3], m.term(d.modifiers.get("clamp", 0), "b1")
    if count == "2" and d.encoding == "vop3p":
        a, b = (
            m.term(m.b.join([half.node for half in packed_halves(m, d, f"src{n}", element)])) for n in (0, 1)
        )
    else:
        a, b = (m.source(d, f"src{n}", "b32") for n in (0, 1))
    c = sources(m, d, "b32", "b32", type)[2]
    if c.is_float:
        m.follow_float_mode()
        c = abs(c) if count == "4" and fields.get("neg_hi", 0) & 4 else c
        c = -c if fields.get("neg_lo", 0) & 4 else c
        name = f"amdgcn.{_FLOAT_DOTS[f'{type}_{element}']}" if count == "2" else _intrinsic(d)
        flags = [clamp] if type == "f32" and count == "2" else []
        result = a.apply(name, b, c, *flags, result=type)
    elif element.startswith("iu"):
        signs = [m.term(fields["neg_lo"] >> n & 1, "b1") for n in (0, 1)]
        result = signs[0].apply(f"amdgcn.sudot{count}", a, signs[1], b, c, clamp, result=type)
    else:
        result = a.apply(f"amdgcn.{'s' if c.is_signed else 'u'}dot{count}", b, c, clamp, result=type)
    write_result(m, d._replace(modifiers={**fields, "clamp": 0}), result)  # It does nothing to float sums.


# Matrices.


@cache
def _matrix_row(mnemonic: str, chip: Chip, wave: int) -> MatrixInstruction:
    from lanewise.hardware.matrix_forms import form_of

    for name in BY_NAME:
        form = form_of(name, chip, wave) if f"_{BY_NAME[name][0].shape}" in mnemonic else None
        if form and form.mnemonic in (mnemonic, mnemonic.replace("mfma_", "mfma_scale_")):
            return form.row
    raise Refusal("it has no model of it")


def _signed_elements(m: Machine, value: Node, width: int, negated: int, absolute: int = 0) -> Node:
    """`negated` and `absolute` are the sign bits that change in each element of this width."""
    shape = SHAPES[f"u{width}"]._replace(count=8 * value.size // width)
    value = m.b.compute("and", shape, value, ~absolute) if absolute else value
    return m.b.compute("xor", shape, value, negated) if negated else value


def _matrix_registers(m: Machine, d: Decoded, row: MatrixInstruction) -> dict[str, Node]:
    fields, width = d.modifiers, int(row.c_type.lstrip("bfi"))
    low, high = fields.get("neg_lo", 0), fields.get("neg_hi", 0)
    found = {name: m.value(d, field, lanes=ALL_LANES) for name, field in (("a", "src0"), ("b", "src1"))}
    if row.sparse:
        index, choices = m.value(d, "src2", lanes=ALL_LANES), d.form.modifiers.get("index_key")
        step = 8 * index.size >> len(choices.bits) if choices else 0
        found["index"] = (m.term(index, f"u{8 * index.size}") >> step * fields.get("index_key", 0)).node
        found["c"] = m.value(d, "dst", lanes=ALL_LANES)
    elif (c := d.operands["src2"]).file in ("v", "a"):
        found["c"] = m.value(d, "src2", lanes=ALL_LANES)
    else:  # A constant stands for every element.
        words = m.registers.parts(m.words(c._replace(words=-(-width // 32)), row.c_type), ALL_LANES)
        element = m.b.slice(m.registers.node(words, False), 0, width // 8)
        found["c"] = m.b.join([element] * (32 * c.words // width))
    if "signA" not in row.operands:
        for n, name in enumerate("ab"):
            found[name] = _signed_elements(m, found[name], 32, (low >> n & 1) << 15 | (high >> n & 1) << 31)
    if "modC" not in row.operands and "wmma" in row.kind:
        found["c"] = _signed_elements(m, found["c"], width, (low >> 2) << width - 1, (high >> 2) << width - 1)
    for n, name in enumerate(("scaleA", "scaleB")):
        scale = d.operands.get(f"scale{n}")
        if scale and "wmma" in row.kind and scale.file != "v":  # One byte serves all, and 0 stands for 1.0.
            byte = m.source(d, f"scale{n}", "u8").node if scale.file == "s" else const(_UNIT_SCALE, 1)
            found[name] = m.b.join([byte] * 4 * scale.words)
        else:
            found[name] = m.value(d, f"scale{n}", lanes=ALL_LANES) if scale else const(0, 4)
    return found


def _matrix_immediates(d: Decoded) -> dict[str, int]:
    fields = d.modifiers
    low, high, selectors = (fields.get(name, 0) for name in ("neg_lo", "neg_hi", "op_sel"))
    found = fields | {"opsel": selectors >> 2, "modC": low >> 2 | high >> 2 << 1}
    found["blgp"] = fields.get("blgp", fields.get("neg", 0))
    for n, side in enumerate("AB"):
        found[f"sign{side}"] = low >> n & 1
        found[f"opsel{side}"] = selectors >> n & 1 | (fields.get("op_sel_hi", 0) >> n & 1) << 1
        for name, suffix in (
            (f"fmt{side}", "fmt"),
            (f"scale{side}Type", "scale"),
            (f"fmtScale{side}", "scale_fmt"),
        ):
            found[name] = fields.get(f"matrix_{side.lower()}_{suffix}", 0)
    return found


@lifts(r"v_(s?mfma|wmma|swmmac)c?_(?!ld_).*")
def _multiply_matrices(m: Machine, d: Decoded) -> None:
    row = _matrix_row(d.name, m.chip, m.b.mode.lanes)
    registers, immediates = _matrix_registers(m, d, row), _matrix_immediates(d)
    operands = [registers.get(name) or immediates.get(name, 0) for name in row.operands]
    m.follow_float_mode()
    m.under_exec()
    result = m.b.value(
        row.intrinsic.removeprefix("llvm."), *operands, result=raw(4 * d.operands["dst"].words)
    )
    m.write(d, "dst", result, ALL_LANES)
