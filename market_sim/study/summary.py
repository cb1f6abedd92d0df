"""Comparing mechanisms across replicates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError, suggest
from market_sim.core.intervals import mean_intervals
from market_sim.market.observation import ROUNDS

HEADLINE = ("value", "payments", "efficiency", "truthfulness_violations", "recovery_error")


def per_run(
    rounds: pd.DataFrame, keys: list[str], metrics: Sequence[str], cumulative: bool | pd.Series
) -> pd.DataFrame:
    if unknown := [metric for metric in metrics if metric not in rounds]:
        raise InputError(
            f"there is no column {unknown[0]!r}. {suggest(unknown[0], rounds.columns)}"
        )
    by_run = [rounds[key] for key in keys]
    superseded = (rounds["round"] < rounds["round"].groupby(by_run).transform("max")) & cumulative
    values = rounds[list(metrics)].astype(float)
    running = [metric for metric in metrics if metric in ROUNDS and ROUNDS[metric].running]
    values.loc[superseded, running] = np.nan
    return values.groupby(by_run, sort=False).mean().reset_index()


def compare(
    runs: pd.DataFrame, swept: list[str], metrics: Sequence[str], baseline: str | None
) -> pd.DataFrame:
    labels = runs["mechanism"].unique().tolist()
    if baseline is not None and baseline not in labels:
        raise InputError(f"there is no mechanism {baseline!r}. {suggest(baseline, labels)}")
    pairing, by = [*swept, "replicate", "metric"], ["mechanism", *swept, "metric"]
    long = runs.melt(["mechanism", *swept, "replicate"], list(metrics), "metric", "number")
    base = long[long["mechanism"] == (baseline or next(iter(labels), None))]
    long = long.merge(base.drop(columns="mechanism"), "left", pairing, suffixes=("", "_base"))
    long["difference"] = long["number"] - long["number_base"]
    differences = mean_intervals(long, by, "difference")
    return mean_intervals(long, by, "number").assign(
        difference=differences["mean"],
        difference_low=differences["low"],
        difference_high=differences["high"],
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
    decimals = max(0, 2 - int(np.floor(np.log10(abs(mean))))) if mean else 0
    if decimals > 5:
        return f"{mean:.2e}" + ("" if np.isnan(high) else f" ± {high - mean:.0e}")
    margin = "" if np.isnan(high) else f"{high - mean:,.{decimals}f}"
    return f"{mean:,.{decimals}f}" + (f" ± {margin}" if margin.strip("0.") else "")


def overview(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A summary as text, with a row per mechanism and swept point and a column per metric."""
    text = summary.assign(text=list(map(with_interval, summary["mean"], summary["high"])))
    table = text.pivot_table("text", keys, "metric", "first", sort=False)
    order = pd.MultiIndex.from_frame(summary[keys].drop_duplicates())
    table = table.reindex(order if len(keys) > 1 else order.get_level_values(0))
    return table.rename_axis(columns=None).reset_index()
