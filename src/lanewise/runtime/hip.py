"""The few HIP calls that a launch makes, through AMD's hip-python."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

from lanewise.ir.diagnostics import Error

INSTALL_COMMAND = 'pip install "hip-python>=10"'
_SIMULATE = "lw.simulate runs the kernel on the CPU"


@cache
def connect() -> Gpus:
    """Raises an error that says which of hip-python, ROCm and a GPU is missing."""
    try:
        from hip import hip
    except ImportError:
        raise Error(
            "a launch on a GPU needs AMD's hip-python",
            note=_SIMULATE,
            help=f"install it with: {INSTALL_COMMAND}",
        ) from None
    try:
        status, count = hip.hipGetDeviceCount()
    except RuntimeError as error:
        raise Error(
            f"no AMD GPU can be used, as HIP's runtime did not load: {error}",
            note=_SIMULATE,
            help="install ROCm, and set ROCM_PATH if it is not in /opt/rocm",
        ) from None
    if status != hip.hipError_t.hipSuccess or not count:
        raise Error(
            f"HIP found no AMD GPU ({status.name})",
            note=_SIMULATE,
            help="check that the amdgpu driver is loaded, and that this user may open /dev/kfd",
        )
    return Gpus(hip, count)


class Gpus:
    def __init__(self, hip: Any, count: int) -> None:
        self._hip, self.count = hip, count
        # Never unloaded: nothing tells us when the last queued kernel of a module has run.
        self._modules: dict[tuple[int, bytes], Any] = {}
        self._functions: dict[tuple[int, bytes, str], Any] = {}

    def current(self) -> int:
        return self._call("hipGetDevice")

    def chip(self, device: int) -> str:
        return self._call("hipGetDeviceProperties", device).gcnArchName.partition(":")[0]

    def function(self, device: int, hsaco: bytes, chip: str, name: str) -> Any:
        """A kernel's handle on the current device, which is `device`."""
        if (device, hsaco) not in self._modules:
            if (actual := self.chip(device)) != chip:
                raise Error(
                    f"the code is for {chip}, but GPU {device} is a {actual}",
                    help=f'compile with chip="{actual}"',
                )
            self._modules[device, hsaco] = self._call("hipModuleLoadData", hsaco)
        if (device, hsaco, name) not in self._functions:
            encoded = name.encode("utf-8", "surrogateescape")
            handle = self._call("hipModuleGetFunction", self._modules[device, hsaco], encoded)
            self._functions[device, hsaco, name] = handle
        return self._functions[device, hsaco, name]

    def launch(
        self, function: Any, sizes: tuple[int, ...], lds_bytes: int, stream: int, arguments: bytes
    ) -> None:
        """`sizes` are the grid's three and then the block's. HIP copies the arguments before it returns."""
        hip = self._hip
        buffer, size = ctypes.create_string_buffer(arguments), ctypes.c_size_t(len(arguments))
        extra = (ctypes.c_void_p * 5)(
            hip.HIP_LAUNCH_PARAM_BUFFER_POINTER,
            ctypes.addressof(buffer),
            hip.HIP_LAUNCH_PARAM_BUFFER_SIZE,
            ctypes.addressof(size),
            hip.HIP_LAUNCH_PARAM_END,
        )
        self._call(
            "hipModuleLaunchKernel", function, *sizes, lds_bytes, stream, None, ctypes.addressof(extra)
        )

    def _call(self, name: str, *args: Any) -> Any:
        status, *results = getattr(self._hip, name)(*args)
        if status != self._hip.hipError_t.hipSuccess:
            raise Error(f"{name} failed with {status.name}")
        return results[0] if results else None
