"""Do plans come true? Usage: python benchmarks/planning.py DATA_FOLDER

Each plan is tried twice: by running its own scenario on fresh seeds, and by taking rows that the
pilot did not hold through `clear` and `recover`, as a real study would.
"""

import io
import sys
import tempfile
import time
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pandas as pd
from findings import show
from public_tables import public_tables

import market_sim as ms
from market_sim.cli import main
from market_sim.core.statistics import mean_intervals
from market_sim.population import RealTable
from market_sim.study.summary import with_interval

POOL, STUDIES = 2_000, 40
TARGETS = {"RAND": 0.4, "Parkinsons": 0.2, "Wine": 0.1}


def command(*arguments):
    with (
        redirect_stdout(out := io.StringIO()),
        redirect_stderr(io.StringIO()),
        suppress(SystemExit),
    ):
        main(list(map(str, arguments)))
    return pd.read_csv(io.StringIO(out.getvalue()))


def real_study(people, budget, options, rng):
    """The coefficients that a planner would end up with."""
    pool = people.sample(POOL, random_state=rng).reset_index(drop=True)
    bids = pool.drop(columns="target").assign(cost=rng.lognormal(0, 0.5, POOL))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        bids.to_csv("bids.csv", index_label="id")
        winners = command("clear", "bids.csv", "--budget", budget, *options)
        means = pool.target[winners.id].groupby(winners.batch.to_numpy()).mean()
        pd.read_csv("batches.csv").assign(y=means.to_numpy()).to_csv("batches.csv", index=False)
        found = command("recover", "batches.csv")
    return found.coefficient.to_numpy()[:-1]


def mean_of(errors):
    row = mean_intervals(pd.DataFrame({"of": 0, "x": errors}), ["of"], "x").iloc[0]
    return with_interval(row["mean"], row["high"])


def trial(name, population, pilot_rows):
    table, rng = RealTable(source="table", **population).load(), np.random.default_rng(0)
    people = pd.DataFrame(table.X).add_prefix("x").assign(target=table.y)
    pilot, others = (
        people.iloc[part] for part in np.split(rng.permutation(len(people)), [pilot_rows])
    )
    setting = {
        "population": {"data": pilot, "users": POOL, "holdout": 0, "groups": 1},
        "aggregation": {"min_group_size": 5},
    }
    start = time.perf_counter()
    plan = ms.plan(setting, excess_error=TARGETS[name])
    seconds, budget = time.perf_counter() - start, plan["budget"][0]
    row = {"table": name, "pilot": pilot_rows, "target": TARGETS[name], "budget": budget}
    if np.isnan(budget):
        return row
    fresh = ms.run(plan.scenario()).per_run(["excess_error"])["excess_error"]
    best = table.references.of("least squares")
    options = ["--batch-size", 5]
    found = [real_study(others, budget, options, rng) for _ in range(STUDIES)]
    errors = [(table.X @ (coef - best)).var() / (table.X @ best).var() for coef in found]
    return row | {"fresh seeds": mean_of(fresh), "real rows": mean_of(errors), "s": round(seconds)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = public_tables(Path(sys.argv[1]))
    show(pd.DataFrame([trial(n, tables[n], rows) for n in TARGETS for rows in (500, 2_500)]))
