"""Every head start of the clock, against the plain clock on sets that are evaluated afresh."""

import numpy as np
import pytest

from market_sim.mechanisms import Auction, create
from market_sim.mechanisms.clock import Clock
from market_sim.value import Additive, Concave, InformationGain, PredictionGain, Symmetric
from market_sim.value.gaussian_basket import DualBasket


def repeated(rng, users, features):
    return rng.integers(0, 3, (12, features))[rng.integers(0, 12, users)] + 0.0


VALUES = {
    "information": lambda rng, n: InformationGain(rng.normal(size=(n, 5))),
    "twins": lambda rng, n: InformationGain(repeated(rng, n, 4)),
    "identical": lambda rng, n: InformationGain(np.ones((n, 3))),
    "outliers": lambda rng, n: InformationGain(rng.standard_t(1, (n, 6))),
    "additive": lambda rng, n: Additive(rng.integers(1, 4, n)),
    "symmetric": lambda rng, n: Symmetric(n, np.sqrt),
    "capped": lambda rng, n: Symmetric(n, lambda count: min(count, n // 2)),
    "transform": lambda rng, n: Concave(InformationGain(repeated(rng, n, 4)), np.sqrt),
    "transformed sum": lambda rng, n: Concave(Additive(rng.random(n)), np.log1p),
    "prediction": lambda rng, n: PredictionGain(rng.normal(size=(n, 5)), intercept=True),
    "prediction, twins": lambda rng, n: PredictionGain(repeated(rng, n, 4), intercept=True),
    "prediction, skewed": lambda rng, n: PredictionGain(
        rng.lognormal(0, 1.5, (n, 4)), targets=[[1, 0, 0, 1]]
    ),
    "prediction, rare": lambda rng, n: PredictionGain(
        np.c_[rng.normal(size=(n, 2)), 300 * np.eye(n, 2)]
    ),
}
CLOCKS = [
    ("deferred-acceptance", 1),
    ("deferred-acceptance", 0.3),
    ("deferred-acceptance-adaptive", 1),
    ("deferred-acceptance-adaptive", 0.5),
]


def plain(rule, auction):
    users = auction.eligible
    prices = np.full(len(users), auction.budget)
    return Clock(
        auction, rule.power, rule._dial(), auction.value.basket(users), users, prices
    ).run()


@pytest.mark.parametrize(("kind", "power"), CLOCKS)
@pytest.mark.parametrize("name", VALUES)
def test_a_head_start_changes_nothing(name, kind, power, rng):
    rule, users = create(kind, power=power), 500
    for bids in (rng.lognormal(0, 0.5, users), rng.integers(0, 12, users) // 3 + 0.5):
        auction = Auction(VALUES[name](rng, users), bids, 25.0)
        assert len(Clock.with_head_start(auction, power, rule._dial()).active) < 400
        (winners, payments), (expected, paid) = rule.allocate(auction), plain(rule, auction)
        assert list(winners) == list(expected) != []
        np.testing.assert_allclose(payments, paid, rtol=1e-8)


@pytest.mark.parametrize("features", [1, 3, 7])
@pytest.mark.parametrize("kind", [InformationGain, PredictionGain])
def test_heaped_bids_and_yes_no_features_with_many_winners(kind, features, rng):
    """Twins stand in lines, different lines tie too, and the clock leaps after the bids fit."""
    rule, X = create("deferred-acceptance", power=0.3), rng.integers(0, 2, (750, features))
    X, bids = np.r_[X, 1 - X], np.tile(rng.choice([0.0, 5, 10, 10, 20, 20, 50], 750), 2)
    value = kind(X, intercept=True) if kind is PredictionGain else kind(X + 1)
    auction = Auction(value, bids, 5_000.0)
    (winners, payments), (expected, paid) = rule.allocate(auction), plain(rule, auction)
    assert list(winners) == list(expected) != []
    np.testing.assert_allclose(payments, paid, rtol=1e-8)
    started = Clock.with_head_start(auction, 0.3, rule._dial())
    assert bids[started.active].sum() < 4_500 and not started.fits


def test_a_leap_past_the_point_where_prices_fit_is_taken_back():
    """The price falls to 1 as soon as one of the cheapest leaves, and then 599 of them fit."""
    auction = Auction(Additive(np.ones(800)), np.repeat([1.0, 10, 50], [600, 100, 100]), 3_000.0)
    winners, payments = create("deferred-acceptance").allocate(auction)
    assert len(winners) == payments.sum() == 599


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_shortlist_of_the_prediction_value_misses_nobody(seed):
    """With bids that make all scores nearly equal, outsiders soon overtake the shortlist."""
    rng, users = np.random.default_rng(seed), np.arange(2_500)
    value = PredictionGain(rng.normal(size=(2_500, 3)), intercept=True)
    basket = value.basket(users)
    asks = basket.losses(users) * rng.uniform(1, 1.02, 2_500)
    leavers, scores = value.first_exits(asks, users, 600)
    assert len(leavers) == 600
    for leaver, score in zip(leavers, scores, strict=True):
        now = asks[users] / basket.losses(users)
        assert (users[now.argmax()], now.max()) == (leaver, pytest.approx(score, rel=1e-8))
        basket.remove(leaver)
        users = users[users != leaver]


def test_of_two_twins_far_apart_on_the_prediction_shortlist_the_later_leaves_first(rng):
    rows, asks = rng.normal(size=(400, 3)), rng.uniform(1, 2, 400)
    rows[-1], asks[[0, -1]] = rows[0], 1e6
    leavers, _ = PredictionGain(rows).first_exits(asks, np.arange(400), 2)
    assert list(leavers) == [399, 0]


@pytest.mark.parametrize("users", [70, 260])
def test_many_features_get_the_dual_basket_and_the_same_payments(users, rng):
    X, bids = 2 * rng.normal(size=(users, 50)), rng.lognormal(0, 0.5, users)
    X[1], bids[:2] = X[0], 0.3
    rule, auction = create("deferred-acceptance"), Auction(InformationGain(X), bids, 12.0)
    assert isinstance(Clock.with_head_start(auction, 1, rule._dial()).basket, DualBasket)
    (winners, payments), (expected, paid) = rule.allocate(auction), plain(rule, auction)
    assert list(winners) == list(expected) and 0 in winners
    np.testing.assert_allclose(payments, paid, rtol=1e-9)


def test_a_symmetric_value_stays_symmetric_among_those_not_yet_bought():
    given = Symmetric(9, np.sqrt).given([0, 1, 2, 3])
    assert type(given.subset([4, 6, 7, 8, 5])) is Symmetric
    assert given.subset([4, 6, 7, 8, 5])(range(5)) == 1 and given.subset([3, 4])([0]) == 0
