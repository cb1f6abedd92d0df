import numpy as np
import pytest

import market_sim as ms
from market_sim.core.errors import PluginError
from market_sim.incentives import Counterexample, load_counterexample
from market_sim.mechanisms import Auction, create
from market_sim.mechanisms.knapsack import Knapsack
from market_sim.mechanisms.proportional_share import ProportionalShare
from market_sim.value import Additive


class Stingy(ProportionalShare):
    def allocate(self, auction):
        winners, payments = super().allocate(auction)
        return winners, 0.99 * payments


class LeansOnTheBid(ProportionalShare):
    def allocate(self, auction):
        winners, payments = super().allocate(auction)
        return auction.award(winners, 0.99 * payments[winners] + 0.01 * auction.bids[winners])


class Consoling(ProportionalShare):
    def allocate(self, auction):
        winners, payments = super().allocate(auction)
        return winners, np.maximum(payments, 1e-3 * auction.budget)


class PlainKnapsack(Knapsack):
    """A subclass gets no shortcut, so its audit is the generic search."""


def test_regret_in_a_first_price_auction_is_the_gap_to_the_next_bid():
    found = ms.audit("knapsack", Additive([1, 1, 1]), [0.6, 0.8, 0.9], 1.0)
    assert found.regret == pytest.approx([0.2, 0, 0], abs=1e-8)
    assert found.best_bid == pytest.approx([0.8, 0.8, 0.9], abs=1e-8)


def test_the_knapsack_shortcut_equals_the_generic_search(rng):
    value = ms.InformationGain(rng.standard_normal((60, 5)))
    costs = rng.uniform(0.5, 1.5, 60)
    fast, plain = (ms.audit(kind, value, costs, 12) for kind in ("knapsack", PlainKnapsack))
    assert (fast.regret > 0).sum() > 10
    assert fast.regret == pytest.approx(plain.regret, abs=2e-9)


def test_a_winning_window_above_the_cost_is_found():
    def likes_round_numbers(auction):
        winners = np.flatnonzero(abs(auction.bids - 3) < 0.3)
        return auction.award(winners, auction.bids[winners])

    found = ms.audit(likes_round_numbers, Additive([1]), [1.0], 10)
    assert found.regret[0] == pytest.approx(2.3)
    assert "monotonicity" in found.counterexamples


def test_unaudited_users_are_null():
    found = ms.audit("uniform-price", Additive([1, 1]), [0.2, 0.3], 1.0, users=[1])
    assert np.isnan(found.regret[0])
    assert found.regret[1] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mechanism", "parameters", "markets", "faults"),
    [
        ("knapsack", {}, 100, {"truthfulness", "monotonicity"}),
        ("proportional-share", {"share": 1}, 100, {"budget"}),
        (Stingy, {}, 10, {"truthfulness", "rationality"}),
        (LeansOnTheBid, {}, 10, {"truthfulness"}),
        (Consoling, {}, 10, {"losers"}),
    ],
)
def test_the_search_finds_shrinks_and_saves(mechanism, parameters, markets, faults, tmp_path):
    found = ms.audit(mechanism, markets=markets, **parameters)
    assert set(found.counterexamples) >= faults
    assert "violated (proof)" in repr(found)
    for check in faults:
        fault = found.counterexamples[check]
        assert len(fault.auction.bids) <= 8
        assert all(float(f"{cost:.4g}") == cost for cost in fault.auction.bids)
        fault.save(tmp_path / "fault.json")
        assert load_counterexample(tmp_path / "fault.json").size == pytest.approx(fault.size)
        assert not load_counterexample(tmp_path / "fault.json", "uniform-price").holds


def test_a_loser_can_raise_a_friends_price():
    market = Additive([1, 1]), [0.55, 0.6], 1.0
    assert ms.audit("uniform-price", *market).passed
    fault = ms.audit("uniform-price", *market, pairs=True).counterexamples["collusion"]
    assert fault.size == pytest.approx(0.4)
    assert ms.audit("posted-price", Additive([1, 1]), [0.2, 0.3], 1.0, price=0.5, pairs=True).passed


def test_a_truthful_round_can_still_reward_waiting():
    market = Additive([1, 1]), [0.55, 0.6], 1.0
    assert ms.audit("uniform-price", *market, rounds=3).passed
    found = ms.audit("uniform-price", *market, rounds=3, market="cumulative")
    assert set(found.counterexamples) == {"waiting"}
    assert found.counterexamples["waiting"].size == pytest.approx(0.4)


@pytest.mark.slow
def test_only_a_price_learner_that_remembers_is_gamed_across_rounds():
    market = Additive(np.ones(4)), [0.1, 0.9, 0.9, 0.9], 1.0
    options = {"rounds": 40, "users": [0], "lowest": 0.125, "highest": 0.5, "step": 1}
    assert ms.audit("posted-price-ucb", *market, **options).passed
    found = ms.audit("posted-price-ucb", markets=20, rounds=12, remember=True)
    assert set(found.counterexamples) == {"waiting"}


@pytest.mark.parametrize(
    "answer",
    [None, ([0, 0], [1, 0]), ([5], [1, 0]), ([0], [1]), ([0], [np.nan, 0]), ([0], [-1, 0])],
)
def test_nonsense_is_reported_by_name(answer):
    def confused(auction):
        return answer

    with pytest.raises(PluginError, match="'confused' returned nonsense"):
        ms.clear(confused, Additive([1, 1]), [0.1, 0.1], 1.0)


def test_winners_leave_the_auctions_of_a_cumulative_audit():
    sizes = []

    def cheapest(auction):
        sizes.append((len(auction.bids), auction.seed))
        return auction.award([auction.bids.argmin()], auction.budget)

    market = Auction.checked(Additive([1, 1, 1]), [0.1, 0.2, 0.3], 1, 5)
    plan = ((9.0,), (9.0,), (0.1,))
    assert Counterexample("waiting", create(cheapest), market, (0,), plan, True).size == 0
    assert sizes[:3] == [(3, 5), (2, 6), (1, 7)]
