"""The disk cache. It only ever saves time: whatever goes wrong here counts as a miss.

An entry is one file, a checksum and then a marshalled value, put in place by a rename. Entries are
spread over shards that each keep to their share of the limit, so that a write scans at most one.
"""

from __future__ import annotations

import marshal
import os
from _blake2 import blake2b  # hashlib has the same, but loads OpenSSL first.
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Stored = TypeVar("Stored")

FileIdentity = tuple[str, int, int, int, int]  # its path, size, two times of change, and inode

LIMIT_BYTES = 256 << 20
_SHARDS = 32
_SCANS_PER_SHARE = (
    16  # A shard is scanned about this often while its share is written, and two of these are freed.
)
_SUFFIX = ".entry"
_CHECKSUM_BYTES = 16
_DISK_BLOCK = 4096


def digest(data: bytes | str) -> str:
    encoded = data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data
    return blake2b(encoded, digest_size=20).hexdigest()


def key(*parts: object) -> str:
    """The key for a result that depends on `parts`, on our own code and on LLVM."""
    return digest(repr((_toolchain(), parts)))


def file_identity(path: str) -> FileIdentity | None:
    """What changes when a file does, without reading it; None when it is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def package_directory(name: str) -> str | None:
    """Where a top-level package is installed, without the cost of importing it."""
    spec = PathFinder.find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def directory() -> str:
    if chosen := os.environ.get("LANEWISE_CACHE_DIR"):
        return chosen
    # Importing platformdirs for this would add a third to a command that hits the cache.
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "lanewise")


def load(key: str) -> Any:
    """The value stored under `key`, or None."""
    path = _path(key)
    try:
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            # Entries hold machine code, so only those that no other user can have written are trusted.
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, payload):
        return None
    with suppress(OSError):
        os.utime(path)  # Eviction goes by the time of last use.
    return marshal.loads(payload)


def store(key: str, value: Any) -> None:
    """Keep `value`, which may be anything that `marshal` takes."""
    payload, path = marshal.dumps(value), _path(key)
    shard, draft = os.path.dirname(path), f"{path}.{os.getpid()}.{get_ident()}{_SUFFIX}"
    checksum = _checksum(key, payload)
    with suppress(OSError):
        if not os.path.isdir(shard):
            for folder in (os.path.dirname(shard), shard):
                os.makedirs(folder, mode=0o700, exist_ok=True)
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(checksum + payload)
            os.replace(draft, path)
        except OSError:
            os.unlink(draft)
        # The checksum draws the lot, so that processes need share no count.
        step = LIMIT_BYTES // _SHARDS // _SCANS_PER_SHARE
        if int.from_bytes(checksum) % step < len(payload) + _DISK_BLOCK:
            _evict(shard, (_SCANS_PER_SHARE - 2) * step)


def remembered(key: str | None, build: Callable[[], Stored]) -> Stored:
    """The stored value, or else what `build` returns, which is then stored. No key means no cache."""
    if key is None:
        return build()
    value = load(key)
    if value is None:
        store(key, value := build())
    return value


def usage() -> tuple[int, int]:
    """How many entries there are, and their bytes on disk."""
    sizes = [size for number in range(_SHARDS) for _, size, _ in _entries(_shard(number))]
    return len(sizes), sum(sizes)


@cache
def _toolchain() -> str:
    files = list(_sources(os.path.dirname(__file__)))
    if llvmlite := package_directory("llvmlite"):
        files.append(os.path.join(llvmlite, "_version.py"))  # Rewritten by every install of LLVM.
    return digest(repr((marshal.version, [file_identity(path) for path in sorted(files)])))


def _sources(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry.path)


def _shard(number: int) -> str:
    return os.path.join(directory(), f"shard-{number:02}")


def _path(key: str) -> str:
    return os.path.join(_shard(int(key[:4], 16) % _SHARDS), key + _SUFFIX)


def _checksum(key: str, payload: bytes) -> bytes:
    return blake2b(payload, digest_size=_CHECKSUM_BYTES, key=key.encode()).digest()


def _entries(shard: str) -> list[tuple[int, int, str]]:
    """Last use, size on disk and path of each entry, and of each draft that a killed writer left."""
    found = []
    with suppress(OSError), os.scandir(shard) as listing:
        for entry in listing:
            if entry.name.endswith(_SUFFIX):
                with suppress(FileNotFoundError):  # Another process evicted it.
                    status = entry.stat(follow_symlinks=False)
                    found.append(
                        (status.st_mtime_ns, status.st_size + -status.st_size % _DISK_BLOCK, entry.path)
                    )
    return found


def _evict(shard: str, room: int) -> None:
    for _, size, path in sorted(_entries(shard), reverse=True):
        if size <= room:
            room -= size
        else:
            with suppress(FileNotFoundError):
                os.unlink(path)
