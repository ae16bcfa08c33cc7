"""Matrix multiplications that a whole wave carries out, each lane holding a fragment of every matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.amdgpu.common import E8M0, FP4, FP6, FP8, OCP_FP8, amdgpu
from lanewise.dialects.builtin import bf16, f16, f32, f64
from lanewise.ir.constraints import any_of, vector_of
from lanewise.ir.core import Op, Value
from lanewise.ir.fields import Attr, Operand, Result
from lanewise.ir.kinds import UNIT, Int
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import FloatType, IntegerType, Type, i8, i16, i32, i64, vector

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser

B_PERMUTATION = amdgpu.enum(
    "mfma_perm_b",
    "none bcast_first_32 bcast_second_32 rotate_16_right bcast_first_16 bcast_second_16 bcast_third_16 "
    "bcast_fourth_16",
)
_MFMA_LANES = 64
_SMALL_FLOATS = *FP8, *FP6, FP4
_BYTES, _NIBBLES = ([IntegerType(bits, sign) for sign in ("", "s", "u")] for bits in (8, 4))

_MX_FRAGMENT = vector_of(*OCP_FP8, *FP6, FP4, lengths=[32])
_MFMA_INPUT = any_of(
    *(f32, f64, i32, i64, vector(2, f32)),
    vector_of(f16, lengths=[4, 8]),
    vector_of(bf16, lengths=[2, 4, 8]),
    vector_of(i8, lengths=[4, 8, 16]),
    vector_of(*FP8, lengths=[8]),
    _MX_FRAGMENT,
)
_WMMA_INPUT = any_of(
    vector(2, f32),
    vector_of(f16, bf16, *_NIBBLES, lengths=[4, 8, 16]),
    vector_of(*_BYTES, lengths=[4, 8, 16, 32]),
    vector_of(*OCP_FP8, lengths=[4, 8, 32, 64]),
)
_SPARSE_WMMA_INPUT = vector_of(f16, bf16, i8, IntegerType(4), *FP8, lengths=[4, 8, 16, 32, 64])
_DOT_INPUT = any_of(
    vector_of(f16, bf16, i16, lengths=[2]), vector_of(i8, *OCP_FP8, lengths=[4]), vector(8, IntegerType(4))
)
_SCALED_WMMA_INPUT = vector_of(*OCP_FP8, *FP6, FP4, lengths=[64]) | vector(128, FP4)

_SHAPE = "custom<MatrixShape>($m, $n, $k)"
_PRODUCT = f"{_SHAPE} $source_a `*` $source_b `+` $dest_c"
_SIGNS = "`unsignedA` $unsigned_a | `unsignedB` $unsigned_b"
_TYPES = "`:` type($source_a) `,` type($source_b) `,` type($dest_c)"


def _read_shape(parser: Parser) -> tuple[int | None, ...]:
    start = parser.position
    sizes = (*parser.dimensions(), parser.integer())
    if len(sizes) != 3 or not all(size is not None and 0 <= size < 2**31 for size in sizes):
        raise parser.error("expected a shape MxNxK, such as 16x16x32", start)
    return sizes


DIRECTIVES["MatrixShape"] = _read_shape, lambda printer, m, n, k: f"{m}x{n}x{k}"


def _among(*values: int, default: int | None = None, name: str = "") -> Attr[int]:
    return Attr(Int(i32, values), default, name=name)


class MatrixOp(Op):
    m: Attr[int]
    n: Attr[int]
    k: Attr[int]
    source_a: Operand
    source_b: Operand
    dest_c: Operand
    result: Result

    @property
    def shape(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    def _check_count(self, fragment: Value, name: str, count: int) -> None:
        if fragment.type.count != count:
            raise self.error(f"{self.shape} needs {count} of {name}'s values a lane, but has {fragment.type}")

    def _check_input_elements(self, mixable: tuple[Type, ...]) -> None:
        a, b = self.source_a.type.element, self.source_b.type.element
        if a is not b and not (a in mixable and b in mixable):
            raise self.error(
                f"cannot multiply {a} by {b}", help="only floats of 8 bits or fewer can be mixed"
            )


@amdgpu.op("mfma", pure=True, convergent=True)
class Mfma(MatrixOp):
    """A * B + C on CDNA, for `blocks` independent problems in which A is m by k and B is k by n.

    The shape, `blocks` and the types pick the instruction; `lanewise layout` shows which lane holds what.
    A and B have one type, but floats of 8 bits or fewer can be mixed. `reducePrecision` picks the xf32
    instructions of gfx942, which shorten f32 inputs to 10 bits of mantissa.

    With several blocks, each run of `2 ** cbsz` blocks uses the A of its block `abid`. `blgp` makes the lanes
    read B from one half or quarter of the wave, or from 16 lanes further on. `negateA`, `negateB` and
    `negateC` are for f64 on gfx942 and gfx950.
    """

    m, n, k = _among(4, 16, 32), _among(4, 16, 32), _among(1, 2, 4, 8, 16, 32, 64, 128)
    blocks = _among(1, 2, 4, 16, default=1)
    source_a, source_b = Operand(_MFMA_INPUT), Operand(_MFMA_INPUT)
    dest_c = Operand(any_of(f64, vector(4, f64), vector_of(f32, i32, lengths=[4, 16, 32])))
    cbsz, abid = Attr(i32, default=0), Attr(i32, default=0)
    blgp = Attr(B_PERMUTATION, default="none")
    reduce_precision = Attr(UNIT, name="reducePrecision")
    negate_a = Attr(UNIT, name="negateA")
    negate_b = Attr(UNIT, name="negateB")
    negate_c = Attr(UNIT, name="negateC")
    result = Result(like=dest_c)
    syntax = f"{_PRODUCT} attr-dict `blgp` `=` $blgp {_TYPES}"

    @property
    def negations(self) -> int:
        """Bits 0, 1 and 2 stand for A, B and C."""
        return self.negate_a | self.negate_b << 1 | self.negate_c << 2

    def verify(self) -> None:
        self._check_input_elements(_SMALL_FLOATS)
        count = self.m * self.k * self.blocks // _MFMA_LANES
        for name, fragment in ("A", self.source_a), ("B", self.source_b):
            if fragment.type not in (i32, i64) or fragment.type.bits != 8 * count:
                self._check_count(fragment, name, count)
        self._check_count(self.dest_c, "C", self.m * self.n * self.blocks // _MFMA_LANES)
        if self.dest_c.type.element is not f64:
            if self.negations:
                raise self.error(f"can negate only f64 matrices, not {self.dest_c.type.element}")
        elif self.cbsz or self.blgp != "none":
            raise self.error("on f64 cannot move A or B between lanes", help="use cbsz = 0 and blgp = none")
        if min(self.abid, self.cbsz) < 0 or self.abid >> self.cbsz:
            raise self.error(
                f"needs 0 <= abid < 2 ** cbsz, but has abid = {self.abid} and cbsz = {self.cbsz}"
            )


@amdgpu.op("sparse_mfma", pure=True, convergent=True)
class SparseMfma(MatrixOp):
    """A * B + C on gfx942 and gfx950, where two of each four values along a row of A are zero.

    `source_a` holds only the other two. `sparse_idx` gives each of those its position among the four, in
    2 bits. It has room for several sets of positions: with `cbsz = 0`, `abid` picks the set, and otherwise
    the first is used. It is a `vector<4xi8>` for 16-bit inputs, and a `vector<2xi16>` for 8-bit ones. In
    the shapes that only gfx950 has, MLIR 24's `vector<2xi16>` and `i32` are taken too.
    """

    m, n, k = _among(16, 32), _among(16, 32), _among(16, 32, 64, 128)
    source_a = Operand(vector_of(f16, bf16, lengths=[4, 8]) | vector_of(i8, *FP8, lengths=[8, 16]))
    source_b = Operand(vector_of(f16, bf16, lengths=[8, 16]) | vector_of(i8, *FP8, lengths=[16, 32]))
    dest_c = Operand(vector_of(f32, i32, lengths=[4, 16]))
    sparse_idx = Operand(any_of(vector(4, i8), vector(2, i16), i32))
    cbsz, abid = Attr(i32, default=0), Attr(i32, default=0)
    result = Result(like=dest_c)
    syntax = f"{_PRODUCT} `sparse` `(` $sparse_idx `:` type($sparse_idx) `)` attr-dict {_TYPES}"

    def verify(self) -> None:
        self._check_input_elements(FP8)
        self._check_count(self.source_b, "B", self.m * self.k // _MFMA_LANES)
        self._check_count(self.source_a, "A", self.source_b.type.count // 2)
        self._check_count(self.dest_c, "C", self.m * self.n // _MFMA_LANES)
        element = self.source_a.type.element
        sets = vector(2, i16) if element.bits == 8 else vector(4, i8)
        if (
            self.sparse_idx.type is not sets
            and self.sparse_idx.type.element.bits != 2 * self.source_a.type.count
        ):
            raise self.error(f"on {element} takes its positions as {sets}, not {self.sparse_idx.type}")
        if self.cbsz == 0 and self.abid not in range(sets.count):
            raise self.error(f"on {element} has position sets 0 to {sets.count - 1}, but abid is {self.abid}")


@amdgpu.op("scaled_mfma", pure=True, convergent=True)
class ScaledMfma(MatrixOp):
    """A * B + C on gfx950, where each 32 values of A and B along k share a power-of-two scale.

    The shape is 16x16x128 or 32x32x64, and A and B may have different types. Each lane supplies one scale for
    A and one for B: element `scales_idx_a` of `scales_a`, and element `scales_idx_b` of `scales_b`. Lane L's
    is for row (of B, column) `L % m`, and for the values from `32 * (L / m)` along k. A scalar counts as a
    vector whose other elements have the code 0, which means 2 ** -127.
    """

    m, n, k = _among(16, 32), _among(16, 32), _among(64, 128)
    source_a, source_b = Operand(_MX_FRAGMENT), Operand(_MX_FRAGMENT)
    dest_c = Operand(vector_of(f32, lengths=[4, 16]))
    scales_a, scales_b = Operand(any_of(E8M0, vector(4, E8M0))), Operand(any_of(E8M0, vector(4, E8M0)))
    scales_idx_a = Attr(Int(i32, range(4)), name="scalesIdxA")
    scales_idx_b = Attr(Int(i32, range(4)), name="scalesIdxB")
    result = Result(like=dest_c)
    syntax = (
        f"{_SHAPE} ` ` `(` $scales_a `[` $scales_idx_a `]` `*` $source_a `)` `*` "
        "`(` $scales_b `[` $scales_idx_b `]` `*` $source_b `)` `+` $dest_c attr-dict "
        "`:` type($scales_a) `,` type($source_a) `,` type($scales_b) `,` type($source_b) `,` type($dest_c)"
    )


@amdgpu.op("wmma", pure=True, convergent=True)
class Wmma(MatrixOp):
    """A * B + C on RDNA3, RDNA4 and gfx1250, where A is 16 by k and B is k by 16.

    The chip and the wave size decide how many values a lane holds; `lanewise layout` shows which. A and B
    have one type, but 8-bit floats can be mixed. On RDNA3, a 16-bit C and its result take every second
    element, from element `subwordOffset`.

    Signless integers are signed unless `unsignedA` or `unsignedB` is set. `clamp` makes an integer result
    saturate where it would wrap.
    """

    m, n, k = _among(16), _among(16), _among(4, 16, 32, 64, 128)
    source_a, source_b = Operand(_WMMA_INPUT), Operand(_WMMA_INPUT)
    dest_c = Operand(vector_of(f32, i32, lengths=[4, 8]) | vector_of(f16, bf16, lengths=[4, 8, 16]))
    subword_offset = _among(0, 1, default=0, name="subwordOffset")
    unsigned_a, unsigned_b = Attr(UNIT, name="unsignedA"), Attr(UNIT, name="unsignedB")
    clamp = Attr(UNIT)
    result = Result(like=dest_c)
    syntax = f"{_PRODUCT} attr-dict {_TYPES}"

    def verify(self) -> None:
        self._check_input_elements(OCP_FP8)
        self._check_count(self.source_b, "B", self.source_a.type.count)
        _check_integer_flags(self)


def _check_integer_flags(op: Wmma | SparseWmma) -> None:
    inputs, sums = op.source_a.type.element, op.dest_c.type.element
    if isinstance(inputs, FloatType) != isinstance(sums, FloatType):
        raise op.error(f"cannot add products of {inputs} to {sums}", help="use floats or integers for both")
    if isinstance(sums, FloatType) and (op.clamp or op.unsigned_a or op.unsigned_b):
        raise op.error(f"takes clamp, unsignedA and unsignedB only on integers, not on {inputs}")


@amdgpu.op("sparse_wmma", newer=True, pure=True, convergent=True)
class SparseWmma(MatrixOp):
    """A * B + C on gfx12, where two of each four values along a row of A are zero.

    `source_a` holds only the other two, and `sparse_idx` their positions among the four, in 2 bits each. The
    other fields are those of `amdgpu.wmma`. `wave64` says that the fragments are for waves of 64, and
    `reuseA` and `reuseB` that the next instruction has the same matrix (gfx1250).
    """

    m, n, k = _among(16), _among(16), _among(32, 64, 128)
    source_a, source_b = Operand(_SPARSE_WMMA_INPUT), Operand(_SPARSE_WMMA_INPUT)
    dest_c = Operand(vector_of(f32, i32, f16, bf16, lengths=[4, 8, 16]))
    sparse_idx = Operand(vector_of(i8, lengths=[4, 8]))
    unsigned_a, unsigned_b = Attr(UNIT, name="unsignedA"), Attr(UNIT, name="unsignedB")
    reuse_a, reuse_b = Attr(UNIT, name="reuseA"), Attr(UNIT, name="reuseB")
    clamp, wave64 = Attr(UNIT), Attr(UNIT)
    result = Result(like=dest_c)
    syntax = (
        f"{_PRODUCT} `sparse` `(` $sparse_idx `:` type($sparse_idx) `)` oilist({_SIGNS} "
        f"| `reuseA` $reuse_a | `reuseB` $reuse_b | `clamp` $clamp | `wave64` $wave64) attr-dict {_TYPES}"
    )

    def verify(self) -> None:
        self._check_input_elements(FP8)
        self._check_count(self.dest_c, "C", self.m * self.n // (64 if self.wave64 else 32))
        _check_integer_flags(self)


@amdgpu.op("dot", newer=True, pure=True)
class Dot(Op):
    """`dest_c` plus the dot product of two registers, within each lane.

    | A and B | C | Chips |
    |---|---|---|
    | 4 i8 or 8 i4 | i32 | All; gfx11 and later if only one is unsigned |
    | 2 i16 | i32 | gfx9 and gfx10 |
    | 2 f16 | f32 | All but gfx1250 |
    | 2 bf16 | f32 | gfx950, gfx11 and gfx120x |
    | 2 f16, or 2 bf16 | the same | gfx11 and gfx120x |
    | 4 f8E4M3FN or f8E5M2, which can be mixed | f32 | gfx120x |

    Integers are signed unless `unsignedA` or `unsignedB` is set. `clamp` makes an integer sum saturate.
    """

    source_a, source_b = Operand(_DOT_INPUT), Operand(_DOT_INPUT)
    dest_c = Operand(any_of(f32, f16, bf16, i32))
    unsigned_a, unsigned_b = Attr(UNIT, name="unsignedA"), Attr(UNIT, name="unsignedB")
    clamp = Attr(UNIT)
    result = Result(like=dest_c)
    syntax = f"$source_a `*` $source_b `+` $dest_c oilist({_SIGNS} | `clamp` $clamp) attr-dict {_TYPES}"

    def verify(self) -> None:
        a, b, c = self.source_a.type.element, self.source_b.type.element, self.dest_c.type
        if a is not b and not (a in OCP_FP8 and b in OCP_FP8):
            raise self.error(f"cannot multiply {a} by {b}", help="only 8-bit floats can be mixed")
        integers = isinstance(a, IntegerType)
        if c not in ((i32,) if integers else (f32, a)):
            raise self.error(f"cannot add products of {a} to {c}")
        if not integers and (self.unsigned_a or self.unsigned_b):
            raise self.error(f"takes unsignedA and unsignedB only on integers, not on {a}")
        if a is i16 and self.unsigned_a != self.unsigned_b:
            raise self.error("cannot multiply signed by unsigned i16")
        if self.clamp and (c.bits == 16 or a in OCP_FP8):
            raise self.error(f"cannot clamp a sum of {a} products in {c}")


@amdgpu.op("scaled_wmma", pure=True, convergent=True)
class ScaledWmma(MatrixOp):
    """A * B + C on gfx1250, where blocks of A and B along k share a scale.

    The shape is 16x16x128, in which A and B may have different types, or 32x16x128 on f4E2M1FN. Four scales a
    lane mean blocks of 32 values, and eight mean blocks of 16. The scales for row r of A are in lane
    `a_first_scale_lane + r`, and those for column c of B in lane `b_first_scale_lane + c`. Scales are
    f8E8M0FNU, but an f4E2M1FN matrix can have f8E4M3FN ones; two such matrices have the same type of scale.
    """

    m, n, k = _among(16, 32), _among(16), _among(128)
    source_a, source_b = Operand(_SCALED_WMMA_INPUT), Operand(_SCALED_WMMA_INPUT)
    dest_c = Operand(vector_of(f32, lengths=[8, 16]))
    scale_a = Operand(vector_of(E8M0, OCP_FP8[0], lengths=[4, 8]))
    scale_b = Operand(scale_a.constraint)
    a_first_scale_lane, b_first_scale_lane = _among(0, 16), _among(0, 16)
    result = Result(like=dest_c)
    syntax = (
        f"{_SHAPE} ` ` `(` $scale_a `*` $source_a `)` `*` "
        "`(` $scale_b `*` $source_b `)` `+` $dest_c attr-dict "
        "`:` type($scale_a) `,` type($source_a) `,` type($scale_b) `,` type($source_b) `,` type($dest_c)"
    )

    def verify(self) -> None:
        self._check_count(self.dest_c, "C", self.m // 2)
        self._check_count(self.source_a, "A", self.m * 4)
        self._check_count(self.source_b, "B", self.n * 4)
        if self.m == 32 and (self.source_b.type.element is not FP4 or self.a_first_scale_lane):
            raise self.error("32x16x128 takes only f4E2M1FN matrices, and A's scales from lane 0")
        if self.scale_a.type.count != self.scale_b.type.count:
            raise self.error(
                f"needs as many scales for A as for B, not {self.scale_a.type} and {self.scale_b.type}"
            )
        pairs = (self.source_a, self.scale_a), (self.source_b, self.scale_b)
        for matrix, scale in pairs:
            if matrix.type.element is not FP4 and scale.type.element is not E8M0:
                raise self.error(f"scales {matrix.type.element} only by {E8M0}, not by {scale.type.element}")
        if (
            all(matrix.type.element is FP4 for matrix, _ in pairs)
            and self.scale_a.type is not self.scale_b.type
        ):
            raise self.error(f"needs one type of scale for two {FP4} matrices")
