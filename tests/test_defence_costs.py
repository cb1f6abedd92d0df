"""Checks and bonuses are counted as they happen, and stay within the budget and the terms."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from helpers import scenario, ten_people

import market_sim as ms
from market_sim.market import Report, User
from market_sim.market.rules.market import assemble
from market_sim.market.rules.world import DrawnWorld
from market_sim.mechanisms import Terms, create
from market_sim.study.expansion import expand
from market_sim.study.replay import replay_round

BONUS = {"bonus": 0.5, "bonus_range": [-4, 4]}


def respending(mechanism, budget, **defences):
    """The ten people, whose costs are 1 to 10."""
    return ten_people(
        mechanisms=[mechanism],
        experimenter={"budget": budget},
        defences={"respend": True} | defences,
    )


def market_of(study):
    spec = expand(study).points[0].spec()
    return assemble(spec, DrawnWorld(spec, 0))


def next_reports(market, cheats):
    """Everyone bids their cost, and the `cheats` add 1 to their feature."""
    features = market.world.population.public.features.copy()
    features[cheats] += 1
    return replace(market.open().honest_reports(), features=features)


class CheapCheat(User):
    def report(self):
        true = super().report()
        return Report(true.bid, true.features * (2 if self.cost < 3 else 1), true.answer)


@pytest.fixture(scope="module")
def two_caught():
    study = respending("uniform-price", 21.5, check_rate=1, check_cost=1)
    return ms.run(study | {"agents": {"user": CheapCheat}, "audit": {"users": "all"}})


def test_respending_by_hand(two_caught):
    """Catching the two cheapest costs 2. The next three share 19.5, less a check each."""
    columns = ["caught", "checks", "check_costs", "payments", "spent", "budget_used"]
    assert two_caught.rounds[columns].iloc[0].tolist() == [2, 5, 5, 16.5, 21.5, 1]
    assert two_caught.users.payment.tolist() == [0, 0, 5.5, 5.5, 5.5, 0, 0, 0, 0, 0]


def test_an_audit_and_a_replay_see_the_second_clearing(two_caught):
    users = two_caught.users
    assert users.truthful_utility[2:6].tolist() == [2.5, 1.5, 0.5, 0]
    assert not users.regret.any()
    played, _ = replay_round(two_caught, "p0-m0-r0", 1)
    cleared_again = played.mechanism.clear(played.auction)
    assert played.payments.tolist() == cleared_again.payments.tolist() == users.payment.tolist()


@pytest.mark.parametrize(("check_rate", "check_cost"), [(0.1, 2), (0.1, 7), (0.6, 0.3), (0.6, 5)])
def test_dear_checks_of_many_cheats_keep_to_the_budget(check_rate, check_cost):
    cheats = [
        {"kind": "truthful", "share": 0.45, "lies": lies}
        for lies in ({"exaggerate": 3}, {"identities": 2})
    ]
    study = scenario(
        rounds=15,
        mechanisms=["uniform-price", "knapsack"],
        strategies=[{"kind": "truthful", "share": 0.1}, *cheats],
        experimenter={"budget": 12},
        terms={"fee": 0.1},
        defences={"check_rate": check_rate, "check_cost": check_cost, "respend": True},
        recovery={"method": "none"},
        audit={"users": 0},
        benchmarks={"truthful": False, "public_costs": False},
    )
    rounds = ms.run(study).rounds
    assert rounds.caught.any() and (rounds.caught <= rounds.checks).all()
    assert rounds.check_costs.tolist() == (rounds.checks * check_cost).tolist()
    assert (rounds.payments + rounds.fees + rounds.check_costs).max() <= 12 + 1e-9


def test_no_more_are_caught_than_the_budget_can_check():
    """All three winners cheat, and the budget pays for two checks."""
    market = market_of(respending("knapsack", 50, check_rate=0.3, check_cost=20))
    rounds = [market.resolve(next_reports(market, list(range(10)))) for _ in range(200)]
    assert {played.settlement.caught.sum() for played in rounds} == {0, 1, 2}
    assert max(played.outlay.total for played in rounds) <= 50


def test_cheats_and_those_who_take_their_place_are_checked_at_the_stated_rate():
    """One seller wins: the cheat, or if the cheat is caught, the next in line."""
    market = market_of(respending("uniform-price", 2.5, check_rate=0.3, check_cost=0.1))
    rounds = [market.resolve(next_reports(market, [0])) for _ in range(1_500)]
    refilled = [played for played in rounds if played.settlement.caught[0]]
    assert len(refilled) / len(rounds) == pytest.approx(0.3, abs=0.04)
    assert all(played.payments[1] > 0 for played in refilled)
    honest_checks = [played.settlement.checks - 1 for played in refilled]
    assert np.mean(honest_checks) == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize("kind", ["uniform-price", "proportional-share"])
def test_no_false_bid_pays_an_honest_seller_when_catches_cost_money(kind):
    """A low bid can push user 3 out of the first clearing, which saves the cost of a catch."""
    market = market_of(respending(kind, 20, check_rate=0.7, check_cost=1))
    earned = 0.0
    for _ in range(4):
        reports = next_reports(market, [0, 3])
        before = deepcopy(market)
        truthful = market.resolve(reports).utilities
        for user in (1, 2, 4):
            earned += truthful[user]
            for bid in np.arange(0, 8, 0.5):
                bids = np.where(reports.owners == user, bid, reports.bids)
                lying = deepcopy(before).resolve(replace(reports, bids=bids))
                assert lying.utilities[user] <= truthful[user] + 1e-9
    assert earned > 5


def test_a_price_and_a_bonus_together_stay_within_max_payment():
    """The budget would pay everyone more, so each price is the 3.5 that leaves room for a bonus."""
    results = ms.run(
        ten_people(
            mechanisms=["uniform-price"],
            experimenter={"budget": 100, "noise_sd": 1},
            terms={"max_payment": 4},
            defences=BONUS,
        )
    )
    paid = results.users.payment[results.users.won]
    assert len(paid) == 3 and paid.between(3.6, 4).all()
    assert paid.sum() - results.rounds.bonuses[0] == pytest.approx(3 * 3.5)


def audit_with_a_bonus(**terms):
    value = ms.InformationGain([[1, 0], [0, 1], [1, 1]])
    rule = Terms(**terms).around(create("uniform-price"))
    return ms.audit(rule, value, [1, 2, 3], 100, sybils=2, defences=BONUS)


def test_an_audit_pays_a_second_identity_no_more_than_max_payment():
    """It earns a price of 3.5, and more than the three quarters of a bonus that silence earns."""
    assert 3.5 + 0.375 <= audit_with_a_bonus(max_payment=4).counterexamples["sybils"].size <= 4


@pytest.mark.parametrize("terms", [{"max_payment": 0.5}, {"min_payment": 3.6, "max_payment": 4}])
def test_a_bonus_that_cannot_fit_is_refused(terms):
    message = "a bonus of 0.5 do not fit within a max_payment"
    with pytest.raises(ms.InputError, match=message):
        expand(ten_people(terms=terms, defences=BONUS))
    with pytest.raises(ms.InputError, match=message):
        audit_with_a_bonus(**terms)


def test_the_mean_over_a_coin_counts_fees_and_checks():
    """A third of the time one seller gets 9. Otherwise two get 3 each. Every winner is checked."""
    study = ten_people(
        mechanisms=["knapsack-truthful-random"],
        experimenter={"budget": 12.5, "worth": 10},
        terms={"fee": 0.25},
        defences={"check_rate": 1, "check_cost": 1},
        replicates=8,
    )
    results = ms.run(study)
    assert set(results.rounds.surplus) == {10 - 9 * 1.25 - 1, 20 - 6 * 1.25 - 2}
    assert results.rounds.expected_surplus.tolist() == pytest.approx([6.25] * 8)
    spent = 7 * 1.25 + 5 / 3
    expected = {"surplus": 6.25, "payments": 7, "spent": spent, "budget_used": spent / 12.5}
    assert results.summary(list(expected))["mean"].tolist() == pytest.approx([*expected.values()])
