import numpy as np
import pytest
from helpers import scenario

import market_sim as ms
from market_sim.strategies import STRATEGIES, Feedback, Situation, Strategy


class OneWinner:
    """Many separate auctions of three sellers, in which the lowest bid wins."""

    def __init__(self, costs, bids, pay_as_bid):
        rivals = bids.reshape(-1, 3)
        self.to_beat = np.minimum(np.roll(rivals, 1, 1), np.roll(rivals, 2, 1)).ravel()
        self.costs, self.pay_as_bid = costs, pay_as_bid

    def utility(self, member, bid):
        price = bid if self.pay_as_bid else self.to_beat[member]
        return (price - self.costs[member]) * (bid < self.to_beat[member])


def train(entry, rounds, members, pay_as_bid):
    rng = np.random.default_rng(0)
    grid = {
        "factors": np.arange(0.9, 1.6, 0.05).tolist(),
        "cost_bands": [*np.arange(1.1, 1.95, 0.1)],
    }
    learner = STRATEGIES.create(entry | grid)
    learner.start(members, rng)
    for round in range(1, rounds + 1):
        situation = Situation(rng.uniform(1, 2, members), np.ones(members, bool), round, 9.0, rng)
        bids = learner.bids(situation)
        auction = OneWinner(situation.costs, bids, pay_as_bid)
        won = bids < auction.to_beat
        paid = won * (bids if pay_as_bid else auction.to_beat)
        learner.learn(Feedback(situation, bids, won, paid, auction))
    return learner


LEARNERS = [
    ({"kind": "hedge"}, 10_000, 6),
    ({"kind": "exp3", "rate": 0.03}, 60_000, 30),
    ({"kind": "q-learning", "rate": 0.02, "half_life": 15_000}, 60_000, 30),
]


@pytest.mark.parametrize(("entry", "rounds", "members"), LEARNERS)
def test_first_price_bids_approach_the_textbook_equilibrium(entry, rounds, members):
    """With three sellers and costs U(1, 2), it is c + (2 − c)/3.

    Dearer sellers almost never win, so their payoffs teach them little.
    """
    learner = train(entry, rounds, members, pay_as_bid=True)
    for cost in (1.11, 1.31, 1.51):
        learned = cost * learner.policy(np.full(members, cost)).mean()
        assert learned == pytest.approx(cost + (2 - cost) / 3, abs=0.08)


@pytest.mark.parametrize(("entry", "rounds", "members"), LEARNERS)
def test_second_price_bids_approach_the_truth(entry, rounds, members):
    learner = train(entry, rounds // 3, members, pay_as_bid=False)
    assert learner.policy(np.full(members, 1.3)).mean() == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("kind", [kind.kind for kind in STRATEGIES])
def test_no_strategy_beats_the_truth_under_a_truthful_mechanism(kind):
    people = {"users": 8, "features": 3, "nonzeros": 1, "groups": 2}
    changes = {"rounds": 5, "population": people, "turnover": {"late_share": 0.3}}
    users = ms.run(scenario(strategies=[kind], audit={"users": "all"}, **changes)).users
    assert (users.utility <= users.truthful_utility + 1e-9).all()
    assert users.won.any()


@pytest.mark.parametrize("kind", ["exp3", "q-learning", "imitation", "best-response"])
def test_adaptive_users_inflate_under_pay_as_bid_in_any_currency(kind):
    def markups(unit):
        changes = {
            "rounds": 12 if kind == "best-response" else 150,
            "population": {"users": 8, "features": 3, "nonzeros": 1, "groups": 2},
            "costs": {"distribution": "uniform", "loc": unit, "scale": unit},
            "experimenter": {"budget": 60 * unit},
            "recovery": {"method": "none"},
            "audit": {"users": 0},
        }
        return ms.run(
            scenario(strategies=[kind], mechanisms=["knapsack"], **changes)
        ).rounds.mean_markup

    plain = markups(1)
    assert plain.tail(5).mean() > 2
    assert markups(2.0**-20).to_numpy() == pytest.approx(plain.to_numpy())


def test_a_ring_shares_equally_and_gains_where_no_member_could():
    mix = [{"kind": "ring", "share": 0.6}, {"kind": "truthful", "share": 0.4}]
    changes = {"rounds": 30, "replicates": 4, "recovery": {"method": "none"}}
    results = ms.run(scenario(strategies=mix, mechanisms=["uniform-price"], **changes))
    ring = results.users.query("strategy == 'ring'").eval("earned = utility + transfer")
    by_round = ring.groupby(["replicate", "round"])
    assert by_round.earned.std().max() < 1e-12
    assert by_round.transfer.sum().abs().max() < 1e-12
    assert results.earnings(rounds=(11, 30)).set_index("strategy").gain["ring"] > 0
    assert results.rounds.truthfulness_violations.sum() == 0


def test_the_patient_seller_holds_out_until_the_set_round():
    results = ms.run(scenario(strategies=[{"kind": "patient", "until": 3, "factor": 2}]))
    assert results.rounds.mean_markup.tolist() == [2, 2, 1]


def test_a_strategy_sees_only_its_followers_own_outcomes():
    seen = []

    class Nosy(Strategy):
        def bids(self, situation):
            return situation.costs

        def learn(self, feedback):
            seen.append(feedback)

    ms.run(scenario(strategies=[{"kind": Nosy, "share": 0.2}, {"kind": "truthful", "share": 0.8}]))
    assert [(len(f.bids), len(f.situation.costs), f.hindsight) for f in seen] == [(6, 6, None)] * 3
