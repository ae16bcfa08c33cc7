"""Conversions to and from 8-, 6- and 4-bit floats."""

from collections.abc import Iterator

from lanewise.dialects.rocdl.signature import Signature, Table
from lanewise.hardware.chips import Feature

_Rows = Iterator[tuple[str, Signature]]

_WIDE = ("f32", "f16", "bf16")
_SMALL_BITS = {"fp8": 8, "bf8": 8, "fp6": 6, "bf6": 6, "fp4": 4}

_TIMES = "multiplied by the power of two in the exponent field of `scale`"
_OVER = "divided by the power of two in the exponent field of `scale`"
_NEAREST, _STOCHASTIC = "to nearest even", "stochastically by `seed`"


def _row(needs: Feature, doc: str, inputs: str, output: str, syntax: str = "$*") -> Signature:
    return Signature(doc, inputs, output, f"attr-dict {syntax} `:` type($res)", needs, "pure")


def _packed(count: int, small: str) -> str:
    words = count * _SMALL_BITS[small] // 32
    return "i32" if words == 1 else f"v{words}i32"


def _unscaled(small: str) -> _Rows:
    """Which family fp8 and bf8 mean depends on the chip."""
    doc = f"Widens the {small} in byte `byteSel` of `srcA`."
    yield (
        f"cvt.f32.{small}",
        _row(Feature.FP8, doc, "srcA:i32 #byteSel:i32<4", "f32?", "$srcA `[` $byteSel `]`"),
    )

    doc = f"Widens the two {small} values in half `wordSel` of `src`."
    yield (
        f"cvt.pk.f32.{small}",
        _row(Feature.FP8, doc, "src:i32 #wordSel:i1", "v2f32?", "$src `[` $wordSel `]`"),
    )

    doc = f"Rounds two values {_NEAREST} to {small}, into half `wordSel` of `old`. It does not saturate."
    inputs, syntax = "srcA:f32 srcB:f32 old:i32 #wordSel:i1", "$srcA `,` $srcB `->` $old `[` $wordSel `]`"
    yield f"cvt.pk.{small}.f32", _row(Feature.FP8, doc, inputs, "i32?", syntax)

    doc = f"Rounds `srcA` to {small} stochastically by the random bits `srcB`, into byte `byteSel` of `old`."
    inputs, syntax = "srcA:f32 srcB:i32 old:i32 #byteSel:i32<4", "$srcA `,` $srcB `->` $old `[` $byteSel `]`"
    yield f"cvt.sr.{small}.f32", _row(Feature.FP8, doc, inputs, "i32?", syntax)


def _single_widening(small: str) -> _Rows:
    doc = f"The {small} in byte `srcSelIndex` of `src`, {_TIMES}"
    inputs, syntax = "src:i32 scale:f32 #srcSelIndex:i32<4", "$src `[` $srcSelIndex `]` `,` $scale"
    yield f"cvt.scalef32.f32.{small}", _row(Feature.CVT_SCALE, f"{doc}.", inputs, "f32", syntax)

    doc += ", put in half `dstLoHiSel` of `oldVdst`."
    inputs, syntax = f"oldVdst:v2f16 {inputs} #dstLoHiSel:i1", f"{syntax} `->` $oldVdst `[` $dstLoHiSel `]`"
    yield f"cvt.scalef32.f16.{small}", _row(Feature.CVT_SCALE, doc, inputs, "v2f16", syntax)


def _few(small: str, wide: str) -> _Rows:
    """gfx950's forms for one or two values, which share a register with others."""
    if small == "fp4":
        part, select, bound, register = "byte", "SelIndex", "i32<4", "i32"
    else:
        part, select, bound, register = "half", "LoHiSel", "i1", "v2i16"

    doc = f"The two {small} values in {part} `src{select}` of `src`, {_TIMES}."
    inputs, syntax = f"src:i32 scale:f32 #src{select}:{bound}", f"$src `[` $src{select} `]` `,` $scale"
    yield f"cvt.scalef32.pk.{wide}.{small}", _row(Feature.CVT_SCALE, doc, inputs, f"v2{wide}", syntax)

    doc = f"Two values, {_OVER} and rounded {_NEAREST} to {small}, put in {part} `dst{select}` of `oldVdst`."
    source = "src" if small == "fp4" else "src0"
    values, written = (
        ("src0:f32 src1:f32", "$src0 `,` $src1") if wide == "f32" else (f"{source}:v2{wide}", f"${source}")
    )
    inputs = f"oldVdst:{register} {values} scale:f32 #dst{select}:{bound}"
    syntax = f"{written} `,` $scale `->` $oldVdst `[` $dst{select} `]`"
    yield f"cvt.scalef32.pk.{small}.{wide}", _row(Feature.CVT_SCALE, doc, inputs, register, syntax)

    name, values = ("sr.pk", f"v2{wide}") if small == "fp4" else ("sr", wide)
    doc = f"`{source}`, {_OVER} and rounded to {small} {_STOCHASTIC}, put in byte `dstSelIndex` of `oldVdst`."
    inputs = f"oldVdst:i32 {source}:{values} seed:i32 scale:f32 #dstSelIndex:i32<4"
    syntax = f"${source} `,` $seed `,` $scale `->` $oldVdst `[` $dstSelIndex `]`"
    yield f"cvt.scalef32.{name}.{small}.{wide}", _row(Feature.CVT_SCALE, doc, inputs, "i32", syntax)


def _many_narrowing(needs: Feature, count: int, small: str, wide: str) -> _Rows:
    doc, source, result = (
        f"{count} values, {_OVER} and rounded to {small}",
        f"v{count}{wide}",
        _packed(count, small),
    )
    stochastic = _row(needs, f"{doc} {_STOCHASTIC}.", f"src:{source} seed:i32 scale:f32", result)
    yield f"cvt.scalef32.sr.pk{count}.{small}.{wide}", stochastic
    if source == "v32f32":
        doc += f" {_NEAREST}. `src0` fills the even places, and `src1` the odd ones."
        yield (
            f"cvt.scalef32.2xpk16.{small}.f32",
            _row(needs, doc, "src0:v16f32 src1:v16f32 scale:f32", result),
        )
    else:
        nearest = _row(needs, f"{doc} {_NEAREST}.", f"src:{source} scale:f32", result)
        yield f"cvt.scalef32.pk{count}.{small}.{wide}", nearest


def _many(small: str, wide: str) -> _Rows:
    """Forms that fill whole registers: 8 or 16 values on gfx1250, and 32 six-bit ones on gfx950."""
    count = 16 if _SMALL_BITS[small] == 6 else 8
    doc = f"{count} {small} values, multiplied by the E8M0 byte of `scale` that `scaleSel` picks."
    inputs, syntax = f"src:{_packed(count, small)} scale:i32 #scaleSel:i32<16", "$* `[` $scaleSel `]`"
    yield (
        f"cvt.scale.pk{count}.{wide}.{small}",
        _row(Feature.CVT_SCALE_PK8, doc, inputs, f"v{count}{wide}", syntax),
    )
    yield from _many_narrowing(Feature.CVT_SCALE_PK8, count, small, wide)
    if count == 16:
        widening = _row(
            Feature.CVT_SCALE, f"32 {small} values, {_TIMES}.", "src:v6i32 scale:f32", f"v32{wide}"
        )
        yield f"cvt.scalef32.pk32.{wide}.{small}", widening
        yield from _many_narrowing(Feature.CVT_SCALE, 32, small, wide)


def _all_rows() -> _Rows:
    yield (
        "cvt.pkrtz",
        _row(Feature.NONE, "Rounds two values toward zero to f16.", "srcA:f32 srcB:f32", "v2f16?"),
    )
    for small, bits in _SMALL_BITS.items():
        if bits == 8:
            yield from _unscaled(small)
            yield from _single_widening(small)
        for wide in _WIDE:
            yield from _many(small, wide)
            if bits != 6:
                yield from _few(small, wide)


OPS: Table = dict(_all_rows())
