"""The host memory that a launch takes for its contexts and its checks."""

from __future__ import annotations

import ctypes
import mmap
from collections import deque
from contextlib import suppress
from enum import Enum, auto

from lanewise.ir.diagnostics import Error
from lanewise.simulator.state import ALIGNMENT, aligned

_MAPPED_FROM, _HUGE_PAGES_FROM, _REUSED_UP_TO = 1 << 16, 1 << 22, 1 << 25
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python names it from 3.13 on.
_spare: deque[mmap.mmap] = deque(maxlen=3)  # from arenas that have ended


class Usage(Enum):
    SPARSE = auto()
    GROWING = auto()  # from its start on, and mostly not far
    DENSE = auto()
    OVERWRITTEN = auto()  # dense, and never read before it is written


class Arena:
    """Zeroed memory that lives as long as this does. The system provides a page only once it is touched."""

    def __init__(self) -> None:
        self._kept: list[bytearray | mmap.mmap] = []
        self._reusable: list[mmap.mmap] = []

    def __del__(self, spare: deque[mmap.mmap] = _spare) -> None:
        spare.extend(self._reusable)

    def take(self, size: int, usage: Usage = Usage.SPARSE) -> int:
        """An aligned address."""
        memory: bytearray | mmap.mmap
        try:
            if size < _MAPPED_FROM:
                memory = bytearray(size + ALIGNMENT)
            elif size <= _REUSED_UP_TO and usage in (Usage.DENSE, Usage.OVERWRITTEN):
                self._reusable.append(memory := _reused(size, usage) or _mapped(size, usage))
            else:
                memory = _mapped(size, usage)
        except (MemoryError, OSError):
            problem = f"the host cannot spare the {size:,} bytes that this launch needs"
            raise Error(problem, help="fast=True takes no memory for checks") from None
        self._kept.append(memory)
        return aligned(_address(memory))


def _address(memory: bytearray | mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _reused(size: int, usage: Usage) -> mmap.mmap | None:
    """Clearing pages is several times as quick as getting new ones from the system."""
    for pages in sorted(_spare.copy(), key=len):
        if len(pages) >= size + ALIGNMENT:
            with suppress(ValueError, IndexError):  # Another thread got in between.
                _spare.remove(pages)
                if usage is Usage.DENSE:
                    ctypes.memset(_address(pages), 0, size + ALIGNMENT)
                return pages
    return None


def _mapped(size: int, usage: Usage) -> mmap.mmap:
    pages = mmap.mmap(-1, size + ALIGNMENT, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    if usage is not Usage.SPARSE and size >= _HUGE_PAGES_FROM and hasattr(mmap, "MADV_HUGEPAGE"):
        pages.madvise(mmap.MADV_HUGEPAGE, _HUGE_PAGES_FROM if usage is Usage.GROWING else 0)
    return pages
