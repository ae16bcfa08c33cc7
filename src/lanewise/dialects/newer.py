"""How MLIR 23 and 24 spell the ops that MLIR 22 has too. Only the reader knows of these forms.

No row is needed where an attribute has just left the braces, for `name = 4`, `name(4)` or `<name = 4>`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from lanewise.dialects.llvm.attributes import DENORMAL_MODES
from lanewise.dialects.llvm.types import MOVED_SPACES, void
from lanewise.hardware.counters import Stage
from lanewise.ir.attributes import Attribute, DenseArrayAttr, IntegerAttr, OpaqueAttr, StringAttr, integer
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import listed
from lanewise.ir.fields import SEGMENTS, Attr, Operand
from lanewise.ir.kinds import BOOL, UNIT, Enum, Int, Whole
from lanewise.ir.spellings import WHOLE, Spelling
from lanewise.ir.types import IntegerType, Type, i16, i32, i64

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser

Convert = Callable[[Op, Builder], None]


class Named(Int):
    """An integer that may be written as names with `|` between them. A name is `name=code`, or counts up."""

    def __init__(self, names: str, type: Type = i32) -> None:
        super().__init__(type)
        words = [word.partition("=") for word in names.split()]
        self.codes = {name: int(code or str(position), 0) for position, (name, _, code) in enumerate(words)}

    def parse(self, parser: AttributeParser) -> Attribute:
        if not parser.at_keyword() and parser.peek() != "<":
            return super().parse(parser)
        bracketed, code = parser.accept("<"), self._code(parser)
        while parser.accept("|"):
            code |= self._code(parser)
        if bracketed:
            parser.expect(">")
        return self.wrap(code)

    def _code(self, parser: AttributeParser) -> int:
        if parser.peek() not in self.codes:
            raise parser.expected(f"one of {', '.join(self.codes)}")
        return self.codes[parser.take()]


_GFX12_POLICY = "scope_se=8 scope_dev=16 scope_sys=24 nv=32 volatile=0x80000000"
# By the mnemonic of its `#rocdl` attribute.
ROCDL_ENUMS = {
    "mfma_perm_b": Named(
        "none bcast_first_32 bcast_second_32 rotate_16_right bcast_first_16 bcast_second_16 bcast_third_16 "
        "bcast_fourth_16"
    ),
    "mfma_neg_modifier": Named("none neg_a neg_b neg_c=4"),
    "matrix_format": Named("fp8_e4m3 fp8_e5m2 fp6_e2m3 fp6_e3m2 fp4_e2m1"),
    "wmma_c_modifier": Named("none neg abs neg_abs", i16),
    "wmma_matrix_scale": Named("row0 row1"),
    "wmma_matrix_scale_format": Named("e8 e5m3 e4m3"),
    # LLVM 22's scheduler has no class for copies to LDS.
    "sched_group_mask": Named(
        "none non_mem_non_sideeffect valu salu=4 mfma_wmma=8 all_vmem=16 vmem_read=32 vmem_write=64 "
        "all_ds=128 ds_read=256 ds_write=512 transcendental=1024 ldsdma=0 all=2047"
    ),
    "async_stages": Named(
        "all" + "".join(f" {name.lower()}={stage.value}" for name, stage in Stage.__members__.items())
    ),
    "pre_gfx12_cache_policy": Named("none glc slc dlc=4 swz=8 scc=16 all=23 volatile=0x80000000"),
    "gfx942_cache_policy": Named("none sc0 nt swz=8 sc1=16 volatile=0x80000000"),
    "gfx12_cache_policy": Named(f"none nt ht lu nt_rt rt_nt nt_ht nt_wb swz=64 scal=2048 {_GFX12_POLICY}"),
    "gfx12_atomic_cache_policy": Named(f"none keep_return nt cascade=4 {_GFX12_POLICY}"),
}


class _CachePolicy(Int):
    """An integer, or names after their family: `gfx942<sc0|nt>`."""

    def parse(self, parser: AttributeParser) -> Attribute:
        if names := ROCDL_ENUMS.get(f"{parser.peek()}_cache_policy"):
            parser.take()
            return names.parse(parser)
        return super().parse(parser)


class _Unread(Whole):
    def parse(self, parser: AttributeParser) -> Attribute:
        return OpaqueAttr(parser.bracketed_text()) if parser.peek() == "<" else parser.attribute()


def _unread() -> Attr:
    return Attr(_Unread("any attribute", Attribute), optional=True)


def _named(enum: str, name: str = "") -> Attr:
    return Attr(ROCDL_ENUMS[enum], name=name)


def _policy(name: str = "") -> Attr:
    return Attr(_CachePolicy(i32), name=name)


def _renaming(newer: str, older: str) -> Convert:
    def convert(op: Op, b: Builder) -> None:
        if newer in op.attrs:
            op.attrs[older] = op.attrs.pop(newer)

    return convert


def _number_as_keyword(name: str) -> Convert:
    """For the enums that moved from amdgpu to rocdl, whose attributes are read as integers."""

    def convert(op: Op, b: Builder) -> None:
        kind, given = op.declaration.fields[name].kind, op.attrs.get(name)
        if isinstance(given, IntegerAttr) and (keyword := kind.from_code(given.value)) is not None:
            op.attrs[name] = kind.wrap(keyword)

    return convert


def _immediates_as_operands(op: Op, b: Builder) -> None:
    from lanewise.dialects.rocdl.ops import signature_of

    arguments = signature_of(op.name.removeprefix("rocdl.")).arguments
    for position, argument in enumerate(arguments):
        is_operand = argument.constant and not argument.is_attribute
        if is_operand and len(op.operands) < len(arguments) and argument.name in op.attrs:
            op.operands.insert(position, b.llvm.mlir_constant(value=op.attrs.pop(argument.name), type=i32))


def _size_as_i64(op: Op, b: Builder) -> None:
    if len(op.operands) > 2 and isinstance(type := op.operands[2].type, IntegerType) and type.bits < 64:
        op.operands[2] = b.llvm.zext(op.operands[2], type=i64)


def _without_reserved_group(op: Op, b: Builder) -> None:
    if len(op.operands) == 5:
        op.operands.pop()


def _alignment_as_i32(op: Op, b: Builder) -> None:
    given = op.attrs.get("alignment", integer(1))
    if Int(i64, range(1 << 31)).accepts(given):
        op.attrs["alignment"] = integer(given.value, i32)


def _without_stream(op: Op, b: Builder) -> None:
    sizes = op.attrs.get(SEGMENTS)
    if isinstance(sizes, DenseArrayAttr) and sizes.value[len(op.declaration.operands) :] == (0,):
        op.attrs[SEGMENTS] = DenseArrayAttr(sizes.value[:-1], i32)


def _without_default_scope(op: Op, b: Builder) -> None:
    if "scope" in op.attrs and op.attrs["scope"].value == "workgroup":
        del op.attrs["scope"]


def _denormal_modes_as_strings(op: Op, b: Builder) -> None:
    """`<default_output_mode = ieee, ..., float_input_mode = preservesign>` was two strings."""
    if (given := op.attrs.pop("denormal_fpenv", None)) is None:
        return
    modes = {key: DENORMAL_MODES.get(word) for key, word in re.findall(r"(\w+)_mode\s*=\s*(\w+)", given.text)}
    inherited = "ieee,ieee"
    for types, name in ("default", "denormal_fp_math"), ("float", "denormal_fp_math_f32"):
        results, inputs = modes.get(f"{types}_output"), modes.get(f"{types}_input")
        if not results or not inputs:
            raise op.error(
                f"needs 'denormal_fpenv' to give both {types} modes, as {listed(DENORMAL_MODES, 'or')}"
            )
        if (pair := f"{results},{inputs}") != inherited:
            op.attrs[name], inherited = StringAttr(pair), pair


def _in_space_of_22(op: Op, b: Builder) -> None:
    if isinstance(space := op.attrs.get("addr_space"), IntegerAttr) and space.value in MOVED_SPACES:
        op.attrs["addr_space"] = integer(MOVED_SPACES[space.value], i32)


def _matrix(ops: str, rest: str, **fields: Attr | Operand) -> Spelling:
    syntax = f"$args `,` {' `,` '.join(rest.split())} attr-dict `:` functional-type(operands, $res)"
    return Spelling(ops, {WHOLE: syntax}, fields)


def _with_rounding_mode(ops: str, after: str) -> Spelling:
    mode = Attr(Enum("to_nearest_even downward upward toward_zero to_nearest_away", i32))
    return Spelling(ops, {after: f"{after} ($roundingmode^)?"}, unsupported={"roundingmode": mode})


_MASKED = r"intr\.masked\.(load|store|gather|scatter)"
_NEGATED_MFMA = r"mfma\.f64\..*"
_ROCDL = (
    Spelling(r"raw\.(ptr\.)?buffer\..*", fields={"aux": _policy()}),
    Spelling(r"(global\.)?(load|store)\..*lds(\.b\d+)?|ptr\.s\.buffer\.load", fields={"aux": _policy()}),
    Spelling(r"cluster\.load\..*", fields={"cpol": _policy()}),
    Spelling(
        r"(flat|global)\.prefetch",
        {"`scope` ": ""},
        {"scope": _policy("cachePolicy")},
        convert=_renaming("cachePolicy", "scope"),
    ),
    Spelling(
        r"tensor\..*lds",
        {
            "attr-dict ": "",
            "`cachepolicy` $cache_policy": "`,` $dgroup4 (`cachepolicy`):(`,`)? $cache_policy attr-dict",
        },
        {"dgroup4": Operand(), "cache_policy": _policy("cachePolicy")},
        convert=_without_reserved_group,
    ),
    Spelling(
        r"make\.buffer\.rsrc",
        {"`to`": "`,` type($num_records) `to`"},
        {"num_records": Operand()},
        convert=_size_as_i64,
    ),
    Spelling(r"s\.barrier\.(signal|wait)", {"`id` `=` ": ""}),  # as in the early MLIR 22 that Wave has
    Spelling(r"sched\.(group\.)?barrier", fields={"mask": _named("sched_group_mask")}),
    Spelling(r"(wait\.)?asyncmark", fields={"stages": _named("async_stages")}),
    _matrix(r"mfma\..*", "$cbsz $abid $blgp", cbsz=Attr(i32), abid=Attr(i32), blgp=_named("mfma_perm_b")),
    Spelling(_NEGATED_MFMA, fields={"blgp": _named("mfma_neg_modifier")}),
    _matrix(
        r"mfma\.scale\..*",
        "$cbsz $blgp $opselA $scale_a $opselB $scale_b",
        cbsz=_named("matrix_format"),
        blgp=_named("matrix_format"),
        opselA=Attr(i32),
        opselB=Attr(i32),
        scale_a=Operand(),
        scale_b=Operand(),
    ),
    _matrix(r"smfmac\..*", "$cbsz $abid", cbsz=Attr(i32), abid=Attr(i32)),
    Spelling(r"raw\..*|mfma\..*|smfmac\..*", convert=_immediates_as_operands),
    Spelling(
        r"wmma\..*",
        fields={
            "mod_c": _named("wmma_c_modifier", "modC"),
            **{f"fmt_{of.lower()}": _named("matrix_format", f"fmt{of}") for of in "AB"},
            **{f"scale_{of.lower()}_type": _named("wmma_matrix_scale", f"scale{of}Type") for of in "AB"},
            **{f"fmt_scale_{of.lower()}": _named("wmma_matrix_scale_format", f"fmtScale{of}") for of in "AB"},
        },
    ),
)

SPELLINGS: dict[str, tuple[Spelling, ...]] = {
    "rocdl": _ROCDL,
    "amdgpu": (
        Spelling(
            "mfma",
            {"custom<MatrixShape>": "attr-dict custom<MatrixShape>", "`blgp` `=` $blgp": ""},
            convert=_number_as_keyword("blgp"),
        ),
        Spelling(
            "raw_buffer_.*",
            {"(`sgprOffset` $sgpr_offset^)?": "attr-dict (`sgprOffset` `(` $sgpr_offset^ `)`)? attr-dict"},
        ),
        Spelling(
            "sched_barrier", fields={"opts": _named("sched_group_mask")}, convert=_number_as_keyword("opts")
        ),
    ),
    "arith": (
        Spelling(
            "extui|uitofp|index_castui",
            {"$input attr-dict": "$input (`nneg` $non_neg^)? attr-dict"},
            hints={"non_neg": Attr(UNIT, name="nonNeg")},
        ),
        _with_rounding_mode("addf|subf|mulf|divf", after="$rhs"),
    ),
    "math": (_with_rounding_mode("fma", after="$c"),),
    "gpu": (
        Spelling("func", convert=_renaming("kernel", "gpu.kernel")),
        Spelling("barrier", convert=_without_default_scope),
        Spelling("launch", convert=_without_stream),
    ),
    "llvm": (
        Spelling(
            "fpext|fptrunc",
            {"$arg attr-dict": "$arg (`fastmath` $flags^)? attr-dict"},
            hints={"flags": Attr(_Unread("any attribute", Attribute), name="fastmathFlags")},
        ),
        Spelling("load", hints={"noundef": Attr(UNIT), "range": _unread(), "dereferenceable": _unread()}),
        Spelling("getelementptr", {"$base": "attr-dict $base"}, hints={"inrange": _unread()}),
        Spelling(
            "inline_asm",
            {"(`tail_call_kind`": "attr-dict (`tail_call_kind`"},
            hints={"convergent_": Attr(UNIT, name="convergent")},
            no_result=void,
        ),
        Spelling(r"mlir\.global", unsupported={"tls_mode": Attr(i64)}, convert=_in_space_of_22),
        Spelling("func", convert=_denormal_modes_as_strings),
        Spelling(
            "atomicrmw",
            {"$bin_op": "(`ignore_denormal_mode` $ignore_denormal_mode^)? $bin_op"},
            {"ignore_denormal_mode": Attr(UNIT)},
            convert=_renaming("ignore_denormal_mode", "rocdl.ignore_denormal_mode"),
        ),
        Spelling(
            r"intr\.vector\.reduce\.f(add|mul)",
            {WHOLE: "`(` operands `)` attr-dict `:` functional-type(operands, results)"},
        ),
        Spelling(
            _MASKED,
            {
                "operands attr-dict": "`(` operands `)` attr-dict",
                "$value `,` $data `,` $mask": "`(` $value `,` $data `,` $mask `)`",
            },
            convert=_alignment_as_i32,
        ),
        Spelling(r"intr\.masked\.(store|scatter)", hints={"nontemporal": Attr(UNIT)}),
    ),
    "memref": (Spelling("load", hints={"invariant": Attr(BOOL)}),),
    "scf": (Spelling("parallel", unsupported={"unsignedCmp": Attr(UNIT)}),),
    "vector": (Spelling("multi_reduction|contract", hints={"fastmath": _unread()}),),
}
