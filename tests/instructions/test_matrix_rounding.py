"""Matrix instructions round as the chip does: against exact fractions, and against outside vectors."""

import ml_dtypes
import numpy as np
import pytest
from support import exact_sums, shared
from support.lanes import assert_same_bits, codes_of
from support.matrices import dtype_of, multiply

from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix_forms import form_of, forms

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RECIPES = [
    ("gfx908", "mfma.f32.16x16x16f16", exact_sums.cdna1, 4),
    ("gfx908", "mfma.f32.16x16x8bf16", exact_sums.cdna1, 2),
    ("gfx908", "mfma.f32.16x16x4f32", exact_sums.fused, 1),
    ("gfx90a", "mfma.f32.16x16x16f16", exact_sums.cdna2, 4),
    ("gfx90a", "mfma.f32.32x32x4bf16", exact_sums.cdna2, 2),
    ("gfx90a", "mfma.f32.16x16x16bf16.1k", exact_sums.cdna2, 4),
    ("gfx90a", "mfma.f64.16x16x4f64", exact_sums.fused, 1),
    ("gfx942", "mfma.f32.16x16x16f16", exact_sums.cdna3, 8),
    ("gfx942", "mfma.f32.4x4x4f16", exact_sums.cdna3, 8),
    ("gfx942", "mfma.f32.32x32x8bf16.1k", exact_sums.cdna3, 8),
    ("gfx942", "mfma.f32.16x16x8.xf32", exact_sums.cdna3, 4),
    ("gfx942", "mfma.f32.16x16x32.fp8.bf8", exact_sums.cdna3_fp8, 16),
    ("gfx942", "mfma.f32.32x32x16.bf8.bf8", exact_sums.cdna3_fp8, 16),
    ("gfx950", "mfma.f32.16x16x32.bf16", exact_sums.sum_in_f64, 32),
    ("gfx950", "mfma.f32.16x16x32.fp8.bf8", exact_sums.sum_in_f64, 32),
    ("gfx1100", "wmma.f32.16x16x16.f16", exact_sums.rdna3, 2),
    ("gfx1100", "wmma.f32.16x16x16.bf16", exact_sums.rdna3, 2),
    ("gfx1100", "wmma.f16.16x16x16.f16", exact_sums.rdna3, 2),
    ("gfx1100", "wmma.bf16.16x16x16.bf16", exact_sums.rdna3, 2),
    ("gfx1201", "wmma.f32.16x16x16.f16", exact_sums.rdna4, 4),
    ("gfx1201", "wmma.f32.16x16x16.bf16", exact_sums.rdna4, 4),
    ("gfx1201", "wmma.f16.16x16x16.f16", exact_sums.rdna4, 4),
    ("gfx1201", "wmma.bf16.16x16x16.bf16", exact_sums.rdna4, 4),
    ("gfx1201", "wmma.f32.16x16x16.bf8_fp8", exact_sums.rdna4_fp8, 8),
    ("gfx1250", "wmma.f16.16x16x32.f16", exact_sums.sum_in_f64, 32),
]


def form_on(chip, name):
    return form_of(name, CHIPS[chip], CHIPS[chip].wave)


def spread(rng, shape, dtype, low, high):
    """Numbers whose exponents are even between `low` and `high`, as far as the type goes; a tenth are zeros."""
    limits = ml_dtypes.finfo(dtype)
    low, high = np.clip([low, high], limits.minexp - limits.nmant, limits.maxexp - 2)
    sizes = np.ldexp(rng.uniform(1, 2, shape), rng.integers(low, high + 1, shape)) * (rng.random(shape) > 0.1)
    return (sizes * rng.choice([-1, 1], shape)).astype(dtype)


def hard_cases(form):
    """Ranges on both sides of the limits of the simulator's fast paths, and then sums that cancel."""
    rng = np.random.default_rng(7)
    factors = [(-2, 2), (-12, 6), (-31, 31), (-31, -29), (-80, -60), (-150, 20), (55, 63), (-3, 3), (-6, 6)]
    sums = [
        (-2, 2),
        (-30, 20),
        (-63, 63),
        (-63, -55),
        (-150, -120),
        (-150, 40),
        (110, 127),
        (-40, -20),
        (-1, 1),
    ]
    a, b, c = (
        np.stack([spread(rng, layout.shape, dtype_of(type), *limits) for limits in ranges])
        for layout, type, ranges in (
            (form.a, form.a_type, factors),
            (form.b, form.b_type, factors),
            (form.c, form.row.c_type, sums),
        )
    )
    c[-1] = -(a[-1].astype(np.float64) @ b[-1].astype(np.float64))
    a[:, :, 1] = 0
    return a, b, c


def assert_follows(form, recipe, group, samples, **options):
    a, b, c = hard_cases(form)
    d = multiply(form, a, b, c, **options).astype(np.float64)
    lowest = [ml_dtypes.finfo(x.dtype).minexp for x in (a, b)]
    if form.a_type == "xf32":
        a, b = ((codes_of(x) >> 13 << 13).view(np.float32) for x in (a, b))
    a, b, c = (x.astype(np.float64) for x in (a, b, c))
    rng = np.random.default_rng(1)
    for case in range(len(d)):
        for block, row, column in rng.integers(0, form.d.shape, (samples, 3)):
            operands = (
                a[case, block, row].tolist(),
                b[case, block, :, column].tolist(),
                c[case, block, row, column],
            )
            expected = exact_sums.dot(recipe, group, *operands, lowest, form.row.d_type)
            found = d[case, block, row, column]
            assert not np.isfinite(found) if expected is None else found == expected, (case, row, column)


@pytest.mark.parametrize("chip, name, recipe, group", RECIPES)
def test_sums_follow_the_chips_recipe(chip, name, recipe, group):
    assert_follows(form_on(chip, name), recipe, group, samples=40)


@pytest.mark.parametrize(
    "chip, name",
    [
        ("gfx942", "mfma.f32.16x16x16f16"),
        ("gfx950", "mfma.f32.32x32x16.bf16"),
        ("gfx1201", "wmma.f32.16x16x16.bf8_fp8"),
    ],
)
def test_fast_mode_sums_in_plain_fma_order(chip, name):
    assert_follows(form_on(chip, name), exact_sums.fused, 1, samples=20, fast=True)


@pytest.mark.parametrize("chip, name", [(chip, name) for chip, name, *_ in RECIPES if name.endswith("f16")])
def test_infinities_and_nans_reach_only_their_own_rows_and_columns(chip, name):
    form, rng = form_on(chip, name), np.random.default_rng(3)
    a, b, c = (
        rng.choice([0, 1, -1, 2], (8, *layout.shape)).astype(float) for layout in (form.a, form.b, form.c)
    )
    for matrices in (a, b, c):
        matrices.ravel()[rng.integers(0, matrices.size, 12)] = [np.inf, -np.inf, np.nan] * 4
    expected = c + (a[..., None] * b[:, :, None]).sum(axis=3)
    types = form.a_type, form.b_type, form.row.c_type
    found = multiply(form, *(x.astype(dtype_of(type)) for x, type in zip((a, b, c), types)))
    np.testing.assert_allclose(found.astype(float), expected, atol=0.6)


def one_sum(form, a, b, c):
    """The instruction with the same row and column everywhere."""
    a, b = (np.pad(np.array(x, float), (0, form.row.k - len(x))) for x in (a, b))
    types = form.a_type, form.b_type, form.row.c_type
    pairs = (a, form.a), (b[:, None], form.b), (c, form.c)
    operands = (
        np.broadcast_to(x, (1, *layout.shape)).astype(dtype_of(type))
        for (x, layout), type in zip(pairs, types)
    )
    return multiply(form, *operands).ravel()[0]


def test_rdna3_is_not_exact_even_for_small_integers():
    assert codes_of(one_sum(form_on("gfx1100", "wmma.f32.16x16x16.f16"), [1, 1], [1, -1], 1)) == 0x3F7FFFFF
    assert one_sum(form_on("gfx1201", "wmma.f32.16x16x16.f16"), [1, 1], [1, -1], 1) == 1


def test_cdna1_rounds_once_even_when_the_terms_span_more_than_f64():
    form = form_on("gfx908", "mfma.f32.16x16x8bf16")
    assert one_sum(form, [2**-24, 2**-50], [1, 2**-50], 1) == 1 + 2**-23
    assert one_sum(form, [2**-24, 2**-50], [1, -(2**-50)], 1) == 1
    assert one_sum(form, [2**50, 2**50], [2**50, -(2**50)], 2**-100) == 2**-100


def test_cdna3_drops_an_infinite_c_beside_huge_bf8_products_as_the_reference_vectors_do():
    form = form_on("gfx942", "mfma.f32.32x32x16.bf8.bf8")
    assert one_sum(form, [2**12], [2**12], np.inf) == np.inf
    assert one_sum(form, [2**15], [2**15], np.inf) == 2**30


@pytest.mark.parametrize(
    "family, chip, count", [("cdna1", "gfx908", 15), ("cdna2", "gfx90a", 22), ("cdna3", "gfx942", 27)]
)
def test_every_reference_vector_is_bit_equal(family, chip, count):
    vectors = np.load(shared("hardware/matrix-numerics.npz"))
    covered = [form for form in forms(CHIPS[chip], 64) if f"{family}/{form.mnemonic}/A" in vectors]
    assert len(covered) == count
    for form in covered:
        types = form.a_type, form.b_type, form.row.c_type, form.row.d_type
        a, b, c, d = (
            vectors[f"{family}/{form.mnemonic}/{name}"]
            .view(dtype_of(type))[:, None]
            .repeat(form.row.blocks, axis=1)
            for name, type in zip("ABCD", types)
        )
        assert_same_bits(multiply(form, a, b, c), d)
