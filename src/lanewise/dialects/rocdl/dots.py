"""Dot products of the few values that one lane packs in a register."""

from lanewise.dialects.rocdl.signature import Signature, Table
from lanewise.hardware.chips import Feature

_CLAMP = "#clamp:i1=0"
_SATURATES = " With `clamp`, the sum saturates."


def _dot(what: str, inputs: str, sum: str, needs: Feature, more: str = "") -> Signature:
    syntax = "$* attr-dict `:` functional-type(operands, $res)"
    return Signature(
        f"`c` plus the dot product of {what}.{more}", inputs, sum, syntax, needs, "pure", newer=True
    )


OPS: Table = {
    "fdot2": _dot("two pairs of f16", f"a:v2f16 b:v2f16 c:f32 {_CLAMP}", "f32", Feature.DOT2_F16),
    "fdot2.f32.bf16": _dot(
        "two pairs of bf16", f"a:v2bf16 b:v2bf16 c:f32 {_CLAMP}", "f32", Feature.DOT2_BF16
    ),
    **{
        f"fdot2.{half}.{half}": _dot(
            f"two pairs of {half}", f"a:v2{half} b:v2{half} c:{half}", half, Feature.DOT2_16BIT_RESULT
        )
        for half in ("f16", "bf16")
    },
    **{
        f"{sign[0]}dot{count}": _dot(
            f"{count} {sign} integers of {32 // count} bits in each of `a` and `b`",
            f"a:{packed} b:{packed} c:i32 {_CLAMP}",
            "i32",
            Feature.DOT2_INT if count == 2 else Feature.NONE,
            _SATURATES,
        )
        for sign in ("signed", "unsigned")
        for count, packed in ((2, "v2i16"), (4, "i32"), (8, "i32"))
    },
    **{
        f"sudot{count}": _dot(
            f"{count} integers of {32 // count} bits in each of `a` and `b`, signed if `signA` and `signB` say so",
            f"#signA:i1=0 a:i32 #signB:i1=0 b:i32 c:i32 {_CLAMP}",
            "i32",
            Feature.DOT_MIXED_SIGNS,
            _SATURATES,
        )
        for count in (4, 8)
    },
    **{
        f"dot4.f32.{a}.{b}": _dot(
            f"four {a} in `a` and four {b} in `b`", "a:i32 b:i32 c:f32", "f32", Feature.DOT4_FP8
        )
        for a in ("fp8", "bf8")
        for b in ("fp8", "bf8")
    },
}
