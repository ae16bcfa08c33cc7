"""What each plain ALU instruction computes. One row serves the scalar and vector units, and every encoding."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from lanewise.simulator.frontends.isa.terms import FLAG, Row, Term

ROWS: dict[str, Row] = {}
# Other names of the same operations, once `v_`, `s_`, `dual_`, `_nc` and `_num` are gone.
_SYNONYMS = {
    "^accvgpr_(read|write|mov)": "mov",
    "^(ffbh_u32|flbit_i32_b32)": "clz_i32_u32",
    "^flbit_i32_b64": "clz_i32_u64",
    "^(ffbh_i32|flbit_i32)$": "cls_i32",
    "^flbit_i32_i64": "cls_i32_i64",
    "^(ffbl|ff1_i32)": "ctz_i32",
    "^bfrev": "brev",
    "^mul_lo": "mul",
    "^rcp_iflag": "rcp",
    "^(and|or)n2": r"\1_not1",
    "^(and|or)n1": r"\1_not0",
    "_legacy(?=_.16)": "",
    "_legacy": "_dx9_zero",
    "^(fma|ma)(c|dak|dmk|ak|mk)_": lambda match: {"fma": "fma_", "ma": "mad_"}[match[1]],
    "^cvt_pk(rtz|norm)": r"cvt_pk_\1",
    "^cvt_flr": "cvt_floor",
    "^cvt_rpi": "cvt_nearest",
    "^dot(.)(c|acc)": r"dot\1",
    "^cmp[xk]": "cmp",
    "^cmp_(t|tru)_": "cmp_true_",
    "^cmp_lg(?=_[iu])": "cmp_ne",
}
_FLOATS, _HALF_AND_SINGLE = "f16 f32 f64 bf16", "f16 f32"
_INTEGERS, _BITS = "i16 u16 i32 u32 i64 u64", "b16 b32 b64"


@cache
def row_name(name: str) -> str:
    name = re.sub(r"^(v_s_|v_dual_|v_pk_|v_|s_)|_nc(?=_)|_num(?=_)", "", name)
    for pattern, replacement in _SYNONYMS.items():
        name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
    return name


def row(name: str, types: str, compute: Callable[..., Term], signature: str = "") -> None:
    """One row for each type, which is the name's suffix. In `signature`, result first, `*` stands for it."""
    for type in types.split():
        result, *sources = signature.replace("*", type).split() or [type] * (compute.__code__.co_argcount + 1)
        ROWS[f"{name}_{type}"] = Row(compute, result, tuple(sources))


def named(name: str, types: str, meaning: str, signature: str = "* *") -> None:
    """Rows that are one meaning of the registry, with the same operands."""
    for type in types.split():
        row(name, type, partial(_meaning, meaning, signature.split()[0].replace("*", type)), signature)


def _meaning(name: str, result: str, first: Term, *others: Term) -> Term:
    return first.apply(name, *others, result=result)


# Arithmetic.

row("mov", _BITS, lambda a: a)
row("add", f"{_FLOATS} {_INTEGERS}", lambda a, b: a + b)
row("sub", f"{_FLOATS} {_INTEGERS}", lambda a, b: a - b)
row("subrev", f"{_FLOATS} {_INTEGERS}", lambda a, b: b - a)
row("mul", f"{_FLOATS} {_INTEGERS}", lambda a, b: a * b)
row("mad", "i16 u16 u32", lambda a, b, c: a * b + c)
row("add3", "u32", lambda a, b, c: a + b + c)
row("xad", "u32", lambda a, b, c: (a ^ b) + c)
row("add_lshl", "u32", lambda a, b, n: a + b << n)
row("lshl_add", "u32", lambda a, n, b: (a << n) + b)
row("lshl_add", "u64", lambda a, n, b: (a << (n & 7).compare("le", 4).choose(n & 7, 0)) + b, "* * u32 *")
row("mul_hi", "i32 u32", lambda a, b: (a.widened() * b >> 32).to(a.type))
row("abs", "i32", lambda a: abs(a))
row("absdiff", "i32", lambda a, b: abs(a - b))
row("sad", "u32", lambda a, b, c: a.max(b) - a.min(b) + c)
for _sign in "iu":
    _word = f"{_sign}32"
    row(f"mul_{_word}", f"{_sign}24", lambda a, b: a.low(24) * b.low(24), f"{_word} " * 3)
    row(f"mad_{_word}", f"{_sign}24", lambda a, b, c: a.low(24) * b.low(24) + c, f"{_word} " * 4)
    row(f"mad_{_word}", f"{_sign}16", lambda a, b, c: c + a.to(c.type) * b, f"{_word} * * {_word}")
    row(f"mad_{_sign}64", _word, lambda a, b, c: a.to(c.type) * b + c, f"{_sign}64 * * {_sign}64")
    named(f"mul_hi_{_word}", f"{_sign}24", f"amdgcn.mulhi.{_sign}24", f"{_word} " * 3)
for _name in "sad_u8", "sad_hi_u8", "sad_u16", "msad_u8":
    named(_name.rpartition("_")[0], _name.rpartition("_")[2], f"amdgcn.{_name}".replace("_", "."), "u32 " * 4)
named("lerp", "u8", "amdgcn.lerp", "u32 " * 4)

# The least and the greatest.

_EXTREMES: dict[str, Callable[[Term, Term], Term]] = {
    "min": Term.min,
    "max": Term.max,
    "minimum": lambda a, b: a.apply("minimum", b),
    "maximum": lambda a, b: a.apply("maximum", b),
}


def _in_turn(first: Callable[[Term, Term], Term], then: Callable[[Term, Term], Term]) -> Callable[..., Term]:
    return lambda a, b, c: then(first(a, b), c)


def _saturating_sum(a: Term, b: Term) -> Term:
    return a.apply(f"{'us'[a.is_signed]}add.sat", b)


for _name, _pick in _EXTREMES.items():
    row(_name, f"{_FLOATS} {_INTEGERS}", _pick, "* * *")
    row(f"{_name}3", f"{_FLOATS} {_INTEGERS}", _in_turn(_pick, _pick))
    row(f"add_{_name}", _INTEGERS, _in_turn(_saturating_sum, _pick))
    for _other, _then in _EXTREMES.items():
        row(_name + _other, "f16 f32 i32 u32", _in_turn(_pick, _then))
row("med3", _INTEGERS, lambda a, b, c: a.min(b).max(a.max(b).min(c)))
named("med3", _HALF_AND_SINGLE, "amdgcn.fmed3", "* * * *")

# Floats.

named("fma", _FLOATS, "fma", "* * * *")
named("mad", _HALF_AND_SINGLE, "amdgcn.fmad.ftz", "* * * *")
named("mul_dx9_zero", "f32", "amdgcn.fmul.legacy", "* * *")
named("fma_dx9_zero", "f32", "amdgcn.fma.legacy", "* * * *")
row(
    "mad_dx9_zero",
    "f32",
    lambda a, b, c: (a.flushed().apply("amdgcn.fmul.legacy", b.flushed()).flushed() + c.flushed()).flushed(),
)
for _name, _meant in {"floor": "floor", "ceil": "ceil", "trunc": "ftrunc", "rndne": "roundeven"}.items():
    named(_name, _FLOATS, _meant)
for _name in "rcp", "rsq", "sqrt", "log", "sin", "cos", "tanh", "fract", "frexp_mant":
    named(_name, _FLOATS, f"amdgcn.{_name}".replace("_", "."))
named("exp", _FLOATS, "amdgcn.exp2")
named("frexp_exp_i32", "f32 f64", "amdgcn.frexp.exp", "i32 *")
named("frexp_exp_i16", "f16", "amdgcn.frexp.exp", "i16 *")
named("ldexp", "f32 f64", "ldexp", "* * i32")
named("ldexp", "f16", "ldexp", "* * i16")
named("trig_preop", "f64", "amdgcn.trig.preop", "* * u32")
named("div_fixup", _FLOATS, "amdgcn.div.fixup", "* * * *")

# Bits.

LOGIC: dict[str, Callable[..., Any]] = {
    "not": lambda a: ~a,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "and_not0": lambda a, b: ~a & b,
    "and_not1": lambda a, b: a & ~b,
    "or_not0": lambda a, b: ~a | b,
    "or_not1": lambda a, b: a | ~b,
}
for _name, _compute in LOGIC.items():
    row(_name, _BITS, _compute)
row("or3", "b32", lambda a, b, c: a | b | c)
row("xor3", "b32", lambda a, b, c: a ^ b ^ c)
row("and_or", "b32", lambda a, b, c: a & b | c)
row("lshl_or", "b32", lambda a, n, b: a << n | b)
row("bfi", "b32", lambda mask, a, b: mask & a | ~mask & b)
row("bfm", "b32", lambda width, at: (1 << width) - 1 << at)
row("bfm", "b64", lambda width, at: (1 << width.widened()) - 1 << at, "* u32 u32")
for _name, _types, _shift in (
    ("lshl", _BITS, operator.lshift),
    ("lshr", _BITS, operator.rshift),
    ("ashr", "i16 i32 i64", operator.rshift),
):
    row(_name, _types, _shift, "* * u32")
    for _type in _types.split():
        row(
            f"{_name}rev",
            _type,
            partial(lambda shift, n, a: shift(a, n), _shift),
            f"* u{min(int(_type[1:]), 32)} *",
        )
row("alignbit", "b32", lambda high, low, n: high.apply("fshr", low, n))
named("alignbyte", "b32", "amdgcn.alignbyte", "* * * *")
named("perm", "b32", "amdgcn.perm", "* * * *")
named("brev", "b32 b64", "bitreverse")
named("prng", "b32", "amdgcn.prng.b32")
named("mbcnt_lo_u32", "b32", "amdgcn.mbcnt.lo", "* * *")
named("mbcnt_hi_u32", "b32", "amdgcn.mbcnt.hi", "* * *")
row("bcnt_u32", "b32", lambda a, base: a.apply("ctpop") + base)
row("bcnt1_i32", "b32 b64", lambda a: a.apply("ctpop").to("u32"), "u32 *")
row("bcnt0_i32", "b32 b64", lambda a: (~a).apply("ctpop").to("u32"), "u32 *")
row("bitset1", "b32 b64", lambda n, old: old | old.like(1) << n, "* u32 *")
row("bitset0", "b32 b64", lambda n, old: old & ~(old.like(1) << n), "* u32 *")
row("bitcmp1", "b32 b64", lambda a, n: (a >> n).to(FLAG), f"{FLAG} * u32")
row("bitcmp0", "b32 b64", lambda a, n: ~(a >> n).to(FLAG), f"{FLAG} * u32")


def _field(a: Term, at: Term, width: Term) -> Term:
    """Constant fields are plain shifts, which can stay uniform and be seen through."""
    first, count = at.node.constant, width.node.constant
    if first is None or count is None or not count % 32:
        return a.apply(f"amdgcn.{'us'[a.is_signed]}bfe", at, width)
    return (a >> first % 32).low(count % 32)


def _position(counting: str, a: Term) -> Term:
    return a.compare("eq", 0).choose(a.like(-1), a.apply(counting)).to("u32")


def _every(step: int, group: int, width: int) -> int:
    """The mask with the lowest `group` of each `step` bits."""
    return sum((1 << group) - 1 << at for at in range(0, width, step))


def _any_of_four(a: Term) -> Term:
    return (a | a >> 1 | a >> 2 | a >> 3) & _every(4, 1, a.width)


def _quad_mask(a: Term) -> Term:
    bits, group = _any_of_four(a), 1
    while 4 * group < a.width:
        bits, group = (bits | bits >> 3 * group) & _every(8 * group, 2 * group, a.width), 2 * group
    return bits


def _doubled_bits(a: Term) -> Term:
    bits = a.widened()
    for group in 16, 8, 4, 2, 1:
        bits = (bits | bits << group) & _every(2 * group, group, 64)
    return bits * 3


row("bfe", "u32 i32", _field)
row("clz_i32", "u32 u64", partial(_position, "ctlz"), "u32 *")
row("ctz_i32", "b32 b64", partial(_position, "cttz"), "u32 *")
row("ff0_i32", "b32 b64", lambda a: _position("cttz", ~a), "u32 *")
row("cls", "i32", lambda a: _position("ctlz", a ^ a >> 31))
row("cls_i32", "i64", lambda a: _position("ctlz", a ^ a >> 63), "u32 *")
row("wqm", "b32 b64", lambda a: _any_of_four(a) * 15)
row("quadmask", "b32 b64", _quad_mask)
row("bitreplicate_b64", "b32", _doubled_bits, "b64 *")

# Conversions and packing.

for _to, _sources in {
    "f16": "f32 i16 u16",
    "f32": "f16 bf16 f64 i32 u32",
    "f64": "f32 i32 u32",
    "i16": "f16",
    "u16": "f16",
    "i32": "f32 f64 i16",
    "u32": "f32 f64 u16",
}.items():
    row(f"cvt_{_to}", _sources, partial(Term.to, type=_to), f"{_to} *")
for _byte in range(4):
    row("cvt_f32", f"ubyte{_byte}", partial(lambda at, a: (a >> at & 0xFF).to("f32"), 8 * _byte), "f32 u32")
row("sext_i32", "i8", lambda a: a.low(8), "i32 i32")
row("sext_i32", "i16", lambda a: a.low(16), "i32 i32")
row("cvt_hi_f32", "f16", lambda a: (a >> 16).to("u16").view("f16").to("f32"), "f32 u32")
row("cvt_floor_i32", "f32", lambda a: a.apply("floor").to("i32"), "i32 *")
row("cvt_nearest_i32", "f32", lambda a: (a + 0.5).apply("floor").to("i32"), "i32 *")
row("cvt_off_f32", "i4", lambda a: a.low(4).to("f32") * 0.0625, "f32 i32")
row("pack_b32", "f16", Term.beside, "b32 * *")
row("pack_ll_b32", "b16", lambda a, b: a & 0xFFFF | b << 16, "b32 b32 b32")
row("pack_lh_b32", "b16", lambda a, b: a & 0xFFFF | b & 0xFFFF0000, "b32 b32 b32")
row("pack_hl_b32", "b16", lambda a, b: a >> 16 | b << 16, "b32 b32 b32")
row("pack_hh_b32", "b16", lambda a, b: a >> 16 | b & 0xFFFF0000, "b32 b32 b32")
named("cvt_pk_rtz_f16", "f32", "amdgcn.cvt.pkrtz", "b32 * *")
named("cvt_pk_i16", "i32", "amdgcn.cvt.pk.i16", "b32 * *")
named("cvt_pk_u16", "u32", "amdgcn.cvt.pk.u16", "b32 * *")
named("ashr_pk_i8", "i32", "amdgcn.ashr.pk.i8.i32", "b16 * * *")
named("ashr_pk_u8", "i32", "amdgcn.ashr.pk.u8.i32", "b16 * * *")


def _normalised(type: str, a: Term) -> Term:
    limit = 0x7FFF if type == "i16" else 0xFFFF
    return (a.to("f64") * limit).apply("roundeven").to("i32").max(-limit).saturated(type)


def _each(convert: Callable[[Term], Term]) -> Callable[..., Term]:
    return lambda low, high: convert(low).beside(convert(high))


def _with_byte(a: Term, place: Term, old: Term) -> Term:
    shift = place << 3
    return old & ~(0xFF << shift) | a.apply("roundeven").to("u8").to("u32") << shift


for _to in "f16", "bf16", "i16", "u16":
    row(f"cvt_pk_{_to}", "f32", _each(partial(Term.to, type=_to)), "b32 * *")
for _to in "i16", "u16":
    row(f"cvt_norm_{_to}", "f16", partial(_normalised, _to), f"{_to} *")
    row(f"cvt_pk_norm_{_to}", _HALF_AND_SINGLE, _each(partial(_normalised, _to)), "b32 * *")
row("cvt_pk_u8", "f32", _with_byte, "u32 * u32 u32")
row("cvt_pkaccum_u8", "f32", _with_byte, "u32 * u32 u32")
row("sat_pk_u8", "i16", lambda a: a.low(16).saturated("u8").beside((a >> 16).saturated("u8")), "b16 i32")

# Comparisons.

_ORDERED = {"lt": "olt", "eq": "oeq", "le": "ole", "gt": "ogt", "lg": "one", "ge": "oge", "o": "ord"}
_UNORDERED = {"nge": "ult", "nlg": "ueq", "ngt": "ule", "nle": "ugt", "neq": "une", "nlt": "uge", "u": "uno"}
_TEST = f"{FLAG} * *"
for _name, _predicate in (_ORDERED | _UNORDERED).items():
    row(f"cmp_{_name}", _FLOATS, partial(lambda predicate, a, b: a.compare(predicate, b), _predicate), _TEST)
for _name in "lt", "eq", "le", "gt", "ne", "ge":
    row(f"cmp_{_name}", _INTEGERS, partial(lambda predicate, a, b: a.compare(predicate, b), _name), _TEST)
row("cmp_f", f"{_FLOATS} {_INTEGERS}", lambda a, b: a.view(FLAG).like(0), _TEST)
row("cmp_true", f"{_FLOATS} {_INTEGERS}", lambda a, b: a.view(FLAG).like(1), _TEST)
named("cmp_class", "f32 f64", "amdgcn.class", f"{FLAG} * u32")
row(
    "cmp_class",
    "f16",
    lambda a, classes: a.apply("amdgcn.class", classes.widened(), result=FLAG),
    f"{FLAG} * u16",
)
