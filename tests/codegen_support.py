"""Small kernels, and a way to run a script in a process of its own."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path


def kernel_text(parameters, body="", attributes="", top="", name="k"):
    """The kernel's own line is line 3, and its body starts on line 4."""
    attributes = attributes and f"attributes {{{attributes}}}"
    return (
        "module attributes {gpu.container_module} {\n"
        f"gpu.module @kernels {{ {top}\n"
        f"gpu.func @{name}({parameters}) kernel {attributes} {{\n"
        f"{body}\ngpu.return\n}}\n}}\n}}\n"
    )


def scaling_text(factor, name="k"):
    """Each thread multiplies one element by `factor`."""
    body = f"""%i = gpu.global_id x
        %v = memref.load %x[%i] : memref<?xf32>
        %c = arith.constant {factor:.1f} : f32
        %r = arith.mulf %v, %c : f32
        memref.store %r, %x[%i] : memref<?xf32>"""
    return kernel_text("%x: memref<?xf32>", body, name=name)


def math_text(op, type="f32"):
    """The math op is on line 6."""
    body = f"""%i = gpu.thread_id x
        %v = memref.load %x[%i] : memref<?x{type}>
        %r = math.{op} %v : {type}
        memref.store %r, %x[%i] : memref<?x{type}>"""
    return kernel_text(f"%x: memref<?x{type}>", body)


def script_command(source, *args):
    return [sys.executable, "-c", textwrap.dedent(source), *map(str, args)]


def run_script(source, *args, **environment):
    command, variables = script_command(source, *args), os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ends_soon(pid):
    """An orphan that nothing has collected yet counts as ended."""
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.01)
    return False
