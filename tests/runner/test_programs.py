"""Whole programs: host code and its launches."""

import re
import subprocess

import numpy as np
import pytest
from support import ROOT, llvm_file, piped, tool

from lanewise.cli.main import main

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(9))
ONE_GROUP = "blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)"
FILL = f"""gpu.launch {ONE_GROUP} threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) {{
      %i = arith.index_cast %tx : index to i32
      %square = arith.muli %i, %i : i32
      memref.store %square, %x[%tx] : memref<?xi32>
      gpu.terminator
    }}"""
REGISTER = "%any = memref.cast %x : memref<?xi32> to memref<*xi32>\ngpu.host_register %any : memref<*xi32>"
PRINT_LAST = "%last = memref.load %x[%c3] : memref<?xi32>\nvector.print %last : i32"


def program(body, before=""):
    return f"{before}\nfunc.func @main() {{\n{CONSTANTS}\n{body}\nreturn\n}}\n"


@pytest.fixture
def outcome(tmp_path, capfd):
    def outcome(text, *flags):
        (tmp_path / "p.mlir").write_text(text)
        status = main(["run", str(tmp_path / "p.mlir"), "--chip", "gfx942", *flags])
        return (status or 0, *capfd.readouterr())

    return outcome


def test_the_text_is_that_of_mlir_runner(outcome):
    rng = np.random.default_rng(0)
    lines, before = [], []
    for n, (shape, type) in enumerate(
        [((), "f32"), ((5,), "f64"), ((2, 3), "i32"), ((2, 1, 3), "f32"), ((1,), "i64")]
    ):
        values = (rng.normal(size=shape) * 10.0 ** rng.integers(-7, 8, shape)).astype(
            f"{type[0]}{int(type[1:]) // 8}"
        )
        shaped = "".join(f"{size}x" for size in shape) + type
        dense = f'dense<"0x{values.tobytes().hex()}">'
        before.append(f"memref.global @g{n} : memref<{shaped}> = {dense}")
        lines += [
            f"%m{n} = memref.get_global @g{n} : memref<{shaped}>",
            f"%u{n} = memref.cast %m{n} : memref<{shaped}> to memref<*x{type}>",
            f"call @printMemref{type.upper()}(%u{n}) : (memref<*x{type}>) -> ()",
            f"%v{n} = arith.constant {dense} : vector<{shaped}>",
            f"vector.print %v{n} : vector<{shaped}>",
        ]
    scalars = [
        "-1 : i1",
        "-3 : i4",
        "-1 : index",
        "0xFFC00000 : f32",
        "0x7C00 : f16",
        "-0.0 : f64",
        "0.1 : bf16",
    ]
    for n, scalar in enumerate(scalars):
        lines += [
            f"%s{n} = arith.constant {scalar}",
            f"vector.print %s{n} :{scalar.split(':')[1]} punctuation <comma>",
        ]
    lines += [
        'vector.print str "a <b>\\n"',
        "vector.print punctuation <open>",
    ]
    before += [
        f"func.func private @printMemref{type.upper()}(memref<*x{type}>)"
        for type in ("f32", "f64", "i32", "i64")
    ]
    text = program("\n".join(lines), "\n".join(before))
    passes = "--convert-vector-to-scf --convert-scf-to-cf --convert-vector-to-llvm --convert-to-llvm"
    lowered = piped("mlir-opt-22", text, *passes.split(), "--reconcile-unrealized-casts")
    libraries = [llvm_file(f"lib/libmlir_{name}runner_utils.so.22.1") for name in ("", "c_")]
    command = [
        tool("mlir-runner-22"),
        "--entry-point-result=void",
        *(f"--shared-libs={library}" for library in libraries),
    ]
    theirs = subprocess.run(command, input=lowered, capture_output=True, text=True, check=True).stdout
    status, ours, _ = outcome(text)
    assert (status, re.sub(r"0x\w+", "", ours)) == (0, re.sub(r"0x\w+", "", theirs))


def test_asynchronous_copies_of_a_strided_view(outcome):
    view = "memref<4xi32, strided<[2], offset: 1>>"
    body = f"""%seven = arith.constant 7 : i32
        %start = gpu.wait async
        %x, %made = gpu.alloc async [%start] (%c4) : memref<?xi32>
        {FILL}
        %host = memref.alloca() : memref<8xi32>
        %set = gpu.memset async [%made] %host, %seven : memref<8xi32>, i32
        %odd = memref.subview %host[1][4][2] : memref<8xi32> to {view}
        %done = scf.for %n = %c0 to %c2 step %c1 iter_args(%before = %set) -> !gpu.async.token {{
          %copied = gpu.memcpy async [%before] %odd, %x : {view}, memref<?xi32>
          scf.yield %copied : !gpu.async.token
        }}
        gpu.wait [%done]
        %all = vector.load %host[%c0] : memref<8xi32>, vector<8xi32>
        vector.print %all : vector<8xi32>"""
    assert outcome(program(body)) == (0, "( 7, 0, 7, 1, 7, 4, 7, 9 )\n", "")


@pytest.mark.parametrize("flags", [(), ("--bare-pointers",), ("--fast", "--no-cache")])
def test_a_kernel_gets_each_kind_of_argument(outcome, flags):
    kernel = """gpu.module @kernels {
      gpu.func @k(%x: memref<3xf32>, %flag: i1, %v: vector<3xf32>, %h: f16) kernel {
        %t = gpu.thread_id x
        %own = vector.extract %v[%t] : f32 from vector<3xf32>
        %wide = arith.extf %h : f16 to f32
        %sum = arith.addf %own, %wide : f32
        %r = arith.select %flag, %sum, %own : f32
        memref.store %r, %x[%t] : memref<3xf32>
        gpu.return
      }
    }"""
    body = """%x = gpu.alloc host_shared () : memref<3xf32>
        %flag = arith.constant true
        %v = arith.constant dense<[1.0, 2.0, 4.0]> : vector<3xf32>
        %h = arith.constant 0.5 : f16
        gpu.launch_func @kernels::@k blocks in (%c1, %c1, %c1) threads in (%c3, %c1, %c1)
          args(%x : memref<3xf32>, %flag : i1, %v : vector<3xf32>, %h : f16)
        %all = vector.load %x[%c0] : memref<3xf32>, vector<3xf32>
        vector.print %all : vector<3xf32>"""
    text = f"module attributes {{gpu.container_module}} {{{program(body, kernel)}}}"
    assert outcome(text, *flags) == (0, "( 1.5, 2.5, 4.5 )\n", "")


def test_many_arrays_come_and_go(outcome):
    leaf = """func.func @leaf(%n: index) -> index {
      %slot = memref.alloca() : memref<index>
      memref.store %n, %slot[] : memref<index>
      %back = memref.load %slot[] : memref<index>
      return %back : index
    }"""
    text = f"""{leaf}
    func.func @main() -> index {{
      {CONSTANTS}
      %many = arith.constant 2000 : index
      %total = scf.for %n = %c0 to %many step %c1 iter_args(%sum = %c0) -> index {{
        %same = func.call @leaf(%n) : (index) -> index
        %next = arith.addi %sum, %same : index
        scf.yield %next : index
      }}
      return %total : index
    }}"""
    assert outcome(text) == (0, f"{sum(range(2000))}\n", "")


HEAP, DEVICE = "%x = memref.alloc(%c4) : memref<?xi32>", "%x = gpu.alloc(%c4) : memref<?xi32>"
FREE = "memref.dealloc %x : memref<?xi32>"
SMALL = HEAP.replace("%c4", "%c3")
COPY = "%y = memref.alloc(%c4) : memref<?xi32>\ngpu.memcpy %y, %x : memref<?xi32>, memref<?xi32>"
WIDENED = "%x = memref.reinterpret_cast %z to offset: [0], sizes: [%c4], strides: [1] : memref<?xi32> to memref<?xi32>"


def test_the_mended_program_runs(outcome):
    assert outcome(program("\n".join([HEAP, REGISTER, FILL, COPY, PRINT_LAST, FREE]))) == (0, "9\n", "")


@pytest.mark.parametrize(
    ("lines", "message", "at"),
    [
        ([SMALL, PRINT_LAST], r"index \[3\] is outside", "memref.load"),
        ([SMALL.replace("%x", "%z"), WIDENED, PRINT_LAST], "out-of-bounds load .* index 3", "memref.load"),
        ([SMALL.replace("%x", "%z"), WIDENED, COPY], "is out of bounds", "gpu.memcpy"),
        ([HEAP, FREE, PRINT_LAST], "the array from line 12 was freed at line 13", "memref.load"),
        ([HEAP, FREE, FREE], "was freed at line 13", "memref.dealloc"),
        ([DEVICE, FREE], "comes from gpu.alloc", "memref.dealloc"),
        ([DEVICE, PRINT_LAST], "is in the GPU's memory", "memref.load"),
        ([HEAP, FILL], "(?s)GPU cannot reach.*gpu.host_register", "gpu.launch"),
        ([SMALL, REGISTER, FILL], "(?s)is outside.*launched here", "memref.store"),
        ([SMALL, COPY], r"copies the sizes \[3\] to the sizes \[4\]", "gpu.memcpy"),
        (["%n = arith.constant -1 : index", HEAP.replace("%c4", "%n")], r"sizes \[-1\]", "memref.alloc"),
        (
            [f"%n = arith.constant {2**60} : index", HEAP.replace("%c4", "%n")],
            "cannot allocate",
            "memref.alloc",
        ),
        (["%no = arith.constant false", 'cf.assert %no, "not so"'], "(?s)not so.*in host code", "cf.assert"),
        (["call @printMemrefF33() : () -> ()"], "did you mean printMemrefF32", "call"),
        (["call @printI64() : () -> ()"], "not the library's type", "@printI64"),
        (["cf.br ^again", "^again:", "cf.br ^again", "^never:"], "timeout", ""),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_mistake_is_reported_at_its_line(outcome, lines, message, at):
    before = "func.func private @printMemrefF33() func.func private @printI64()"
    status, _, error = outcome(program("\n".join(lines), before), "--timeout", "0.2" if not at else "60")
    assert status == 1 and re.search(message, error) and at in error.splitlines()[1], error


def test_the_example(outcome):
    status, text, _ = outcome((ROOT / "examples" / "squares.mlir").read_text())
    assert (status, text.splitlines()[1]) == (0, "[0,  1,  4,  9,  16,  25,  36,  49]")


def test_a_file_without_main_needs_a_grid(outcome):
    status, _, error = outcome("func.func @other() { return }")
    assert status == 1 and "no func.func @main" in error and "--grid" in error
