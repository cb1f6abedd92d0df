"""A fee, and a least and a most payment, around any mechanism."""

import json
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from helpers import bidders, ten_people

import market_sim as ms
from market_sim import report
from market_sim.mechanisms import Promises, Terms, create
from market_sim.value import Additive


def under(terms, kind="uniform-price", **parameters):
    return Terms(**terms).around(create(kind, **parameters))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({}, [4, 4, 4, 0]),
        ({"fee": 0.5}, [3, 3, 0, 0]),
        ({"max_payment": 3.5}, [3.5, 3.5, 3.5, 0]),
        ({"max_payment": 2.5}, [2.5, 2.5, 0, 0]),
    ],
)
def test_payments_by_hand(terms, expected):
    outcome = ms.clear(under(terms), Additive([1] * 4), [1, 2, 3, 9], 12)
    assert outcome.payments.tolist() == expected


def test_bids_below_the_least_payment_tie_and_go_by_lottery():
    rule, bids = under({"min_payment": 2}, "knapsack"), [0, 0.5, 1, 1.5]
    outcomes = [ms.clear(rule, Additive([1] * 4), bids, 4, seed) for seed in range(400)]
    assert all(sorted(outcome.payments) == [0, 0, 2, 2] for outcome in outcomes)
    wins = Counter(user for outcome in outcomes for user in outcome.winners)
    assert all(165 < wins[user] < 235 for user in range(4))


def test_chances_follow_their_owners_through_the_lottery():
    law, bids = {"distribution": "uniform"}, np.linspace(0.2, 0.9, 8)
    rules = (under(t, "posted-price-random", cost_law=law) for t in ({}, {"min_payment": 0.1}))
    chances = [ms.clear(rule, Additive([1] * 8), bids, 2).chances for rule in rules]
    assert chances[1] == pytest.approx(chances[0]) and np.ptp(chances[0]) > 0.05


def test_fees_in_cents_add_up_to_the_fee_on_the_total(rng):
    for fee in ("0.1", "0.33", "0.428", "1"):
        cents = rng.integers(0, 5_000, 300)
        fees = np.rint(100 * Terms(fee=float(fee)).fees_in_cents(cents / 100))
        assert fees.sum() == -(-int(cents.sum()) * Fraction(fee) // 1)
        assert np.abs(fees - cents * float(fee)).max() < 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("mechanism", ["recommended", "uniform-price", "knapsack"])
def test_a_study_s_payments_and_fees_keep_to_the_budget_in_cents(mechanism, field, rng):
    for budget in rng.uniform(30, 90, 3).round(2):
        terms = {"fee": 1 / 3, "min_payment": 1.205, "max_payment": 1.507}
        winners = field(budget=budget, mechanism=mechanism, **terms)[0].winners
        cents = 100 * winners[["payment", "fee"]].to_numpy()
        assert cents == pytest.approx(cents.round()) and winners.payment.between(1.21, 1.5).all()
        assert 0.5 * budget < cents.round().sum() / 100 <= budget
        assert (winners.bid <= winners.payment).all()


def test_a_scenario_logs_the_fee_as_spent():
    """With a quarter on top, 7.5 pays the three who ask 1, 2 and 3."""
    results = ms.run(ten_people(experimenter={"budget": 8}, terms={"fee": 0.25}))
    row = results.rounds.iloc[0]
    assert (row.payments, row.fees, row.spent, row.budget_used) == (6, 1.5, 7.5, 7.5 / 8)
    bars = {bar.get_gid(): bar.get_width() for [bar] in report.budget_split(results).containers}
    assert (bars["fees"], bars["unspent"]) == (1.5, 0.5)


def spendthrift(auction):
    return auction.award([0], 1.1 * auction.budget)


class Spendthrift(ms.mechanisms.Mechanism):
    def allocate(self, auction):
        return spendthrift(auction)

    def promises(self):
        return Promises()


def test_an_overrun_counts_the_fee():
    """It pays 8.8 of the 8 that a fee of a quarter leaves, and so 11 of 10."""
    study = ten_people(experimenter={"budget": 10}, terms={"fee": 0.25}, mechanisms=[spendthrift])
    assert ms.run(study).rounds.budget_overrun[0] == pytest.approx(1)
    found = ms.audit(under({"fee": 0.25}, Spendthrift), Additive([1]), [1], 10)
    assert found.counterexamples["budget"].size == pytest.approx(1)


def test_the_commands_take_terms_and_a_counterexample_keeps_them(cli, clear):
    terms = "--fee", 0.5, "--min-payment", 1.5, "--max-payment", 2
    result = clear(bidders(), *terms, mechanism="knapsack")
    assert result.winners.payment.min() == 1.5 and result.winners.payment.sum() <= 20
    assert f"with fees of {np.ceil(50 * result.winners.payment.sum() - 1e-9) / 100:g}" in result.err
    assert (
        cli("audit", "recommended", "--bids", "bids.csv", "--budget", 30, "--users", 3, *terms).code
        == 0
    )
    found = cli("audit", "knapsack", "--markets", 5, "--sizes", 4, *terms)
    path = found.out.partition("market-sim replay ")[2].split()[0]
    assert json.loads(Path(path).read_text())["terms"]["fee"] == 0.5
    assert found.code == cli("replay", path).code == 1


def test_explanations_name_the_terms(clear):
    table = bidders().assign(cost=lambda rows: rows.cost.where(rows.index > 1, [0.1, 9] * 30))
    terms = "--min-payment", 1.2, "--max-payment", 2
    assert "counts as the least payment, 1.20" in clear(table, *terms, "--explain", "p0").out
    assert "above the greatest payment, 2.00" in clear(table, *terms, "--explain", "p1").out


@pytest.mark.parametrize(
    ("terms", "message"),
    [({"fee": 33}, "for 33%, write 0.33"), ({"min_payment": 3, "max_payment": 2}, "is above max")],
)
def test_senseless_terms_are_refused(terms, message):
    with pytest.raises(ms.InputError, match=message):
        ms.run(ten_people(terms=terms))
