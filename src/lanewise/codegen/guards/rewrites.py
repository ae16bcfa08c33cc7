"""The edits that hide one pattern each from LLVM. None changes what a kernel computes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, partial

from lanewise.codegen.guards.listing import Line, Listing, Typed

Rewrite = Callable[[Listing], None]

_EXACT_IN_FLOAT = 22  # the most bits that LLVM's division through f32 gets right
_FLOAT_DIGITS = 24
_REGROUPS = ("bitcast", "freeze", "extractelement", "insertelement", "shufflevector")
_MOVES_BYTES = (*_REGROUPS, "and", "shl", "lshr", "ashr", "trunc", "zext", "sext", "llvm.bswap")
# An `add` or a `xor` of parts that share no bits becomes an `or`, and so does a vector of bytes.
_MERGES = ("or", "add", "xor", "llvm.fshl", "llvm.fshr", "insertelement", "shufflevector")
_DEEPEST = 12  # operations that LLVM looks through
_SUMS = ("add", "sub")
_ZERO = r"(?:0\.000000e\+00|0x[HR]0000|zeroinitializer)"
NEGATIVE_ZERO = r"(?:-0\.000000e\+00|0x[HR]8000)"
_ANY_ZERO = rf"{_ZERO}|0x[HR]8000"
_NOT_FINITE = r"0x(?:[7F]FF|H[7F][C-F]|R[7F]F[89A-F])"
_WIDE = r"(?:<\d+ x )?i(?:6[5-9]|[7-9]\d|\d{3})"  # more than 64 bits
_STAYS = 'call void asm sideeffect "", ""()'  # It is no instruction, and no pass removes it.
_EXTREMES = ("maxnum", "minnum", "maximum", "minimum", "smax", "smin", "umax", "umin")
_PLAIN_WITH_DPP = ("add", "and", "or", "xor", "fadd", "fsub", "fmul", *(f"llvm.{name}" for name in _EXTREMES))
_NEGATES = ("fneg", "fsub", "fmul", "fdiv", "xor", "llvm.fma", "llvm.fmuladd", "llvm.copysign")
_ODD_FUNCTIONS = (
    "trunc",
    "rint",
    "nearbyint",
    "roundeven",
    "sin",
    "canonicalize",
    "amdgcn.rcp",
    "amdgcn.sin",
)
_PASSES_NEGATION_ON = (
    *_REGROUPS,
    "fadd",
    "fpext",
    "fptrunc",
    "select",
    *(f"llvm.{name}" for name in _ODD_FUNCTIONS + _EXTREMES),
)
_KEEPS_DPP_APART = ("store", "phi", "ret", "llvm.amdgcn.update.dpp", "llvm.amdgcn.readlane")


def _stem(line: Line) -> str:
    """The opcode, without the types in an intrinsic's name."""
    return re.sub(r"(\.v?\d*(i|b?f)\d+)+$", "", line.opcode)


def results(pattern: str) -> Rewrite:
    def rewrite(listing: Listing) -> None:
        for line in listing.find(pattern):
            listing.hide_result(line)

    return rewrite


def operands(pattern: str) -> Rewrite:
    def rewrite(listing: Listing) -> None:
        for line in listing.find(pattern):
            listing.hide_operand(line, line.operands[0])

    return rewrite


def _could_be_anything(listing: Listing, value: Typed) -> bool:
    """Whether LLVM is sure to know nothing of its top bits."""
    if value.is_constant or "@llvm.assume" in listing.text:
        return False
    if line := listing.definition(value):
        if line.opcode in ("bitcast", "extractelement"):
            return _could_be_anything(listing, line.operands[0])
        return line.opcode == "load" and "!range" not in listing.text_of(line)
    return not re.search(
        rf"range\([^)]*\)[^,]* {re.escape(value.value)}[,)]", listing.text.partition("\n")[0]
    )


def narrow_division(listing: Listing) -> None:
    for line in listing.find("= [us](?:div|rem) "):
        (dividend, divisor), bits, at = line.operands, line.result.bits, line.number
        may_overflow = line.opcode == "sdiv" and not divisor.is_constant
        by_power_of_two = divisor.value.isdigit() and int(divisor.value).bit_count() == 1
        if bits > 64 or by_power_of_two or (divisor.is_constant and bits <= 32):
            continue
        extend = "zext" if line.opcode[0] == "u" else "sext"
        if _EXACT_IN_FLOAT < bits < 32:
            type = dividend.with_element("i32")
            wide = [listing.cast(at, extend, operand, type) for operand in line.operands]
            result = listing.add(at, type, f"{line.opcode} {listing.disguised(at, wide[0])}, {wide[1].value}")
            listing.redefine(line, f"trunc {result} to {line.result.type}")
        elif any(_could_be_anything(listing, operand) for operand in line.operands):
            continue
        elif may_overflow or bits == 32:
            listing.hide_operand(line, dividend)
        elif bits > 32:  # LLVM may still learn that 32 bits will do, which is far quicker.
            zero = listing.cast(at, extend, listing.unknown_zero(at, 32), dividend.element)
            listing.hide_operand(line, dividend, zero)


def _reaches(
    listing: Listing, start: Line, goals: tuple[str, ...], through: tuple[str, ...], depth: int
) -> bool:
    lines = {start}
    for _ in range(depth):
        users = {user for line in lines for user in listing.users(line)}
        if any(_stem(user) in goals for user in users):
            return True
        lines = {user for user in users if _stem(user) in through}
    return False


def sign_bytes(listing: Listing) -> None:
    for line in listing.find("= ashr "):
        amount = line.operands[1]
        by_bytes = amount.is_constant and not (amount.value.isdigit() and int(amount.value) % 8)
        if by_bytes and _reaches(listing, line, _MERGES, _MOVES_BYTES, _DEEPEST):
            listing.hide_result(line)


def packed_clamp(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.[su]m(?:in|ax)\."):
        inner = listing.definition(line.operands[0])
        if inner and re.match(r"llvm\.[su]m(in|ax)\.", inner.opcode) and line.result.bits >= 32:
            bounds = f"{line.operands[1].value} {inner.operands[1].value}"
            if (
                re.search(r"(?<![-\d])(127|255)\b", bounds)
                and listing.opcode_of(inner.operands[0]) not in _SUMS
            ):
                listing.hide_result(line)


def masked_thread_id(listing: Listing) -> None:
    for thread in listing.find(r"@llvm\.amdgcn\.workitem\.id\.x\("):
        for user in listing.users(thread):
            if user.opcode == "and" and not user.operands[1].is_constant:
                listing.hide_operand(user, thread.result)


def narrowed_product(listing: Listing) -> None:
    """The mixed-precision FMA stays, with the right zero to add."""
    products: set[Line] = set()
    pending = list(listing.find(r"= fptrunc .*float\b.* to .*(?:half|bfloat)"))
    seen = set(pending)
    while pending:
        for source in filter(None, map(listing.definition, pending.pop().operands)):
            if source.opcode == "fmul" and source.result.element == "float" and not source.has("nsz"):
                products.add(source)
            elif source.opcode in ("fneg", *_REGROUPS):
                pending += {source} - seen
                seen.add(source)
    for line in sorted(products):
        _as_fma(listing, line)


def _as_fma(listing: Listing, product: Line) -> None:
    type, element = product.result.type, product.result.element
    zero = listing.disguised(product.number, Typed(type, product.result.literal(element, -0.0)))
    callee = f"llvm.fma.{f'v{product.result.length}' if '<' in type else ''}{'f32' if element == 'float' else 'bf16'}"
    listing.redefine(product, f"call {type} @{callee}({product.operands[0]}, {product.operands[1]}, {zero})")


def bf16_product(listing: Listing) -> None:
    for line in listing.find("= fmul .*bfloat"):
        if line.result.length % 2 and not line.has("nsz"):
            _as_fma(listing, line)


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


def stochastic_fp4(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.amdgcn\.cvt\.scalef32\.sr\.pk\.fp4\."):
        mask, at = 255 << 8 * int(line.operands[-1].value), line.number
        new = listing.add(at, "i32", f"call i32 @{line.opcode}({', '.join(map(str, line.operands))})")
        parts = [
            listing.add(at, "i32", f"and {each}, {bits}")
            for each, bits in ((new, mask), (line.operands[0], ~mask))
        ]
        listing.redefine(line, f"or {parts[0]}, {parts[1].value}")


def maximum_with_itself(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.max(?:num|imumnum)\."):
        for one, other in (line.operands, line.operands[::-1]):
            source = listing.definition(one)
            if source and _stem(source) in ("fneg", "llvm.fabs") and source.operands[0] == other:
                listing.hide_operand(line, one)


def clamped_dot(listing: Listing) -> None:
    for line in listing.find(r"= .*call .*@llvm\.amdgcn\.(?:fdot2|dot4\.f32)"):
        if any(re.search("max|min|med3|fcmp|fneg|canonicalize", user.opcode) for user in listing.users(line)):
            listing.hide_result(line)


def difference_from_zero(listing: Listing) -> None:
    """A sum with zero becomes such a difference once LLVM has found a negation in its other term."""
    for line in listing.find(f"= f(?:add|sub) .*{_ZERO}"):
        zero = line.operands[0 if line.opcode == "fsub" else 1]
        if zero.is_constant and not line.has("nsz"):
            listing.hide_operand(line, zero)


def ballot_of_inequality(listing: Listing) -> None:
    for line in listing.find("= fcmp [a-z ]*(?:one|ueq) "):
        if _reaches(listing, line, ("llvm.amdgcn.ballot",), (*_REGROUPS, "xor"), 3):
            listing.hide_result(line)


def wide_comparison(listing: Listing) -> None:
    for line in listing.find(rf"= icmp [a-z ]*(?:eq|ne) {_WIDE}"):
        if line.operands[1].is_constant:
            listing.hide_operand(line, line.operands[1])


def constant_operands(pattern: str) -> Rewrite:
    def rewrite(listing: Listing) -> None:
        for line in listing.find(pattern):
            for operand in line.operands:
                if (
                    operand.is_constant
                    and operand.bits
                    and operand.element[0] != "i"
                    and operand.value != "poison"
                ):
                    listing.hide_operand(line, operand)

    return rewrite


def negated_median(listing: Listing) -> None:
    """A subtraction or a negative factor can become a negation too, so only uses that hold none are left."""
    for line in listing.find(r"@llvm\.amdgcn\.fmed3\."):
        users = listing.users(line)
        if not line.has("nnan") and not all(
            re.match(r"store|llvm\.amdgcn\.cvt\.", user.opcode) for user in users
        ):
            listing.hide_result(line)


def _is_plain_with_dpp(listing: Listing, user: Line) -> bool:
    if _stem(user) not in _PLAIN_WITH_DPP:
        return _stem(user) in _KEEPS_DPP_APART
    # An `add` of a negation or of a bit is selected as a subtraction, and a constant may swap the operands.
    sources = {listing.opcode_of(operand) for operand in user.operands}
    has_constant = any(operand.is_constant for operand in user.operands)
    return user.result.bits <= 32 and not has_constant and not {"sub", "sext", "zext"} & sources


def dpp_operand(listing: Listing) -> None:
    @cache
    def is_safe(line: Line) -> bool:
        return all(
            is_safe(user) if user.opcode in _REGROUPS else _is_plain_with_dpp(listing, user)
            for user in listing.users(line)
        )

    moves = list(listing.find(r"@llvm\.amdgcn\.(?:update|mov)\.dpp8?\."))
    for line in reversed(list(listing.find(f"= (?:{'|'.join(_REGROUPS)}) ")) if moves else []):
        is_safe(line)  # Last first, so that a long chain of them does not nest deeply.
    for line in moves:
        if line.result.bits and not is_safe(line):
            listing.hide_result(line)


def sum_before_carry(listing: Listing) -> None:
    for line in listing.find(rf"(?:= (?:add|sub) [a-z ]*{_WIDE}|@llvm\.u(?:add|sub)\.with)"):
        for operand in line.operands:
            if not operand.is_constant and operand.bits >= 32:
                listing.hide_operand(line, operand)
    # LLVM finds the carry in a comparison with the sum, or with one of its terms.
    for bit in listing.find("= [sz]ext i1 "):
        for line in (user for user in listing.users(bit) if user.opcode in _SUMS):
            sums = [each for each in map(listing.definition, line.operands) if each and each.opcode in _SUMS]
            if sums and any(user.opcode == "icmp" for each in (line, *sums) for user in listing.users(each)):
                listing.hide_result(bit)


def element_index(listing: Listing) -> None:
    for line in listing.find("= extractelement .*, i[0-9]+ %"):
        frozen = listing.add(line.number, line.operands[1].type, f"freeze {line.operands[1]}")
        listing.redefine(line, f"extractelement {line.operands[0]}, {frozen}")


def tangled_branches(listing: Listing) -> None:
    """Gives one edge of each branch a block of its own, so that no branch leads to two of a cycle's ways in."""
    if not listing.is_reducible():
        for line in listing.find("br i1 "):
            listing.split_last_edge(line, _STAYS)


def last_trap(listing: Listing) -> None:
    for line in listing.find(r"call void @llvm\.trap\("):
        listing.rewrite(line, f"{listing.text_of(line)}\n  {_STAYS}")


def bit_functions(listing: Listing) -> None:
    """Spells out each `v_bitop3` that a kernel asks for by name, as a choice by one operand after another."""

    def chosen(line: Line, table: int, inputs: tuple[Typed, ...]) -> str:
        if not inputs:
            return "-1" if table else "0"
        half, type = 1 << len(inputs) - 1, line.result.type
        low, high = (chosen(line, table >> shift & (1 << half) - 1, inputs[1:]) for shift in (0, half))
        differs = listing.add(line.number, type, f"xor {type} {low}, {high}")
        taken = listing.add(line.number, type, f"and {differs}, {inputs[0].value}")
        return listing.add(line.number, type, f"xor {taken}, {low}").value

    for line in listing.find(r"@llvm\.amdgcn\.bitop3\."):
        value, type = chosen(line, int(line.operands[3].value) & 255, line.operands[:3]), line.result.type
        listing.redefine(line, f"bitcast {type} {value} to {type}")


def sign_by_bits(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.copysign\.\w*f16\("):
        at, type = line.number, line.result.with_element("i16")
        size, sign = (
            listing.binary(at, "and", listing.cast(at, "bitcast", operand, type), mask)
            for operand, mask in zip(line.operands, (0x7FFF, -0x8000))
        )
        both = listing.binary(at, "or", size, listing.disguised(at, sign))
        listing.redefine(line, f"bitcast {both} to {line.result.type}")


def upper_fp8_pair(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.amdgcn\.cvt\.pk\.f32\.[bf][fp]8\(.*true"):
        if not _could_be_anything(listing, line.operands[0]):
            listing.hide_operand(line, line.operands[0])


def chosen_nan(listing: Listing) -> None:
    for root in listing.find(r"@llvm\.sqrt\."):
        for line in listing.users(root):
            for operand in line.operands[1:] if line.opcode == "select" else ():
                if re.search(_NOT_FINITE, operand.value):
                    listing.hide_operand(line, operand)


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


def negated_clamp(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.m(?:in|ax)(?:imum)?num\."):
        inner = listing.definition(line.operands[0])
        if not inner or not re.match(r"llvm\.m(in|ax)(imum)?num\.", inner.opcode) or line.has("nnan"):
            continue
        is_clamp = line.operands[1].is_constant and inner.operands[1].is_constant
        if is_clamp and _reaches(listing, line, _NEGATES, _PASSES_NEGATION_ON, _DEEPEST):
            listing.hide_result(line)
