"""The named passes of mlir-opt, and pipelines of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, NamedTuple

from lanewise.ir.core import Op
from lanewise.ir.diagnostics import Error, listed, suggestion, unexpected

# A pass is `run(op, *, option=default)` in its module, which is imported only when the pass is asked for.
# Its options are its keyword parameters, with `-` for `_`, each of its default's type (str for None).
PASSES = {
    "amdgpu-emulate-atomics": "passes.transform.amdgpu_emulate_atomics",
    "amdgpu-fold-memrefs-ops": "passes.transform.amdgpu_fold_memrefs_ops",
    "amdgpu-maskedload-to-load": "passes.transform.amdgpu_maskedload_to_load",
    "amdgpu-resolve-strided-metadata": "passes.transform.amdgpu_resolve_strided_metadata",
    "canonicalize": "passes.transform.canonicalize",
    "convert-amdgpu-to-rocdl": "passes.lower.amdgpu.to_rocdl",
    "convert-arith-to-amdgpu": "passes.numerics.arith_to_amdgpu",
    "convert-arith-to-llvm": "passes.lower.arith_to_llvm",
    "convert-cf-to-llvm": "passes.lower.cf_to_llvm",
    "convert-func-to-llvm": "passes.lower.func_to_llvm",
    "convert-gpu-to-rocdl": "passes.lower.gpu.to_rocdl",
    "convert-index-to-llvm": "passes.lower.index_to_llvm",
    "convert-math-to-llvm": "passes.lower.math_to_llvm",
    "convert-math-to-rocdl": "passes.lower.math_to_rocdl",
    "convert-scf-to-cf": "passes.lower.scf_to_cf",
    "convert-to-llvm": "passes.lower.to_llvm",
    "convert-ub-to-llvm": "passes.lower.ub_to_llvm",
    "convert-vector-to-llvm": "passes.lower.vector.to_llvm",
    "convert-vector-to-scf": "passes.lower.vector.to_scf",
    "cse": "passes.transform.cse",
    "expand-strided-metadata": "passes.lower.memref.expand_strided_metadata",
    "finalize-memref-to-llvm": "passes.lower.memref.to_llvm",
    "fold-memref-alias-ops": "passes.transform.fold_memref_alias_ops",
    "gpu-kernel-outlining": "passes.transform.gpu_kernel_outlining",
    "gpu-lower-to-rocdl-pipeline": "codegen.rocdl_pipeline",
    "gpu-module-to-binary": "codegen.gpu_module_to_binary",
    "gpu-to-llvm": "passes.lower.gpu.host",
    "inline": "passes.transform.inline",
    "loop-invariant-code-motion": "passes.transform.loop_invariant_code_motion",
    "lower-affine": "passes.lower.affine",
    "reconcile-unrealized-casts": "passes.transform.reconcile_unrealized_casts",
    "rocdl-attach-target": "passes.transform.rocdl_attach_target",
    "strip-debuginfo": "passes.transform.strip_debuginfo",
    "symbol-dce": "passes.transform.symbol_dce",
}

# Options that a pipeline which mlir-opt printed spells out, and that Lanewise cannot change.
_CPU_EXTENSIONS = ("amx", "arm-bf16", "arm-i8mm", "arm-neon", "arm-sve", "x86vector")
_ONLY_AT_DEFAULT = {
    "canonicalize": {"max-num-rewrites": "-1", "cse-between-iterations": "false"},
    "convert-to-llvm": {"dynamic": "false"},
    "convert-vector-to-llvm": {f"enable-{name}": "false" for name in _CPU_EXTENSIONS},
    "gpu-kernel-outlining": {"data-layout-str": ""},
    "gpu-to-llvm": {"intersperse-sizes-for-kernels": "false"},
    "inline": {"inlining-threshold": "4294967295"},
}

_OPTION = re.compile(r"""([^\s=]+)(?:=("[^"]*"|'[^']*'|\{[^}]*\}|\S*))?""")
_STEP = re.compile(r"\s*([\w.-]+)\s*(?:(\()|\{((?:[^{}]|\{[^{}]*\})*)\})?\s*")
_TRUTH = {"": True, "true": True, "1": True, "false": False, "0": False}


class Pass(NamedTuple):
    name: str
    function: Callable[..., object]
    options: dict[str, Any]

    def run(self, op: Op) -> None:
        try:
            self.function(op, **self.options)
        except Error as error:
            error.location = error.location or op.location
            raise
        except Exception as failure:
            raise unexpected(failure, op.location, f"the pass {self.name}") from failure


class Nested(NamedTuple):
    """Steps to run on each op of one name directly inside."""

    anchor: str
    steps: list[Pass | Nested]


def pass_function(name: str) -> Any:
    if name not in PASSES:
        raise Error(
            f"unknown pass '{name}'", help=suggestion(name, list(PASSES)) or "--help lists the passes"
        )
    module, _, function = PASSES[name].partition(":")
    return getattr(import_module(f"lanewise.{module}"), function or "run")


def make_pass(name: str, options: str = "") -> Pass:
    """`options` is in mlir-opt's notation: `chipset=gfx942 saturate-fp8-truncf`."""
    function = pass_function(name)
    keys = {key.replace("_", "-"): key for key in function.__kwdefaults__ or ()}
    values = {}
    for option, text in _OPTION.findall(
        options.strip().removeprefix("{").removesuffix("}" if options.startswith("{") else "")
    ):
        if (default := _ONLY_AT_DEFAULT.get(name, {}).get(option)) is not None:
            if text != default:
                raise Error(f"{name} takes the option '{option}' only at its default, '{default}'")
            continue
        if option not in keys:
            raise Error(f"{name} has no option '{option}'", help=f"it takes {listed(keys) or 'none'}")
        text = text[1:-1] if text[:1] in "\"'{" else text
        try:
            values[keys[option]] = _option_value(text, function.__kwdefaults__[keys[option]])
        except (KeyError, ValueError):
            raise Error(f"'{text}' is not a value for the option '{option}' of {name}") from None
    return Pass(name, function, values)


def _option_value(text: str, default: object) -> object:
    if isinstance(default, bool):
        return _TRUTH[text.lower()]
    if isinstance(default, tuple):
        return tuple(filter(None, text.split(",")))
    return int(text) if isinstance(default, int) else text


def parse_pipeline(text: str) -> list[Pass | Nested]:
    """The steps inside `builtin.module(...)`."""
    outermost: list[Pass | Nested] = []
    open_lists, position = [outermost], 0
    while position < len(text):
        if text[position] in ", \n\t":
            position += 1
        elif text[position] == ")" and len(open_lists) > 1:
            open_lists.pop()
            position += 1
        elif match := _STEP.match(text, position):
            step = Nested(match[1], []) if match[2] else make_pass(match[1], match[3] or "")
            open_lists[-1].append(step)
            open_lists += [step.steps] if isinstance(step, Nested) else []
            position = match.end()
        else:
            raise Error(f"cannot read the pass pipeline from '{text[position:]}'")
    if len(open_lists) > 1:
        raise Error("a '(' in the pass pipeline is never closed")
    if (
        len(outermost) != 1
        or not isinstance(whole := outermost[0], Nested)
        or whole.anchor not in ("builtin.module", "any")
    ):
        raise Error("a pass pipeline runs on the outermost module", help="write builtin.module(pass,pass)")
    return whole.steps


def schedule(steps: list[Pass | Nested], op: Op) -> Iterator[tuple[Pass, Op]]:
    """Each pass with the op to run it on. Run each before asking for the next."""
    for step in steps:
        if isinstance(step, Pass):
            yield step, op
            continue
        for inner in [inner for region in op.regions for block in region.blocks for inner in block.ops]:
            if inner.name == step.anchor or (step.anchor == "any" and inner.isolated):
                yield from schedule(step.steps, inner)
