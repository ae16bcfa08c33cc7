import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from lanewise.hardware.floats import FORMATS

NARROW = [row for row in FORMATS.values() if row.dtype and row.bits <= 16]
each_format = pytest.mark.parametrize("row", NARROW, ids=lambda row: row.name)


def values_of(row):
    dtype = np.dtype(getattr(ml_dtypes, row.dtype, row.dtype))
    with np.errstate(invalid="ignore"):
        return dtype, np.arange(2**row.bits).astype(f"u{dtype.itemsize}").view(dtype).astype(float)


@each_format
def test_every_code_means_what_ml_dtypes_says(row):
    _, values = values_of(row)
    for code in range(0, 2**row.bits, 1 if row.bits <= 8 else 7):
        value = float(values[code])
        assert repr(row.decode(code)) == repr(value)
        assert math.isnan(value) or row.encode(value) == code
    assert row.max_value == values[np.isfinite(values)].max()


@each_format
def test_rounding_to_nearest_agrees_with_ml_dtypes(row):
    dtype, values = values_of(row)
    finite = np.unique(values[np.isfinite(values)])
    middles = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)[:: 1 if row.bits <= 8 else 61]
    # ml_dtypes rounds f32's subnormals to E8M0 by their bits, not by their value.
    middles = middles[middles >= 2.0**-126] if not row.has_zero else middles
    near = [np.nextafter(middles, np.float32(toward)) for toward in (-np.inf, np.inf)]
    inputs = np.concatenate([middles, *near, np.float32([3.4e38, np.inf, -np.inf])])
    with np.errstate(over="ignore"):
        expected = inputs.astype(dtype).astype(float)
    assert [repr(row.round(value)) for value in inputs.tolist()] == list(map(repr, expected.tolist()))


@each_format
def test_directed_rounding_gives_the_neighbours(row):
    _, values = values_of(row)
    finite, rng = np.unique(values[np.isfinite(values)]).tolist(), random.Random(1)
    for _ in range(200):
        below, above = finite[(at := rng.randrange(len(finite) - 1)) : at + 2]
        value = Fraction(below) + Fraction(above - below) * Fraction(rng.randrange(1, 1000), 1000)
        assert (row.round(value, "downward"), row.round(value, "upward")) == (below, above)
        assert row.round(value, "toward_zero") == min(below, above, key=abs)
        assert row.round((below + above) / 2, "to_nearest_away") == max(below, above, key=abs)


def test_a_double_is_rounded_once():
    assert FORMATS["f8E4M3FN"].round(1.0625 + 2**-30) == 1.125
    assert FORMATS["f8E4M3FN"].round(1.0625) == 1.0


def test_too_large_a_value_saturates_on_request():
    row = FORMATS["f8E5M2"]
    assert row.round(-1e9) == -math.inf
    assert row.decode(row.encode(-1e9, saturate=True)) == row.round(-1e9, "toward_zero") == -57344


def test_the_wide_formats_have_their_well_known_codes():
    assert FORMATS["f64"].encode(0.1) == np.float64(0.1).view(np.uint64)
    assert FORMATS["f80"].encode(1.5) == 0x3FFF_C000_0000_0000_0000
    assert FORMATS["f80"].encode(math.inf) == 0x7FFF_8000_0000_0000_0000
    assert FORMATS["f128"].encode(Fraction(1, 3)) == 0x3FFD_5555_5555_5555_5555_5555_5555_5555
    assert FORMATS["f80"].decode(0xC000_A000_0000_0000_0000) == -2.5
