"""What cannot be read in one kernel of an MLIR file refuses only that kernel."""

import random

import numpy as np
import pytest
from support.harness import run

import lanewise as lw
from lanewise.dialects.excerpt import excerpt
from lanewise.ir.printer import print_op

TEXT = """\
#twice = affine_map<(i) -> (i * 2)>
#strange = STRANGE_ALIAS
!word = i32
module attributes {gpu.container_module} {
  gpu.module @kernels {
    memref.global constant @table : memref<4xi32> = dense<[5, 37, 11, 2]>
    func.func @broken_helper() {
      STRANGE_HELPER
      return
    }
    gpu.func @strange(%x: STRANGE_TYPE) kernel attributes {note = #strange} {
      STRANGE_OP
      func.call @broken_helper() : () -> ()
      gpu.return
    }
    func.func private @"look.up"(%at: index) -> !word {
      %table = memref.get_global @table : memref<4xi32>
      %x = memref.load %table[%at] : memref<4xi32>
      return %x : i32
    }
    gpu.func @good(%out: memref<4xi32>) kernel {
      %t = gpu.thread_id x
      %x = func.call @"look.up"(%t) : (index) -> i32
      %at = affine.apply #twice(%t)
      memref.store %x, %out[%at] : memref<4xi32>
      gpu.return
    } loc("a.py":1:2)
  }
  func.func @main() {
    STRANGE_HOST
    return
  }
}
"""
SOUND = {"ALIAS": "1", "HELPER": "", "TYPE": "i32", "OP": "", "HOST": ""}
FAULTS = [
    ("ALIAS", 'dense<"a.b" in [1, {}]> : vector<2xi8>'),
    ("HELPER", '"nobody.knows"() ({ "nobody.yield"() : () -> () }) : () -> ()'),
    ("TYPE", "!nobody.knows<4>"),
    ("OP", "nobody.knows ins(%x) { ^bb0: nobody.yield }"),
    ("OP", "%y = arith.addf %x, %x : i32"),
    ("HOST", "linalg.fill ins(%zero : f32) outs(%a : memref<4xf32>)"),
]


def written(path, text, **faults):
    for place, words in (SOUND | faults).items():
        text = text.replace(f"STRANGE_{place}", words)
    (file := path / "k.mlir").write_text(text)
    return file


def results(file, kernel="good"):
    run(file, out := np.zeros(4, "i4"), block=2, kernel=kernel)
    return out.tolist()


@pytest.mark.parametrize(("place", "words"), FAULTS)
def test_a_fault_elsewhere_does_not_count(tmp_path, place, words):
    file = written(tmp_path, TEXT, **{place: words})
    assert results(file) == [5, 0, 37, 0]
    assert list(lw.compile(file, chip="gfx942", kernel="good").kernels) == ["good"]
    for kernel in None, "absent", "main" if place == "HOST" else "strange":
        with pytest.raises(lw.CompileError) as caught:
            results(file, kernel)
        assert words in caught.value.location.source_line()


def test_errors_and_faults_keep_their_places(tmp_path):
    file = written(tmp_path, TEXT, **dict(FAULTS))
    with pytest.raises(lw.KernelFault, match=r"k\.mlir:25:7"):
        run(file, np.zeros(4, "i4"), block=3, kernel="good")
    file = written(tmp_path, TEXT.replace("memref.load", "memref.lode"), **dict(FAULTS))
    with pytest.raises(lw.CompileError, match=r"k\.mlir:18:12: error: unknown op 'memref.lode'"):
        results(file)


def test_the_generic_form_is_cut_alike(tmp_path):
    generic = print_op(lw.parse(written(tmp_path, TEXT).read_text()), generic=True)
    assert '"gpu.func"' in generic
    file = written(tmp_path, generic.replace("callee = @broken_helper", "callee = #nobody.knows"))
    assert results(file) == [5, 0, 37, 0]
    with pytest.raises(lw.CompileError, match="nobody"):
        results(file, "strange")


def test_the_exports_of_other_kernels_go_with_them(tmp_path):
    def executable(name, op):
        return f"""stream.executable private @{name} {{
          stream.executable.export public @{name} workgroups() -> (index, index, index) {{
            %c1 = arith.constant 1 : index
            stream.return %c1, %c1, %c1 : index, index, index
          }}
          builtin.module {{
            func.func @{name}(%out: memref<4xi32>) {{
              %t = gpu.thread_id x
              %x = {op} %t : index to i32
              memref.store %x, %out[%t] : memref<4xi32>
              return
            }}
          }}
        }}\n"""

    text = executable("strange", "nobody.knows") + executable("good", "arith.index_cast")
    assert results(written(tmp_path, text)) == [0, 1, 0, 0]


def test_damaged_text_only_loses_characters():
    rng = random.Random(3)
    for _ in range(400):
        start = rng.randrange(len(TEXT))
        text = (
            TEXT[:start]
            + rng.choice(["", "}", '"', "#a =", "func.func"])
            + TEXT[start + rng.choice([9, 9999]) :]
        )
        part = excerpt(text, lambda names: "good")
        assert all(new == old or (new == " " and old != "\n") for new, old in zip(part, text, strict=True))
