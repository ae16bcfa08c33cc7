"""Loads, stores and atomics of every kind of memory."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from lanewise.hardware.cache_policy import is_device_coherent
from lanewise.hardware.chips import Feature
from lanewise.machine_code.decoder import M0, Decoded
from lanewise.simulator.frontends.isa.machine import (
    PRIVATE_APERTURE,
    SCRATCH_APERTURE,
    SHARED_APERTURE,
    Machine,
    lifts,
)
from lanewise.simulator.frontends.isa.terms import SHAPES, Term
from lanewise.simulator.graph.effects import Ordering, Scope
from lanewise.simulator.graph.nodes import I32, I64, Node, Opcode, const, raw
from lanewise.simulator.instructions.buffers import buffer_pointer, scalar_buffer_pointer
from lanewise.simulator.instructions.builder import Operand as Argument
from lanewise.simulator.instructions.ids import lane_number
from lanewise.simulator.instructions.instruction import FLAT, GLOBAL, LDS, PRIVATE, Refusal
from lanewise.simulator.instructions.pointers import Pointer, moved_to_space
from lanewise.simulator.meaning import Shape
from lanewise.simulator.state import Intent

SCRATCH_FLAGS = (
    0x00E00000  # the last word of the buffer through which older chips reach scratch: it adds the lane
)
_VECTOR_MEMORY = "(flat|global|scratch|buffer|cluster)"
_UPDATES = {
    **{name: name for name in ("add", "sub", "and", "or", "xor")},
    **dict.fromkeys(("swap", "wrxchg", "storexchg"), "xchg"),
    **dict.fromkeys(("cmpswap", "cmpst", "cmpstore"), "cmpxchg"),
    **dict.fromkeys(("csub", "sub_clamp"), "usub_sat"),
    **{"inc": "uinc_wrap", "dec": "udec_wrap", "cond_sub": "usub_cond", "pk_add": "add"},
    **{sign + name: name for sign in ("", "s", "u", "f") for name in ("min", "max")},
}
_POLICY_BITS = {"glc": 0, "sc0": 0, "th": 0, "slc": 1, "nt": 1, "dlc": 2, "scope": 3, "scc": 4, "sc1": 4}


class _Width(NamedTuple):
    size: int  # 0 for whole registers
    is_signed: bool
    half: int | None  # that of the register, for a d16 instruction


@cache
def _width(name: str) -> _Width:
    words = set(name.split("_"))
    size = 1 if words & {"byte", "ubyte", "sbyte", "b8", "u8", "i8"} else 0
    size = size or 2 * bool(words & {"short", "ushort", "sshort", "b16", "u16", "i16"})
    return _Width(
        size, bool(words & {"sbyte", "sshort", "i8", "i16"}), int("hi" in words) if "d16" in words else None
    )


def _policy(d: Decoded) -> int:
    """The cache bits, as LLVM's intrinsics take them."""
    return sum(d.modifiers.get(name, 0) << bit for name, bit in _POLICY_BITS.items())


def _ordering(m: Machine, d: Decoded) -> Ordering | None:
    """An access that goes past the caches is how a relaxed atomic load or store is compiled."""
    if "atomic" in d.name or is_device_coherent(m.chip, _policy(d), writes="store" in d.name):
        return Ordering()
    is_shared_by_group = d.modifiers.get("sc0") or d.modifiers.get("scope")
    return Ordering(Scope.WORKGROUP) if is_shared_by_group else None


# Addresses.


def _word(m: Machine, d: Decoded, field: str, type: str = "u32") -> Term:
    return m.term(m.value(d, field), type) if field in d.operands else m.term(0, type)


def _in_lds(m: Machine, offset: Term) -> Node:
    return (offset + m.term(m.surroundings.lds())).node


def _in_scratch(m: Machine, offset: Term) -> Pointer:
    return Pointer(m.b, (offset + m.term(m.surroundings.private())).node, PRIVATE)


def _global_address(m: Machine, d: Decoded, size: int) -> Term:
    """Without the instruction's own offset."""
    if "base" not in d.operands:
        return _word(m, d, "address", "u64")
    if "addtid" in d.name:
        return _word(m, d, "base", "u64") + m.term(lane_number(m.b)) * 4
    offset = _word(m, d, "address", "i32" if "scale_offset" in d.modifiers else "u32").to("u64")
    return offset * (size if d.modifiers.get("scale_offset") else 1) + _word(m, d, "base", "u64")


def _outside_apertures(m: Machine, address: Term) -> Node:
    """A flat address of LDS or scratch as the simulator's own."""
    b, high, offset = m.b, (address >> 32).to("u32"), address.to("u32")
    if not m.surroundings.has_apertures:
        return address.node
    b.has_flat_lds = True
    is_private = high.compare("eq", PRIVATE_APERTURE) | high.compare("ge", SCRATCH_APERTURE)
    for applies, start in (
        (high.compare("eq", SHARED_APERTURE), m.surroundings.lds()),
        (is_private, m.surroundings.private()),
    ):
        address = applies.choose(m.term(moved_to_space(b, start, I32, I64), "u64") + offset, address)
    return address.node


def _buffer_offsets(m: Machine, d: Decoded) -> list[Node]:
    """The index, if there is one, and then the offset without the instruction's own."""
    words = (
        [m.registers.node([part], True) for part in m.parts(d, "address")] if "address" in d.operands else []
    )
    return words if d.modifiers["offen"] else [*words, const(0, 4)]


def _pointer(m: Machine, d: Decoded, size: int) -> Pointer:
    b, offset, kind = m.b, d.modifiers["offset"], d.name.partition("_")[0]
    if kind == "scratch":
        scale = size if d.modifiers.get("scale_offset") else 1
        return _in_scratch(m, _word(m, d, "address") * scale + _word(m, d, "base") + offset)
    if kind != "buffer":
        address = _global_address(m, d, size) + offset
        node, shape = (_outside_apertures(m, address), FLAT) if kind == "flat" else (address.node, GLOBAL)
        return Pointer(b, node, shape, ordering=_ordering(m, d))
    *index, start = _buffer_offsets(m, d)
    first, scalar_offset = d.operands["resource"].number, _word(m, d, "soffset")
    if m.registers.known(first + 3) == SCRATCH_FLAGS:  # Its scalar offsets count the bytes of all lanes.
        return _in_scratch(
            m, m.term(start) + offset + (scalar_offset + m.scalar(first) >> b.mode.lanes.bit_length() - 1)
        )
    if d.modifiers.get("tfe"):
        raise Refusal("it has no model of texture faults")
    position = [*index, (m.term(start) + offset).node, scalar_offset.node]
    return buffer_pointer(b, m.value(d, "resource"), position, _ordering(m, d))


def _lds_pointer(m: Machine, d: Decoded, offset: int) -> Pointer:
    if d.modifiers.get("gds"):
        raise Refusal("it has no model of the global data share")
    start = (
        (m.scalar(M0) & 0xFFFF) + m.term(lane_number(m.b)) * 4
        if "addtid" in d.name
        else _word(m, d, "address")
    )
    return Pointer(m.b, _in_lds(m, start + offset), LDS)


def _pointers(m: Machine, d: Decoded, size: int) -> list[Pointer]:
    """Some LDS instructions have two, whose offsets count in elements."""
    if d.encoding != "ds":
        return [_pointer(m, d, size)]
    if not d.has_two_addresses:
        return [_lds_pointer(m, d, d.modifiers["offset"])]
    step = size * (64 if re.search("st64|stride64", d.name) else 1)
    return [_lds_pointer(m, d, count * step) for count in divmod(d.modifiers["offset"], 256)[::-1]]


# Vector accesses.

_SIZED = r"(_(?!format|lds|tr|block|async)[a-z0-9]+)+"


@lifts(f"{_VECTOR_MEMORY}_load{_SIZED}|ds_(read|load)(2|2st64)?{_SIZED}")
def _load(m: Machine, d: Decoded) -> None:
    if d.modifiers.get("lds"):
        return _load_to_lds(m, d)
    field, (size, is_signed, half) = "data" if d.encoding == "buffer" else "dst", _width(d.name)
    size = size or 4 * d.operands[field].words // (1 + d.has_two_addresses)
    pointers = _pointers(m, d, size)
    m.under_exec()
    values = [pointer.access(size, Intent.READ) for pointer in pointers]
    m.under_all_lanes()
    if size >= 4:
        return m.write(d, field, [part for value in values for part in m.registers.split(value)])
    value = m.term(values[0], f"{'ui'[is_signed]}{8 * size}")
    if half is None:
        return m.write(d, field, value.to("u32").node)
    # Where registers have ECC, a load writes all of one.
    m.write_half(d, field, value.to("u16").node, half, keeps_rest=m.chip.registers.accumulators != "shared")


@lifts(f"{_VECTOR_MEMORY}_store{_SIZED}|ds_(write|store)(2|2st64)?(?!_src2){_SIZED}")
def _store(m: Machine, d: Decoded) -> None:
    size, _, half = _width(d.name)
    values = [m.value(d, field) for field in ("data", "data1") if field in d.operands]
    values = [m.b.slice(value, 2 * (half or 0), size) if size else value for value in values]
    pointers = _pointers(m, d, values[0].size)
    _under_lanes_meant(m, d, "address" if d.encoding == "ds" else "")
    for pointer, value in zip(pointers, values):
        is_copy = m.b.promises.copies_in_lds and d.encoding == "ds"
        pointer.access(value.size, Intent.WRITE | Intent.COPY if is_copy else Intent.WRITE, value)


def _under_lanes_meant(m: Machine, d: Decoded, lds_address: str) -> None:
    """LDS drops a store that is out of range, which a producer may use on gfx1250 to switch lanes off."""
    nowhere = m.b.promises.unused_lds_address
    if nowhere and lds_address in d.operands and Feature.ASYNC_LDS in m.chip.has:
        is_meant = _word(m, d, lds_address).compare("lt", nowhere >> 1)  # The instruction may add an offset.
        m.lanes = m.masks.both(m.lanes, m.registers.mask_of(is_meant.node))
    m.under_exec()


def _update_of(name: str, size: int) -> tuple[str, Shape]:
    """As llvm.atomicrmw has it."""
    stem, type = re.sub("^.*_atomic_|^ds_|_rtn|_num|_x2$|2(st64)?(?=_)|_2addr|_stride64", "", name), ""
    if match := re.fullmatch(r"(.*)_(b?f\d+|[biu]\d+)", stem):
        stem, type = match.groups()
    if stem not in _UPDATES or (_UPDATES[stem] == "cmpxchg" and "f" in type):
        raise Refusal("it has no model of it")
    update, type = _UPDATES[stem], type or f"{ {'s': 'i', 'f': 'f'}.get(stem[0], 'u') }{8 * size}"
    shape = SHAPES[type]._replace(count=size // SHAPES[type].size)
    prefix = "f" if shape.kind != "int" else "u" if update in ("min", "max") and type[0] != "i" else ""
    return prefix + update, shape


def _operands_of_update(m: Machine, d: Decoded, field: str, is_vector: bool) -> list[Node]:
    """A compare-exchange has the new value, and then the expected one."""
    parts = m.parts(d, field)
    count = len(parts) // (2 if "cmpswap" in d.name else 1)
    values = [m.registers.node(parts[at : at + count], is_vector) for at in range(0, len(parts), count)]
    values += [m.value(d, "data1")] if "data1" in d.operands else []
    return values[::-1] if "cmpst_" in d.name else values


@lifts(
    rf"{_VECTOR_MEMORY}_atomic_.*|ds_(?!.*src2)({'|'.join(_UPDATES)})(2|2st64|_2addr.*|_num)?(_rtn)?_[biuf]+\d+"
)
def _atomic(m: Machine, d: Decoded) -> None:
    values = _operands_of_update(m, d, "data", True)
    update, shape = _update_of(d.name, values[0].size)
    pointers = _pointers(m, d, shape.size)
    m.under_exec()
    groups = [[value] for value in values] if d.has_two_addresses else [values]
    results = [pointer.update(update, shape, *group) for pointer, group in zip(pointers, groups)]
    if "dst" in d.operands or (d.encoding == "buffer" and d.returns):
        m.write(
            d,
            "dst" if "dst" in d.operands else "data",
            [part for old in results for part in m.registers.split(old)],
        )


@lifts("ds_(append|consume)")
def _count_lanes(m: Machine, d: Decoded) -> None:
    start = m.scalar(M0) & 0xFFFF if Feature.WMMA not in m.chip.has else m.term(0)
    count = m.term(m.registers.word_of(m.lanes), "u64").apply("ctpop").to("u32")
    pointer = Pointer(m.b, _in_lds(m, start + d.modifiers["offset"]), LDS)
    m.under(const(1, 8))
    m.write(d, "dst", m.b.first(pointer.update("add" if "append" in d.name else "sub", I32, count.node)))


@lifts(r"(global|scratch)_load_lds_.*")
def _load_to_lds(m: Machine, d: Decoded) -> None:
    size = _width(d.name).size or 4 * int(re.sub(r".*dwordx?", "", d.name) or 1)
    target, offset = (_in_lds(m, m.scalar(M0)), LDS), d.modifiers["offset"]
    operands: tuple[Argument, ...]
    if d.encoding == "buffer":
        position = _buffer_offsets(m, d)
        name = f"amdgcn.{'struct' if position[1:] else 'raw'}.buffer.load.lds"
        operands = m.value(d, "resource"), target, size, *position, _word(m, d, "soffset").node, offset, 0
    else:
        source = _pointer(m, d._replace(modifiers=d.modifiers | {"offset": 0}), size)
        name, operands = "amdgcn.load.to.lds", ((source.address, source.shape), target, size, offset, 0)
    m.under_exec()
    m.b.emit(name, *operands)


@lifts(r"(global|cluster)_(load_async_to|store_async_from)_lds_b\d+")
def _move_asynchronously(m: Machine, d: Decoded) -> None:
    address = _global_address(m, d, int(d.name.rpartition("b")[2]) // 8).node
    field = "dst" if "load" in d.name else "data"
    in_lds = _in_lds(m, _word(m, d, field))
    _under_lanes_meant(m, d, field)
    m.b.emit(
        f"amdgcn.{d.name}".replace("_", "."),
        (address, GLOBAL),
        (in_lds, LDS),
        d.modifiers["offset"] % 2**32,
        0,
    )


@lifts(r"ds_read_b\d+_tr_b\d+|(ds|global)_load_tr\d*_b\d+")
def _load_transposed(m: Machine, d: Decoded) -> None:
    name = re.sub(r"(b\d+)_tr_b(\d+)", r"tr\2_\1", re.sub("(?<=global_load_tr)(8|16)", "", d.name))
    size = 4 * d.operands["dst"].words
    [pointer] = _pointers(m, d, size)
    m.under_exec()
    m.write(
        d,
        "dst",
        m.b.value(f"amdgcn.{name}".replace("_", "."), (pointer.address, pointer.shape), result=raw(size)),
    )


@lifts("tensor_(load_to|store_from)_lds")
def _move_tensor(m: Machine, d: Decoded) -> None:
    """It ignores EXEC, and counts itself. Its descriptor has the address in LDS in its second word."""
    first, *others = (m.value(d, f"src{n}") for n in range(4))
    words = m.b.elements(first, I32._replace(count=4))
    words[1] = _in_lds(m, m.term(words[1]))
    m.b.emit(f"amdgcn.{d.name}".replace("_", "."), m.b.join(words), *others, 0)


@lifts("ds_atomic_(async_)?barrier_arrive(_rtn)?_b64")
def _arrive_in_lds(m: Machine, d: Decoded) -> None:
    [pointer], name = _pointers(m, d, 8), f"amdgcn.{d.name}".replace("_", ".")
    count = [m.value(d, "data")] if "rtn" in name else []
    m.under_exec()
    if isinstance(old := m.b.emit(name, (pointer.address, LDS), *count, result=I64 if count else None), Node):
        m.write(d, "dst", old)


# Scalar accesses, which one lane makes for the wave.


def _scalar_pointer(m: Machine, d: Decoded, size: int) -> Pointer:
    offset = _word(m, d, "soffset") * (size if d.modifiers.get("scale_offset") else 1)
    if "buffer" in d.name:
        return scalar_buffer_pointer(
            m.b, m.value(d, "base"), (offset + d.modifiers["offset"] & -min(size, 4)).node
        )
    address = _word(m, d, "base", "u64") + d.modifiers["offset"] + offset & -min(size, 4)
    return Pointer(
        m.b, address.node, GLOBAL, ordering=Ordering() if d.returns or d.modifiers.get("scope") else None
    )


@lifts(r"s_(buffer_)?load_.*")
def _scalar_load(m: Machine, d: Decoded) -> None:
    size, is_signed, _ = _width(d.name)
    size = size or 4 * d.operands["dst"].words
    pointer = _scalar_pointer(m, d, size)
    if (address := None if pointer.buffer else pointer.address.constant) is not None:
        pieces = [m.surroundings.argument(address + at, min(8, size - at)) for at in range(0, size, 8)]
    if address is None or None in pieces:
        m.under(const(1, 8))
        value = pointer.access(size, Intent.READ, may_be_widened=True)
        pieces = [m.b.add(Node(Opcode.FIRST, [value], min(8, size - at), at)) for at in range(0, size, 8)]
    words = [
        m.term(piece, f"{'ui'[is_signed]}{8 * size}").to("u32").node if size < 4 else piece
        for piece in filter(None, pieces)
    ]
    m.write(d, "dst", [part for word in words for part in m.registers.split(word)])


@lifts(r"s_(buffer_)?(store|atomic)_.*")
def _scalar_store(m: Machine, d: Decoded) -> None:
    values = _operands_of_update(m, d, "dst", False)
    pointer = _scalar_pointer(m, d, values[0].size)
    m.under(const(1, 8))
    if "store" in d.name:
        pointer.access(values[0].size, Intent.WRITE, *values)
        return
    old = pointer.update(*_update_of(d.name, values[0].size), *values)
    if d.returns:
        m.write(d, "dst", m.b.first(old))
