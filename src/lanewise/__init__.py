"""MLIR's AMD GPU stack in Python: compile kernels to HSACO, and run them lane by lane on any CPU.

Each name is imported on first use, so that a command loads only what it needs.

PYTEST_DONT_REWRITE keeps pytest from warning that this package, which has a plugin, was imported before it.
"""

import sys
from importlib import import_module
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanewise.codegen.binary import Binary as Binary
    from lanewise.codegen.compile import compile as compile
    from lanewise.codegen.sweep import compile_many as compile_many
    from lanewise.ir.diagnostics import CompileError as CompileError
    from lanewise.ir.diagnostics import Error as Error
    from lanewise.ir.diagnostics import KernelFault as KernelFault
    from lanewise.ir.parser import parse as parse
    from lanewise.language.public import *  # noqa: F403
    from lanewise.report.analysis import analyze as analyze
    from lanewise.report.captured import captured as captured
    from lanewise.report.layout import layout as layout
    from lanewise.simulator.launch.api import simulate as simulate
    from lanewise.verification.verify import verify as verify

__version__ = "0.1.0"

_HOMES = {
    "analyze": "report.analysis",
    "Binary": "codegen.binary",
    "captured": "report.captured",
    "compile": "codegen.compile",
    "compile_many": "codegen.sweep",
    "CompileError": "ir.diagnostics",
    "Error": "ir.diagnostics",
    "KernelFault": "ir.diagnostics",
    "layout": "report.layout",
    "parse": "ir.parser",
    "simulate": "simulator.launch.api",
    "verify": "verification.verify",
}


def __getattr__(name: str) -> object:
    if name.isidentifier() and not name.startswith("_"):
        if name not in _HOMES and PathFinder.find_spec(name, __path__):  # noqa: F405
            return import_module(f"lanewise.{name}")
        home = import_module(f"lanewise.{_HOMES[name]}") if name in _HOMES else _language()
        if hasattr(home, name):
            return globals().setdefault(name, getattr(home, name))
    raise AttributeError(f"module 'lanewise' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*_HOMES, *(name for name in vars(_language()) if name[0] != "_")})


def _language() -> object:
    from lanewise import worker
    from lanewise.codegen import BACKEND
    from lanewise.ir.garbage import collector_paused

    # Whoever writes a kernel will need LLVM, which takes as long to load as the language does.
    if "lanewise.language.public" not in sys.modules:
        worker.prepare(BACKEND)
    with collector_paused():
        return import_module("lanewise.language.public")
