"""Every matrix instruction takes the right elements from the right lanes, with each of its modifiers."""

import ml_dtypes
import numpy as np
import pytest
from support.matrices import dtype_of, form_on, from_registers, multiply, run_registers, to_registers

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix_forms import forms

# Each instruction on the last of these that has it, and CDNA3's fp8 too: a later chip changes its format.
_TARGETS = [("gfx908", 64), ("gfx942", 64), ("gfx950", 64), ("gfx1100", 32), ("gfx1100", 64)]
_TARGETS += [("gfx1201", 32), ("gfx1201", 64), ("gfx1250", 32)]
FORMS = {
    (form.row, wave, form.a_type): form for chip, wave in _TARGETS for form in forms(CHIPS[chip], wave)
}.values()


def small_integers(form, seed=0):
    """Every format holds these, and nearly every sum of them, exactly."""
    rng = np.random.default_rng(seed)
    operands = (form.a, form.a_type), (form.b, form.b_type), (form.c, form.row.c_type)
    return [rng.integers(-3, 4, (2, *layout.shape)).astype(dtype_of(type)) for layout, type in operands]


def sparse_positions(form):
    order = np.random.default_rng(5).random((2, 1, form.row.m, form.row.k // 4, 4)).argsort()
    return np.sort(order[..., :2]).reshape(2, *form.a.shape).astype(np.uint8)


def made_dense(a, positions):
    dense = np.zeros((*a.shape[:-1], 2 * a.shape[-1]))
    np.put_along_axis(dense, np.arange(a.shape[-1]) // 2 * 4 + positions, a.astype(float), axis=-1)
    return dense


def scales(form, seed, dtype=ml_dtypes.float8_e8m0fnu, choices=(0.25, 0.5, 1, 2, 4)):
    shape = 2, 1, form.row.m, form.row.k // form.row.scale_block
    return np.random.default_rng(seed).choice(choices, shape).astype(dtype)


def scaled_product(form, a, b, a_scales, b_scales):
    a_scales, b_scales = (x.astype(float).repeat(form.row.scale_block, axis=-1) for x in (a_scales, b_scales))
    return (a.astype(float) * a_scales) @ (b.astype(float) * b_scales.swapaxes(-1, -2))


def assert_close(form, found, expected):
    """RDNA3 loses a last place in each step, which matters in a 16-bit accumulator."""
    slack = (
        {"f32": 1e-4, "f16": 0.02, "bf16": 0.9}.get(form.row.d_type, 0) if form.chip.family == "RDNA3" else 0
    )
    np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=slack)


@pytest.mark.parametrize("form", FORMS, ids=lambda f: f"{f.chip}-{f.wave}-{f.row}")
def test_every_instruction_gives_numpys_product(form):
    a, b, c = small_integers(form)
    fields = {"signA": 1, "signB": 1} if form.a_type.startswith("iu") else {}
    extras, product = {}, None
    if form.row.sparse:
        extras["index"] = form.sparse_index(), sparse_positions(form)
        product = made_dense(a, extras["index"][1]) @ b.astype(float)
    elif form.row.scale_block:
        b_scales = scales(form, 2)[:, :, : form.row.n]
        extras = {"scaleA": (form.scale("a"), scales(form, 1)), "scaleB": (form.scale("b"), b_scales)}
        product = scaled_product(form, a, b, extras["scaleA"][1], extras["scaleB"][1])
    else:
        product = a.astype(float) @ b.astype(float)
    assert_close(form, multiply(form, a, b, c, fields, extras), product + c.astype(float))


@pytest.mark.parametrize(
    "name, cbsz, abid",
    [("mfma.f32.32x32x1f32", 1, 1), ("mfma.f32.16x16x4f16", 1, 0), ("mfma.i32.4x4x4i8", 3, 5)],
)
def test_cbsz_and_abid_share_one_blocks_a_with_its_neighbours(name, cbsz, abid):
    form = form_on("gfx942", name)
    a, b, c = small_integers(form)
    shared = a[:, [block // 2**cbsz * 2**cbsz + abid for block in range(form.row.blocks)]]
    assert_close(form, multiply(form, a, b, c, {"cbsz": cbsz, "abid": abid}), shared.astype(float) @ b + c)


@pytest.mark.parametrize("blgp", range(1, 8))
@pytest.mark.parametrize("chip, name", [("gfx942", "mfma.f32.16x16x4f32"), ("gfx90a", "mfma.f32.32x32x8f16")])
def test_blgp_moves_b_between_lanes(chip, name, blgp):
    form, lane = form_on(chip, name), np.arange(64)
    sources = [lane, lane % 32, lane % 32 + 32, (lane + 16) % 64, *(lane % 16 + 16 * n for n in range(4))][
        blgp
    ]
    a, b, c = small_integers(form)
    moved = np.ascontiguousarray(to_registers(form.b, b, 64, form.b.registers * 4)[:, sources])
    expected = a.astype(float) @ from_registers(form.b, moved, 64, b.dtype) + c
    assert_close(form, multiply(form, a, b, c, {"blgp": blgp}), expected)


@pytest.mark.parametrize("blgp, signs", [(1, (-1, 1)), (2, (-1, 1)), (4, (1, -1)), (7, (1, -1))])
def test_blgp_negates_f64_operands_on_cdna3(blgp, signs):
    form = form_on("gfx942", "mfma.f64.16x16x4f64")
    a, b, c = small_integers(form)
    assert_close(form, multiply(form, a, b, c, {"blgp": blgp}), signs[0] * (a @ b) + signs[1] * c)


@pytest.mark.parametrize(
    "fields, sign, of_c",
    [
        ({"signA": 1}, -1, np.positive),
        ({"signB": 1, "modC": 1}, -1, np.negative),
        ({"signA": 1, "signB": 1, "modC": 2}, 1, np.abs),
        ({"modC": 3, "reuseA": 1}, 1, lambda c: -abs(c)),
    ],
)
def test_gfx1250_negates_its_operands(fields, sign, of_c):
    form = form_on("gfx1250", "wmma.f32.16x16x32.f16")
    a, b, c = small_integers(form)
    assert_close(form, multiply(form, a, b, c, fields), sign * (a.astype(float) @ b) + of_c(c))


@pytest.mark.parametrize("name, sets", [("smfmac.f32.16x16x32.f16", 4), ("smfmac.i32.32x32x32.i8", 2)])
def test_abid_picks_a_set_of_sparse_positions_unless_cbsz_is_set(name, sets):
    form = form_on("gfx942", name)
    (a, b, c), positions = small_integers(form), sparse_positions(form)
    expected = made_dense(a, positions) @ b + c
    for fields, chosen in (({"abid": sets - 1}, sets - 1), ({"abid": 1, "cbsz": 1}, 0)):
        layout = form.a._replace(width=2, first=(0, chosen * 16 // sets))
        assert_close(form, multiply(form, a, b, c, fields, {"index": (layout, positions)}), expected)


def test_a_sparse_product_never_touches_the_rows_of_b_that_it_skips():
    form = form_on("gfx942", "smfmac.f32.16x16x32.f16")
    a, b, c = small_integers(form)
    positions = np.tile(np.uint8([0, 3]), (2, 1, 16, 8))
    expected = made_dense(a, positions) @ b + c
    b[:, :, 1::4], b[:, :, 2::4] = np.nan, np.inf
    assert_close(form, multiply(form, a, b, c, extras={"index": (form.sparse_index(), positions)}), expected)


@pytest.mark.parametrize("wave", [32, 64])
@pytest.mark.parametrize("opsel", [0, 1])
def test_opsel_picks_the_half_of_each_register_and_the_tied_form_keeps_the_other(wave, opsel):
    form = form_on("gfx1100", "wmma.f16.16x16x16.f16.tied", wave)
    a, b, _ = small_integers(form)
    c = np.random.default_rng(2).integers(-9, 9, (2, wave, form.c.items)).astype(np.float16)
    registers = {"a": to_registers(form.a, a, wave, 32), "b": to_registers(form.b, b, wave, 32), "c": c}
    d = run_registers(form, registers, {"opsel": opsel}).view(np.float16).reshape(c.shape)
    assert np.array_equal(d[..., 1 - opsel :: 2], c[..., 1 - opsel :: 2])
    # Register r of lane L holds row r * wave / 16 + L / 16 and column L % 16.
    found, before = (x[..., opsel::2].swapaxes(1, 2).reshape(2, 1, 16, 16) for x in (d, c))
    assert_close(form, found, a.astype(float) @ b + before)


@pytest.mark.parametrize(
    "chip, name, bits", [("gfx1100", "wmma.i32.16x16x16.iu8", 8), ("gfx1201", "wmma.i32.16x16x32.iu4", 4)]
)
@pytest.mark.parametrize("sign_a, sign_b, clamp", [(0, 0, 0), (0, 1, 1), (1, 0, 0), (1, 1, 1)])
def test_integers_take_their_signs_from_fields_and_wrap_unless_clamped(
    chip, name, bits, sign_a, sign_b, clamp
):
    form, rng = form_on(chip, name), np.random.default_rng(4)
    a, b = (
        rng.integers(0, 2**bits, (2, *x.shape)) - sign * 2 ** (bits - 1)
        for x, sign in ((form.a, sign_a), (form.b, sign_b))
    )
    c = rng.choice([2**31 - 1, -(2**31), 2**31 - 50, 7], (2, *form.c.shape))
    expected, group = (
        c,
        {"gfx1100": 16, "gfx1201": 64}.get(chip, 512) // bits,
    )  # as captures from cards have it
    for k in range(0, form.row.k, group):
        expected = expected + a[..., k : k + group] @ b[..., k : k + group, :]
        expected = np.clip(expected, -(2**31), 2**31 - 1) if clamp else expected.astype(np.int32)
    fields = {"signA": sign_a, "signB": sign_b, "clamp": clamp}
    assert np.array_equal(
        multiply(form, a.astype(np.int8), b.astype(np.int8), c.astype(np.int32), fields), expected
    )


def any_finite(rng, layout, type):
    values = rng.integers(0, 2**layout.width, (2, *layout.shape)).astype(np.uint8).view(dtype_of(type))
    return np.where(abs(values.astype(float)) < 64, values, values.dtype.type(1))


@pytest.mark.parametrize("a_format, b_format", [(0, 1), (1, 4), (2, 3), (3, 0), (4, 2), (4, 4)])
@pytest.mark.parametrize(
    "name, fast", [("mfma.scale.f32.16x16x128.f8f6f4", False), ("mfma.scale.f32.32x32x64.f8f6f4", True)]
)
def test_scaled_mfma_takes_each_format_and_each_byte_of_its_scales(name, fast, a_format, b_format):
    fields = {"cbsz": a_format, "blgp": b_format, "opselA": a_format % 4, "opselB": (b_format + 1) % 4}
    form, rng = form_on("gfx950", name).with_fields(fields), np.random.default_rng(6)
    a, b, c = (
        any_finite(rng, form.a, form.a_type),
        any_finite(rng, form.b, form.b_type),
        small_integers(form)[2],
    )
    # Neither scale times its values fits f32, though their product does.
    a_scales, b_scales = (
        scales(form, 1, choices=2.0 ** np.r_[124:128]),
        scales(form, 2, choices=2.0 ** np.r_[-127:-123]),
    )
    extras = {
        "scaleA": (form.scale("a", fields["opselA"]), a_scales),
        "scaleB": (form.scale("b", fields["opselB"]), b_scales),
    }
    expected = scaled_product(form, a, b, a_scales, b_scales) + c
    found = multiply(form, a, b, c, fields, extras, fast=fast)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-6 * abs(expected).max() * fast)


def test_constant_zero_scales_mean_no_scaling_but_zeros_in_registers_do_not():
    form = form_on("gfx950", "mfma.scale.f32.16x16x128.f8f6f4")
    a, b, c = small_integers(form)
    assert_close(
        form, multiply(form, a, b, c, {"scaleA": 0, "scaleB": 0}), a.astype(float) @ b.astype(float) + c
    )
    least = scales(form, 0, choices=[2.0**-127])
    extras = {"scaleA": (form.scale("a"), least), "scaleB": (form.scale("b"), least)}
    assert_close(form, multiply(form, a, b, c, extras=extras), c)


def test_a_nan_scale_spoils_only_its_own_row():
    form = form_on("gfx950", "mfma.scale.f32.16x16x128.f8f6f4")
    a_scales = scales(form, 1)
    a_scales[:, :, 5, 2] = np.nan
    extras = {"scaleA": (form.scale("a"), a_scales), "scaleB": (form.scale("b"), scales(form, 2))}
    spoilt = np.isnan(multiply(form, *small_integers(form), extras=extras))
    assert spoilt[:, :, 5].all() and spoilt.sum() == 2 * 16


def test_e5m3_scales_are_unsigned_with_a_bias_of_15():
    fields = {"fmtA": 4, "fmtB": 4, "fmtScaleA": 1, "fmtScaleB": 1}
    form = form_on("gfx1250", "wmma.scale.f32.16x16x128.f8f6f4").with_fields(fields)
    a, b, c = small_integers(form)
    a_codes, b_codes = scales(form, 1, np.uint8, (0xF8, 0xFE, 0xF1)), scales(form, 2, np.uint8, (0, 1, 7, 9))
    extras = {"scaleA": (form.scale("a"), a_codes), "scaleB": (form.scale("b"), b_codes)}
    value = np.zeros(256)
    value[[0xF8, 0xFE, 0xF1, 1, 7, 9]] = 65536, 114688, 36864, 2**-17, 0.875 * 2**-14, 1.125 * 2**-14
    expected = scaled_product(form, a, b, value[a_codes], value[b_codes]) + c
    np.testing.assert_array_equal(multiply(form, a, b, c, fields, extras), expected)


@pytest.mark.parametrize("constant, factors", [(0, [1] * 4), (0x8281807F, [1, 2, 4, 8])])
def test_a_constant_wmma_scale_is_inline_or_in_a_vgpr(constant, factors):
    form = form_on("gfx1250", "wmma.scale.f32.16x16x128.f8f6f4")
    (a, b, c), b_scales = small_integers(form), scales(form, 2)
    found = multiply(form, a, b, c, {"scaleA": constant}, {"scaleB": (form.scale("b"), b_scales)})
    assert_close(form, found, scaled_product(form, a, b, np.array(factors), b_scales) + c)


def test_scaled_wmma_takes_e4m3_scales_from_either_half_of_the_wave():
    fields = {"fmtA": 4, "fmtB": 4, "scaleAType": 1, "fmtScaleA": 2, "fmtScaleB": 2}
    form = form_on("gfx1250", "wmma.scale16.f32.16x16x128.f8f6f4").with_fields(fields)
    a, b, c = small_integers(form)
    a_scales, b_scales = (scales(form, seed, ml_dtypes.float8_e4m3fn, (0.375, 1.25, 3)) for seed in (1, 2))
    extras = {"scaleA": (form.scale("a", 1), a_scales), "scaleB": (form.scale("b"), b_scales)}
    assert_close(
        form, multiply(form, a, b, c, fields, extras), scaled_product(form, a, b, a_scales, b_scales) + c
    )


@pytest.mark.parametrize("operand", "ab")
def test_rdna3_faults_when_the_halves_of_the_wave_hold_different_inputs(operand):
    form = form_on("gfx1100", "wmma.f32.16x16x16.f16")
    registers = {
        name: to_registers(getattr(form, name), x, 32, 32) for name, x in zip("abc", small_integers(form))
    }
    run_registers(form, registers, {})
    registers[operand][1, 21, 9] ^= 4
    with pytest.raises(lw.KernelFault, match=r"(?s)same A and B.*lane 21"):
        run_registers(form, registers, {})
