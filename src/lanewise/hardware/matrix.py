"""Every matrix instruction as a row of the facts that hold on all chips that have it.

`matrix_forms` adds what depends on the chip and the wave size: layouts, operand types, rounding and cycles.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lanewise.hardware.chips import Feature

# The element types of `f8f6f4` instructions, by the code that their format fields hold.
FORMAT_CODES = ("f8E4M3FN", "f8E5M2", "f6E2M3FN", "f6E3M2FN", "f4E2M1FN")
# The same for the scale-format fields of scaled WMMA.
SCALE_FORMAT_CODES = {0: "f8E8M0FNU", 1: "f8E5M3FNU", 2: "f8E4M3FN"}


class MatrixInstruction(NamedTuple):
    """D = A * B + C on `blocks` independent problems, where A is m by k and B is k by n.

    Element types are MLIR's, or else: `fp8` and `bf8` (the chip's family decides), `xf32` (f32 with a shorter
    mantissa), `iu8` and `iu4` (a field gives the sign) and `f8f6f4` (a field gives the format).
    """

    name: str  # the rocdl op's, without `rocdl.`
    kind: str  # mfma, smfmac, wmma or swmmac
    needs: Feature
    m: int
    n: int
    k: int  # for sparse instructions the dense k, of which A stores half
    blocks: int
    a_type: str
    b_type: str
    c_type: str
    d_type: str
    scale_block: int  # how many values along k share a scale, or 0
    operands: tuple[str, ...]  # the intrinsic's arguments, in order
    has_op: bool  # without a rocdl op, `llvm.call_intrinsic` is the way to it

    def __str__(self) -> str:
        return self.name

    @property
    def shape(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    @property
    def sparse(self) -> bool:
        return self.kind in ("smfmac", "swmmac")

    @property
    def intrinsic(self) -> str:
        return "llvm.amdgcn." + self.name.replace("_", ".")


# Operands that hold registers. All others are immediates.
REGISTER_OPERANDS = ("a", "b", "c", "index", "scaleA", "scaleB")

_MFMA = "a b c cbsz abid blgp"
_SMFMAC = "a b c index cbsz abid"
_MFMA_SCALED = "a b c cbsz blgp opselA scaleA opselB scaleB"
_PLAIN = "a b c"
_OPSEL = "a b c opsel"
_INTEGER = "signA a signB b c clamp"
_SPARSE = "a b c index"
_SPARSE_INTEGER = "signA a signB b c index clamp"
_REUSE = " reuseA reuseB"
_SCALES = " scaleAType fmtScaleA scaleA scaleBType fmtScaleB scaleB" + _REUSE
_MOD_C = "a b modC c"
_FORMATS = "fmtA a fmtB b modC c"

_NAME = re.compile(
    r"(\w+)\.(scale(?:16)?\.)?(bf16(?=f32))?(\w+)\.(\d+)x(\d+)x(\d+)\.?([^._]+)[._]?([bf][fp]8)?"
)


def _rows(needs: Feature, operands: str, names: str, has_op: bool = True) -> Iterator[MatrixInstruction]:
    """Rows from names, which spell out shape and types. `/4` means four blocks, and `*` all fp8/bf8 pairs."""
    order = tuple(operands.split())
    for entry in names.split():
        pattern, _, blocks = entry.partition("/")
        joint = "_" if pattern.startswith("wmma") else "."
        pairs = [a + joint + b for a in ("fp8", "bf8") for b in ("fp8", "bf8")] if "*" in pattern else [""]
        for pair in pairs:
            name = pattern.replace("*", pair)
            fields = _NAME.match(name)
            assert fields, name
            kind, scale, narrow_d, c, m, n, k, a, b = fields.groups()
            a = "f4E2M1FN" if a == "f4" else a
            shape = int(m), int(n), int(k), int(blocks or 1)
            scale_block = {None: 0, "scale.": 32, "scale16.": 16}[scale]
            yield MatrixInstruction(
                name, kind, needs, *shape, a, b or a, c, narrow_d or c, scale_block, order, has_op
            )


_WMMA_FLOAT = "wmma.f32.16x16x16.f16 wmma.f32.16x16x16.bf16"
_WMMA_HALF = "wmma.f16.16x16x16.f16 wmma.bf16.16x16x16.bf16"
_WMMA_INTEGER = "wmma.i32.16x16x16.iu8 wmma.i32.16x16x16.iu4"

INSTRUCTIONS: tuple[MatrixInstruction, ...] = (
    *_rows(
        Feature.MFMA,
        _MFMA,
        """mfma.f32.32x32x1f32/2 mfma.f32.16x16x1f32/4 mfma.f32.4x4x1f32/16
        mfma.f32.32x32x2f32 mfma.f32.16x16x4f32
        mfma.f32.32x32x4f16/2 mfma.f32.16x16x4f16/4 mfma.f32.4x4x4f16/16
        mfma.f32.32x32x8f16 mfma.f32.16x16x16f16
        mfma.i32.32x32x4i8/2 mfma.i32.16x16x4i8/4 mfma.i32.4x4x4i8/16""",
    ),
    *_rows(
        Feature.MFMA_CDNA1,
        _MFMA,
        """mfma.i32.32x32x8i8 mfma.i32.16x16x16i8
        mfma.f32.32x32x2bf16/2 mfma.f32.16x16x2bf16/4 mfma.f32.4x4x2bf16/16
        mfma.f32.32x32x4bf16 mfma.f32.16x16x8bf16""",
    ),
    *_rows(
        Feature.MFMA_BF16_1K,
        _MFMA,
        """mfma.f32.32x32x4bf16.1k/2 mfma.f32.16x16x4bf16.1k/4 mfma.f32.4x4x4bf16.1k/16
        mfma.f32.32x32x8bf16.1k mfma.f32.16x16x16bf16.1k""",
    ),
    *_rows(Feature.MFMA_F64, _MFMA, "mfma.f64.16x16x4f64 mfma.f64.4x4x4f64/4"),
    *_rows(Feature.MFMA_XF32, _MFMA, "mfma.f32.32x32x4.xf32 mfma.f32.16x16x8.xf32"),
    *_rows(
        Feature.MFMA_CDNA3,
        _MFMA,
        "mfma.i32.32x32x16.i8 mfma.i32.16x16x32.i8 mfma.f32.32x32x16.* mfma.f32.16x16x32.*",
    ),
    *_rows(
        Feature.MFMA_WIDE_K,
        _MFMA,
        """mfma.f32.32x32x16.f16 mfma.f32.16x16x32.f16 mfma.f32.32x32x16.bf16 mfma.f32.16x16x32.bf16
        mfma.i32.32x32x32.i8 mfma.i32.16x16x64.i8""",
    ),
    *_rows(
        Feature.MFMA_SCALED, _MFMA_SCALED, "mfma.scale.f32.32x32x64.f8f6f4 mfma.scale.f32.16x16x128.f8f6f4"
    ),
    *_rows(
        Feature.SMFMAC,
        _SMFMAC,
        """smfmac.f32.32x32x16.f16 smfmac.f32.16x16x32.f16 smfmac.f32.32x32x16.bf16 smfmac.f32.16x16x32.bf16
        smfmac.i32.32x32x32.i8 smfmac.i32.16x16x64.i8 smfmac.f32.32x32x32.* smfmac.f32.16x16x64.*""",
    ),
    *_rows(
        Feature.MFMA_WIDE_K,
        _SMFMAC,
        """smfmac.f32.32x32x32.f16 smfmac.f32.16x16x64.f16 smfmac.f32.32x32x32.bf16 smfmac.f32.16x16x64.bf16
        smfmac.i32.32x32x64.i8 smfmac.i32.16x16x128.i8 smfmac.f32.32x32x64.* smfmac.f32.16x16x128.*""",
    ),
    *_rows(Feature.WMMA_REPEATED, _PLAIN, _WMMA_FLOAT),
    *_rows(Feature.WMMA_REPEATED, _OPSEL, _WMMA_HALF),
    *_rows(Feature.WMMA_REPEATED, _INTEGER, _WMMA_INTEGER),
    *_rows(
        Feature.WMMA_REPEATED, _OPSEL, "wmma.f16.16x16x16.f16.tied wmma.bf16.16x16x16.bf16.tied", has_op=False
    ),
    *_rows(Feature.WMMA_SPREAD, _PLAIN, _WMMA_FLOAT + " wmma.f32.16x16x16.*"),
    *_rows(Feature.WMMA_SPREAD, _OPSEL, _WMMA_HALF),
    *_rows(Feature.WMMA_SPREAD, _INTEGER, _WMMA_INTEGER + " wmma.i32.16x16x32.iu4"),
    *_rows(
        Feature.WMMA_SPREAD,
        _SPARSE,
        """swmmac.f32.16x16x32.f16 swmmac.f32.16x16x32.bf16 swmmac.f16.16x16x32.f16 swmmac.bf16.16x16x32.bf16
        swmmac.f32.16x16x32.*""",
    ),
    *_rows(
        Feature.WMMA_SPREAD,
        _SPARSE_INTEGER,
        "swmmac.i32.16x16x32.iu8 swmmac.i32.16x16x32.iu4 swmmac.i32.16x16x64.iu4",
    ),
    *_rows(
        Feature.WMMA_WIDE_K,
        "signA a signB b modC c" + _REUSE,
        """wmma.f32.16x16x4.f32 wmma.f32.16x16x32.f16 wmma.f32.16x16x32.bf16 wmma.f16.16x16x32.f16
        wmma.bf16.16x16x32.bf16 wmma.bf16f32.16x16x32.bf16""",
    ),
    *_rows(
        Feature.WMMA_WIDE_K,
        _MOD_C + _REUSE,
        "wmma.f32.16x16x64.* wmma.f16.16x16x64.* wmma.f32.16x16x128.* wmma.f16.16x16x128.*",
    ),
    *_rows(Feature.WMMA_WIDE_K, f"signA a signB b c{_REUSE} clamp", "wmma.i32.16x16x64.iu8"),
    *_rows(Feature.WMMA_WIDE_K, _FORMATS, "wmma.f32.16x16x128.f8f6f4", has_op=False),
    *_rows(Feature.WMMA_WIDE_K, _MOD_C, "wmma.f32.32x16x128.f4", has_op=False),
    *_rows(
        Feature.WMMA_WIDE_K,
        _FORMATS + _SCALES,
        "wmma.scale.f32.16x16x128.f8f6f4 wmma.scale16.f32.16x16x128.f8f6f4",
    ),
    *_rows(
        Feature.WMMA_WIDE_K, _MOD_C + _SCALES, "wmma.scale.f32.32x16x128.f4 wmma.scale16.f32.32x16x128.f4"
    ),
    *_rows(
        Feature.WMMA_WIDE_K,
        "signA a signB b c index" + _REUSE,
        """swmmac.f32.16x16x64.f16 swmmac.f32.16x16x64.bf16 swmmac.f16.16x16x64.f16 swmmac.bf16.16x16x64.bf16
        swmmac.bf16f32.16x16x64.bf16""",
    ),
    *_rows(Feature.WMMA_WIDE_K, _SPARSE + _REUSE, "swmmac.f32.16x16x128.* swmmac.f16.16x16x128.*"),
    *_rows(Feature.WMMA_WIDE_K, f"signA a signB b c index{_REUSE} clamp", "swmmac.i32.16x16x128.iu8"),
)

# A name has two rows where RDNA3 and RDNA4 both have the instruction.
BY_NAME: dict[str, list[MatrixInstruction]] = {}
for _row in INSTRUCTIONS:
    BY_NAME.setdefault(_row.name, []).append(_row)

_ROW_ELEMENTS = {
    "f8E4M3FN": ("fp8", "f8f6f4"),
    "f8E5M2": ("bf8", "f8f6f4"),
    "f8E4M3FNUZ": ("fp8",),
    "f8E5M2FNUZ": ("bf8",),
    "f6E2M3FN": ("f8f6f4",),
    "f6E3M2FN": ("f8f6f4",),
    "f4E2M1FN": ("f8f6f4",),
    "i8": ("iu8",),
    "si8": ("i8", "iu8"),
    "ui8": ("iu8",),
    "i4": ("iu4",),
    "si4": ("iu4",),
    "ui4": ("iu4",),
}


def takes(row_type: str, element: str) -> bool:
    """Whether a row's `a_type` or `b_type` stands for the MLIR type `element` on some chip."""
    return element == row_type or row_type in _ROW_ELEMENTS.get(element, ())


def matching(
    kind: str, m: int, n: int, k: int, a: str, b: str, d: str, blocks: int = 1
) -> list[MatrixInstruction]:
    """The rows, of any chip, with this shape and these MLIR element types. Scaled rows are among them."""
    return [
        row
        for row in INSTRUCTIONS
        if (row.k, row.m, row.n, row.blocks, row.kind, row.d_type) == (k, m, n, blocks, kind, d)
        and takes(row.a_type, a)
        and takes(row.b_type, b)
    ]
