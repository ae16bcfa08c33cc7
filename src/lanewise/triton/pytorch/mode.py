"""Turns `device="cuda"` into the host, and has the tensors so made say that they are on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import TypeAlias

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lanewise.triton.pytorch import autocast, internals, precision
from lanewise.triton.pytorch.memory import Residence, is_on_device, residence, settle
from lanewise.triton.state import devices

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
Place: TypeAlias = torch.device | str | int


def residence_at(place: Place) -> Residence | None:
    """None for a device that is not ours to stand in for, such as "meta"."""
    device = torch.device("cuda", place) if isinstance(place, int) else torch.device(place)
    if device.type == "cuda" and device.index:
        raise RuntimeError(f"HIP error: invalid device ordinal: there is one simulated GPU, and no {device}")
    return {"cuda": Residence.DEVICE, "cpu": Residence.HOST}.get(device.type)


def _moved(tensor: Tensor, where: Residence, copy: bool = False, **form: object) -> Tensor:
    now = residence(tensor)
    stays = now is where or (now, where) == (Residence.PINNED, Residence.HOST)
    return settle(tensor.to(CPU, copy=copy or not stays, **form), where)


def _to(tensor: Tensor, *args: object, copy: bool = False, **kwargs: object) -> Tensor:
    if args and isinstance(args[0], int):
        args = torch.device("cuda", args[0]), *args[1:]
    if isinstance(index := kwargs.get("device"), int):
        kwargs["device"] = torch.device("cuda", index)
    if len(args) > 2 and args[-2] in (True, False):
        args, copy = args[:-1], bool(args[-1])
    device, dtype, _, layout = internals.parse_to(*args, **kwargs)
    like = args[0] if args else kwargs.get("tensor")
    if isinstance(like, Tensor) and like.is_cpu:
        device = None if is_on_device(like) == is_on_device(tensor) and tensor.is_cpu else _device(like)
    if device is not None and (where := residence_at(device)) is not None:
        return _moved(tensor, where, copy, dtype=dtype, memory_format=layout)
    return settle(tensor.to(device, dtype, copy=copy, memory_format=layout), residence_of_result([tensor]))


def _cuda(tensor: Tensor, device: Place | None = None, non_blocking: bool = False, **form: object) -> Tensor:
    return _to(tensor, GPU if device is None else device, copy=False, **form)


def _device(tensor: Tensor) -> torch.device:
    return GPU if is_on_device(tensor) else tensor.device


def _type(tensor: Tensor, dtype: object = None, *args: object, **kwargs: object) -> Tensor | str:
    """The old way to name a device and a dtype at once, as in "torch.cuda.FloatTensor"."""
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda.") if is_on_device(tensor) else tensor.type()
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)
    name = f"{dtype.__module__}.{dtype.__name__}" if isinstance(dtype, type) else str(dtype)
    return _to(tensor, GPU if ".cuda." in name else CPU, getattr(torch, name.rpartition(".")[2]).dtype)


def _histogram(input: Tensor, *args: object, **kwargs: object) -> Tensor:
    """torch takes integers only on GPUs."""
    counts = torch.histc(input if input.is_floating_point() else input.double(), *args, **kwargs)
    return settle(counts.to(input.dtype), residence_of_result([input]))


_METHODS: dict[object, Callable[..., object]] = {
    Tensor.device.__get__: _device,
    Tensor.is_cuda.__get__: is_on_device,
    Tensor.is_cpu.__get__: lambda tensor: _device(tensor).type == "cpu",
    Tensor.get_device: lambda tensor: 0 if is_on_device(tensor) else -1,
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda tensor, **form: _moved(tensor, Residence.HOST, **form),
    Tensor.type: _type,
    Tensor.type_as: lambda tensor, other: _to(tensor, other),
    Tensor.pin_memory: lambda tensor, device=None: _moved(tensor, Residence.PINNED),
    Tensor.is_pinned: lambda tensor, device=None: residence(tensor) is Residence.PINNED,
    Tensor.histc: _histogram,
    torch.histc: _histogram,
    Tensor.record_stream: lambda tensor, stream: None,
}
_ONLY_NAME_DEVICES = (torch.device, internals.parse_to)
_MAY_SHARE = (torch.as_tensor, torch.asarray)


def _tensors_in(values: Iterable[object]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list) and value and isinstance(value[0], (int, float)):
            continue  # It is data, and may be long.
        elif isinstance(value, (list, tuple)):
            found += _tensors_in(value)
    return found


def residence_of_result(operands: Sequence[object]) -> Residence:
    highest = max(map(residence, _tensors_in(operands)), default=Residence.HOST)
    return Residence.HOST if highest is Residence.PINNED else highest


class AsGpu(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., object],
        types: Sequence[type],
        args: Sequence[object] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        if torch.compiler.is_compiling():
            return _traced(function, args, kwargs)
        if not devices or function in _ONLY_NAME_DEVICES:  # A thread can outlive the block that started it.
            return function(*args, **kwargs)
        if method := _METHODS.get(function):
            return method(*args, **kwargs)
        where = _redirect(function, args, kwargs) if kwargs or function in internals.FACTORIES else None
        if function in _MAY_SHARE and where is not None:
            return _shared_or_moved(function, args, kwargs, where)
        if isinstance(function, internals.OPERATORS) and not types and internals.is_custom(function):
            with self:
                result = internals.dispatch(function, args, kwargs)
        elif autocast.widens(function):
            result = precision.in_float32(function, args, kwargs)
        elif function in precision.ROUNDED_ONCE and _is_plainly_on_device(args, kwargs, types):
            result = precision.rounded_once(function, args, kwargs)
        else:
            result = function(*args, **kwargs)
        if isinstance(result, (Tensor, tuple, list)) and (results := _tensors_in([result])):
            where = residence_of_result([*args, *kwargs.values()]) if where is None else where
            for tensor in results:
                settle(tensor, where)
        return result


def entered() -> AbstractContextManager[object]:
    return nullcontext() if internals.is_entered(AsGpu) else AsGpu()


def in_mode(function: Callable[..., object]) -> Callable[..., object]:
    @wraps(function)
    def inside(*args: object, **kwargs: object) -> object:
        __tracebackhide__ = True
        with entered():
            return function(*args, **kwargs)

    return inside


def _is_plainly_on_device(args: Sequence[object], kwargs: dict[str, object], types: Sequence[type]) -> bool:
    """Autocast leaves alone a call that is given its result, or a product that is given the result's dtype."""
    is_exempt = kwargs.get("out") is not None or precision.out_dtype_of(args, kwargs)
    is_plain = all(kind is Tensor for kind in types) and (is_exempt or not torch.is_autocast_enabled("cpu"))
    return bool(is_plain) and residence_of_result(args) is not Residence.HOST


def _redirect(function: object, args: Sequence[object], kwargs: dict[str, object]) -> Residence | None:
    """Changes `kwargs` to the host's, and gives where they asked for the result to be."""
    if kwargs.get("pin_memory"):
        kwargs.update(pin_memory=False, device=CPU)
        return Residence.PINNED
    place = kwargs.get("device")
    if place is None and function in internals.FACTORIES:
        place = internals.default_device()
    if not isinstance(place, Place) or (where := residence_at(place)) is None:
        return None
    kwargs["device"] = CPU
    return where


def _shared_or_moved(
    function: Callable[..., object], args: Sequence[object], kwargs: dict[str, object], where: Residence
) -> Tensor:
    result = function(*args, **kwargs)
    if not _tensors_in([*args[:1], kwargs.get("data"), kwargs.get("obj")]):
        settle(result, Residence.HOST)
    return _moved(result, where)


def _traced(function: Callable[..., object], args: Sequence[object], kwargs: dict[str, object]) -> object:
    """torch.compile traces this, and is to see only the host."""
    if function is torch.device:
        return function(*args, **kwargs)
    if function is Tensor.cuda:
        return args[0]
    if function is Tensor.to and len(args) > 1 and _names_gpu(args[1]):
        args = [args[0], CPU, *args[2:]]
    if _names_gpu(kwargs.get("device")):
        kwargs = {**kwargs, "device": CPU}
    if autocast.widens(function):
        return precision.in_float32(function, args, kwargs)
    return function(*args, **kwargs)


def _names_gpu(value: object) -> bool:
    return type(value) is int or isinstance(value, (str, torch.device)) and str(value).startswith("cuda")
