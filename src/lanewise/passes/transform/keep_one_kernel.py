"""Drops all code that one kernel does not reach, so that nothing in it can refuse the module."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir.core import Op
from lanewise.ir.symbols import symbol_name
from lanewise.passes.lower.conversion.calls import is_kernel
from lanewise.passes.transform.isolate_device_code import members
from lanewise.passes.transform.symbol_dce import remove_unused_symbols


def keep_one_kernel(module: Op, choose: Callable[[list[str]], str]) -> None:
    """`module` holds one gpu.module. Globals that the host can name stay."""
    (device,) = members(module)
    chosen = choose([name for op in members(device) if is_kernel(op) and (name := symbol_name(op))])
    if len(members(device)) > 1:
        remove_unused_symbols(device, lambda op: symbol_name(op) != chosen and not _is_public_global(op))


def _is_public_global(op: Op) -> bool:
    return op.name.endswith(".global") and "linkage" not in op.attrs
