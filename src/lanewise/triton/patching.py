"""Changes to other libraries that are undone afterwards. Importing `unittest.mock` would slow the start."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class Patches(ExitStack):
    def set(self, owner: object, **values: object) -> None:
        for name, value in values.items():
            if name in vars(owner):
                self.callback(setattr, owner, name, vars(owner)[name])
            else:
                self.callback(delattr, owner, name)
            setattr(owner, name, value)

    def when_imported(self, module: str, patch: Callable[[], None]) -> None:
        """For a module that takes seconds to import, and that most programs never need."""
        if module in sys.modules:
            patch()
        else:
            sys.meta_path.insert(0, finder := _AfterImport(module, patch))
            self.callback(sys.meta_path.remove, finder)


class _AfterImport:
    def __init__(self, module: str, then: Callable[[], None]) -> None:
        self.module, self.then = module, then

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != self.module or not (spec := PathFinder.find_spec(name, path)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_then_patch(module: ModuleType) -> None:
            execute(module)
            self.then()

        vars(spec.loader)["exec_module"] = execute_then_patch
        return spec


class Shared:
    """Patches that stand while any block holds them, in whichever order threads leave their blocks."""

    def __init__(self, install: Callable[[Patches], None]) -> None:
        self.install, self.patches = install, Patches()
        self.holders, self.lock = 0, threading.RLock()

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                try:
                    self.install(self.patches)
                except BaseException:
                    self.patches.close()
                    raise
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.patches.close()
