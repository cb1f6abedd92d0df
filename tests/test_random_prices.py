"""Random prices, and the weights that they hand to the estimator."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import market_sim as ms
from market_sim.mechanisms import create
from market_sim.study import build_model
from market_sim.value import Additive

UNIFORM = create("posted-price-random", cost_law={"distribution": "uniform"})


def test_chances_and_spending_match_the_closed_form_for_uniform_costs():
    # ψ(c) = 2c, so a(c) = min(1, λ/√(2c)), and E[aψ] = (2√2/3)·λ − λ⁴/12.
    rate, bids = 0.4, (np.arange(2_000) + 0.5) / 2_000
    budget = 2_000 * (2 * np.sqrt(2) / 3 * rate - rate**4 / 12)
    outcomes = [ms.clear(UNIFORM, Additive(np.ones(2_000)), bids, budget, s) for s in range(60)]
    chances = np.minimum(1, rate / np.sqrt(2 * bids))
    assert outcomes[0].chances == pytest.approx(chances, rel=1e-5)
    won = np.mean([outcome.payments > 0 for outcome in outcomes], axis=0)
    assert (won / chances).reshape(4, -1).mean(axis=1) == pytest.approx(1, abs=0.03)
    assert np.mean([o.payments.sum() for o in outcomes]) == pytest.approx(budget, rel=0.02)


@pytest.mark.slow
def test_running_out_of_money_does_not_favour_the_cheap(rng):
    bids = rng.permutation(np.repeat([0.05, 0.45], 300))  # cheaper than the buyer believes
    outcomes = [ms.clear(UNIFORM, Additive(np.ones(600)), bids, 60, seed) for seed in range(500)]
    reached = np.mean([outcome.payments > 0 for outcome in outcomes], axis=0) / outcomes[0].chances
    assert reached.mean() < 0.9
    assert reached[bids < 0.2].mean() == pytest.approx(reached[bids > 0.2].mean(), rel=0.025)


def market(**changes):
    return {
        "rounds": 1,
        "population": {"users": 600, "features": 3, "nonzeros": 2, "groups": 12, "noise_sd": 2.0},
        "costs": {"distribution": "lognorm", "s": 0.5, "answer_correlation": 0.9},
        "experimenter": {"budget": 200},
        "mechanisms": ["posted-price-random"],
        "recovery": {"method": "wls", "intercept": True},
        "audit": {"users": 0},
        "benchmarks": {"public_costs": False},
    } | changes


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("release", ["individual", "means"])
def test_answers_are_weighted_by_one_over_their_chance(release, weighted):
    model = build_model(market(aggregation={"release": release, "weighted": weighted}))
    model.step()
    won, public = model.played.winners, model.world.population.public
    weights = 1 / model.played.outcome.chances[won] if weighted else np.ones(len(won))
    batch = public.groups[won] if release == "means" else won
    shares = (batch == np.unique(batch)[:, None]) * weights
    totals = shares.sum(axis=1)
    X, y = (shares / totals[:, None] @ a[won] for a in (public.features, model.world.answers))
    expected = sm.WLS(y, sm.add_constant(X), totals).fit().params
    estimate = model.experimenter.knowledge.estimate
    assert [estimate.intercept, *estimate.coef] == pytest.approx(expected)


def test_random_prices_remove_the_bias_of_buying_cheap():
    own_estimator = {"kind": "uniform-price", "recovery": {"method": "wls"}}
    changes = {"aggregation": {"release": "individual"}, "replicates": 12}
    changes["population"] = market()["population"] | {"group_means": "zero", "users": 2_000}
    results = ms.run(market(mechanisms=["posted-price-random", own_estimator], **changes))
    assert results.scenario["mechanisms"][1]["recovery"]["intercept"] is True
    random, uniform = results.summary("recovery_bias")["mean"]
    assert abs(random) < 0.15 < -uniform / 2


def test_nobody_is_bought_after_the_first_offer_that_the_budget_cannot_cover():
    value, waste = Additive(np.ones(200)), []
    for seed in range(100):
        outcome = ms.clear(UNIFORM, value, np.zeros(200), 5, seed)
        order = np.random.default_rng(seed).permutation(200)
        assert set(outcome.winners) == set(order[: len(outcome.winners)])
        waste.append(5 - outcome.payments.sum())
    assert 0 < np.mean(waste) < 1


def test_privacy_noise_covers_the_heaviest_member_of_a_weighted_batch():
    model = build_model(market(aggregation={"epsilon": 2.0, "clip": [-5, 5]}))
    model.step()
    released = model.aggregator.released
    for batch, added in enumerate(released.added_variance):
        weights = released.weights[released.batch_of == batch]
        assert added == pytest.approx(2 * (10 * weights.max() / weights.sum() / 2.0) ** 2)


def test_a_logistic_model_weights_the_members_of_each_batch():
    people = {"users": 900, "features": 1, "nonzeros": 1, "groups": 1, "binary": True}
    recovery = {"method": "logistic", "intercept": False}
    experimenter = {"budget": 400, "prior_cov": 1e8}
    model = build_model(market(population=people, recovery=recovery, experimenter=experimenter))
    model.step()
    released, estimate = model.aggregator.released, model.experimenter.knowledge.estimate
    chances = expit(model.world.population.public.features[released.members] @ estimate.coef)
    assert np.average(chances, weights=released.weights) == pytest.approx(released.answers[0])
