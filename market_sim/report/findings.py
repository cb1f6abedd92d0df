"""A study's main results as sentences, computed from its tables."""

import shlex

import pandas as pd

from market_sim.core.intervals import mean_intervals
from market_sim.report.outcomes import pooled
from market_sim.study import Results
from market_sim.study.summary import with_interval


def findings(results: Results) -> list[str]:
    entries = [entry for point in results.manifest.points for entry in point.scenario["mechanisms"]]
    own_values = len({str(entry.get("value")) for entry in entries}) > 1
    faults = payment_faults(results.rounds)
    sentences = [
        *faults,  # first, as they put the rest in doubt
        # Values of different functions cannot be ranked.
        "" if own_values else _leader(results, "value", "bought the most value per round", 1),
        _leader(results, "recovery_error", "had the lowest recovery error", -1),
        _leader(results, "accuracy", "had the best held-out accuracy", 1),
        _truthfulness(results.rounds),
        "" if faults else "Every round kept within the budget and paid each winner's bid.",
    ]
    if results.missing:
        sentences.append(f"{results.missing:,} runs failed or are unfinished, and are left out.")
    return [sentence for sentence in sentences if sentence]


def _leader(results: Results, column: str, feat: str, sign: int) -> str:
    runs = results.per_run([column]).dropna(subset=column)
    table = pooled(runs, column).sort_values("mean", ascending=sign < 0)
    if table.empty:
        return ""
    best = table.iloc[0]
    figure = with_interval(best["mean"], best["high"])
    scope = ", averaged over the sweep" if len(results.manifest.points) > 1 else ""
    if len(table) == 1:
        return f"Under {best.mechanism}, {column.replace('_', ' ')} was {figure}{scope}."
    rival = table["mechanism"].iloc[1]
    wide = runs.pivot_table(column, ["replicate", *results.swept], "mechanism")
    leads = (sign * (wide[best.mechanism] - wide[rival])).groupby("replicate").mean()
    lead = mean_intervals(pd.DataFrame({"all": 0, "lead": leads}), ["all"], "lead").iloc[0]
    if lead["n"] < 2:
        verdict = "one replicate cannot say whether that is chance"
    else:
        verdict = "the 95% interval " + ("excludes zero" if lead["low"] > 0 else "includes zero")
    return (
        f"{best.mechanism} {feat}{scope}: {figure}. Its paired lead over {rival} is "
        f"{with_interval(lead['mean'], lead['high'])}; {verdict}."
    )


def _truthfulness(rounds: pd.DataFrame) -> str:
    counts = rounds.groupby("mechanism", sort=False)[["truthfulness_violations", "audited"]].sum()
    counts = counts[counts["audited"] > 0]
    if counts.empty:
        return "No user was audited, so truthfulness was not measured."
    gamed = [
        f"{label} ({found:,} of {n:,} audits)" for label, found, n in counts.itertuples() if found
    ]
    clean = counts.index[counts["truthfulness_violations"] == 0].tolist()
    proof = f"Lying provably pays under {', '.join(gamed)}. " if gamed else ""
    names = (
        ", ".join(clean)
        if len(clean) < 5
        else f"the {'other ' * bool(gamed)}{len(clean)} mechanisms"
    )
    evidence = f"No profitable lie was found under {names}, which is evidence and not proof."
    return (proof + (evidence if clean else "")).strip()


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


def worst_violations(results: Results) -> list[dict[str, str]]:
    """The largest gain from lying under each mechanism, with the command that replays it."""
    rounds = results.rounds[results.rounds["max_regret"] > 0]
    worst = rounds.loc[rounds.groupby("mechanism", sort=False)["max_regret"].idxmax()]
    folder = shlex.quote(results.location)
    return [
        {
            "mechanism": row["mechanism"],
            "gain": f"{row['max_regret']:.6g}",
            "bid": f"{row['worst_bid']:.6g}",
            "command": f"market-sim replay {folder} --run {row['run']} --round {row['round']}",
        }
        for row in worst.merge(results.runs, on=[*results.keys, "replicate"]).to_dict("records")
    ]
