"""Kernels inside the wrappers of IREE and Wave, and the wave size that a file states."""

import numpy as np
import pytest

import lanewise as lw

WAVE = """#info = #iree_codegen.translation_info<pipeline = None workgroup_size = [64, 2, 1] subgroup_size = 64,
  {llvm_func_attrs = {"amdgpu-waves-per-eu" = "2"}}>
module attributes {transform.with_named_sequence} {
  stream.executable private @scale {
    stream.executable.export public @scale workgroups(%n: index) -> (index, index, index) {
      stream.return %n, %n, %n : index, index, index
    }
    builtin.module {
      func.func @scale(%a: !stream.binding, %unused: !stream.binding, %factor: i32)
          attributes {translation_info = #info} {
        %c0 = arith.constant 0 : index
        %x = gpu.thread_id x
        %y = gpu.thread_id y
        %lanes = gpu.subgroup_size : index
        %0 = stream.binding.subspan %a[%c0] : !stream.binding -> memref<i32>
        %1 = memref.reinterpret_cast %0 to offset: [0], sizes: [2, 64], strides: [64, 1]
          : memref<i32> to memref<2x64xi32>
        %2 = memref.load %1[%y, %x] : memref<2x64xi32>
        %3 = arith.muli %2, %factor : i32
        %4 = arith.index_cast %lanes : index to i32
        %5 = arith.addi %3, %4 : i32
        memref.store %5, %1[%y, %x] : memref<2x64xi32>
        return
      }
    }
  }
  func.func @main(%view: !hal.buffer_view, %fence: !hal.fence) -> !hal.buffer_view {
    %0 = hal.tensor.import wait(%fence) => %view : !hal.buffer_view -> tensor<2x64xi32>
    %1:2 = flow.dispatch @scale::@scale(%0) : (tensor<2x64xi32>) -> (%0, %0)
    return %view : !hal.buffer_view
  }
}"""
STORE = """llvm.func @NAME(%out: !llvm.ptr<1>) {
    %t = rocdl.workitem.id.x : i32
    %lanes = rocdl.wavefrontsize : i32
    %at = llvm.getelementptr %out[%t] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
    llvm.store %lanes, %at <alignment = 4> : i32, !llvm.ptr<1>
    llvm.return
  }"""
CONFIGURED = f"""// -----// IR Dump After ConvertToROCDLPass //----- //
module {{
  {STORE}
  iree_codegen.dispatch_config @NAME workgroup_size = [96, 1, 1] subgroup_size = 32 {{
  ^bb0(%device: !hal.device):
    %c1 = arith.constant 1 : index
    iree_codegen.yield %c1, %c1, %c1 : index, index, index
  }}
}}
"""
PROGRAM = f"""#target = #hal.executable.target<"rocm", "rocm-hsaco-fb", {{info = #iree_gpu.target<arch = "gfx1100">}}>
#device = #hal.device.target<"hip", [#target]> : !hal.device
util.global private @device = #device
hal.executable private @outer {{
  hal.executable.variant public @variant target(<"rocm", {{info = #iree_gpu.target<arch = "gfx1100">}}>) {{
    hal.executable.export public @NAME ordinal(0) count(%device: !hal.device) -> (index, index, index) {{
      hal.return
    }} attributes {{subgroup_size = 64 : index, workgroup_size = [128 : index, 1 : index, 1 : index]}}
    builtin.module {{
      {STORE}
    }}
  }}
}}
util.func public @main() {{
  util.return
}}"""


@pytest.fixture(params=["file", "module", "reprinted", "crlf"])
def source(request, tmp_path):
    def source(text):
        if request.param == "module":
            return lw.parse(text)
        text = {"reprinted": str(lw.parse(text)), "crlf": "\ufeff" + text.replace("\n", "\r\n")}.get(
            request.param, text
        )
        (tmp_path / "k.mlir").write_bytes(text.encode())
        return tmp_path / "k.mlir"

    return source


def test_waves_kernel_runs_with_the_block_and_wave_that_it_states(source):
    x = np.arange(128, dtype="i4")
    lw.simulate(source(WAVE), x, np.zeros(3, "f8"), 3, chip="gfx1100", grid=1)
    np.testing.assert_array_equal(x, 3 * np.arange(128) + 64)


def test_each_dumped_dispatch_is_a_kernel(source):
    both, out = source(CONFIGURED.replace("NAME", "a") + CONFIGURED.replace("NAME", "b")), np.zeros(100, "i4")
    lw.simulate(both, out, chip="gfx1100", grid=1, kernel="b")
    assert out.tolist() == [32] * 96 + [0] * 4


def test_a_whole_program_gives_its_kernel(source):
    out = np.zeros(128, "i4")
    lw.simulate(source(PROGRAM), out, chip="gfx1100", grid=1)
    assert out.tolist() == [64] * 128


def test_it_compiles_as_stated():
    assert lw.compile(lw.parse(PROGRAM), chip="gfx1100").kernels["NAME"].wave == 64
    assert '"amdgpu-waves-per-eu"="2"' in lw.compile(lw.parse(WAVE), chip="gfx942").llvm_ir


def test_a_comment_states_no_wave_size(tmp_path):
    (tmp_path / "k.mlir").write_text(f"// subgroup_size = 64\n{STORE}")
    assert lw.compile(tmp_path / "k.mlir", chip="gfx1100").kernels["NAME"].wave == 32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chip": "gfx1201"}, "made for gfx1100"),
        ({"chip": "gfx1100", "wave": 32}, "made for waves of 64 lanes"),
        ({"chip": "gfx1100", "block": 64}, r"built for block \(128, 1, 1\)"),
    ],
)
def test_another_launch_than_the_stated_one_is_refused(options, message):
    with pytest.raises(lw.Error, match=message):
        lw.simulate(lw.parse(PROGRAM), np.zeros(128, "i4"), grid=1, **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "%y = gpu.thread_id y",
            "%y = stream.dispatch.workgroup.id[0] : index",
            ":13:.*unknown op 'stream.dispatch",
        ),
        ("%c0 = arith.constant 0", "%c0 = arith.constant 4", ":15:.*from offset 0"),
        ("export public @scale", "export public @other", ":5:.*names @other"),
        ("stream.executable private", "flow.executable private", ":4:.*unknown op 'flow.executable'"),
    ],
)
def test_what_is_unknown_is_named_at_its_line(old, new, message):
    with pytest.raises(lw.Error, match=message):
        lw.parse(WAVE.replace(old, new))
