"""Gives several files new contents, so that either all change or none does."""

from __future__ import annotations

import errno
import os
import signal
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from lanewise.ir.diagnostics import Error, Location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

    Writer = Callable[[BinaryIO], object]

_CHUNK = 1 << 20


@contextmanager
def blaming(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot write the file: {error.strerror}", Location(path)) from None


def copy_bytes(source: BinaryIO, target: BinaryIO) -> None:
    while chunk := source.read(_CHUNK):
        target.write(chunk)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """So that being told to end undoes what has been done, as Ctrl-C does."""
    with ExitStack() as handlers:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:
                with suppress(ValueError):  # Only the main thread may.
                    signal.signal(number, lambda number, _: sys.exit(128 + number))
                    handlers.callback(signal.signal, number, signal.SIG_DFL)
        yield


def replace_files(writers: Mapping[str, Writer]) -> None:
    """Each writer fills a draft. No file is touched before all drafts are whole."""
    with _unwinding_on_signals(), ExitStack() as cleanup:
        changes = {}
        for path, write in writers.items():
            with blaming(path):
                changes[path] = _Change(path, write, cleanup)
        with ExitStack() as undo:
            for path, change in changes.items():
                with blaming(path):
                    change.make(undo)
            undo.pop_all()


class _Change:
    """The draft is renamed over the file where that loses nothing, and otherwise copied into it."""

    def __init__(self, path: str, write: Writer, cleanup: ExitStack) -> None:
        self.path, self.cleanup = os.path.realpath(path), cleanup
        self.old = os.stat(self.path) if os.path.lexists(self.path) else None
        if self.old and not self.old.st_mode & 0o222:  # Root could, but was asked not to.
            raise OSError(errno.EACCES, "it is read-only")
        if self.old:
            os.close(os.open(self.path, os.O_WRONLY))  # A rename would not ask.
        file: BinaryIO
        self.draft, self.backup = self._name_beside(), self._name_beside()
        try:
            file = cleanup.enter_context(open(self.draft, "xb", opener=self._create))  # noqa: SIM115
            if self.old:
                self._take_after(self.old)
            self.is_renamed = True
        except OSError:
            if not self.old:
                raise
            file, self.is_renamed = self._scratch_file(), False
        write(file)
        file.flush()
        self.contents = file

    def _create(self, path: str, flags: int) -> int:
        return os.open(path, flags, 0o600 if self.old else 0o666)

    def _name_beside(self) -> str:
        name = os.path.join(os.path.dirname(self.path), f".lanewise-{os.urandom(6).hex()}")
        self.cleanup.callback(_remove, name)
        return name

    def _scratch_file(self) -> BinaryIO:
        from tempfile import TemporaryFile

        return self.cleanup.enter_context(TemporaryFile())

    def _take_after(self, old: os.stat_result) -> None:
        """Raises OSError if the draft cannot become all that the file is."""
        if old.st_nlink > 1 or os.stat(self.draft).st_dev != old.st_dev:
            raise OSError("it has other names, or is mounted here")
        os.chown(self.draft, old.st_uid, old.st_gid)
        os.chmod(self.draft, stat.S_IMODE(old.st_mode))
        for name in os.listxattr(self.path) if hasattr(os, "listxattr") else ():
            os.setxattr(self.draft, name, os.getxattr(self.path, name))
        os.link(self.path, self.backup)

    def make(self, undo: ExitStack) -> None:
        if self.is_renamed:
            undo.callback(self._rename_back)
            os.replace(self.draft, self.path)
            return
        with open(self.path, "rb") as file:
            copy_bytes(file, backup := self._scratch_file())
        undo.callback(self._copy_in, backup)
        self._copy_in(self.contents)

    def _rename_back(self) -> None:
        if self.old:
            os.replace(self.backup, self.path)
        else:
            _remove(self.path)

    def _copy_in(self, source: BinaryIO) -> None:
        source.seek(0)
        with open(self.path, "r+b") as file:
            copy_bytes(source, file)
            file.truncate()


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
