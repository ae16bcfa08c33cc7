import csv
import multiprocessing
import os
import pickle
import re
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from support import optional, shared
from support.harness import kernel_text
from support.processes import run_script
from support.samples.small import math_text, scaling_text

import lanewise as lw
from lanewise import cache, worker
from lanewise.codegen import device_libraries
from lanewise.hardware.chips import CHIPS
from lanewise.ir.attributes import constant
from lanewise.machine_code import elf

PRINTF = kernel_text("%n: i32", 'gpu.printf "n is %d\\n", %n : i32')


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def no_libraries(monkeypatch):
    monkeypatch.setattr(device_libraries, "folders", lambda: ())


def build(text, chip="gfx942", **options):
    return lw.compile(lw.parse(text, "k.mlir"), chip=chip, **options)


def undefined_symbols(binary):
    return [one.name for one in elf.ElfFile(binary.hsaco).symbols()[1:] if one.section == elf.UNDEFINED]


@pytest.mark.parametrize("chip", CHIPS.values(), ids=str)
def test_every_chip_and_wave_size(chip, no_libraries):
    for wave in chip.waves:
        binary = build(scaling_text(3), chip.name, wave=wave)
        assert elf.ElfFile(binary.hsaco).header.flags & 0xFF == chip.elf_machine
        assert (binary.chip, binary.wave, binary.kernels["k"].wave) == (chip.name, wave, wave)
        assert undefined_symbols(binary) == []


def test_the_views_of_a_binary_agree():
    lds = "memref<100xf32, #gpu.address_space<workgroup>>"
    body = f"""%i = gpu.thread_id x
        %tile = memref.alloc() : {lds}
        memref.store %a, %tile[%i] : {lds}
        gpu.barrier
        %v = memref.load %tile[%j] : {lds}
        memref.store %v, %x[%i] : memref<?xf32>"""
    text = kernel_text(
        "%a: f32, %j: index, %x: memref<?xf32>", body, "known_block_size = array<i32: 96, 1, 1>"
    )
    binary = pickle.loads(pickle.dumps(build(text)))
    kernel = binary.kernels["k"]
    assert (kernel.lds_bytes, kernel.spills, kernel.agprs, kernel.max_threads) == (400, 0, 0, 96)
    assert f"; NumVgprs: {kernel.vgprs}\n" in binary.asm
    assert f"; TotalNumSgprs: {kernel.sgprs}\n" in binary.asm
    assert re.search(r"define .*amdgpu_kernel void @k\(", binary.llvm_ir)


def test_spills_are_counted():
    wide = "vector<256xf32>"
    body = f"""%i = gpu.thread_id x
        %v = vector.load %x[%i] : memref<?xf32>, {wide}
        gpu.barrier
        vector.store %v, %y[%i] : memref<?xf32>, {wide}"""
    parameters = "%x: memref<?xf32>, %y: memref<?xf32>"
    kernels = [
        build(kernel_text(parameters, body, f"known_block_size = array<i32: {threads}, 1, 1>")).kernels["k"]
        for threads in (1024, 64)
    ]
    assert [(kernel.spills > 0, kernel.scratch_bytes > 0) for kernel in kernels] == [
        (True, True),
        (False, False),
    ]


@pytest.mark.parametrize(
    ("op", "axis", "field"),
    [
        (op, axis, field)
        for op, field in [("block_dim", "group_size"), ("grid_dim", "block_count")]
        for axis in "xyz"
    ],
)
def test_sizes_are_read_from_where_the_metadata_has_the_loader_put_them(op, axis, field, no_libraries):
    body = f"%n = gpu.{op} {axis}\nmemref.store %n, %out[] : memref<index>"
    binary = build(kernel_text("%out: memref<index>", body))
    hidden = [row for row in binary.metadata["amdhsa.kernels"][0][".args"] if "hidden" in row[".value_kind"]]
    (row,) = [row for row in hidden if row[".value_kind"] == f"hidden_{field}_{axis}"]
    offset = re.search(r"getelementptr .* i8, ptr addrspace\(4\) %\S+, i\d+ (\d+)", binary.llvm_ir)
    assert hidden[0][".offset"] + int(offset[1] if offset else 0) == row[".offset"]
    assert f"load i{8 * row['.size']}, ptr addrspace(4)" in binary.llvm_ir


@pytest.mark.parametrize(
    ("chip", "wave"), [("gfx908", 64), ("gfx1100", 32), ("gfx1201", 64), ("gfx1250", 32)]
)
def test_math_and_printf_are_linked_in(chip, wave):
    optional("triton")
    for text in (math_text("tanh"), math_text("exp", "f64"), math_text("sin", "f16"), PRINTF):
        binary = build(text, chip, wave=wave)
        assert undefined_symbols(binary) == []
        assert [
            one.name for one in elf.ElfFile(binary.hsaco).symbols() if one.name.startswith(b"__oclc")
        ] == []


def test_our_own_id_and_size_functions_give_the_right_numbers(tmp_path, no_libraries):
    names = ["local_id", "group_id", "global_id", "local_size", "num_groups", "global_size"]
    lines = [f"declare i64 @__ockl_get_{name}(i32)" for name in names]
    lines.append("define amdgpu_kernel void @k(ptr addrspace(1) %out) {")
    calls = [(name, axis) for name in names for axis in range(3)]
    lines += [f"%{name}{axis} = call i64 @__ockl_get_{name}(i32 {axis})" for name, axis in calls]
    for number, (name, axis) in enumerate(calls):
        indices = f"i64 %global_id0, i64 %global_id1, i64 %global_id2, i64 {number}"
        lines.append(f"%at{number} = getelementptr [9 x [10 x [18 x i64]]], ptr addrspace(1) %out, {indices}")
        lines.append(f"store i64 %{name}{axis}, ptr addrspace(1) %at{number}")
    (tmp_path / "calls.ll").write_text("\n".join([*lines, "ret void }"]))
    (tmp_path / "linked.ll").write_text(lw.compile(tmp_path / "calls.ll", chip="gfx942").llvm_ir)

    out, grid, block = np.zeros((8, 9, 10, 18), np.int64), (2, 3, 5), (4, 3, 2)
    lw.simulate(tmp_path / "linked.ll", out, chip="gfx942", grid=grid, block=block)
    ids = np.moveaxis(np.indices((8, 9, 10)), 0, -1)
    expected = np.broadcast_arrays(ids % block, ids // block, ids, block, grid, (8, 9, 10))
    assert np.array_equal(out, np.concatenate(expected, axis=-1))


def test_without_the_libraries_the_error_names_the_op_and_the_command(no_libraries):
    assert "v_exp_f32" in build(math_text("exp")).asm
    for text, start in [
        (math_text("tanh"), r"6:14: error: 'math.tanh'"),
        (PRINTF, r"4:1: error: 'gpu.printf'"),
    ]:
        with pytest.raises(lw.CompileError, match=rf"(?s)^k.mlir:{start}.*help: .*pip install"):
            build(text)


def test_unreadable_bitcode_is_passed_over_and_explained(tmp_path, monkeypatch):
    optional("triton")
    good, folder = device_libraries.folders()[-1], tmp_path / "rocm/amdgcn/bitcode"
    folder.mkdir(parents=True)
    (folder / "ocml.bc").write_bytes(b"BC\xc0\xde" + bytes(range(60)))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    assert device_libraries.folders()[0] == str(folder)
    assert undefined_symbols(build(math_text("tanh"))) == []

    monkeypatch.setattr(device_libraries, "folders", lambda: (str(folder),))
    with pytest.raises(lw.CompileError, match="ocml.bc cannot be read"):
        build(math_text("tanh"))
    shutil.copy(f"{good}/ocml.bc", folder)
    assert undefined_symbols(build(math_text("tanh"))) == []
    (folder / "ocml.bc").write_bytes(b"spoilt after it was cached")
    with pytest.raises(lw.CompileError, match="ocml.bc cannot be read"):
        build(math_text("tanh"))


def test_a_call_of_an_undefined_function_is_refused_at_the_call():
    call = "func.call @helper() : () -> ()"
    assert build(kernel_text("", call, top="func.func @helper() { return }")).hsaco
    assert build(kernel_text("", top="func.func private @helper()")).hsaco
    with pytest.raises(lw.CompileError, match="^k.mlir:4:1: error: .*helper"):
        build(kernel_text("", call, top="func.func private @helper()"))


def test_an_llvm_abort_is_an_error_and_the_next_compile_works():
    binary = build(scaling_text(2))
    job = binary._job._replace(
        llvm_ir='define amdgpu_kernel void @k() { call void asm sideeffect "s_nop 0", ""()\nret void }'
    )
    with pytest.raises(lw.CompileError, match="LLVM could not compile this: .*[Ii]nline asm"):
        job.run("hsaco")
    assert build(scaling_text(2), cache=False).hsaco == binary.hsaco


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.mlir", "^missing.mlir: error: cannot read"),
        (scaling_text(2), "lw.parse"),
        (len, "@lw.kernel"),
        (3, "int"),
        ("kernel.py", "not Python"),
    ],
    ids=["missing", "text", "function", "number", "python"],
)
def test_what_is_no_program(source, cause):
    with pytest.raises(lw.CompileError, match=cause):
        lw.compile(source, chip="gfx942")


def test_a_python_kernel_is_compiled_again_when_a_captured_value_changes():
    factor = 3.0

    @lw.kernel(block=64)
    def scale(x: lw.Array[lw.f32]):
        x[lw.thread_id.x] *= factor

    assert "0x40400000" in lw.compile(scale, chip="gfx942").asm
    factor = 5.0
    assert "0x40a00000" in lw.compile(scale, chip="gfx942").asm


def test_a_module_needs_a_kernel():
    assert build(kernel_text("")).kernels.keys() == {"k"}
    with pytest.raises(lw.CompileError, match="^k.mlir:1:1: error: there is no kernel"):
        build(kernel_text("").replace(" kernel ", " "))


def test_untidy_files_give_the_same_code(tmp_path):
    clean = scaling_text(2)
    untidy = "\ufeff// größe ✓\r\n" + clean.replace("\n", "\r\n").replace("    ", "\t").rstrip()
    (tmp_path / "a b.mlir").write_bytes(untidy.encode())
    assert lw.compile(tmp_path / "a b.mlir", chip="gfx942").hsaco == build(clean).hsaco


def test_the_cache_tells_apart_all_that_changes_the_code(tmp_path):
    path = tmp_path / "k.mlir"
    path.write_text(scaling_text(2).replace("?", "64"))
    variants = [{}, {"chip": "gfx1101"}, {"wave": 64}, {"bare_pointers": True}, {"saturate_fp8": True}]
    for _ in range(2):
        codes = [lw.compile(path, **{"chip": "gfx1100"} | options).hsaco for options in variants]
        assert (cache.usage()[0], len(set(codes))) == (5, 4)
    before = path.stat()
    path.write_text(path.read_text().replace("2.0", "3.0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert lw.compile(path, chip="gfx1100").hsaco not in codes


def test_a_module_is_left_as_it_was_and_changes_to_it_are_seen():
    module = lw.parse(scaling_text(2))
    text, first = str(module), lw.compile(module, chip="gfx942")
    assert str(module) == text
    (op,) = [op for op in module.walk() if op.name == "arith.constant"]
    op.attrs["value"] = constant(3, op.results[0].type)
    assert lw.compile(module, chip="gfx942").hsaco == build(scaling_text(3)).hsaco != first.hsaco


def test_a_cache_hit_loads_neither_the_front_end_nor_llvm(tmp_path):
    (tmp_path / "k.mlir").write_text(scaling_text(2))
    script = """
        import sys, lanewise as lw
        from lanewise import worker
        lw.compile(sys.argv[1], chip="gfx942", cache=sys.argv[2] == "on").asm
        assert not {"numpy", "llvmlite", "rich", "inspect", "logging"} & sys.modules.keys()
        print("lanewise.ir.parser" in sys.modules, len(worker.process_ids()))
    """
    runs = [run_script(script, tmp_path / "k.mlir", use) for use in ("off", "on", "on", "off")]
    assert runs == ["True 1\n", "True 1\n", "False 0\n", "True 1\n"]


def scaled_code(factor):
    return build(scaling_text(factor), cache=False).hsaco


def test_threads_forks_and_a_killed_worker():
    expected = [scaled_code(factor) for factor in range(2, 10)]
    assert len(set(expected)) == 8
    for pid in worker.process_ids():
        os.kill(pid, signal.SIGKILL)
    with (
        ThreadPoolExecutor(4) as threads,
        ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as forks,
    ):
        for results in [
            threads.map(scaled_code, range(2, 10)),
            forks.map(scaled_code, range(2, 10), timeout=60),
        ]:
            assert list(results) == expected


def test_the_outside_kernels_compile_with_their_lds():
    folder = shared("conformance/kernels")
    with open(folder / "SOURCES.tsv", newline="") as table:
        variants = [
            {"source": folder / row["file"], "chip": row["chip"]}
            for row in csv.DictReader(table, delimiter="\t")
        ]
    for variant, binary in zip(variants, lw.compile_many(variants)):
        assert isinstance(binary, lw.Binary), binary
        (kernel,) = binary.kernels.values()
        assert (kernel.lds_bytes > 0) == ("memref.alloc()" in variant["source"].read_text())
