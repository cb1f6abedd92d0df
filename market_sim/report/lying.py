"""Who gained from the lies that were told, and who could have gained from one."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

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
    others = results.rounds.filter(["error_added", "caught", "check_costs", "bonuses"])
    losses = ["value_lost", *others.columns[others.any()]]
    table = overview(results.summary(losses), results.keys)
    if results.totals.empty:
        return table
    earned = results.earnings()
    earned = earned.assign(
        metric="gain of " + earned["strategy"], mean=earned["gain"], high=earned["gain_high"]
    )
    return overview(earned, results.keys).merge(table).fillna("–")


def sentences(results: Results) -> Iterator[str]:
    """A sweep can reverse a gain's sign, so its points are given as a range and never averaged."""
    if not _was_measured(results):
        return
    compared = Comparison(results)
    lost = compared.described(results.summary("value_lost"))
    earned = None if results.totals.empty else compared.described(results.earnings())
    unit = "nats" if "(nats)" in axis_title("value_lost", results, results.runs) else "in value"
    rivals = lost["rival"].unique()
    for rival in rivals[:_MOST_SENTENCES]:
        loss = _span(lost[lost["rival"] == rival], "mean", "high")
        sentence = f"Under {rival}, lying cost the buyer {loss} {unit} a round."
        if earned is not None:
            own = earned[earned["rival"] == rival].groupby("strategy", sort=False)
            each = " and ".join(
                f"{_span(rows, 'gain', 'gain_high')} for {name}" for name, rows in own
            )
            sentence += f" Against a market with no lies, a user's gain per round was {each}."
        yield sentence
    if len(rivals) > _MOST_SENTENCES or compared.market_keys:
        yield "The table of gains has every mechanism at every swept point."


def _span(rows: pd.DataFrame, mean: str, high: str) -> str:
    ordered = rows.sort_values(mean)
    least, most = (with_interval(*ordered[[mean, high]].iloc[place]) for place in (0, -1))
    return least if least == most else f"between {least} and {most}"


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
