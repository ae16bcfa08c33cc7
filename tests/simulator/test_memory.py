"""Buffers, private memory, variables, atomics, transposed loads and the launch's own data."""

import numpy as np
import pytest
from support.harness import as_tritons, fault_of, llvm, mlir, run

import lanewise as lw

RESOURCE = "declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr, i16, i64, i32)\n"
LOAD = "declare <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v4i32(ptr addrspace(8), i32, i32, i32)\n"
CHECKED = 0x31027000


def buffer_loads(records, scalar_offset=0, flags=CHECKED, size=100, **options):
    """Lane t loads four words from word t on."""
    body = f"""%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr %in, i16 0, i64 %records, i32 {flags})
      %at = mul i32 %t, 4
      %v = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v4i32(ptr addrspace(8) %r, i32 %at, i32 %skip, i32 0)
      %p = getelementptr <4 x i32>, ptr %out, i32 %t
      store <4 x i32> %v, ptr %p"""
    out, kernel = (
        np.full((64, 4), -1, np.int32),
        llvm("ptr %in, ptr %out, i64 %records, i32 %skip", body, RESOURCE + LOAD),
    )
    run(kernel, np.arange(1, size + 1, dtype=np.int32), out, records, scalar_offset, **options)
    return out


WORDS = np.arange(64)[:, None] + np.arange(4)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100", "gfx1250"])
@pytest.mark.parametrize("words", [0, 10, 100])
def test_buffer_loads_are_checked_word_by_word(chip, words):
    flags = 0 if chip == "gfx1250" else CHECKED
    assert (buffer_loads(4 * words, flags=flags, chip=chip) == np.where(words > WORDS, WORDS + 1, 0)).all()


def test_the_scalar_offset_counts_on_rdna_and_is_in_doubt_on_cdna():
    assert (buffer_loads(40, 8, chip="gfx1100") == np.where(WORDS < 8, WORDS + 3, 0)).all()
    with pytest.raises(lw.KernelFault, match="sources disagree"):
        buffer_loads(40, 8)
    assert (buffer_loads(400, 8) == WORDS + 3).all()


def test_rdna_can_switch_the_bounds_check_off():
    assert (buffer_loads(4, flags=0x21027000, chip="gfx1100") == WORDS + 1).all()


def test_a_descriptor_cannot_allow_more_than_the_array():
    with pytest.raises(lw.KernelFault, match="out-of-bounds load.*argument 0"):
        buffer_loads(400, size=50, fast=True)


def test_fat_pointers_drop_stores_and_atomics_past_the_end():
    fat = "memref<?xi32, #amdgpu.address_space<fat_raw_buffer>>"
    body = f"""%b = amdgpu.fat_raw_buffer_cast %out : memref<?xi32> to {fat}
      %own = arith.index_cast %t : index to i32
      memref.store %own, %b[%t] : {fat}
      %old = memref.atomic_rmw addi %own, %b[%t] : (i32, {fat}) -> i32"""
    memory = np.full(64, -1, np.int32)
    run(mlir("%out: memref<?xi32>", body), memory[:20])
    assert memory.tolist() == [*range(0, 40, 2), *[-1] * 44]


def test_masked_accesses_touch_only_their_elements():
    body = """%i = arith.muli %t, %c4 : index
      %n = memref.dim %a, %c0 : memref<?xi32>
      %left = arith.subi %n, %i : index
      %mask = vector.create_mask %left : vector<4xi1>
      %pad = arith.constant dense<7> : vector<4xi32>
      %v = vector.maskedload %a[%i], %mask, %pad : memref<?xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
      vector.store %v, %out[%i] : memref<?xi32>, vector<4xi32>
      vector.maskedstore %a[%i], %mask, %pad : memref<?xi32>, vector<4xi1>, vector<4xi32>"""
    memory, out = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    run(mlir("%a: memref<?xi32>, %out: memref<?xi32>", body), memory[:101], out)
    assert out.tolist() == [*range(101), *[7] * 155] and memory.tolist() == [*[7] * 101, *range(101, 256)]


@pytest.mark.parametrize("space", ["ptr addrspace(5)", "ptr"])
def test_each_lane_has_its_own_private_memory(space):
    cast = (
        "addrspacecast ptr addrspace(5) %own to ptr"
        if space == "ptr"
        else f"getelementptr i8, {space} %own, i32 0"
    )
    body = f"""%own = alloca [4 x i32], addrspace(5)
      %array = {cast}
      %values = insertelement <4 x i32> <i32 10, i32 11, i32 12, i32 13>, i32 %t, i32 2
      store <4 x i32> %values, {space} %array
      call void @llvm.amdgcn.s.barrier()
      %i = urem i32 %t, %n
      %item = getelementptr i32, {space} %array, i32 %i
      %value = load i32, {space} %item
      %p = getelementptr i32, ptr %out, i32 %t
      store i32 %value, ptr %p"""
    kernel, out = (
        llvm("ptr %out, i32 %n", body, "declare void @llvm.amdgcn.s.barrier()"),
        np.zeros(128, np.int32),
    )
    run(kernel, out, 4, block=128)
    assert out.tolist() == [[10, 11, t, 13][t % 4] for t in range(128)]
    assert fault_of(kernel, out, 5, match="out-of-bounds load.*private array").lane == 4


def test_dynamic_lds_has_the_size_that_the_launch_gives_it():
    body = """%own = getelementptr i32, ptr addrspace(3) @lds, i32 %t
      store i32 %t, ptr addrspace(3) %own
      fence syncscope("wavefront") acq_rel
      %flat = addrspacecast ptr addrspace(3) @lds to ptr
      %mirror = sub i32 63, %t
      %other = getelementptr i32, ptr %flat, i32 %mirror
      %value = load i32, ptr %other
      %p = getelementptr i32, ptr %out, i32 %t
      store i32 %value, ptr %p"""
    kernel, out = (
        llvm("ptr %out", body, "@lds = external addrspace(3) global [0 x i8]"),
        np.zeros(64, np.int32),
    )
    run(kernel, out, lds_bytes=256)
    assert out.tolist() == [*range(63, -1, -1)]
    fault_of(kernel, out, lds_bytes=252, match="dynamic LDS, which has 252 bytes")
    with pytest.raises(lw.Error, match="gfx942 has 65536"):
        run(kernel, out, lds_bytes=65537)


def test_variables_start_each_launch_with_their_initial_values():
    variables = """@table = addrspace(4) constant [3 x i16] [i16 5, i16 6, i16 7]
      @state = addrspace(1) global {i32, ptr addrspace(4)} {i32 100, ptr addrspace(4) @table}"""
    body = """%old = atomicrmw add ptr addrspace(1) @state, i32 1 monotonic
      %field = getelementptr i8, ptr addrspace(1) @state, i32 8
      %table = load ptr addrspace(4), ptr addrspace(1) %field
      %item = getelementptr i16, ptr addrspace(4) %table, i32 %t
      %short = load i16, ptr addrspace(4) %item
      %wide = zext i16 %short to i32
      %value = add i32 %old, %wide
      %p = getelementptr i32, ptr %out, i32 %t
      store i32 %value, ptr %p"""
    kernel, out = llvm("ptr %out", body, variables), np.zeros(3, np.int32)
    for _ in range(2):
        run(kernel, out, block=3)
        assert out.tolist() == [105, 107, 109]


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("xchg", lambda old, v: v),
        ("nand", lambda old, v: ~(old & v)),
        ("min", min),
        ("umax", lambda old, v: max(old, v, key=lambda x: x % 2**32)),
        ("uinc_wrap", lambda old, v: 0 if old % 2**32 >= v % 2**32 else old + 1),
    ],
)
def test_atomics_take_lanes_in_order(name, rule):
    body = f"""%p = getelementptr i32, ptr %values, i32 %t
      %v = load i32, ptr %p
      %old = atomicrmw {name} ptr %cell, i32 %v monotonic
      store i32 %old, ptr %p"""
    values, cell = np.random.default_rng(0).integers(-3, 9, 64, np.int32), np.array([2], np.int32)
    history = [2]
    for value in values.tolist():
        history.append(rule(history[-1], value))
    run(llvm("ptr %values, ptr %cell", body), values, cell)
    assert [*values, *cell] == history


def test_an_atomic_must_be_aligned():
    kernel = llvm(
        "ptr %a, i32 %n",
        "%p = getelementptr i8, ptr %a, i32 %n\n%old = atomicrmw fadd ptr %p, float 1.0 monotonic",
    )
    array = np.zeros(4, np.float32)
    fault_of(kernel, array, 2, match="not aligned")
    run(kernel, array, 4)
    assert array.tolist() == [0, 64, 0, 0]


@pytest.mark.parametrize(("target", "source"), [(3, 0), (0, 3)])
@pytest.mark.parametrize("length", ["20", "%n"])
def test_memmove_copes_with_overlap(target, source, length):
    body = f"""%to = getelementptr i8, ptr %a, i32 {target}
      %from = getelementptr i8, ptr %a, i32 {source}
      call void @llvm.memmove.p0.p0.i32(ptr %to, ptr %from, i32 {length}, i1 false)"""
    array, expected = np.arange(30, dtype=np.uint8), list(range(30))
    run(
        llvm("ptr %a, i32 %n", body, "declare void @llvm.memmove.p0.p0.i32(ptr, ptr, i32, i1)"),
        array,
        20,
        block=1,
    )
    expected[target : target + 20] = expected[source : source + 20]
    assert array.tolist() == expected


@pytest.mark.parametrize(
    ("chip", "name", "bits", "rows", "columns"),
    [
        ("gfx950", "ds.read.tr16.b64.v4i16", 16, 4, 16),
        ("gfx950", "ds.read.tr8.b64.v2i32", 8, 8, 16),
        ("gfx950", "ds.read.tr4.b64.v2i32", 4, 16, 16),
        ("gfx950", "ds.read.tr6.b96.v3i32", 6, 16, 16),
        ("gfx1250", "ds.load.tr16.b128.v8i16", 16, 8, 8),
    ],
)
def test_a_transposed_load_gives_each_lane_a_column(chip, name, bits, rows, columns):
    count, element = name.rpartition(".v")[2].split("i")
    type = f"<{count} x i{element}>"
    body = f"""%p = getelementptr [{count} x i{element}], ptr %data, i32 %t
      %own = getelementptr {type}, ptr addrspace(3) @tile, i32 %t
      %v = load {type}, ptr %p
      store {type} %v, ptr addrspace(3) %own
      %w = call {type} @llvm.amdgcn.{name}(ptr addrspace(3) %own)
      store {type} %w, ptr %p"""
    before = (
        f"@tile = addrspace(3) global [1024 x i8] undef\ndeclare {type} @llvm.amdgcn.{name}(ptr addrspace(3))"
    )
    tiles = np.random.default_rng(0).integers(0, 2, (64 // columns, rows, columns, bits), np.uint8)
    data = np.packbits(tiles, bitorder="little")
    run(llvm("ptr %data", body, before), data, chip=chip)
    np.testing.assert_array_equal(data, np.packbits(tiles.transpose(0, 2, 1, 3), bitorder="little"))


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100"])
def test_ids_and_sizes_in_three_dimensions(chip):
    names = [(what, axis) for what in ("block_id", "thread_id", "grid_dim", "block_dim") for axis in "zyx"]
    type = "memref<2x3x4x5x3x7x12xindex>"
    body = "".join(f"%{what}_{axis} = gpu.{what} {axis}\n" for what, axis in names)
    place = ", ".join(f"%{what}_{axis}" for what, axis in names[:6])
    body += "".join(
        f"memref.store %{what}_{axis}, %out[{place}, %c{n}] : {type}\n"
        for n, (what, axis) in enumerate(names)
    )
    shape = (2, 3, 4, 5, 3, 7)
    out = np.zeros((*shape, 12), np.int64)
    run(mlir(f"%out: {type}", body), out, chip=chip, grid=(4, 3, 2), block=(7, 3, 5))
    assert (out[..., :6] == np.moveaxis(np.indices(shape), 0, -1)).all() and (out[..., 6:] == shape).all()


@pytest.mark.parametrize(
    ("chip", "rule", "offset", "is_read"),
    [
        ("gfx942", 0, 4, True),
        ("gfx942", 0, 12, True),
        ("gfx1100", 1, 12, True),
        ("gfx1100", 0, 8, True),
        ("gfx1100", 0, 12, False),
    ],
)
def test_a_structured_buffer_is_checked_by_its_index(chip, rule, offset, is_read):
    """Ten records of three words."""
    flags = rule << 28 | 0x27000
    load = "i32 @llvm.amdgcn.struct.ptr.buffer.load.i32(ptr addrspace(8)"
    body = f"""%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr %in, i16 12, i64 10, i32 {flags})
      %v = call {load} %r, i32 %t, i32 {offset}, i32 4, i32 0)
      %p = getelementptr i32, ptr %out, i32 %t
      store i32 %v, ptr %p"""
    data, out = np.arange(100, 140, dtype=np.int32), np.ones(64, np.int32)
    run(
        llvm("ptr %in, ptr %out", body, f"{RESOURCE}declare {load}, i32, i32, i32, i32)"),
        data,
        out,
        chip=chip,
    )
    assert out.tolist() == [data[3 * t + offset // 4 + 1] if t < 10 and is_read else 0 for t in range(64)]


def test_a_negative_offset_is_a_fault_where_a_buffer_stands_for_a_pointer():
    """Triton gives all its buffers one huge size, and switches lanes off by the offset."""
    body = """%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr %data, i16 0, i64 {}, i32 159744)
      %v = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v4i32(ptr addrspace(8) %r, i32 %at, i32 0, i32 0)
      store <4 x i32> %v, ptr %data"""
    huge, bounded = (
        llvm("ptr %data, i32 %at", body.format(size), RESOURCE + LOAD) for size in (2**31 - 2, 16)
    )
    fault_of(
        as_tritons(huge),
        np.ones(4, np.int32),
        -16,
        match=r"index -4 \(byte -16\) of argument 0",
        at="buffer.load",
    )
    for kernel, offset in (huge, 2**31), (bounded, -16):
        run(kernel, data := np.ones(4, np.int32), offset)
        assert not data.any()


def test_a_swizzled_buffer_is_refused():
    body = "%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr %in, i16 -32764, i64 8, i32 0)"
    kernel = llvm("ptr %in", body + "\nstore ptr addrspace(8) %r, ptr %in", RESOURCE)
    with pytest.raises(lw.CompileError, match="swizzled"):
        run(kernel, np.zeros(4, np.int32))


def test_a_flat_pointer_knows_its_space():
    body = """%own = alloca i32, addrspace(5)
      %private = addrspacecast ptr addrspace(5) %own to ptr
      %lds = addrspacecast ptr addrspace(3) @lds to ptr
      %odd = trunc i32 %t to i1
      %low = icmp ult i32 %t, 2
      %local = select i1 %odd, ptr %lds, ptr %private
      %p = select i1 %low, ptr %local, ptr %out
      %shared = call i1 @llvm.amdgcn.is.shared(ptr %p)
      %scratch = call i1 @llvm.amdgcn.is.private(ptr %p)
      %other = zext i1 %scratch to i8
      %kind = select i1 %shared, i8 2, i8 %other
      %target = getelementptr i8, ptr %out, i32 %t
      store i8 %kind, ptr %target"""
    declared = "".join(f"declare i1 @llvm.amdgcn.is.{space}(ptr)\n" for space in ("shared", "private"))
    kernel = llvm("ptr %out", body, declared + "@lds = addrspace(3) global i32 undef")
    run(kernel, out := np.full(3, 9, np.int8), block=3)
    assert out.tolist() == [1, 2, 0]


def test_triton_switches_lanes_off_by_an_lds_address_out_of_range():
    body = """%own = getelementptr i32, ptr addrspace(3) @lds, i32 %t
      store i32 -1, ptr addrspace(3) %own
      %odd = trunc i32 %t to i1
      %target = select i1 %odd, ptr addrspace(3) %own, ptr addrspace(3) inttoptr (i32 {} to ptr addrspace(3))
      store i32 %t, ptr addrspace(3) %target
      %value = load i32, ptr addrspace(3) %own
      %p = getelementptr i32, ptr %out, i32 %t
      store i32 %value, ptr %p"""
    off, wild = (
        llvm("ptr %out", body.format(n), "@lds = addrspace(3) global [64 x i32] undef")
        for n in (2**31 - 1, 2**20)
    )
    run(as_tritons(off), out := np.zeros(64, np.int32), chip="gfx1250")
    assert out.tolist() == [t if t % 2 else -1 for t in range(64)]
    fault_of(wild, out, chip="gfx1250", match="into no array")
