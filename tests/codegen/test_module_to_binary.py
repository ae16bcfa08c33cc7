import subprocess

import pytest
from support import optional, tool

import lanewise as lw
from lanewise.codegen.binary import read_metadata
from lanewise.passes.registry import make_pass

CALL = """%v = llvm.load %p : !llvm.ptr -> f32
    %r = llvm.call @{0}(%v) : (f32) -> f32
    llvm.store %r, %p : f32, !llvm.ptr"""


def module_text(targets, callee=None):
    declaration, body = (f"llvm.func @{callee}(f32) -> f32", CALL.format(callee)) if callee else ("", "")
    return f"""module attributes {{gpu.container_module}} {{ gpu.module @m {targets} {{ {declaration}
        llvm.func @k(%p: !llvm.ptr) attributes {{rocdl.kernel}} {{ {body}\nllvm.return }} }} }}"""


def objects(text, options=""):
    module = lw.parse(text)
    make_pass("gpu-module-to-binary", options).run(module)
    (binary,) = lw.parse(str(module)).regions[0].entry.ops
    assert (binary.name, binary.sym_name) == ("gpu.binary", "m")
    return binary.attrs["objects"].value


def test_one_object_for_each_target():
    targets = (
        '[#rocdl.target<chip = "gfx90a">, #rocdl.target<chip = "gfx1100", features = "+wavefrontsize64">]'
    )
    notes = [read_metadata(one.contents.data) for one in objects(module_text(targets))]
    assert [note["amdhsa.target"].rpartition("-")[2] for note in notes] == ["gfx90a", "gfx1100"]
    assert notes[1]["amdhsa.kernels"][0][".wavefront_size"] == 64


@pytest.mark.parametrize(
    ("format", "kind", "mark"),
    [("llvm", "offload", b"BC\xc0\xde"), ("isa", "assembly", b"s_endpgm"), ("bin", "bin", b"\x7fELF")],
)
def test_formats(format, kind, mark):
    (found,) = objects(module_text("[#rocdl.target]"), f"format={format}")
    assert found.format == kind
    assert mark in found.contents.data


def test_the_abi_version_is_that_of_the_code_object():
    versions = [
        objects(module_text(f'[#rocdl.target<abi = "{abi}">]'))[0].contents.data[8] for abi in (400, 500, 600)
    ]
    assert versions == [2, 3, 4]


def test_flags_reach_the_device_libraries():
    optional("triton")
    exact, fast = objects(
        module_text("[#rocdl.target, #rocdl.target<flags = {fast}>]", "__ocml_sin_f32"), "format=isa"
    )
    assert len(fast.contents.value) < len(exact.contents.value)


def test_other_files_are_linked_in(tmp_path):
    (tmp_path / "f.ll").write_text("define float @f(float %x) { %y = fmul float %x, 3.0\nret float %y }")
    text = module_text("[#rocdl.target]", "f")
    assert "0x40400000" in objects(text, f"format=isa l={tmp_path}/f.ll")[0].contents.value
    with pytest.raises(lw.CompileError, match="'f' is used but defined nowhere"):
        objects(text)


@pytest.mark.parametrize(
    ("targets", "options", "cause"),
    [
        ("", "", "no target"),
        ("[#rocdl.target]", "format=elf", "not a format"),
        ('[#rocdl.target<chip = "gfx999">]', "", "gfx999"),
    ],
)
def test_refusals(targets, options, cause):
    with pytest.raises(lw.CompileError, match=cause):
        objects(module_text(targets), options)


def test_mlir_reads_the_result():
    module = lw.parse(module_text("[#rocdl.target]"))
    make_pass("gpu-module-to-binary").run(module)
    theirs = subprocess.run(
        [tool("mlir-opt-22")], input=str(module), capture_output=True, text=True, check=True
    )
    assert theirs.stdout.split() == str(module).split()
