"""Who gained from the lies that were told, and who could have gained from one."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from market_sim.core.wording import counted, listed
from market_sim.market.observation.lies import LIES
from market_sim.report.style import axis_title
from market_sim.study import Results
from market_sim.study.summary import overview, with_interval

_MOST_SENTENCES = 6


def told(counts: Any) -> list[str]:
    """The lies that a round's row or a sum of rows counts, in words."""
    return [counted(counts[name], lie.name) for name, lie in LIES.items() if counts[name]]


def checked(counts: Any) -> str:
    """What the spot checks of a round's row, or of a sum of rows, came to."""
    fines = f"paid {counts['fines']:,.2f} in fines" if counts["fines"] else "were not fined"
    if not counts["caught"]:
        return f"{counted(counts['checks'], 'check')} caught nobody"
    return (
        f"{counted(counts['checks'], 'check')} caught {counted(counts['caught'], 'lie')}, and "
        f"those caught lost their payments and {fines}"
    )


def _nonzero(rounds: pd.DataFrame, columns: Any) -> list[str]:
    return [name for name in columns if rounds[name].any()]


def _has_honest_run(results: Results) -> bool:
    return bool(results.rounds["value_lost"].notna().any())


def counts(results: Results) -> pd.DataFrame | None:
    """At each swept point: the lies, checks, catches and fines of a round."""
    if not (lies := _nonzero(results.rounds, LIES)):
        return None
    defences = _nonzero(results.rounds, ["checks", "caught", "fines", "check_costs", "bonuses"])
    return overview(results.summary(["sellers", *lies, *defences]), results.keys)


def _gains(results: Results) -> pd.DataFrame:
    """By strategy, named in `who`. Where users were not logged, by the kind of lie."""
    if len(results.totals):
        earned = results.earnings()
        return earned.assign(who=earned["strategy"], mean=earned["gain"], high=earned["gain_high"])
    names = {LIES[name].gain: LIES[name].name for name in _nonzero(results.rounds, LIES)}
    table = results.summary([*names]).dropna(subset="mean")
    table = table.assign(who="a " + table["metric"].map(names).astype(str))
    return table[[*results.keys, "who", "mean", "high"]]


def gains(results: Results) -> pd.DataFrame | None:
    """At each swept point: the gains over the honest run, and the buyer's loss."""
    if not (_nonzero(results.rounds, LIES) and _has_honest_run(results)):
        return None
    losses = ["value_lost", *_nonzero(results.rounds, ["error_added"])]
    table = overview(results.summary(losses), results.keys)
    if (earned := _gains(results)).empty:
        return table
    earned = overview(earned.assign(metric="gain of " + earned["who"]), results.keys)
    return earned.merge(table, "right").fillna("–")


def sentences(results: Results) -> Iterator[str]:
    """For each mechanism: which lies were told and caught, what they cost, and who gained."""
    if not _nonzero(results.rounds, LIES):
        return
    rounds = results.compared.described(results.rounds)
    sums = rounds.groupby("rival", sort=False)[[*LIES, "checks", "caught", "fines"]]
    effects = _effects(results) if _has_honest_run(results) else {}
    yield from _liars(results)
    for rival, total in sums.sum().head(_MOST_SENTENCES).to_dict("index").items():
        played = counted((rounds["rival"] == rival).sum(), "round")
        sentence = f"Under {rival}, {played} held {listed(told(total)) or 'no lie'}."
        if total["checks"]:
            sentence += f" In all, {checked(total)}."
        yield sentence + effects.get(rival, "")
    if not effects:
        yield "To measure what the lies gained and cost, set benchmarks.truthful = true."
    if len(sums) > _MOST_SENTENCES or results.compared.market_keys:
        yield "The tables of lies have every mechanism at every swept point."


def _liars(results: Results) -> Iterator[str]:
    entries = (entry for point in results.manifest.points for entry in point.scenario["strategies"])
    names = dict.fromkeys(
        entry["label"]
        for entry in entries
        if entry["share"] and (entry["kind"] != "truthful" or entry.get("lies"))
    )
    if names:
        yield f"Users were free to lie if their strategy was {listed(list(names), 'or')}."


def _effects(results: Results) -> dict[Any, str]:
    """A sweep can reverse a gain's sign, so its points are given as a range and never averaged."""
    effects = {}
    lost = results.compared.described(results.summary("value_lost")).dropna(subset="mean")
    earned = results.compared.described(_gains(results)).dropna(subset="mean")
    for rival, rows in lost.groupby("rival", sort=False):
        unit = "nats" if "(nats)" in axis_title("value_lost", results, rows) else "in value"
        effects[rival] = f" Lying cost the buyer {_span(rows)} {unit} a round."
        own = earned[earned["rival"] == rival].groupby("who", sort=False)
        if each := " and ".join(f"{_span(rows)} for {who}" for who, rows in own):
            effects[rival] += f" Against a market with no lies, a user's gain per round was {each}."
    return effects


def _span(rows: pd.DataFrame) -> str:
    ordered = rows.sort_values("mean")[["mean", "high"]]
    least, most = (with_interval(*ordered.iloc[place]) for place in (0, -1))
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
    if pd.isna(place := row["worst_position"]):
        return "a user whose round was not logged"
    who = (
        f"user {run.totals['user'].iloc[place]}"
        if len(run.totals)
        else f"the user at position {place}"
    )
    return f"{who}, whose cost is {row['worst_cost']:.6g},"
