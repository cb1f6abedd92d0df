"""The potential maximiser, against brute force."""

import numpy as np
import pytest
from helpers import subsets

import market_sim as ms


def test_it_buys_the_largest_potential_and_pays_the_papers_prices(rng):
    for _ in range(25):
        value = ms.InformationGain(rng.standard_normal((7, 4)) * 10 ** rng.uniform(-1, 1, (7, 1)))
        bids = rng.random(7) * rng.choice([0.3, 1, 2])
        potential = {s: value(s) * np.prod(1 - bids[list(s)] / 2) for s in subsets(7)}
        best = max(potential, key=potential.get)
        outcome = ms.clear("potential", value, bids, 2)
        assert tuple(outcome.winners) == best
        for user in best:
            without = max(worth for s, worth in potential.items() if user not in s)
            within = potential[best] / (1 - bids[user] / 2)
            assert outcome.payments[user] == pytest.approx(2 * (1 - without / within))


def test_the_random_form_buys_the_best_single_user_one_time_in_three():
    value, bids = ms.InformationGain(np.diag([1.0, 2, 1, 1])), [0.05] * 4
    sets = [ms.clear("potential-random", value, bids, 1, seed).winners for seed in range(600)]
    assert {tuple(winners) for winners in sets} == {(1,), (0, 1, 2, 3)}
    assert np.mean([len(winners) == 1 for winners in sets]) == pytest.approx(1 / 3, abs=0.05)


def test_a_large_market_is_refused_at_once():
    with pytest.raises(ms.InputError, match="limited to 25 users and there are 26"):
        ms.clear("potential", ms.InformationGain(np.eye(26)), np.ones(26), 5)
