"""Compile a kernel file to a code object.

FILE is MLIR, or LLVM IR if it ends in .ll or .llir. A .py file is run, as an import would, and gives the kernels
that its top-level names hold. Without -o, a code object is written to the current
folder under FILE's name with .hsaco, and text goes to standard output.
"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace

from lanewise.cli.options import add_target_arguments, source_in, target_options
from lanewise.cli.output import refuse_overwriting, write_output
from lanewise.codegen.compile import compile
from lanewise.program import load_for

_BINARY_FIELDS = {"hsaco": "hsaco", "asm": "asm", "llvm": "llvm_ir"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_target_arguments(parser)
    parser.add_argument("--kernel", metavar="NAME", help="the only one to compile; all by default")
    parser.add_argument("-o", "--output", metavar="OUT", help="the file to write, or - for standard output")
    parser.add_argument(
        "--emit",
        choices=(*_BINARY_FIELDS, "mlir"),
        default="hsaco",
        help="a code object (the default), assembly, optimised LLVM IR, or the llvm and rocdl dialects",
    )
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the disk cache")


def run(args: Namespace) -> None:
    options, output = target_options(args), args.output
    program, target = load_for(source_in(args), **options)
    if args.kernel is not None:
        program = program.only(args.kernel)
    if output is None and args.emit == "hsaco":
        output = os.path.splitext(os.path.basename(args.file))[0] + ".hsaco"
    refuse_overwriting(output, [args.file])
    if args.emit == "mlir":
        content = str(program.lowered(target)).rstrip("\n") + "\n"
    else:
        content = getattr(compile(program, cache=not args.no_cache, **options), _BINARY_FIELDS[args.emit])
    write_output(output, content)
