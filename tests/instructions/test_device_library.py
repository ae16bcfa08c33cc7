"""What HIP's headers call in AMD's device libraries, as declared functions."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import missing
from support.harness import fault_of, llvm, run

from lanewise.codegen import device_libraries

X = np.random.default_rng(0).integers(0, 2**32, 128, np.uint32) >> np.arange(128, dtype=np.uint32) % 32
Y = np.random.default_rng(1).integers(0, 2**32, 128, np.uint32)
WIDE = X.astype(object)


def called(name, type, *arrays):
    body = "".join(
        f"%at{n} = getelementptr {type}, ptr %x{n}, i32 %t\n%v{n} = load {type}, ptr %at{n}\n"
        for n in range(len(arrays))
    )
    body += f"%r = call {type} @{name}({', '.join(f'{type} %v{n}' for n in range(len(arrays)))})"
    body += f"\n%at = getelementptr {type}, ptr %out, i32 %t\nstore {type} %r, ptr %at"
    parameters = ", ".join(["ptr %out", *(f"ptr %x{n}" for n in range(len(arrays)))])
    kernel = llvm(parameters, body, f"declare {type} @{name}({', '.join([type] * len(arrays))})")
    run(kernel, out := np.zeros_like(arrays[0]), *arrays, block=128)
    return out


@pytest.mark.parametrize(
    "name, operands, expected",
    [
        ("clz_u32", [X], [32 - x.bit_length() for x in WIDE]),
        ("mul_hi_u32", [X, Y], WIDE * Y.astype(object) >> 32),
        ("mul24_u32", [X, Y], X % 2**24 * (Y % 2**24)),
        ("wgred_add_i32", [X], np.full(128, X.sum(dtype=np.uint32))),
        ("wgred_or_i32", [X & Y & 0x10F01], np.full(128, np.bitwise_or.reduce(X & Y & 0x10F01))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_integer_functions(name, operands, expected):
    assert_array_equal(called(f"__ockl_{name}", "i32", *operands), expected)


def test_directed_roundings_lie_on_either_side_of_the_exact_sum():
    x, y = np.random.default_rng(2).normal(size=(2, 128)).astype(np.float32)
    exact = x.astype(float) + y
    down, up = (called(f"__ocml_add_{mode}_f32", "float", x, y) for mode in ("rtn", "rtp"))
    assert ((down <= exact) & (exact <= up)).all()
    assert_array_equal(up, np.where(down == exact, down, np.nextafter(down, np.float32(np.inf))))


def test_a_function_without_a_model_runs_amds_code():
    if not any((folder / "ocml.bc").exists() for folder in map(Path, device_libraries.folders())):
        missing("ocml.bc")
    x = np.linspace(0.1, 9, 128, dtype=np.float32)
    assert_allclose(called("__ocml_powr_f32", "float", x, x), x.astype(float) ** x, rtol=1e-5)


def complaining(then):
    """Thread 70 writes to stderr, with a format that is in its private memory."""
    declarations = """
        declare i64 @__ockl_fprintf_stderr_begin()
        declare i64 @__ockl_fprintf_append_string_n(i64, ptr, i64, i32)
        declare i64 @__ockl_fprintf_append_args(i64, i32, i64, i64, i64, i64, i64, i64, i64, i32)
        declare void @llvm.trap()"""
    body = f"""
        %own = alloca [8 x i8], addrspace(5)
        %text = addrspacecast ptr addrspace(5) %own to ptr
        store i64 {int.from_bytes(b"bad %d", "little")}, ptr %text
        %is_bad = icmp eq i32 %t, 70
        br i1 %is_bad, label %bad, label %end
      bad:
        %id = zext i32 %t to i64
        %start = call i64 @__ockl_fprintf_stderr_begin()
        %more = call i64 @__ockl_fprintf_append_string_n(i64 %start, ptr %text, i64 7, i32 0)
        call i64 @__ockl_fprintf_append_args(i64 %more, i32 1, i64 %id{", i64 0" * 6}, i32 1)
        {then}
        br label %end
      end:"""
    return llvm("", body, declarations)


def test_stderr_gets_a_message_unless_its_thread_traps(capsys):
    run(complaining(""), block=128)
    assert capsys.readouterr() == ("", "bad 70")
    fault_of(complaining("call void @llvm.trap()"), match="trapped: bad 70", block=128)


def test_the_low_half_of_a_flat_pointer_is_its_address_in_lds():
    body = """
        %own = getelementptr i32, ptr addrspacecast (ptr addrspace(3) @tile to ptr), i32 %t
        %low = ptrtoint ptr %own to i32
        %again = inttoptr i32 %low to ptr addrspace(3)
        store i32 %t, ptr addrspace(3) %again
        %value = load i32, ptr %own
        %at = getelementptr i32, ptr %out, i32 %t
        store i32 %value, ptr %at"""
    run(
        llvm("ptr %out", body, "@tile = addrspace(3) global [64 x i32] poison"), out := np.zeros(64, np.int32)
    )
    assert_array_equal(out, np.arange(64))
