"""Show a kernel's registers, LDS, occupancy and instruction mix, and what to mend in its hot loops.

FILE is as for `lanewise compile`, and so may be a Python file. It may also be a .hsaco or .co file.
With --grid and arguments, as for `lanewise run`, it also simulates the launch and counts LDS bank conflicts,
global-memory transactions and matrix instructions for each source line. No argument file is changed.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from lanewise.cli.launching import add_launch_arguments, launch_options, progress_bar, read_values
from lanewise.cli.options import add_target_arguments, source_in, target_options
from lanewise.cli.output import refuse_overwriting, write_output
from lanewise.report.analysis import analyze


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_target_arguments(parser, takes_code_objects=True)
    parser.add_argument("--json", action="store_true", help="print everything as JSON")
    parser.add_argument("--html", metavar="OUT", help="write a page with the source, its counts and the ISA")
    add_launch_arguments(parser, required=False)
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the disk cache")


def run(args: Namespace) -> None:
    values = read_values(args) if args.arguments or args.symbol else None
    refuse_overwriting(args.html, [args.file, *(values.files.paths if values else ())])
    options = target_options(args) | launch_options(args) | (values.options if values else {})
    arguments = values.arguments if values else ()
    source = source_in(args)
    with progress_bar() as progress:
        report = analyze(source, *arguments, **options, cache=not args.no_cache, progress=progress)
    if args.html:
        refuse_overwriting(
            args.html, {file for kernel in report.kernels.values() for file, _ in kernel.lines}
        )
        write_output(args.html, report.html())
    if args.json or not args.html:
        write_output(None, f"{report.json() if args.json else report}\n")
