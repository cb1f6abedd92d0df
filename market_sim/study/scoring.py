"""The logged rounds as comparisons count them. The log itself keeps what really happened."""

import warnings
from collections.abc import Callable, Sequence

import pandas as pd

from market_sim.market.observation import ROUNDS
from market_sim.study.manifest import Manifest

HELPERS = (
    *("audited", "support_errors", "rmse_of_zero", "accuracy_of_zero", "budget"),
    *("recovery_error", "recovery_bias", "sellers", "winners"),
    *(name for name in ROUNDS if name.startswith("expected_")),
    *("benchmark_value", "total_benchmark_value", "bound_value", "ceiling_value"),
)
"""The columns that scoring reads besides those being compared."""


def settings_of_runs(manifest: Manifest) -> pd.DataFrame:
    """A row per mechanism and swept point, with what scoring must know of its scenario."""
    return pd.DataFrame(
        {
            "mechanism": label,
            **point.swept,
            "(cumulative)": point.scenario["market"] == "cumulative",
            "(balanced)": entry.get("audit", point.scenario["audit"])["sample"] == "balanced",
            "(estimates)": entry.get("recovery", point.scenario["recovery"])["method"] != "none",
        }
        for point in manifest.points
        for label, entry in zip(point.mechanisms, point.scenario["mechanisms"], strict=True)
    )


def scored(
    rounds: pd.DataFrame, metrics: Sequence[str], nonzeros: Callable[[], pd.DataFrame]
) -> pd.DataFrame:
    """`rounds` has the columns of `settings_of_runs`. It gains `no_estimate` and `no_coefficient`.

    `nonzeros` gives each run's number of non-zero true coefficients, and is called only if needed.
    """
    missed = rounds["(estimates)"] & (
        rounds["support_errors"].isna() if "support_errors" in rounds else False
    )
    # Only β̂ = 0 is at right angles to β and also as far from it as the origin is.
    is_zero = (rounds["recovery_bias"] == -1) & (rounds["recovery_error"] == 1)
    rounds = rounds.assign(no_estimate=missed, no_coefficient=missed | is_zero)
    rounds = rounds.astype(dict.fromkeys(metrics, float))
    measures = {name: ROUNDS[name] for name in metrics if name in ROUNDS}
    if missed.any() and any(measure.no_estimate for measure in measures.values()):
        rounds = rounds.merge(nonzeros(), "left").set_axis(rounds.index)
    # Later rounds of a cumulative market build on the toss that was made, so those stay as played.
    independent = ~rounds["(cumulative)"] | (rounds["round"].max() == 1)
    for name, measure in measures.items():
        if measure.no_estimate and missed.any():
            try:
                rounds[name] = rounds[name].mask(missed, measure.no_estimate(rounds))
            except KeyError:
                rounds[name] = _without_unscored(rounds, name)
        if measure.over_the_coin and "expected_value" in rounds:
            mean = measure.over_the_coin(rounds)
            rounds[name] = rounds[name].mask(
                independent & mean.notna() & rounds[name].notna(), mean
            )
    return rounds


def _without_unscored(rounds: pd.DataFrame, name: str) -> pd.Series:
    """A mean over only the rounds that had an estimate would flatter their mechanism."""
    unscored = rounds.groupby("mechanism")["no_estimate"].transform("any")
    if rounds[name].notna().any():
        warnings.warn(
            f"{name} is left empty for {', '.join(rounds['mechanism'][unscored].unique())}, as "
            "version 0.1 stored nothing to score rounds with no estimate by; run the study again",
            stacklevel=1,
        )
    return rounds[name].mask(unscored)
