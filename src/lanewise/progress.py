"""A progress bar on standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Progress = Callable[[int, int], object]  # takes how many are done, and the total


def reporter(progress: bool | Progress | None, label: str) -> AbstractContextManager[Progress]:
    """`progress` is a function, or says whether to draw a bar. None draws one on a terminal."""
    if callable(progress):
        return nullcontext(progress)
    wanted = sys.stderr.isatty() if progress is None else progress
    return terminal_bar(label) if wanted else nullcontext(lambda done, total: None)


@contextmanager
def terminal_bar(label: str) -> Iterator[Progress]:
    from rich import console, progress

    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label)
        yield lambda done, total: bar.update(task, completed=done, total=total)
