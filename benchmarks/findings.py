"""The measured findings in the manual. Usage: python benchmarks/findings.py NAME [DATA_FOLDER]

Studies are stored under results/, so a second call only prints. DATA_FOLDER holds the public
files of docs/tables.md. The environment variable JOBS sets the number of processes.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import market_sim as ms
from market_sim import report
from market_sim.core.parsing import find_scenario, read_scenario
from market_sim.core.statistics import mean_intervals
from market_sim.report.style import subplots
from market_sim.study.summary import overview, with_interval

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
JOBS = int(os.environ.get("JOBS", 2))
FILES = {"medicare": "DE1_0_2008_Beneficiary_Summary_File_Sample_1.zip", "rand": "randhie.csv"}
CLOCKS = [
    "deferred-acceptance",
    {"kind": "deferred-acceptance", "power": 0.5, "label": "deferred-acceptance (power=0.5)"},
    "deferred-acceptance-adaptive",
]
AGGREGATE_PIPELINES = [
    *read_scenario(find_scenario("aggregate"))["mechanisms"],
    {"kind": "deferred-acceptance", "label": "clock, individual, bayes"},
]


def run(scenario, name=None, **overrides):
    return ms.run(scenario, f"results/{name or scenario}", overrides=overrides, jobs=JOBS)


def show(table):
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    print("\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows), "\n", flush=True)


def as_text(table, mean="mean", high="high"):
    return list(map(with_interval, table[mean], table[high]))


def save(name, plot, results, height=4.6, **options):
    figure = Figure((7.2, height), layout="constrained")
    plot(results, ax=subplots(figure), **options)
    figure.savefig(FIGURES / f"{name}.png", dpi=110)


def real_population(name):
    population = read_scenario(find_scenario(name))["population"]
    return population | ({"path": Path(sys.argv[2]) / FILES[name]} if name in FILES else {})


def medians(results):
    errors = results.per_run(["recovery_error", "stranded"]).groupby(results.keys, sort=False)
    table = errors[["recovery_error", "stranded"]].median().round(3).reset_index()
    summary = results.summary("recovery_error", table["mechanism"].iloc[1])
    difference = as_text(summary, "difference", "difference_high")
    return table.assign(mean=as_text(summary), difference_from_second=difference)


def league():
    results, columns = run("league"), ["of_ceiling", "efficiency", "of_bound", "budget_used"]
    runs = results.per_run(columns)
    table = results.compared.pooled(runs, "of_ceiling")
    table = table.assign(
        **{column: as_text(results.compared.pooled(runs, column)) for column in columns}
    )
    show(table.sort_values("mean", ascending=False)[["mechanism", *columns]])
    save("league", report.league, results, 5.6, column="of_ceiling")
    show_by(results, "population", "of_ceiling")
    show_by(results, "costs", "efficiency")
    small = run("league-small")
    table = small.compared.pooled(small.per_run(["efficiency"]), "efficiency")
    show(table.assign(efficiency=as_text)[["mechanism", "efficiency"]])


def league_on_rand():
    paired = {"population": [real_population("rand") | {"users": 400}]}
    paired |= {"experimenter.prior_cov": [1 / 24], "experimenter.noise_sd": [1.0]}
    mechanisms = [*CLOCKS, "knapsack-truthful", "proportional-share"]
    results = run("league", "league-rand", mechanisms=mechanisms, **{"sweep.paired": paired})
    show(results.compared.pooled(results.per_run(["of_ceiling"]), "of_ceiling").round(3))


def league_on_other_costs():
    """Laws that are far from the lognormal one which the adaptive clock fits."""
    laws = [
        {"distribution": "uniform"},
        {"distribution": "pareto", "b": 1.5, "scale": 0.5},
        {"distribution": "beta", "a": 0.5, "b": 0.5, "loc": 0.2, "scale": 2},
        {"distribution": "beta", "a": 5, "b": 1, "scale": 1.2},
    ]
    changes = {"mechanisms": CLOCKS, "replicates": 10, "benchmarks.bound": False}
    results = run("league", "league-costs", **changes, **{"sweep.costs": laws})
    show_by(results, "costs", "efficiency")


def show_by(results, key, column):
    means = results.per_run([column]).groupby(["mechanism", key, "replicate"])[column].mean()
    table = mean_intervals(means.reset_index(), ["mechanism", key], column)
    show(overview(table.rename(columns={key: "metric"}), ["mechanism"]))


def misreporting():
    show(run("ring").earnings(rounds=(21, 60)).round(4))
    show(run("waiting").earnings().round(4))


def selection_bias():
    results = run("selection-bias", replicates=100, **{"log.users_every": 0})
    columns = ["mean_error", "mean_covered", "recovery_bias", "winners"]
    show(overview(results.summary(columns), results.keys))
    linked = {"costs.answer_correlation": 0.3}
    save("selection-bias", report.by_budget, results, column="mean_error", where=linked)


def aggregate():
    show(medians(run("aggregate", mechanisms=AGGREGATE_PIPELINES)))
    best = AGGREGATE_PIPELINES
    budgets = {"experimenter.budget": [25, 50, 100, 200, 400]}
    curve = run(
        "aggregate", "budgets", replicates=20, sweep=budgets, mechanisms=[best[0], best[1], best[3]]
    )
    show(overview(curve.summary("recovery_error"), curve.keys))
    save("error-by-spend", report.error_by_spend, curve)


def steering():
    show(medians(run("steering")))


def aggregate_on_real_tables():
    for name in ("diabetes", "medicare", "rand"):
        real = {"population": real_population(name), "experimenter": {"budget": 100}}
        print(name)
        real["mechanisms"] = AGGREGATE_PIPELINES
        show(medians(run("aggregate", f"aggregate-{name}", **real)))


def estimators():
    methods = ["l1", "reweighted", "ridge", "bayes", "blend"]
    entries = [
        {"kind": "deferred-acceptance", "label": m, "recovery": {"method": m}} for m in methods
    ]
    lean = {"mechanisms": entries, "replicates": 20, "seed": 7, "audit": {"users": 0}, "rounds": 4}
    for name in ("quickstart", "diabetes", "medicare", "rand"):
        results = run(name, f"estimators-{name}", population=real_population(name), **lean)
        errors = results.per_run(["recovery_error", "excess_error"]).groupby(
            "mechanism", sort=False
        )
        print(name)
        show(errors[["recovery_error", "excess_error"]].median().round(2).reset_index())


def privacy(target=0.05):
    results = run("privacy")
    rows = []
    for label, own in results.summary("excess_error").groupby("mechanism", sort=False):
        budgets = own["experimenter.budget"]
        needed = np.interp(-np.log(target), -np.log(own["mean"]), np.log(budgets), np.nan, np.nan)
        rows.append([label, *as_text(own), f"{np.exp(needed):.0f}"])
    show(pd.DataFrame(rows, columns=["", *budgets, f"budget for {target}"]))
    save("privacy", report.by_budget, results, column="excess_error")


FINDINGS = [
    *(league, league_on_rand, league_on_other_costs, misreporting, selection_bias),
    *(aggregate, steering, aggregate_on_real_tables, estimators, privacy),
]

if __name__ == "__main__":
    by_name = {finding.__name__: finding for finding in FINDINGS}
    if len(sys.argv) < 2 or sys.argv[1] not in by_name:
        sys.exit(f"{__doc__}\nNames: {', '.join(by_name)}")
    by_name[sys.argv[1]]()
