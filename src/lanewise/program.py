"""What `compile` and `simulate` are given: a file, a parsed module or a Python kernel.

A program's fingerprint is cheap and imports no dialect, so that a cache hit does no more than that.
"""

from __future__ import annotations

import os
import re
import time
from functools import lru_cache, partial
from typing import NamedTuple

from lanewise import cache
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.files import read_source
from lanewise.ir.limits import MAX_FILE_BYTES, MAX_LLVM_FILE_BYTES
from lanewise.target import Target, make_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol, TypeAlias

    from lanewise.hardware.chips import Chip
    from lanewise.ir.core import Op

    class Traceable(Protocol):
        def trace(self, chip: Chip, wave: int, /) -> Op: ...

    class Compiled(Protocol):
        hsaco: bytes

    Source: TypeAlias = "str | os.PathLike[str] | Op | Traceable | Program"

_CODE_OBJECT_SUFFIXES = (".hsaco", ".co")
_LLVM_SUFFIXES = (".ll", ".llir")
_WAVE_MARKERS = "subgroup_size = ", r"\+wavefrontsize", r"lanewise\.wave = "  # IREE's, LLVM's and ours
_LARGE_FILE_BYTES = 1 << 20
_SETTLING_NS = 3 * 10**9  # A file system's clock may tick so slowly that a newer change has the same time.


class Promises(NamedTuple):
    """What a kernel's producer does on purpose, which the simulator would otherwise report as bugs."""

    copies_in_lds: bool = False
    """Several waves may store one element by the same instruction, and any wave's copy will do."""
    unused_lds_address: int | None = None
    """Lanes that are to store nothing get this address, since LDS drops what is out of range."""
    unbounded_buffer_bytes: int | None = None
    """A buffer of this size stands for a pointer, and its lanes are switched off by an offset of 2^31."""


# Triton's layouts repeat elements across waves, and a reduction may round each copy differently.
TRITON_PROMISES = Promises(True, unused_lds_address=0x7FFFFFFF, unbounded_buffer_bytes=0x7FFFFFFE)


class Program:
    promises = Promises()  # whoever sets them keeps the fingerprint apart from that of a program without
    name: str
    fingerprint: str  # covers locations too, which faults and errors show
    choose: Callable[[list[str]], str] | None = None  # picks the one kernel that counts

    def only(self, kernel: str | None) -> Program:
        """The kernel of that name, or the only one, with what it reaches."""
        from copy import copy

        narrowed = copy(self)
        narrowed.choose = partial(_kernel_symbol, kernel, self.name)
        narrowed.fingerprint = f"{self.fingerprint} {kernel!r}"
        return narrowed

    def module(self) -> Op:
        """A fresh, verified module, which the caller may change."""
        raise NotImplementedError

    def lowered(self, target: Target, *, for_simulator: bool = False) -> Op:
        from lanewise.passes.pipeline import lower

        module = self.module()
        lower(module, target, for_simulator=for_simulator, choose=self.choose)
        return module

    def stated_waves(self) -> set[int]:
        """The wave sizes that its kernels say they were made for."""
        return set()

    def portable(self) -> Program:
        """The same program in a form that pickles, and needs none of this machine's files."""
        return self


def _kernel_symbol(name: str | None, file: str, symbols: list[str]) -> str:
    from lanewise.abi.names import kernel_symbol

    return kernel_symbol(symbols, name, Location(file))


class TextProgram(Program):
    def __init__(self, text: str, name: str, fingerprint: str, is_llvm: bool = False) -> None:
        self.text, self.name, self.fingerprint, self.is_llvm = text, name, fingerprint, is_llvm
        self._waves: set[int] | None = None

    def module(self) -> Op:
        if self.is_llvm:
            from lanewise.llvmir.reader import read_llvm

            return read_llvm(self.text, self.name, choose=self.choose)
        from lanewise.ir.parser import parse

        try:
            return parse(self.text, self.name)
        except CompileError as error:
            from lanewise.dialects.excerpt import excerpt

            if self.choose and (part := excerpt(self.text, self.choose)) != self.text:
                return parse(part, self.name)
            if any(sign in f"\n{self.text}" for sign in ("\ndefine ", "\ntarget triple = ")):
                error.help = (
                    "this looks like LLVM IR, which is read from files whose names end in .ll or .llir"
                )
            raise

    def stated_waves(self) -> set[int]:
        if self._waves is None:  # A large file is kept from one launch to the next.
            self._waves = _waves_in(self.text)
        return set(self._waves)


class ModuleProgram(Program):
    def __init__(self, original: Op, fingerprint: str, verified: bool) -> None:
        self.original, self.fingerprint, self.verified = original, fingerprint, verified
        self.name = original.location.file

    def module(self) -> Op:
        from lanewise.ir.verifier import verify

        if not self.verified:
            verify(self.original)
        return self.original.clone()

    def stated_waves(self) -> set[int]:
        found, tables = set[int](), [self.original]
        for table in tables:
            members = [op for region in table.regions for block in region.blocks for op in block.ops]
            tables += [op for op in members if op.symbol_table]
            for op in (table, *members):
                found |= _waves_in(" ".join(f"{key} = {value}" for key, value in op.attrs.items()))
        return found

    def portable(self) -> Program:
        from lanewise.ir.printer import print_op

        return TextProgram(print_op(self.module(), locations=True), self.name, self.fingerprint)


def _waves_in(text: str) -> set[int]:
    matches = [found for marker in _WAVE_MARKERS for found in re.finditer(rf"{marker}(32|64)\b", text)]
    lines = [
        (text[text.rfind("\n", 0, found.start()) + 1 : found.start()], int(found[1])) for found in matches
    ]
    return {size for before, size in lines if "//" not in before and ";" not in before}


def load_for(
    source: Source,
    chip: str | None,
    wave: int | None = None,
    saturate_fp8: bool = False,
    bare_pointers: bool = False,
) -> tuple[Program, Target]:
    """Without `wave`, the target has the one size that the program states, or else the chip's default."""
    if chip is None:
        raise CompileError(
            "only a code object says which chip it is for", help="give the chip, such as gfx942"
        )
    target = make_target(chip, wave, saturate_fp8, bare_pointers)
    program = load(source, target)
    if wave is None and len(target.chip.waves) > 1 and len(stated := program.stated_waves()) == 1:
        target = target._replace(wave=stated.pop())
    return program, target


def is_machine_code(source: object) -> bool:
    if isinstance(source, (str, os.PathLike)):
        return os.fsdecode(source).lower().endswith(_CODE_OBJECT_SUFFIXES)
    return hasattr(source, "hsaco")


def load(source: Source, target: Target) -> Program:
    if isinstance(source, Program):
        return source
    if isinstance(source, (str, os.PathLike)):
        return _load_file(os.fsdecode(source))
    from lanewise.ir.core import Op

    if isinstance(source, Op):
        if source.name == "builtin.module":
            return ModuleProgram(source, _structure_digest(source), verified=False)
    elif hasattr(source, "trace") and not hasattr(source, "shape"):  # Arrays have a trace method too.
        return _traced_program(source.trace(target.chip, target.wave))
    raise CompileError(
        f"expected a file name, a module or a kernel, but got a value of type {type(source).__name__}",
        help="a Python function needs the @lw.kernel decorator" if callable(source) else None,
    )


def _load_file(name: str) -> Program:
    if ("\n" in name or "{" in name) and not os.path.exists(name):
        raise CompileError("a string is taken as a file name, but this is text", help="pass lw.parse(text)")
    if name.lower().endswith(".py"):
        raise CompileError(
            "a file must hold MLIR or LLVM IR, not Python",
            Location(name),
            help="pass the kernel itself to lw.compile or lw.simulate, or save its .mlir(chip=...) to a file",
        )
    identity = cache.file_identity(name) if "\0" not in name else None
    if identity and identity[1] and identity[3] < time.time_ns() - _SETTLING_NS:
        return (_read_large_file if identity[1] > _LARGE_FILE_BYTES else _read_small_file)(identity)
    return _read_file(name)


def _read_settled_file(identity: cache.FileIdentity) -> Program:
    """Reading and hashing it anew could take longer than a launch of one of its kernels."""
    return _read_file(identity[0])


_read_small_file, _read_large_file = (lru_cache(count)(_read_settled_file) for count in (32, 1))


def _read_file(name: str) -> Program:
    is_llvm = name.lower().endswith(_LLVM_SUFFIXES)
    text = read_source(name, name, MAX_LLVM_FILE_BYTES if is_llvm else MAX_FILE_BYTES)
    program = TextProgram(text, name, cache.digest(f"{name}\0{cache.digest(text)}"), is_llvm)
    if name.lower().endswith(".llir"):  # the documented way to pass a file of Triton's
        program.promises = TRITON_PROMISES
    return program


@lru_cache(maxsize=64)
def _traced_program(module: Op) -> Program:
    """A kernel hands out the same module, which nobody changes, until one of its captured values does."""
    return ModuleProgram(module, _structure_digest(module), verified=True)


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
