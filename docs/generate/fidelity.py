"""docs/fidelity.md: how closely the simulator follows each chip. The table's rows come from the chip tables."""

from lanewise.hardware.chips import CHIPS, Feature, spell_chips
from lanewise.hardware.matrix_forms import forms

EXACT, MANUAL, APPROXIMATE = "bit-exact", "manual only", "approximate"

MMASIM = "MMA-Sim 2.1.1's vectors, a model fitted to the chips"
CAPTURES = "the published recipe in exact fractions; a sample of rocjitsu's captures from the card"
RECIPE = "the published recipe in exact fractions"


def _matrix_row(form):
    row, recipe = form.row, form.rounding.recipe
    kind = (
        ("Sparse " if row.sparse else "")
        + ("Scaled " if row.scale_block else "")
        + ("MFMA" if "mfma" in row.kind else "WMMA")
    )
    if recipe == "integer":
        return f"{kind}, integers", MANUAL, "NumPy"
    if recipe == "fma":
        measured = form.chip.summation.startswith("cdna")
        return f"{kind}, f32 and f64", *((EXACT, MMASIM) if measured else (MANUAL, "exact fractions"))
    family = f"{kind}, narrower floats"
    if recipe == "unknown":
        return family, APPROXIMATE, "NumPy; see the model below"
    if row.sparse:
        return family, APPROXIMATE, "NumPy; the dense recipe is assumed"
    if recipe.startswith("cdna"):
        return family, EXACT, MMASIM
    sampled = form.chip.family != "RDNA3.5" and row.d_type == "f32" and form.a.width == 16
    if sampled:
        return f"{kind}, f16 and bf16 into f32", MANUAL, CAPTURES
    return family, MANUAL, RECIPE


OTHERS = (
    (Feature.FP8, "fp8 and bf8 conversions", EXACT, "ml_dtypes, on every code and every f16 and bf16"),
    (Feature.CVT_SCALE, "Scaled fp8, fp6 and fp4 conversions", EXACT, "ml_dtypes, likewise, but see below"),
    (
        Feature.CVT_SCALE_PK8,
        "Scaled conversions of 8 and 16 values",
        MANUAL,
        "ml_dtypes; the manual's tables of selectors; Gluon's `scaled_upcast`",
    ),
    (Feature.FP8, "Stochastic rounding", MANUAL, "the rule below, in NumPy"),
    (Feature.CVT_E5M3, "E5M3 conversions", MANUAL, "the manual's table, on every code"),
    (Feature.TENSOR_DMA, "Tensor DMA, clusters, structured buffers", MANUAL, "NumPy"),
    (Feature.NONE, "Floats to integers, out of range", MANUAL, "LLVM 22's machine code, in the simulator"),
    (Feature.NONE, "`cvt.pkrtz`", EXACT, "NumPy"),
    (
        Feature.NONE,
        "DPP, swizzle, permlane, permute, readlane, ballot, mbcnt, wave reductions",
        MANUAL,
        "the manuals' formulas",
    ),
    (
        Feature.NONE,
        "med3, perm, class, bit fields, bitop3, sad, lerp, frexp, integer packs and dot products",
        MANUAL,
        "the manuals' formulas",
    ),
    (Feature.WMMA_REPEATED, "Float dot products", MANUAL, RECIPE),
    (Feature.WMMA_SPREAD, "Float dot products", MANUAL, RECIPE),
    (Feature.NONE, "rcp, rsq, sqrt, exp2, log, sin, cos, tanh", APPROXIMATE, "NumPy in f64"),
    (Feature.NONE, "LLVM's math intrinsics, OCML", APPROXIMATE, "NumPy and PyTorch in f64"),
)


def _rows():
    found = {}
    for chip in CHIPS.values():
        for form in forms(chip, chip.wave):
            found.setdefault(_matrix_row(form), []).append(chip)
    found = dict(sorted(found.items()))
    for needs, *row in OTHERS:
        found.setdefault(tuple(row), []).extend(chip for chip in CHIPS.values() if needs in chip.has)
    modelled = [chip for chip in CHIPS.values() if chip not in found["Float dot products", MANUAL, RECIPE]]
    found["Float dot products", APPROXIMATE, "exact fractions; see the model below"] = modelled
    for (family, level, source), chips in found.items():
        where = "all" if set(chips) == set(CHIPS.values()) else spell_chips(chips)
        yield f"| {family} | {where} | {level} | {source} |"


PAGE = """\
# How exact the simulator is

Nothing here has run on an AMD GPU. The table says what each family of instructions was checked against.

- **bit-exact**: equal to outside data in every bit, with all NaNs counted as one value.
- **manual only**: follows AMD's manuals or a published recipe, with too little outside data to claim more.
- **approximate**: a stated model. The chip's last bits may differ.

[What is refused](simulator.md#what-is-refused) is listed with the simulator.

| Instructions | Chips | Model | Checked against |
|---|---|---|---|
{rows}

## Matrix instructions

By default each sum walks k upwards in groups, and each group's rounded result is the next group's C. With
`fast=True`, every chip does one f32 (or f64) fused multiply-add for each k instead. A 16-bit result is then
rounded once at the end, and scales are applied in f64 to each 16 products.

| Chips | Products in a group | Each group |
|---|---|---|
| f32 and f64 inputs, all chips | 1 | A fused multiply-add. |
| CDNA1 | 4; 2 for bf16 | The exact sum, rounded once. |
| CDNA2 | 4; 2 for bf16 without `1k` | A tree of f32 operations. Subnormals are flushed throughout. |
| CDNA3 | 8; 4 for xf32; 16 for fp8 | Products are cut to 24 bits below the largest, added to C, then rounded. |
| RDNA3 | 2 | Terms whose sign is not C's lose one unit, so `1*1 + 1*-1 + 1` is `0x3f7fffff`. |
| RDNA4 | 4; 8 for fp8 | Products are aligned in pairs (fours for fp8), rounding down, then with C. |
| gfx950, gfx1250 | all of k | **A model**: exact products and scales are summed in f64 and rounded once. |

Float dot products are one such group on RDNA3 and RDNA4, and follow the f64 model elsewhere. CDNA2's flush subnormals.
A bf16 result is truncated on RDNA4, as Triton's users measured on a gfx1200. On RDNA3 it is the exact sum, rounded to
nearest even and without subnormals, as the manual says.

Dense integer WMMA with `clamp` saturates after each 16 bits of a row of A on RDNA3, and after each 64 on RDNA4, with
or without `fast=True`. Those sizes fit rocjitsu's captures from cards; RDNA4's rests on few values.

gfx1250 takes only the low byte of a WMMA scale that is in an SGPR, and reads an inline 0 as 1.0. From IR, the simulator
does that for constants from -16 to 64 and for values that it can prove uniform, since LLVM 22 puts those there. LLVM
may still keep a uniform load in a VGPR, so give all bytes of a uniform scale one value, or simulate the code object.

Known differences from the hardware:

- A NaN result has no particular sign or payload.
- Sparse integer WMMA with `clamp` saturates only the final sum. RDNA4 cards saturate on the way too, in an order that
  the published captures do not give. That differs only if a partial sum passes the limits of i32 and returns.
- CDNA3's bf8 by bf8 instructions drop an infinite or NaN accumulator when a product in the group has an
  exponent of 25 or more. MMA-Sim's vectors do so in one element; rocjitsu reports that an MI300X keeps it.

## Conversions, and where they differ from ml_dtypes

| Case | Result |
|---|---|
| Too large for fp8, or infinite | NaN, or infinity in OCP bf8. As in ml_dtypes, nothing saturates: see [`saturate_fp8`](numerics.md#saturation). |
| NaN to fp6 or fp4 | The largest number, with the NaN's sign. ml_dtypes gives a zero. |
| A scale | Only the f32's exponent field counts, as E8M0: 7.9 is 4, zero is 2^-127, and infinity is NaN. |
| Direction | Widening multiplies by the scale. Narrowing divides by it, and then rounds once. |
| Stochastic rounding | The top random bits are added to the bits about to be lost, and the sum is truncated. |
| Several stochastic results | The random word steps between them: shift left, and xor 197 if a 1 fell off. On gfx1250 a pair of results takes its low and its high half. |

A kernel may set MODE.FP16_OVFL with `s.setreg` before its first branch, as Triton's do when they convert to fp8.
Conversions to fp8 then saturate, infinities included (gfx1250's scaled ones turn those into NaN), and f16
arithmetic and conversions overflow to 65504. Matrix and transcendental instructions with f16 results are refused
in that mode, and so is any other `s.setreg`.

## Transcendentals

Each is worked out in f64 and rounded once, so it is within one unit in the last place of the true value (f64
functions are the host C library's, or have 13 digits where it lacks them). The chip's own are within a few units. On f32, the instructions `rcp`,
`rsq`, `sqrt`, `exp2` and `log` flush subnormal inputs and results, as the chip does; LLVM's intrinsics and
OCML do not.

## Machine code

| Part | Checked against |
|---|---|
| Decoding | `llvm-mc-22` on seeded random encodings of every opcode of every family, and `llvm-objdump-22` on all 2,501 code objects of AITER 0.1.7, of which none has an instruction that does not lift. Graphics instructions are only named |
| Scalar and vector ALU, modifiers, SDWA, DPP, VOPD, true16, indexed registers, float modes | The manuals' definitions, worked out in NumPy on random and edge values, on one chip of each family |
| Small floats, dot products, matrices, cross-lane | The meanings above. Where their fields lie: LLVM's use of them |
| Memory, calls, scratch, the descriptor | LLVM's, clang's and IREE's code on each family that they target, and three of AITER's kernels, against NumPy |
| Counters and their order | The manuals |

tinygrad's emulator (a9069c1) differs from the manuals in two ways that make flash attention wrong on gfx1201. A DPP
instruction that overwrites its source reads lanes that it has already written, and a WMMA takes the constant 0 for `v128`.
With both forms taken out of such a kernel, it agrees with NumPy there too.

| Question | The lifter's choice |
|---|---|
| `v_div_scale` and `v_div_fmas` | The manuals' factors do not undo each other. Each case scales so that LLVM's sequence is IEEE division, subnormals included. |
| Signalling NaNs in `v_min` and `v_max` | They count as quiet ones, whatever the IEEE bit. |
| The other half of a 16-bit result | Cleared on gfx9, except by instructions that have `op_sel`. Later chips keep it. |
| The other half of a `d16` load | Cleared from gfx90a to gfx950, whose registers have ECC, and else kept. |
| Output modifiers | Before gfx11, ignored in IEEE mode or if subnormals are kept. |
| `v_cvt_pk_u8_f32` | Rounds to nearest even. |

## Where the sources are silent or disagree

| Question | The simulator's choice |
|---|---|
| DPP reads a lane that is off, on CDNA | No source, as on RDNA: zero with `bound_ctrl`, else `old`. |
| `row_bcast` in rows without a source | Likewise. |
| `permlane16_swap` or `32_swap` reads a lane that is off | As MLIR describes `fi` and `bound_ctrl`: fetch it, zero, or keep. |
| The value of a lane that is off, for `readlane` and `fi` | Reliable only if it was computed while that lane was on. |
| `ds_bpermute` and `ds_permute` in wave64 on RDNA2 and RDNA3 | They stay within each 32 lanes, as the manuals say, and so does HIP's `__shfl`. `gpu.shuffle` and `lw.shuffle` reach all 64. |
| RDNA3 WMMA whose copies of A or B differ | A fault. `fast=True` reads lanes 0 to 15. |
| The unused half of RDNA3's 16-bit results | C's, which only the `tied` forms promise. |
| Grouping in sparse instructions | The dense recipe over the stored products. Skipped elements of B are never read. |
| Scaled MFMA with both scales the constant 0 | No scaling, because LLVM then selects the unscaled instruction. |
| An infinity in gfx950's scaled conversions, with FP16_OVFL | The largest number, as in the unscaled ones. |
| `cvt.sr.f16.f32` and `cvt.sr.bf16.f32` | The stochastic rule of the 8-bit formats. |
| The order of a wave reduction of floats | Lowest lane first. |
| When fp8 overflows | After rounding, so 464 gives 448 in E4M3FN. |
| Stochastic rounding at the top of a binade | It carries into the exponent, the only unbiased reading. |
| Stochastic rounding to a subnormal | The mantissa is shifted first, and the same random bits are added, as in HIP. |
| gfx1250's order of k for 8- and 4-bit data | The manual's. |
| gfx1250's sparse WMMA | The manual's layouts, read so that a lane holds the same k of A and of B. Its pseudo-code differs. `bf16f32` leaves the upper half of C as it was. |
| gfx1250's barriers in LDS | The pending count has 29 bits, as in MLIR. An asynchronous arrival ends its wave's earlier loads at once. |
| gfx1250's stages of `asyncmark` | Loads, cluster loads and stores share one sequence of marks. |
| `scaleSel` of gfx1250's `cvt.scale.pk8` and `pk16` | The manual's bits, with which Triton agrees and MLIR does not. The bytes for lanes 16 to 31 are those of MLIR's op description. Reserved values are refused. |
| A negative number to E5M3, which has no sign | Its magnitude. |
| `clamp` on float dot products | It does nothing. AMD's library sets it for every `amd_mixed_dot`, and gives the plain sum on chips without the instruction. LLVM would use it for a real clamp, which `compile` prevents. |
| Subnormals in an f32 atomic add to global memory | Taken as zero on gfx908 and gfx90a. Later chips keep them, as LLVM assumes, though the manuals of CDNA3, CDNA4 and RDNA3 say otherwise. |
| `global.load.tr.b64` on gfx1250 | rocjitsu's blocks of 8 by 8. The manual's figure shows the pattern of `ds.load.tr8.b64`. |
| Tensor DMA's iterations | Each starts its padding afresh, and has the bounds of the first. |
"""


def render() -> str:
    return PAGE.format(rows="\n".join(_rows()))
