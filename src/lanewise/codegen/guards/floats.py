"""Rewrites of arithmetic on floats and of conversions. None changes what a kernel computes."""

from __future__ import annotations

import re
from functools import partial

from lanewise.codegen.guards.listing import Line, Listing, Typed
from lanewise.codegen.guards.patterns import (
    DEEPEST,
    EXTREMES,
    REGROUPS,
    constant_operands,
    could_be_anything,
    operands,
    reaches,
    stem,
)

_FLOAT_DIGITS = 24
_ZERO = r"(?:0\.000000e\+00|0x[HR]0000|zeroinitializer)"
NEGATIVE_ZERO = r"(?:-0\.000000e\+00|0x[HR]8000)"
_ANY_ZERO = rf"{_ZERO}|0x[HR]8000"
NOT_FINITE = r"0x(?:[7F]FF|H[7F][C-F]|R[7F]F[89A-F])"
_NEGATES = ("fneg", "fsub", "fmul", "fdiv", "xor", "llvm.fma", "llvm.fmuladd", "llvm.copysign")
_ODD_FUNCTIONS = [
    f"llvm.{name}"
    for name in ("trunc", "rint", "nearbyint", "roundeven", "sin", "canonicalize", "amdgcn.rcp", "amdgcn.sin")
]
_SUMS = ("fadd", "llvm.fma", "llvm.fmuladd", *REGROUPS)
_PASSES_NEGATION_ON = (*REGROUPS, *EXTREMES, "fadd", "fpext", "fptrunc", "select", *_ODD_FUNCTIONS)


def _as_fma(listing: Listing, product: Line) -> None:
    type, element = product.result.type, product.result.element
    zero = listing.disguised(product.number, Typed(type, product.result.literal(element, -0.0)))
    callee = f"llvm.fma.{f'v{product.result.length}' if '<' in type else ''}{'f32' if element == 'float' else 'bf16'}"
    listing.redefine(product, f"call {type} @{callee}({product.operands[0]}, {product.operands[1]}, {zero})")


def _may_become_product(listing: Listing, line: Line) -> bool:
    if line.opcode != "fdiv":
        return stem(line) in ("llvm.powi", "llvm.vector.reduce.fmul")
    is_inexact = line.has("arcp") or line.has("afn") or "!fpmath" in listing.text_of(line)
    return is_inexact or line.operands[1].is_constant or listing.opcode_of(line.operands[1]) in REGROUPS


def narrowed_product(listing: Listing) -> None:
    """The mixed-precision FMA stays, with the right zero to add."""
    products: set[Line] = set()
    pending = list(listing.find(r"= fptrunc .*float\b.* to .*(?:half|bfloat)"))
    seen = set(pending)
    while pending:
        for source in filter(None, map(listing.definition, pending.pop().operands)):
            if source.opcode == "fmul" and source.result.element == "float" and not source.has("nsz"):
                products.add(source)
            elif _may_become_product(listing, source) and not source.has("nsz"):
                listing.hide_result(source)
            elif source.opcode in ("fneg", *REGROUPS):
                pending += {source} - seen
                seen.add(source)
    for line in sorted(products):
        _as_fma(listing, line)


def half_beside_bf16(listing: Listing) -> None:
    for line in listing.find(r"= fpext [a-z ]*(?:<\d+ x )?half") if "bfloat" in listing.text else ():
        listing.hide_result(line)


def _bf16_reduction(listing: Listing, line: Line) -> None:
    (total, vector), at = line.operands, line.number
    zero = listing.disguised(at, Typed("bfloat", "-0.0"))
    for index in range(vector.length):
        element = listing.add(at, "bfloat", f"extractelement {vector}, i32 {index}")
        total = listing.intrinsic(at, "fma", total, element, zero)
    listing.redefine(line, f"bitcast {total} to bfloat")


def _bf16_quotient(listing: Listing, line: Line) -> None:
    at, wide = line.number, line.result.with_element("float")
    dividend, divisor = (listing.cast(at, "fpext", operand, wide) for operand in line.operands)
    quotient = listing.add(at, wide, " ".join(["fdiv", *line.flags, f"{dividend}, {divisor.value}"]))
    listing.redefine(line, f"fptrunc {listing.disguised(at, quotient)} to {line.result.type}")


def bf16_product(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.vector\.reduce\.fmul\.v\d+bf16"):
        _bf16_reduction(listing, line)
    for line in listing.find("= fdiv .*bfloat"):
        if _may_become_product(listing, line) and not line.has("nsz"):
            _bf16_quotient(listing, line)
    for line in listing.find("= fmul .*bfloat"):
        if not line.has("nsz"):  # A pair too, as only one of its products may be wanted.
            _as_fma(listing, line)


def difference_from_zero(listing: Listing) -> None:
    """A sum with zero becomes such a difference once LLVM has found a negation in its other term."""
    for line in listing.find(rf"(?:= f(?:add|sub) |@llvm\.vector\.reduce\.fadd\.).*{_ZERO}"):
        zero = line.operands[1 if line.opcode == "fadd" else 0]
        if zero.is_constant and not line.has("nsz"):
            listing.hide_operand(line, zero)


def zero_after_square(listing: Listing) -> None:
    """Two factors may turn out to be the same only later, so any FMA counts."""
    if re.search(r"@llvm\.fm(?:a|uladd)\.", listing.text):
        for line in listing.find(f"= f(?:add|sub) .*{_ZERO}"):
            constants = [operand for operand in line.operands if operand.is_constant]
            if len(constants) == 1 and not line.has("nsz"):
                listing.hide_operand(line, constants[0])


def packed_negative_zero(listing: Listing) -> None:
    """The back end packs the values of neighbouring stores too."""
    constant_operands(r"= (?:insertelement|shufflevector|select .*<).*0x[HR]8000")(listing)
    if re.search(r"fptrunc [a-z ]*<.* to <\d+ x (?:half|bfloat)", listing.text):
        constant_operands(r"= (?:insertelement|shufflevector|select) .*<[^>]*(?:float|double) -0\.0")(listing)
    operands("  store .*0x[HR]8000")(listing)


def chosen_zero(listing: Listing) -> None:
    """LLVM makes a minimum or a maximum of a choice only if it knows that one side is no NaN."""
    for line in listing.find("= fcmp [a-z ]*[ou][lg]t "):
        first, second = line.operands
        is_number = line.has("nnan") or any(
            listing.opcode_of(each).endswith("itofp") for each in line.operands
        )
        if not (re.search(_ANY_ZERO, second.value) or (is_number and not second.is_constant)):
            continue
        for user in listing.users(line):
            is_relu = (
                "ogt" in line.flags
                and user.operands[1:] == line.operands
                and re.fullmatch(_ZERO, second.value)
            )
            if user.opcode == "select" and first in user.operands and not user.has("nsz") and not is_relu:
                listing.hide_operand(line, second)


def chosen_nan(listing: Listing) -> None:
    for root in listing.find(r"@llvm\.sqrt\."):
        for line in listing.users(root):
            for operand in line.operands[1:] if line.opcode == "select" else ():
                if re.search(NOT_FINITE, operand.value):
                    listing.hide_operand(line, operand)


def maximum_with_itself(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.max(?:num|imumnum)\."):
        for one, other in (line.operands, line.operands[::-1]):
            source = listing.definition(one)
            if source and stem(source) in ("fneg", "llvm.fabs") and source.operands[0] == other:
                listing.hide_operand(line, one)


def _is_widened_half(listing: Listing, value: Typed) -> bool:
    line = listing.definition(value)
    if line and line.opcode in REGROUPS:
        return any(_is_widened_half(listing, each) for each in line.operands[: 1 + ("insert" in line.opcode)])
    return bool(line and line.opcode == "fpext" and line.operands[0].element == "half")


def _sums_of_half_products(listing: Listing) -> set[Line]:
    """LLVM may contract them to dot products."""
    products = listing.find(r"= (?:fmul|.*@llvm\.fm(?:a|uladd)\.)") if "= fpext" in listing.text else ()
    pending = [
        line
        for line in products
        if line.has("contract") and all(_is_widened_half(listing, each) for each in line.operands[:2])
    ]
    sums = set(pending)
    while pending:
        for user in listing.users(pending.pop()):
            if user not in sums and stem(user) in _SUMS:
                sums.add(user)
                pending.append(user)
    return sums


def clamped_dot(listing: Listing) -> None:
    dots = listing.find(r"= .*call .*@llvm\.amdgcn\.(?:fdot2|dot4\.f32)")
    for line in sorted({*dots, *_sums_of_half_products(listing)}):
        if any(re.search("max|min|med3|fcmp|fneg|canonicalize", user.opcode) for user in listing.users(line)):
            listing.hide_result(line)


def negated_median(listing: Listing) -> None:
    """A subtraction or a negative factor can become a negation too, so only uses that hold none are left."""
    for line in listing.find(r"@llvm\.amdgcn\.fmed3\."):
        users = listing.users(line)
        if not line.has("nnan") and not all(
            re.match(r"store|llvm\.amdgcn\.cvt\.", user.opcode) for user in users
        ):
            listing.hide_result(line)


def _may_be_negated(listing: Listing, line: Line) -> bool:
    return reaches(listing, line, _NEGATES, _PASSES_NEGATION_ON, DEEPEST)


def negated_clamp(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.m(?:in|ax)(?:imum)?num\."):
        inner = listing.definition(line.operands[0])
        if not inner or not re.match(r"llvm\.m(in|ax)(imum)?num\.", inner.opcode) or line.has("nnan"):
            continue
        is_clamp = line.operands[1].is_constant and inner.operands[1].is_constant
        if is_clamp and _may_be_negated(listing, line):
            listing.hide_result(line)


def negated_bits(listing: Listing) -> None:
    """LLVM does it if the top word comes from a choice or from arithmetic on floats."""
    for line in listing.find(r"= bitcast .* to <\d+ x (?:half|bfloat|float|double)"):
        is_plain = re.fullmatch(r"|phi|shl|lshr|and|or|.*load.*", listing.opcode_of(line.operands[0]))
        if not is_plain and line.result.bits * line.result.length > 32 and _may_be_negated(listing, line):
            listing.hide_result(line)


def sign_by_bits(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.copysign\.\w*f16\("):
        at, type = line.number, line.result.with_element("i16")
        size, sign = (
            listing.binary(at, "and", listing.cast(at, "bitcast", operand, type), mask)
            for operand, mask in zip(line.operands, (0x7FFF, -0x8000))
        )
        both = listing.binary(at, "or", size, listing.disguised(at, sign))
        listing.redefine(line, f"bitcast {both} to {line.result.type}")


def integer_to_bf16(listing: Listing) -> None:
    """Rounds the integer to odd, so that f32 holds it."""
    for line in listing.find("= [su]itofp .* to .*bfloat"):
        (integer,), at, binary = line.operands, line.number, partial(listing.binary, line.number)
        if integer.bits > _FLOAT_DIGITS:
            size = listing.intrinsic(at, "abs", integer, "i1 false") if line.opcode == "sitofp" else integer
            zeros = listing.intrinsic(at, "ctlz", binary("or", size, 1), "i1 true")
            ones = Typed(integer.type, integer.literal(integer.element, -1))
            low = binary("lshr", binary("lshr", ones, zeros), _FLOAT_DIGITS)
            sticky = binary("or", integer, binary("add", binary("and", integer, low), low))
            odd = binary("and", sticky, binary("xor", low, -1))
            listing.redefine(line, f"{line.opcode} {odd} to {line.result.type}")


def bf16_as_half(listing: Listing) -> None:
    """Widens by a shift, as the back end would. The narrowing may be in a function that is yet to be inlined."""
    lines = list(listing.find(r"= fpext [a-z ]*(?:<\d+ x )?bfloat"))
    for line in lines if lines and re.search(r"fptrunc .* to (?:<\d+ x )?half", listing.module) else ():
        (narrow,), at = line.operands, line.number
        bits = listing.cast(at, "bitcast", narrow, narrow.with_element("i16"))
        word = listing.binary(at, "shl", listing.cast(at, "zext", bits, narrow.with_element("i32")), 16)
        single = listing.cast(at, "bitcast", word, narrow.with_element("float"))
        opcode = "bitcast" if single.type == line.result.type else "fpext"
        listing.redefine(line, f"{opcode} {single} to {line.result.type}")


def huge_bf16_bound(listing: Listing) -> None:
    """A comparison of the value widened again, with a wider constant, becomes the same."""
    if re.search(r"fptrunc .* to (?:<\d+ x )?bfloat", listing.module):
        constant_operands(r"= fcmp .*0x(?:R[7F]F[0-7]|[4C]7E)")(listing)


def upper_fp8_pair(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.amdgcn\.cvt\.pk\.f32\.[bf][fp]8\(.*true"):
        if not could_be_anything(listing, line.operands[0]):
            listing.hide_operand(line, line.operands[0])


def stochastic_fp4(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.amdgcn\.cvt\.scalef32\.sr\.pk\.fp4\."):
        mask, at = 255 << 8 * int(line.operands[-1].value), line.number
        new = listing.add(at, "i32", f"call i32 @{line.opcode}({', '.join(map(str, line.operands))})")
        parts = [
            listing.add(at, "i32", f"and {each}, {bits}")
            for each, bits in ((new, mask), (line.operands[0], ~mask))
        ]
        listing.redefine(line, f"or {parts[0]}, {parts[1].value}")


def compared_as_other_type(listing: Listing) -> None:
    """Two loads from one place can become such a cast, so it is enough that the function has both types."""
    if re.search(r"\bhalf\b", listing.text) and "bfloat" in listing.text:
        for line in listing.find(
            r"(?:= f(?:cmp|pext) [a-z ]*|@llvm\.is\.fpclass\.\w*\()(?:<\d+ x )?(?:half|bfloat)"
        ):
            if line.opcode != "fpext" or reaches(
                listing, line, ("fcmp",), (*REGROUPS, "fneg", "llvm.fabs"), 3
            ):
                for operand in line.operands:
                    if not operand.is_constant:
                        listing.hide_operand(line, operand)
