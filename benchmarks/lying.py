"""The findings about false bids. Usage: python benchmarks/lying.py [NAME ...]"""

import sys
import warnings

import numpy as np
import pandas as pd
from findings import as_text, run, save, show

import market_sim as ms
from market_sim import report
from market_sim.core.statistics import mean_intervals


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
    findings = [equilibria, learners]
    for finding in [finding for finding in findings if finding.__name__ in sys.argv] or findings:
        finding()
