"""The best flat price in hindsight."""

import numpy as np
import pytest
from helpers import ten_people

import market_sim as ms
from market_sim.report.findings import findings
from market_sim.value import Additive, PredictionGain


@pytest.mark.parametrize("seed", range(12))
def test_no_posted_price_buys_more(seed):
    rng = np.random.default_rng(seed)
    X, costs = rng.normal(size=(40, 3)), rng.lognormal(0, 0.7, 40).round(seed % 3)
    value = (ms.InformationGain(X), PredictionGain(X), Additive(np.exp(2 * X[:, 0])))[seed // 4]
    found = ms.clear("best-fixed-price", value, costs, 9, seed)
    prices = np.r_[costs, np.linspace(0, 9, 50)]
    posted = [ms.clear("posted-price", value, costs, 9, seed, price=p).value for p in prices]
    assert found.value == pytest.approx(max(posted))
    assert len(set(found.payments[found.winners])) == 1 and found.payments.sum() <= 9 + 1e-9


def test_it_pays_the_last_taker_s_bid_and_so_is_not_truthful():
    market = Additive([1, 1, 1, 1]), [1, 2, 3, 9], 10
    assert ms.clear("best-fixed-price", *market).payments.tolist() == [3, 3, 3, 0]
    assert "truthfulness" in ms.audit("best-fixed-price", *market).counterexamples


def test_a_study_says_that_it_is_a_benchmark_and_may_leave_it_unaudited():
    entries = ["knapsack", {"kind": "best-fixed-price", "audit": {"users": 0}}]
    results = ms.run(ten_people(mechanisms=entries, audit={"users": 4}))
    assert results.rounds.audited.tolist() == [4, 0]
    assert "Under best-fixed-price, the price is chosen after" in " ".join(findings(results))
