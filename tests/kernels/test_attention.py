import numpy as np
import pytest
from support.library import (
    TARGETS,
    assert_wide_loads,
    cases,
    compiled_without_spills,
    main_loop,
    seeded,
    wide,
)

import lanewise as lw
from lanewise.kernels import flash_attention, flash_attention_kernel

# Each size, with each type and mask, on some chip; the sizes that need most registers on all.
KINDS = [(lw.f16, 128, True), (lw.bf16, 150, False)]
QUICK = [
    ("gfx942", 64, lw.f16, 64, True),
    ("gfx950", 64, lw.bf16, 200, False),
    ("gfx1100", 32, *KINDS[0]),
    ("gfx1201", 64, lw.bf16, 20, True),
]
EVERY = sorted(
    {
        *QUICK,
        *((*target, *kind) for target in TARGETS if target[0] not in ("gfx906", "gfx1030") for kind in KINDS),
    },
    key=str,
)


def expected_attention(q, k, v, causal, scale):
    if q.ndim > 2:
        k, v = (each.repeat(q.shape[-3] // k.shape[-3], -3) for each in (k, v))
    scores = wide(q) @ wide(k).swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:]), scores, -np.inf)
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True) @ wide(v)


def check(q, k, v, chip="gfx942", causal=True, scale=None, **options):
    got = flash_attention(q, k, v, chip=chip, causal=causal, scale=scale, **options)
    expected = expected_attention(q, k, v, causal, scale)
    assert (got.dtype, got.shape) == (q.dtype, expected.shape)
    np.testing.assert_allclose(wide(got), expected, atol=3e-3 if q.dtype == np.float16 else 2e-2)


def random(rng, *shapes, dtype=lw.f16):
    return [rng.normal(size=shape).astype(dtype.numpy) for shape in shapes]


@pytest.mark.parametrize("chip, wave, dtype, size, causal", cases(QUICK, EVERY))
def test_ragged_lengths_match_numpy_and_compile_well(chip, wave, dtype, size, causal):
    rng = seeded(chip, wave, dtype)
    for heads, (queries, keys) in [((2, 2), rng.integers(1, 60, 2)), ((), rng.integers(130, 220, 2))]:
        q, k, v = random(rng, *((*heads, length, size) for length in (queries, keys, keys)), dtype=dtype)
        check(q, k, v, chip, causal, wave=wave)
    binary = compiled_without_spills(flash_attention_kernel(dtype, size, causal=causal), chip, wave)
    if size == 128:
        assert_wide_loads(main_loop(binary.asm))


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 40), (1, 40), (1, 1)],
        [(0, 40), (5, 40), (5, 40)],
        [(5, 40), (0, 40), (0, 40)],
        [(0, 2, 5, 40)] * 3,
        [(70, 3), (9, 3), (9, 61)],
        [(2, 2, 6, 7, 33), (2, 2, 2, 9, 33), (2, 2, 2, 9, 5)],
    ],
    ids=str,
)
def test_shapes(shapes):
    check(*random(seeded(shapes), *shapes))


def test_heads_in_the_middle_and_a_scale_of_ones_own():
    q, k, v = (each.swapaxes(1, 2) for each in random(seeded(), *[(2, 30, 3, 48)] * 3))
    check(q, k, v[..., ::-1], scale=-0.3)


def test_large_and_infinite_scores():
    q, k, v = random(seeded(), *[(100, 64)] * 3)
    check(q * 100, k * 100, v)
    q[:, 0], k[:70, 0] = 1, -np.inf  # The first 70 queries see nothing but -inf.
    with np.errstate(invalid="ignore"):
        check(q, k, v)


HEADS = np.ones((4, 5, 8), np.float16)


@pytest.mark.parametrize(
    "arrays, options, message",
    [
        ([wide(HEADS)] * 3, {}, "float16 or bfloat16, not float64"),
        ([HEADS, HEADS, wide(HEADS)], {}, "v, like q, must be float16"),
        ([HEADS[0, 0]] * 3, {}, "2 or more dimensions"),
        ([HEADS, HEADS[..., :7], HEADS], {}, "do not fit"),
        ([HEADS, HEADS, HEADS[:, :4]], {}, "do not fit"),
        ([HEADS, HEADS[:3], HEADS[:3]], {}, "G divides H"),
        ([HEADS] * 3, {"chip": "gfx1030"}, "(?s)no matrix instruction.*gfx1100"),
    ],
)
def test_mistakes_say_what_would_work(arrays, options, message):
    with pytest.raises(lw.Error, match=message):
        flash_attention(*arrays, **{"chip": "gfx942"} | options)


def test_a_kernel_takes_no_wider_heads_than_it_was_made_for():
    q, narrow = random(seeded(), (1, 1, 5, 64), (1, 1, 5, 32))
    for k, v in (q, narrow), (narrow, q):
        with pytest.raises(lw.KernelFault, match="made for heads of up to 32"):
            lw.simulate(flash_attention_kernel(lw.f16, 32), k, k, v, v.copy(), 1.0, chip="gfx942", grid=1)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1100"])
def test_long_sequences_and_very_wide_heads(chip):
    check(*random(seeded(), (300, 64), (459, 64), (459, 40)), chip=chip)
    check(*random(seeded(), (20, 300), (130, 300), (130, 136)), chip=chip, causal=False)
