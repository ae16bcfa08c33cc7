import multiprocessing
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import pytest
from support import optional
from support.harness import kernel_text
from support.samples.small import scaling_text

import lanewise as lw


def check_sweep(tmp_path, **options):
    """Files, modules and failures of every kind, each of which must end up in its own place."""
    (tmp_path / "good.mlir").write_text(scaling_text(2))
    (tmp_path / "bad.mlir").write_text(kernel_text("", "arith.nonsense"))
    module = lw.parse(scaling_text(3))
    undefined = kernel_text("", "func.call @f() : () -> ()", top="func.func private @f()")

    @lw.kernel(block=64)
    def local_kernel(x: lw.Array[lw.f32]):
        x[lw.thread_id.x] *= 5.0

    variants = [
        tmp_path / "good.mlir",
        tmp_path / "bad.mlir",
        {"source": module, "chip": "gfx1100", "wave": 64},
        {"source": module, "chip": "gfx9999"},
        {"source": module, "waves": 64},
        tmp_path / "missing.mlir",
        lw.parse(undefined, "undefined.mlir"),
        module,
        local_kernel,
    ]
    seen = []
    results = lw.compile_many(
        variants, chip="gfx942", cache=False, progress=lambda *step: seen.append(step), **options
    )
    assert seen == [(done, 9) for done in range(10)]
    assert results[0].hsaco == lw.compile(variants[0], chip="gfx942", cache=False).hsaco
    assert results[2].hsaco == lw.compile(**variants[2], cache=False).hsaco
    assert "0x40400000" in results[7].asm
    assert results[8].hsaco == lw.compile(local_kernel, chip="gfx942", cache=False).hsaco
    causes = {
        1: "bad.mlir:4:1: error",
        3: "unknown chip",
        4: "waves",
        5: "cannot read",
        6: "undefined.mlir:4:1: error",
    }
    for position, cause in causes.items():
        assert isinstance(results[position], lw.Error)
        assert cause in str(results[position])


def test_on_this_machines_cores(tmp_path):
    check_sweep(tmp_path)


def test_on_a_process_pool(tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        check_sweep(tmp_path, executor=pool)


def test_on_a_local_dask_cluster(tmp_path):
    distributed = optional("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        check_sweep(tmp_path, executor=client.get_executor())


def test_a_variant_that_the_executor_loses_does_not_take_the_others():
    class Lossy(Executor):
        def submit(self, function, job):
            future = Future()
            if job["chip"] == "gfx90a":
                future.set_exception(ConnectionError("machine gone"))
            else:
                future.set_result(function(job))
            return future

    variants = [{"chip": "gfx90a"}, {"chip": "gfx942"}]
    lost, kept = lw.compile_many(variants, source=lw.parse(scaling_text(2)), cache=False, executor=Lossy())
    assert "machine gone" in str(lost)
    assert kept.chip == "gfx942"


def test_the_bar_is_drawn_on_request_and_not_into_a_pipe(capsys):
    for progress, drawn in [(None, False), (True, True)]:
        lw.compile_many([lw.parse(scaling_text(2))] * 2, chip="gfx942", cache=False, progress=progress)
        assert ("2/2" in capsys.readouterr().err) == drawn


def test_one_file_name_is_no_list():
    assert lw.compile_many([], chip="gfx942") == []
    with pytest.raises(lw.Error, match="a list of variants"):
        lw.compile_many("k.mlir", chip="gfx942")
