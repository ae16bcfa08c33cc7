"""The CPU that generated code runs on, as LLVM sees it."""

from __future__ import annotations

import os
import threading
from functools import cache

# A fork while another thread is inside LLVM would leave the child with locks that nobody releases.
llvm_lock = threading.RLock()
_renew_lock = llvm_lock._at_fork_reinit  # type: ignore[attr-defined]
os.register_at_fork(before=llvm_lock.acquire, after_in_parent=llvm_lock.release, after_in_child=_renew_lock)


@cache
def host() -> tuple[str, str]:
    """The CPU and its features. LANEWISE_HOST_FEATURES switches some off, as in -avx512f."""
    with llvm_lock:
        import llvmlite.binding as llvm

        features = dict(llvm.get_host_cpu_features())
        for change in filter(None, os.environ.get("LANEWISE_HOST_FEATURES", "").split(",")):
            stem = change.strip("-").removesuffix("f")  # Without avx512f there is no other avx512.
            features |= {name: False for name in features if name.startswith(stem)}
        flags = sorted(f"{'-+'[present]}{name}" for name, present in features.items())
        return llvm.get_host_cpu_name(), ",".join(flags)


@cache
def host_features() -> frozenset[str]:
    return frozenset(flag[1:] for flag in host()[1].split(",") if flag.startswith("+"))
