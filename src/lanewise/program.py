"""What `compile` and `simulate` are given: a file, a parsed module or a Python kernel.

A program's fingerprint is cheap and imports no dialect, so that a cache hit does no more than that.
"""

from __future__ import annotations

import os

from lanewise import cache
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.limits import MAX_FILE_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lanewise.ir.core import Op
    from lanewise.passes.target import Target

_LLVM_SUFFIXES = (".ll", ".llir")


class Program:
    name: str
    fingerprint: str  # covers locations too, which faults and errors show

    def module(self, target: Target) -> Op:
        """A fresh, verified module, which the caller may change."""
        raise NotImplementedError

    def lowered(self, target: Target, *, for_simulator: bool = False) -> Op:
        from lanewise.passes.pipeline import lower

        module = self.module(target)
        lower(module, target, for_simulator=for_simulator)
        return module

    def portable(self, target: Target) -> Program:
        """The same program in a form that pickles, and needs none of this machine's files."""
        from lanewise.ir.printer import print_op

        return TextProgram(print_op(self.module(target), locations=True), self.name, self.fingerprint)


class TextProgram(Program):
    def __init__(self, text: str, name: str, fingerprint: str | None = None) -> None:
        self.text, self.name = text, name
        self.is_llvm = fingerprint is None and name.endswith(_LLVM_SUFFIXES)
        self.fingerprint = fingerprint or cache.digest(f"{name}\0{text}")

    def module(self, target: Target) -> Op:
        if self.is_llvm:
            from lanewise.llvmir.reader import read_llvm

            return read_llvm(self.text, self.name)
        from lanewise.ir.parser import parse

        return parse(self.text, self.name)

    def portable(self, target: Target) -> Program:
        return self


class ModuleProgram(Program):
    def __init__(self, module: Op) -> None:
        self.original, self.name = module, module.location.file
        self.fingerprint = _structure_digest(module)

    def module(self, target: Target) -> Op:
        from lanewise.ir.verifier import verify

        verify(self.original)
        return self.original.clone()


class KernelProgram(Program):
    def __init__(self, kernel: Any) -> None:
        self.kernel, self.name = kernel, getattr(kernel, "__name__", "kernel")
        self.fingerprint = kernel.fingerprint()

    def module(self, target: Target) -> Op:
        return self.kernel.build_module(target.chip, target.wave)


def load(source: Any) -> Program:
    if isinstance(source, Program):
        return source
    if isinstance(source, (str, os.PathLike)):
        name = os.fsdecode(source)
        return TextProgram(read_source(name), name)
    if hasattr(source, "build_module"):
        return KernelProgram(source)
    if getattr(source, "name", None) == "builtin.module":
        return ModuleProgram(source)
    raise CompileError(
        f"expected a file name, a module or a kernel, but got a value of type {type(source).__name__}",
        help="a Python function needs the @lw.kernel decorator" if callable(source) else None,
    )


def read_source(name: str) -> str:
    if "\n" in name or "\0" in name:
        raise CompileError("a string is taken as a file name, but this is text", help="pass lw.parse(text)")
    try:
        with open(name, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"cannot read the file: {error.strerror}", Location(name)) from None
    if len(text) > MAX_FILE_BYTES:
        raise CompileError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", Location(name))
    return text


def _structure_digest(module: Op) -> str:
    """Taken on every call, as a module can be changed in place; so it avoids the cost of printing."""
    numbers: dict[object, str] = {}
    parts: list[str] = []
    for op in module.walk():
        place = op.location
        parts.append(f"{op.name} {place.file}:{place.line}:{place.column} {place.caller}")
        for item in (op.parent, *op.operands, *op.successors, *op.results):
            parts.append(numbers.get(item) or numbers.setdefault(item, str(len(numbers))))
        for result in op.results:
            parts.append(result.type.text)
        for name, attribute in op.attrs.items():
            parts += name, attribute.text
        for region in op.regions:
            parts.append("{")
            for block in region.blocks:
                parts.append(numbers.setdefault(block, str(len(numbers))))
                for argument in block.args:
                    number = numbers.setdefault(argument, str(len(numbers)))
                    parts += number, getattr(argument, "name", ""), argument.type.text
    return cache.digest("\0".join(parts))
