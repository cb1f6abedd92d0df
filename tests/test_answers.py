"""Intercepts, yes/no answers, counts and privacy in markets."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import aggregator_for, scenario, ten_people
from scipy import stats

import market_sim as ms
from market_sim.aggregation.releases import Aggregation
from market_sim.population import Public
from market_sim.study import build_model
from market_sim.study.expansion import expand
from market_sim.value import LogisticInformation

BUY_ALL = {"experimenter": {"budget": 1e6}, "mechanisms": ["uniform-price"], "rounds": 1}
BUY_ALL |= {"audit": {"users": 0}, "benchmarks": {"public_costs": False}}


def stepped(given):
    model = build_model(given)
    model.step()
    return model


@pytest.mark.parametrize("intercept", [None, True])
def test_wls_in_a_market_with_and_without_an_intercept(intercept):
    recovery = {"method": "wls", "intercept": intercept}
    model = stepped(
        BUY_ALL | {"population": {"users": 50, "features": 3, "groups": 8}, "recovery": recovery}
    )
    released, estimate = model.aggregator.released, model.experimenter.knowledge.estimate
    design = np.c_[released.features, np.ones(8)] if intercept else released.features
    expected = sm.WLS(released.answers, design, released.sizes).fit().params
    assert np.r_[estimate.coef, estimate.intercept] == pytest.approx(np.r_[expected, 0][:4])
    assert ms.run(BUY_ALL | {"recovery": recovery}).rounds.recovery_error.isna().all()  # 10 < 20


@pytest.mark.parametrize("release", ["means", "individual"])
@pytest.mark.parametrize("method", [None, "bayes"])
@pytest.mark.parametrize("kind", ["binary", "counts"])
def test_answers_that_are_not_linear_are_scored_against_their_own_kind_of_model(
    kind, method, release
):
    people = {"users": 4_000, "features": 4, "nonzeros": 2, "groups": 80, "scale": 0.3, kind: True}
    changes = {
        "aggregation": {"release": release},
        "recovery": {"method": method} if method else {},
    }
    results = ms.run(BUY_ALL | {"population": people} | changes)
    default = "logistic" if kind == "binary" else "poisson"
    assert results.scenario["recovery"]["method"] == (method or default)
    table = results.coefficients
    error = np.linalg.norm(table.estimate - table.true) / np.linalg.norm(table.true)
    assert results.rounds.recovery_error[0] == pytest.approx(error)
    assert error < 0.3


@pytest.mark.parametrize("method", ["poisson", "ridge"])
def test_a_table_is_scored_against_a_fit_of_the_same_family(method, rng):
    x = rng.standard_normal((900, 2))
    y = (
        rng.poisson(np.exp(1 + x @ [0.5, -0.3]))
        if method == "poisson"
        else rng.random(900) < stats.norm.cdf(x[:, 0])
    )
    data = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "target": 1.0 * y})
    people = {"data": data, "groups": 60, "standardize": False, "binary": method == "ridge"}
    results = ms.run(BUY_ALL | {"population": people, "recovery": {"method": method}})
    law = sm.families.Poisson() if method == "poisson" else sm.families.Gaussian()
    expected = sm.GLM(1.0 * y, sm.add_constant(x), law).fit().params[1:]
    assert results.coefficients.true.to_numpy() == pytest.approx(expected, abs=0.02)
    assert results.rounds.recovery_error[0] < 0.15


def test_excess_error_is_against_least_squares_in_any_units(rng):
    x = rng.standard_normal((60, 2)) @ [[1, 0.8], [0, 50]]
    y = x @ [1, 0.02] + rng.standard_normal(60)
    people = {"data": pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "target": y}), "standardize": False}
    best, C = sm.OLS(y, sm.add_constant(x)).fit().params[1:], np.cov(x.T)
    miss = np.array([2.0, 0]) - best
    given = scenario(population=people, recovery={"method": lambda _: [2.0, 0]})
    assert ms.run(given).rounds.excess_error[0] == pytest.approx(
        miss @ C @ miss / (best @ C @ best)
    )
    assert (
        ms.run(given, overrides={"experimenter.budget": 0}).summary("excess_error")["mean"][0] == 1
    )
    model = stepped(scenario(recovery={"method": lambda _: np.ones(4)}))
    X, beta = model.world.population.public.features, model.world.population.beta
    assert model.observer.row["excess_error"] == pytest.approx(
        np.var(X @ (1 - beta)) / np.var(X @ beta)
    )


def test_private_means_get_laplace_noise_of_the_right_scale_after_clipping(rng):
    groups = np.repeat(np.arange(4_000), 4)
    public = Public(np.zeros((16_000, 1)), groups, 1, 1, False)
    aggregator = aggregator_for(Aggregation(epsilon=0.5, clip=[-1, 5]), public)
    aggregator.submit(np.arange(16_000), np.tile([-9.0, 0, 4, 900], 4_000), lambda: rng)
    released, scale = aggregator.released, 6 / (4 * 0.5)
    assert stats.kstest(released.answers, stats.laplace(2, scale).cdf).pvalue > 0.01
    assert released.variances(3) == pytest.approx(9 / 4 + 2 * scale**2)


PRIVATE = {"epsilon": 5.0, "clip": [-5, 5], "min_group_size": 2}  # a batch of n gets variance 8/n²
BELIEFS = {"budget": 21, "noise_sd": 2.0, "prior_cov": 3.0}


def test_the_estimator_and_the_log_allow_for_privacy_noise():
    """Five are bought: team a's three have a mean x of ⅔, and team b's two of −½."""
    given = ten_people(aggregation=PRIVATE, experimenter=BELIEFS | {"budget": 15})
    model = stepped(given | {"recovery": {"method": "ridge", "intercept": False}})
    x, precisions = np.array([2 / 3, -0.5]), 1 / np.array([4 / 3 + 8 / 9, 4 / 2 + 8 / 4])
    information = 0.5 * np.log1p(3 * precisions @ x**2)
    assert model.observer.row["released_information"] == pytest.approx(information)
    assert model.observer.row["information_lost"] == pytest.approx(
        0.5 * np.log1p(3 / 4 * 23) - information
    )
    slope = (precisions * x) @ model.aggregator.released.answers / (1 / 3 + precisions @ x**2)
    assert model.experimenter.knowledge.estimate.coef == pytest.approx([slope])


@pytest.mark.parametrize(
    ("kind", "precision"),
    [
        ("information", (9 + 4 + 9) / (4 + 8 / 2)),
        ("group-information", 3 * 0.8**2 / (4 + 8 / 2)),
        ("batch-information", 0.8**2 / (4 / 3 + 8 / 9)),
    ],
)
def test_values_allow_for_privacy_noise(kind, precision):
    model = build_model(ten_people(aggregation=PRIVATE, experimenter=BELIEFS, value=kind))
    value = model.experimenter.value()
    assert value([0, 2, 4]) == pytest.approx(0.5 * np.log1p(3 * precision))
    loss = value.basket([0, 2, 4]).losses(np.array([4]))[0]
    assert loss == pytest.approx(value([0, 2, 4]) - value([0, 2]))


def test_the_yes_no_value_allows_for_added_noise():
    value = LogisticInformation([[2.0]], added_variance=0.75)
    assert value([0]) == pytest.approx(0.5 * np.log1p(4 * 0.25**2 / (0.25 + 0.75)))
    private = {"release": "individual", "epsilon": 2.0, "clip": [0, 1]}
    model = build_model(
        scenario(population={"users": 20, "binary": True}, aggregation=private, value="logistic")
    )
    expected = LogisticInformation(model.world.population.public.features, added_variance=0.5)
    assert model.experimenter.value().singles == pytest.approx(expected.singles)


def test_an_entry_s_own_aggregation_keeps_the_study_s_privacy():
    entries = [{"kind": "knapsack", "aggregation": {"batches": "designed"}}]
    rules = build_model(
        ten_people(aggregation=PRIVATE, mechanisms=entries)
    ).experimenter.knowledge.aggregation
    assert (rules.batches, rules.epsilon, rules.min_group_size) == ("designed", 5, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"aggregation": {"epsilon": 1}}, "add clip"),
        ({"aggregation": {"clip": [1, 1]}}, "lower end first"),
        ({"aggregation": PRIVATE | {"release": np.median}}, "protects means only"),
        ({"recovery": {"method": "poisson"}}, "population.counts = true"),
        (ten_people(recovery={"method": "poisson"}), "needs counts, but the target holds -7"),
    ],
)
def test_settings_that_do_not_fit_together(changes, message):
    with pytest.raises(ms.InputError, match=message):
        expand(scenario(**changes))
