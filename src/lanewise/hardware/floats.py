"""MLIR's float types as rows, with exact conversion between numbers and bit patterns."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from fractions import Fraction

# Which codes are not finite:
#   "ieee"           the top exponent holds the infinities and NaNs
#   "all_ones"       no infinity; NaN has every exponent and mantissa bit set
#   "negative_zero"  no infinity and no -0, whose code is the one NaN (the FNUZ types)
#   "none"           every code is finite
Specials = Literal["ieee", "all_ones", "negative_zero", "none"]

# The keywords of `arith`'s rounding modes.
Rounding = Literal["to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward"]


class FloatFormat(NamedTuple):
    name: str
    exponent_bits: int
    mantissa_bits: int  # the fraction only, without a leading one
    bias: int
    specials: Specials
    dtype: str | None = None  # its name in NumPy or ml_dtypes
    signed: bool = True
    has_zero: bool = True  # without zero there are no subnormals either
    explicit_one: bool = False  # x87 stores the leading bit of the significand

    @property
    def bits(self) -> int:
        return self.signed + self.exponent_bits + self.explicit_one + self.mantissa_bits

    @property
    def sign_bit(self) -> int:
        return self.signed << (self.bits - 1)

    @property
    def has_infinity(self) -> bool:
        return self.specials == "ieee"

    @property
    def has_negative_zero(self) -> bool:
        return self.has_zero and self.specials != "negative_zero"

    @property
    def min_exponent(self) -> int:
        """That of the smallest normal number."""
        return self.has_zero - self.bias

    @property
    def max_exponent(self) -> int:
        return (self._largest_rank >> self.mantissa_bits) - self.bias

    @property
    def max_code(self) -> int:
        """The code of the largest finite number."""
        return self._code_of(self._largest_rank)

    @property
    def max_value(self) -> float:
        return self.decode(self.max_code)

    @property
    def infinity_code(self) -> int | None:
        return self._code_of(self._largest_rank + 1) if self.has_infinity else None

    @property
    def nan_code(self) -> int | None:
        """The usual quiet NaN."""
        if self.specials == "ieee":
            return self._code_of(self._largest_rank + 1) | 1 << (self.mantissa_bits - 1)
        return {"all_ones": self._largest_rank + 1, "negative_zero": self.sign_bit}.get(self.specials)

    def decode(self, code: int) -> float:
        """The number that `code` stands for. It is exact for every format up to f64."""
        sign = -1.0 if code & self.sign_bit else 1.0
        rank = self._rank_of(code & ~self.sign_bit)
        if code == self.sign_bit and self.specials == "negative_zero":
            return math.nan
        if rank > self._largest_rank:
            infinite = self.has_infinity and rank == self._largest_rank + 1
            return math.copysign(math.inf if infinite else math.nan, sign)
        field, fraction = divmod(rank, 1 << self.mantissa_bits)
        normal = field > 0 or not self.has_zero
        exponent = max(field - self.bias, self.min_exponent) - self.mantissa_bits
        try:
            return sign * math.ldexp(fraction | normal << self.mantissa_bits, exponent)
        except OverflowError:
            return sign * math.inf

    def encode(
        self, value: float | Fraction, rounding: Rounding = "to_nearest_even", saturate: bool = False
    ) -> int:
        """The code of `value`, rounded once.

        What is too large becomes infinity, or else NaN, or else the largest number; with `saturate`, always
        the largest number. A format without NaN turns NaN into its largest number too.
        """
        negative = math.copysign(1, value) < 0 if isinstance(value, float) else value < 0
        sign = self.sign_bit * negative
        if value != value or (not self.signed and value <= 0):
            return self._nan(sign)
        if abs(value) == math.inf:
            return self._too_large(sign, saturate)
        numerator, denominator = value.as_integer_ratio()
        rank = self._round(abs(numerator), denominator, rounding, negative)
        if rank > self._largest_rank:
            inward = rounding in ("toward_zero", "upward" if negative else "downward")
            return self._too_large(sign, saturate or inward)
        return self._code_of(rank) | (sign if rank or self.has_negative_zero else 0)

    def round(self, value: float | Fraction, rounding: Rounding = "to_nearest_even") -> float:
        return self.decode(self.encode(value, rounding))

    # A magnitude's rank is its place among the format's magnitudes, which is its code except in x87's format.

    @property
    def _largest_rank(self) -> int:
        reserved = {"ieee": 1 << self.mantissa_bits, "all_ones": 1}.get(self.specials, 0)
        return (1 << self.exponent_bits + self.mantissa_bits) - 1 - reserved

    def _code_of(self, rank: int) -> int:
        if not self.explicit_one:
            return rank
        field, fraction = divmod(rank, 1 << self.mantissa_bits)
        return (field << 1 | (field > 0)) << self.mantissa_bits | fraction

    def _rank_of(self, code: int) -> int:
        field, fraction = divmod(code, 1 << self.mantissa_bits)
        return field >> self.explicit_one << self.mantissa_bits | fraction

    def _round(self, numerator: int, denominator: int, rounding: Rounding, negative: bool) -> int:
        """The rank of a rounded magnitude, as if exponents had no upper limit."""
        if not numerator:
            return 0
        exponent = numerator.bit_length() - denominator.bit_length()
        exponent -= numerator << max(0, -exponent) < denominator << max(0, exponent)
        exponent = max(exponent, self.min_exponent)
        shift = self.mantissa_bits - exponent
        unit = denominator << max(0, -shift)
        significand, rest = divmod(numerator << max(0, shift), unit)
        if rounding == "to_nearest_even":
            significand += 2 * rest + (significand & 1) > unit
        elif rounding == "to_nearest_away":
            significand += 2 * rest >= unit
        elif rounding == ("downward" if negative else "upward"):
            significand += rest > 0
        return max(0, ((exponent + self.bias - 1) << self.mantissa_bits) + significand)

    def _nan(self, sign: int) -> int:
        return sign | (self.max_code if self.nan_code is None else self.nan_code)

    def _too_large(self, sign: int, saturate: bool) -> int:
        if saturate:
            return sign | self.max_code
        return self._nan(sign) if self.infinity_code is None else sign | self.infinity_code


FORMATS: dict[str, FloatFormat] = {
    row.name: row
    for row in (
        FloatFormat("f4E2M1FN", 2, 1, 1, "none", "float4_e2m1fn"),
        FloatFormat("f6E2M3FN", 2, 3, 1, "none", "float6_e2m3fn"),
        FloatFormat("f6E3M2FN", 3, 2, 3, "none", "float6_e3m2fn"),
        FloatFormat("f8E3M4", 3, 4, 3, "ieee", "float8_e3m4"),
        FloatFormat("f8E4M3", 4, 3, 7, "ieee", "float8_e4m3"),
        FloatFormat("f8E4M3FN", 4, 3, 7, "all_ones", "float8_e4m3fn"),
        FloatFormat("f8E4M3FNUZ", 4, 3, 8, "negative_zero", "float8_e4m3fnuz"),
        FloatFormat("f8E4M3B11FNUZ", 4, 3, 11, "negative_zero", "float8_e4m3b11fnuz"),
        FloatFormat("f8E5M2", 5, 2, 15, "ieee", "float8_e5m2"),
        FloatFormat("f8E5M2FNUZ", 5, 2, 16, "negative_zero", "float8_e5m2fnuz"),
        FloatFormat("f8E8M0FNU", 8, 0, 127, "all_ones", "float8_e8m0fnu", signed=False, has_zero=False),
        FloatFormat("f16", 5, 10, 15, "ieee", "float16"),
        FloatFormat("bf16", 8, 7, 127, "ieee", "bfloat16"),
        FloatFormat("tf32", 8, 10, 127, "ieee"),
        FloatFormat("f32", 8, 23, 127, "ieee", "float32"),
        FloatFormat("f64", 11, 52, 1023, "ieee", "float64"),
        FloatFormat("f80", 15, 63, 16383, "ieee", explicit_one=True),
        FloatFormat("f128", 15, 112, 16383, "ieee"),
    )
}

# One of gfx1250's formats for scales, for which MLIR 22 has no type.
E5M3 = FloatFormat("f8E5M3FNU", 5, 3, 15, "all_ones", signed=False)
