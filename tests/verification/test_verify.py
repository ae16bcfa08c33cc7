"""`lw.verify`. The machine code of a slightly different source stands in for a miscompile."""

import re

import numpy as np
import pytest
from support.harness import llvm

import lanewise as lw

X = np.random.default_rng(13).standard_normal(128).astype("f4")
LAUNCH = {"chip": "gfx942", "grid": 2, "block": 64}
AROUND = """%first = mul i32 %g, 64
%i = add i32 %first, %t
%from = getelementptr float, ptr addrspace(1) %in, i32 %i
%x = load float, ptr addrspace(1) %from
{}
%a = getelementptr float, ptr addrspace(1) %out, i32 %i
store float %y, ptr addrspace(1) %a
%b = getelementptr float, ptr addrspace(1) %other, i32 %i
store float %z, ptr addrspace(1) %b"""
ROUGH = "%p = fmul contract float %x, %x\n%y = fadd contract float %p, %x"
SHARP = "%z = fmul float %x, 3.0"


def kernel(text):
    lds = "@lds = internal addrspace(3) global [64 x float] undef"
    return llvm(
        "ptr addrspace(1) %in, ptr addrspace(1) %out, ptr addrspace(1) %other", AROUND.format(text), lds
    )


def verify(text, wrong=None, out=None, **options):
    binary = wrong and lw.compile(kernel(text.replace(*wrong)), chip="gfx942", line_tables=True)
    out = np.zeros((2, 64), "f4") if out is None else out
    lw.verify(kernel(text), X, out, np.zeros(128, "f4"), **LAUNCH, binary=binary, **options)


def test_a_right_kernel_passes_and_its_arguments_stay():
    verify(f"{ROUGH}\n{SHARP}", out=(out := np.ones(128, "f4")))
    assert (out == 1).all()


def test_fused_products_do_differ():
    with pytest.raises(lw.KernelFault, match="differs"):
        verify(f"{ROUGH}\n{SHARP}", tolerance=0)


def test_a_difference_names_the_element_and_the_instruction():
    text = f"{SHARP}\n%odd = icmp eq i32 %i, 999\n%y = select i1 %odd, float 7.0, float %x"
    with pytest.raises(lw.KernelFault) as caught:
        verify(text, ("999", "70"))
    fault = caught.value
    assert (
        f"element [1, 6] of argument 1 ('arg1') differs: the source gives {X[70]!s}, and the machine code stores 7.0"
        == fault.message
    )
    assert (fault.kind, fault.workgroup, fault.wave, fault.lane) == ("mismatch", (1, 0, 0), 0, 6)
    assert re.search(r"global_store_dword", str(fault))
    assert "kernel.ll:16" in str(fault)
    assert "store float %y" in fault.related[0][0].source_line()


def test_one_bit_counts_only_in_the_array_that_allows_no_other_rounding():
    nudged = "%y = fmul float %q, 1.0\n%z = fmul float %x, 3.0"
    text = f"{ROUGH.replace('%y', '%q')}\n{nudged}"
    verify(text, ("%q, 1.0", "%q, 0x3FF0000020000000"))
    with pytest.raises(lw.KernelFault, match="(?s)argument 2 .*bits must be equal"):
        verify(text, ("%x, 3.0", "%x, 0x4008000020000000"))
    with pytest.raises(lw.KernelFault, match="(?s)argument 1 .*may differ by 1.5e-05"):
        verify(text, ("%q, 1.0", "%q, 0x3FF0040000000000"))


def test_inexactness_is_followed_through_lds_and_narrower_types():
    text = f"""{SHARP}
    %e = call float @llvm.exp.f32(float %x)
    %slot = getelementptr float, ptr addrspace(3) @lds, i32 %t
    store volatile float %e, ptr addrspace(3) %slot
    %back = load volatile float, ptr addrspace(3) %slot
    %half = fptrunc float %back to half
    %wide = fpext half %half to float
    %y = fmul float %wide, 1.0"""
    verify(text, ("%wide, 1.0", "%wide, 0x3FF0040000000000"))


def test_a_store_that_is_missing_is_shown_in_the_source():
    source = llvm("ptr %out", "store i8 5, ptr %out")
    with pytest.raises(
        lw.KernelFault, match=r"kernel.ll:8:1: error: element \[0\]\['tag'\] .* never stores it, and leaves 9"
    ):
        lw.verify(
            source,
            np.array([(9, 1.0)], [("tag", "i1"), ("value", "f4")]),
            chip="gfx942",
            grid=1,
            block=1,
            binary=lw.compile(llvm("ptr %out", ""), chip="gfx942"),
        )


def test_pointees_symbols_and_overlapping_views_are_copied_as_they_lie():
    def adding(amount):
        body = f"""%entry = getelementptr ptr, ptr %table, i32 %t
        %row = load ptr, ptr %entry
        %old = atomicrmw add ptr %row, i32 {amount} monotonic
        %ignored = atomicrmw add ptr addrspace(1) @total, i32 %old monotonic"""
        return llvm("ptr %table", body, "@total = addrspace(1) externally_initialized global i32 0")

    whole, apart, total = np.arange(8, dtype="i4"), np.array([50], "i4"), np.zeros(1, "i4")
    rows = [whole[2:], apart, whole]
    options = {"chip": "gfx1100", "grid": 1, "block": 3, "pointees": rows, "symbols": {"total": total}}
    table = np.array([row.ctypes.data for row in rows], "u8")
    lw.verify(adding(1), table, **options)
    with pytest.raises(
        lw.KernelFault, match=r"element \[0\] of pointees\[0\] differs: the source gives 3, .* 4"
    ):
        lw.verify(adding(1), table, **options, binary=lw.compile(adding(2), chip="gfx1100"))
    assert (whole.tolist(), apart[0], total[0]) == (list(range(8)), 50, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": -1}, "tolerance must be"),
        ({"pointees": 3}, "pointees must be"),
        ({"out": "x"}, "argument 1 .* must be an array"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(lw.Error, match=message):
        verify(f"{ROUGH}\n{SHARP}", **options)
