"""What lanewise-opt and lanewise-translate share: MLIR's way with flags, input, output and diagnostics."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence

from lanewise.cli.output import refuse_overwriting, write_output
from lanewise.cli.status import as_whole_process, exit_status, version_text
from lanewise.ir.diagnostics import Error, Location, QuotedLocation, suggestion
from lanewise.ir.files import read_source
from lanewise.ir.limits import MAX_FILE_BYTES, MAX_LLVM_FILE_BYTES

SPLIT_MARKER = "// -----"
COMMON_FLAGS = {
    "o": "write to this file, not to standard output",
    "split-input-file": f"treat each part between lines of '{SPLIT_MARKER}' as a file of its own",
    "verify-diagnostics": "succeed if the errors are just those that expected-error comments announce",
    "allow-unregistered-dialect": "carry along generic ops and types of unknown dialects",
    "mlir-print-op-generic": "print every op in the generic form",
    "mlir-print-debuginfo": "print each op's location",
    "mlir-print-local-scope": "print affine maps in place, not as aliases",
    "mlir-disable-threading": "accepted, with no effect",
    "help": "show this text",
    "version": "show the version",
}
_TAKE_A_VALUE = ("o", "pass-pipeline")
_EXPECTATION = (
    r"expected-(error|warning|note|remark)(-re)? *(?:@([-+]\d+|above|below|unknown))? *\{\{(.*)\}\}\s*$"
)


class Command:
    """Flags take one dash or two, and keep their order."""

    def __init__(self, arguments: Sequence[str], known: dict[str, str]) -> None:
        self.known = known | COMMON_FLAGS
        self.flags: list[tuple[str, str]] = []
        files, words = [], iter(arguments)
        for word in words:
            name, equals, value = word.lstrip("-").partition("=")
            if word == "-" or not word.startswith("-"):
                files.append(word)
            elif (name := {"h": "help", "p": "pass-pipeline"}.get(name, name)) not in self.known:
                raise Error(f"unknown flag '{word}'", help=suggestion(name, list(self.known)) or "see --help")
            elif name in _TAKE_A_VALUE and not equals and not (value := next(words, "")):
                raise Error(f"'{word}' needs a value")
            else:
                self.flags.append((name, value))
        if len(files) > 1:
            raise Error(f"expected one input file, but got {', '.join(files)}")
        self.input = files[0] if files else "-"
        self.values = dict(self.flags)

    def has(self, flag: str) -> bool:
        return self.values.get(flag, "false") not in ("false", "0")

    def print_options(self) -> dict[str, bool]:
        return {
            "generic": self.has("mlir-print-op-generic"),
            "locations": self.has("mlir-print-debuginfo"),
            "aliases": not self.has("mlir-print-local-scope"),
        }


# Turns one part of the input, given with its file name and first line, into the output for that part.
Process = Callable[[str, str, int], str]


def run_tool(
    summary: str,
    known: dict[str, str],
    prepare: Callable[[Command], Process],
    arguments: Sequence[str] | None,
) -> int:
    if arguments is None:
        as_whole_process()

    def work() -> int:
        command = Command(sys.argv[1:] if arguments is None else arguments, known)
        if command.has("help") or command.has("version"):
            print(_help(summary, command) if command.has("help") else version_text())
            return 0
        return _process_input(command, prepare(command))

    return exit_status(work)


def _help(summary: str, command: Command) -> str:
    flags = "\n".join(
        f"  {'-' if len(name) == 1 else '--'}{name:<36} {text}" for name, text in command.known.items()
    )
    return f"{summary}\n\nIt reads one file, or standard input. Flags take one dash or two.\n\n{flags}"


def _process_input(command: Command, process: Process) -> int:
    file = "<stdin>" if command.input == "-" else command.input
    limit = MAX_LLVM_FILE_BYTES if command.has("import-llvm") else MAX_FILE_BYTES
    source, destination = sys.stdin.fileno() if command.input == "-" else file, command.values.get("o", "-")
    # A pass's options may name more inputs, such as libraries to link.
    named = [word for flag, value in command.flags if flag != "o" for word in re.split("[=,{}() ]", value)]
    refuse_overwriting(destination, [source, *named])
    text = read_source(source, file, limit)
    marker = command.values.get("split-input-file") or SPLIT_MARKER
    outputs, problems, first_line = [], [], 1
    for part in re.split(f"{re.escape(marker)}(?!-)", text) if command.has("split-input-file") else [text]:
        errors = []
        try:
            outputs.append(process(part, file, first_line))
        except Error as error:
            outputs.append("")
            errors.append(error)
        problems += _unmet(part, file, first_line, errors) if command.has("verify-diagnostics") else errors
        first_line += part.count("\n")
    for problem in problems:
        print(problem, file=sys.stderr)
    if not problems or destination == "-":
        write_output(destination, f"{SPLIT_MARKER}\n".join(outputs))
    return 1 if problems else 0


def _unmet(text: str, file: str, first_line: int, errors: list[Error]) -> list[Error]:
    """Errors that no comment announces, and announced errors that did not come. Other severities are let be."""
    lines, problems = text.split("\n"), []
    errors = [each for error in errors for each in (error, *error.others)]
    matches = {
        n: match
        for n, line in enumerate(lines)
        if "expected-" in line and (match := re.search(_EXPECTATION, line))
    }
    for number, match in matches.items():
        severity, is_pattern, where, wanted = match.groups()
        if severity != "error":
            continue
        target = number + int(where) if where and where[0] in "+-" else number
        while where in ("above", "below") and target in matches:
            target += 1 if where == "below" else -1
        pieces = re.split(r"\{\{(.*?)\}\}", wanted) if is_pattern else [wanted]
        pattern = "".join(piece if n % 2 else re.escape(piece) for n, piece in enumerate(pieces))
        met = [
            error
            for error in errors
            if _meets(error, None if where == "unknown" else first_line + target, pattern)
        ]
        errors = [error for error in errors if error not in met]
        if not met:
            here = QuotedLocation(file, first_line + number, match.start() + 1, lines[number])
            problems.append(Error("this expected error did not come", here))
    return errors + problems


def _meets(error: Error, line: int | None, pattern: str) -> bool:
    try:
        return line in (None, (error.location or Location("")).line) and bool(
            re.search(pattern, error.message)
        )
    except re.error:
        return False
