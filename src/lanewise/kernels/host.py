"""The host's side of the ready kernels: checking types, and shaping arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf, prod
from numbers import Integral
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

import lanewise as lw
from lanewise.ir.diagnostics import Error, listed
from lanewise.language.dtypes import DType, bf16, f16, f32
from lanewise.progress import Progress

if TYPE_CHECKING:  # Making a kernel needs no NumPy, which takes long to import.
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike

    TypeLike = DType | DTypeLike
    NDArray = np.ndarray

IntegerT = TypeVar("IntegerT", int, lw.LaneValue, lw.Integer)
FLOATS = (f32, f16, bf16)


class Options(TypedDict, total=False):
    """All but one are passed on to `lw.simulate`."""

    wave: int | None
    fast: bool
    ignore: Iterable[str]
    threads: int | None
    timeout: float | None
    cache: bool
    machine_code: bool  # compiles the kernel, and simulates that
    progress: bool | Progress


def count(given: object, name: str, most: float = inf) -> int:
    if not isinstance(given, Integral) or not 0 <= int(given) <= most:
        raise Error(
            f"{name} must be an integer {'of at least 0' if most == inf else f'from 0 to {most}'}, not {given!r}"
        )
    return int(given)


def ceil_div(count: IntegerT, size: int) -> IntegerT:
    return -(-count // size)


def element_type(given: TypeLike, allowed: Sequence[DType], what: str) -> DType:
    """The Lanewise type that `given` names, as a Lanewise, NumPy or torch type."""
    name = given
    if not isinstance(given, DType):
        import numpy as np

        try:
            name = given = str(np.dtype(given))
        except (TypeError, ValueError):
            name = str(given).removeprefix("torch.")
    for dtype in allowed:
        if given is dtype or (isinstance(name, str) and name == dtype.numpy_name):
            return dtype
    raise Error(
        f"{what} must be {listed([dtype.numpy_name for dtype in allowed], 'or')}, not {given}",
        help="an array converts with .astype(); the package ml_dtypes has bfloat16 and the 8-bit floats",
    )


def operand(value: ArrayLike, name: str, allowed: Sequence[DType], rank: int = 1) -> tuple[NDArray, DType]:
    """An argument as a NumPy array of at least this rank, and its type."""
    array = _as_numpy(value, name)
    dtype = element_type(array.dtype, allowed, name)
    if array.ndim < rank:
        raise Error(f"{name} must have {rank} or more dimensions, but has shape {array.shape}")
    return array, dtype


def _as_numpy(value: ArrayLike, name: str) -> NDArray:
    import numpy as np

    from lanewise.abi.arrays import describe_array, is_array
    from lanewise.hardware.numpy_types import numpy_dtype

    try:
        if isinstance(value, np.ndarray) or not is_array(value):
            return np.asarray(value)
        found = describe_array(value, None)  # NumPy's own DLPack reader knows neither bf16 nor fp8.
    except (BufferError, ValueError) as failure:
        raise Error(f"{name} cannot be read as an array: {failure}") from None
    if found.on_device:
        raise Error(f"{name} is on a GPU", help="copy it to the CPU, or compile the kernel and launch that")
    layout = {"shape": found.shape, "strides": found.strides, "typestr": f"V{found.item_bytes}"}
    holder = SimpleNamespace(owner=found, __array_interface__=layout | {"data": (found.address, True)})
    return np.asarray(holder).view(numpy_dtype(found.dtype))


def empty(shape: Sequence[int], dtype: DType) -> NDArray:
    import numpy as np

    return np.empty(shape, dtype.numpy)


def unit_stride(array: NDArray) -> NDArray:
    """The array itself if `lw.Array` takes it, else a copy."""
    return array if array.flags.aligned and array.strides[-1] == array.itemsize else array.copy()


def as_rows(array: NDArray) -> NDArray:
    return unit_stride(array.reshape(prod(array.shape[:-1]), array.shape[-1]))


def broadcast(arrays: dict[str, NDArray], kept: int) -> list[NDArray]:
    """The arrays with the same leading dimensions, by NumPy's rules. The last `kept` stay as they are."""
    import numpy as np

    try:
        leading = np.broadcast_shapes(*(array.shape[:-kept] for array in arrays.values()))
    except ValueError:
        raise Error(
            f"the leading dimensions differ: {shapes(**arrays)}", help="each must be the same in all, or 1"
        ) from None
    return [np.broadcast_to(array, leading + array.shape[-kept:]) for array in arrays.values()]


def shapes(**arrays: NDArray) -> str:
    return listed([f"{name} has shape {array.shape}" for name, array in arrays.items()])


def launch(
    kernel: lw.Kernel, *arguments: NDArray | float, chip: str, grid: int | tuple[int, ...], options: Options
) -> None:
    passed_on = Options.__annotations__.keys()
    if unknown := sorted(options.keys() - passed_on):
        raise Error(f"there is no option {unknown[0]}=", help=f"the simulator's are {listed(passed_on)}")
    given: dict[str, Any] = dict(options)
    is_compiled = given.pop("machine_code", False)
    source = (
        lw.compile(kernel, chip=chip, wave=given.get("wave"), cache=given.get("cache", True))
        if is_compiled
        else kernel
    )
    lw.simulate(source, *arguments, chip=chip, grid=grid, **given)
