"""Triton's kernels in the simulator, with all checks on, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from support import optional
from support.arrays import normal

import lanewise as lw

triton = optional("triton")

import triton.language as tl  # noqa: E402
from support.samples import triton as kernels  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

from lanewise.triton import simulate  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
on_each_chip = pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1100"])


def line_of(function, text):
    return function.starting_line_number + next(n for n, line in enumerate(function.raw_src) if text in line)


@on_each_chip
def test_vector_add(chip):
    x, y, out = normal(0, 3001), normal(1, 3001), np.zeros(3001, np.float32)
    simulate(kernels.vector_add, x, y, out, 3001, chip=chip, grid=3, BLOCK=1024)
    np.testing.assert_array_equal(out, x + y)


@on_each_chip
def test_softmax(chip):
    x, out = normal(2, 5, 781), np.zeros((5, 781), np.float32)
    simulate(kernels.softmax, x, out, 781, chip=chip, grid=(5,), BLOCK=1024)
    powers = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)


@on_each_chip
def test_layer_norm(chip):
    x, weight, bias = (
        normal(seed, *shape, dtype=np.float16) for seed, shape in enumerate([(4, 720), [720], [720]])
    )
    out = np.zeros_like(x)
    simulate(kernels.layer_norm, x, weight, bias, out, 720, 1e-5, chip=chip, grid=4, BLOCK=1024)
    centred = x - x.mean(axis=1, keepdims=True, dtype=np.float64)
    expected = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5) * weight + bias
    np.testing.assert_allclose(out, expected, rtol=1e-3, atol=1e-4)


def check_matmul(chip, dtype, sizes, tile, **options):
    (m, n, k), tiles = sizes, dict(zip(["BM", "BN", "BK"], tile))
    a, b, c = normal(3, m, k, dtype=dtype), normal(4, k, n, dtype=dtype), np.zeros((m, n), np.float32)

    def grid(named):
        return triton.cdiv(named["M"], named["BM"]), triton.cdiv(named["N"], named["BN"])

    simulate(kernels.matmul, a, b, c, m, n, k, chip=chip, grid=grid, **tiles, **options)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), atol=2e-3)


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"])
def test_f16_matmul_with_ragged_edges(chip):
    check_matmul(chip, np.float16, (100, 80, 112), (64, 64, 32))


@on_each_chip
def test_f16_matmul_with_large_tiles_and_eight_warps(chip):
    check_matmul(chip, np.float16, (272, 256, 192), (256, 256, 64), num_warps=8)


@pytest.mark.parametrize(
    ("chip", "dtype"), [("gfx942", ml_dtypes.float8_e4m3fnuz), ("gfx950", ml_dtypes.float8_e4m3fn)]
)
def test_fp8_matmul(chip, dtype):
    check_matmul(chip, dtype, (64, 80, 272), (64, 64, 128))


@on_each_chip
def test_flash_attention(chip):
    q, k, v = (normal(seed, 2, 100, 64, dtype=np.float16) for seed in range(3))
    out = np.zeros_like(q)
    simulate(
        kernels.attention, q, k, v, out, 100, 0.125, chip=chip, grid=(2, 2), D=64, BM=64, BN=32, CAUSAL=True
    )
    powers = np.tril(np.exp(q.astype(np.float64) @ k.mT * 0.125))
    np.testing.assert_allclose(out, powers / powers.sum(axis=2, keepdims=True) @ v, atol=3e-3)


@on_each_chip
def test_a_missing_mask_is_reported_at_its_line(chip):
    x = normal(5, 1000)
    with pytest.raises(lw.KernelFault) as caught:
        simulate(kernels.vector_add_without_mask, x, x.copy(), x.copy(), 1000, chip=chip, grid=4, BLOCK=256)
    place = caught.value.location
    assert (place.file, place.line) == (
        kernels.__file__,
        line_of(kernels.vector_add_without_mask, "right = "),
    )
    assert "right = tl.load(y + offsets)" in str(caught.value)
    assert "'y'" in caught.value.message
    assert caught.value.workgroup == (3, 0, 0)


@triton.jit
def differences(x, out, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    previous = tl.load(x + (lanes - 1))
    tl.store(out + lanes, tl.load(x + lanes) - previous)


@on_each_chip
def test_a_missing_mask_at_the_start_of_an_array_is_reported_too(chip):
    with pytest.raises(lw.KernelFault, match="out-of-bounds.*'x'") as caught:
        simulate(differences, normal(5, 256), normal(6, 256), 256, chip=chip, grid=1)
    assert (caught.value.location.line, caught.value.lane) == (line_of(differences, "previous = "), 0)


@triton.jit
def look_up(table, indices, out):
    lanes = tl.arange(0, 64)
    tl.store(out + lanes, tl.load(table + tl.load(indices + lanes)))


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201", "gfx1250"])
@pytest.mark.parametrize("index", [64, -3, 500_000_000, 600_000_000])
def test_a_wild_index_is_reported_whatever_its_size(chip, index):
    indices = np.arange(64, dtype=np.int32)
    indices[9] = index
    with pytest.raises(lw.KernelFault, match=f"load of 4 bytes at index {index} .*'table'"):
        simulate(look_up, normal(0, 64), indices, normal(1, 64), chip=chip, grid=1)


def test_a_fault_in_a_torch_tensor_names_the_element():
    torch = optional("torch")
    with pytest.raises(lw.KernelFault, match=r"index 40 \(byte 80\) .*'table'.* has 40 elements"):
        simulate(
            look_up, torch.zeros(40).bfloat16(), torch.arange(64), torch.zeros(64), chip="gfx942", grid=1
        )


@triton.jit
def identify(out):
    tl.store(out, tl.target_info.is_hip())
    tl.store(out + 1, tl.target_info.is_hip_cdna3())
    tl.store(out + 2, tl.target_info.is_hip_cdna4())


@on_each_chip
def test_target_info_describes_the_simulated_chip(chip):
    out, before = np.full(3, -1, np.int32), tl.target_info.current_target()
    simulate(identify, out, chip=chip, grid=1)
    assert out.tolist() == [1, chip == "gfx942", chip == "gfx950"]
    assert tl.target_info.current_target() == before


@triton.jit
def count_threads(out, num_warps: tl.constexpr):
    tl.store(out, num_warps)
    tl.store(out + 1 + tl.arange(0, 512), 1)


def test_a_keyword_sets_the_parameter_and_the_option_of_its_name():
    with pytest.raises(lw.KernelFault) as caught:
        simulate(count_threads, out := np.zeros(500, np.int32), chip="gfx942", grid=1, num_warps=8)
    assert (out[0], caught.value.wave) == (8, 7)


def test_the_race_in_tritons_ping_pong_attention_is_reported_and_spoils_the_result():
    q, k, v, out = (normal(seed, 512, 64, dtype=np.float16) for seed in range(4))
    arguments = kernels.attention, q, k, v, out, 512, 0.1, 64, 128, 64, False
    options = {"chip": "gfx942", "grid": 4, "num_warps": 8, "num_stages": 4}
    with pytest.raises(
        lw.KernelFault, match="(?s)store by wave [4-7] and the load by wave [0-3].*PINGPONG=0"
    ):
        simulate(*arguments, **options)
    simulate(*arguments, **options, fast=True)
    weights = np.exp(0.1 * q.astype(float) @ k.T)
    assert not np.allclose(out, weights @ v / weights.sum(axis=1, keepdims=True), atol=0.01)


def test_a_repeat_launch_compiles_nothing_but_another_specialisation_does(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    function = triton.jit(kernels.vector_add.fn)
    compiled, make_ir = [], triton.compiler.ASTSource.make_ir
    monkeypatch.setattr(
        triton.compiler.ASTSource, "make_ir", lambda *given: compiled.append(1) or make_ir(*given)
    )
    for count, compiles in [(100, 1), (70, 1), (64, 2), (1, 3), (99, 3)]:
        x, out = normal(count, count), np.zeros(count, np.float32)
        simulate(function, x, x, out, count, chip="gfx90a", grid=1, BLOCK=128, num_warps=1)
        np.testing.assert_array_equal(out, 2 * x)
        assert len(compiled) == compiles
    function = triton.jit(kernels.vector_add.fn)  # As in a new process.
    simulate(function, x, x, out, count, chip="gfx90a", grid=1, BLOCK=128, num_warps=1)
    assert len(compiled) == 3


@triton.autotune([triton.Config({"SCALE": 3}, num_warps=1), triton.Config({"SCALE": 5})], key=[])
@triton.heuristics({"BLOCK": lambda named: triton.next_power_of_2(named["count"])})
@triton.jit
def scale(arrays, bias, count, SCALE: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    scaled = tl.load(arrays[0] + lanes, mask=lanes < count) * SCALE
    if bias is not None:
        scaled += bias
    tl.store(arrays[1] + lanes, scaled, mask=lanes < count)


def test_decorators_tuples_none_and_numpy_scalars():
    x, out = np.arange(50, dtype=np.int32), np.zeros(50, np.int32)
    simulate(scale, (x, out), None, 50, chip="gfx942", grid=1)
    np.testing.assert_array_equal(out, 3 * x)
    simulate(scale, (x, out), bias=np.int32(-7), count=50, chip="gfx942", grid=1, SCALE=5)
    np.testing.assert_array_equal(out, 5 * x - 7)


def test_autotuning_takes_the_first_configuration_that_is_not_pruned_and_fits():
    def config(size, **options):
        tiles = {"BM": size, "BN": size, "BK": 32}
        return triton.Config(tiles, pre_hook=lambda named: tried.append(named["BM"]), **options)

    configs, tried = [config(128), config(16, num_warps=32), config(32), config(64)], []
    pruning = {"early_config_prune": lambda configs, named, **_: configs[1:]}
    tuned = triton.autotune(configs, key=[], prune_configs_by=pruning)(kernels.matmul)
    a, c = normal(0, 32, 32, dtype=np.float16), np.zeros((32, 32), np.float32)
    simulate(tuned, a, a, c, 32, 32, 32, chip="gfx942", grid=1)
    assert tried == [16, 32, 32]
    np.testing.assert_allclose(c, a.astype(np.float64) @ a, atol=1e-4)


def test_tiles_that_overflow_lds_are_refused():
    with pytest.raises(lw.CompileError, match="bytes of LDS, and gfx942 has 65536"):
        check_matmul("gfx942", np.float16, (64, 64, 512), (64, 64, 256), num_stages=3, num_warps=16)


@triton.jit
def gather_arrays(table, out, BLOCK: tl.constexpr):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    lanes = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0) * BLOCK + lanes, tl.load(source + lanes))


def test_a_table_of_addresses_reaches_the_pointees_and_nothing_else():
    arrays, out = [normal(seed, 70) for seed in range(3)], np.zeros((3, 64), np.float32)
    table = np.array([arrays[2].ctypes.data, arrays[0][6:].ctypes.data, arrays[1].ctypes.data])
    simulate(gather_arrays, table, out, 64, chip="gfx942", grid=3, pointees=arrays)
    np.testing.assert_array_equal(out, [arrays[2][:64], arrays[0][6:], arrays[1][:64]])
    with pytest.raises(lw.KernelFault, match=r"pointees\[0\]"):
        simulate(gather_arrays, table + 4, out, 64, chip="gfx942", grid=3, pointees=arrays)
    with pytest.raises(lw.KernelFault, match="help: .*keep its tensor alive.*pointees="):
        simulate(gather_arrays, table, out, 64, chip="gfx942", grid=3)
    with pytest.raises(lw.Error, match=r"pointees\[1\].*int"):
        simulate(gather_arrays, table, out, 64, chip="gfx942", grid=3, pointees=[out, 7])


@triton.jit
def strided_copy(x, out, stride, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(out + lanes, tl.load(x + lanes * stride))


@pytest.mark.parametrize("step", [3, -1, -2])
def test_strided_and_reversed_views(step):
    view, out = normal(0, 200)[1:][::step][:64], np.zeros(64, np.float32)
    simulate(strided_copy, view, out, step, 64, chip="gfx942", grid=1)
    np.testing.assert_array_equal(out, view)


@triton.jit
def debugged(x, BLOCK: tl.constexpr):
    values = tl.load(x + tl.arange(0, BLOCK))
    tl.device_print("value", values)
    tl.device_assert(values < 100, "too large")


@pytest.mark.parametrize("machine_code", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_device_print_and_assert(capfd, machine_code):
    x, launch = np.arange(64, dtype=np.int32), {"chip": "gfx942", "grid": 1, "machine_code": machine_code}
    simulate(debugged, x, 64, **launch, num_warps=1, debug=True)
    assert [int(line.split()[-1]) for line in capfd.readouterr().out.splitlines()] == x.tolist()
    with pytest.raises(lw.KernelFault) as caught:
        simulate(debugged, x + 40, 64, **launch, num_warps=1, debug=True)
    assert caught.value.location.line == line_of(debugged, "device_assert")
    assert "too large" in caught.value.message and caught.value.kind == "trap"


@triton.jit
def convert(x, out, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(out + lanes, tl.load(x + lanes))


@pytest.mark.parametrize(
    ("chip", "dtype"), [("gfx942", ml_dtypes.float8_e4m3fnuz), ("gfx950", ml_dtypes.float8_e4m3fn)]
)
def test_conversion_to_fp8_saturates_as_triton_defines_it(chip, dtype):
    x, out, largest = 300 * normal(8, 512), np.zeros(512, dtype), float(ml_dtypes.finfo(dtype).max)
    simulate(convert, x, out, 512, chip=chip, grid=1)
    assert out.tobytes() == x.clip(-largest, largest).astype(dtype).tobytes()


@triton.jit
def copy_rows(source, target):
    corner = [tl.program_id(0) * 16, 0]
    target.store(corner, source.load(corner))


def test_tensor_descriptors_made_on_the_host():
    torch = optional("torch")
    x, out = torch.from_numpy(normal(9, 30, 32)), torch.zeros(30, 32)
    descriptors = [TensorDescriptor.from_tensor(tensor, [16, 32]) for tensor in (x, out)]
    simulate(copy_rows, *descriptors, chip="gfx942", grid=2)
    assert torch.equal(out, x)


def test_bf16_torch_tensors_are_used_in_place():
    torch = optional("torch")
    x, y = (torch.from_numpy(normal(seed, 300)).bfloat16() for seed in (6, 7))
    out = torch.zeros_like(x)
    simulate(kernels.vector_add, x, y, out, 300, chip="gfx942", grid=2, BLOCK=256)
    assert torch.equal(out, x + y)


def test_parameters_and_reinterpreted_tensors():
    torch = optional("torch")
    x, out = normal(1, 64, dtype=ml_dtypes.float8_e5m2), torch.nn.Parameter(torch.zeros(64))
    codes = triton.reinterpret(torch.from_numpy(x.view(np.uint8)), tl.float8e5)
    simulate(convert, codes, out, 64, chip="gfx942", grid=1)
    assert out.tolist() == x.astype(float).tolist()


@pytest.mark.parametrize(
    ("change", "message", "source"),
    [
        ({"BLOCK": 100}, "power of 2", "tl.arange"),
        ({"num_wraps": 2}, "did you mean num_warps", "def "),
        ({"num_warps": 32}, "num_warps=16 at most", "def "),
        ({"num_warps": 3}, "power of 2", "def "),
        ({"x": np.zeros(8, np.complex64)}, "complex64", "def "),
        ({"x": [1.0]}, "list", "def "),
    ],
)
def test_a_bad_launch_is_refused_at_the_kernel(change, message, source):
    arguments = {name: np.zeros(8, np.float32) for name in ("x", "y", "out")} | {"n": 8, "BLOCK": 64}
    with pytest.raises(lw.Error, match=message) as caught:
        simulate(kernels.vector_add, chip="gfx942", grid=1, **arguments | change)
    assert caught.value.location.line == line_of(kernels.vector_add, source)


def test_a_plain_function_is_refused():
    with pytest.raises(lw.Error, match="@triton.jit"):
        simulate(kernels.vector_add.fn, chip="gfx942", grid=1)


@triton.jit
def named_like_options(out, fast: tl.constexpr = 0, timeout: tl.constexpr = 0, chip: tl.constexpr = 0):
    tl.store(out, 100 * fast + 10 * timeout + chip)


def test_a_parameter_named_like_an_option_is_never_swallowed():
    def with_three_parameters(out, fast: tl.constexpr = 0, timeout: tl.constexpr = 0):
        tl.store(out, 100 * fast + 10 * timeout)

    out, launch = np.zeros(1, np.int32), {"chip": "gfx942", "grid": 1}
    simulate(triton.jit(with_three_parameters), out, fast=2, timeout=3, **launch)
    assert out[0] == 230
    simulate(named_like_options, out, 4, 5, 6, fast=True, timeout=60, **launch)
    assert out[0] == 456
    with pytest.raises(lw.Error, match="(?s)'chip' is both a parameter.*by position"):
        simulate(named_like_options, out, **launch)


@triton.jit
def scalars(out, half: tl.float16, brain: tl.bfloat16, single, double: tl.float64, flag, wide):
    values = half, brain, single, double, flag, wide
    for n in tl.static_range(6):
        tl.store(out + n, values[n])


@pytest.mark.parametrize("machine_code", [False, True])
def test_scalars_are_converted_as_by_tritons_launcher(machine_code):
    out, given = np.zeros(6), (0.1, 1.999, 1e300, 0.1, True, 2**63 + 2048)
    simulate(scalars, out, *given, chip="gfx942", grid=1, machine_code=machine_code)
    assert out.tolist() == [float(np.float16(0.1)), 2 - 2**-7, np.inf, 0.1, 1, 2**63 + 2048]


@on_each_chip
def test_machine_code_computes_the_same_and_names_the_argument(chip):
    check_matmul(chip, np.float16, (100, 80, 112), (64, 64, 32), machine_code=True)
    x = normal(5, 1000)
    with pytest.raises(lw.KernelFault, match="out-of-bounds.*'y'") as caught:
        options = {"chip": chip, "grid": 4, "BLOCK": 256, "machine_code": True}
        simulate(kernels.vector_add_without_mask, x, x.copy(), x.copy(), 1000, **options)
    assert "buffer_load" in str(caught.value)


@triton.jit
def number(x, start, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(x + start + lanes, lanes)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("fast", [False, True])
def test_leaving_a_view_but_not_its_storage_is_a_kind_of_its_own(library, fast):
    whole = optional(library).zeros(40, dtype=optional(library).int32)
    view, launch = whole[8:].reshape(4, 8)[:2, :4], {"chip": "gfx942", "grid": 1, "fast": fast}
    with pytest.raises(lw.KernelFault, match='ignore={"outside-view"}') as caught:
        simulate(number, view, 16, 16, **launch)
    assert caught.value.kind == "outside-view"
    simulate(number, view, 0, 32, ignore={"outside-view"}, **launch)
    assert whole.tolist() == [0] * 8 + list(range(32))
    for ignore in ({"outside-view"}, ()):
        with pytest.raises(lw.KernelFault) as caught:
            simulate(number, view, 32, 16, ignore=ignore, **launch)
        assert caught.value.kind == "out-of-bounds"


@triton.jit
def locked_sum(x, y, words):
    i = tl.arange(0, 256)
    total = tl.load(x + tl.program_id(0) * 256 + i)
    while tl.atomic_cas(words, 0, 1) == 1:
        pass
    is_first = tl.load(words + 1) == 0
    tl.debug_barrier()  # Triton 3.6 puts none before the atomic.
    if is_first:
        tl.atomic_xchg(words + 1, 1)
    else:
        total += tl.load(y + i)
    tl.store(y + i, total)
    tl.debug_barrier()
    tl.atomic_xchg(words, 0)


@pytest.mark.slow
def test_host_threads_do_not_block_each_other_where_a_lock_lies_beside_its_data():
    """One records an atomic and then enters its line, while another in that line records a question."""
    x = np.arange(2048, dtype=np.float32).reshape(8, 256)
    for _ in range(100):
        y, words = np.zeros(256, np.float32), np.zeros(2, np.int32)
        simulate(locked_sum, x, y, words, chip="gfx90a", grid=8, machine_code=True, threads=4)
        assert np.array_equal(y, x.sum(0))
