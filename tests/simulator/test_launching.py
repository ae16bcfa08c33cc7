"""Launches: stopping, threads, forks, caches, printing, counting, and the `run` command."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from support import ROOT, optional
from support.harness import fault_of, llvm, mlir, run

import lanewise as lw
from lanewise import worker
from lanewise.cli.main import main
from lanewise.simulator.host import compilation, linking
from lanewise.simulator.host.recent import Recent
from lanewise.simulator.launch import api as launch

ENDLESS = "br label %loop\nloop: br label %loop\nnever:"
STRIDED = "memref<?x?xbf16, strided<[?, ?], offset: ?>>"


def scaler(type="memref<?x?xf32>", element="f32"):
    body = f"""%v = memref.load %a[%g, %t] : {type}
      %w = arith.mulf %v, %factor : {element}
      memref.store %w, %a[%g, %t] : {type}"""
    return mlir(f"%factor: {element}, %a: {type}", body)


def scales(factor=2.0, **options):
    array = np.arange(640, dtype=np.float32).reshape(10, 64)
    run(scaler(), factor, array, grid=10, **options)
    return (array.ravel() == factor * np.arange(640)).all()


def test_a_timeout_stops_an_endless_kernel_at_its_loop():
    fault_of(llvm("", ENDLESS), grid=8, timeout=0.1, match="timeout of 0.1 s", at="br label %loop")


def test_ctrl_c_stops_every_thread():
    interrupted = []

    def interrupt(done, total):
        if not interrupted:
            interrupted.append(time.monotonic())
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        run(llvm("", ENDLESS), grid=8, threads=3, progress=interrupt)
    assert not [thread for thread in threading.enumerate() if "help" in thread.name]


def test_progress_ends_with_every_workgroup():
    seen = []
    run(llvm("", ""), grid=(500, 400), progress=lambda *counts: seen.append(counts))
    assert seen == sorted(seen) and len(seen) > 1 and seen[-1] == (200_000, 200_000)


def test_memory_does_not_grow_with_the_grid():
    def peak(grid):
        tracemalloc.start()
        run(kernel, grid=grid, threads=1)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    kernel = llvm("", "")
    for _ in range(2):  # so that its code is optimised
        run(kernel, grid=10**6)
    assert peak(10**6) < 2 * peak(10)


@pytest.mark.parametrize(
    "option", [{"threads": 0}, {"threads": 1.5}, {"timeout": -1}, {"lds_bytes": -4}, {"kernel": []}]
)
def test_bad_options_are_named(option):
    with pytest.raises(lw.Error, match=f"{next(iter(option))} must be"):
        run(llvm("", ""), **option)


def test_strided_views_change_in_place():
    whole = np.arange(120).reshape(10, 12).astype(ml_dtypes.bfloat16)
    expected = whole.copy()
    expected[::-2, 1::3] *= 2
    run(scaler(STRIDED, "bf16"), 2.0, whole[::-2, 1::3], grid=5, block=4)
    assert (whole == expected).all()


def test_torch_tensors_change_in_place():
    torch = optional("torch")
    tensor = torch.arange(12, dtype=torch.bfloat16).reshape(3, 4)
    run(scaler(STRIDED, "bf16"), 2.0, tensor.T, grid=4, block=3)
    assert tensor.flatten().tolist() == [*range(0, 24, 2)]


def test_launches_from_several_threads_keep_apart():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(scales, map(float, range(16))))


def test_a_forked_child_can_launch_and_compile():
    assert scales()
    if not (child := os.fork()):
        os._exit(0 if scales() and scales(cache=False) else 1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_a_kernel_from_the_disk_cache_needs_no_compiler(monkeypatch):
    assert scales()
    monkeypatch.setattr(launch, "_loaded", Recent(1))
    monkeypatch.setattr(worker, "call", None)
    assert scales(3.0)


def test_an_abort_in_llvm_is_an_error():
    text = "define i32 @f() {\n%x = call i32 @llvm.amdgcn.workitem.id.x()\nret i32 %x\n}"
    (compiling := compilation.Compilation(cached=False)).add(text, optimised=True)
    with pytest.raises(lw.CompileError, match="LLVM could not"):
        compiling.units()


def test_what_has_no_model_is_refused_by_name():
    with pytest.raises(lw.CompileError, match="llvm.amdgcn.s.getpc"):
        run(llvm("", "%pc = call i64 @llvm.amdgcn.s.getpc()", "declare i64 @llvm.amdgcn.s.getpc()"))


def test_a_failed_assertion_names_its_lane():
    kernel = mlir("", '%ok = arith.cmpi ult, %t, %c70 : index\ncf.assert %ok, "too many threads"')
    found = fault_of(kernel, block=128, match="too many threads", at="cf.assert")
    assert (found.wave, found.lane) == (1, 6)
    run(kernel, block=70)


def test_printf_prints_lane_by_lane(capsys):
    body = """%n = arith.index_cast %t : index to i32
      %m = arith.constant -1 : i32
      %negative = arith.muli %n, %m : i32
      %x = arith.sitofp %n : i32 to f32
      %odd = arith.trunci %n : i32 to i1
      scf.if %odd {
        gpu.printf "%ld: %3d %x %.2f 100%%\\n", %g, %negative, %negative, %x : index, i32, i32, f32
      }"""
    run(mlir("", body), grid=2, block=4)
    lines = [f"{g}: {-t:3} {2**32 - t:x} {t}.00 100%" for g in (0, 1) for t in (1, 3)]
    assert capsys.readouterr().out.splitlines() == lines


def test_the_results_are_the_same_without_avx512():
    code = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    tests = [ROOT / "tests/simulator/test_checks.py", ROOT / "tests/instructions/test_matrix_rounding.py"]
    command = [sys.executable, "-c", code, "-q", *tests, "-k", "barrier or followed or (recipe and 16x16x16)"]
    environment = os.environ | {"LANEWISE_HOST_FEATURES": "-avx512f"}
    assert subprocess.run(command, env=environment, capture_output=True).returncode == 0


# Counting


def counted(columns, stride):
    tile = f"memref<64x{columns}xf32, LDS>"
    body = f"""%i = arith.muli %t, %c{stride} : index
      %v = memref.load %a[%i] : memref<?xf32>
      memref.store %v, %tile[%t, %c0] : {tile}"""
    kernel = mlir("%a: memref<?xf32>", body, f"%tile: {tile}")
    return launch.count(kernel, np.zeros(64 * stride, np.float32), chip="gfx942", grid=3, block=64)


def test_a_column_of_lds_conflicts_until_its_rows_are_padded():
    assert [counted(columns, 1)[1][1:5] for columns in (64, 65)] == [
        ("store", 3, 3 * 64, 3 * 2),
        ("store", 3, 6, 6),
    ]


def test_strided_loads_take_more_transactions():
    assert [counted(65, stride)[0][5:] for stride in (1, 4, 64)] == [(6, 6), (24, 6), (192, 6)]


def test_matrix_instructions_are_counted_once_a_wave():
    body = """%a = arith.constant dense<1.0> : vector<4xf16>
      %zero = arith.constant dense<0.0> : vector<4xf32>
      %d = scf.for %i = %c0 to %c5 step %c1 iter_args(%sum = %zero) -> vector<4xf32> {
        %e = amdgpu.mfma 16x16x16 %a * %a + %sum blgp = none : vector<4xf16>, vector<4xf16>, vector<4xf32>
        scf.yield %e : vector<4xf32>
      }
      vector.store %d, %out[%c0] : memref<4xf32>, vector<4xf32>"""
    counts = launch.count(
        mlir("%out: memref<4xf32>", body), np.zeros(4, np.float32), chip="gfx942", grid=3, block=128
    )
    assert [(count.executions, count.is_matrix) for count in counts] == [(30, True), (6, False)]


# The command


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scale.mlir").write_text(str(scaler("memref<?x?xbf16>", "bf16")))
    np.save("a.npy", np.ones((2, 4), ml_dtypes.bfloat16))
    return lambda *words: main(["run", "scale.mlir", "--chip", "gfx942", "--block", "4", *words])


def test_run_writes_changed_arrays_back(command):
    assert command("--grid", "2", "-1.5", "a.npy:bfloat16") == 0
    assert (np.load("a.npy").view(ml_dtypes.bfloat16) == -1.5).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--grid 3 2 a.npy:bfloat16", "index [2, 0] is outside"),
        ("--grid 2 2 missing.npy", "missing.npy: error: cannot read"),
        ("--grid 2 2 scale.mlir", "scale.mlir: error: cannot read"),
        ("--grid 2 2 a.npy:float32", "not a type of 2-byte"),
        ("--grid 2 2", "takes 2 arguments"),
    ],
)
def test_a_failed_run_leaves_its_files_alone(command, capsys, words, message):
    assert command(*words.split()) == 1
    assert message in capsys.readouterr().err
    assert (np.load("a.npy").view(ml_dtypes.bfloat16) == 1).all()


# The host


def test_progress_can_be_a_bar(capsys):
    run(llvm("", ""), grid=7, progress=True)
    assert "7/7" in capsys.readouterr().err


def test_a_grid_too_large_to_count_is_refused():
    with pytest.raises(lw.Error, match="the grid has"):
        run(llvm("", ""), grid=(2**25, 2**31, 2**31))


def test_the_callers_flushing_of_subnormals_neither_matters_nor_changes():
    torch, tiny = optional("torch"), np.arange(64, dtype=np.int32).reshape(1, 64)
    torch.set_flush_denormal(True)
    try:
        run(scaler(), 2.0, tiny.view(np.float32))
        assert not (tiny.view(np.float32) * np.float32(2)).view(np.int32).any()
    finally:
        torch.set_flush_denormal(False)
    assert tiny.ravel().tolist() == [*range(0, 128, 2)]


def test_a_launch_leaves_the_hosts_long_doubles_working():
    assert scales() and np.longdouble(3) / 4 == 0.75


def test_a_launch_compiles_after_the_workers_are_killed():
    assert scales(cache=False)
    for process in worker.process_ids():
        os.kill(process, signal.SIGKILL)
    assert scales(cache=False)


def test_damaged_cache_entries_are_never_run(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        monkeypatch.setattr(launch, "_loaded", Recent(1))
        monkeypatch.setattr(compilation, "_shared", Recent(1))
        assert scales() and (entries := list(tmp_path.glob("*/*")))
        for entry in entries:
            entry.write_bytes(entry.read_bytes()[:100] + bytes(200) + entry.read_bytes()[300:])


def test_any_cache_entry_may_be_evicted(tmp_path, monkeypatch):
    def in_a_new_process():
        monkeypatch.setattr(launch, "_loaded", Recent(1))
        monkeypatch.setattr(compilation, "_shared", Recent(1))
        monkeypatch.setattr(linking, "_engines", Recent(1))
        return scales(fast=True)

    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    assert in_a_new_process() and len(entries := list(tmp_path.glob("*/*"))) > 2
    for entry in entries:
        entry.unlink()
        assert in_a_new_process()


def test_offsets_beyond_4_gib_reach_their_bytes():
    body = """%i = arith.muli %t, %c83886080 : index
      %v = arith.index_cast %t : index to i8
      memref.store %v, %a[%i] : memref<?xi8>"""
    run(mlir("%a: memref<?xi8>", body), array := np.zeros(5 << 30, np.int8), fast=True)
    assert array[::83886080].tolist() == [*range(64)]


def test_a_launch_lets_go_of_its_arrays_at_once():
    kernel = llvm("ptr %x", "%at = getelementptr i32, ptr %x, i32 %t\nstore i32 %t, ptr %at")
    gc.disable()
    try:
        run(kernel, x := np.zeros(64, np.int32))
        is_kept = weakref.ref(x)
        del x
        assert is_kept() is None
    finally:
        gc.enable()
