"""Functions that helpers share and call by name. A parameter whose name ends in `_at` is a pointer."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import signature

from lanewise.simulator.checks.support.observer import Service
from lanewise.simulator.emitter import Function, Module
from lanewise.simulator.state import InsertionPoint, Mode


def write_services(services: Sequence[Service], mode: Mode) -> str:
    """Each takes a place, then the mode if it asks for that, and then its values."""
    module = Module()
    for service in services:
        _, *names = signature(service).parameters
        fixed = [mode] if "mode" in names else []
        types = ["ptr" if name.endswith("_at") else "i64" for name in names[len(fixed) :]]
        f = Function(module, f"lanewise.{service.__name__}", ["ptr", "i32", *types])
        f.attributes += " noinline"
        if result := service(InsertionPoint(f), *fixed, *f.parameters[2:]):
            f.returns = result.type
            f.ret(result)
        f.finish()
    return str(module)
