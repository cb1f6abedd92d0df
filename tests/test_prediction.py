"""The prediction value, values that are not submodular, and the pipeline built on them."""

import numpy as np
import pandas as pd
import pytest
from helpers import scenario, subsets
from test_contract import VARIANTS, build, check_promises

import market_sim as ms
from market_sim.core import recommended
from market_sim.study import build_model
from market_sim.value import PredictionGain, SetFunction


def fall_in_variance(X, users, noise_sd, prior, second_moments):
    rows = X[list(users)]
    posterior = np.linalg.inv(np.linalg.inv(prior) + rows.T @ rows / noise_sd**2)
    return np.trace(second_moments @ (prior - posterior))


def test_the_value_is_the_fall_in_prediction_variance(rng):
    X, targets, root = (rng.standard_normal((n, 3)) + 1 for n in (5, 2, 3))
    prior = root @ root.T
    for rows, moments in ((None, np.cov(X.T, bias=True)), (targets, targets.T @ targets / 2)):
        value = PredictionGain(X, 0.7, prior, rows)
        for users in subsets(5):
            expected = fall_in_variance(X, users, 0.7, prior, moments)
            assert value(users) == pytest.approx(expected, abs=1e-10)
            assert value.given([1])(users) == pytest.approx(value({1, *users}) - value([1]))


def test_with_an_intercept_only_differences_between_people_teach():
    X = np.array([[1.0], [3.0], [3.0]]) + 100
    value, spread = PredictionGain(X, intercept=True), X.var()
    assert value([1, 2]) < 1e-3
    assert value([0, 1]) == pytest.approx(spread * (1 - 1 / 3), rel=1e-3)


def test_one_answer_can_make_another_worth_more():
    value = PredictionGain([[0.0, 3], [3, 3]], targets=[[1.0, 0]])
    assert value([0]) == pytest.approx(0, abs=1e-15)
    assert value([0, 1]) > 1.5 * value([1])


def in_pairs(users):
    return len(users) ** 0.5 + sum(user ^ 1 in users for user in users)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*ratio is proven only")
@pytest.mark.parametrize(("kind", "place"), VARIANTS)
def test_a_mechanism_keeps_its_promises_without_submodularity_or_refuses(kind, place, rng):
    mechanism = build(kind, place)
    for seed in range(8):
        X = rng.standard_normal((6, 3)) * 10 ** rng.uniform(-1, 1, (6, 1))
        value = PredictionGain(X, targets=X[:1] + 1, intercept=seed % 2)
        if seed > 5:
            value = SetFunction(6, in_pairs, submodular=False)
        bids = rng.random(6) * rng.choice([0.3, 0.7])
        if mechanism.needs_submodular or getattr(mechanism, "solver", "") == "exact":
            with pytest.raises(ms.InputError, match="needs a submodular value"):
                ms.clear(mechanism, value, bids, 1.0)
        else:
            check_promises(mechanism, value, bids, seed, users=[0, 3, 5])


def test_a_market_values_the_target_rows_that_it_is_given():
    targets = [[1.0, 0, 0, 2]]
    given = scenario(value={"kind": "prediction", "targets": targets}, mechanisms=["uniform-price"])
    model = build_model(given | {"experimenter": {"budget": 6, "noise_sd": 2.0, "prior_cov": 3.0}})
    model.step()
    X, moments = model.world.population.public.features, np.outer(targets, targets)
    expected = fall_in_variance(X, model.played.winners, 2.0, 3 * np.eye(4), moments)
    assert model.observer.row["value"] == pytest.approx(expected)
    assert expected > 1


def curved_table(rng, rows=500):
    X = rng.standard_t(4, (rows, 4))
    y = np.tanh(X[:, 0]) * 3 - X[:, 1] + rng.standard_normal(rows)
    return pd.DataFrame(X * [1, 10, 100, 0.1], columns=[*"abcd"]).assign(y=y)


def test_excess_error_is_the_share_of_explainable_variance_missed(rng):
    table = curved_table(rng)
    people = {"data": table, "target": "y", "standardize": False}
    buying = {"mechanisms": ["uniform-price"], "experimenter": {"budget": 60}, "rounds": 1}
    results = ms.run(scenario(population=people, recovery={"method": "bayes"}, **buying))
    X, coef = table[[*"abcd"]].to_numpy(), results.coefficients.estimate.to_numpy()
    best, moments = np.linalg.lstsq(np.c_[X, np.ones(500)], table.y)[0][:4], np.cov(X.T)
    expected = (coef - best) @ moments @ (coef - best) / (best @ moments @ best)
    assert results.rounds.excess_error[0] == pytest.approx(expected)
    assert 0.01 < expected < 0.9


@pytest.mark.parametrize("guard", [None, 0.0, 2.0])
def test_a_market_s_blend_is_what_recover_makes_of_the_same_batches(guard, rng):
    chosen = {} if guard is None else {"guard": guard}
    model = build_model(
        scenario(
            population={"data": curved_table(rng), "target": "y"},
            experimenter={"budget": 60},
            mechanisms=["uniform-price"],
            aggregation={"batches": "designed", "min_group_size": 4},
            recovery={"method": recommended.ESTIMATOR} | chosen,
        )
    )
    model.step()
    knowledge = model.experimenter.knowledge
    batches, estimate = knowledge.released, knowledge.estimate
    plain = ms.AggregateRegressor(**chosen)
    plain.fit(batches.features, batches.answers, batches.sizes)
    assert np.r_[estimate.coef, estimate.intercept] == pytest.approx(
        np.r_[plain.coef_, plain.intercept_]
    )


@pytest.mark.slow
def test_your_table_is_one_command_for_any_table(cli, rng):
    curved_table(rng).to_csv("mine.csv", index=False)
    settings = ["population.path=mine.csv", "population.target=y", "replicates=3"]
    settings += ["population.max_users=300", "experimenter.budget=60"]
    result = cli("run", "your-table", *(part for s in settings for part in ("--set", s)))
    assert result.code == 0, result.err
    assert result.out.split()[1] == "excess_error"
    results = ms.load("results/your-table")
    errors = results.summary("excess_error").set_index("mechanism")["mean"]
    assert {"recommended", "uniform price", "flat price", "source papers"} <= set(errors.index)
    assert errors["recommended"] < 0.1 < errors["source papers"]
    assert set(results.rounds.sellers) == {300}
