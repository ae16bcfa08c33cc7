"""Checks an array against a memref parameter, and works out the descriptor's fields."""

from __future__ import annotations

from lanewise.abi.arrays import Array, dense_strides
from lanewise.abi.parameters import Parameter, padded_bytes
from lanewise.abi.values import Mismatch, dtypes_for
from lanewise.ir.diagnostics import listed

_MAKE_CONTIGUOUS = "pass a contiguous array: np.ascontiguousarray(array) or tensor.contiguous() makes a copy"


def fit_memref(parameter: Parameter, array: Array) -> tuple[int, tuple[int, ...]]:
    """The pointer to pass, and the descriptor's offset, sizes and strides."""
    rank = len(parameter.shape)
    if parameter.element and not (rank == 0 and parameter.element == "i8"):
        _check_dtype(parameter, array)
    if rank == 0:
        # Kernels reinterpret a rank-0 memref as they please, so any dense array will do.
        _check_strides(array, dense_strides(array.shape, array.item_bytes))
        unit = array.item_bytes if not parameter.element else padded_bytes(parameter.bits, parameter.lanes)
        fields: tuple[int, ...] = ()
    else:
        lane_shape, unit = _element_layout(parameter, array)
        _check_shape(parameter.shape + lane_shape, array)
        strides = _wanted_strides(parameter, array, unit)
        _check_strides(array, strides + _lane_strides(parameter, array))
        fields = (*array.shape[:rank], *[stride // unit for stride in strides])
    offset = parameter.offset or 0
    return array.address - offset * unit, (offset, *fields)


def _packs_lanes(parameter: Parameter) -> bool:
    return bool(parameter.lanes) and parameter.bits < 8


def _is_small_float(element: str) -> bool:
    return element == "bf16" or "E" in element


def _check_dtype(parameter: Parameter, array: Array) -> None:
    accepted = ("uint8", "int8") if _packs_lanes(parameter) else dtypes_for(parameter.element, parameter.bits)
    # A .npy file forgets the types of ml_dtypes, and gives their elements back as plain bytes.
    forgotten = _is_small_float(parameter.element) and array.dtype == f"void{max(parameter.bits, 8)}"
    if array.dtype not in accepted and not forgotten:
        raise Mismatch(
            f"has dtype {array.dtype}, but the kernel takes {listed(accepted, 'or')}",
            f"convert it to {accepted[0]} first: arrays are used in place, and never converted",
        )


def _element_layout(parameter: Parameter, array: Array) -> tuple[tuple[int, ...], int]:
    """The trailing dimensions that make up one vector element, and the bytes between elements."""
    lanes = parameter.lanes
    if not lanes:
        return (), array.item_bytes
    if _packs_lanes(parameter):
        lanes = (*lanes[:-1], -(-lanes[-1] * parameter.bits // 8))
    return lanes, padded_bytes(parameter.bits, parameter.lanes)


def _lane_strides(parameter: Parameter, array: Array) -> tuple[int, ...]:
    if not parameter.lanes:
        return ()
    row_bytes = padded_bytes(parameter.bits, parameter.lanes[-1:])
    return (*dense_strides(parameter.lanes[:-1], row_bytes), array.item_bytes)


def _check_shape(wanted: tuple[int | None, ...], array: Array) -> None:
    if len(wanted) == len(array.shape):
        for want, size in zip(wanted, array.shape):
            if want is not None and want != size:
                break
        else:
            return
    raise Mismatch(f"has shape {_shown(array.shape)}, but the kernel takes shape {_shown(wanted)}")


def _wanted_strides(parameter: Parameter, array: Array, unit: int) -> tuple[int, ...]:
    """In bytes: those that the memref's layout fixes, and the array's own where it leaves them free."""
    if parameter.strides is None:
        return dense_strides(array.shape[: len(parameter.shape)], unit)
    return tuple(
        [
            (stride - stride % unit if want is None else want * unit)
            for want, stride in zip(parameter.strides, array.strides)
        ]
    )


def _check_strides(array: Array, wanted: tuple[int, ...]) -> None:
    if array.strides == wanted or 0 in array.shape:
        return
    for axis, (size, stride, want) in enumerate(zip(array.shape, array.strides, wanted)):
        if stride != want and size > 1:
            dense = wanted == dense_strides(array.shape, array.item_bytes)
            contiguous_fits = dense or want == array.item_bytes
            raise Mismatch(
                f"has a stride of {stride / array.item_bytes:.12g} in dimension {axis}, "
                f"but the kernel takes a stride of {want // array.item_bytes} there (in elements)",
                _MAKE_CONTIGUOUS if contiguous_fits else "pass a view that has the kernel's strides",
            )


def _shown(shape: tuple[int | None, ...]) -> str:
    return str(tuple(shape)).replace("None", "?")
