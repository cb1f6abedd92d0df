"""A study's runs, made ready to be compared fairly."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256

import pandas as pd

from market_sim.core.errors import InputError, suggest
from market_sim.core.intervals import mean_intervals
from market_sim.study import audits, idle, scoring
from market_sim.study.layout import Layout
from market_sim.study.stored import Stored


class Comparison(Layout):
    def __init__(self, study: Stored) -> None:
        super().__init__(study.manifest)
        self._study, self._run = study, [*study.keys, "replicate"]
        self.is_cumulative = any(
            p.scenario["market"] == "cumulative" for p in study.manifest.points
        )

    @property
    def error(self) -> str:
        """The headline error. A real table has no true β, and its units decide `recovery_error`."""
        points, logged = self._study.manifest.points, self._study.rounds
        is_real = any(point.scenario["population"]["source"] != "synthetic" for point in points)
        return "excess_error" if is_real and "excess_error" in logged else "recovery_error"

    def of_matched_runs(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.merge(self.matched(self._study.runs)[self._run], on=self._run)

    def rounds(self, metrics: Sequence[str], window: tuple[int, int] | None = None) -> pd.DataFrame:
        """The rounds of the runs that can be compared, with these metrics as they are counted."""
        study = self._study
        if unknown := [metric for metric in metrics if metric not in study.rounds]:
            hint = suggest(unknown[0], study.rounds.columns)
            raise InputError(f"there is no column {unknown[0]!r}. {hint}")
        helpers = study._also_reading([*scoring.HELPERS, "true"])

        def nonzeros() -> pd.DataFrame:
            counted = helpers.coefficients.assign(nonzeros=helpers.coefficients["true"] != 0)
            return counted.groupby(self._run)["nonzeros"].sum().reset_index()

        table = study.rounds.join(
            helpers.rounds.drop(columns=study.rounds.columns, errors="ignore")
        )
        table = self.of_matched_runs(table).merge(scoring.settings_of_runs(study.manifest), "left")
        table = scoring.scored(table, metrics, nonzeros)
        return table if window is None else table[table["round"].between(*window)]

    def pooled(self, runs: pd.DataFrame, column: str) -> pd.DataFrame:
        """Each rival's mean over swept points, with its `label` and its value `function`."""
        replicates = self.across_markets(runs, column)
        names = replicates[["mechanism", "label", "function"]].drop_duplicates("mechanism")
        table = mean_intervals(replicates, ["mechanism"], column).merge(names)
        keys, used = self._study.keys, self.balanced(runs, column)[self._run]
        limits = self.described(audits.limits(self.rounds([column]).merge(used), keys))
        # Swept points audit the same people, so together they show no more than one does.
        limits = limits[limits["metric"] == column].groupby("rival")["limit"].mean()
        table = audits.widened(table.assign(limit=table["mechanism"].map(limits).astype(float)))
        return table.drop(columns="limit")

    def idle_keys(self) -> dict[str, str]:
        """A notice for each swept key that changed no number."""
        study = self._study

        @cache
        def numbers(row: int) -> bytes:
            rounds = study._of_run(row, "rounds").drop(columns=self._run)
            return sha256(rounds.astype(float).to_numpy().tobytes()).digest()

        return dict(idle.keys_without_effect(study.runs, study.swept, numbers))
