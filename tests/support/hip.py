"""HIP C++ through clang, with the headers and device libraries of ROCm that Triton's wheel carries."""

import importlib.util
import subprocess
from pathlib import Path

from lanewise.hardware.chips import CHIPS
from support import optional, tool


def clang(source, file, chip, *flags, linked=False):
    """Writes `file` as LLVM IR. With `linked`, AMD's device libraries are in it, as hipcc has them."""
    rocm = (
        Path((importlib.util.find_spec("triton") or optional("triton").__spec__).origin).parent
        / "backends/amd"
    )
    command = [
        tool("clang-22"),
        "-x",
        "hip",
        f"--offload-arch={chip}",
        "--offload-device-only",
        "-S",
        "-emit-llvm",
    ]
    command += [
        "-nogpulib",
        "-nogpuinc",
        "-include",
        "__clang_hip_runtime_wrapper.h",
        f"-I{rocm}/include",
        "-O3",
        "-w",
    ]
    libraries = [rocm / "lib/ocml.bc", rocm / "lib/ockl.bc", _settings(file, chip, flags)] if linked else []
    command += [word for each in libraries for word in ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", each)]
    file.with_suffix(".hip").write_text(f"#include <hip/hip_runtime.h>\n{source}")
    subprocess.run([*command, *flags, file.with_suffix(".hip"), "-o", file], check=True)
    return file


def _settings(beside, chip, flags):
    """What ROCm keeps in its oclc_*.bc files."""
    major, minor, stepping = CHIPS[chip].version
    is_wide = CHIPS[chip].wave == 64 or "-mwavefrontsize64" in flags
    values = {"ISA_version": f"i32 {1000 * major + 100 * minor + stepping}", "ABI_version": "i32 600"}
    values |= {"wavefrontsize64": f"i8 {is_wide:d}", "wavefrontsize_log2": f"i32 {5 + is_wide}"}
    values |= dict.fromkeys(("daz_opt", "finite_only_opt", "unsafe_math_opt"), "i8 0") | {
        "correctly_rounded_sqrt32": "i8 1"
    }
    text = "".join(
        f"@__oclc_{name} = linkonce_odr hidden addrspace(4) constant {value}\n"
        for name, value in values.items()
    )
    command = [tool("llvm-as-22"), "-o", (file := beside.with_suffix(".bc"))]
    subprocess.run(command, input=f'target triple = "amdgcn-amd-amdhsa"\n{text}', text=True, check=True)
    return file
