"""The block-scaled fp8 GEMM, and paged attention."""

import numpy as np
import pytest
from support.library import compiled_without_spills, seeded, wide

import lanewise as lw
from lanewise import kernels

slow = pytest.mark.slow
FAMILIES = [
    pytest.param("gfx908", lw.f8e5m2fnuz, marks=slow),
    pytest.param("gfx90a", lw.f8e4m3fnuz, marks=slow),
    ("gfx942", lw.f8e4m3fnuz),
    pytest.param("gfx950", lw.f8e4m3fn, marks=slow),
    pytest.param("gfx1100", lw.f8e4m3fn, marks=slow),
    pytest.param("gfx1151", lw.f8e5m2, marks=slow),
    pytest.param("gfx1201", lw.f8e5m2, marks=slow),
    pytest.param("gfx1250", lw.f8e4m3fn, marks=slow),
]


def scaled_operands(rng, dtype, m, n, k):
    a, b = (rng.normal(size=(rows, k)).astype(dtype.numpy) for rows in (m, n))
    return (
        a,
        rng.random((-(-k // 128), m), np.float32).T,
        b,
        rng.random((-(-n // 128), -(-k // 128)), np.float32),
    )


def check_product(a, a_scales, b, b_scales, **options):
    left, right = a_scales.repeat(128, -1), b_scales.repeat(128, 0).repeat(128, 1)
    expected = wide(a) * left[..., : a.shape[-1]] @ (wide(b) * right[: len(b), : b.shape[1]]).T
    got = kernels.matmul_block_scaled(a, a_scales, b, b_scales, **options)
    np.testing.assert_allclose(got, expected, atol=5e-3, strict=False)


@pytest.mark.parametrize(("chip", "dtype"), FAMILIES, ids=str)
def test_block_scaled_products_match_numpy(chip, dtype):
    rng = seeded(chip)
    for shape in (150, 131, 700), (1, 1, 1), (3, 0, 5), (2, 3, 0):
        check_product(*scaled_operands(rng, dtype, *shape), chip=chip)
    check_product(*scaled_operands(rng, dtype, 70, 140, 400), chip=chip, machine_code=True)
    compiled_without_spills(kernels.matmul_block_scaled_kernel(dtype), chip, None)


def paged(rng, stored, lengths, heads, shared, page, size, value_size, dtype=lw.f16):
    """All that no sequence holds is NaN, and unused entries of the table name no page."""
    counts = [-(-length // page) for length in lengths]
    order = rng.permutation(sum(counts) + 2).tolist()
    k, v = (np.full((len(order), shared, page, each), np.nan, stored.numpy) for each in (size, value_size))
    q, table = (
        rng.normal(size=(len(lengths), heads, size)).astype(dtype.numpy),
        np.full((len(lengths), 40), -7, "i"),
    )
    expected = np.zeros((*q.shape[:2], value_size))
    for sequence, (length, count) in enumerate(zip(lengths, counts)):
        table[sequence, :count] = [order.pop() for _ in range(count)]
        places = table[sequence, np.arange(length) // page], slice(None), np.arange(length) % page
        k[places], v[places] = (rng.normal(size=(length, shared, each)) for each in (size, value_size))
        keys, values = (wide(each[places]).repeat(heads // shared, 1) for each in (k, v))
        weights = np.exp(np.einsum("hd,shd->hs", wide(q[sequence]), keys * 0.5) * size**-0.5)
        expected[sequence] = np.einsum("hs,she->he", weights / weights.sum(1, keepdims=True), values * 2)
    return (q, k, v.swapaxes(2, 3), table, np.int32(lengths)), expected


def check_decoding(arrays, expected, **options):
    got = kernels.paged_attention(*arrays, k_scale=0.5, v_scale=2, **options)
    np.testing.assert_allclose(wide(got), expected, atol=6e-3 if got.dtype == np.float16 else 4e-2)


@pytest.mark.parametrize(("chip", "stored"), FAMILIES, ids=str)
def test_paged_attention_matches_numpy(chip, stored):
    rng = seeded(chip)
    for machine_code in False, True:
        check_decoding(
            *paged(rng, stored, [1, 0, 300, 64], 8, 2, 16, 128, 128), chip=chip, machine_code=machine_code
        )
    check_decoding(*paged(rng, stored, [77, 5], 40, 2, 24, 128, 50), chip=chip)
    check_decoding(*paged(rng, stored, [9], 1, 1, 1, 3, 128), chip=chip)
    compiled_without_spills(kernels.paged_attention_kernel(lw.f16, stored, 128), chip, None)


@slow
def test_paged_attention_on_the_widest_heads_of_bf16():
    check_decoding(*paged(seeded(), lw.f8e5m2, [130], 4, 4, 64, 256, 256, lw.bf16), chip="gfx950")


def test_mistakes_say_what_would_work():
    (q, k, v, table, lengths), _ = paged(seeded(), lw.f8e4m3fn, [20], 2, 1, 16, 32, 32)
    a, a_scales, b, b_scales = scaled_operands(seeded(), lw.f8e4m3fn, 4, 4, 200)
    for function, arrays, message in [
        (kernels.paged_attention, (q, k, k, table, lengths), r"v_cache \[pages, G, E, P\]"),
        (kernels.paged_attention, (q, k, v, table, lengths + 13), "uses page -7"),
        (kernels.paged_attention, (q, k, v, table[:, :1], lengths), "holds 0 to 16"),
        (kernels.paged_attention, (q, k.astype("e"), v, table, lengths), "k_cache must be float8"),
        (kernels.matmul_block_scaled, (a, a_scales[:, :1], b, b_scales), r"a_scales \[..., M, K / 128\]"),
        (kernels.matmul_block_scaled, (a, wide(a_scales), b, b_scales), "a_scales must be float32"),
    ]:
        with pytest.raises(lw.Error, match=message):
            function(*arrays, chip="gfx950")
