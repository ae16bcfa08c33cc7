"""Every rocdl op runs on a chip that has it, and gives NumPy's value.

Matrix instructions, conversions, transposed loads and tile copies are left to the tests of their families.
"""

import re
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.harness import run
from support.lanes import size_of

import lanewise as lw
from lanewise.dialects.rocdl import rocdl
from lanewise.dialects.rocdl.ops import exact_type, signature_of
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix import BY_NAME

BF16, FP8 = lw.bf16.numpy, {"fp8": lw.f8e4m3fn.numpy, "bf8": lw.f8e5m2.numpy}
ROW = 16  # the bytes that each lane has of each array

# Operands that are not data. A pointer is to the lane's own row of global memory or LDS.
MADE = {
    "!llvm.ptr<1>": "%memory_row",
    "!llvm.ptr<3>": "%lds_row",
    "!llvm.ptr": "%flat_row",
    "!llvm.ptr<8>": "%buffer",
    "rsrc": "%words",
    "voffset": "%start",
}
FIELDS = {"size": 4, "dppCtrl": 0x1B, "rowMask": 15, "bankMask": 15, "memberCnt": 1}


def integers(values, bits, signed):
    fields = values.astype(np.int64)[:, None] >> np.arange(0, 32, bits) & (1 << bits) - 1
    return fields - signed * (fields >> bits - 1 << bits)


def integer_dot(v, kind, terms):
    a, b = (integers(x, 32 // int(terms), kind == "s") for x in (v.a, v.b))
    return ((a * b).sum(1) + v.c).astype(np.int32)


def float_dot(v, *types):
    a, b = (x.view(type).reshape(len(x), -1).astype(float) for x, type in zip((v.a, v.b), types))
    return (a * b).sum(1) + v.c


def copy(target, source, size):
    target.view(np.uint8)[:, :size] = source.view(np.uint8)[:, :size]


def to_lds(v):
    v.lds.reshape(-1)[: len(v.lane)] = v.memory[:, 0]


def update(v, new):
    old, v.memory[:, 0] = v.memory[:, 0].copy(), new.view(np.int32)
    return old


def arrive(v, count):
    """Where the count is smaller than what is pending, that is all which changes."""
    old = v.lds.view(np.int64)[:, 0].copy()
    v.lds[:, 0] -= count
    return old


def swapped(v, distance):
    is_upper = v.lane & distance > 0
    other = v.lane ^ distance
    return np.stack([np.where(is_upper, v.src[other], v.old), np.where(is_upper, v.src, v.old[other])], 1)


FUNCTIONS = {"log": np.log2, "rcp": np.reciprocal, "rsq": lambda x: x**-0.5, "exp2": np.exp2}
ATOMICS = {
    "fadd": (np.add, "f4"),
    "fmax": (np.fmax, "f4"),
    "smax": (np.maximum, "i4"),
    "umin": (np.minimum, "u4"),
}
# By the first pattern that fits an op's name: its result, given its operands and the pattern's groups. A row
# changes `v.memory` and `v.lds` as the op does. An op without a row must have no result, and change neither.
VALUES = {
    r"workitem.id.x": lambda v: v.lane,
    r".*\.id(?:\.[xyz])?": lambda v: 0 * v.lane,
    r"wavefrontsize|workgroup.dim.x": lambda v: 0 * v.lane + len(v.lane),
    r".*\.dim\..": lambda v: 0 * v.lane + 1,
    r"mbcnt.(lo|hi)": lambda v, half: (
        v.in1
        + [
            (int(mask) % 2**32 << 32 * (half == "hi") & (1 << int(at)) - 1).bit_count()
            for mask, at in zip(v.in0, v.lane)
        ]
    ),
    r"ballot": lambda v: 0 * v.lane + (v.pred.astype(np.int64) << v.lane).sum(),
    r"readfirstlane": lambda v: v.src[0 * v.lane],
    r"readlane": lambda v: v.src0[v.src1],
    r"ds_bpermute": lambda v: v.src[v.index // 4 % len(v.lane)],
    r"ds_swizzle": lambda v: v.src[v.lane & 32],
    r"update.dpp": lambda v: v.src[v.lane ^ 3],
    r"permlanex16": lambda v: v.src0[
        ~v.lane & 16 | np.where(v.lane & 8, v.src2, v.src1) >> v.lane % 8 * 4 & 15
    ],
    r"permlane(x?)16.var": lambda v, crosses: v.src0[v.lane & 16 ^ 16 * bool(crosses) | v.src1 & 15],
    r"permlane(\d+).swap": lambda v, distance: swapped(v, int(distance)),
    r"(sin|cos)": lambda v, name: getattr(np, name)(2 * np.pi * v.arg.astype(float)),
    r"(exp2|log|rcp|rsq|sqrt|tanh)": lambda v, name: (FUNCTIONS.get(name) or getattr(np, name))(v.arg),
    r"fmed3": lambda v: np.median([v.src0, v.src1, v.src2], axis=0),
    r"s.barrier.signal.isfirst": lambda v: 0 * v.lane,  # of barrier 0, which stands for none
    r"s.get.*state": lambda v: 0 * v.lane + 1,  # valid, with no members and no signals
    r"ds.atomic.async.*": lambda v: arrive(v, 1),
    r"ds.atomic.barrier.*": lambda v: arrive(v, v.val),
    r".*buffer.load": lambda v: v.memory[:, 0],
    r".*buffer.store": lambda v: update(v, v.vdata),
    r".*atomic.cmpswap": lambda v: update(v, np.where(v.memory[:, 0] == v.cmp, v.src, v.memory[:, 0])),
    r".*buffer.atomic.(.*)": lambda v, name: update(
        v, ATOMICS[name][0](*(x.view(ATOMICS[name][1]) for x in (v.memory[:, 0], v.vdata)))
    ),
    r".*load.async.to.lds.b(\d+)": lambda v, bits: copy(v.lds, v.memory, int(bits) // 8),
    r".*store.async.from.lds.b(\d+)": lambda v, bits: copy(v.memory, v.lds, int(bits) // 8),
    r"(?!tensor).*load.*lds": to_lds,
    r"(s|u|su)dot(\d)": integer_dot,
    r"fdot2.*bf16": lambda v: float_dot(v, BF16, BF16),
    r"fdot2.*": lambda v: float_dot(v, "f2", "f2"),
    r"dot4.f32.(...).(...)": lambda v, a, b: float_dot(v, FP8[a], FP8[b]),
}
# No chip has `exp`, and each kernel here makes a buffer.
ELSEWHERE = r"exp|cvt\..*|.*\.tr\d*\.b\d+|tensor\..*|make.buffer.rsrc"


def open_type(name, argument):
    if argument.type == "pointer":
        return "p1"
    if argument.type.startswith("float") or re.search("atomic.f", name):
        return "f32"
    return "i64" if name == "ballot" else "i32"


def operand(name, argument, type, lane, rng):
    """Floats are small and positive, so that sums are exact and every function is defined."""
    element = re.search(r"b?f\d+|i\d+", type)[0]
    if name.startswith("dot4") and argument in "ab":
        return rng.integers(0x38, 0x44, (len(lane), 4), np.uint8).view(np.int32).ravel()
    if element[0] != "i":
        values = rng.integers(1, 9, len(lane) * (1 + ("x" in type))) / 4
        values = values.astype({"f32": "f4", "f16": "f2", "bf16": BF16}[element])
        return values.view(np.int32) if "x" in type else values
    if name in ("readlane", "permlanex16") and argument in ("src1", "src2"):
        return np.full(len(lane), rng.integers(32 if name == "readlane" else 2**31), np.int32)
    if type in ("i1", "i64"):
        return rng.integers(0, 2, len(lane)).astype("u1" if type == "i1" else "i8")
    return rng.integers(2**29, 2**30, len(lane), np.int32)


def kernel(name, lane):
    """The arrays of its operands, the type of its result, and the lines that run it."""
    signature, rng = signature_of(name), np.random.default_rng(0)
    types, lines, values, attributes, inputs = {}, [], [], [], {}
    for argument in (*signature.arguments, *filter(None, [signature.result])):
        key, word = argument.name, argument.type
        stated = types.get(word[1:]) or exact_type(word) or exact_type(open_type(name, argument))
        type = types[key] = str(stated)
        is_shared = type == "!llvm.ptr<3>" and re.search(r"load.*lds$|^s\.", name)
        made = "%lds" if is_shared else MADE.get(type) or MADE.get(key)
        if key == "res":
            break
        if argument.is_attribute:
            attributes.append(f"{key} = {FIELDS.get(key, 0)} : {type}")
            continue
        values.append((made or f"%{key}", type))
        if argument.constant or key in ("soffset", "mask"):
            lines.append(f"%{key} = llvm.mlir.constant({FIELDS.get(key, 0)} : {type}) : {type}")
        elif key == "offset":
            values[-1] = "%start", type
        elif not made:
            inputs[key] = operand(name, key, type, lane, rng)
            lines.append(
                f"%{key}_at = llvm.getelementptr %{key}s[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, {type}"
            )
            lines.append(f"%{key} = llvm.load %{key}_at : !llvm.ptr<1> -> {type}")
    result, (names, given) = types.get("res", ""), map(", ".join, zip(*values) if values else ([], []))
    call = f'"rocdl.{name}"({names}) {{{", ".join(attributes)}}} : ({given}) -> ({result})'
    lines += [f"%res = {call}", f"llvm.store %res, %out_row : {result}, !llvm.ptr<1>"] if result else [call]
    return inputs, result, lines


def module(inputs, lines, chip):
    """LDS starts as the array %kept, and ends there."""

    def row(name, space):
        pointer = f"!llvm.ptr<{space}>"
        return f"%{name}_row = llvm.getelementptr %{name}[%start] : ({pointer}, i32) -> {pointer}, i8"

    parameters = ", ".join(
        f"%{name}: !llvm.ptr<1>" for name in ("out", "memory", "kept", *(f"{key}s" for key in inputs))
    )
    body = "\n".join(lines)
    return lw.parse(f"""
      llvm.mlir.global internal @lds() {{addr_space = 3 : i32, alignment = 16}} : !llvm.array<1024 x i8>
      llvm.func @k({parameters}) attributes {{rocdl.kernel}} {{
        %t = rocdl.workitem.id.x : i32
        %row = llvm.mlir.constant({ROW} : i32) : i32
        %start = llvm.mul %t, %row : i32
        %lds = llvm.mlir.addressof @lds : !llvm.ptr<3>
        {row("out", 1)} {row("memory", 1)} {row("kept", 1)} {row("lds", 3)}
        %flat_row = llvm.addrspacecast %memory_row : !llvm.ptr<1> to !llvm.ptr
        %stride = llvm.mlir.constant(0 : i16) : i16
        %bytes = llvm.mlir.constant(1024 : i64) : i64
        %flags = llvm.mlir.constant({0 if chip == "gfx1250" else 0x30027000} : i32) : i32
        %buffer = rocdl.make.buffer.rsrc %memory, %stride, %bytes, %flags : <1> to <8>
        %bits = llvm.ptrtoint %buffer : !llvm.ptr<8> to i128
        %words = llvm.bitcast %bits : i128 to vector<4xi32>
        %before = llvm.load %kept_row : !llvm.ptr<1> -> vector<4xi32>
        llvm.store %before, %lds_row : vector<4xi32>, !llvm.ptr<3>
        rocdl.barrier
        {body}
        rocdl.barrier
        %after = llvm.load %lds_row : !llvm.ptr<3> -> vector<4xi32>
        llvm.store %after, %kept_row : vector<4xi32>, !llvm.ptr<1>
        llvm.return
      }}""")


def outcome(name, chip):
    """What the op finds, and the result's type and the three arrays that it leaves."""
    lane = np.arange(chip.wave)
    inputs, result, lines = kernel(name, lane)
    out, memory, lds = np.random.default_rng(1).integers(2**29 + 9, 2**30, (3, chip.wave, ROW // 4), np.int32)
    if "cmp" in inputs:
        inputs["cmp"][::2] = memory[::2, 0]
    if name == "ptr.s.buffer.load":  # Its offset is the wave's, so any lane's must do.
        memory[:] = memory[0]
    found = SimpleNamespace(**inputs, lane=lane, memory=memory.copy(), lds=lds.copy())
    run(
        module(inputs, lines, chip),
        out,
        memory,
        lds,
        *inputs.values(),
        chip=chip.name,
        block=chip.wave,
        fast=True,
    )
    return found, result, out, memory, lds


def outcome_on_a_chip_that_has(name):
    for chip in "gfx950", "gfx1201":
        with suppress(lw.CompileError):
            return outcome(name, CHIPS[chip])
    return outcome(name, CHIPS["gfx1250"])


@pytest.mark.parametrize(
    "name", [name for name in rocdl.op_makers if name not in BY_NAME and not re.fullmatch(ELSEWHERE, name)]
)
def test_an_op_gives_numpys_value(name):
    v, result, out, memory, lds = outcome_on_a_chip_that_has(name)
    rows = ((row, found) for pattern, row in VALUES.items() if (found := re.fullmatch(pattern, name)))
    expected = next((row(v, *found.groups()) for row, found in rows), None)
    assert_array_equal(memory, v.memory)
    assert_array_equal(lds, v.lds)
    if result:
        assert expected is not None, "add the op to VALUES"
        dtype = {"f32": "f4", "f16": "f2", "bf16": BF16, "i1": "u1", "i64": "i8"}.get(result, "i4")
        found = (
            out.view(np.uint8)[:, : 8 if "struct" in result else size_of(result)].copy().view(dtype).squeeze()
        )
        if "f" in result:
            assert_allclose(
                found.astype(float), expected.astype(float), rtol=1e-2 if "16" in result else 1e-6, atol=1e-7
            )
        else:
            assert_array_equal(found, expected)
