"""Rules that several parts share, each against something independent."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import first_price, respondents, ten_people
from scipy import stats

import market_sim as ms
from market_sim.aggregation import noise
from market_sim.core import statistics
from market_sim.core.files import free_path
from market_sim.market import User
from market_sim.market.rules.streams import Purpose
from market_sim.mechanisms import Auction, create
from market_sim.mechanisms.terms import WithOverhead
from market_sim.study import build_model


def test_group_means_and_effective_sizes(rng):
    rows, groups, weights = rng.normal(size=(20, 3)), np.arange(20) % 4, rng.random(20)
    expected = np.array([np.average(rows[g::4], 0, weights[g::4]) for g in range(4)])
    assert statistics.group_means(rows, groups, weights) == pytest.approx(expected)
    assert statistics.group_means(rows[:, 1], groups, weights) == pytest.approx(expected[:, 1])
    assert statistics.effective_sizes(np.array([0, 0, 1]), np.array([1.0, 3, 7])).tolist() == [
        1.6,
        1,
    ]
    assert statistics.sizes_after_noise(4.0, 0.75, 9.0) == 3  # 9/4 + 0.75 = 9/3


def test_a_column_that_differs_only_by_rounding_is_constant():
    X = np.array([[0.1 + 0.2, 1e-30], [0.3, 3e-30]])
    assert statistics.standardised(X) == pytest.approx(np.array([[0, -1], [0, 1]]))


def test_whitening_leaves_one_unit_of_variance_in_equal_parts(rng):
    X = rng.normal(size=(50, 2)) @ [[1e4, 2, 0], [3e4, 1, 0]]
    white = X @ statistics.whitening(X)
    assert np.cov(white.T, ddof=0) == pytest.approx(np.diag([0.5, 0.5, 0]), abs=1e-12)


def test_the_t_interval(rng):
    samples = rng.normal(size=7)
    high = stats.ttest_1samp(samples, 0).confidence_interval().high
    assert samples.mean() + statistics.margin(samples) == pytest.approx(high)


def test_the_next_free_name(tmp_path):
    for name in ("a.csv", "a-2.csv", "a-4.csv"):
        (tmp_path / name).touch()
    assert free_path(tmp_path / "a.csv").name == "a-3.csv"


@pytest.mark.parametrize(
    ("kind", "expected"), [("uniform-price", False), ("posted-price-ucb", True)]
)
def test_an_outcome_says_whether_coins_were_used(kind, expected):
    auction = Auction(ms.InformationGain(np.eye(3)), np.array([1.0, 2, 3]), 9.0)
    auction.coins()  # by somebody else
    wrapped = WithOverhead(inner=create(kind), per_winner=0.1, fixed=0)
    assert create(kind).clear(auction).used_coins is wrapped.clear(auction).used_coins is expected


@pytest.mark.parametrize(
    ("terms", "family"),
    [({}, "gaussian"), ({"fee": 0.33, "max_payment": 2.2}, "gaussian"), ({}, "binomial")],
)
@pytest.mark.parametrize("epsilon", [np.inf, 3])
def test_a_real_study_and_a_simulated_round_agree(terms, family, epsilon, tmp_path, monkeypatch):
    table, features = respondents(400), ["age", "female", "site"]
    people = {"target": "y", "id": "id", "features": features, "holdout": 0, "groups": 1}
    recovery, prior = {"method": "blend"}, table.y.var(ddof=0)
    if family == "binomial":
        table["y"] = 1 * (table.y + 20 * np.sin(np.arange(400)) > table.y.median())
        people["binary"], recovery, prior = True, {"method": "logistic", "blend": True}, 4
    clip = (0, 1) if family == "binomial" else (100, 150)
    release = {"batches": "designed", "min_group_size": 3}
    if epsilon < np.inf:
        release |= {"epsilon": epsilon, "clip": clip, "whole_noise": family == "binomial"}
    model = build_model(
        {
            "population": people | {"data": table},
            "costs": {"column": "cost"},
            "experimenter": {"budget": 300, "noise_sd": 1.5},
            "terms": terms,
            "value": "prediction",
            "mechanisms": ["spread-prices"],
            "turnover": {"response_rate": 0.8},
            "aggregation": release,
            "recovery": recovery,
        }
    )
    played = model.play()
    ids, known = played.population.ids, model.experimenter.knowledge
    beliefs = {"noise_sd": 1.5, "prior_var": prior, "family": family, "epsilon": epsilon}
    beliefs["clip"] = clip
    # Both must have the same luck: the order of the people, the auction's coins and the noise.
    monkeypatch.setattr(
        noise, "secure", partial(noise.seeded, model.world.streams.rng(Purpose.RELEASE, 1))
    )
    monkeypatch.setattr(
        "market_sim.field.bidders.lottery", lambda n, _: pd.Index(n).get_indexer(ids)
    )
    beliefs["seed"] = played.auction.seed
    study = ms.FieldStudy.create(tmp_path, features=features, batch_size=3, **beliefs, **terms)
    real = study.clear(table, 300).set_index("id").payment
    paid = dict(zip(ids[played.winners], played.outcome.payments[played.winners], strict=True))
    assert real.to_dict() == {name: np.floor(100 * p + 1e-9) / 100 for name, p in paid.items()}
    study.collect(table[table.id.isin(ids[played.answered])])
    assert study.payments.payment.sum() == pytest.approx(played.payments.sum())
    released = known.released
    simulated = pd.Series(ids[released.members]).groupby(released.batch_of).agg(set).tolist()
    assert study.members.groupby("batch").id.agg(set).tolist() == simulated and len(simulated) > 9
    assert study.batches.y.tolist() == pytest.approx(released.answers)
    assert released.added_variance.all() == (epsilon < np.inf)
    units = pd.get_dummies(table[features], prefix_sep="=")[played.population.feature_names]
    expected = known.estimate.coef / units.astype(float).std(ddof=0)
    assert study.recover().shrunk[:-1].tolist() == pytest.approx(expected.tolist(), rel=1e-6)
    is_refused = known.mean() is None
    assert is_refused == ("max_payment" in terms)
    assert study.mean(ignore_price=is_refused) == pytest.approx(known.mean(is_refused), rel=1e-6)


def test_a_feature_in_which_batches_barely_differ_gets_no_slope(rng):
    """Only dear people have large bills, and the one cheap person with a small bill is extreme."""
    table = pd.DataFrame({"x": rng.normal(size=200), "bill": np.repeat([0.0, 900], [180, 20])})
    table["y"], table["cost"] = table.x + rng.normal(0, 0.3, 200), 1 + table.bill
    table.loc[0, ["bill", "y"]] = 5, 40
    people = {"data": table, "target": "y", "holdout": 0, "groups": 1, "standardize": False}
    study = ten_people(population=people, costs={"column": "cost"}, experimenter={"budget": 180})
    study |= {"aggregation": {"batches": "designed", "min_group_size": 3}}
    study["value"] = {"kind": "additive", "values": [1.0] * 200}
    found = ms.run(study | {"recovery": {"method": "blend"}}).coefficients.set_index("feature")
    assert found.estimate["bill"] == 0 and found.estimate["x"] > 0.3


class Shy(User):
    def utility(self, won, payment, cost):
        return payment - cost - 4 if won else payment


def test_an_agent_s_own_utility_is_what_every_part_reads():
    """The three cheapest are paid their bids of 1.1, 2.2 and 3.3, or their costs if honest."""
    study = ten_people(strategies=[{"kind": "markup", "factor": 1.1}], agents={"user": Shy})
    model = build_model(study)
    model.step()
    expected = pytest.approx([-3.9, -3.8, -3.7] + [0] * 7)
    assert model.observer.users["utility"] == expected
    assert model.observer.totals()["earned"] == expected
    assert [user.earnings for user in model.users] == expected
    assert model.observer.users["baseline_utility"].tolist() == [-4] * 3 + [0] * 7
    env = ms.parallel_env(study, controlled=[0])
    env.reset(seed=0)
    assert env.step({"user_0": 1.25})[1] == {"user_0": -3.75}
    with pytest.raises(ms.InputError, match="utility of their own"):
        ms.exploitability(first_price(agents={"user": Shy}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "strategy",
    [
        {"kind": "q-learning", "factors": [1, 9], "half_life": 2, "exploration": 0},
        {"kind": "hedge", "factors": [1, 9], "rate": 5},
        {"kind": "best-response", "update_rate": 1},
    ],
    ids=lambda strategy: strategy["kind"],
)
def test_learners_learn_from_their_own_utility(strategy):
    """A price of 3.5 covers three people's costs, but not what being chosen costs them."""
    study = ten_people(rounds=20, strategies=[strategy], experimenter={"budget": 11})
    study["mechanisms"] = [{"kind": "posted-price", "price": 3.5}]
    assert ms.run(study).rounds.winners.iloc[-1] == 3
    assert ms.run(study | {"agents": {"user": Shy}}).rounds.winners.iloc[-1] == 0


def test_a_utility_that_is_no_number_is_named():
    broken = type("Vague", (User,), {"utility": lambda *_: "much"})
    with pytest.raises(Exception, match="round 1: the user class 'Vague' returned nonsense"):
        ms.run(ten_people(agents={"user": broken}))
