"""A block of code that finds the simulated chip where it looks for a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from multiprocessing import spawn
from typing import Unpack

from triton import knobs

from lanewise.ir.diagnostics import Error, suggestion
from lanewise.simulator.checks.catalogue import ignorable
from lanewise.simulator.launch.api import check_limits
from lanewise.target import find_chip
from lanewise.triton.driver import as_tritons_driver
from lanewise.triton.options import Options
from lanewise.triton.patching import Patches, Shared
from lanewise.triton.state import Device, Tally, current, devices


@contextmanager
def device(chip: str, **options: Unpack[Options]) -> Iterator[Tally]:
    """Inside, `kernel[grid](...)` and torch's `device="cuda"` work as on `chip`, on the host's memory.

    `fast`, `ignore`, `timeout` and `threads` are as for `lw.simulate`. `machine_code` runs Triton's HSACO in
    place of its LLVM IR, and `every_config` checks all of an autotuner's configurations. Blocks may nest.
    Gives a count of the block's launches, faults and spills.
    """
    for name in options.keys() - Options.__optional_keys__:
        raise Error(f"device has no option '{name}'", help=suggestion(name, list(Options.__optional_keys__)))
    if knobs.runtime.interpret:
        raise Error(
            "Triton's interpreter is on, so nothing would be simulated", help="unset TRITON_INTERPRET"
        )
    ignorable(options.get("ignore", ()))
    check_limits(options.get("threads"), options.get("timeout"))
    new = Device(find_chip(chip), options)
    with ExitStack() as stack:
        if devices:
            stack.callback(devices[-1].tally.add, new.tally)
        devices.append(new)
        stack.callback(devices.remove, new)
        stack.enter_context(as_tritons_driver)
        stack.enter_context(_in_child_processes)
        if find_spec("torch"):
            from lanewise.triton.pytorch.install import as_a_gpu

            stack.enter_context(as_a_gpu())
        yield new.tally


class _Inheritance:
    """A process that `multiprocessing` starts afresh unpickles this before it imports the program."""

    def __reduce__(self) -> tuple[object, ...]:
        return _inherit, (current().chip.name, current().options)


_for_life = ExitStack()


def _inherit(chip: str, options: Options) -> None:
    _for_life.enter_context(device(chip, **options))


def _pass_on(patches: Patches) -> None:
    prepare = spawn.get_preparation_data
    patches.set(spawn, get_preparation_data=lambda name: prepare(name) | {"lanewise": _Inheritance()})


_in_child_processes = Shared(_pass_on)
