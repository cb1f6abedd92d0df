"""What long computations share: one thread, and a progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> Any:
    """Limit the libraries loaded so far, so that no number depends on how work was shared out."""
    return _controller(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, so it is repeated only after an import."""
    return ThreadpoolController()


@contextmanager
def progress_bar(title: str, total: float, shown: bool | None) -> Iterator[Callable[..., None]]:
    """Gives a function that advances it by some steps. By default it shows only in a terminal."""
    from rich import console, progress

    screen = console.Console(stderr=True)
    if shown is None:
        shown = screen.is_terminal and not screen.is_jupyter
    name, is_off = progress.TextColumn("{task.description}", markup=False), not (shown and total)
    time = progress.TimeRemainingColumn(elapsed_when_finished=True)
    columns = name, progress.BarColumn(), progress.TaskProgressColumn(), time
    with progress.Progress(*columns, console=screen, redirect_stdout=False, disable=is_off) as bar:
        task = bar.add_task(title, total=total)
        yield partial(bar.advance, task)
        bar.update(task, completed=total)  # a job may need fewer steps than it allowed for
