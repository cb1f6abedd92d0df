"""Who gained from the lies that were told, and who could have gained from one."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from market_sim.core.intervals import mean_intervals
from market_sim.report.style import axis_title
from market_sim.study import Results
from market_sim.study.comparison import Comparison
from market_sim.study.summary import overview, with_interval

_LIES = ["misreports", "false_features", "careless_answers", "false_answers", "sybils"]
_MOST_SENTENCES = 6


def _was_measured(results: Results) -> bool:
    rounds = results.rounds
    return bool(rounds.filter(_LIES).any(axis=None) and rounds["value_lost"].notna().any())


def gains(results: Results) -> pd.DataFrame | None:
    """At each swept point: each strategy's gain over the honest run, and the buyer's loss."""
    if not _was_measured(results):
        return None
    added = results.rounds.get("error_added")
    losses = ["value_lost", *(["error_added"] if added is not None and added.notna().any() else [])]
    table = overview(results.summary(losses), results.keys)
    if results.totals.empty:
        return table
    earned = results.earnings()
    earned = earned.assign(
        metric="gain of " + earned["strategy"], mean=earned["gain"], high=earned["gain_high"]
    )
    return overview(earned, results.keys).merge(table).fillna("–")


def sentences(results: Results) -> Iterator[str]:
    if not _was_measured(results):
        return
    compared = Comparison(results)
    lost = compared.across_markets(results.per_run(["value_lost"]), "value_lost")
    lost = mean_intervals(lost, ["mechanism"], "value_lost")
    unit = "nats" if "(nats)" in axis_title("value_lost", results, results.runs) else "in value"
    scope = ", averaged over the sweep" if compared.market_keys else ""
    for rival, mean, high in lost[["mechanism", "mean", "high"]].to_numpy()[:_MOST_SENTENCES]:
        verb, loss = ("gained", -mean) if mean < 0 else ("lost", mean)
        yield (
            f"Under {rival}, the buyer {verb} {with_interval(loss, loss + high - mean)} {unit} "
            f"a round through lying{scope}.{_earners(results, rival)}"
        )
    if len(lost) > _MOST_SENTENCES:
        yield "The table of gains has the other mechanisms."


def _earners(results: Results, rival: str) -> str:
    compared = Comparison(results)
    if results.totals.empty:
        return ""
    people = compared.described(compared.of_matched_runs(results.totals)).query("rival == @rival")
    length = people.get("rounds", results.scenario["rounds"])
    people = people.assign(gain=(people["earned"] - people["baseline_earned"]) / length)
    runs = people.groupby(["strategy", "replicate"], sort=False)["gain"].mean().reset_index()
    table = mean_intervals(runs, ["strategy"], "gain")
    each = (f"{with_interval(row.mean, row.high)} for {row.strategy}" for row in table.itertuples())
    return f" Against a market with no lies, a user's gain per round was {' and '.join(each)}."


def worst_violations(results: Results) -> list[dict[str, str]]:
    """The largest gain from a false bid under each mechanism, and the command that replays it."""
    rounds = results.rounds[results.rounds["max_regret"] > 0]
    worst = rounds.loc[rounds.groupby("mechanism", sort=False)["max_regret"].idxmax()]
    rows = worst.merge(results.runs, on=[*results.keys, "replicate"]).to_dict("records")
    return [
        {
            "sentence": f"Under {row['mechanism']}, {_who(results, row)} gains "
            f"{row['max_regret']:.6g} by bidding {row['worst_bid']:.6g}. That was in round "
            f"{row['round']} of replicate {row['replicate']}"
            + "".join(f", with {key} = {row[key]}" for key in results.swept)
            + ".",
            "command": f"market-sim replay . --run {row['run']} --round {row['round']}",
        }
        for row in rows
    ]


def _who(results: Results, row: dict[Any, Any]) -> str:
    """From the log alone, because writing a report must run no plug-in."""
    run = results.subset({"run": row["run"]}, ["cost"])
    if len(sellers := run.users[run.users["round"] == row["round"]]):
        name, cost = sellers[["user", "cost"]].astype(object).iloc[row["worst_user"]]
        return f"user {name}, whose cost is {cost:.6g},"
    if "worst_position" not in row:  # version 0.1 did not log it
        return "a user whose round was not logged"
    place = row["worst_position"]
    who = (
        f"user {run.totals['user'].iloc[place]}"
        if len(run.totals)
        else f"the user at position {place}"
    )
    return f"{who}, whose cost is {row['worst_cost']:.6g},"
