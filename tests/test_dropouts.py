"""A winner who never answers is not paid, and gives no data."""

import numpy as np
import pytest

import market_sim as ms
from market_sim.study import build_model

MARKET = {
    "population": {"users": 600, "features": 3},
    "costs": {"distribution": "uniform", "loc": 0.5, "scale": 0.4},
    "experimenter": {"budget": 500},
    "mechanisms": [{"kind": "posted-price", "price": 1.0}],
    "aggregation": {"batches": "designed", "min_group_size": 5},
    "terms": {"fee": 0.25},
    "turnover": {"response_rate": 0.75},
    "audit": {"users": 0},
    "rounds": 1,
}


def test_only_those_who_answer_are_paid_and_bear_a_cost():
    results = ms.run(MARKET)
    row, users = results.rounds.iloc[0], results.users
    assert row.winners == 400 and row.dropouts == pytest.approx(100, abs=25)
    answered = users[users.won]
    assert len(answered) == 400 - row.dropouts == row.payments == 4 * row.fees
    assert row.true_cost == pytest.approx(answered.cost.sum())
    assert users.utility.to_numpy() == pytest.approx(np.where(users.won, 1 - users.cost, 0))


def test_the_value_and_the_batches_are_those_of_the_answers():
    model = build_model(MARKET)
    model.step()
    known, results = model.experimenter.knowledge, ms.run(MARKET)
    answered = np.flatnonzero(results.users.won)
    assert sorted(known.released.members) == answered.tolist() and known.released.sizes.min() == 5
    row = results.rounds.iloc[0]
    value = known.information(known.public.features)(answered)
    assert [row.value, row.believed_value] == pytest.approx([value, value])


def test_the_benchmark_and_the_honest_run_lose_the_same_people():
    market = MARKET | {"mechanisms": ["knapsack"], "terms": {}, "experimenter": {"budget": 20}}
    row = ms.run(market).rounds.iloc[0]
    assert row.dropouts > 0 and row.efficiency == pytest.approx(1) and row.value_lost == 0


def test_a_silent_winner_is_not_invited_again_until_the_market_starts_afresh():
    rounds = ms.run(MARKET | {"market": "cumulative", "rounds": 2}).rounds
    assert rounds.sellers.tolist() == [600, 200]
    rounds = ms.run(MARKET | {"market": "repeated", "rounds": 3}).rounds
    assert rounds.sellers.tolist() == [600] * 3 and rounds.dropouts.nunique() > 1


def test_no_bid_would_have_paid_someone_who_does_not_answer():
    market = MARKET | {"mechanisms": ["knapsack"], "audit": {"users": "all"}, "terms": {}}
    market |= {"population": {"users": 20, "features": 3}, "turnover": {"response_rate": 0.5}}
    users = ms.run(market).users  # the budget buys everyone, at any bid
    assert 3 < users.won.sum() < 17 and ((users.regret > 0) == users.won).all()


def test_a_game_is_not_solved_as_if_everyone_answered():
    with pytest.raises(ms.InputError, match="cannot honour turnover.response_rate"):
        ms.equilibrium(MARKET)
