"""The flags that say what to compile for, shared by the commands that take a kernel."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lanewise.program import Source


def add_target_arguments(parser: ArgumentParser, takes_code_objects: bool = False) -> None:
    """A code object says itself which chip it is for."""
    parser.add_argument(
        "--chip", required=not takes_code_objects, help="such as gfx942; `lanewise chips` lists them"
    )
    parser.add_argument(
        "--wave", type=int, metavar="LANES", help="lanes per wave: RDNA takes 64 as well as 32"
    )
    parser.add_argument(
        "--saturate-fp8", action="store_true", help="conversions to fp8 clamp to the largest finite value"
    )
    parser.add_argument(
        "--bare-pointers", action="store_true", help="pass each memref as one pointer, not as a descriptor"
    )


def source_in(args: Namespace) -> Source:
    """A Python file gives its kernels, and any other is read by its name."""
    if not args.file.lower().endswith(".py"):
        return args.file
    from lanewise.cli.python_files import PythonKernels

    return PythonKernels(args.file, args.kernel)


def target_options(args: Namespace) -> dict[str, Any]:
    """The flags as keyword arguments for `compile`, `simulate` or `make_target`."""
    return {name: getattr(args, name) for name in ("chip", "wave", "saturate_fp8", "bare_pointers")}
