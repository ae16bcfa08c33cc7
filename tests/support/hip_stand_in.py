"""A shared library with HIP's own symbols and C prototypes, which hands each call to a `StandIn`."""

import ctypes
import struct
import subprocess

from support import tool

# As hip_runtime_api.h declares them.
PROTOTYPES = {
    "hipGetDeviceCount": "ptr",
    "hipGetDevice": "ptr",
    "hipGetDevicePropertiesR0600": "ptr i32",
    "hipGetErrorName": "i32",
    "hipModuleLoadData": "ptr ptr",
    "hipModuleGetFunction": "ptr ptr ptr",
    "hipModuleGetGlobal": "ptr ptr ptr ptr",
    "hipModuleLaunchKernel": "ptr i32 i32 i32 i32 i32 i32 i32 ptr ptr ptr",
    "hipMemcpyAsync": "ptr ptr i64 i32 ptr",
    "hipStreamSynchronize": "ptr",
    "hipStreamWaitEvent": "ptr ptr i32",
    "hipEventCreateWithFlags": "ptr i32",
    "hipEventRecord": "ptr ptr",
    "hipEventDestroy": "ptr",
}
ERRORS = {0: b"hipSuccess", 100: b"hipErrorNoDevice", 719: b"hipErrorLaunchFailure"}
HANDLES = 0x7A << 40  # Handles need all their 64 bits.
C_TYPES = {"ptr": ctypes.c_uint64, "i32": ctypes.c_int32, "i64": ctypes.c_int64}


def result_of(name):
    return "ptr" if name == "hipGetErrorName" else "i32"


def build(path):
    import llvmlite.binding as llvm

    text = ""
    for name, types in PROTOTYPES.items():
        result, parameters = (
            result_of(name),
            ", ".join(f"{type} %a{n}" for n, type in enumerate(types.split())),
        )
        text += f"""@on_{name} = global ptr null
        define {result} @{name}({parameters}) {{
          %handler = load ptr, ptr @on_{name}
          %result = call {result} %handler({parameters})
          ret {result} %result
        }}\n"""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(reloc="pic", codemodel="small")
    path.with_suffix(".o").write_bytes(machine.emit_object(llvm.parse_assembly(text)))
    subprocess.run([tool("ld"), "-shared", path.with_suffix(".o"), "-o", path], check=True)
    return path


def put(address, format, value):
    ctypes.memmove(address, data := struct.pack(format, value), len(data))


class StandIn:
    def __init__(self, path):
        self.chips, self.device, self.launch_status = ["gfx942:sramecc+:xnack-", "gfx942", "gfx1100"], 0, 0
        self.images, self.functions, self.launches, self.calls, self.globals = [], [], [], [], {}
        self.kernel = lambda: None
        self.library, self._handlers = ctypes.CDLL(path), []
        for name, types in PROTOTYPES.items():
            prototype = ctypes.CFUNCTYPE(*(C_TYPES[type] for type in [result_of(name), *types.split()]))
            self._handlers.append(handler := prototype(self._recording(name)))
            ctypes.c_void_p.in_dll(self.library, f"on_{name}").value = ctypes.cast(
                handler, ctypes.c_void_p
            ).value

    def _recording(self, name):
        def handle(*args):
            self.calls.append((name, *args))
            return getattr(self, name, lambda *_: 0)(*args) or 0

        return handle

    def hipGetDeviceCount(self, count):
        return put(count, "i", len(self.chips)) if self.chips else 100

    def hipGetDevice(self, device):
        put(device, "i", self.device)

    def hipGetDevicePropertiesR0600(self, properties, device):
        ctypes.memset(properties, 0xFF, 1472)
        put(properties + 1160, "256s", self.chips[device].encode())

    def hipGetErrorName(self, status):
        return ctypes.cast(ERRORS[status], ctypes.c_void_p).value

    def hipModuleLoadData(self, module, image):
        table, entry_size, entries = struct.unpack_from("<Q10xHH", ctypes.string_at(image, 64), 40)
        self.images.append(ctypes.string_at(image, table + entry_size * entries))
        put(module, "P", HANDLES + len(self.images))

    def hipModuleGetFunction(self, function, module, name):
        put(function, "P", HANDLES + len(self.functions))
        self.functions.append((module - HANDLES, ctypes.string_at(name)))

    def hipModuleGetGlobal(self, address, size, module, name):
        put(address, "P", self.globals[ctypes.string_at(name).decode()].ctypes.data)

    def hipModuleLaunchKernel(self, function, gx, gy, gz, bx, by, bz, lds_bytes, stream, parameters, extra):
        first, buffer, second, size, last = (ctypes.c_void_p * 5).from_address(extra)
        assert (parameters, first, second, last) == (0, 1, 2, 3)
        data = ctypes.string_at(buffer, ctypes.c_size_t.from_address(size).value)
        self.launches.append(
            (self.functions[function - HANDLES], (gx, gy, gz), (bx, by, bz), lds_bytes, stream, data)
        )
        self.kernel()
        return self.launch_status

    def hipMemcpyAsync(self, target, source, size, kind, stream):
        ctypes.memmove(target, source, size)

    def hipEventCreateWithFlags(self, event, flags):
        put(event, "P", HANDLES)
