"""Only the chosen kernel and what it reaches count, and C++ names choose."""

import re

import numpy as np
import pytest
from support.harness import gpu_func, gpu_module, run

import lanewise as lw
from lanewise.abi.names import kernel_symbol
from lanewise.llvmir.reader import read_llvm

TEXT = """\
%pair = type { i32, i32 }
@table = internal addrspace(4) constant %pair { i32 5, i32 37 }
@other_name = internal alias i32 (), ptr @second
define internal i32 @second() #1 {
  %at = getelementptr %pair, ptr addrspace(4) @table, i32 0, i32 1
  %x = load i32, ptr addrspace(4) %at, !dbg !2
  ret i32 %x
}
define amdgpu_kernel void @strange() {
  %x = no_such_instruction i32 1
  ret void
}
  define amdgpu_kernel void @"good \\C3\\A9"(ptr addrspace(1) %out) #1 {
  %x = call i32 @other_name()
  store i32 %x, ptr addrspace(1) %out
  ret void
}
/*
define amdgpu_kernel void @in_a_comment() {
*/
attributes #1 = { nounwind }
!1 = !DIFile(filename: "pairs.hip", directory: "")
!2 = !DILocation(line: 7, column: 3, scope: !1)
!3 = !{ never closed
"""


def simulated(tmp_path, text, **options):
    (file := tmp_path / "k.ll").write_text(text)
    run(file, out := np.zeros(1, "i4"), block=1, **options)
    return out[0]


def test_what_another_kernel_holds_refuses_only_that_kernel(tmp_path):
    assert simulated(tmp_path, TEXT, kernel="good é") == 37
    file = tmp_path / "k.ll"
    assert list(lw.compile(file, chip="gfx942", kernel="good é").kernels) == ["good é"]
    assert list(lw.analyze(file, chip="gfx942", kernel="good é").kernels) == ["good é"]
    with pytest.raises(lw.CompileError, match="k.ll:10:8: error: .*no_such_instruction"):
        simulated(tmp_path, TEXT, kernel="strange")
    with pytest.raises(lw.Error, match="(?s)there are 2 kernels.*'strange' or 'good é'"):
        simulated(tmp_path, TEXT)


def test_the_same_holds_in_mlir():
    store = "%x = arith.constant 9 : i32\nmemref.store %x, %out[] : memref<i32>"
    module = lw.parse(
        gpu_module(gpu_func("%out: memref<i32>", store) + gpu_func("", "rocdl.s.wait.dscnt 0", "newer"))
    )
    run(module, out := np.zeros((), "i4"), block=1, kernel="k")
    assert out == 9
    with pytest.raises(lw.CompileError, match="gfx942 has no"):
        lw.compile(module, chip="gfx942")


def test_definitions_that_share_a_line_are_found(tmp_path):
    sound = re.sub(r"  %x = no_such.*\n|!3 = .*", "", TEXT)
    for start in "@table", "define internal", "attributes", "!2":
        assert simulated(tmp_path, sound.replace(f"\n{start}", f" {start}"), kernel="good é") == 37


def test_a_part_has_the_locations_of_the_whole():
    text = "; padding\n" * 5000 + re.sub(r"  %x = no_such.*\n|!3 = .*", "", TEXT)

    def places(module):
        return [(op.name, str(op.location), op.location.source_line()) for op in module.walk()][1:]

    part = places(read_llvm(text, "k.ll", choose=lambda names: names[-1]))
    assert set(part) < set(places(read_llvm(text, "k.ll")))
    assert ("llvm.store", "k.ll:5014:3", "  store i32 %x, ptr addrspace(1) %out") in part
    assert ("llvm.load", "pairs.hip:7:3", "") in part


def test_a_file_past_the_limit_of_mlir_is_read(tmp_path):
    body = "".join(f"  %v{n} = add i32 {n}, 1\n" for n in range(4000))
    others = "".join(f"define amdgpu_kernel void @k{n}() {{\n{body}  ret void\n}}\n" for n in range(170))
    assert len(others) > 16 << 20
    assert simulated(tmp_path, others + TEXT.replace("/*", ";").replace("*/", "}"), kernel="good é") == 37


def test_a_large_file_that_changes_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("lanewise.program._SETTLING_NS", 0)
    text = "; padding\n" * 200_000 + TEXT
    assert [simulated(tmp_path, text.replace("37", n), kernel="good é") for n in ("41", "43")] == [41, 43]


SYMBOLS = {
    "_Z4fillILi1EEvPi": "fill<1>(int*)",
    "_Z4fillILj2EEvPKf": "fill<2u>(float const*)",
    "_ZN2ns5scaleEPff": "ns::scale(float*, float)",
    "_ZN2ns5scaleEPdd": "ns::scale(double*, double)",
    "_ZN12_GLOBAL__N_14copyEv.intern.1f": "(anonymous namespace)::copy()",
    "_Z3dotIL9ggml_type2EDF16bEvPT0_": "dot<(ggml_type)2, std::bfloat16_t>(std::bfloat16_t*)",
    "copy": "copy",
}


@pytest.mark.parametrize(
    ("name", "position"),
    [
        *((name, position) for position, name in enumerate(SYMBOLS.values())),
        ("_Z4fillILi1EEvPi", 0),
        ("void fill<1>(int *)", 0),
        ("fill<2>", 1),
        ("fill<2>(const float *__restrict__)", 1),
        ("scale(double*,double)", 3),
        ("copy()", 4),
        ("dot", 5),
        ("dot<2, std::bfloat16_t>", 5),
    ],
)
def test_a_cpp_name_finds_its_symbol(name, position):
    assert kernel_symbol(SYMBOLS, name) == list(SYMBOLS)[position]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fill", "2 kernels are named 'fill'\nhelp: choose 'fill<1>' or 'fill<2u>'"),
        ("ns::scale", "choose 'ns::scale(float*, float)' or 'ns::scale(double*, double)'"),
        ("fill<3>", "no kernel named 'fill<3>'\nhelp: did you mean fill<1>"),
        ("cale", "no kernel named"),
    ],
)
def test_a_name_that_fits_several_or_none_is_refused(name, message):
    with pytest.raises(lw.Error, match=re.escape(message)):
        kernel_symbol(SYMBOLS, name)
