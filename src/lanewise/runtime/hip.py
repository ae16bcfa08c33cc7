"""The few HIP calls that a launch makes."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache

from lanewise.ir.diagnostics import Error
from lanewise.runtime.library import SIMULATE_INSTEAD, open_library

# From hip_runtime_api.h, and the same in ROCm 6 and 7. Each function returns a hipError_t.
_PARAMETERS = {
    "hipGetDeviceCount": (c_void_p,),
    "hipGetDevice": (c_void_p,),
    "hipGetDevicePropertiesR0600": (c_void_p, c_int),
    "hipModuleLoadData": (c_void_p, c_char_p),
    "hipModuleGetFunction": (c_void_p, c_void_p, c_char_p),
    "hipModuleGetGlobal": (c_void_p, c_void_p, c_void_p, c_char_p),
    "hipModuleLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
    "hipMemcpyAsync": (c_void_p, c_void_p, c_size_t, c_int, c_void_p),
    "hipStreamSynchronize": (c_void_p,),
    "hipStreamWaitEvent": (c_void_p, c_void_p, c_uint),
    "hipEventCreateWithFlags": (c_void_p, c_uint),
    "hipEventRecord": (c_void_p, c_void_p),
    "hipEventDestroy": (c_void_p,),
}
_PROPERTIES_BYTES, _CHIP_NAME_OFFSET = 1472, 1160
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3
_COPY_ANY_DIRECTION, _EVENT_WITHOUT_TIMING = 4, 2
_opened: dict[int, Gpus] = {}


def connect() -> Gpus:
    """Raises an error that says whether HIP's runtime or a GPU is missing."""
    return _connect("torch" in sys.modules)


@cache
def _connect(has_torch: bool) -> Gpus:
    """It looks again once PyTorch has come, which may have brought a copy of its own."""
    path, library = open_library()
    if library._handle not in _opened:
        _opened[library._handle] = Gpus(path, library)
    return _opened[library._handle]


class Gpus:
    def __init__(self, path: str, library: ctypes.CDLL) -> None:
        self.path, self._library = path, library
        # Never unloaded: nothing tells us when the last queued kernel of a module has run.
        self._modules: dict[tuple[int, bytes], Module] = {}
        if (status := self.status("hipGetDeviceCount", byref(count := c_int()))) or not count.value:
            raise Error(
                f"HIP found no AMD GPU ({self._name_of(status)})",
                note=SIMULATE_INSTEAD,
                help="check that the amdgpu driver is loaded, and that this user may open /dev/kfd",
            )
        self.count = count.value

    def status(self, name: str, *args: object) -> int:
        try:
            function = getattr(self._library, name)
        except AttributeError:
            raise Error(f"{self.path} has no {name}", help="a launch needs ROCm 6.0 or later") from None
        function.argtypes = function.argtypes or _PARAMETERS[name]
        return int(function(*args))

    def call(self, name: str, *args: object) -> None:
        if status := self.status(name, *args):
            raise Error(f"{name} failed with {self._name_of(status)}")

    def _name_of(self, status: int) -> str:
        self._library.hipGetErrorName.restype = c_char_p
        return bytes.decode(self._library.hipGetErrorName(status))

    def current(self) -> int:
        self.call("hipGetDevice", byref(device := c_int()))
        return device.value

    def chip(self, device: int) -> str:
        self.call(
            "hipGetDevicePropertiesR0600",
            properties := ctypes.create_string_buffer(_PROPERTIES_BYTES),
            device,
        )
        return ctypes.string_at(ctypes.addressof(properties) + _CHIP_NAME_OFFSET).decode().partition(":")[0]

    def module(self, device: int, hsaco: bytes, chip: str) -> Module:
        """`device` is the current one."""
        if (device, hsaco) not in self._modules:
            if (actual := self.chip(device)) != chip:
                raise Error(
                    f"the code is for {chip}, but GPU {device} is a {actual}",
                    help=f'compile with chip="{actual}"',
                )
            self.call("hipModuleLoadData", byref(handle := c_void_p()), hsaco)
            self._modules[device, hsaco] = Module(self, handle)
        return self._modules[device, hsaco]

    def wait_for(self, producer: int, stream: int) -> None:
        """What is queued on `stream` from now on runs after all that `producer` has now."""
        self.call("hipEventCreateWithFlags", byref(event := c_void_p()), _EVENT_WITHOUT_TIMING)
        try:
            self.call("hipEventRecord", event, producer)
            self.call("hipStreamWaitEvent", stream, event, 0)
        finally:
            self.call("hipEventDestroy", event)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self.call("hipMemcpyAsync", target, source, size, _COPY_ANY_DIRECTION, stream)

    def synchronize(self, stream: int) -> None:
        self.call("hipStreamSynchronize", stream)


class Module:
    """A code object on one GPU."""

    def __init__(self, gpus: Gpus, handle: c_void_p) -> None:
        self._gpus, self._handle = gpus, handle
        self._functions: dict[str, c_void_p] = {}
        self.symbols_set: set[str] = set()

    def address_of(self, symbol: str) -> int:
        address, size = c_void_p(), c_size_t()
        self._gpus.call("hipModuleGetGlobal", byref(address), byref(size), self._handle, _encoded(symbol))
        return address.value or 0

    def launch(
        self, name: str, sizes: tuple[int, ...], lds_bytes: int, stream: int, arguments: bytes
    ) -> None:
        """`sizes` are the grid's three and then the block's. HIP copies the arguments before it returns."""
        if name not in self._functions:
            self._gpus.call(
                "hipModuleGetFunction", byref(function := c_void_p()), self._handle, _encoded(name)
            )
            self._functions[name] = function
        buffer, size = ctypes.create_string_buffer(arguments), c_size_t(len(arguments))
        extra = (c_void_p * 5)(
            _BUFFER_POINTER, ctypes.addressof(buffer), _BUFFER_SIZE, ctypes.addressof(size), _END
        )
        self._gpus.call(
            "hipModuleLaunchKernel", self._functions[name], *sizes, lds_bytes, stream, None, extra
        )


def _encoded(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")
