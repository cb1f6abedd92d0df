"""Running a study, or finishing one."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from market_sim.core.errors import InputError, PluginError
from market_sim.core.progress import progress_bar
from market_sim.study import workers
from market_sim.study.comparison import Comparison
from market_sim.study.plan import Plan, ScenarioLike, plan
from market_sim.study.results import Results
from market_sim.study.store import Failure, open_store

_log = logging.getLogger("market_sim")


def run(
    scenario: ScenarioLike,
    out: Path | str | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool | None = None,
) -> Results:
    """Run a scenario: a file, a bundled name or a dict. `overrides` sets keys by dotted name.

    With `out`, results are stored there, and runs that are already there are not repeated. Runs
    that fail are listed in `results.failures`, with a warning; if all fail, the error is raised.
    """
    study = plan(scenario, overrides)
    if out is not None:
        results, failures = execute(study, Path(out), jobs, scheduler, overwrite, progress)
    else:
        with TemporaryDirectory() as folder:
            results, failures = execute(study, Path(folder), jobs, scheduler, False, progress)
            results = results.in_memory()
    if failures:
        message = "\n".join(describe(failures, len(study.runs)))
        if results.runs.empty:
            raise (InputError if all(f.bad_input for _, f in failures) else PluginError)(message)
        warnings.warn(f"{message}\nSee results.failures.", stacklevel=2)
    return results


def describe(failures: list[tuple[str, Failure]], total: int) -> list[str]:
    distinct = dict.fromkeys(f"{label}: {failure.error}" for label, failure in failures)
    return [f"{len(failures):,} of {total:,} runs failed:", *list(distinct)[:5]]


def execute(
    study: Plan,
    folder: Path,
    jobs: int,
    scheduler: str | None,
    overwrite: bool,
    progress: bool | None,
) -> tuple[Results, list[tuple[str, Failure]]]:
    """The results, and each failure with its mechanism's label."""
    if jobs < 1 or (scheduler and jobs > 1):
        raise InputError("jobs must be 1 or more, and is not used together with a scheduler")
    manifest, failures = study.manifest(), []
    with open_store(folder, manifest, overwrite) as store, progress_bar(progress) as bar:
        runs = study.runs
        missing = [run for run in runs if not store.finished(run.id)]
        if len(missing) < len(runs):
            _log.info("%s already holds %d of %d runs", folder, len(runs) - len(missing), len(runs))
        rounds = sum(run.point.scenario.rounds for run in missing)
        task, done = bar.add_task(study.name, total=rounds, visible=bool(missing)), 0
        if scheduler and missing:
            finished = workers.on_cluster(missing, store.scratch, scheduler)
        elif jobs > 1 and len(missing) > 1:
            finished = workers.in_local_processes(missing, store.scratch, min(jobs, len(missing)))
        else:
            finished = workers.in_this_process(missing, store.scratch, lambda: bar.advance(task))
        for run, result in finished:
            if isinstance(result, Failure):
                store.record_failure(run.id, result)
                failures.append((run.keys["mechanism"], result))
            else:
                store.commit(run.id, result)
            done += run.point.scenario.rounds
            bar.update(task, completed=done)
    results = Results(manifest, folder)
    results.plan = study
    for key, notice in Comparison(results).idle_keys().items():
        if key not in study.unread:
            warnings.warn(notice, stacklevel=3)
    return results, failures
