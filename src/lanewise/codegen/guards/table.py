"""The faults of LLVM 22 that a kernel can meet, and how each is avoided.

`tests/codegen/test_guards.py` shows that LLVM is still wrong without each row, so an upgrade tells which to delete.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.codegen.guards import floats, flow, integers, lanes
from lanewise.codegen.guards.patterns import Rewrite, constant_operands, operands, results
from lanewise.codegen.guards.waits import counted_load_to_lds, loop_carried_waits


class Guard(NamedTuple):
    name: str
    fault: str
    report: int | None
    """The number of the fix in llvm/llvm-project, where one is known."""
    chips: str = "gfx.*"
    rewrite: Rewrite | None = None
    """Edits each optimised function; with `needed_by`, only in a module that keeps the feature."""
    feature: str = ""
    """Switched off, unless the module has a match of `needed_by`."""
    needed_by: str = ""
    option: str = ""
    """One of LLVM's own, switched off where the module has a match of `harmful_to`."""
    harmful_to: str = ""
    is_early: bool = False
    """The optimiser is at fault, so the rewrite comes before it, or the option is off only while it runs."""
    only_with: str = ""
    """A feature without which LLVM is right."""


# Signed arithmetic on at most 16 bits, or an arithmetic shift by whole bytes.
_SIGNED_PARTS = (
    r"(?:= (?:ashr|sext|sdiv|srem|sitofp|icmp s[lg])[a-z ]*|@llvm\.(?:abs|s[a-z]+)\.[\w.]*\()"
    r"(?:<\d+ x )?i(?:[2-9]|1\d)\b"
    r"|= ashr [^,]*, (?:[^%]*[ (])?(?:8|16|24|40|48|56)\b"
)

GUARDS = (
    Guard(
        "narrow-division",
        "Division through f32 is off by one from 23 bits on, and cuts off the quotient of the least value by -1",
        201186,
        rewrite=integers.narrow_division,
    ),
    Guard(
        "dot4",
        "Sums of products become `v_dot4` though a term is no product, or a factor no byte",
        198412,
        feature="dot7-insts",
        needed_by=r"@llvm\.amdgcn\.udot[48]",
        rewrite=results("= mul "),
    ),
    Guard(
        "dot2",
        "Contracted FMAs of f16 become `v_dot2`, which flushes subnormals",
        205101,
        chips="gfx90.",
        feature="dot10-insts",
        needed_by=r"@llvm\.amdgcn\.fdot2\(",
        rewrite=results("= fpext .*half"),
    ),
    Guard(
        "bitop3",
        "Logic in which one result is used twice becomes a `v_bitop3` with the wrong table",
        198419,
        chips="gfx950|gfx125.",
        feature="bitop3-insts",
        rewrite=integers.bit_functions,
    ),
    Guard(
        "shift-and-pack",
        "`v_ashr_pk` writes half a register, and the other half is taken for zero",
        None,
        chips="gfx950|gfx125.",
        rewrite=integers.packed_clamp,
    ),
    Guard(
        "sign-bytes",
        "`v_perm` takes the bytes that an arithmetic shift fills for zeros, or for bytes of its operand",
        198708,
        rewrite=integers.sign_bytes,
    ),
    Guard(
        "sdwa",
        "An arithmetic shift of 16 bits becomes an operand selection that extends the sign to 32",
        198491,
        chips="gfx9.*|gfx10.*",
        option="amdgpu-sdwa-peephole",
        harmful_to=_SIGNED_PARTS,
    ),
    Guard(
        "masked-thread-id",
        "The thread id under a mask whose low bits are zero counts as uniform, though the mask varies",
        None,
        rewrite=lanes.masked_thread_id,
    ),
    Guard(
        "lane-of-masked-thread-id",
        "The optimiser makes the same mistake, and drops a `readlane` or a ballot",
        None,
        option="amdgpu-enable-uniform-intrinsic-combine",
        is_early=True,
    ),
    Guard(
        "wave-sum",
        "A sum over the wave of a constant is folded to that constant",
        198673,
        rewrite=operands(r"@llvm\.amdgcn\.wave\.reduce\.(?:f?add|f?sub|xor)\b"),
        is_early=True,
    ),
    Guard(
        "reduction-over-comparison",
        "A reduction over the wave overwrites SCC between a uniform comparison and its use",
        None,
        rewrite=flow.reduction_over_comparison,
    ),
    Guard(
        "product-of-signs",
        "The optimiser takes the product of a vector of zeros and minus ones for 0 or 1, though its length is odd",
        None,
        rewrite=operands(r"@llvm\.vector\.reduce\.mul\.v\d*[13579]i"),
        is_early=True,
    ),
    Guard(
        "narrowed-product",
        "A product that is narrowed to 16 bits becomes an FMA that adds +0, which loses the sign of -0",
        214544,
        rewrite=floats.narrowed_product,
    ),
    Guard(
        "bf16-product",
        "A product of bf16 values that is taken by itself becomes the same FMA",
        214544,
        chips="gfx125.",
        rewrite=floats.bf16_product,
    ),
    Guard(
        "half-beside-bf16",
        "An FMA that is narrowed to bf16 takes an f16 operand without widening it",
        224912,
        chips="gfx125.",
        rewrite=floats.half_beside_bf16,
    ),
    Guard(
        "chosen-zero",
        "`x < 0 ? x : 0` becomes a minimum, which picks -0",
        None,
        rewrite=floats.chosen_zero,
    ),
    Guard(
        "maximum-with-itself",
        "The clamped maximum of `x` and `|x|` or `-x` is taken for a clamp of `x`",
        224517,
        rewrite=floats.maximum_with_itself,
    ),
    Guard(
        "product-of-24-bits",
        "A wide product of 24-bit factors joins its sum as `v_mad_u64_u32`, without the masks that made them so",
        198729,
        option="amdgpu-codegenprepare-mul24",
        harmful_to=r"= mul [a-z ]*(?:<\d+ x )?i(?:3[3-9]|[4-9]\d|\d{3})\b",
    ),
    Guard(
        "stochastic-fp4",
        "A stochastic conversion to fp4 loses the bytes that it should keep",
        None,
        chips="gfx950",
        rewrite=floats.stochastic_fp4,
    ),
    Guard("difference-from-zero", "`0 - x` is taken for `-x`", None, rewrite=floats.difference_from_zero),
    Guard(
        "late-constant",
        "A function of constants, as in bf16, is folded only after the other guards have looked for constants",
        None,
        rewrite=constant_operands(
            r"@llvm\.(?!amdgcn)[\w.]+\((?:<\d+ x )?(?:half|b?float|double)[^%\n]*+(?!%)"
        ),
    ),
    Guard(
        "negated-median",
        "A negation moves into `v_med3`, which then picks another operand beside a NaN",
        203827,
        rewrite=floats.negated_median,
    ),
    Guard(
        "ordered-inequality",
        "`x <> k ? y : k` gives `x` for a NaN",
        213029,
        rewrite=constant_operands("= fcmp [a-z ]*(?:one|ueq) "),
    ),
    Guard(
        "ballot-of-inequality",
        "A ballot of `x <> y` counts the lanes that hold a NaN",
        None,
        rewrite=lanes.ballot_of_inequality,
    ),
    Guard(
        "packed-negative-zero",
        "A -0 that is packed beside another 16-bit float becomes +0",
        None,
        rewrite=floats.packed_negative_zero,
    ),
    Guard(
        "wide-comparison",
        "LLVM aborts on a choice by comparison with a constant of more than 64 bits",
        None,
        rewrite=integers.wide_comparison,
    ),
    Guard(
        "bf16-constant",
        "An inline constant of a packed bf16 instruction is looked for in the wrong half",
        209861,
        chips="gfx125.",
        rewrite=constant_operands(r"(?:= f(?:add|sub|mul) |@llvm\.(?:fm|m[ai])).*bfloat"),
    ),
    Guard(
        "dpp-operand",
        "DPP moves into instructions that apply it to their other operand, or that cannot have it",
        216835,
        rewrite=lanes.dpp_operand,
    ),
    Guard(
        "varying-carry",
        "In a sum of more than 64 bits, the carry of uniform lower words does not reach upper words that vary",
        None,
        rewrite=integers.varying_carry,
    ),
    Guard(
        "sum-before-carry",
        "A sum moves into the addition of a carry, which then reports the sum's overflow",
        204362,
        rewrite=integers.sum_before_carry,
    ),
    Guard(
        "wide-carry",
        "The same befalls the upper words of a sum of 64 bits",
        204362,
        rewrite=integers.wide_carry,
    ),
    Guard(
        "unsigned-distance",
        "The distance of two unsigned elements whose order is known becomes `abs(a - b)`, which negates a large one",
        None,
        rewrite=integers.unsigned_distance,
    ),
    Guard(
        "bit-in-both-senses",
        "A uniform bit that is tested for one and then for zero is tested for zero both times",
        None,
        rewrite=integers.bit_in_both_senses,
    ),
    Guard(
        "overlapping-accesses",
        "LLVM aborts where it merges accesses that overlap by part of an element",
        None,
        rewrite=integers.overlapping_accesses,
    ),
    Guard(
        "element-index",
        "The optimiser aborts on an element of a loaded vector whose index comes from the same load",
        None,
        rewrite=integers.element_index,
        is_early=True,
    ),
    Guard(
        "overflowing-half",
        "The optimiser takes an integer of few significant bits for exact in f16, though it overflows",
        None,
        rewrite=results(r"= [su]itofp [a-z ]*(?:<\d+ x )?i(?:1[7-9]|[2-9]\d|\d{3})\b.* to (?:<\d+ x )?half"),
        is_early=True,
    ),
    Guard(
        "bf16-as-half",
        "The optimiser does arithmetic on bf16 values in f16 if the result is f16, though they lie outside its range",
        None,
        rewrite=floats.bf16_as_half,
        is_early=True,
    ),
    Guard(
        "huge-bf16-bound",
        "The optimiser compares a value before it is narrowed to bf16, with a bound that overflows from 2**127 on",
        None,
        rewrite=floats.huge_bf16_bound,
        is_early=True,
    ),
    Guard(
        "tangled-branches",
        "In a cycle with several ways in, a branch that leads to two of them loses its condition",
        None,
        rewrite=flow.tangled_branches,
    ),
    Guard(
        "hoisted-move",
        "A free instruction is hoisted out of a block, and its value is lost on some ways to the phi that takes it",
        183792,
        rewrite=flow.hoisted_move,
    ),
    Guard(
        "flag-of-two-loops",
        "Where two loops share a header, a flag that it carries changes in lanes that have left the inner one",
        None,
        rewrite=flow.flag_of_two_loops,
    ),
    Guard(
        "loop-carried-wait",
        "A release, as before a barrier, does not wait for the accesses of the loop's previous round",
        220357,
        rewrite=loop_carried_waits,
    ),
    Guard(
        "counted-load-to-lds",
        "A global load to LDS is taken to count in `lgkmcnt`, so a wait for an earlier LDS instruction ends too soon",
        179305,
        chips="gfx9.*|gfx10.*",
        rewrite=counted_load_to_lds,
    ),
    Guard(
        "clamped-dot",
        "A clamp to between 0 and 1 becomes the `clamp` bit of a float dot product, which does nothing",
        None,
        rewrite=floats.clamped_dot,
    ),
    Guard(
        "last-trap",
        "After a trap that ends its block, the rest of the function is not finished",
        208912,
        chips="gfx110.",
        rewrite=flow.last_trap,
    ),
    Guard(
        "half-registers",
        "A uniform 16-bit value that goes into half a vector register is lost",
        218644,
        chips="gfx11.*",
        feature="real-true16",
        # Assembly may name the halves, and matrix kernels spill without them.
        needed_by=r'\basm [a-z ]*"[^"]|@llvm\.amdgcn\.wmma\.',
        rewrite=floats.sign_by_bits,
    ),
    Guard(
        "permute-within-halves",
        "`ds_bpermute` by a uniform index becomes a `v_readlane`, which does not stay within each half of the wave",
        None,
        chips="gfx1[01].*",
        rewrite=operands(r"@llvm\.amdgcn\.ds\.bpermute\("),
        is_early=True,
        only_with="+wavefrontsize64",
    ),
    Guard(
        "upper-fp8-pair",
        "A constant whose upper pair of fp8 values is converted is cut to its lower pair",
        None,
        chips="gfx12.*",
        rewrite=floats.upper_fp8_pair,
    ),
    Guard(
        "clamp-to-negative-zero",
        "`minimum(maximum(x, 0), -0)` becomes a `v_med3`, as if the bounds were in order",
        None,
        rewrite=constant_operands(rf"@llvm\.minimum\..*{floats.NEGATIVE_ZERO}"),
    ),
    Guard(
        "chosen-nan",
        "`x < 0 ? NaN : sqrt(x)` becomes the root, whose NaN has other bits",
        None,
        rewrite=floats.chosen_nan,
    ),
    Guard(
        "integer-to-bf16",
        "An integer on its way to bf16 is rounded to f32 first",
        None,
        rewrite=floats.integer_to_bf16,
    ),
    Guard(
        "negated-clamp",
        "A clamp between constants becomes a `v_med3`, into which a negation moves too",
        203827,
        rewrite=floats.negated_clamp,
    ),
    Guard(
        "narrow-leading-zeros",
        "`x == 0 ? -1 : ctlz(x)` on fewer than 32 bits counts the zeros of 32",
        None,
        rewrite=results(r"@llvm\.ctlz\.(?:v\d+)?i(?:[12]?\d|3[01])\("),
    ),
    Guard(
        "merged-elements", "`<v[i], 0> | <0, v[j]>` is taken for `v`", None, rewrite=integers.merged_elements
    ),
    Guard(
        "flipped-choice",
        "LLVM aborts where it moves a flip of the sign bit into a choice of 64 bits",
        None,
        rewrite=operands(
            rf"= xor (?:<\d+ x i32> .*\(i32 {-(2**31)}\)|.*i64.* {-(2**63)}\b|{integers.WIDE}.*\d{{19}})", 1
        ),
    ),
    Guard(
        "infinite-median",
        "A median with an infinity becomes a minimum or a maximum, which treats a NaN otherwise",
        None,
        rewrite=constant_operands(rf"@llvm\.amdgcn\.fmed3\..*{floats.NOT_FINITE}"),
        is_early=True,
    ),
    Guard(
        "negated-bits",
        "Of a vector that is made of other bits, only the last element is negated",
        None,
        rewrite=floats.negated_bits,
    ),
    Guard(
        "fraction",
        "The minimum of `x - floor(x)` and the last float below 1 becomes `v_fract`, which gives NaN for an infinity",
        None,
        rewrite=constant_operands(r"@llvm\.min(?:imum)?num\..*0x(?:H3BFF|3FEFFFFFE0000000|3FEFFFFFFFFFFFFF)"),
    ),
    Guard(
        "word-of-ones",
        "Once a wide `or` is split into words, `x | -1` is folded to `x`",
        189655,
        rewrite=integers.word_of_ones,
    ),
    Guard(
        "regrouped-shuffle",
        "The optimiser aborts on a shuffled vector that is cut into parts of an odd width",
        None,
        rewrite=integers.regrouped_shuffle,
        is_early=True,
    ),
    Guard(
        "zero-after-square",
        "The optimiser drops `+ 0` after `fma(x, x, y)`, which can underflow to -0",
        None,
        rewrite=floats.zero_after_square,
        is_early=True,
    ),
    Guard(
        "narrowed-bytes",
        "LLVM aborts on a vector of bytes that its optimiser has cut to fewer bits",
        None,
        rewrite=integers.narrowed_bytes,
    ),
    Guard(
        "widened-odd-vector",
        "LLVM aborts where it widens such a vector again, as from 3 x i24 to 3 x i32",
        None,
        rewrite=integers.widened_odd_vector,
    ),
    Guard(
        "compared-as-other-type",
        "The optimiser aborts where the bits of a bf16 are compared with zero as an f16, or the other way round",
        None,
        rewrite=floats.compared_as_other_type,
        is_early=True,
    ),
)
