"""Ways to pay, when costs heap and a fifth of winners never answer.

Usage: python benchmarks/real_conditions.py DATA_FOLDER [errors] [other_errors] [variances] [league]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from conditions import RESPONSE_RATE, conditions, prices_by_condition
from findings import run, show
from public_tables import public_tables
from real_tables import sample, second_questions

import market_sim as ms
from market_sim.core.parsing import find_scenario, read_scenario
from market_sim.mechanisms import MECHANISMS
from market_sim.value import PredictionGain
from market_sim.value.linear_model import Explained

BIDDERS, BUDGET = 1_500, 2_000
CANDIDATES = {
    "the clock": {"kind": "deferred-acceptance", "power": 0.3},
    "sampled prices": {"kind": "sampled-prices"},
    "a uniform price": {"kind": "uniform-price"},
    "the best fixed price": {"kind": "best-fixed-price"},
}


def flat_price(prices, bidders, budget):
    """The one that buys the most people, for a buyer who knows the law of costs."""
    prices = np.sort(prices)
    willing = bidders * prices.searchsorted(prices, "right") / len(prices)
    return float(prices[np.minimum(willing, budget / prices.clip(min=1e-9)).argmax()])


def against_the_clock(errors):
    """The geometric mean of mean errors ÷ the clock's, with an interval from redrawn replicates."""
    grid = errors.unstack("replicate")
    count = grid.shape[1]
    times = np.random.default_rng(0).multinomial(count, [1 / count] * count, 2_000)
    logs = np.log(grid @ np.c_[np.ones(count), times.T]).groupby("mechanism").mean()
    ratios = np.exp(logs - logs.loc["the clock"])
    low, high = ratios.quantile([0.025, 0.975], axis=1).to_numpy()
    return pd.Series(map("{:.2f} ({:.2f} to {:.2f})".format, ratios[0], low, high), ratios.index)


def errors(folder, tables=None, replicates=60):
    """Excess errors on the published tables, as geometric means, and the money spent."""
    studies, laws = [], prices_by_condition(folder)
    for table, population in (tables or public_tables(folder)).items():
        people = sample(population) | {"users": BIDDERS, "groups": 1}
        for condition, costs in conditions(folder).items():
            flat = {"kind": "posted-price", "price": flat_price(laws[condition], BIDDERS, BUDGET)}
            ways = [
                way | {"label": name} for name, way in (CANDIDATES | {"a flat price": flat}).items()
            ]
            keys = {"population": people, "costs": costs, "mechanisms": ways}
            keys |= {"experimenter.budget": BUDGET, "turnover.response_rate": RESPONSE_RATE}
            results = run("your-table", f"{table}, {condition}", replicates=replicates, **keys)
            studies.append(results.rounds.assign(table=table, condition=condition))
    studies = pd.concat(studies).set_index(["mechanism", "condition", "table", "replicate"])
    error = studies["excess_error"].fillna(1)
    logs = np.log(error.groupby(["mechanism", "condition", "table"]).mean())
    means = np.exp(logs.groupby(["mechanism", "condition"]).mean())
    spent = studies["payments"].groupby(["mechanism", "condition"]).mean()
    cells = pd.Series(map("{:.3f} for {:,.0f}".format, means, spent), means.index).unstack()
    overall = {"all": np.exp(logs.groupby("mechanism").mean()).round(3)}
    show(cells[list(laws)].assign(**overall, ratio=against_the_clock(error)).reset_index())
    ratios = {name: against_the_clock(part) for name, part in error.groupby("condition")}
    show(pd.DataFrame(ratios)[list(laws)].reset_index())
    show(np.exp(logs.groupby(["mechanism", "table"]).mean()).unstack().round(3).reset_index())
    print("Flat prices:", {name: flat_price(law, BIDDERS, BUDGET) for name, law in laws.items()})


def other_errors(folder):
    errors(folder, second_questions(public_tables(folder)), replicates=36)


def variances(folder):
    """The variance of predictions that single rows would leave, ÷ the clock's."""
    rows, laws = [], prices_by_condition(folder)
    ways = CANDIDATES | {"the adaptive clock": {"kind": "deferred-acceptance-adaptive"}}
    for population in public_tables(folder).values():
        people = sample(population)["data"].drop(columns="target").to_numpy()
        for bidders, seed in ((n, seed) for n in (BIDDERS, 150, 60) for seed in range(4)):
            rng = np.random.default_rng(seed)
            X = rng.choice(people, bidders, replace=False)
            value = PredictionGain(X, prior_cov=Explained(1.0), intercept=True)
            for condition, prices in laws.items():
                bids = rng.choice(prices, bidders)
                for budget in bidders / BIDDERS * np.array([500, 1_000, 2_000, 4_000, 8_000]):
                    left = {
                        name: (value.root**2).sum()
                        - ms.clear(MECHANISMS.create(way), value, bids, budget, seed).value
                        for name, way in ways.items()
                    }
                    rows.append({"bidders": bidders, "condition": condition, **left})
    logs = np.log(pd.DataFrame(rows).set_index(["bidders", "condition"]))
    ratios = np.exp(logs.sub(logs["the clock"], axis=0).groupby(["bidders", "condition"]).mean())
    show(ratios.round(3).reset_index())


def league(folder):
    """The league's populations and mechanisms, apart from those that must be told about costs."""
    told = ("posted-price-bayesian", "posted-price-random", "posted-price-marginal")
    entries = read_scenario(find_scenario("league"))["mechanisms"]
    scaled = {"posted-price": {"price": 10.0}, "posted-price-ucb": {"lowest": 2, "highest": 40}}
    entries = [e | scaled.get(e["kind"], {}) for e in entries if e["kind"] not in told]
    sweep = read_scenario(find_scenario("league"))["sweep"] | {
        "costs": list(conditions(folder).values()),
        "experimenter.budget": [100, 500],
    }
    keys = {"turnover.response_rate": RESPONSE_RATE, "benchmarks": {"truthful": False}}
    results = run("league", "real-league", mechanisms=entries, sweep=sweep, replicates=10, **keys)
    runs = results.per_run(["efficiency", "budget_used"])
    runs["costs"] = [Path(label).stem for label in runs["costs"]]
    table = runs.pivot_table("efficiency", "mechanism", "costs")
    overall = runs.groupby("mechanism")[["efficiency", "budget_used"]].mean()
    show(table.join(overall).sort_values("efficiency", ascending=False).round(2).reset_index())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for finding in (errors, other_errors, variances, league):
        if finding.__name__ in sys.argv or len(sys.argv) == 2:
            finding(sys.argv[1])
