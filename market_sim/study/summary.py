"""Comparing mechanisms across replicates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError, suggest
from market_sim.core.intervals import mean_intervals
from market_sim.market.observation import ROUNDS
from market_sim.study.layout import Layout

HEADLINE = ("value", "payments", "efficiency", "truthfulness_violations", "recovery_error")


def _superseded(rounds: pd.DataFrame, keys: list[str]) -> pd.Series:
    """The rounds of cumulative markets whose running totals a later round replaces."""
    last = rounds.groupby(keys)["round"].transform("max")
    return (rounds["round"] < last) & rounds["(cumulative)"]


def per_run(rounds: pd.DataFrame, keys: list[str], metrics: Sequence[str]) -> pd.DataFrame:
    """One number per run and metric, from scored rounds."""
    values = rounds[list(metrics)].copy()
    running = [metric for metric in metrics if metric in ROUNDS and ROUNDS[metric].running]
    values.loc[_superseded(rounds, keys), running] = np.nan
    return values.groupby([rounds[key] for key in keys], sort=False).mean().reset_index()


def compare(
    runs: pd.DataFrame,
    keys: list[str],
    layout: Layout,
    metrics: Sequence[str],
    baseline: str | None,
) -> pd.DataFrame:
    """Means and paired differences. Values of different functions have no difference."""
    runs = layout.described(runs)
    names = [*runs["rival"].unique(), *runs["mechanism"].unique()]
    if baseline is not None and baseline not in names:
        raise InputError(f"there is no mechanism {baseline!r}. {suggest(baseline, names)}")
    name = baseline or next(iter(names), None)
    rival = runs.loc[(runs["rival"] == name) | (runs["mechanism"] == name), "rival"].head(1)
    long = runs.melt([*keys, "replicate", "rival", "function"], list(metrics), "metric", "number")
    pairing, by = [*layout.market_keys, "replicate", "metric"], [*keys, "metric"]
    base = long[long["rival"].isin(rival)].drop_duplicates(pairing)[
        [*pairing, "number", "function"]
    ]
    long = long.merge(base, "left", pairing, suffixes=("", "_base"))
    of_value = long["metric"].isin([name for name, measure in ROUNDS.items() if measure.of_value])
    apart = of_value & (long["function"] != long["function_base"])
    long["difference"] = (long["number"] - long["number_base"]).mask(apart)
    differences = mean_intervals(long, by, "difference")
    return mean_intervals(long, by, "number").assign(
        difference=differences["mean"],
        difference_low=differences["low"],
        difference_high=differences["high"],
    )


def with_counts(table: pd.DataFrame, rounds: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A summary with what its figures rest on, in the rows of the metrics that each concerns."""
    counted = rounds[~_superseded(rounds, [*keys, "replicate"])].groupby(keys)["no_estimate"]
    counts = counted.agg(no_estimate="sum", estimates_due="size").astype(float)
    counts["audited"] = rounds.groupby(keys)["audited"].mean() if "audited" in rounds else np.nan
    counts = table[keys].join(counts, on=keys)
    measures = [ROUNDS.get(metric) for metric in table["metric"]]
    of_audit = np.array([bool(measure and measure.of_audit) for measure in measures], dtype=bool)
    of_estimate = np.array([bool(m and m.no_estimate) for m in measures], dtype=bool)
    return table.assign(
        audited=counts["audited"].where(of_audit),
        **{name: counts[name].where(of_estimate) for name in ("no_estimate", "estimates_due")},
    )


def earnings(users: pd.DataFrame, keys: list[str], by: str) -> pd.DataFrame:
    if by not in ("strategy", "group"):
        raise InputError(f'earnings go by "strategy" or "group" (got {by!r})')
    if users.empty:
        raise InputError("no users were logged; check log.users_every")
    runs = (
        users.groupby([*keys, by, "replicate"], sort=False)[["earned", "gain"]].mean().reset_index()
    )
    gains = mean_intervals(runs, [*keys, by], "gain")
    table = mean_intervals(runs, [*keys, by], "earned")
    return table.assign(gain=gains["mean"], gain_low=gains["low"], gain_high=gains["high"])


def with_interval(mean: float, high: float) -> str:
    """A mean and its half-width as text; a dash for what was not measured."""
    if np.isnan(mean):
        return "–"
    half = 0.0 if np.isnan(high) else high - mean
    # Three digits of the mean, but none that an interval wider than the mean makes meaningless.
    size = max(abs(mean), 10 * half if half > abs(mean) else 0)
    decimals = max(0, 2 - int(np.floor(np.log10(size)))) if size else 0
    if decimals > 7:
        return f"{mean:.2e}" + (f" ± {half:.0e}" if half else "")
    margin = f"{half:,.{decimals}f}"
    return f"{mean:z,.{decimals}f}" + (f" ± {margin}" if margin.strip("0.") else "")


def overview(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A summary as text, with a row per mechanism and swept point and a column per metric."""
    text = summary.assign(text=[_cell(row) for row in summary.to_dict("records")])
    if "no_estimate" in summary and summary["no_estimate"].any():
        scored = summary.dropna(subset="no_estimate").drop_duplicates(keys)
        counts = zip(scored["no_estimate"], scored["estimates_due"], strict=True)
        shares = [f"{missed:,.0f} of {due:,.0f}" for missed, due in counts]
        text = pd.concat([text, scored.assign(metric="no_estimate", text=shares)])
    table = text.pivot_table("text", keys, "metric", "first", sort=False)
    order = pd.MultiIndex.from_frame(summary[keys].drop_duplicates())
    table = table.reindex(order if len(keys) > 1 else order.get_level_values(0))
    return table.rename_axis(columns=None).reset_index()


def _cell(row: dict[Any, Any]) -> str:
    text = with_interval(row["mean"], row["high"])
    is_count = row["metric"] == "truthfulness_violations" and row.get("audited", 0) > 0
    return f"{text} of {row['audited']:.4g}" if is_count else text
