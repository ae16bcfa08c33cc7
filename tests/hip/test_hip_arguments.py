"""Structs, pointees and symbols, as clang lays them out."""

import ctypes
import re

import ml_dtypes
import numpy as np
import pytest
from support.harness import run
from support.hip import clang

import lanewise as lw

SOURCE = r"""
#define T threadIdx.x
struct Base { int* out; char tag; };
struct Derived : Base { short scale; };
struct Empty {};
struct alignas(32) Wide { char c; float4 v; dim3 d; bool flag; };
struct __attribute__((packed)) Tight { char c; double d; int* out; };
struct Table { const int* rows[3]; int weights[3][2]; };
struct One { int* out; };
struct Bits { unsigned low : 3, high : 13; union { float f; int i; }; };
struct Node { Node* next; int value; };
struct Settings { const int* bias; int shift; };

__global__ void derived(char first, Derived p) { p.out[T] = first + p.tag + p.scale * T; }
__global__ void wide(int* out, Empty, Wide w, int last) { out[T] = w.c + w.v.z * T + w.d.y + w.flag + last; }
__global__ void tight(Tight t) { t.out[T] = t.c + t.d * T; }
__global__ void table(Table t, One o) { o.out[T] = t.rows[T % 3][T] * t.weights[T % 3][T % 2]; }
__global__ void bits(int* out, Bits b) { out[T] = b.low + b.high * T + b.i; }
struct Brain { unsigned short bits; };
__global__ void brain(int* out, Brain b) { out[T] = b.bits + T; }
__global__ void walk(Node** heads, int* out) { for (Node* n = heads[T % 2]; n; n = n->next) out[T] += n->value; }
__global__ void scatter(int** rows, int shift) { atomicAdd(&rows[T][blockIdx.x + shift], T); }

namespace tuning { __constant__ int scale[64]; }
__constant__ int primes[4] = {2, 3, 5, 7};
__constant__ Settings settings;
__device__ int total;
__managed__ int calls = 40;
__global__ void scaled(int* out) { out[T] = tuning::scale[T] * primes[T % 4]; atomicAdd(&total, T); }
__global__ void configured(int* out) { out[T] = settings.bias[T] << settings.shift; }
__global__ void counted(int* out) { if (T == 0) out[0] = ++calls; }
"""
T = np.arange(64, dtype="i4")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return clang(SOURCE, tmp_path_factory.mktemp("hip") / "k.ll", "gfx942")


@pytest.fixture
def out():
    return np.zeros(64, "i4")


class Bits(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint, 3), ("high", ctypes.c_uint, 13), ("i", ctypes.c_int)]


def test_a_struct_may_be_nested_or_flat_and_needs_no_padding(file, out):
    for struct in ((out, 5), -3), (out, 5, -3):
        run(file, 1, struct, kernel="derived")
        assert out.tolist() == (6 - 3 * T).tolist()
    run(file, out, (), (1, (0, 0, 2.0, 0), (0, 30, 0), True), 400, kernel="wide")
    assert out.tolist() == (432 + 2 * T).tolist()


def test_a_packed_struct_holds_a_pointer_at_an_odd_offset(file, out):
    run(file, (7, 2.0, out), kernel="tight")
    assert out.tolist() == (7 + 2 * T).tolist()


def test_a_struct_holds_arrays_of_pointers_and_numbers(file, out):
    rows, weights = [T + 100 * n for n in range(3)], np.arange(6).reshape(3, 2)
    run(file, (rows, weights), (out,), kernel="table")
    assert out.tolist() == (np.array(rows)[T % 3, T] * weights[T % 3, T % 2]).tolist()
    with pytest.raises(lw.KernelFault, match=re.escape("index 62 (byte 248) of member [0][2] of argument 0")):
        run(file, ([T, T, T[:60]], weights), out, kernel="table")


def test_a_small_float_gives_its_bits_to_the_struct_that_wraps_it(file, out):
    run(file, out, ml_dtypes.bfloat16(1.5), kernel="brain")
    assert out.tolist() == (0x3FC0 + T).tolist()


def test_bit_fields_and_unions_come_as_bytes(file, out):
    for struct in Bits(5, 1000, -7), bytes(Bits(5, 1000, -7)):
        run(file, out, struct, kernel="bits")
        assert out.tolist() == (1000 * T - 2).tolist()


@pytest.mark.parametrize(
    ("struct", "message"),
    [
        ((7, 2.0), "argument 0 of .* must be a tuple of 3 values, but has 2"),
        (7, "must be a tuple of 3 values, but is of type int"),
        ((700, 2.0, None), r"member \[0\] of argument 0 .* is out of range for i8"),
        ((7, 2.0, 64), r"member \[2\] of argument 0 .* must be an array or None"),
        (b"short", "has 5 bytes, but the kernel takes 17"),
    ],
)
def test_a_wrong_struct_is_refused_with_its_member(file, struct, message):
    with pytest.raises(lw.Error, match=rf"k.ll:\d+:1: error: .*{message}"):
        run(file, struct, kernel="tight")


def test_slots_are_where_the_code_object_has_them(file):
    from lanewise.abi.lowered import read_signatures
    from lanewise.program import load
    from lanewise.target import make_target

    target = make_target("gfx942")
    ours = read_signatures(load(file, target).lowered(target).regions[0].entry.ops[0])
    compiled = lw.compile(file, chip="gfx942").signatures
    assert {each.name: each.slots for each in ours} == {name: each.slots for name, each in compiled.items()}


def test_pointees_may_point_to_each_other(file, out):
    nodes = np.zeros(5, np.dtype([("next", "u8"), ("value", "i4")], align=True))
    nodes["value"], nodes["next"][:4] = 10 ** np.arange(5), nodes.ctypes.data + 16 * np.arange(1, 5)
    heads = nodes.ctypes.data + np.array([0, 48], "u8")
    run(file, heads, out, kernel="walk", pointees=[nodes[2:], nodes])
    assert out.tolist() == [11111, 11000] * 32
    with pytest.raises(lw.KernelFault, match="(?s)into no array.*pointees="):
        run(file, heads, out, kernel="walk")


def test_many_pointees_are_each_checked(file):
    rows = [np.zeros(64, "i4")[:3] for _ in range(1024)]
    addresses = np.array([row.ctypes.data for row in rows], "u8")
    run(file, addresses, 0, kernel="scatter", grid=3, block=1024, pointees=rows[::-1])
    assert np.array(rows).tolist() == [[n] * 3 for n in range(1024)]
    with pytest.raises(
        lw.KernelFault, match=re.escape("index 3 (byte 12) of pointees[0], which has 3 elements")
    ):
        run(file, addresses, 3, kernel="scatter", pointees=rows)
    rows[5].flags.writeable = False
    with pytest.raises(lw.KernelFault, match=re.escape("pointees[5]")):
        run(file, addresses, 0, kernel="scatter", pointees=rows)


def test_symbols_are_read_and_written_in_place(file, out):
    symbols = {"scale": 3 * T, "total": np.array(1000, "i4"), "settings": np.zeros(2, "u8")}
    run(file, out, kernel="scaled", symbols=symbols)
    assert out.tolist() == (3 * T * np.array([2, 3, 5, 7])[T % 4]).tolist()
    assert symbols["total"] == 1000 + T.sum()
    report = lw.analyze(
        file,
        out,
        chip="gfx942",
        grid=1,
        block=64,
        kernel="scaled",
        symbols={"tuning::scale": T, "primes": (1, 1, 1, -1)},
    )
    assert out.tolist() == np.where(T % 4 == 3, -T, T).tolist()
    assert len(report.kernels) == 1


def test_a_symbol_may_be_a_struct_that_points_to_an_array(file, out):
    run(file, out, kernel="configured", symbols={"settings": (T + 1, 2)})
    assert out.tolist() == (4 * T + 4).tolist()


def test_a_managed_variable_has_its_storage(file, out):
    run(file, out, kernel="counted")
    assert out[0] == 41
    run(file, out, kernel="counted", symbols={"calls": (calls := np.array([7], "i4"))})
    assert out[0] == calls[0] == 8


@pytest.mark.parametrize(
    ("symbols", "message"),
    [
        ({}, "uses 'tuning::scale', which only the host can give a value"),
        ({"scales": T}, "no settable global named 'scales'"),
        ({"scale": T.astype("f4")}, "has dtype float32, but the global holds int32 or uint32"),
        ({"scale": np.zeros(65, "i4")}, "has 260 bytes, but the global has 256"),
        ({"scale": T[::-1]}, "is not contiguous"),
        ({"scale": T, "tuning::scale": T}, "names the same global"),
        ({"scale": T[:60]}, r"index 60 \(byte 240\) of symbols\['scale'\]"),
        ([T], "must be a dict"),
    ],
)
def test_a_missing_or_wrong_symbol_is_refused(file, out, symbols, message):
    with pytest.raises(lw.Error, match=message):
        run(file, out, kernel="scaled", symbols=symbols)
