"""Launches against a stand-in for libamdhip64.so."""

import ctypes
import os
import shutil
import struct
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT
from support.harness import kernel_text, llvm
from support.hip_stand_in import HANDLES, StandIn, build

import lanewise as lw
from lanewise.runtime import hip as runtime

ROCM = 10


class DeviceTensor:
    """A NumPy array whose DLPack capsule says that it is on a GPU."""

    def __init__(self, array, device=0):
        self.array, self.device, self.streams = array, device, []

    def __dlpack_device__(self):
        return ROCM, self.device

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.__dlpack_device__()
        return capsule


def device_array(*shape, typestr="<f4", **more):
    return SimpleNamespace(
        __cuda_array_interface__={"shape": shape, "typestr": typestr, "data": (0x7000, False), **more}
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("hip") / "stand_in.so")


@pytest.fixture
def hip(library, monkeypatch):
    monkeypatch.setattr(runtime, "open_library", lambda: (library, ctypes.CDLL(library)))
    monkeypatch.setattr(runtime, "_opened", {})
    runtime._connect.cache_clear()
    yield StandIn(library)
    runtime._connect.cache_clear()


@pytest.fixture(scope="module")
def binary():
    parameters = "%a: f32, %x: memref<?x?xf32, strided<[?, 1]>>, %p: !llvm.ptr<1>"
    text = kernel_text(parameters, attributes="known_block_size = array<i32: 64, 2, 1>")
    return lw.compile(lw.parse(text, "k.mlir"), chip="gfx942", cache=False)


def test_hip_gets_the_code_the_sizes_and_the_packed_arguments(hip, binary):
    binary.launch(1.5, device_array(3, 5), 0x9000, grid=(4, 5), lds_bytes=512)
    arguments = struct.pack("@f2P5qP", 1.5, 0x7000, 0x7000, 0, 3, 5, 5, 1, 0x9000)
    assert hip.images == [binary.hsaco]
    assert hip.launches == [((1, b"k"), (4, 5, 1), (64, 2, 1), 512, 0, arguments)]
    assert len(arguments) == binary.metadata["amdhsa.kernels"][0][".kernarg_segment_size"]


@pytest.mark.parametrize(
    "stream",
    [
        0x500,
        SimpleNamespace(ptr=0x500),
        SimpleNamespace(__cuda_stream__=lambda: (0, 0x500)),
        SimpleNamespace(cuda_stream=0x500),
        SimpleNamespace(as_c_void_p=lambda: ctypes.c_void_p(0x500)),
    ],
)
def test_a_dlpack_tensor_is_told_of_the_stream(hip, binary, stream):
    tensor = DeviceTensor(np.zeros((4, 8), np.float32)[1:, 2:])
    binary.launch(0, tensor, None, grid=1, stream=stream)
    address = tensor.array.ctypes.data
    assert hip.launches[0][4:] == (0x500, struct.pack("@f2P5qP", 0, address, address, 0, 3, 6, 8, 1, 0))
    assert tensor.streams == [0x500]


def test_the_code_is_loaded_once_on_each_gpu(hip, binary):
    for hip.device in (0, 1, 0, 1):
        binary.launch(0, device_array(1, 1), None, grid=1)
    assert [launch[0][0] for launch in hip.launches] == [1, 2, 1, 2]
    hip.device = 2
    with pytest.raises(lw.Error, match="for gfx942, but GPU 2 is a gfx1100"):
        binary.launch(0, device_array(1, 1), None, grid=1)


BUFFER = "memref<?xf32, #amdgpu.address_space<fat_raw_buffer>>"
CAST = f"%b = amdgpu.fat_raw_buffer_cast %x {{}} : memref<?xf32> to {BUFFER}\n"
LOAD = "%v = amdgpu.raw_buffer_load %x[%i] : memref<?xf32>, i32 -> f32\n"
PLAIN = "%z = arith.constant 0 : index\n%p = memref.load %x[%z] : memref<?xf32>\n"


@pytest.mark.parametrize(
    ("body", "is_refused"),
    [
        (CAST.format(""), True),
        (LOAD + PLAIN, True),
        (f"scf.if %c {{ {LOAD} }}", True),
        ("%n = arith.constant -1 : i64\n" + CAST.format("validBytes(%n)"), True),
        ("%n = arith.constant 64 : i64\n" + CAST.format("validBytes(%n)"), False),
        (f"scf.if %c {{ {LOAD} }} else {{ {PLAIN} }}", False),
        (PLAIN, False),
    ],
)
def test_an_array_of_4_gib_is_refused_where_it_must_fit_a_buffer(hip, body, is_refused):
    binary = lw.compile(lw.parse(kernel_text("%i: i32, %c: i1, %x: memref<?xf32>", body)), chip="gfx942")
    binary.launch(0, True, device_array(2**30 - 1), grid=1, block=64)
    with pytest.raises(lw.Error, match="argument 2 .* smaller than 4 GiB") if is_refused else nullcontext():
        binary.launch(0, True, device_array(2**30), grid=1, block=64)
    assert len(hip.launches) == 2 - is_refused


def test_an_empty_grid_launches_nothing(hip, binary):
    binary.launch(0, device_array(0, 1), None, grid=0)
    assert hip.launches == []


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (np.zeros((2, 2), np.float32), {}, "k.mlir:3:1: error: argument 1 .* is in the host's memory"),
        (device_array(2, 2, typestr="<f8"), {}, "has dtype float64"),
        (DeviceTensor(np.zeros((2, 2), np.float32), device=1), {}, "on GPU 1, but the current GPU is 0"),
        (device_array(2, 2), {"block": 64}, "built for block"),
        (device_array(2, 2), {"lds_bytes": 65537}, "room for 0 to 65536"),
        (device_array(2, 2), {"stream": "default"}, "not a stream"),
        (device_array(2, 2), {"kernel": "other"}, "no kernel named"),
    ],
)
def test_a_wrong_launch_never_reaches_the_gpu(hip, binary, array, options, cause):
    with pytest.raises(lw.Error, match=cause):
        binary.launch(0, array, None, grid=1, **options)
    assert hip.launches == []


def test_hips_own_errors_are_passed_on(hip, binary):
    hip.launch_status = 719
    with pytest.raises(lw.Error, match="hipModuleLaunchKernel failed with hipErrorLaunchFailure"):
        binary.launch(0, device_array(1, 1), None, grid=1)


def test_a_missing_gpu_has_its_own_error(hip, binary):
    hip.chips = []
    with pytest.raises(lw.Error, match=r"(?s)found no AMD GPU \(hipErrorNoDevice\).*lw.simulate"):
        binary.launch(grid=1)


@pytest.mark.parametrize(
    ("producer", "stream", "awaited"),
    [
        (HANDLES + 9, 0x500, HANDLES + 9),
        (1, 0x500, 0),
        (2, None, 2),
        (1, None, None),
        (0x500, 0x500, None),
        (None, 0x500, None),
    ],
)
def test_the_kernel_waits_for_the_stream_that_an_array_names(hip, binary, producer, stream, awaited):
    array = device_array(2, 2, stream=producer)
    binary.launch(0, array, array, grid=1, stream=stream)
    order = [
        call for call in hip.calls if call[0] in ("hipEventRecord", "hipStreamWaitEvent", "hipEventDestroy")
    ]
    waits = [
        ("hipEventRecord", HANDLES, awaited),
        ("hipStreamWaitEvent", stream or 0, HANDLES, 0),
        ("hipEventDestroy", HANDLES),
    ]
    assert order == ([] if awaited is None else waits)
    assert hip.calls[-1][0] == "hipModuleLaunchKernel"


def test_structs_pointees_and_symbols_reach_the_gpu(hip):
    module = llvm(
        "i8 %tag, ptr addrspace(4) byref({i16, ptr}) align 16 %struct",
        "%s = load i32, ptr addrspace(4) @_ZN2ns5scaleE\natomicrmw add ptr addrspace(1) @total, i32 %s monotonic",
        """@_ZN2ns5scaleE = addrspace(4) externally_initialized constant [2 x i32] zeroinitializer
        @total = addrspace(1) externally_initialized global i32 0""",
    )
    binary, row = lw.compile(module, chip="gfx942"), DeviceTensor(np.zeros(3))
    hip.globals = {"_ZN2ns5scaleE": (scale := np.zeros(2, "i4")), "total": (total := np.zeros(1, "i4"))}
    hip.kernel = lambda: np.add(total, scale[0], out=total)
    options = {"grid": 1, "block": 1, "stream": 0x500}
    with pytest.raises(lw.Error, match="uses 'ns::scale', which only the host can give a value"):
        binary.launch(1, (2, None), **options)
    symbols = {"scale": DeviceTensor(np.array([5, 6], "i4")), "total": np.array([100], "i4")}
    binary.launch(1, (-2, device_array(4)), **options, pointees=[row], symbols=symbols)
    assert hip.launches[0][-1] == struct.pack("@b15xhP", 1, -2, 0x7000)
    assert (scale.tolist(), symbols["total"][0], row.streams) == ([5, 6], 105, [0x500])
    assert hip.calls[-1] == ("hipStreamSynchronize", 0x500)
    binary.launch(1, (2, None), **options)  # The constant keeps its value.
    assert total[0] == 110


FINDING = """
import os, sys
from support.hip_stand_in import StandIn
from lanewise.runtime import library
from lanewise.runtime.hip import connect
library.SYSTEM_ROCM, library._NAMES = "none", ()
loaded = [StandIn(path) for path in sys.argv[1:]]
print(os.path.relpath((connect().path if loaded else library.open_library()[0])), len(set(library._loaded())))
"""
WHEEL, SYSTEM, RENAMED = (
    "torch/lib/libamdhip64.so",
    "rocm/lib/libamdhip64.so.6",
    "a wheel.libs/libamdhip64-1f2e.so.7",
)


@pytest.mark.parametrize(
    ("installed", "loaded", "printed"),
    [
        ([WHEEL, SYSTEM], [WHEEL], f"{WHEEL} 1"),
        ([WHEEL, SYSTEM, RENAMED], [RENAMED], f"{RENAMED} 1"),
        ([WHEEL, SYSTEM], [WHEEL, SYSTEM], f"{WHEEL} 2"),
        ([WHEEL, SYSTEM], [], f"{WHEEL} 1"),
        ([SYSTEM], [], f"{SYSTEM} 1"),
        ([], [], "install ROCm"),
    ],
)
def test_the_runtime_is_the_one_that_the_process_has_or_would_load(
    library, tmp_path, installed, loaded, printed
):
    for path in (tmp_path / name for name in ["torch/__init__.py", *installed]):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, path)
    environment = os.environ | {
        "PYTHONPATH": f"{tmp_path}:{ROOT}/tests",
        "ROCM_PATH": f"{tmp_path}/rocm",
        "CONDA_PREFIX": "",
    }
    command = [sys.executable, "-c", FINDING, *(tmp_path / name for name in loaded)]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert printed in (done.stderr if done.returncode else done.stdout)


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
def test_the_code_object_has_the_version_that_rocm_6_0_loads(chip):
    binary = lw.compile(lw.parse(kernel_text("")), chip=chip)
    assert binary.hsaco[8] == 3  # ELFABIVERSION_AMDGPU_HSA_V5
    assert ".amdhsa_code_object_version 5" in binary.asm
