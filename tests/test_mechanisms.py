import json
import math
from fractions import Fraction
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from helpers import brute_force, without_fast_paths

import market_sim as ms
from market_sim.mechanisms import Auction, create
from market_sim.mechanisms.terms import clear_in_cents
from market_sim.selection import exact, relax
from market_sim.value import Additive, HypothesesRuledOut, SetFunction, Symmetric, gaussian_walk

CASES = (Path(__file__).parent / "data" / "clearing.jsonl").read_text().splitlines()


@pytest.mark.parametrize("case", [json.loads(line) for line in CASES])
def test_reference_cases(case):
    value = ms.InformationGain(case["features"], case["noise_sd"], case["prior_var"])
    for expected in case["expected"]:
        kind, parameters = expected["mechanism"], expected["parameters"]
        for function in (value, without_fast_paths(value)):
            outcome = ms.clear(kind, function, case["bids"], case["budget"], **parameters)
            assert list(outcome.winners) == expected["winners"], kind
            assert outcome.payments == pytest.approx(expected["payments"], abs=1e-6), kind
            assert outcome.value == pytest.approx(expected["value"], abs=1e-6), kind


def market(shape, users, rng):
    X, bids = rng.standard_normal((users, 6)) / 2, rng.uniform(0.5, 1.5, users)
    if shape == "stretched":
        X = X @ (rng.standard_normal((6, 6)) * 10 ** rng.uniform(-2, 1, 6))
    if shape == "wide":
        X, bids = X * 10 ** rng.uniform(-2, 3, (users, 1)), rng.lognormal(0, 1, users)
    if shape == "tied":
        X, bids = X[rng.integers(12, size=users)], bids.round(1)
    if shape == "free":
        bids[rng.integers(users, size=5)], X[:3] = 0, 0
    return ms.InformationGain(X), bids


@pytest.mark.parametrize("shape", ["round", "stretched", "wide", "tied", "free"])
@pytest.mark.parametrize("kind", ["proportional-share", "knapsack", "deferred-acceptance"])
@pytest.mark.parametrize("users", [12, 150, 2_500])
def test_fast_paths_equal_the_plain_ones(kind, shape, users, rng, monkeypatch):
    monkeypatch.setattr(gaussian_walk, "PRUNE_ABOVE", 1)
    value, bids = market(shape, users, rng)
    budget = 6 if shape == "wide" else 30
    fast, plain = (ms.clear(kind, v, bids, budget) for v in (value, without_fast_paths(value)))
    assert list(fast.winners) == list(plain.winners)
    assert fast.payments == pytest.approx(plain.payments, abs=1e-9, rel=0)


@pytest.mark.slow
def test_pruned_payments_are_exact_for_a_hundred_thousand_users(rng):
    value = ms.InformationGain(rng.standard_normal((100_000, 20)) / np.sqrt(20))
    bids, mechanism = rng.uniform(0.5, 1.5, 100_000), create("proportional-share")
    fast = ms.clear(mechanism, value, bids, 400)
    plain = Auction(without_fast_paths(value), bids, 400)
    for user in fast.winners[:3]:
        won, payment = mechanism.outcome_for(plain, user, bids[user])
        assert won
        assert payment == pytest.approx(fast.payments[user], abs=1e-9, rel=0)


def test_the_clock_remembers_a_low_price_from_before_the_bids_fit():
    """User 0 is offered little while a dear duplicate is there, and that offer stands."""
    value, bids = ms.InformationGain([[9, 0], [9, 0], [0, 1], [0, 1]]), [0.1, 0.9, 0.6, 0.55]
    duplicate_leaves = ms.clear("deferred-acceptance", value, bids, 1.0)
    plain = ms.clear("deferred-acceptance", without_fast_paths(value), bids, 1.0)
    assert duplicate_leaves.payments == pytest.approx(plain.payments)
    assert duplicate_leaves.payments[0] == pytest.approx(0.9)


def test_a_zero_bid_does_not_outlast_a_duplicate_on_the_clock():
    duplicates = HypothesesRuledOut([[0, 0], [1, 1]])
    assert ms.audit("deferred-acceptance", duplicates, [0.5, 0.5], 1.0).passed


def test_known_faults():
    angle, half = np.pi / 5, np.sqrt(0.5)
    X = [[1, 0, 0], [0, half * np.cos(angle), half * np.sin(angle)], [0, half, 0], [0, 0, 0.5]]
    value = ms.InformationGain(X)
    assert list(ms.clear("knapsack", value, [2.5, 0.99, 1, 2 / 3], 2.5).winners) == [1, 2]
    assert list(ms.clear("knapsack", value, [2.5, 0.99, 0.9, 2 / 3], 2.5).winners) == [0]
    value = ms.InformationGain([[2, 10], [2, 5], [1, 40], [80, 20]])
    outcome = ms.clear("proportional-share", value, [0.56, 0.2, 0.45, 0.01], 1, share=1)
    assert outcome.payments.sum() == pytest.approx(1.143458, abs=1e-6)
    assert not create("proportional-share", share=1).promises().within_budget


@pytest.mark.filterwarnings("ignore:.*ratio is proven only")
@pytest.mark.parametrize(
    ("kind", "others"),
    [("knapsack-truthful", 3), ("proportional-share-exact", 8), ("proportional-share-relaxed", 12)],
)
def test_branching_rules_switch_where_the_others_outweigh_the_best(kind, others):
    for count, branch_winners in ((others, others + 1), (others - 1, 1)):
        value, bids = ms.InformationGain(np.eye(count + 1)), np.full(count + 1, 1e-3)
        assert len(ms.clear(kind, value, bids, 1.0).winners) == branch_winners


def test_a_threshold_is_capped_where_the_branch_would_change():
    """User 1 wins the sorted rule up to 1/3, but from 0.3 the others fall below (1 + √2)·v*."""
    target = 1 + np.sqrt(2)
    dear = 0.7 / (target - 1)  # what is left for it must buy target − 1 of value
    value, bids = Additive([1, 1, 0.9, 0.9]), [0.9, 0.01, 0.9 * dear, 0.9 * dear]
    outcome = ms.clear("knapsack-truthful", value, bids, 1.0)
    assert outcome.payments[1] == pytest.approx(0.3)


def test_exact_solvers_match_brute_force(rng):
    for trial in range(20):
        users = 13 if trial < 3 else 8
        X, costs = rng.standard_normal((users, 3)), rng.random(users)
        value = Additive(rng.random(users)) if trial < 3 else ms.InformationGain(X)
        chosen = exact(value, costs, 1.5)
        assert costs[chosen].sum() <= 1.5
        assert value(chosen) == pytest.approx(brute_force(value, costs, 1.5), rel=1e-10)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_milp_matches_dynamic_programming(unit, rng):
    values, costs = rng.random(200), rng.integers(1, 40, 200)
    best = np.zeros(501)
    for worth, cost in zip(values, costs, strict=True):
        best[cost:] = np.maximum(best[cost:], best[:-cost] + worth)
    outcome = ms.clear("knapsack", Additive(values), costs * unit, 500 * unit, solver="exact")
    assert outcome.value == pytest.approx(best[-1], rel=1e-10)


@pytest.mark.parametrize("users", [10, 60])
def test_the_relaxation_brackets_cvxpy_and_bounds_the_optimum(users, rng):
    X, costs = rng.standard_normal((users, 4)), rng.uniform(0.5, 1.5, users)
    weights = cp.Variable(users, bounds=[0, 1])
    objective = cp.Maximize(0.5 * cp.log_det(np.eye(4) + X.T @ cp.diag(weights) @ X))
    reference = cp.Problem(objective, [costs @ weights <= 4]).solve(cp.CLARABEL)
    value = ms.InformationGain(X)
    found = relax(value, costs, 4)
    assert found.lower - 1e-6 <= reference <= found.upper + 1e-6
    assert found.upper - found.lower < 1e-5
    assert costs @ found.weights <= 4 + 1e-9
    assert found.upper >= ms.clear("knapsack", value, costs, 4).value


@pytest.mark.parametrize(
    ("kind", "parameters", "alternative"),
    [
        ("knapsack", {"solver": "exact"}, "greedy"),
        ("knapsack", {"solver": "sviridenko"}, "greedy"),
        ("proportional-share-exact", {}, "proportional-share-relaxed"),
    ],
)
def test_slow_methods_refuse_large_markets(kind, parameters, alternative, rng):
    with pytest.raises(ms.InputError, match=f"200.*{alternative}"):
        ms.clear(kind, *market("round", 200, rng), 30, **parameters)


def test_the_relaxed_rule_warns_about_long_features():
    with pytest.warns(UserWarning, match="norm at most 1"):
        ms.clear("proportional-share-relaxed", ms.InformationGain([[2.0]]), [1], 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "chance"), [("proportional-share-random", 0.4), ("knapsack-truthful-random", 1 / 3)]
)
def test_coins_have_the_stated_bias(kind, chance):
    value = Additive(np.ones(4))
    alone = [len(ms.clear(kind, value, [0.01] * 4, 1, seed).winners) == 1 for seed in range(1500)]
    assert np.mean(alone) == pytest.approx(chance, abs=0.035)


def test_posted_prices():
    value = Additive(np.ones(20))
    assert len(ms.clear("posted-price", value, [0.1] * 20, 0.7, price=0.1).winners) == 7
    outcome = ms.clear("posted-price-marginal", Symmetric(3, np.sqrt), [0, 0, 0], 9, rate=2)
    assert sorted(outcome.payments) == pytest.approx(sorted(2 * np.diff(np.sqrt([0, 1, 2, 3]))))


def test_bayesian_prices_have_the_closed_form_for_uniform_costs(rng):
    """With U(0, 1), virtual cost is 2p and expected spend is Σp²."""
    values = rng.uniform(0.5, 1, 50)
    mechanism = create("posted-price-bayesian", cost_law={"distribution": "uniform"})
    expected = values * np.sqrt(5 / (values @ values))
    assert mechanism.prices(Additive(values), 5) == pytest.approx(expected, rel=1e-9)


def test_ucb_learns_the_price_that_clears_the_market(rng):
    """With U(0, 1) costs the best price is √(B/n) = 0.2, which buys 1,000 users."""
    auction = Auction(Additive(np.ones(5_000)), rng.random(5_000), 200.0)
    mechanism = create("posted-price-ucb", lowest=0.05, highest=1, remember=True)
    for _ in range(3):
        mechanism = mechanism.after(auction)
    outcome = mechanism.clear(auction)
    assert np.median(outcome.payments[outcome.winners]) == pytest.approx(0.2, rel=0.2)
    assert len(outcome.winners) > 800
    assert list(mechanism.clear(auction).winners) == list(outcome.winners)


@pytest.mark.parametrize("kind", ["knapsack", "deferred-acceptance", "uniform-price"])
def test_cents_stay_within_the_budget_and_above_the_bids(kind, rng):
    for _ in range(40):
        value, bids = market("round", 10, rng)
        bids, budget = bids.round(rng.integers(2, 4)), rng.uniform(2, 5)
        outcome = clear_in_cents(create(kind), Auction(value, bids, budget))
        assert (outcome.payments == outcome.payments.round(2)).all()
        assert (outcome.payments >= bids)[outcome.winners].all()
        assert 0 < outcome.payments.sum() <= budget


@pytest.mark.parametrize(
    ("arguments", "parameters", "message"),
    [
        (("knapsak", [1, 1], 1), {}, "Did you mean 'knapsack'"),
        (("knapsack", [1, -1], 1), {}, r"bids\[1\] is -1"),
        (("knapsack", [1], 1), {}, "1 bids for 2 users"),
        (("knapsack", [1, 1], np.nan), {}, "budget is nan"),
        (("knapsack", [1, 1], 1), {"solvr": "exact"}, "Did you mean 'solver'"),
        (("posted-price", [1, 1], 1), {}, "price: this key is required"),
        (("posted-price-bayesian", [1, 1], 1), {}, "cost_law"),
    ],
)
def test_bad_input(arguments, parameters, message):
    kind, bids, budget = arguments
    with pytest.raises(ms.InputError, match=message):
        ms.clear(kind, Additive([1, 1]), bids, budget, **parameters)


def test_a_uniform_price_breaks_ties_towards_the_lowest_index():
    outcome = ms.clear("uniform-price", Additive(np.ones(4)), [2, 2, 1, 2], 5)
    assert outcome.payments.tolist() == [2, 0, 2, 0]


@pytest.mark.parametrize("kind", ["proportional-share", "deferred-acceptance"])
@pytest.mark.parametrize("size", [1e7, 1e10, 1e12])
def test_huge_duplicate_rows_are_paid_as_exact_arithmetic_says(kind, size, rng):
    def exactly(users):
        (a, b), (_, d) = np.eye(2, dtype=int) + rows[users].T @ rows[users]
        return 0.5 * math.log(a * d - b * b)

    for _ in range(15):
        X = rng.uniform(-1, 1, (3, 2))[[0, 1, 2, 0, 0, 1]] * size
        rows, bids = np.vectorize(Fraction)(X), rng.random(6) * rng.choice([0.003, 0.02, 0.3])
        ours, right = (
            ms.clear(kind, v, bids, 1) for v in (ms.InformationGain(X), SetFunction(6, exactly))
        )
        assert ours.payments == pytest.approx(right.payments, abs=5e-9)
