"""Launches against a stand-in for hip-python that records each call, and has the real functions' parameters."""

import ctypes
import enum
import struct
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from support.harness import kernel_text

import lanewise as lw
from lanewise.runtime.hip import connect

Status = enum.IntEnum("Status", {"hipSuccess": 0, "hipErrorNoDevice": 100, "hipErrorLaunchFailure": 719})
ROCM = 10


class RecordingHip:
    hipError_t = Status
    HIP_LAUNCH_PARAM_BUFFER_POINTER, HIP_LAUNCH_PARAM_BUFFER_SIZE, HIP_LAUNCH_PARAM_END = 1, 2, 3

    def __init__(self):
        self.chips, self.device = ["gfx942:sramecc+:xnack-", "gfx942", "gfx1100"], 0
        self.images, self.launches, self.launch_status = [], [], Status.hipSuccess

    def hipGetDeviceCount(self):
        return Status.hipSuccess if self.chips else Status.hipErrorNoDevice, len(self.chips)

    def hipGetDevice(self):
        return Status.hipSuccess, self.device

    def hipGetDeviceProperties(self, deviceId):
        return Status.hipSuccess, SimpleNamespace(gcnArchName=self.chips[deviceId])

    def hipModuleLoadData(self, image):
        self.images.append(image)
        return Status.hipSuccess, len(self.images)

    def hipModuleGetFunction(self, module, kname):
        return Status.hipSuccess, (module, kname)

    def hipModuleLaunchKernel(self, f, gx, gy, gz, bx, by, bz, sharedMemBytes, stream, kernelParams, extra):
        first, buffer, second, size, last = (ctypes.c_void_p * 5).from_address(extra)
        assert (kernelParams, first, second, last) == (None, 1, 2, 3)
        arguments = ctypes.string_at(buffer, ctypes.c_size_t.from_address(size).value)
        self.launches.append((f, (gx, gy, gz), (bx, by, bz), sharedMemBytes, stream, arguments))
        return (self.launch_status,)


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


def device_array(*shape, typestr="<f4"):
    return SimpleNamespace(
        __cuda_array_interface__={"shape": shape, "typestr": typestr, "data": (0x7000, False)}
    )


@pytest.fixture
def hip(monkeypatch):
    stand_in = RecordingHip()
    monkeypatch.setitem(sys.modules, "hip", SimpleNamespace(hip=stand_in))
    connect.cache_clear()
    yield stand_in
    connect.cache_clear()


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
    [0x500, SimpleNamespace(cuda_stream=0x500), SimpleNamespace(as_c_void_p=lambda: ctypes.c_void_p(0x500))],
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
    hip.launch_status = Status.hipErrorLaunchFailure
    with pytest.raises(lw.Error, match="hipModuleLaunchKernel failed with hipErrorLaunchFailure"):
        binary.launch(0, device_array(1, 1), None, grid=1)


def test_each_missing_piece_has_its_own_error(hip, binary, monkeypatch):
    def no_runtime():
        raise RuntimeError("failed to dlopen libamdhip64.so")

    hip.chips = []
    with pytest.raises(lw.Error, match="(?s)found no AMD GPU.*lw.simulate"):
        binary.launch(grid=1)
    hip.hipGetDeviceCount = no_runtime
    with pytest.raises(lw.Error, match="install ROCm"):
        binary.launch(grid=1)
    monkeypatch.setitem(sys.modules, "hip", None)
    with pytest.raises(lw.Error, match="pip install .hip-python"):
        binary.launch(grid=1)
