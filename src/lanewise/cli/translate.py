"""lanewise-translate: llvm and rocdl ops to LLVM IR and back, with the flags of mlir-translate."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from lanewise.cli.mlir_tool import Command, Process, run_tool
from lanewise.ir.diagnostics import Error

FLAGS = {
    "mlir-to-llvmir": "read MLIR and write LLVM IR",
    "import-llvm": "read LLVM IR and write MLIR",
    "line-tables": "with --mlir-to-llvmir, keep each op's source line as debug info",
}


def main(arguments: Sequence[str] | None = None) -> int:
    return run_tool(__doc__, FLAGS, _prepare, arguments)


def _prepare(command: Command) -> Process:
    if command.has("mlir-to-llvmir") == command.has("import-llvm"):
        raise Error("choose one translation", help="pass either --mlir-to-llvmir or --import-llvm")
    return partial(_import if command.has("import-llvm") else _export, command)


def _export(command: Command, text: str, file: str, first_line: int) -> str:
    from lanewise.ir.parser import parse
    from lanewise.llvmir.writer import write_llvm

    module = parse(
        text, file, allow_unregistered=command.has("allow-unregistered-dialect"), first_line=first_line
    )
    return write_llvm(module, line_tables=command.has("line-tables"))


def _import(command: Command, text: str, file: str, first_line: int) -> str:
    from lanewise.ir.printer import print_op
    from lanewise.llvmir.reader import read_llvm

    return print_op(read_llvm(text, file, first_line), **command.print_options()) + "\n"
