"""Code that is written for a GPU, inside `lanewise.triton.device`."""

import io
import multiprocessing
import threading

import pytest
from support import optional

import lanewise as lw

triton, torch = optional("triton"), optional("torch")

import triton.language as tl  # noqa: E402

from lanewise.triton import device, simulate  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")


@pytest.fixture
def gpu():
    with device("gfx942") as tally:
        yield tally


@triton.jit
def increment(x, n, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


def incremented(x):
    assert x.is_cuda and x.device == torch.device("cuda:0")
    y = torch.empty(x.shape, device="cuda").copy_(x)
    increment[(triton.cdiv(len(y), 64),)](y, len(y), 64)
    return y


def test_a_launch_gives_tritons_compiled_kernel(gpu):
    x = torch.arange(100.0, device="cuda")
    kernel = increment[(2,)](x, 100)
    assert isinstance(kernel, triton.compiler.CompiledKernel)
    assert (
        ".amdgcn_target" in kernel.asm["amdgcn"]
        and f".vgpr_count:     {kernel.n_regs}" in kernel.asm["amdgcn"]
    )
    kernel[(1, 1, 1)](x, 100, 64)
    kernel[(1, 1, 1)](x[64:].data_ptr(), 36, 64)
    assert x.tolist() == list(range(2, 102)) and gpu.launches == 3


def test_each_chip_gets_its_own_kernel():
    @triton.jit
    def is_cdna3(out):
        tl.store(out, tl.target_info.is_hip_cdna3())

    def launch():
        is_cdna3[(1,)](out := torch.zeros(1, dtype=torch.int32, device="cuda"))
        return out.item(), torch.cuda.get_device_properties(0).gcnArchName

    with device("gfx942") as outer:
        assert launch() == (1, "gfx942")
        with device("gfx1201") as inner:
            assert launch() == (0, "gfx1201")
        assert launch() == (1, "gfx942")
    assert (outer.launches, inner.launches) == (3, 1)


def test_leaving_restores_torch_even_after_an_error():
    def state():
        owners = torch, torch.cuda, torch.version, torch.autograd, torch.accelerator, threading.Thread
        return [{k: v for k, v in vars(owner).items() if not isinstance(v, type(torch))} for owner in owners]

    with device("gfx942"):
        pass
    before = state()
    with pytest.raises(KeyError), device("gfx942"):
        from torch.cuda import is_available

        torch.set_default_device("cuda")
        x = incremented(torch.ones(3))
        raise KeyError
    assert not is_available() and x.device.type == torch.ones(1).device.type == "cpu"
    torch.set_default_device(None)
    assert [new.keys() - old.keys() - {"_GLOBAL_DEVICE_CONTEXT"} for old, new in zip(before, state())] == [
        set()
    ] * 6
    assert all(new[name] is value for old, new in zip(before, state()) for name, value in old.items())
    with pytest.raises(RuntimeError, match="0 active drivers"):
        increment[(1,)](x, 3)


def test_exceptions_are_tritons(gpu):
    x = torch.zeros(8, device="cuda")
    with pytest.raises(triton.CompilationError, match="power of 2"):
        increment[(1,)](x, 8, 100)
    with pytest.raises(triton.OutOfResources, match="threads"):
        increment[(1,)](x, 8, num_warps=32)
    with pytest.raises(ValueError, match="cpu tensor"):
        increment[(1,)](x.cpu() * 2, 8)
    increment[(1,)](pinned := torch.zeros(8, pin_memory=True), 8)
    assert pinned.tolist() == [1] * 8 and not pinned.is_cuda


def test_bad_options_are_refused_before_any_launch():
    for chip, options, message in [
        ("gfx9", {}, "gfx9"),
        ("gfx942", {"ignore": {"lds_race"}}, "did you mean lds-race"),
        ("gfx942", {"timeout": 0}, "positive"),
        ("gfx942", {"machinecode": 1}, "did you mean machine_code"),
    ]:
        with pytest.raises(lw.Error, match=message), device(chip, **options):
            pass
    assert not torch.cuda.is_available()


def test_moving_copies_exactly_when_it_would_on_a_gpu():
    earlier = torch.arange(4.0)
    with device("gfx942"):
        for host in (earlier, torch.arange(4.0), torch.from_numpy(earlier.numpy())):
            moves = (
                host.cuda(),
                host.to("cuda"),
                host.to(0),
                host.to(device="cuda:0"),
                host.type_as(host.cuda()),
            )
            for moved in (*moves, torch.as_tensor(host, device="cuda"), host.type("torch.cuda.FloatTensor")):
                assert moved.is_cuda and moved[1:].is_cuda and (moved * 2).get_device() == 0
                assert moved.to("cuda") is moved.cuda() is moved and host.cpu() is host
                back = moved.cpu()
                moved += 1
                torch.testing.assert_close(back, host)
        assert earlier.tolist() == [0, 1, 2, 3]
        with pytest.raises(RuntimeError, match="invalid device ordinal"):
            torch.zeros(1, device="cuda:1")


def test_the_usual_calls(gpu):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.device(0), torch.cuda.stream(torch.cuda.Stream()), torch.device("cuda"):
        start.record()
        x = incremented(torch.randn(5, generator=torch.Generator("cuda").manual_seed(3)))
        end.record()
    torch.cuda.synchronize()
    torch.cuda.manual_seed(3)
    torch.testing.assert_close(x, torch.randn(5, device="cuda") + 1)
    assert start.elapsed_time(end) > 0 and isinstance(torch.default_generator, torch.Generator)
    assert (
        torch.version.hip and torch.cuda.get_device_capability() == (9, 4) and torch.cuda.device_count() == 1
    )
    assert triton.testing.do_bench(lambda: incremented(x), warmup=1, rep=1) > 0
    torch.save([x, x.cpu()], file := io.BytesIO())
    assert [t.is_cuda for t in torch.load(io.BytesIO(file.getvalue()))] == [True, False]
    half = x.half()[None]
    torch.testing.assert_close(torch.mm(half.T, half, out_dtype=torch.float32), half.float().T @ half.float())
    with pytest.raises(lw.Error, match="graph"):
        torch.cuda.CUDAGraph()


@pytest.mark.slow
def test_the_profiler_sees_the_hosts_work(gpu, capfd):
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.accelerator.device_index(0), torch.profiler.profile(activities=activities) as profile:
        incremented(torch.ones(3, device="cuda"))
    assert "aten::ones" in [event.name for event in profile.events()]
    assert "Failed to record" not in capfd.readouterr().err


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_backward_passes_threads_and_custom_operators_have_the_device(gpu):
    class Shifted(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: incremented(x))

    x, results = torch.arange(3.0, device="cuda", requires_grad=True), []
    (Shifted.apply(x) ** 2).sum().backward()
    assert x.grad.tolist() == [3, 5, 7] and x.grad.is_cuda
    (thread := threading.Thread(target=lambda: results.append(incremented(x.grad)))).start()
    thread.join()
    library = torch.library.Library("lanewise_test", "DEF")
    library.define("shift(Tensor x) -> Tensor")
    library.impl("shift", incremented, "CUDA")
    assert results[0].tolist() == torch.ops.lanewise_test.shift(x.grad).tolist() == [4, 6, 8]
    library.impl("shift", torch.neg, "CPU")
    assert [torch.ops.lanewise_test.shift(t)[0] for t in (x.grad, x.grad.cpu())] == [4, -3]


def test_autocast_leaves_products_with_their_own_result_alone(gpu):
    a, total = torch.randn(8, 8, device="cuda").bfloat16(), torch.randn(8, 8, device="cuda")
    product = a.double() @ a.double()
    expected = (total + product).float()
    with torch.autocast("cuda"):
        torch.testing.assert_close(torch.mm(a, a, torch.float32), product.float())
        assert torch.addmm(total, a, a, out_dtype=torch.float32, out=total) is total
    torch.testing.assert_close(total, expected)


def test_autocast(gpu):
    class Doubled(torch.autograd.Function):
        forward = staticmethod(
            torch.amp.custom_fwd(lambda _, x: 2 * x, device_type="cuda", cast_inputs=torch.float32)
        )

    layer, x = torch.nn.Linear(4, 4).cuda(), torch.randn(2, 4, device="cuda")
    for options, dtype in [({}, torch.float16), ({"dtype": torch.bfloat16}, torch.bfloat16)]:
        with torch.autocast("cuda", **options):
            y = layer(x)
            assert (y.dtype, y.relu().dtype) == (dtype, dtype)
            assert {y.softmax(0).dtype, (y**2).dtype, Doubled.apply(y).dtype} == {torch.float32}
    assert layer(x).dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


@triton.jit
def follow(tables, out):
    table = tl.load(tables + tl.program_id(0)).to(tl.pointer_type(tl.int64))
    row = tl.load(table).to(tl.pointer_type(tl.int32))
    tl.store(out + tl.program_id(0), tl.load(row + 1))


def test_tables_of_addresses_need_no_pointees():
    def arguments(**where):
        rows = torch.arange(12, dtype=torch.int32, **where).view(3, 4)
        inner = [torch.tensor([rows[n].data_ptr()], **where) for n in (2, 0)]
        return (
            torch.tensor([t.data_ptr() for t in inner], **where),
            torch.zeros(2, **where).int(),
            [rows, inner],
        )

    table, out, alive = arguments()
    simulate(follow, table, out, chip="gfx942", grid=2)
    assert out.tolist() == [9, 1]
    with device("gfx942"):
        table, out, alive = arguments(device="cuda")
        follow[(2,)](table, out)
        assert out.tolist() == [9, 1]
        alive[1][0] += 12
        with pytest.raises(lw.KernelFault, match="out-of-bounds"):
            follow[(2,)](table, out)


def tuned(*blocks, **options):
    @triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], key=[], **options)
    @triton.jit
    def bump(x, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK > 16)
        tl.atomic_add(x + tl.arange(0, BLOCK), 1)

    return bump


def test_the_first_configuration_that_fits_runs_once(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    bump, x = tuned(16, 32, 128, cache_results=True), torch.zeros(64, device="cuda")
    bump[(1,)](x)
    assert (x.sum(), bump.best_config.kwargs, gpu.launches) == (32, {"BLOCK": 32}, 1)
    assert not vars(bump)["cache"] and not list(
        tmp_path.rglob("*.autotune.json")
    )  # A real GPU would trust them.


def test_every_configuration_can_be_checked():
    with device("gfx942", every_config=True) as tally:
        tuned(16, 32, 64)[(1,)](x := torch.zeros(64, device="cuda"))
        assert (x.sum(), tally.launches) == (32, 3)
        with pytest.raises(lw.KernelFault, match="the autotuner was trying BLOCK: 128"):
            tuned(32, 128)[(1,)](x)


def test_a_copy_of_a_kernel_has_its_own_locations(gpu, tmp_path):
    import runpy

    for name in ("one.py", "two.py"):
        (file := tmp_path / name).write_text(
            "import triton.language as tl\ndef wild(x):\n    tl.store(x + 9, 0)\n"
        )
        with pytest.raises(lw.KernelFault, match=f"{name}:3:"):
            triton.jit(runpy.run_path(str(file))["wild"])[(1,)](torch.zeros(4, device="cuda"))


@pytest.mark.slow
def test_a_spawned_process_inherits_the_device(gpu):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(eval, ["__import__('torch').cuda.get_device_name()"]) == "AMD Instinct MI300X"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_torch_compile_runs_inductors_kernels_and_the_users(tmp_path, monkeypatch):
    def model(x):
        y = incremented(layer(x).float().flatten().detach()).view(-1, 16)
        return (layer(x).sin() + y + torch.arange(16, device=x.device)).softmax(-1)

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    compiled = torch.compile(model, fullgraph=True)
    for chip in ("gfx942", "gfx1100"):
        with device(chip) as tally:
            layer, x = torch.nn.Linear(8, 16).cuda(), torch.randn(5, 8, device="cuda", requires_grad=True)
            results = [
                (y := function(x), *torch.autograd.grad(y[:, -1].sum(), x)) for function in (compiled, model)
            ]
            torch.testing.assert_close(*results)
            assert tally.launches >= 4
            constant = torch.compile(lambda: torch.arange(5, device="cuda") * 3, mode="reduce-overhead")
            assert constant().tolist() == [0, 3, 6, 9, 12]
        assert any(f"cc='{chip}'" in file.read_text() for file in tmp_path.rglob("*.py"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_torch_compile_takes_reflected_operators_autocast_and_a_devices_number(gpu, tmp_path, monkeypatch):
    def model(x):
        with torch.autocast("cuda"):
            widened = 3 / x.half()
        return widened, 2 / x.to(0)

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    x = torch.arange(1.0, 9.0, device="cuda")
    torch.testing.assert_close(torch.compile(model, fullgraph=True)(x), (3 / x, 2 / x))
    assert gpu.launches


def test_a_product_of_16_bit_floats_keeps_what_cancellation_leaves(gpu):
    terms = torch.tensor([[2.0**30, 3.0, -(2.0**30)]], device="cuda").bfloat16()
    assert (terms @ torch.ones_like(terms).T).item() == 3


def test_references_in_16_bits_round_once_as_on_a_gpu(gpu):
    x = torch.randn(64, 2, device="cuda").bfloat16()
    gradients = []
    for leaf in (x.clone().requires_grad_(), x.double().requires_grad_()):
        torch.nn.functional.layer_norm(leaf, (2,), eps=0.01)[:, 0].sum().backward()
        gradients.append(leaf.grad)
    torch.testing.assert_close(gradients[0], gradients[1].bfloat16(), rtol=2**-7, atol=1e-5)


@triton.jit
def note_address(x, table):
    tl.store(x + tl.arange(0, 4), 7)
    tl.store(table, x.to(tl.int64))


@triton.jit
def follow_pointer(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.int32))))


@pytest.mark.parametrize("machine_code", [False, True])
def test_an_address_that_a_kernel_stores_serves_the_next(machine_code):
    with device("gfx942", machine_code=machine_code):
        x, out = (torch.zeros(size, dtype=torch.int32, device="cuda") for size in (8, 1))
        note_address[(1,)](x[4:], table := torch.zeros(1, dtype=torch.int64, device="cuda"))
        follow_pointer[(1,)](table, out)
        assert (table.item(), out.item()) == (x[4:].data_ptr(), 7)
        with pytest.raises(lw.KernelFault, match=r"argument 0 \('x'\)"):
            note_address[(1,)](x[5:], table)


def test_checkpoints_and_a_scaled_optimiser_step(gpu):
    from torch.utils.checkpoint import checkpoint

    layer, x = torch.nn.Linear(4, 1, bias=False).cuda(), torch.arange(4.0, device="cuda")
    before, scaler = layer.weight.detach().clone(), torch.amp.GradScaler("cuda", init_scale=4)
    with torch.autocast("cuda"):
        loss = checkpoint(layer, x, use_reentrant=False).sum()
    scaler.scale(loss).backward()
    scaler.step(torch.optim.SGD(layer.parameters(), lr=1))
    torch.testing.assert_close(layer.weight, before - x)
