"""The text and the intrinsics of LLVM 23 and 24, read as LLVM 22's."""

import numpy as np
import pytest
from support.harness import llvm, run

import lanewise as lw
from lanewise.llvmir.reader import read_llvm
from lanewise.llvmir.writer import write_llvm

X = np.random.default_rng(24).integers(0, 1 << 32, 64, np.uint32)
WIDE = X.astype(object)
# Each makes the i32 %y from this lane's %x.
FORMS = {
    "umulh": ("%y = call i32 @llvm.umulh.i32(i32 %x, i32 -7)", WIDE * (2**32 - 7) >> 32),
    "smulh": (
        """%v = bitcast i32 %x to <2 x i16>
        %h = call <2 x i16> @llvm.smulh.v2i16(<2 x i16> %v, <2 x i16> splat (i16 -700))
        %y = bitcast <2 x i16> %h to i32""",
        (X.view("i2").astype("i4") * -700 >> 16).astype("i2").view("u4"),
    ),
    "bytes": (
        """%b = load b32, ptr addrspace(1) %at
        %part = bitextract half, b32 %b, i32 4
        %new = bitinsert b32 %b, half %part, i32 16
        %y = bitcast b32 %new to i32""",
        X & 0xFFFF | X >> 4 << 16,
    ),
    "pointer_in_bytes": (
        """%flat = addrspacecast nonnull ptr addrspace(1) %at to ptr
        %b = bitcast ptr %flat to b64
        %again = bitcast b64 %b to ptr
        %y = load i32, ptr %again""",
        X,
    ),
    "exec": (
        """%odd = trunc i32 %x to i1
        %low = call i32 @llvm.amdgcn.ballot.i32(i1 %odd)
        %high = call i32 @llvm.read_register.i32(metadata !{!"exec_hi"})
        %y = xor i32 %low, %high""",
        [sum(int(x & 1) << lane for lane, x in enumerate(X[:32])) ^ 0xFFFFFFFF] * 64,
    ),
    "buffer_size": (
        """%size = add i16 -32768, -32608
        %r = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1.i16(
          ptr addrspace(1) %in, i16 0, i16 %size, i32 159744)
        %in_buffer = getelementptr i32, ptr addrspace(7) %r, i32 %t
        %y = load i32, ptr addrspace(7) %in_buffer""",
        X * (np.arange(64) < 40),
    ),
    "buffer_of_3_gib": (
        """%r = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p1.i32(
          ptr addrspace(1) %in, i16 0, i32 -1073741824, i32 159744)
        %in_buffer = getelementptr i32, ptr addrspace(7) %r, i32 %t
        %y = load i32, ptr addrspace(7) %in_buffer""",
        X,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_newer_form_simulates_and_compiles(form):
    text, want = FORMS[form]
    kernel = llvm(
        "ptr addrspace(1) nofreeobj %in, ptr addrspace(1) %out",
        f"""%at = getelementptr i32, ptr addrspace(1) %in, i32 %t
        %x = load i32, ptr addrspace(1) %at
        {text}
        %to = getelementptr i32, ptr addrspace(1) %out, i32 %t
        store i32 %y, ptr addrspace(1) %to""",
    )
    run(kernel, X, out := np.zeros_like(X))
    assert out.tolist() == list(want)
    assert "k" in lw.compile(kernel, chip="gfx942").kernels


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        (
            "call float @llvm.amdgcn.permlane.xor.f32(float 1.0, i32 1, i32 32)",
            "@llvm.amdgcn.permlane.xor(i32 %",
        ),
        ("call void @llvm.amdgcn.asyncmark(i32 0)", "@llvm.amdgcn.asyncmark()"),
        ("call void @llvm.amdgcn.wait.asyncmark(i16 2, i32 0)", "@llvm.amdgcn.wait.asyncmark(i16 2)"),
        ("call void @llvm.amdgcn.s.barrier.join(ptr addrspace(15) null)", "join(ptr addrspace(3) null)"),
        (
            "call void @llvm.amdgcn.tensor.load.to.lds(<4 x i32> undef, <8 x i32> undef, <4 x i32> undef, "
            "<4 x i32> poison, <8 x i32> zeroinitializer, i32 3)",
            "<4 x i32> poison, i32 3)",
        ),
        (
            "atomicrmw elementwise fadd ptr null, <2 x half> undef monotonic",
            "atomicrmw fadd ptr null, <2 x half>",
        ),
    ],
)
def test_a_changed_signature_is_written_as_llvm_22s(newer, older):
    assert older in write_llvm(llvm("", newer))


def test_the_modes_for_subnormals_are_kept():
    text = """define amdgpu_kernel void @k(ptr addrspace(1) %x) prefalign(256) #0 {
      %old = load float, ptr addrspace(1) %x
      %new = fmul float %old, 5.000000e-01
      store float %new, ptr addrspace(1) %x
      ret void
    }
    attributes #0 = { flatten denormal_fpenv(MODES) }"""
    for modes, want in ("ieee", 2.0**-127), ("dynamic|ieee, float: preservesign", 0):
        run(kernel := read_llvm(text.replace("MODES", modes)), x := np.array([2.0**-126], "f4"), block=1)
        assert x[0] == want
    assert (
        '"denormal-fp-math"="dynamic,ieee" "denormal-fp-math-f32"="preserve-sign,preserve-sign"'
        in write_llvm(kernel)
    )


def test_an_intrinsic_that_takes_metadata_is_refused_by_name():
    with pytest.raises(lw.CompileError, match=r"kernel.ll:8:\d+: error: .*llvm.amdgcn.av.load.b32.p1"):
        llvm("ptr addrspace(1) %p", "call i32 @llvm.amdgcn.av.load.b32.p1(ptr addrspace(1) %p, metadata !{})")
