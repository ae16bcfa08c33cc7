import random
import re
import struct

import ml_dtypes
import numpy as np
import pytest
from support import optional
from support.harness import kernel_text

import lanewise as lw
from lanewise.abi.arguments import pack
from lanewise.abi.geometry import launch_geometry
from lanewise.abi.lowered import kernel_functions, read_signature
from lanewise.abi.metadata import signature_from_metadata
from lanewise.abi.signature import KernelSignature, pick_kernel
from lanewise.ir.diagnostics import Location
from lanewise.program import load
from lanewise.target import make_target


def signature(parameters, attributes="", **options):
    target = make_target("gfx942", **options)
    module = lw.parse(kernel_text(parameters, attributes=attributes), "k.mlir")
    return read_signature(kernel_functions(load(module, target).lowered(target))["k"])


def foreign(*types):
    arguments = ", ".join(f"%a{number}: {type}" for number, type in enumerate(types))
    module = lw.parse(f"llvm.func @k({arguments}) attributes {{rocdl.kernel}} {{ llvm.return }}", "k.mlir")
    return read_signature(kernel_functions(module)["k"])


def words(packed):
    return list(np.frombuffer(packed.data, np.int64))


def f32(*shape):
    return np.zeros(shape, np.float32)


def test_the_segment_is_laid_out_as_a_c_struct():
    x = f32(3, 5)
    kernel = signature("%a: i8, %b: f32, %x: memref<?x?xf32>, %c: f16, %d: index, %e: i1, %f: f64")
    expected = struct.pack(
        "@bf2P5qeq?d", -3, 1.5, x.ctypes.data, x.ctypes.data, 0, 3, 5, 5, 1, 0.25, 2**40, True, 0.1
    )
    packed = pack(kernel, (-3, 1.5, x, 0.25, 2**40, True, 0.1))
    assert packed.data == expected
    assert packed.buffers[0][:4] == ("argument 2 ('x')", (8, 16), x.ctypes.data, x.ctypes.data + 60)


def test_our_layout_is_the_one_in_the_code_objects_metadata():
    rng = random.Random(2)
    types = [
        "i1",
        "i8",
        "i16",
        "bf16",
        "f32",
        "f64",
        "index",
        "memref<?x2xf16>",
        "vector<3xf32>",
        "vector<2xi8>",
    ]
    for _ in range(5):
        parameters = ", ".join(f"%a{number}: {type}" for number, type in enumerate(rng.choices(types, k=8)))
        binary = lw.compile(lw.parse(kernel_text(parameters)), chip="gfx942", cache=False)
        assert binary.signatures["k"].slots == signature(parameters).slots


def test_a_descriptor_reaches_every_element_of_any_view():
    kernel = signature("%x: memref<?x?x?xi32, strided<[?, ?, ?], offset: ?>>")
    rng, whole = random.Random(3), np.arange(6 * 7 * 8, dtype=np.int32).reshape(6, 7, 8)
    for _ in range(50):
        view = whole[tuple(slice(rng.randrange(4), None, rng.choice([1, 2, 3, -1, -2])) for _ in range(3))]
        view = view.transpose(rng.sample(range(3), 3))
        packed = pack(kernel, [view])
        _, pointer, offset, *fields = words(packed)
        numbers = (
            (pointer - whole.ctypes.data) // 4 + offset + np.tensordot(fields[3:], np.indices(fields[:3]), 1)
        )
        assert np.array_equal(numbers, view)
        assert packed.buffers[0][2:4] == np.lib.array_utils.byte_bounds(view)


def test_a_static_offset_still_starts_at_the_first_element():
    x = f32(4)
    assert words(pack(signature("%x: memref<4xf32, strided<[1], offset: 3>>"), [x]))[1:3] == [
        x.ctypes.data - 12,
        3,
    ]


def test_bare_pointers():
    x = f32(4, 2)
    kernel = signature("%x: memref<4x2xf32>, %n: index", bare_pointers=True)
    assert words(pack(kernel, [x, 7])) == [x.ctypes.data, 7]
    with pytest.raises(lw.Error, match="has shape"):
        pack(kernel, [f32(2, 4), 7])


FITS_AND_MISFITS = [
    ("memref<?xf32>", f32(4), np.zeros(4), "has dtype float64, but the kernel takes float32"),
    ("memref<?xi32>", np.zeros(4, np.uint32), np.zeros(4, np.int64), "takes int32 or uint32"),
    ("memref<?xindex>", np.zeros(4, np.int64), np.zeros(4, np.int32), "has dtype int32"),
    ("memref<?xi1>", np.zeros(4, bool), f32(4), "takes bool"),
    ("memref<?xbf16>", np.zeros(4, ml_dtypes.bfloat16), np.zeros(4, np.float16), "takes bfloat16"),
    (
        "memref<?xf8E5M2FNUZ>",
        np.zeros(4, ml_dtypes.float8_e5m2fnuz),
        np.zeros(4, ml_dtypes.float8_e5m2),
        "e5m2fnuz",
    ),
    (
        "memref<?xf4E2M1FN>",
        np.zeros(4, ml_dtypes.float4_e2m1fn),
        f32(4),
        "takes float4_e2m1fn, uint8 or int8",
    ),
    ("memref<?xf32>", f32(4), np.zeros(4, ">f4"), "big-endian"),
    ("memref<?xf32>", f32(4), np.zeros(17, np.uint8)[1:].view(np.float32), "not aligned"),
    ("memref<?xf32>", f32(0), [1.0, 2.0], "must be an array, but is of type list"),
    ("memref<?xf32>", f32(4), f32(2, 2), "has shape (2, 2), but the kernel takes shape (?,)"),
    ("memref<?x8xf32>", f32(3, 8), f32(3, 7), "has shape (3, 7), but the kernel takes shape (?, 8)"),
    (
        "memref<?xf32>",
        f32(8)[::2][:1],
        f32(8)[::2],
        "a stride of 2 in dimension 0, but the kernel takes a stride of 1",
    ),
    ("memref<?x?xf32>", f32(1, 4).T, f32(3, 4).T, "a stride of 1 in dimension 0"),
    ("memref<?x?xf32>", f32(4, 8)[1:], f32(4, 8)[:, :4], "a stride of 8 in dimension 0"),
    ("memref<?x?xf32, strided<[?, 1]>>", f32(4, 8)[:, :4], f32(4, 8)[:, ::2], "a stride of 2 in dimension 1"),
    ("memref<2x2xf32, strided<[4, 1]>>", f32(2, 4)[:, :2], f32(2, 2), "takes a stride of 4"),
    (
        "memref<?xf32, strided<[?]>>",
        np.zeros(4, "f4,f4")["f0"],
        np.zeros(4, "f4,i2")["f0"],
        "a stride of 1.5",
    ),
    ("memref<?xvector<4xf32>>", f32(5, 4), f32(20), "takes shape (?, 4)"),
    ("memref<?xvector<3xf32>>", f32(5, 4)[:, :3], f32(5, 3), "takes a stride of 4"),
    ("memref<?xvector<8xf4E2M1FN>>", np.zeros((5, 4), np.uint8), np.zeros((5, 8), np.uint8), "shape (?, 4)"),
    ("memref<i8>", f32(3, 4), f32(3, 4).T, "stride"),
    ("memref<i8>", np.zeros((), np.int8), np.array([None]), "Python objects"),
    ("memref<f32>", f32(3, 4), np.zeros(4), "has dtype float64"),
    ("!llvm.ptr<1>", None, 4096, "must be an array or None"),
    ("i8", 255, 256, "out of range for i8"),
    ("i8", -128, -129, "from -128 to 255"),
    ("i32", np.int64(3), 3.0, "must be an integer, but is of type float"),
    ("i1", np.True_, 2, "out of range"),
    ("f16", 65504, 1e5, "out of range for f16"),
    ("f8E4M3FNUZ", 240.0, 300.0, "out of range"),
    ("f32", ml_dtypes.bfloat16(2), "2", "must be a number, but is of type str"),
    ("f32", 2, f32(1), "must be a number"),
    ("vector<2xf32>", (1, 2), (1, 2, 3), "a sequence of 2 numbers"),
]


@pytest.mark.parametrize(
    ("type", "fit", "misfit", "cause"), FITS_AND_MISFITS, ids=lambda value: str(value)[:20]
)
def test_a_misfit_is_named_with_its_place_and_cause(type, fit, misfit, cause):
    kernel = KernelSignature.from_plain(signature(f"%n: i32, %value: {type}").to_plain())
    assert len(pack(kernel, [1, fit]).data) == kernel.size
    with pytest.raises(lw.Error) as caught:
        pack(kernel, [1, misfit])
    assert str(caught.value).startswith(f"k.mlir:3:1: error: argument 1 of 'k' (value: {type}) ")
    assert cause in str(caught.value)
    assert "\ngpu.func @k(" in str(caught.value)


@pytest.mark.parametrize("count", [1, 3])
def test_a_wrong_count_shows_the_signature(count):
    with pytest.raises(
        lw.Error, match=rf"(?s)k.mlir:3:1.*takes 2 arguments, but was given {count}.*\(a: f32, n: i32\)"
    ):
        pack(signature("%a: f32, %n: i32"), [1] * count)


def test_small_floats_and_vectors_by_value():
    packed = pack(signature("%a: bf16, %b: f8E4M3FNUZ, %v: vector<2xi16>"), [-2.0, 1.0, [1, -1]])
    assert packed.data.hex() == "00c0" + "40" + "00" + "0100ffff"


def test_a_kernel_with_narrow_sizes_refuses_a_huge_dimension():
    kernel = signature("%x: memref<?xi8, strided<[?]>>", "lanewise.narrow_sizes")
    assert words(pack(kernel, [np.broadcast_to(np.int8(0), 2**31 - 1)]))[3:] == [2**31 - 1, 0]
    with pytest.raises(lw.Error, match="each size in an i32"):
        pack(kernel, [np.broadcast_to(np.int8(0), 2**31)])


def test_read_only_arrays_are_marked():
    x = np.frombuffer(bytes(8), np.float32)
    assert not pack(signature("%x: memref<?xf32>"), [x]).buffers[0].array.writable


class Exporter:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_gives_the_same_as_numpy():
    kernel, x = signature("%x: memref<?x?xi16, strided<[?, ?]>>"), np.zeros((6, 8), np.int16)[1:, 2::3].T
    direct, exported = pack(kernel, [x]), pack(kernel, [Exporter(x)])
    assert (direct.data, direct.buffers[0][:4]) == (exported.data, exported.buffers[0][:4])


@pytest.mark.parametrize(
    ("type", "dtype"),
    [
        ("bf16", "bfloat16"),
        ("f8E4M3FNUZ", "float8_e4m3fnuz"),
        ("f8E5M2FNUZ", "float8_e5m2fnuz"),
        ("i1", "bool"),
    ],
)
def test_torch_tensors_are_used_in_place(type, dtype):
    torch = optional("torch")
    kernel = signature(f"%x: memref<?x?x{type}, strided<[?, ?]>>")
    view = torch.zeros(6, 8).to(getattr(torch, dtype))[1:, 2::3]
    assert words(pack(kernel, [view])) == [view.data_ptr(), view.data_ptr(), 0, 5, 2, 8, 3]
    with pytest.raises(lw.Error, match="has dtype float32"):
        pack(kernel, [torch.zeros(2, 2)])
    with pytest.raises(lw.Error, match=re.escape(".detach()")):
        pack(kernel, [torch.zeros(2, 2, requires_grad=True)])
    with pytest.raises(lw.Error, match="resolve_neg"):
        pack(kernel, [torch.ones(2, 2, dtype=torch.complex64).conj().imag])


def test_foreign_kernels_take_raw_pointers_or_descriptors():
    x, y, pointer = f32(4), f32(2, 3), "!llvm.ptr"
    a, b = x.ctypes.data, y.ctypes.data
    assert words(pack(foreign(pointer, pointer, "i64"), [x, y, 9])) == [a, b, 9]
    assert words(pack(foreign(pointer, pointer, "i64"), [y])) == [b, b, 0]
    kernel = foreign(pointer, pointer, *["i64"] * 5, pointer, pointer, *["i64"] * 5)
    assert words(pack(kernel, [x, 7, 8, y])) == [a, a, 0, 4, 1, 7, 8, b, b, 0, 2, 3, 3, 1]
    for arguments, cause in [
        ([x, 7, y], "takes 14 arguments"),
        ([y, 7, 8, y], "shape"),
        ([x, 7, 8, y.T], "stride"),
    ]:
        with pytest.raises(lw.Error, match=cause):
            pack(kernel, arguments)


def test_a_pointer_into_lds_cannot_be_passed():
    with pytest.raises(lw.Error, match="cannot be passed from Python"):
        pack(foreign("!llvm.ptr<3>"), [f32(4)])


def test_picking_a_kernel():
    assert pick_kernel({"gemm": 1}, None) == 1
    assert pick_kernel({"gemm": 1, "add": 2}, "add") == 2
    for name, cause in [(None, "pass kernel='gemm' or 'add'"), ("gem", "did you mean gemm")]:
        with pytest.raises(lw.Error, match=cause):
            pick_kernel({"gemm": 1, "add": 2}, name)


def test_grid_and_block():
    free, fixed = signature(""), signature("", "known_block_size = array<i32: 64, 2, 1>")
    assert launch_geometry(fixed, np.int64(3)) == ((3, 1, 1), (64, 2, 1))
    assert launch_geometry(free, [0, 2], (32, 32)) == ((0, 2, 1), (32, 32, 1))
    for kernel, grid, block, cause in [
        (free, 1, None, "does not state its block size"),
        (fixed, 1, 128, r"built for block \(64, 2, 1\), not \(128, 1, 1\)"),
        (free, 1, (32, 33), "1056 threads"),
        (free, 2**26, 64, "too large along x"),
        *[(free, grid, 1, "grid must be") for grid in (-1, 1.0, (), (1, 1, 1, 1), "8", None)],
        (free, 1, 0, "block must be"),
    ]:
        with pytest.raises(lw.Error, match=f"k.mlir:3:1: error: .*{cause}"):
            launch_geometry(kernel, grid, block)


def from_metadata(*sizes):
    offsets = np.cumsum([0, *sizes]).tolist()
    rows = [{".value_kind": "by_value", ".offset": at, ".size": size} for at, size in zip(offsets, sizes)]
    rows.append({".value_kind": "hidden_block_count_x", ".offset": offsets[-1], ".size": 4})
    return signature_from_metadata(
        {".name": "k", ".args": rows, ".max_flat_workgroup_size": 64}, Location("k.co")
    )


def test_a_code_objects_arguments_are_packed_by_their_sizes():
    x = f32(4)
    values = -2, 1.5, 1.5, np.float16(3), 0, x, (True, x, (np.int16(-1), 2.5), np.float64(4), 7)
    packed = pack(from_metadata(8, 4, 8, 2, 12, 8, 40), values)
    expected = struct.pack("<qfde12xQ", -2, 1.5, 1.5, 3, x.ctypes.data)
    assert packed.data == expected + struct.pack("@?Phfdi0q", True, x.ctypes.data, -1, 2.5, 4, 7)
    assert [buffer.places for buffer in packed.buffers] == [(34,), (50,)]


@pytest.mark.parametrize(
    ("size", "value", "message"),
    [
        (4, 1 << 32, "out of range"),
        (8, np.float32(1), "has 4 bytes"),
        (4, f32(1), "has 8 bytes"),
        (16, (1, 2), "has 8 bytes"),
        (4, "7", "must be a number"),
    ],
)
def test_a_value_that_does_not_fill_its_bytes_is_refused(size, value, message):
    with pytest.raises(lw.Error, match=f"k.co: error: argument 0 .*{message}"):
        pack(from_metadata(size), [value])
