"""`lw.compile_many`: many variants at once, on all cores or on any executor."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any

from lanewise import worker
from lanewise.codegen.binary import Binary
from lanewise.codegen.compile import compile
from lanewise.ir.diagnostics import CompileError, Error, listed
from lanewise.program import load
from lanewise.progress import Progress, reporter
from lanewise.target import Target, make_target

_OPTIONS = ("chip", *(compile.__kwdefaults__ or ()))


def compile_many(
    variants: Iterable[Any],
    *,
    executor: Executor | None = None,
    progress: bool | Progress | None = None,
    **options: Any,
) -> list[Binary | Error]:
    """Compile each variant, and return its binary or its error, in order.

    A variant is what `compile` takes, or a dict of that as `source` and of options that replace the
    shared ones. `progress` is a function of (done, total), or says whether to draw a bar; by default
    there is one on a terminal.
    """
    if isinstance(variants, (str, Mapping)) or not isinstance(variants, Iterable):
        raise Error("compile_many takes a list of variants", help="for a single one, use lw.compile")
    jobs = [options | (dict(one) if isinstance(one, Mapping) else {"source": one}) for one in variants]
    with ExitStack() as stack:
        report = stack.enter_context(reporter(progress, "Compiling"))
        # LLVM runs in worker processes, so threads are enough. The spare ones prepare the next jobs.
        pool = executor or stack.enter_context(ThreadPoolExecutor(worker.core_count() + 1))
        futures: list[Future[Binary | Error]] = []
        stack.callback(lambda: [future.cancel() for future in futures if not future.done()])
        report(0, len(jobs))
        for job in jobs:
            futures.append(_submit(pool, job))
        for done, _ in enumerate(as_completed(futures), start=1):
            report(done, len(jobs))
        return [_outcome(future) for future in futures]


def _submit(pool: Executor, job: dict[str, Any]) -> Future[Binary | Error]:
    try:
        if "source" not in job or "chip" not in job or job.keys() - {"source", *_OPTIONS}:
            raise CompileError(
                f"a variant needs a source and a chip, and may have {listed(_OPTIONS[1:])}; "
                f"this one has {listed(job)}"
            )
        if not isinstance(pool, ThreadPoolExecutor):
            target = make_target(**{name: job[name] for name in job.keys() & Target._fields})
            job = job | {"source": load(job["source"], target).portable()}
        return pool.submit(_compile_one, job)
    except Exception as failure:
        failed: Future[Binary | Error] = Future()
        failed.set_exception(failure)
        return failed


def _compile_one(job: dict[str, Any]) -> Binary | Error:
    try:
        return compile(**job)
    except Error as error:
        return error.with_traceback(None)  # Its frames would keep the whole module alive.


def _outcome(future: Future[Binary | Error]) -> Binary | Error:
    try:
        return future.result()
    except Error as error:
        return error
    except Exception as failure:  # Such as a cluster that lost a machine.
        outcome = CompileError(f"this variant did not finish: {failure!r}")
        outcome.__cause__ = failure
        return outcome
