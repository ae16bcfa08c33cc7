"""The options of a simulated device, and their flags on a command line."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypedDict


class Options(TypedDict, total=False):
    fast: bool
    ignore: Collection[str]
    timeout: float | None
    threads: int | None
    machine_code: bool
    every_config: bool


def add_flags(add: Callable[..., object], prefix: str = "") -> None:
    """`add` is argparse's `add_argument`, or pytest's `addoption`."""
    switch = {"action": "store_true", "default": None}
    add(f"--{prefix}fast", **switch, help="check bounds only, for speed")
    add(
        f"--{prefix}ignore",
        action="extend",
        type=lambda kinds: kinds.split(","),
        metavar="KIND[,KIND]",
        help="kinds of fault to let pass",
    )
    add(f"--{prefix}timeout", type=float, metavar="SECONDS", help="the time that one launch may take")
    add(f"--{prefix}threads", type=int, metavar="N", help="the host threads that one launch may use")
    add(f"--{prefix}machine-code", **switch, help="run Triton's HSACO, not its LLVM IR")
    add(f"--{prefix}every-config", **switch, help="check every autotune configuration, not only the first")


def from_flags(namespace: object, prefix: str = "") -> Options:
    options = Options()
    for name in Options.__optional_keys__:
        if (value := getattr(namespace, prefix.replace("-", "_") + name)) is not None:
            options[name] = value  # type: ignore[literal-required]
    return options
