"""The tempered and the adaptive clock."""

import numpy as np
import pytest
from helpers import without_fast_paths
from scipy import optimize, stats

import market_sim as ms
from market_sim.mechanisms import Auction, create
from market_sim.mechanisms.clock import Clock, Dial
from market_sim.mechanisms.deferred_acceptance import _Virtual, fit_censored_normal
from market_sim.value import Additive, PredictionGain


def plain_clock(value, bids, budget, power):
    prices = {user: budget for user in range(len(bids)) if bids[user] <= budget}
    while sum(prices.values()) > budget * (1 + 1e-12):
        whole = value(prices)
        worth = {i: (whole - value(prices.keys() - {i})) ** power for i in prices}
        leaver = max(prices, key=lambda i: bids[i] / worth[i])
        score = bids[leaver] / worth[leaver]
        prices = {i: min(price, worth[i] * score) for i, price in prices.items() if i != leaver}
    return [prices.get(user, 0) for user in range(len(bids))]


@pytest.mark.parametrize("kind", [ms.InformationGain, PredictionGain])
@pytest.mark.parametrize("power", [0, 0.05, 0.3, 0.7, 1])
def test_a_tempered_clock_pays_what_its_definition_says(kind, power, rng):
    for budget in (1.5, 6.0, 14.0):
        value = kind(rng.standard_normal((24, 3)) * rng.lognormal(0, 0.7, (24, 1)))
        bids = rng.lognormal(0, 0.5, 24)
        outcome = ms.clear(create("deferred-acceptance", power=power), value, bids, budget)
        assert outcome.payments == pytest.approx(plain_clock(value, bids, budget, power))


@pytest.mark.parametrize("power", [0.1, 0.3, 0.8])
def test_its_fast_path_agrees_with_the_plain_one(power, rng):
    clock = create("deferred-acceptance", power=power)
    value, bids = ms.InformationGain(rng.standard_t(3, (500, 5))), rng.lognormal(0, 0.5, 500)
    bids[:3] = 0
    fast, plain = (ms.clear(clock, v, bids, 15) for v in (value, without_fast_paths(value)))
    assert len(Clock.with_head_start(Auction(value, bids, 15), power, Dial()).active) < 200
    assert fast.payments == pytest.approx(plain.payments, rel=1e-9)


def test_the_censored_fit_is_the_most_likely_one(rng):
    draws, ceilings = rng.normal(2, 0.7, 3_000), rng.normal(2.6, 0.4, 3_000)
    seen, hidden = draws[draws > ceilings], ceilings[draws <= ceilings]

    def surprise(point):
        return -stats.norm(*point).logpdf(seen).sum() - stats.norm(*point).logcdf(hidden).sum()

    best = optimize.minimize(surprise, [2.5, 1.0], method="Nelder-Mead").x
    assert fit_censored_normal(seen, hidden) == pytest.approx(best, rel=3e-3)
    assert best == pytest.approx([2, 0.7], abs=0.05)


def test_the_dial_learns_the_virtual_cost_of_a_lognormal_law():
    law, dial = stats.lognorm(0.5, scale=2), _Virtual()
    bids = law.ppf(np.linspace(0.9998, 0.0002, 2_500))
    for place, bid in enumerate(bids[:2_000]):
        stayers = np.arange(place + 1, 2_500)
        dial = dial.after(np.array([bid]), stayers, lambda some, bid=bid: np.full(len(some), bid))
        if place in (1_000, 1_999):  # at first, a few of the stayers stand for all
            asks = dial.asks(bids[2_000:])
            assert asks == pytest.approx((bids + law.cdf(bids) / law.pdf(bids))[2_000:], rel=0.01)
    assert dial.prices(asks) == pytest.approx(bids[2_000:], rel=1e-12)


LAWS = {
    "lognormal": lambda rng: rng.lognormal(0, 0.5, 90),
    "two humps": lambda rng: rng.choice([0.3, 2.0], 90) + 0.1 * rng.random(90),
    "all alike": lambda rng: np.ones(90),
    "many zeros": lambda rng: rng.pareto(1.5, 90) * (rng.random(90) < 0.8),
}


@pytest.mark.parametrize("law", LAWS)
def test_the_adaptive_clock_pays_thresholds_after_it_has_learned(law, rng):
    value, bids = ms.InformationGain(rng.standard_t(3, (90, 4))), LAWS[law](rng)
    outcome = ms.clear("deferred-acceptance-adaptive", value, bids, 6)
    assert 0 < outcome.payments.sum() <= 6 * (1 + 1e-12)
    assert (outcome.payments >= bids)[outcome.winners].all()
    if law == "lognormal":
        assert not np.allclose(
            outcome.payments, ms.clear("deferred-acceptance", value, bids, 6).payments
        )
    for user in outcome.winners[:4]:
        price = outcome.payments[user]
        for bid, paid in ((0, price), (price * (1 - 1e-7), price), (price * (1 + 1e-7), 0)):
            changed = np.where(np.arange(90) == user, bid, bids)
            again = ms.clear("deferred-acceptance-adaptive", value, changed, 6)
            assert again.payments[user] == pytest.approx(paid, rel=1e-9)


def test_the_adaptive_clock_overpays_less_for_outliers(rng):
    bought = {"deferred-acceptance": 0, "deferred-acceptance-adaptive": 0}
    for _ in range(6):
        value, bids = Additive(rng.lognormal(0, 1.2, 400)), rng.lognormal(0, 0.5, 400)
        for kind in bought:
            bought[kind] += ms.clear(kind, value, bids, 60).value
    assert bought["deferred-acceptance-adaptive"] > 1.05 * bought["deferred-acceptance"]
