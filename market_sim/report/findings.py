"""A study's main results as sentences, computed from its tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from market_sim.core.intervals import mean_intervals
from market_sim.report import lying
from market_sim.study import Results
from market_sim.study.comparison import Comparison
from market_sim.study.summary import with_interval


def findings(results: Results) -> list[str]:
    faults = payment_faults(results.rounds)
    value, feat = "value", "bought the most value per round"
    if Comparison(results).is_cumulative:
        value, feat = "total_value", "bought the most value in all"
    error = Comparison(results).error
    is_mixed = Comparison(results).mixes_values(results.runs, value)
    if not results.rounds["winners"].any():
        return [
            *faults,
            "Nobody was bought in any round, so there is nothing to compare.",
            *caveats(results),
            _truthfulness(results),
        ]
    sentences = [
        *faults,  # first, as they put the rest in doubt
        "" if is_mixed else _leader(results, value, feat, 1),
        _leader(results, error, f"had the lowest {error.replace('_', ' ')}", -1),
        _leader(results, "accuracy", "had the best held-out accuracy", 1),
        *caveats(results),
        *lying.sentences(results),
        _truthfulness(results),
        ""
        if faults
        else "Every round kept within the budget and paid each winner at least their bid.",
        *(
            f"{notice[0].upper()}{notice[1:]}."
            for notice in Comparison(results).idle_keys().values()
        ),
    ]
    return [sentence for sentence in sentences if sentence]


def caveats(results: Results) -> Iterator[str]:
    """What a reader must know of how the mechanisms were compared."""
    if results.missing:
        yield (
            f"{results.missing:,} runs failed or are unfinished. Mechanisms are compared only on "
            "the runs that all of them have finished."
        )
    if Comparison(results).mixes_values(results.runs, "value"):
        yield "Values come from different value functions here, so they cannot be ranked."
    counts = results.summary("support_errors").groupby("mechanism", sort=False)
    counts = counts[["no_estimate", "estimates_due"]].sum().query("no_estimate > 0")
    if len(counts):
        lacking = (f"{label} in {n:,.0f} of {due:,.0f}" for label, n, due in counts.itertuples())
        yield (
            f"Rounds with no estimate are scored as an estimate of zero: {', '.join(lacking)} "
            "of the rounds compared."
        )
    tossed = results.rounds.get("expected_value")
    if tossed is not None and tossed.notna().any() and not Comparison(results).is_cumulative:
        labels = results.rounds.loc[tossed.notna(), "mechanism"].unique()
        yield f"Value and payments are averaged over the coin toss for {', '.join(labels)}."


def _leader(results: Results, column: str, feat: str, sign: int) -> str:
    runs = Comparison(results).across_markets(results.per_run([column]), column)
    table = mean_intervals(runs, ["mechanism"], column).sort_values("mean", ascending=sign < 0)
    if table.empty:
        return ""
    best = table.iloc[0]
    figure = with_interval(best["mean"], best["high"])
    scope = ", averaged over the sweep" if Comparison(results).market_keys else ""
    if len(table) == 1:
        return f"Under {best.mechanism}, {column.replace('_', ' ')} was {figure}{scope}."
    level = table.loc[np.isclose(table["mean"], best["mean"], rtol=1e-9, atol=0), "mechanism"]
    if len(level) > 1:
        who = "All the mechanisms" if len(level) == len(table) else " and ".join(level)
        rank = "" if len(level) == len(table) else " best"
        return f"{who} had the same{rank} {column.replace('_', ' ')}{scope}: {figure}."
    rival = table["mechanism"].iloc[1]
    wide = runs.pivot_table(column, "replicate", "mechanism")
    leads = sign * (wide[best.mechanism] - wide[rival])
    lead = mean_intervals(pd.DataFrame({"all": 0, "lead": leads}), ["all"], "lead").iloc[0]
    if lead["n"] < 2:
        verdict = "one replicate cannot say whether that is chance"
    else:
        verdict = "the 95% interval " + ("excludes zero" if lead["low"] > 0 else "includes zero")
    return (
        f"{best.mechanism} {feat}{scope}: {figure}. Its paired lead over {rival} is "
        f"{with_interval(lead['mean'], lead['high'])}; {verdict}."
    )


def _truthfulness(results: Results) -> str:
    rounds = Comparison(results).described(results.rounds)
    counts = rounds.groupby("rival", sort=False)[["truthfulness_violations", "audited"]].sum()
    counts = counts[counts["audited"] > 0]
    if counts.empty:
        return "No user was audited, so truthfulness was not measured."
    gamed = [
        f"{label} ({found:,} of {n:,} audits)" for label, found, n in counts.itertuples() if found
    ]
    clean = counts.index[counts["truthfulness_violations"] == 0].tolist()
    proof = f"A false bid provably pays under {', '.join(gamed)}. " if gamed else ""
    names = (
        ", ".join(clean)
        if len(clean) < 5
        else f"the {'other ' * bool(gamed)}{len(clean)} mechanisms"
    )
    evidence = f"Under {names}, no audited user could gain, which is evidence and not proof. "
    scope = (
        "The audit tests one user at a time, in one round, and tries only false bids, so it does "
        "not see rings, patience or other lies."
    )
    return proof + (evidence if clean else "") + scope


def payment_faults(rounds: pd.DataFrame) -> list[str]:
    faults = {
        "exceeded the budget": rounds["budget_overrun"] > 0,
        "paid a winner less than their bid": rounds["rationality_violations"] > 0,
    }
    return [
        f"{label} {fault} in {count:,} rounds."
        for fault, happened in faults.items()
        for label, count in rounds.loc[happened, "mechanism"].value_counts().items()
    ]
