"""Triton's LLVM IR or its machine code as a program for the simulator, with the Python arguments' names added."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from lanewise import cache
from lanewise.ir.diagnostics import Location
from lanewise.program import TRITON_PROMISES, TextProgram

if TYPE_CHECKING:
    from lanewise.ir.core import Op


_BLANKS = r"(?:\\0A| )*"
# Triton's `smid` and `memrealtime` are inline assembly, which would need an assembler.
_AS_INTRINSICS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"s_getreg_b32 \$0, hwreg\((\d+), (\d+), (\d+)\)": lambda field: (
        f"@llvm.amdgcn.s.getreg(i32 {int(field[1]) | int(field[2]) << 6 | int(field[3]) - 1 << 11})"
    ),
    r"s_memrealtime \$0\\0A +s_waitcnt vmcnt\(0\)": "@llvm.amdgcn.s.memrealtime()",
    r"s_sendmsg_rtn_b64 \$0, sendmsg\(MSG_RTN_GET_REALTIME\)\\0A +s_wait(?:cnt lgkmcnt\(0\)|_kmcnt 0)": (
        "@llvm.amdgcn.s.sendmsg.rtn.i64(i32 131)"
    ),
}


class _KernelProgram(TextProgram):
    promises = TRITON_PROMISES

    def __init__(self, name: str, text: str, argument_names: tuple[str, ...]) -> None:
        for assembly, call in _AS_INTRINSICS.items() if " asm " in text else ():
            text = re.sub(rf'asm (?:sideeffect )?"{_BLANKS}{assembly}{_BLANKS}", "=r"\(\)', call, text)
        super().__init__(text, f"{name}.llir", cache.digest(f"{text}{argument_names}"), is_llvm=True)
        self.argument_names = argument_names

    def module(self) -> Op:
        from lanewise.abi.lowered import kernel_functions
        from lanewise.ir.attributes import ArrayAttr, StringAttr, TypeAttr
        from lanewise.ir.types import FunctionType

        module = super().module()
        for kernel in kernel_functions(module).values():
            inputs = tuple(argument.type for argument in kernel.regions[0].entry.args)
            kernel.attrs["lanewise.signature"] = TypeAttr(FunctionType(inputs, ()))
            kernel.attrs["lanewise.arg_names"] = ArrayAttr(tuple(map(StringAttr, self.argument_names)))
        return module


class _MachineCode:
    promises = TRITON_PROMISES

    def __init__(self, name: str, hsaco: bytes, argument_names: tuple[str, ...], location: Location) -> None:
        from lanewise.abi.metadata import signature_from_metadata
        from lanewise.codegen.binary import read_metadata

        (entry,) = read_metadata(hsaco)["amdhsa.kernels"]
        signature = signature_from_metadata(entry, location)
        named = tuple(each._replace(name=name) for each, name in zip(signature.parameters, argument_names))
        self.hsaco, self.signatures = hsaco, {name: signature._replace(parameters=named, foreign=False)}


machine_code = lru_cache(maxsize=256)(_MachineCode)
kernel_program = lru_cache(maxsize=256)(_KernelProgram)
