"""All that we use of Triton beyond its driver interface and its documented names.

`tests/with_triton/test_contract.py` holds each supported release to what is assumed here.
"""

from __future__ import annotations

import os
import tempfile
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache as once
from math import inf
from typing import Generic, TypeAlias, TypeVar
from weakref import WeakSet

import triton
from triton._C.libtriton import ir
from triton._utils import type_canonicalisation_dict
from triton.backends import Backend, backends
from triton.backends.amd import driver as hip_driver
from triton.backends.amd.compiler import HIPBackend as HIPBackend
from triton.backends.amd.compiler import HIPOptions as HIPOptions
from triton.backends.driver import DriverBase
from triton.compiler import ASTSource, CompilationError, CompiledKernel, compiler
from triton.runtime import Autotuner, JITFunction, _allocation, driver
from triton.runtime import cache as triton_cache

from lanewise import cache
from lanewise.ir.diagnostics import KernelFault, Location
from lanewise.triton.patching import Patches
from lanewise.triton.state import current

Stored = TypeVar("Stored")
Module: TypeAlias = ir.module
ELEMENT_TYPES: Mapping[str, str] = type_canonicalisation_dict
OPTION_NAMES: tuple[str, ...] = tuple(HIPOptions.__dataclass_fields__)
cpp_type: Callable[[str], str] = hip_driver.ty_to_cpp

_NEVER = [inf] * 3  # the times of a configuration that cannot run
_loaded: WeakSet[CompiledKernel] = WeakSet()
_load, _bench, _cache_key = CompiledKernel._init_handles, Autotuner._bench, compiler.get_cache_key
_hash_of_triton, _lds_limit = triton_cache.triton_key, compiler.max_shared_mem.__wrapped__


def install(
    patches: Patches, backend: type[HIPBackend], ours: DriverBase, trial: Callable[..., object]
) -> None:
    """Makes `ours` Triton's driver. Nothing compiled, loaded or tuned under it is seen by another device."""
    patches.callback(backends.__setitem__, "amd", backends["amd"])
    backends["amd"] = Backend(backend, type(ours))
    patches.set(driver, _default=ours, _active=None)
    driver.set_active(ours)
    patches.set(compiler, get_cache_key=_key_with_file, max_shared_mem=_lds_limit)
    patches.set(triton_cache, triton_key=_remembered_hash_of_triton)
    patches.set(CompiledKernel, _init_handles=_load_and_note)
    patches.callback(_unload)
    patches.set(
        JITFunction, device_caches=_PerDevice("device_caches", lambda f: defaultdict(f.create_binder))
    )
    patches.set(
        Autotuner,
        cache=_PerDevice("cache", lambda _: _Choices()),
        do_bench=property(lambda _: trial),
        _bench=_try_until_one_fits,
        check_disk_cache=lambda _tuner, _key, _configs, tune: tune(),
    )


class _PerDevice(Generic[Stored]):
    """Stands in for an attribute that Triton keeps for "device 0", whichever chip that is."""

    def __init__(self, name: str, make: Callable[[JITFunction], Stored]) -> None:
        self.name, self.make = name, make

    def __get__(self, owner: JITFunction, _: object = None) -> Stored:
        if owner is None:
            raise AttributeError(self.name)
        device = current()
        key = self.name, device.chip.name, device.needs_machine_code
        stored: dict[object, Stored] = vars(owner).setdefault("_lanewise", {})
        if key not in stored:
            stored[key] = self.make(owner)
        return stored[key]

    def __set__(self, owner: JITFunction, value: Stored) -> None:
        vars(owner).setdefault(self.name, value)
        vars(owner).pop("_lanewise", None)


class _Choices(dict[object, triton.Config]):
    """The autotuner asks whether it has a choice before each round of trials."""

    one_fits = False

    def __contains__(self, key: object) -> bool:
        self.one_fits = False
        return not current().options.get("every_config") and super().__contains__(key)


def _try_until_one_fits(tuner: Autotuner, *args: object, config: triton.Config, **keywords: object) -> object:
    if tuner.cache.one_fits and not current().options.get("every_config"):
        return _NEVER
    try:
        times = _bench(tuner, *args, config=config, **keywords)
    except KernelFault as fault:
        fault.note = "; ".join(filter(None, [fault.note, f"the autotuner was trying {config}"]))
        raise
    tuner.cache.one_fits |= times != _NEVER
    return times


def _load_and_note(kernel: CompiledKernel) -> None:
    if kernel.module is None:
        _loaded.add(kernel)
        _load(kernel)


def _unload() -> None:
    """Or the kernels' destructors would hand our modules to whichever driver comes next."""
    for kernel in _loaded:
        kernel.module = kernel._run = None
    _loaded.clear()


def _key_with_file(source: ASTSource, *rest: object, **named: object) -> str:
    """Triton's own key leaves the file out, so a copied kernel would get the original's locations."""
    return f"{_cache_key(source, *rest, **named)}-{isinstance(source, ASTSource) and _file_of(source.fn)}"


@once
def _remembered_hash_of_triton() -> str:
    """Triton reads its whole compiler for this in each process, which takes longer than most kernels do."""
    root = os.path.dirname(triton.__file__)
    parts = [os.path.join(root, part) for part in ("_C", "backends", "compiler", "language", "runtime")]
    files = sorted(path for part in parts for path in _code_in(part))
    return str(cache.remembered(cache.digest(repr([*map(cache.file_identity, files)])), _hash_of_triton))


def _code_in(folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (os.path.join(parent, name) for name in names if name.endswith((".py", ".so")))


def _file_of(function: JITFunction) -> str:
    return str(function.fn.__code__.co_filename)


def locate(function: JITFunction, problem: BaseException | None = None) -> Location:
    """The place in a kernel that Triton's error is about, or else its `def`."""
    skipped, text = next(
        (n, line) for n, line in enumerate(function.raw_src) if line.lstrip().startswith("def ")
    )
    line = function.starting_line_number + skipped
    if isinstance(problem, CompilationError) and hasattr(problem.node, "lineno"):
        column = text.index("def ") + problem.node.col_offset + 1
        return Location(_file_of(function), line + problem.node.lineno - 1, column)
    return Location(_file_of(function), line, 1)


def reason_of(problem: BaseException) -> str:
    """An error's own words, without Triton's excerpt of the source or the name of its generated binder."""
    return str(getattr(problem, "error_message", None) or problem).removeprefix("dynamic_func() ")


def arose_in_compiler(problem: BaseException) -> bool:
    frames = traceback.walk_tb(problem.__traceback__)
    return any(frame.f_code.co_name in ("_do_compile", "parse_options") for frame, _ in frames)


def fresh_copy(decorator: Autotuner) -> Autotuner:
    """It has chosen nothing yet, and leaves the arguments alone: Triton's own hooks take only tensors."""
    twin = copy(decorator)
    vars(twin).pop("_lanewise", None)
    for hook in ("pre_hook", "post_hook"):
        if not getattr(twin, f"user_defined_{hook}", True):
            setattr(twin, hook, lambda *_, **__: None)
    return twin


def copy_of(module: Module, text: str) -> Module:
    """Triton's passes change a module in place, and its bindings read only files."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".ttgir") as file:
        file.write(text)
        file.flush()
        twin = ir.parse_mlir_module(file.name, module.context)
    twin.context = module.context
    return twin


def without_library(options: HIPOptions, name: str) -> HIPOptions:
    options = copy(options)
    vars(options)["extern_libs"] = tuple(entry for entry in options.extern_libs if entry[0] != name)
    return options


def descriptor_fields(descriptor: object) -> Sequence[object]:
    """The arguments that a tensor descriptor becomes: its base, then integers and flags."""
    more = [None] * (hip_driver.make_tensordesc_arg.__code__.co_argcount - 1)
    return list(hip_driver.make_tensordesc_arg(descriptor, *more))


def profile_buffer(size: int, alignment: int) -> object:
    """What a profiler's allocator gives, or None without one."""
    allocator = _allocation._profile_allocator.get()
    return None if isinstance(allocator, _allocation.NullAllocator) else allocator(size, alignment, 0)
