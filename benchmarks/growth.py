"""Does anything grow faster than docs/performance.md says? Usage: python benchmarks/growth.py

It multiplies users, features, winners and rounds by ten in turn, for every mechanism, value and
estimator, and prints those whose time grows by more than twice the stated power of ten. It
also prints how the clock grows when bids and features tie.
"""

import time
import warnings
from functools import partial
from itertools import product
from timeit import repeat

import numpy as np
from threadpoolctl import threadpool_limits

import market_sim as ms
from market_sim.market import ESTIMATORS, VALUES
from market_sim.market.rules.market import assemble
from market_sim.market.rules.world import DrawnWorld
from market_sim.mechanisms import MECHANISMS
from market_sim.study.expansion import expand
from market_sim.value import PredictionGain

SIZES = {"users": 1_000, "features": 8, "winners": 15, "rounds": 1}
POWERS = {"users": 1, "features": 2, "winners": 2, "rounds": 1}
STATED = {
    ("estimator", "features"): 3,
    ("estimator", "rounds"): 2,
    ("value batch-information", "users"): 2,
    ("value hypotheses", "users"): 2,
}
SMALL = {"value batch-information": 100, "value hypotheses": 100}


def parts():
    for kind in MECHANISMS:
        given = kind.examples(10.0)[0]
        given.pop("cost_law", None)
        yield f"mechanism {kind.kind}", {"mechanisms": [{"kind": kind.kind, **given}]}
    for kind in VALUES:
        yield f"value {kind.kind}", {"mechanisms": ["deferred-acceptance"], "value": kind.kind}
    for kind in ESTIMATORS:
        family = {"binomial": {"binary": True}, "poisson": {"counts": True}}.get(kind.family, {})
        yield f"estimator {kind.kind}", {"recovery": {"method": kind.kind}, "population": family}


def seconds(part, users, features, winners, rounds):
    people = {"users": users, "features": features, "group_means": "zero", "scale": features**-0.5}
    scenario = {
        "market": "cumulative",
        "costs": {"distribution": "uniform", "loc": 0.5},
        "experimenter": {"budget": 0.7 * winners},
        "mechanisms": ["uniform-price"],
        "recovery": {"method": "none"},
        "aggregation": {"release": "individual"},
    }
    scenario |= part | {"population": people | part.get("population", {})}
    spec, times = expand(scenario).points[0].spec(), []
    for _ in range(3):  # the first may compile, at any size
        market, start = assemble(spec, DrawnWorld(spec, 0)), time.perf_counter()
        for _ in range(rounds):
            market.resolve(market.open().honest_reports())
            market.buyer.knowledge.estimate  # noqa: B018 (it is worked out when asked for)
        times.append(time.perf_counter() - start)
    return min(times)


def check(name, part):
    sizes = SIZES | {"users": SMALL.get(name, SIZES["users"])}
    base = seconds(part, **sizes)
    for key, size in sizes.items():
        power = STATED.get((name, key), STATED.get((name.split()[0], key), POWERS[key]))
        growth = seconds(part, **sizes | {key: 10 * size}) / base
        if growth > 2 * 10**power:
            yield f"{name}: {growth:.0f} times for ten times the {key}, where {10**power} is stated"


def with_ties(users, budget, value):
    """The clock's time on bids that heap at round prices, and five yes/no features."""
    rng = np.random.default_rng(0)
    X, bids = rng.binomial(1, 0.4, (users, 5)), rng.choice([5, 10, 20, 50, 100], users)
    return min(
        repeat(
            lambda: ms.clear("deferred-acceptance", value(X), bids, budget, power=0.3),
            number=1,
            repeat=3,
        )
    )


def check_ties():
    """Both with a fixed budget and with one that buys a fifth of the users."""
    values = {
        "prediction": partial(PredictionGain, intercept=True),
        "information": ms.InformationGain,
    }
    for (name, value), users, more in product(values.items(), (2_000, 10_000), (1, 10)):
        growth = with_ties(10 * users, more * users, value) / with_ties(users, users, value)
        case = f"ties on {name}, from {users:,} users, with {more} times the budget"
        print(f"{case}: {growth:.0f} times for ten times the users", flush=True)
        yield growth > 20


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count = faults = 0
    with threadpool_limits(1):
        for name, part in parts():
            start, count = time.perf_counter(), count + 1
            try:
                for fault in check(name, part):
                    print(fault, flush=True)
                    faults += 1
            except ms.InputError as refusal:
                print(f"{name}, refused after {time.perf_counter() - start:.2f} s: {refusal}")
        tied = list(check_ties())
    print(f"{faults + sum(tied)} of {4 * count + len(tied)} cases grow faster than stated.")
