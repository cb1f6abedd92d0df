"""The findings about lies and equilibria. Usage: python benchmarks/lying.py [NAME ...]"""

import sys
import warnings

import numpy as np
import pandas as pd
from findings import as_text, run, save, show

import market_sim as ms
from market_sim import report
from market_sim.core.statistics import mean_intervals
from market_sim.study.replay import replayed, stored_run
from market_sim.study.summary import overview

RATE = "mechanisms.0.defences.check_rate"


def spot_checks():
    """Over the last quarter of the rounds, when the users have learned."""
    late = 151, 200
    results = run("spot-checks", "spot-checks-honest", strategies=["truthful"], rounds=20)
    show_leads(results, "nobody", None)
    everyone = [{"kind": "truthful", "lies": {"exaggerate": [1, 2, 4]}}]
    for name, changes in {"a third": {}, "everyone": {"strategies": everyone}}.items():
        show_leads(run("spot-checks", f"spot-checks-{name}", **changes), name, late)


def show_leads(results, liars, rounds):
    summary = results.summary("value", "uniform price", rounds=rounds)
    leads = as_text(summary, "difference", "difference_high")
    summary = summary.assign(value=as_text(summary), lead=leads)
    print(f"Who may exaggerate: {liars}")
    for column in ("value", "lead"):
        show(summary.pivot_table(column, "mechanism", RATE, "first").reset_index())


def bonus():
    results, keys = run("bonus"), ["strategies.1.lies.effort", "defences.bonus"]
    columns = ["excess_error", "truthful_error", "winners"]
    show(overview(results.summary(columns), keys).sort_values(keys))


def bonus_learners():
    """How the winners answered over the last 50 rounds."""
    results, rows = run("bonus-learners"), []
    for keys in results.runs.to_dict("records"):
        late = [p for p in replayed(stored_run(results, keys["run"])) if p.number > 250]
        careless = np.concatenate([p.reports.effort.careless[p.kept] for p in late])
        medians = [
            p.reports.answers[p.kept] == np.quantile(p.answers, 0.5, method="lower") for p in late
        ]
        same = np.concatenate(medians) & careless
        rows.append(keys | {"careful": 1 - careless.mean(), "same": same.mean()})
    runs, table = (
        pd.DataFrame(rows),
        overview(results.summary("excess_error", rounds=(251, 300)), results.swept),
    )
    for column in ("careful", "same"):
        table[column] = as_text(mean_intervals(runs, results.swept, column))
    table["runs in which most say the same"] = (
        (runs.same > 0.5).groupby([runs[k] for k in results.swept], sort=False).sum().to_numpy()
    )
    show(table)


def equilibria():
    for name in ("ten-sellers", "learners"):
        for mechanism in ("knapsack", "deferred-acceptance"):
            found = ms.equilibrium(name, mechanism)
            print(f"{name}: {found}\n", flush=True)
            if (name, mechanism) == ("ten-sellers", "knapsack"):
                save("equilibrium", report.bid_function, found)
    print("With 8 types:", ms.equilibrium("learners", "knapsack", types=8))


def learned(results, rounds):
    """The lead of pay-as-bid over the truthful clock late in a run, and how exploitable it is."""
    means = results.per_run(["value", "truthful_value"], (rounds * 4 // 5 + 1, rounds))
    means = means.set_index(["mechanism", "replicate"])
    value = means.value["knapsack"]
    found = [
        ms.exploitability(results, "knapsack", replicate=r, samples=6_000) for r in value.index
    ]
    table = pd.DataFrame(
        {
            "value": value,
            "lead": value - means.truthful_value["deferred-acceptance"],
            "ε": [one.epsilon for one in found],
            "utility": [one.utility for one in found],
        }
    )
    return {name: as_text(mean_intervals(table.assign(all=0), ["all"], name))[0] for name in table}


def learners():
    lean = {
        "mechanisms": ["knapsack", "deferred-acceptance"],
        "audit.users": 0,
        "log.users_every": 0,
    }
    grid = {
        "bid_grid": np.linspace(0.1, 1, 19).round(2).tolist(),
        "cost_bands": [0.2, 0.3, 0.4, 0.5, 0.6],
    }
    rows = []
    for kind in ("exp3", "q-learning"):
        for name, own in (("factors", {}), ("bids", grid)):
            changes = {"strategies": [{"kind": kind, **own}], "rounds": 1_200, **lean}
            results = run("ten-sellers", f"ten-sellers-{kind}-{name}", **changes)
            rows.append(
                {"market": "ten-sellers", "learner": f"{kind}, {name}"} | learned(results, 1_200)
            )
    results = run("learners", **lean)
    for point in results.manifest.points:
        found = learned(results.subset(point.swept), point.scenario["rounds"])
        rows.append({"market": "learners", "learner": point.swept["strategies.0.kind"]} | found)
    show(pd.DataFrame(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    findings = [spot_checks, bonus, bonus_learners, equilibria, learners]
    for finding in [finding for finding in findings if finding.__name__ in sys.argv] or findings:
        finding()
