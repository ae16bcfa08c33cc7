"""gfx1250's tile copies and clusters, against NumPy's slices. Descriptors are as in the CDNA5 manual."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.harness import fault_of, llvm, run

ON_CHIP = {"chip": "gfx1250", "block": 32}
LDS_BYTES, UNTOUCHED = 1024, 0xEE
GROUPS = "<4 x i32>, <8 x i32>, <4 x i32>, <4 x i32>"
DECLARATIONS = f"""
    @tile = addrspace(3) global [{LDS_BYTES} x i8] poison, align 16
    declare void @llvm.amdgcn.tensor.load.to.lds({GROUPS}, i32)
    declare void @llvm.amdgcn.tensor.store.from.lds({GROUPS}, i32)
    declare void @llvm.amdgcn.s.wait.tensorcnt(i16)
    declare void @llvm.amdgcn.s.cluster.barrier()
    declare i32 @llvm.amdgcn.cluster.id.x()
    declare i32 @llvm.amdgcn.cluster.workgroup.flat.id()"""


def copying(direction, waits=0, copies=1):
    """Fills LDS from %lds, copies by the descriptor at %words, and writes LDS back."""
    groups = "<4 x i32> %g0, <8 x i32> %g1, <4 x i32> %g2, <4 x i32> %g3"
    body = """
        %own = getelementptr <8 x i32>, ptr addrspace(3) @tile, i32 %t
        %outer = getelementptr <8 x i32>, ptr addrspace(1) %lds, i32 %t
        %before = load <8 x i32>, ptr addrspace(1) %outer, align 4
        store <8 x i32> %before, ptr addrspace(3) %own, align 4
        fence syncscope("workgroup") acq_rel
        %all = load <20 x i32>, ptr addrspace(1) %words, align 4
        %given = shufflevector <20 x i32> %all, <20 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
        %flags = bitcast <4 x i32> %given to <2 x i64>
        %start = ptrtoint ptr addrspace(3) @tile to i64
        %shifted = shl i64 %start, 32
        %address = ptrtoint ptr addrspace(1) %tensor to i64
        %half = insertelement <2 x i64> poison, i64 %shifted, i32 0
        %both = insertelement <2 x i64> %half, i64 %address, i32 1
        %sum = add <2 x i64> %both, %flags
        %g0 = bitcast <2 x i64> %sum to <4 x i32>"""
    for name, words in ("g1", range(4, 12)), ("g2", range(12, 16)), ("g3", range(16, 20)):
        picks = ", ".join(f"i32 {word}" for word in words)
        body += (
            f"\n%{name} = shufflevector <20 x i32> %all, <20 x i32> poison, <{len(words)} x i32> <{picks}>"
        )
    body += f"\ncall void @llvm.amdgcn.tensor.{direction}.lds({groups}, i32 0)" * copies
    body += f"""
        call void @llvm.amdgcn.s.wait.tensorcnt(i16 {waits})
        %after = load <8 x i32>, ptr addrspace(3) %own, align 4
        store <8 x i32> %after, ptr addrspace(1) %outer, align 4"""
    return llvm(
        "ptr addrspace(1) %tensor, ptr addrspace(1) %lds, ptr addrspace(1) %words", body, DECLARATIONS
    )


def descriptor(array, tile, more=0, valid=1):
    sizes, tile = array.shape[::-1], tile[::-1]
    strides = [stride // array.itemsize for stride in array.strides[-2::-1]]
    bits = valid | 2 << 126 | more | (array.itemsize.bit_length() - 1) << 128 + 16
    for values, places in (
        (sizes, (176, 208, 384, 416, 560)),
        (tile, (240, 256, 272, 496, 592)),
        (strides, (288, 336, 448, 512)),
    ):
        bits |= sum(value << place for value, place in zip(values, places))
    return np.frombuffer(bits.to_bytes(80, "little"), np.uint8).copy()


def loaded(array, tile, **fields):
    lds = np.full(LDS_BYTES, UNTOUCHED, np.uint8)
    run(copying("load.to"), array, lds, descriptor(array, tile, **fields), **ON_CHIP)
    return lds


def numbered(shape, dtype):
    return np.arange(1, np.prod(shape) + 1).astype(dtype).reshape(shape)


def starts_lds(lds, expected):
    data = np.ascontiguousarray(expected).view(np.uint8).ravel()
    assert_array_equal(lds, np.pad(data, (0, LDS_BYTES - data.size), constant_values=UNTOUCHED))


SHAPES = [
    ((50,), (70,), "u1"),
    ((6, 9), (8, 7), "u1"),
    ((20, 11), (10, 16), "u2"),
    ((3, 4, 5), (2, 5, 3), "u8"),
    ((3, 2, 4, 5), (2, 3, 2, 6), "u4"),
    ((2, 3, 2, 3, 4), (3, 2, 2, 2, 3), "u2"),
]


@pytest.mark.parametrize("shape, tile, dtype", SHAPES)
def test_a_load_gives_zeros_beyond_the_tensor(shape, tile, dtype):
    array = numbered(shape, dtype)
    starts_lds(loaded(array, tile), np.pad(array, [(0, size) for size in tile])[tuple(map(slice, tile))])


@pytest.mark.parametrize("shape, tile, dtype", SHAPES)
def test_a_store_drops_what_is_beyond_the_tensor(shape, tile, dtype):
    array, lds = np.zeros(shape, dtype), numbered(LDS_BYTES // np.dtype(dtype).itemsize, dtype)
    run(copying("store.from"), array, lds, descriptor(array, tile), **ON_CHIP)
    common, expected = tuple(map(slice, np.minimum(shape, tile))), np.zeros(shape, dtype)
    expected[common] = lds[: np.prod(tile)].reshape(tile)[common]
    assert_array_equal(array, expected)


def test_padding_skips_words():
    array, three_words_after_eight = numbered((5, 8), "u4"), (1 << 20 | 2 << 22 | 2 << 25) << 128
    expected = np.pad(array, [(0, 0), (0, 3)], constant_values=UNTOUCHED * 0x01010101)
    starts_lds(loaded(array, (5, 8), more=three_words_after_eight), expected)


@pytest.mark.parametrize("bits", [16, 32])
def test_a_gather_takes_the_rows_that_it_lists(bits):
    array, rows = numbered((9, 6), "u2"), [0, 2, 2, 5, 7, 8, 11]
    more = 1 << 31 | (bits == 32) << 30 | sum(row << 384 + bits * at for at, row in enumerate(rows))
    starts_lds(loaded(array, (len(rows), 6), more=more), np.pad(array, [(0, 3), (0, 0)])[rows])


def test_iteration_repeats_the_copy_further_on():
    array = numbered((12, 4), "u4")
    more = 1 << 128 + 19 | 8 << 416 | 16 << 448 | 2 << 496
    starts_lds(loaded(array, (2, 4), more=more), array[[0, 1, 4, 5, 8, 9]])


def test_a_null_descriptor_moves_nothing():
    assert (loaded(numbered((4, 4), "u4"), (4, 4), valid=0) == UNTOUCHED).all()


def test_a_tile_is_read_only_after_its_wait():
    array = numbered((8, 8), "u4")
    arguments = array, np.zeros(LDS_BYTES, np.uint8), descriptor(array, (8, 8))
    assert (
        fault_of(copying("load.to", 1), *arguments, match="before any wait", **ON_CHIP).kind == "early-read"
    )


def exchange(barrier):
    """Each workgroup writes its ids, and reads those of the next one in its cluster of three."""
    body = f"""
        %cluster = call i32 @llvm.amdgcn.cluster.id.x()
        %place = call i32 @llvm.amdgcn.cluster.workgroup.flat.id()
        %tens = mul i32 %cluster, 10
        %ids = add i32 %tens, %place
        %own = getelementptr [64 x i32], ptr addrspace(1) %x, i32 %g, i32 %t
        store i32 %ids, ptr addrspace(1) %own
        fence syncscope("agent") release
        {barrier}
        fence syncscope("agent") acquire
        %first = sub i32 %g, %place
        %later = add i32 %place, 1
        %wrapped = urem i32 %later, 3
        %next = add i32 %first, %wrapped
        %theirs = getelementptr [64 x i32], ptr addrspace(1) %x, i32 %next, i32 %t
        %seen = load i32, ptr addrspace(1) %theirs
        %result = getelementptr [64 x i32], ptr addrspace(1) %y, i32 %g, i32 %t
        store i32 %seen, ptr addrspace(1) %result"""
    return llvm(
        "ptr addrspace(1) %x, ptr addrspace(1) %y", body, DECLARATIONS, '"amdgpu-cluster-dims"="3,1,1"'
    )


def test_workgroups_of_a_cluster_meet():
    x, y = np.zeros((2, 6, 64), np.int32)
    run(exchange("call void @llvm.amdgcn.s.cluster.barrier()"), x, y, chip="gfx1250", grid=6)
    assert (y.T == [1, 2, 0, 11, 12, 10]).all()
    fault_of(exchange(""), x, y, match="race", chip="gfx1250", grid=6)
    fault_of(exchange(""), x, y, match="no multiple", chip="gfx1250", grid=4)
