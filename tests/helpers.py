"""Independent references and small inputs that several test files share."""

from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest

import market_sim as ms
from market_sim.aggregation.aggregator import Aggregator
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.value import InformationGain


def log_det(X, users, noise_sd=1.0, prior=None):
    rows = np.asarray(X)[list(users)]
    prior = np.eye(rows.shape[1]) if prior is None else prior
    return 0.5 * np.linalg.slogdet(np.eye(len(rows)) + rows @ prior @ rows.T / noise_sd**2)[1]


def subsets(count):
    return chain.from_iterable(combinations(range(count), size) for size in range(count + 1))


def brute_force(value, costs, budget):
    affordable = (s for s in subsets(len(costs)) if costs[list(s)].sum() <= budget * (1 + 1e-12))
    return max(value(users) for users in affordable)


def without_fast_paths(value):
    """The same function, seen only through marginal gains."""
    return InformationGain.__base__.subset(value, range(len(value)))


def scenario(**changes):
    return {
        "rounds": 3,
        "population": {"users": 30, "features": 4, "nonzeros": 2, "groups": 5},
        "experimenter": {"budget": 6},
        "mechanisms": ["proportional-share"],
        "recovery": {"method": "l1"},
        "audit": {"users": 2},
    } | changes


SCENARIO_FILE = """
rounds = 3
replicates = 2
mechanisms = ["proportional-share", "knapsack"]
strategies = [{ kind = "truthful", share = 0.5 }, { kind = "markup", share = 0.5 }]
population = { users = 30, features = 4, nonzeros = 2, groups = 5 }
recovery = { method = "l1" }
audit = { users = 2 }

[experimenter]
budget = 6
"""


def ten_people(**changes):
    """A market to work out by hand: ten equally valuable people, whose costs are 1 to 10."""
    x = np.array([3.0, -1, 2, 0, -3, 1, -2, 4, -4, 0])
    people = pd.DataFrame(
        {"x": x, "y": 2 * x + 1, "price": np.arange(1.0, 11), "team": [*"ab"] * 5}
    )
    return {
        "rounds": 1,
        "population": {
            "data": people,
            "target": "y",
            "groups": "team",
            "holdout": 0,
            "standardize": False,
        },
        "costs": {"column": "price"},
        "experimenter": {"budget": 7},
        "value": {"kind": "additive", "values": [1.0] * 10},
        "mechanisms": ["knapsack"],
        "recovery": {"method": "none"},
        "audit": {"users": 0},
    } | changes


def first_price(**changes):
    """Three sellers with costs U(1, 2), of whom the buyer needs one."""
    return {
        "population": {"users": 3, "features": 1, "nonzeros": 1, "groups": 1},
        "costs": {"distribution": "uniform", "loc": 1, "redraw": True},
        "experimenter": {"budget": 2},
        "value": {"kind": "symmetric", "cap": 1},
        "mechanisms": ["knapsack"],
        "recovery": {"method": "none"},
        "audit": {"users": 0},
        "benchmarks": {"truthful": False},
    } | changes


def second_price(auction):
    lowest, next_lowest = np.argsort(auction.bids, kind="stable")[:2]
    price = min(auction.budget, auction.bids[next_lowest])
    return auction.award([lowest] if auction.bids[lowest] <= price else [], price)


def bidders(count=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(count)],
            "cost": rng.uniform(1, 3, count).round(3),
            "age": rng.integers(20, 70, count),
            "female": rng.integers(0, 2, count),
            "site": rng.choice(["north", "south", "west"], count),
        }
    )


def aggregator_for(rules, public):
    return Aggregator(rules, public, Knowledge.of(public).assumptions)


def respondents(count=200, seed=0):
    """Bidders with their answers: y rises by 0.5 a year, and by 8 in the west."""
    rng, people = np.random.default_rng(seed + 100), bidders(count, seed)
    people["age"] = people.age + rng.random(count).round(3)
    y = 100 + 0.5 * people.age + 8 * (people.site == "west") + rng.normal(0, 2, count)
    return people.assign(cost=people.cost.round(2), y=y.round(3))


def files_in(folder):
    """Every file's bytes, apart from the lock's."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def awkward_bids(rng, rows, users):
    """For a budget of 1: cheap or dear, with exact ties, zeros and some that it cannot pay."""
    bids = rng.random((rows, users)) * rng.choice([0.2, 0.6, 1.2, 4], (rows, 1))
    bids[::2] = bids[::2].round(1)
    bids[::5] *= rng.random(users) < 0.6
    return bids


def assert_rows_agree(mechanism, value, bids, budget=1.0):
    """`clear_many` against `clear`, with several seeds."""
    seeds = np.arange(len(bids)) % 5
    many = ms.clear_many(mechanism, value, bids, budget, seeds)
    for row, seed in enumerate(seeds):
        one = ms.clear(mechanism, value, bids[row], budget, seed)
        assert np.flatnonzero(many.won[row]).tolist() == one.winners.tolist()
        np.testing.assert_allclose(many.payments[row], one.payments, 1e-9, 1e-15 * budget)
        assert many.value[row] == pytest.approx(one.value, rel=1e-9, abs=0)
