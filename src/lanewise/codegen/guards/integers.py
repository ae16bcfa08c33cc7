"""Rewrites of arithmetic on integers and of their bits. None changes what a kernel computes."""

from __future__ import annotations

import re

from lanewise.codegen.guards.listing import NAME, Line, Listing, Typed
from lanewise.codegen.guards.patterns import (
    DEEPEST,
    REGROUPS,
    could_be_anything,
    reaches,
    stem,
)

_EXACT_IN_FLOAT = 22  # the most bits that LLVM's division through f32 gets right
_MOVES_BYTES = (*REGROUPS, "and", "shl", "lshr", "ashr", "trunc", "zext", "sext", "llvm.bswap")
# An `add` or a `xor` of parts that share no bits becomes an `or`, and so does a vector of bytes.
_MERGES = ("or", "add", "xor", "llvm.fshl", "llvm.fshr", "insertelement", "shufflevector")
_SUMS = ("add", "sub")
_SETS_BITS = ("or", "xor", "insertelement", "shufflevector", "select", *_SUMS, "llvm.smax", "llvm.umax")
_NONE_OR_ALL = r"(?<![^ ])(?:0|-1|zeroinitializer)\)?$"
_TWO_WORDS = r"(?:<\d+ x )?i(?:3[3-9]|[4-6]\d)\b"
_MISALIGNED = re.compile(
    rf" (?:load|store) (?:<\d+ x )?+(?!i8\b)(?:(?=.*align 1\b)|(?!i16|half|bfloat)).* ({NAME}), align [12]\b"
)
WIDE = r"(?:<\d+ x )?i(?:6[5-9]|[7-9]\d|\d{3})"  # more than 64 bits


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
        elif any(could_be_anything(listing, operand) for operand in line.operands):
            continue
        elif may_overflow or bits == 32:
            listing.hide_operand(line, dividend)
        elif bits > 32:  # LLVM may still learn that 32 bits will do, which is far quicker.
            zero = listing.cast(at, extend, listing.unknown_zero(at, 32), dividend.element)
            listing.hide_operand(line, dividend, zero)


def sum_before_carry(listing: Listing) -> None:
    for line in listing.find(rf"(?:= (?:add|sub) [a-z ]*{WIDE}|@llvm\.u(?:add|sub)\.with)"):
        for operand in line.operands:
            if not operand.is_constant and operand.bits >= 32:
                listing.hide_operand(line, operand)
    # LLVM finds the carry in a comparison with the sum, or with one of its terms.
    for bit in listing.find("= [sz]ext i1 "):
        for line in (user for user in listing.users(bit) if user.opcode in _SUMS):
            sums = [each for each in map(listing.definition, line.operands) if each and each.opcode in _SUMS]
            if sums and any(user.opcode == "icmp" for each in (line, *sums) for user in listing.users(each)):
                listing.hide_result(bit)


def _sums_tested_for_overflow(listing: Listing, test: Line) -> list[Line]:
    sources = [line for line in map(listing.definition, test.operands) if line and line.opcode in _SUMS]
    if {"eq", "ne"} & {*test.flags} and re.search(_NONE_OR_ALL, test.operands[1].value):
        users = listing.users_of(test.operands[0])
        return sources + [line for line in users if line.opcode == "add" and line.operands[1].is_constant]
    return [line for line in sources if {line.result, *line.operands}.issuperset(test.operands)]


def wide_carry(listing: Listing) -> None:
    """The upper word of a product, for one, is such a sum."""
    sums = list(listing.find(rf"@llvm\.u(?:add|sub)\.sat\.\w*\({_TWO_WORDS}"))
    for test in listing.find(f"= icmp [a-z ]*{_TWO_WORDS}"):
        sums += _sums_tested_for_overflow(listing, test)
    for line in sums:
        for operand in line.operands:
            if not re.fullmatch("|phi|.ext", listing.opcode_of(operand)):
                listing.hide_operand(line, operand)


def varying_carry(listing: Listing) -> None:
    """Each sum has a zero of its own, as in a chain of sums one zero could cancel itself."""
    for line in listing.find(rf"(?:= (?:add|sub) [a-z ]*|@llvm\.[su](?:add|sub)\.[\w.]*\(){WIDE}"):
        zero = listing.unknown_zero(line.number, line.operands[0].bits, serial=line.number, registers="v")
        listing.hide_operand(line, line.operands[0], zero)


def wide_comparison(listing: Listing) -> None:
    for line in listing.find(rf"= icmp [a-z ]*(?:eq|ne) {WIDE}"):
        if line.operands[1].is_constant:
            listing.hide_operand(line, line.operands[1])


def unsigned_distance(listing: Listing) -> None:
    """Of scalars, the optimiser knows the order too, and has made a plain difference."""
    for line in listing.find(r"= sub [a-z ]*<"):
        is_spread = listing.opcode_of(line.operands[1]).startswith("llvm.umin")
        if is_spread:
            listing.hide_operand(line, line.operands[1])
        elif any(stem(user) in ("select", "llvm.abs") for user in listing.users(line)):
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


def sign_bytes(listing: Listing) -> None:
    for line in listing.find("= ashr "):
        amount = line.operands[1]
        by_bytes = amount.is_constant and not (amount.value.isdigit() and int(amount.value) % 8)
        if by_bytes and reaches(listing, line, _MERGES, _MOVES_BYTES, DEEPEST):
            listing.hide_result(line)


def _is_large(constant: Typed) -> bool:
    return constant.bits > 32 and bool(re.search(r"\d{10}", constant.value))


def _sets_many_bits(listing: Listing, line: Line) -> bool:
    if line.opcode == "xor" and listing.opcode_of(line.operands[0]) not in _MOVES_BYTES:
        return False  # It has no word of zeros to flip.
    constants = [each for each in line.operands if each.is_constant] if stem(line) in _SETS_BITS else []
    return any(_is_large(each) or (line.opcode not in _SUMS and "-" in each.value) for each in constants)


def _may_hold_ones(listing: Listing, value: Typed) -> bool:
    """Whether a whole word of it may turn out to be a constant -1."""
    values = {value}
    for _ in range(DEEPEST):
        lines = [line for line in map(listing.definition, values) if line]
        if any(_sets_many_bits(listing, line) for line in lines):
            return True
        values = {
            each for line in lines if stem(line) in (*_MOVES_BYTES, *_SETS_BITS) for each in line.operands
        }
    return value.is_constant and ("-" in value.value or _is_large(value))


def word_of_ones(listing: Listing) -> None:
    for line in listing.find("= or [a-z ]*(?:<|i(?!1 |32 ))"):
        # A scalar's own constant is split early enough.
        for operand in line.operands if line.result.bits * line.result.length > 32 else ():
            if (operand.length > 1 or not operand.is_constant) and _may_hold_ones(listing, operand):
                listing.hide_operand(line, operand)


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


def merged_elements(listing: Listing) -> None:
    def may_have_zero_elements(value: Typed) -> bool:
        line = listing.definition(value)
        is_masked = line and line.opcode == "and" and line.operands[1].value.startswith("<")
        return bool(is_masked) or listing.opcode_of(value) in REGROUPS

    for line in listing.find("= or [a-z ]*<"):
        if all(map(may_have_zero_elements, line.operands)):
            listing.hide_operand(line, line.operands[0])


def _may_be_inverted(listing: Listing, test: Line) -> bool:
    """Whether the back end may want it in both senses."""
    users = listing.users(test)
    return len(users) > 1 and any(user.opcode in ("xor", "br") or user.result.bits == 1 for user in users)


def bit_in_both_senses(listing: Listing) -> None:
    """An index into a vector is compared with each of its values."""
    for line in listing.find(r"= (?:insert|extract)element .*, i\d+ %[^,\n]*+(?!, i)"):
        index = line.operands[-1]
        if listing.opcode_of(index) not in ("", "phi") and (source := listing.definition(index)):
            listing.hide_result(source)
    for line in listing.find(r"= and i\d+ %"):
        mask = line.operands[1].value.removeprefix("-")
        if mask.isdigit() and int(mask).bit_count() == 1:
            tests = [user for user in listing.users(line) if user.opcode == "icmp"]
            for test in tests:
                if test.operands[1].is_constant and (len(tests) > 1 or _may_be_inverted(listing, test)):
                    listing.hide_operand(test, test.operands[1])


def element_index(listing: Listing) -> None:
    for line in listing.find("= extractelement .*, i[0-9]+ %"):
        frozen = listing.add(line.number, line.operands[1].type, f"freeze {line.operands[1]}")
        listing.redefine(line, f"extractelement {line.operands[0]}, {frozen}")


def regrouped_shuffle(listing: Listing) -> None:
    for line in listing.find(r"= bitcast <\d+ x (?!i1>).* to (?:<\d+ x )?i(?!(?:8|16|32|64)\b)"):
        (vector,) = line.operands
        if not vector.bits or line.result.bits.bit_count() == 1:
            continue
        if not re.fullmatch(r"|llvm\.amdgcn\..*", listing.opcode_of(vector)):
            listing.hide_operand(line, vector)


def narrowed_bytes(listing: Listing) -> None:
    for line in listing.find(r"= trunc [a-z ]*<\d+ x i8> .* to <\d+ x i[2-7]>"):
        wide = listing.cast(line.number, "zext", line.operands[0], line.result.with_element("i16"))
        listing.redefine(line, f"trunc {listing.disguised(line.number, wide)} to {line.result.type}")


def widened_odd_vector(listing: Listing) -> None:
    """Element by element, where the vector, once padded, is as large as the result."""
    for line in listing.find(r"= [sz]ext [a-z ]*<"):
        (vector,), at, type = line.operands, line.number, line.result.type
        if vector.bits << (vector.length - 1).bit_length() == line.result.bits * vector.length:
            result = Typed(type, "poison")
            for index in range(vector.length):
                element = listing.add(at, vector.element, f"extractelement {vector}, i32 {index}")
                wide = listing.disguised(at, listing.cast(at, line.opcode, element, line.result.element))
                result = listing.add(at, type, f"insertelement {result}, {wide}, i32 {index}")
            listing.redefine(line, f"bitcast {result} to {type}")


def overlapping_accesses(listing: Listing) -> None:
    """Of two accesses whose elements straddle each other's, one is at such an offset."""
    for pointer in dict.fromkeys(_MISALIGNED.findall(listing.text)):
        line = listing.definition(Typed("ptr", pointer))
        found = line and re.search(r"= getelementptr [a-z ]*i8, .*, (i\d+) (-?\d+)\b", listing.text_of(line))
        if line and found and int(found[2]) % 4:
            listing.hide_operand(line, Typed(found[1], found[2]))
