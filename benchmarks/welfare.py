"""The findings about welfare and exposure. Usage: python benchmarks/welfare.py [NAME ...]"""

import math
import sys
import tempfile
import warnings
from copy import deepcopy
from dataclasses import replace
from functools import partial
from timeit import repeat

import numpy as np
import pandas as pd
from findings import FIGURES, as_text, run, save, show
from matplotlib.figure import Figure
from measure import market

import market_sim as ms
from market_sim import report
from market_sim.market.rules.market import assemble
from market_sim.market.rules.world import DrawnWorld
from market_sim.report import figures, style
from market_sim.study.one_market import one_market
from market_sim.study.summary import overview

SHARE, SIZE, BUDGET = "costs.privacy_share", "aggregation.min_group_size", "experimenter.budget"


def aggregation():
    results = run("exposure")
    for column in ("excess_error", "winners", "bystander_exposure", "unpaid_loss"):
        summary = results.summary(column)
        table = summary.assign(text=as_text(summary)).pivot_table(
            "text", [SHARE, "mechanism"], SIZE, "first"
        )
        print(column)
        show(table.reset_index())
    figure = Figure((9, 3.8), layout="constrained")
    for ax, share in zip(style.subplots(figure, 1, 2, sharey=True), (0, 0.8), strict=True):
        report.by_key(results, SIZE, "excess_error", ax, {SHARE: share})
        ax.set_ylim(0, 0.8)
    figures.save(figure, FIGURES / "exposure.png", overwrite=True)


def budgets():
    results = run("welfare")
    columns = ["welfare_share", "welfare", "surplus", "seller_gain", "unpaid_loss", "payments"]
    show(overview(results.summary(columns), results.keys))
    save("welfare", partial(report.welfare_split, where={SHARE: 0.5, BUDGET: 8}), results)


def greedy_rules():
    """Against the exact optimum, in 150 markets of 16 users."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(150):
        value, costs = ms.InformationGain(rng.normal(size=(16, 4)) / 2), rng.lognormal(0, 0.5, 16)
        clear = partial(ms.clear, value=value, bids=costs, budget=math.inf, worth=6)
        found = {
            rule: clear("welfare-greedy", rule=rule) for rule in ("margin", "rate", "cost-scaled")
        }
        found["vcg"] = clear("vcg")
        welfare = {name: 6 * o.value - costs[o.winners].sum() for name, o in found.items()}
        for name, outcome in found.items():
            surplus = 6 * outcome.value - outcome.payments.sum()
            rows.append((name, welfare[name] / welfare["vcg"], surplus / welfare["vcg"]))
        rows.append(
            ("the better of two", max(welfare["margin"], welfare["rate"]) / welfare["vcg"], 0)
        )
    table = pd.DataFrame(rows, columns=["rule", "welfare", "surplus"]).groupby("rule")
    print(table.agg({"welfare": ["mean", "min"], "surplus": "mean"}).round(3))


def gains():
    """What a seller gains in hindsight by the best of 41 bids, with all their exposure counted."""
    rows = []
    for kind in ("uniform-price", "deferred-acceptance"):
        for size in (1, 5):
            changes = {SHARE: 0.8, SIZE: size, "population.users": 200, BUDGET: 15}
            spec = one_market("exposure", {"kind": kind}, changes)
            for replicate in range(5):
                start = assemble(spec, DrawnWorld(spec, replicate))
                rows += [(kind, size, *found) for found in _gains(start)]
    table = pd.DataFrame(rows, columns=["mechanism", "batches", "won", "gain", "ask", "utility"])
    table["gains"] = table.gain > 1e-9
    print(
        table.groupby(["mechanism", "batches", "won"])
        .agg(
            share=("gains", "mean"),
            mean=("gain", "mean"),
            most=("gain", "max"),
            ask=("ask", "mean"),
            utility=("utility", "mean"),
        )
        .round(4)
    )


def _gains(start):
    """For eight winners and eight losers."""
    reports = start.open().honest_reports()
    honest, rng = deepcopy(start).resolve(reports), np.random.default_rng(0)
    for side in (honest.won, ~honest.won):
        for user in rng.permutation(np.flatnonzero(side))[:8]:
            best, ask = honest.utilities[user], reports.bids[user]
            for bid in [
                *ask * np.linspace(0, 2, 21),
                *honest.payments.max() * np.linspace(0.1, 2, 20),
            ]:
                bids = np.where(reports.sellers == user, bid, reports.bids)
                best = max(
                    best, deepcopy(start).resolve(replace(reports, bids=bids)).utilities[user]
                )
            yield honest.won[user], best - honest.utilities[user], ask, honest.utilities[user]


def seconds(job):
    return min(repeat(job, number=1, repeat=3))


def greedy_speed():
    """With about as many winners as proportional share, and with about twice as many."""
    X, costs = market(10_000)
    value = ms.InformationGain(X)
    for budget, money in ((60, 2.3), (60, 4), (400, 8.5), (400, 16)):
        plain = partial(ms.clear, "proportional-share", value, costs, budget)
        theirs = seconds(plain)
        print(f"proportional-share: {len(plain().winners)} winners, {theirs:.3f} s")
        for rule, worth in zip(
            ("margin", "rate", "cost-scaled"), (money, money, 2 * money), strict=True
        ):
            ours = partial(
                ms.clear, "welfare-greedy", value, costs, math.inf, rule=rule, worth=worth
            )
            print(f"  {rule}: {len(ours().winners)} winners, ratio {seconds(ours) / theirs:.2f}")


def exposure_speed():
    study = {
        "population": {"users": 100_000, "features": 20},
        "mechanisms": [{"kind": "posted-price", "price": 0.8}],
        "experimenter": {"budget": 400},
        "recovery": {"method": "ridge"},
        "audit": {"users": 0},
        "market": "cumulative",
    }

    def round_time(changes):
        def play(rounds):
            with tempfile.TemporaryDirectory() as folder:
                ms.run(study, folder, overrides=changes | {"rounds": rounds})

        return (seconds(partial(play, 9)) - seconds(partial(play, 1))) / 8

    lognormal = {"distribution": "lognorm", "s": 0.5}
    plain = round_time({})
    for changes in ({"log.exposure": True}, {"costs": lognormal | {"privacy_share": 0.5}}):
        print(f"{changes}: {round_time(changes) / plain:.2f} of a plain round's {plain:.3f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    findings = [aggregation, budgets, greedy_rules, gains, greedy_speed, exposure_speed]
    for finding in [finding for finding in findings if finding.__name__ in sys.argv] or findings:
        finding()
