"""The least budget that meets a target, for each of several ways to pay."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError, suggest
from market_sim.core.limits import check_count
from market_sim.core.numeric import Floats
from market_sim.core.running import one_thread, progress_bar
from market_sim.field.study import FieldStudy
from market_sim.planning.advice import advise, amount
from market_sim.planning.search import FEW, Crossing, Search, band, three_digits
from market_sim.planning.setting import Setting, setting_of
from market_sim.planning.steps import check_can_start, next_steps, study_settings
from market_sim.planning.targets import Target, check_choice, target_of
from market_sim.planning.trials import Trials
from market_sim.planning.ways import WAYS, advised
from market_sim.study import sweep
from market_sim.study.expansion import ScenarioLike


class BudgetPlan(pd.DataFrame):
    """A data frame with a row for each way to pay, as `plan` returns it.

    `budget`, `low` and `high` are the least budget and its 95% interval, or null if the target is
    out of reach. The other columns are means at that budget, or else those of buying everyone:
    the `winners` to invite and their `answers`, the money `spent` with its `fees`, the median
    `payment`, the `batch_size` and the `error`. `chance` is the share of the simulated studies that
    met the target.

    Attributes
    ----------
    advised
        The way to pay that it advises, or None if the target is out of reach.
    advice
        A few sentences on which way to pay, and what it will cost.
    notes
        What the plan assumes.
    next_steps
        The commands that carry out the advice. It is empty if the target is out of reach.
    settings
        The keywords of `FieldStudy.create` for the advised study. It may be empty likewise.
    curve
        The mean error, with its interval, at every budget that was tried.
    target
        The target's name and size.
    """

    advised: str | None
    advice: str
    notes: list[str]
    next_steps: str
    settings: dict[str, Any]
    curve: pd.DataFrame
    target: tuple[str, float]
    _scenarios: dict[str, dict[str, Any]]
    _metadata = [  # noqa: RUF012
        *("advised", "advice", "notes", "next_steps", "settings", "curve", "target", "_scenarios")
    ]

    def scenario(self, mechanism: str = "recommended") -> dict[str, Any]:
        """The planned study as a scenario for `run`, with a seed that the search did not use."""
        if mechanism not in self._scenarios:
            raise InputError(f"{mechanism!r} has no budget. {suggest(mechanism, self._scenarios)}")
        return dict(self._scenarios[mechanism])


def plan(
    scenario: ScenarioLike,
    *,
    excess_error: float | None = None,
    recovery_error: float | None = None,
    coefficient: str | None = None,
    half_width: float | None = None,
    overrides: Mapping[str, Any] | None = None,
    replicates: int = 40,
    progress: bool | None = None,
    study: Path | str | None = None,
) -> BudgetPlan:
    """Find the least budget at which a one-round study meets a target on average.

    Parameters
    ----------
    scenario
        A file, a bundled name or a dict. Its population, costs, beliefs, terms, response rate and
        rules of release are used. It needs no budget or mechanisms.
    excess_error, recovery_error
        A target for that column of the results. Give one target only.
    coefficient, half_width
        Or the half-width of a 95% interval: that of the mean answer or the share of yes, or, if you
        name a feature, that of its coefficient in the table's own units.
    overrides
        Scenario keys to set, by dotted name.
    replicates
        How many studies to simulate at each budget. More give a narrower interval.
    progress
        Show a progress bar. By default it is shown in a terminal.
    study
        A new folder, in which to start a `FieldStudy` with the advised settings.

    Returns
    -------
    BudgetPlan
        A row for each way to pay. All use the recommended batches and estimator.

    Examples
    --------
    >>> import market_sim as ms
    >>> people = {"population": {"users": 200, "features": 3, "noise_sd": 3.0}}
    >>> ms.plan(people, excess_error=0.05, replicates=10)["mechanism"].tolist()
    ['recommended', 'uniform price', 'flat price', 'clock']
    """
    sizes = {"excess_error": excess_error, "recovery_error": recovery_error}
    name, size = check_choice(coefficient, **sizes, half_width=half_width)
    check_count("replicates", replicates, 3, "trials")
    setting = setting_of(scenario, overrides or {})
    each = 5 * replicates + 4 * FEW  # about as many studies as one search needs
    # Single studies with too few batches warn, and the search tries such budgets on purpose.
    quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
    with progress_bar("planning", each * len(WAYS), progress) as advance, one_thread(), quiet:
        trials = Trials(setting, advance)
        target = target_of(
            name, size, coefficient, setting.point.source, trials.world(0).population
        )
        if folder := None if study is None else Path(study):
            check_can_start(setting, folder, trials.is_in_cents)
        table = _Planner(setting, trials, target, replicates).plan()
    table.settings, table.next_steps = {}, ""
    if pick := table.advised:
        row = table.set_index("mechanism").loc[pick]
        settings = study_settings(setting, trials.entry(pick, row.budget), int(row.batch_size))
        if folder:
            FieldStudy.create(folder, **settings)
        table.settings = settings
        table.next_steps = next_steps(setting, settings, row.budget, folder, trials.is_in_cents)
    elif folder:
        table.notes.append(f"With the target out of reach, no study was started in {folder}.")
    return table


class _Planner:
    """Searches each way to pay for its least budget, and keeps all that it tried for the figure."""

    def __init__(self, setting: Setting, trials: Trials, target: Target, replicates: int) -> None:
        self._setting, self._trials = setting, trials
        self._target, self._replicates = target, replicates
        self._tried: dict[tuple[str, float], pd.DataFrame] = {}
        costs, self._pool = trials.costs[trials.costs > 0], setting.point.source.shape[0]
        self._typical = float(np.median(costs))
        # Other replicates have dearer users than these, and a clock pays more than a flat price.
        self._limits = costs.min() / 2, three_digits(100 * self._pool * costs.max())

    def plan(self) -> BudgetPlan:
        rows, scenarios, is_open = [], {}, self._is_within_reach()
        start = self._typical * min(self._pool / 4, 10 * self._setting.point.source.shape[1])
        for pipeline in WAYS:
            found = self._search(pipeline, start) if is_open else self._survey(pipeline)
            rows.append({"mechanism": pipeline} | self._row(pipeline, found))
            if found:
                start, scenarios[pipeline] = found.budget, self._scenario(pipeline, found.budget)
        table = BudgetPlan(rows)
        table.advised = advised(table) if scenarios else None
        table.advice = advise(table, self._target, self._pool)
        table.notes = [*_doubts(table, self._target), *self._setting.notes]
        table.curve, table._scenarios = self._curve(), scenarios
        table.target = self._target.name, self._target.size
        return table

    def _size(self, budget: float) -> int:
        return self._trials.batch_size(budget, self._target.least_batches)

    def _studies(self, pipeline: str, budget: float, count: int) -> pd.DataFrame:
        arguments = pipeline, budget, self._size(budget), self._target.measure
        studies = pd.DataFrame([self._trials.study(*arguments, trial) for trial in range(count)])
        if count >= len(self._tried.get((pipeline, budget), ())):
            self._tried[pipeline, budget] = studies
        return studies

    def _everyone(self, count: int) -> pd.DataFrame:
        return self._studies("uniform price", self._limits[1], count)

    def _is_within_reach(self) -> bool:
        first_look = self._everyone(min(FEW, self._replicates))["error"].to_numpy()
        if band(first_look)[2] < self._target.size:
            return True
        return bool(self._everyone(self._replicates)["error"].mean() <= self._target.size)

    def _search(self, pipeline: str, start: float) -> Crossing | None:
        def errors(budget: float, count: int) -> Floats:
            return np.asarray(self._studies(pipeline, budget, count)["error"])

        search = Search(errors, self._target.size, self._limits, self._replicates)
        found = search.least_budget(start)
        if found and not self._trials.costs.all():  # those who ask nothing may be enough
            mean, _, high = band(errors(0.0, self._replicates))
            if mean <= self._target.size:
                return Crossing(0.0, 0.0, found.high if high > self._target.size else 0.0)
        return found

    def _survey(self, pipeline: str) -> Crossing | None:
        """With the target out of reach, try some budgets for the figure."""
        for share in (1 / 27, 1 / 9, 1 / 3, 1, 3):
            budget = three_digits(share * self._pool * self._typical)
            self._studies(pipeline, budget, min(2 * FEW, self._replicates))
        return None

    def _row(self, pipeline: str, found: Crossing | None) -> dict[str, Any]:
        budget, count = found.budget if found else self._limits[1], self._replicates
        studies = self._studies(pipeline, budget, count) if found else self._everyone(count)
        return (found or Crossing(np.nan, np.nan, np.nan))._asdict() | {
            "winners": studies["winners"].mean(),
            "answers": studies["answers"].mean(),
            "spent": studies["spent"].mean() if found else np.nan,
            "fees": studies["fees"].mean() if found else np.nan,
            "payment": studies["payment"].median() if found else np.nan,
            "batch_size": self._size(budget),
            "error": studies["error"].mean(),
            "chance": (studies["error"] <= self._target.size).mean(),
        }

    def _scenario(self, pipeline: str, budget: float) -> dict[str, Any]:
        changes = {
            "seed": self._setting.point.scenario.seed + 1,
            "replicates": self._replicates,
            "experimenter.budget": budget,
            "aggregation.min_group_size": self._size(budget),
            "mechanisms": [self._trials.entry(pipeline, budget) | {"label": pipeline}],
        }
        return sweep.overridden(self._setting.keys, changes)[0]

    def _curve(self) -> pd.DataFrame:
        rows = [
            (pipeline, budget, *band(studies["error"].to_numpy()), len(studies))
            for (pipeline, budget), studies in self._tried.items()
            if 0 < budget < self._limits[1]
        ]
        rows.sort(key=lambda row: (list(WAYS).index(row[0]), row[1]))
        return pd.DataFrame(rows, columns=["mechanism", "budget", "mean", "low", "high", "n"])


def _doubts(table: pd.DataFrame, target: Target) -> Iterator[str]:
    if target.doubt >= 1.1 and table["budget"].notna().any():
        yield (
            "The intervals leave out the pilot's own luck. With so few rows, the real result at "
            f"this budget could be from {amount(target.size / target.doubt)} to "
            f"{amount(target.size * target.doubt)}. A larger pilot narrows that."
        )
    if (table["high"] > 2.5 * table["low"]).any():
        yield (
            "Some of the budgets are loosely known, because error falls slowly there; more "
            "replicates narrow their intervals."
        )
    if (luck := target.luck) >= 0.05:
        yield (
            f"About {luck:.0%} of what the features explain in the pilot is chance. "
            "The plan allows for that: its errors are shares of the rest."
        )
