"""What long computations share: threads, and a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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


def in_threads(job: Callable[[Any], None], parts: Sequence[Any]) -> None:
    """For compiled jobs. Numba's setting, NUMBA_NUM_THREADS, is by default the number of cores."""
    from numba import config

    for part in parts[:1]:  # alone, as it may have to compile
        job(part)
    if len(parts) > 1:
        pool = ThreadPoolExecutor(config.NUMBA_NUM_THREADS)
        try:
            list(pool.map(job, parts[1:]))
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def progress_bar(title: str, total: float, shown: bool | None) -> Iterator[Callable[..., None]]:
    """Gives a function that advances it by some steps. By default it shows only in a terminal."""
    from rich import console, progress

    screen = console.Console(stderr=True)
    if shown is None:
        shown = screen.is_terminal and not screen.is_jupyter
    name = progress.TextColumn("{task.description}", markup=False)
    is_off = not (shown and total)
    time = progress.TimeRemainingColumn(elapsed_when_finished=True)
    columns = name, progress.BarColumn(), progress.TaskProgressColumn(), time
    with progress.Progress(*columns, console=screen, redirect_stdout=False, disable=is_off) as bar:
        task = bar.add_task(title, total=total)
        yield partial(bar.advance, task)
        bar.update(task, completed=total)  # a job may need fewer steps than it allowed for
