"""95% confidence intervals."""

from collections.abc import Sequence

import pandas as pd
import scipy


def mean_intervals(frame: pd.DataFrame, by: Sequence[str], column: str) -> pd.DataFrame:
    """Student's t interval for the mean of independent rows; null with fewer than two."""
    grouped = frame[column].astype(float).groupby([frame[key] for key in by], sort=False)
    table = grouped.agg(["mean", "sem", "count"])
    half = table["sem"] * scipy.stats.t.ppf(0.975, (table["count"] - 1).clip(lower=1))
    table = table.assign(low=table["mean"] - half, high=table["mean"] + half, n=table["count"])
    return table[["mean", "low", "high", "n"]].reset_index()


def proportion_interval(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's interval, which stays sensible at 0 and 1."""
    low, high = scipy.stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)
