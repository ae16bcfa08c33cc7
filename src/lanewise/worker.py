"""Runs functions in reusable worker processes.

LLVM reports most errors by ending its process, holds a global lock, and leaks. In a worker, none of
that reaches the caller. Arguments and results are whatever `marshal` takes.
"""

from __future__ import annotations

import atexit
import marshal
import os
import select
import sys
import threading
from contextlib import suppress
from importlib import import_module

from lanewise.ir.diagnostics import CompileError, Location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CALLS_PER_WORKER = 500  # Then it is replaced, which returns whatever LLVM has leaked.
FAILURE = "LLVM could not compile this: "
# glibc would give LLVM's memory back after each job and fault it in again, which takes a twentieth of a compile.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": f"{64 << 20}", "MALLOC_MMAP_THRESHOLD_": f"{32 << 20}"}
_KEPT_OUTPUT = 8000
_SIGKILL = 9  # Importing `signal` would delay the first worker by a millisecond.
_HOME = os.path.dirname(os.path.dirname(__file__))  # An editable install need not be on sys.path.
_START = "import sys; sys.path[:] = sys.argv[2:]; from lanewise.worker import serve; serve(sys.argv[1])"


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def prepare(module: str) -> None:
    """Have a worker start up and import `module`, while the caller gets on with something else."""
    with _pool.lock, suppress(CompileError):  # The call that needs it will report a failure.
        if not _pool.workers:
            _pool.idle.append(_pool.start(module))


def call(function: str, *args: Any, location: Location | None = None) -> Any:
    """Run `package.module:function`. If that fails or ends its process, raise an error at `location`."""
    request, pool = marshal.dumps((function, args)), _pool
    with pool.seats:
        succeeded, result = pool.run(function, request)
        if succeeded is None:  # Ended without a word, as when killed from outside: worth one more try.
            pool.retire_idle()
            succeeded, result = pool.run(function, request)
    if not succeeded:
        raise CompileError(f"{FAILURE}{result}", location)
    return result


def process_ids() -> list[int]:
    with _pool.lock:
        return [worker.pid for worker in _pool.workers]


class _Worker:
    def __init__(self, module: str) -> None:
        (their_requests, self.requests), (self.replies, their_replies) = os.pipe(), os.pipe()
        self.output, their_output = os.pipe()
        self.calls = 0
        theirs = their_requests, their_replies, their_output
        try:
            # In its own process group it is out of reach of Ctrl-C, which is the caller's to handle.
            self.pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-S", "-c", _START, module, *map(os.path.abspath, sys.path), _HOME],
                _MALLOC | os.environ | {"PYTHONSAFEPATH": "1"},
                file_actions=[(os.POSIX_SPAWN_DUP2, pipe, number) for number, pipe in enumerate(theirs)],
                setpgroup=0,
            )
        except OSError as error:
            self.close_pipes()
            raise CompileError(f"cannot start a process for LLVM: {error}") from None
        finally:
            for pipe in theirs:
                os.close(pipe)

    def exchange(self, request: bytes) -> tuple[bytes | None, str]:
        """The reply, or None if the process has ended; and the start of what it printed meanwhile."""
        self.calls += 1
        with suppress(BrokenPipeError):
            _send(self.requests, request)
        watched = select.poll()
        for pipe in (self.replies, self.output):
            watched.register(pipe, select.POLLIN)
        printed = b""
        while self.output in dict(watched.poll()) and (more := os.read(self.output, 1 << 16)):
            printed = (printed + more)[:_KEPT_OUTPUT]
        return _receive(self.replies), printed.decode(errors="replace")

    def close_pipes(self) -> None:
        for pipe in (self.requests, self.replies, self.output):
            os.close(pipe)

    def stop(self) -> int:
        """End the process, and return its exit code or its negated signal."""
        self.close_pipes()
        with suppress(ChildProcessError):  # The application has collected it, so the id is no longer ours.
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if not pid:
                os.kill(self.pid, _SIGKILL)
                _, status = os.waitpid(self.pid, 0)
            return os.waitstatus_to_exitcode(status)
        return 0


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.seats = threading.Semaphore(core_count())
        self.workers: set[_Worker] = set()
        self.idle: list[_Worker] = []

    def start(self, module: str) -> _Worker:
        with self.lock:  # Also held during a fork, so that the child knows of every pipe it inherits.
            worker = _Worker(module)
            self.workers.add(worker)
        return worker

    def run(self, function: str, request: bytes) -> tuple[bool | None, Any]:
        """True and the result; False and the reason; or None and a description of a silent end."""
        module = function.partition(":")[0]
        with self.lock:
            worker = self.idle.pop() if self.idle else self.start(module)
        try:
            reply, printed = worker.exchange(request)
        except BaseException:  # Such as Ctrl-C. The worker is still busy with the request.
            self.retire(worker)
            raise
        if reply is None:
            code = self.retire(worker)
            if printed.strip():
                return False, _reason(printed)
            return None, f"its process ended with {'signal' if code < 0 else 'status'} {abs(code)}"
        if worker.calls >= CALLS_PER_WORKER:
            self.retire(worker)
            worker = self.start(module)
        with self.lock:
            self.idle.append(worker)
        if "error: " in printed:  # After some errors, LLVM goes on and makes code all the same.
            return False, _reason(printed)
        return marshal.loads(reply)

    def retire(self, worker: _Worker) -> int:
        with self.lock:
            self.workers.remove(worker)
            return worker.stop()

    def retire_idle(self) -> None:
        with self.lock:
            while self.idle:
                self.retire(self.idle.pop())


def _reason(printed: str) -> str:
    """The lines that say what went wrong, without LLVM's own prefixes and stack dumps."""
    lines = printed.partition("PLEASE submit a bug report")[0].strip().splitlines() or [printed]
    if lines[0].startswith("Traceback "):  # Python's, as when llvmlite does not load: the cause comes last.
        lines = [line for line in lines if not line.startswith(" ")][-1:]
    # A failed assertion starts with a path and a C++ signature.
    reason = "\n".join(line[max(line.find("Assertion `"), 0) :][:300] for line in lines[:6])
    return reason.removeprefix("LLVM ERROR: ").removeprefix("error: ").removeprefix("<unknown>:0:0: ")


def _send(pipe: int, message: bytes) -> None:
    """Mostly in one system call: after each, a thread waits for Python's lock while another is busy."""
    left = memoryview(len(message).to_bytes(8, "little") + message)
    while left:
        left = left[os.write(pipe, left) :]


def _receive(pipe: int) -> bytes | None:
    with open(pipe, "rb", closefd=False) as stream:
        size = int.from_bytes(stream.read(8), "little")
        message = stream.read(size)
    return message if size and len(message) == size else None


def _start_afresh() -> None:
    """After a fork, the workers stay the parent's; open pipes here would keep them from seeing it end."""
    global _pool
    for worker in _pool.workers:
        worker.close_pipes()
    _pool = _Pool()


_pool = _Pool()
os.register_at_fork(
    before=lambda: _pool.lock.acquire(),
    after_in_parent=lambda: _pool.lock.release(),
    after_in_child=_start_afresh,
)
atexit.register(lambda: _pool.retire_idle())


def serve(module: str) -> None:
    """The worker's main loop."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies = os.dup(1)
    os.dup2(2, 1)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    import_module(module)
    while request := _receive(0):
        function, args = marshal.loads(request)
        module, _, name = function.partition(":")
        try:
            reply = marshal.dumps((True, getattr(import_module(module), name)(*args)))
        except Exception as error:
            reply = marshal.dumps((False, _reason(str(error) or repr(error))))
        _send(replies, reply)


def _end_with_parent() -> None:
    """However the parent ends, its pipe closes. This notices even while LLVM is busy."""
    watched = select.poll()
    watched.register(0, select.POLLHUP)
    watched.poll()
    os._exit(0)
