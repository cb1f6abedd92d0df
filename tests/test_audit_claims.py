"""Audits of ratios, of many tosses, of truthfulness on average, and of lies beyond the bid."""

from pathlib import Path

import numpy as np
import pytest
from helpers import brute_force

import market_sim as ms
from market_sim.incentives import load_counterexample
from market_sim.incentives.disguises import _as_claimed
from market_sim.incentives.trial import proven_mean
from market_sim.mechanisms import Mechanism, Promises, create
from market_sim.value import Additive, PredictionGain, SetFunction

PAIR = Additive([1, 1]), [1.0, 2.0], 10.0


class Idle(Mechanism):
    def promises(self):
        return Promises(truthful=True, ratio=1)

    def allocate(self, auction):
        return auction.award([], 0)


class Overclaimed(Mechanism):
    """A built-in that promises a better ratio than it has."""

    rule: str
    ratio: float
    on_average: bool = False

    def promises(self):
        ratio_for = create(self.rule).promises().ratio_for
        return Promises(ratio=self.ratio, ratio_for=ratio_for, in_expectation=self.on_average)

    def allocate(self, auction):
        return create(self.rule).allocate(auction)


class Spendthrift(Mechanism):
    def allocate(self, auction):
        is_lavish = auction.coins().random() < 0.1
        return auction.award(auction.eligible[: 1 + is_lavish], auction.budget)


class Lottery(Mechanism):
    """User 0 wins with chance 1 − c/B, for the mean of a threshold that is uniform above c."""

    tilt: float = 0.5

    def allocate(self, auction):
        bid, budget = auction.bids[0], auction.budget
        wins = auction.coins().random() < 1 - bid / budget
        return auction.award([0] * int(wins), bid + self.tilt * (budget - bid))


def replayed(found, check, tmp_path, mechanism=None):
    fault = found.counterexamples[check]
    fault.save(tmp_path / "fault.json")
    again = load_counterexample(tmp_path / "fault.json", mechanism)
    assert again.size == pytest.approx(fault.size) and again.holds and str(again) == str(fault)
    return again


def test_buying_nobody_breaks_a_ratio_of_one(tmp_path):
    fault = ms.audit(Idle, *PAIR).counterexamples["ratio"]
    assert str(fault) == "the best affordable set is worth 2, over 1 times the 0 that is bought"
    assert len(replayed(ms.audit(Idle, markets=2), "ratio", tmp_path, Idle).auction.bids) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "ratio"), [("knapsack", 1.4), ("uniform-price", 1.9), ("knapsack-truthful", 2.6)]
)
def test_the_search_climbs_to_a_bad_market(rule, ratio):
    fault = ms.audit(Overclaimed, markets=60, rule=rule, ratio=ratio).counterexamples["ratio"]
    market = fault.auction
    bought = create(rule).clear(market).value
    assert brute_force(market.value, market.bids, market.budget) > ratio * bought


def test_a_ratio_is_judged_only_on_the_values_that_it_is_promised_for():
    value = ms.InformationGain([[1, 0], [1, 1], [0, 30]])
    assert "ratio" not in ms.audit("uniform-price", value, [1, 1, 9], 9).checks
    assert "ratio" in ms.audit("uniform-price", ms.InformationGain(np.eye(3)), [1, 1, 9], 9).checks


def test_a_ratio_in_expectation_is_judged_on_average():
    market = Additive(np.ones(8)), np.ones(8), 8.0  # it buys 1/3 + 8·2/3 of 8, a ratio of 1.41
    claim = {"rule": "knapsack-truthful-random", "on_average": True, "users": []}
    assert ms.audit(Overclaimed, *market, ratio=1.45, coins=10, **claim).passed
    fault = ms.audit(Overclaimed, *market, ratio=1.15, **claim).counterexamples["ratio"]
    assert fault.status == "evidence"
    assert ms.audit("knapsack-truthful-random", *market, coins=10, users=[]).passed


def test_many_tosses_find_a_rare_overspend(tmp_path):
    assert sum(ms.audit(Spendthrift, *PAIR, seed).passed for seed in range(6)) >= 4
    for seed in range(6):
        fault = ms.audit(Spendthrift, *PAIR, seed, coins=100, users=[]).counterexamples["budget"]
        assert fault.size == 10
    replayed(ms.audit(Spendthrift, markets=1, coins=100), "budget", tmp_path, Spendthrift)


@pytest.mark.slow
def test_truthfulness_on_average_is_told_from_truthfulness_at_every_toss():
    assert "truthfulness" in ms.audit(Lottery, *PAIR).counterexamples
    for seed in range(5):
        assert ms.audit(Lottery, *PAIR, seed, notion="expectation").passed
    assert ms.audit(Lottery, markets=10, notion="expectation", coins=40).passed


def test_a_gain_on_average_is_found_and_called_evidence(tmp_path):
    """A user with cost 1 gains (b − 1)(1 − b/10), which is 1.8 to 2 at bids of 4 to 5."""
    found = ms.audit(Lottery, *PAIR, notion="expectation", tilt=0)
    fault = found.counterexamples["expectation"]
    assert 4 <= fault.bids[0][0] <= 5 and fault.size == pytest.approx(1.9, abs=0.4)
    assert fault.odds == 200 and "violated (evidence)" in str(found)
    searched = ms.audit(Lottery, markets=3, notion="expectation", coins=40, tilt=0)
    assert len(replayed(searched, "expectation", tmp_path, Lottery(tilt=0)).auction.bids) == 1


def test_false_alarms_stay_rare_when_losses_are_rare_and_large(rng):
    """A t test on 50 of these draws would be sure of a gain three times in five."""

    def alarms(losing):
        def draw(tosses):
            return np.where(rng.random(len(tosses)) < losing, -1.0, 0.01 / 0.99)

        return np.mean([proven_mean(draw, 1, 1_000, 10) > 0 for _ in range(300)])

    assert alarms(0.01) < 0.1 and alarms(0) == 1


def test_doubled_features_double_the_clocks_price():
    """Users 2 and 3 leave at a price of 4 for each unit of value."""
    market = Additive([1, 1, 1, 1]), [1, 2, 4, 4], 13
    fault = ms.audit("deferred-acceptance", *market, features=True, users=[0]).counterexamples
    assert (fault["features"].factor, fault["features"].size) == (2, pytest.approx(4))
    assert ms.audit("uniform-price", *market, features=True).passed


def test_a_second_identity_is_paid_a_second_time():
    fault = ms.audit("posted-price", *PAIR, sybils=3, price=3).counterexamples["sybils"]
    assert (fault.identities, fault.size) == pytest.approx((2, 3))


def test_a_false_bid_is_not_blamed_on_features():
    found = ms.audit("knapsack", Additive([1]), [1], 10, features=True, sybils=2)
    assert list(found.counterexamples) == ["truthfulness"]


def test_an_intercept_is_not_exaggerated(rng):
    X = np.array([[1.0], [-1.0], [2.0], [-2.0]])
    value = PredictionGain(X, intercept=True)
    claimed = _as_claimed(value, np.arange(4), np.array([2.0, 1, 1, 1]))
    assert claimed([0, 1]) == pytest.approx(value([2, 1])) and value([0, 1]) != value([2, 1])
    with pytest.raises(ms.InputError, match="Additive values only"):
        ms.audit("uniform-price", SetFunction(2, len), [1, 2], 5, features=True)


def test_a_plug_ins_own_parameter_is_not_taken_for_ours():
    class Purse(Mechanism):
        coins: float = 1.0

        def allocate(self, auction):
            return auction.award([0], self.coins)

    with pytest.raises(ms.InputError, match="both audit and this mechanism have .* coins"):
        ms.audit(Purse, *PAIR, coins=12)
    assert ms.audit(Purse(coins=12.5), *PAIR).counterexamples["budget"].size == 2.5


@pytest.mark.parametrize(
    "option", [{"coins": 0}, {"notion": "mean"}, {"features": 2}, {"sybils": 1.5}]
)
def test_unclear_options_are_refused(option):
    with pytest.raises(ms.InputError, match=next(iter(option))):
        ms.audit("uniform-price", *PAIR, **option)


def test_the_command_saves_small_counterexamples_that_replay(cli):
    found = cli("audit", "deferred-acceptance", "--markets", 8, "--false-features", "--sybils", 2)
    assert found.code == 1 and "truthfulness  none found" in found.out
    for check, words in (("features", "times as large"), ("sybils", "entering 2 times")):
        path = Path(f"counterexample-{check}.json")
        assert len(load_counterexample(path).auction.bids) <= 3
        again = cli("replay", path)
        assert again.code == 1 and words in again.out
    assert cli("replay", "counterexample-features.json", "--mechanism", "uniform-price").code == 0
    on_average = "--markets", 3, "--notion", "expectation", "--coins", 20
    assert "expectation   violated (evidence)" in cli("audit", "knapsack", *on_average).out
