"""The private names of PyTorch's eager mode that we use. Those of its compiler are in `compiling.py`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from lanewise.triton.patching import Patches

unintercepted = torch._C.DisableTorchFunction
parse_to = torch._C._nn._parse_to
FACTORIES: frozenset[object] = frozenset(_device_constructors())
OPERATORS = (OpOverload, OpOverloadPacket)
_BUILT_IN = ("aten::", "prim::", "prims::", "profiler::")


def default_device() -> torch.device | None:
    """That of `torch.set_default_device` or `with torch.device(...)`, whose mode runs after ours."""
    modes = _get_current_function_mode_stack()
    return modes[0].device if modes and isinstance(modes[0], DeviceContext) else None


def is_entered(mode: type[TorchFunctionMode]) -> bool:
    return any(isinstance(entered, mode) for entered in _get_current_function_mode_stack())


def is_custom(operator: OpOverload | OpOverloadPacket) -> bool:
    name = operator._qualified_op_name if isinstance(operator, OpOverloadPacket) else operator._name
    return not name.startswith(_BUILT_IN)


def written_for_cuda(library: torch.library.Library | None = None, operator: object = None) -> list[str]:
    """The custom operators, of all libraries or this one operator, that have a kernel in Python for "CUDA"."""
    keys = torch.library._impls
    if library:
        name = operator._name if isinstance(operator, OpOverload) else str(operator)
        keys = keys & {f"{library.ns}/{name.rpartition('::')[2]}/CUDA"}
    names = [key.removesuffix("/CUDA").replace("/", "::") for key in keys if key.endswith("/CUDA")]
    return [name for name in names if not name.startswith(_BUILT_IN) and torch._C._dispatch_has_kernel(name)]


def has_cpu_kernel(name: str) -> bool:
    return bool(torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, "CPU"))


def register_for_cpu(name: str, kernel: Callable[..., object]) -> Callable[[], None]:
    """Gives what undoes it. `Library.impl` would refuse the operator's own kernel for the CPU afterwards."""
    library = torch._C._dispatch_library("IMPL", name.partition("::")[0], "", __file__, 0)
    with warnings.catch_warnings(action="ignore"):  # torch warns that the operator's own is overridden.
        library.impl(name, "CPU", kernel, True)
    return library.reset


def dispatch(
    operator: OpOverload | OpOverloadPacket, args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Calls an operator without asking the modes again, so that they hold inside its Python code."""
    if isinstance(operator, OpOverloadPacket):
        operator = getattr(
            operator, torch._C._jit_resolve_packet(operator._qualified_op_name, *args, **kwargs)
        )
    return torch._C._dispatch_call_boxed(operator._handle, *args, **kwargs)


def around_backward(patches: Patches, wrap: Callable[[Callable[..., object]], object]) -> None:
    """A mode is off while it handles `backward()`, and so would be in the backward passes written in Python."""
    patches.set(torch.autograd, _engine_run_backward=wrap(torch.autograd._engine_run_backward))


def without_driver(patches: Patches) -> None:
    """What torch and other libraries call to start the driver, and to get a stream for Triton."""
    patches.set(
        torch.cuda, _lazy_init=lambda: None, _exchange_device=lambda _: 0, _maybe_exchange_device=lambda _: 0
    )
    patches.set(torch._C, _cuda_getCurrentRawStream=lambda _: 0)
