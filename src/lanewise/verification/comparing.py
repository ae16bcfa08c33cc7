"""Finds the first element in which two results of a kernel differ by more than they may."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lanewise.verification.precision import ANY_ZERO, EXACT

_SHARE_OF_BITS = 2 / 3  # The rest is left for errors to add up in.
_MOST_FLIPPED = 0.01  # of integers that depend on a rounding, such as indices of maxima or quantised values


class Difference(NamedTuple):
    position: tuple[int, ...]
    field: str  # of a structured array, such as "['scale']"
    address: int  # of a byte that differs, counted from the array's first element
    wanted: object
    found: object
    elements: int  # that differ
    rule: str


def first_difference(
    wanted: np.ndarray, found: np.ndarray, precision: int, tolerance: float | None
) -> Difference | None:
    if wanted.dtype.fields:
        for name, (_, offset, *_) in wanted.dtype.fields.items():
            if inner := first_difference(wanted[name], found[name], precision, tolerance):
                return inner._replace(field=f"[{name!r}]{inner.field}", address=inner.address + offset)
        return None
    ours, theirs = _bytes(wanted), _bytes(found)
    if np.array_equal(ours, theirs):
        return None
    differs, rule = _beyond_rounding(wanted, found, (ours != theirs).any(axis=-1), precision, tolerance)
    if not differs.any():
        return None
    index = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
    address = sum(at * stride for at, stride in zip(index, wanted.strides)) + int(
        (ours[index] != theirs[index]).argmax()
    )
    return Difference(index, "", address, wanted[index], found[index], int(differs.sum()), rule)


def _bytes(array: np.ndarray) -> np.ndarray:
    return array[..., None].view(np.uint8)


def _beyond_rounding(
    wanted: np.ndarray, found: np.ndarray, differs: np.ndarray, precision: int, tolerance: float | None
) -> tuple[np.ndarray, str]:
    """Which of the elements whose bits differ count, and the rule in words."""
    if not precision:
        return np.zeros_like(differs), ""
    is_exact = precision >= ANY_ZERO and tolerance is None
    exact_rule = "the kernel allows no other rounding here, so the bits must be equal"
    if "float" not in wanted.dtype.name and wanted.dtype.kind != "c":
        if precision >= ANY_ZERO:
            return differs, exact_rule
        rule = f"these depend on roundings that may differ, but at most {_MOST_FLIPPED:.0%} of them should"
        return differs & (differs.sum() > max(1, _MOST_FLIPPED * differs.size)), rule
    wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        ours, theirs = wanted.astype(wide), found.astype(wide)
        differs = differs & ~(np.isnan(ours) & np.isnan(theirs))  # LLVM promises nothing of a NaN's payload.
        if is_exact:
            return differs if precision == EXACT else differs & (ours != theirs), exact_rule
        if tolerance is None:
            import ml_dtypes  # late, as it is slow to import

            tolerance = max(2.0 ** (-precision * _SHARE_OF_BITS), float(ml_dtypes.finfo(wanted.dtype).eps))
        sizes = np.abs(ours)
        usual = sizes[np.isfinite(sizes) & (sizes > 0)]
        allowed = tolerance * (sizes + (np.median(usual) if usual.size else 0))
        rule = f"it may differ by {tolerance:.2g} times the sum of its own size and the array's median size"
        return differs & ~(np.isfinite(sizes) & (np.abs(ours - theirs) <= allowed)), rule
