"""Triton's kernels in the simulator: compiled by Triton for the chip, without a GPU, then run lane by lane.

Each name is imported on first use, as pytest loads this package's plugin in every run.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanewise.triton.activation import device
    from lanewise.triton.launch import simulate

__all__ = ["device", "simulate"]

_HOMES = {"device": "activation", "simulate": "launch"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from lanewise.triton.versions import require_triton

    require_triton()
    return globals().setdefault(name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))
