"""A study's results, and the summaries that users ask of them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from market_sim.core.errors import InputError, check_known, warn
from market_sim.core.numeric import difference
from market_sim.study import latex, summary
from market_sim.study.comparison import Comparison
from market_sim.study.manifest import Manifest
from market_sim.study.reading import Stored, select
from market_sim.study.scoring import audit_limits


class Results(Stored):
    """A study's tables, and summaries of them. You get one from `run` or `load`.

    Attributes
    ----------
    rounds, users, totals, coefficients
        The tables, as pandas frames whose rows are named by `keys` and `replicate`.
    keys
        `mechanism` and the swept keys.
    runs, failures
        The runs that have finished, and those that failed with their errors.
    scenario
        Every key of the scenario with its value, at the sweep's first point.
    """

    @cached_property
    def compared(self) -> Comparison:
        """The runs, as summaries and plots compare them."""
        return Comparison(self)

    def summary(
        self,
        metrics: Sequence[str] | str | None = None,
        baseline: str | None = None,
        rounds: tuple[int, int] | None = None,
    ) -> pd.DataFrame:
        """Means over replicates with 95% intervals, and paired differences from `baseline`.

        By default the `metrics` are the value, payments, efficiency, profitable lies and error.
        A replicate counts as its mean over rounds (from `rounds[0]` to `rounds[1]` if given), but
        in a cumulative market what has been learned or spent so far counts as its last value. A
        round with no estimate counts as an estimate of zero, and `no_estimate` says how many of
        the `estimates_due` those were. `no_coefficient` counts those, and also the estimates in
        which every coefficient was zero. `audited` is the number of users audited per round.
        Where an audit found few violations or none, `high` allows for those it may have missed.
        """
        names = [metrics] if isinstance(metrics, str) else list(metrics or self.compared.headline)
        scored = self.compared.rounds(names, rounds)
        runs = summary.per_run(scored, [*self.keys, "replicate"], names)
        runs = runs.melt([*self.keys, "replicate"], names, "metric", "number")
        runs = runs.merge(audit_limits(scored, self.keys), "left")
        table = summary.compare(runs, self.keys, self.compared, baseline)
        return summary.with_counts(table, scored, self.keys)

    def to_latex(
        self,
        metrics: Sequence[str] | str | None = None,
        baseline: str | None = None,
        rounds: tuple[int, int] | None = None,
        *,
        where: Mapping[str, Any] | None = None,
        across: str | None = None,
        digits: int | Mapping[str, int] | None = None,
    ) -> str:
        """The summary as a LaTeX table, which needs the booktabs package.

        Parameters
        ----------
        metrics
            Columns of `rounds`. Each cell is a mean ± half its 95% interval.
        baseline
            A mechanism's label. Each metric is then followed by its paired difference from it.
        rounds
            The first and the last round to count.
        where
            Keeps some mechanisms or swept values, as in `{"experimenter.budget": [10, 20]}`. A
            swept key that is left with one value gets no column.
        across
            A swept key, whose values then go across the columns.
        digits
            The decimals of every metric, or of some by name. By default a metric has as many as
            give its largest mean three digits.

        Returns
        -------
        str
            A `tabular` environment, with all text escaped.
        """
        if across is not None:
            check_known("swept key", across, self.swept)
        for key in where or {}:
            check_known("key", key, self.keys)
        table = select(self.summary(metrics, baseline, rounds), where or {})
        fixed = [key for key in where or {} if table[key].nunique() == 1]
        keys = [key for key in self.keys if key in ("mechanism", across) or key not in fixed]
        return latex.booktabs(table, self.manifest, keys, baseline, across, digits)

    def per_run(
        self, metrics: Sequence[str], rounds: tuple[int, int] | None = None
    ) -> pd.DataFrame:
        """The one number per run and metric that `summary` averages.

        At each swept point, it keeps only the replicates that all the mechanisms have finished.
        """
        scored = self.compared.rounds(metrics, rounds)
        return summary.per_run(scored, [*self.keys, "replicate"], metrics)

    def earnings(self, by: str = "strategy", rounds: tuple[int, int] | None = None) -> pd.DataFrame:
        """Utility per user and round by "strategy" or "group", and the gain over all-truthful.

        With `rounds`, it is per seller in those logged rounds of a repeated market.
        """
        if rounds is None:
            length = self.totals.get("rounds", self.scenario["rounds"])
            gain = difference(self.totals["earned"], self.totals["baseline_earned"])
            people = self.totals.assign(earned=self.totals["earned"] / length, gain=gain / length)
        elif self.compared.is_cumulative:
            raise InputError(
                "in a cumulative market lying changes when people sell, so earnings compare only "
                "over the whole run; leave rounds out"
            )
        else:
            people = self.users[self.users["round"].between(*rounds)]
            earned = people["utility"] + people["transfer"]
            gain = difference(earned, people["baseline_utility"])
            people = people.assign(earned=earned, gain=gain)
        return summary.earnings(self.compared.of_matched_runs(people), self.keys, by)

    def _repr_html_(self) -> str:
        table = summary.overview(self.summary(), self.keys).to_html(index=False, max_rows=40)
        return f"<p>{escape(repr(self))}. Means ± 95% intervals.</p>{table}"


def load(
    folder: Path | str,
    *,
    where: Mapping[str, Any] | None = None,
    columns: Sequence[str] | None = None,
) -> Results:
    """Open stored results. No plug-in is run, and tables are read only when they are asked for.

    Parameters
    ----------
    folder
        Where `run` stored them.
    where
        Keeps only some runs. It maps "mechanism", "replicate" or a swept key to a value or a list
        of values.
    columns
        Reads only these columns, besides those that name a row.

    Returns
    -------
    Results
        There is a warning if some runs failed or are unfinished.
    """
    results = Results(Manifest.read(Path(folder)), Path(folder), where, columns)
    if results.missing:
        warn(
            f"{folder}: {results.missing:,} of {results.missing + len(results.runs):,} runs failed "
            "or are unfinished; run the study again to finish it"
        )
    return results
