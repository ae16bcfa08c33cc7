"""rocdl-attach-target: says what each gpu.module is to be compiled for."""

from __future__ import annotations

import re

from lanewise.dialects.gpu.modules import GpuModule
from lanewise.dialects.rocdl.target import TargetAttr
from lanewise.ir.attributes import UNIT, ArrayAttr, StringAttr, dictionary
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import Error

_DEFAULT = TargetAttr()


def run(
    op: Op,
    *,
    module: str = "",
    triple: str = _DEFAULT.triple,
    chip: str = _DEFAULT.chip,
    features: str = _DEFAULT.features,
    abi: str = _DEFAULT.abi,
    O: int = _DEFAULT.level,
    l: tuple[str, ...] = (),
    wave64: bool = True,
    fast: bool = False,
    daz: bool = False,
    finite_only: bool = False,
    unsafe_math: bool = False,
    correct_sqrt: bool = True,
) -> None:
    switches = {
        "no_wave64": not wave64,
        "fast": fast,
        "daz": daz,
        "finite_only": finite_only,
        "unsafe_math": unsafe_math,
        "unsafe_sqrt": not correct_sqrt,
    }
    flags = {name: UNIT for name, is_set in switches.items() if is_set}
    link = ArrayAttr(tuple(map(StringAttr, l))) if l else None
    target = TargetAttr(O, triple, chip, features, abi, dictionary(flags) if flags else None, link)
    if problem := target.problem():
        raise Error(problem)
    try:
        matches = re.compile(module).search
    except re.error as error:
        raise Error(f"the option module={module} is no regular expression: {error}") from None
    for member in (member for region in op.regions for block in region.blocks for member in block.ops):
        if isinstance(member, GpuModule) and matches(member.sym_name):
            targets = member.attrs["targets"].value if "targets" in member.attrs else ()
            member.attrs["targets"] = ArrayAttr(tuple(dict.fromkeys((*targets, target))))
