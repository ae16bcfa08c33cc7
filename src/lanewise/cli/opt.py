"""lanewise-opt: run MLIR's passes for AMD GPUs, with the flags of mlir-opt."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TypeVar

from lanewise.cli.mlir_tool import Command, Process, run_tool
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import Error
from lanewise.ir.parser import parse
from lanewise.ir.printer import print_op
from lanewise.ir.verifier import verify
from lanewise.passes.registry import PASSES, Nested, Pass, make_pass, parse_pipeline, schedule

T = TypeVar("T")

FLAGS = {
    **dict.fromkeys(PASSES, 'a pass; its options go after "="'),
    "pass-pipeline": "passes as builtin.module(pass{option=value},gpu.module(pass))",
    "mlir-print-ir-after-all": "print the IR to standard error after each pass",
    "mlir-print-ir-before-all": "the same before each pass",
    "mlir-print-ir-after": "the same after the passes named behind the '='",
    "mlir-print-ir-before": "the same before them",
    "mlir-timing": "print the time of each step to standard error",
    "verify-each": "verify after each pass, not only after the last",
}


def main(arguments: Sequence[str] | None = None) -> int:
    return run_tool(__doc__, FLAGS, _prepare, arguments)


def _prepare(command: Command) -> Process:
    steps: list[Pass | Nested] = [
        make_pass(name, options) for name, options in command.flags if name in PASSES
    ]
    if command.has("pass-pipeline"):
        if steps:
            raise Error("give passes either as flags or with --pass-pipeline, not both")
        steps = parse_pipeline(command.values["pass-pipeline"])
    return lambda text, file, first_line: _Run(command).process(steps, text, file, first_line)


class _Run:
    def __init__(self, command: Command) -> None:
        self.command = command
        self.seconds: dict[str, float] = {}

    def process(self, steps: list[Pass | Nested], text: str, file: str, first_line: int) -> str:
        options = {
            "allow_unregistered": self.command.has("allow-unregistered-dialect"),
            "first_line": first_line,
        }
        module = self._timed("Parser", parse, text, file, **options)
        for step, op in schedule(steps, module):
            self._dump("Before", step, op)
            self._timed(step.name, step.run, op)
            if self.command.has("verify-each"):
                self._timed("Verifier", verify, op)
            self._dump("After", step, op)
        if steps:
            self._timed("Verifier", verify, module)
        output = self._timed("Output", print_op, module, **self.command.print_options())
        if self.command.has("mlir-timing"):
            self._report()
        return output + "\n"

    def _timed(self, name: str, work: Callable[..., T], *arguments: object, **options: object) -> T:
        start = perf_counter()
        result = work(*arguments, **options)
        self.seconds[name] = self.seconds.get(name, 0.0) + perf_counter() - start
        return result

    def _dump(self, when: str, step: Pass, op: Op) -> None:
        flag = f"mlir-print-ir-{when.lower()}"
        named = [name for given, names in self.command.flags if given == flag for name in names.split(",")]
        if self.command.has(f"{flag}-all") or step.name in named:
            text = print_op(op, **self.command.print_options())
            print(f"// -----// IR Dump {when} {step.name} ({step.name}) //----- //\n{text}", file=sys.stderr)

    def _report(self) -> None:
        total = sum(self.seconds.values())
        lines = ["Execution time report", f"  Total Execution Time: {total:.4f} seconds", ""]
        lines += [
            f"  {time:8.4f} ({time / total:6.1%})  {name}"
            for name, time in (self.seconds | {"Total": total}).items()
        ]
        print("\n".join(lines), file=sys.stderr)
