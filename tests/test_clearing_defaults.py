"""What the shortest `clear` command does."""

from decimal import Decimal
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import bidders, respondents
from pandas.testing import assert_frame_equal

import market_sim as ms
from market_sim.field.ids import lottery

SAMPLING = "--set", 'cost_law={distribution="uniform", scale=4}'


def test_it_is_spread_prices_standardised_and_in_cents(clear):
    spelt_out = clear(bidders(), "--standardize", "--cents", mechanism="spread-prices")
    assert clear(bidders()).out == spelt_out.out != clear(bidders(), "--no-cents").out


def test_payments_can_be_paid(clear):
    table = pd.DataFrame({"id": range(7), "cost": [1.1] * 6 + [9]})
    paid = clear(table, budget=10, mechanism="uniform-price").out.split()[1:]
    assert [Decimal(line.split(",")[2]) for line in paid] == [Decimal("1.66")] * 6


def test_bids_of_a_few_cents_need_a_choice(clear):
    table, rule = pd.DataFrame({"id": range(3), "cost": [0.004, 0.012, 0.03]}), "uniform-price"
    assert "--cents" in clear(table, budget=0.05, mechanism=rule).err
    for flag, payment in (("--cents", 0.02), ("--no-cents", 0.025)):
        winners = clear(table, flag, budget=0.05, mechanism=rule).winners
        assert winners.payment.tolist() == [payment] * 2


def test_payments_above_the_budget_are_refused(clear):
    Path("rule.py").write_text("def lavish(auction):\n    return auction.award([0, 1], 20)\n")
    result = clear(bidders(), mechanism="rule.py:lavish")
    assert result.code == 2 and "would pay 40 of a budget of 30" in result.err and not result.out


@pytest.mark.parametrize(
    ("mechanism", "options"),
    [("uniform-price", ()), ("recommended", ()), ("posted-price", ("--set", "price=5"))],
)
def test_the_order_of_rows_changes_nothing(mechanism, options, clear, rng):
    table = bidders().assign(cost=5, age=np.resize([30, 40, 50], 60))
    found = [
        clear(rows, *options, budget=100, mechanism=mechanism).winners
        for rows in (table, table.iloc[rng.permutation(60)])
    ]
    assert 9 <= len(found[0]) <= 20 and found[0].index.tolist() != found[1].index.tolist()
    assert_frame_equal(found[0].sort_index(), found[1].sort_index())


def test_ties_go_by_a_lottery_that_the_seed_moves_and_bids_do_not(clear):
    def winners(table, seed=0):
        found = clear(table, "--seed", seed, budget=250, mechanism="uniform-price").winners
        return set(found.index)

    table = pd.DataFrame({"id": range(200), "cost": 5})
    won = winners(table)
    assert len(won) == 50 and 80 < np.mean(list(won)) < 120
    assert len(won & winners(table, seed=1)) < 25
    table.loc[list(set(table.id) - won)[:40], "cost"] = 6
    assert winners(table) == won


def test_the_lottery_is_fair():
    firsts = [lottery(["1", "2", "10"], seed)[0] for seed in range(900)]
    assert np.bincount(firsts) == pytest.approx(300, abs=45)


@pytest.mark.parametrize("typed", ["NORTH", "north.", "nor th", "ｎｏｒｔｈ"])
def test_a_label_typed_differently_is_the_same_category(typed, clear):
    table, options = bidders(), ("--quota", "site=North:6")
    clean = clear(table, *options)
    table.loc[table.index[table.site == "north"][:5], "site"] = typed
    assert clear(table, *options).out == clean.out and clean.code == 0


@pytest.mark.parametrize(("typists", "earns_more"), [(1, False), (4, False), (5, True)])
def test_a_rare_label_earns_no_premium(typists, earns_more, clear):
    table = bidders().assign(site=["north"] * 40 + ["south"] * 20)
    table.loc[: typists - 1, "cost"] = 2.3
    clean = clear(table, mechanism="recommended")
    table.loc[: typists - 1, "site"] = "nroth"
    typed = clear(table, mechanism="recommended")
    assert (typed.out != clean.out) == earns_more
    paid = [result.winners.payment.reindex(table.id[:typists]).sum() for result in (clean, typed)]
    assert paid[0] == 0 and (paid[1] > 0) == earns_more


def test_the_model_does_not_mistake_rare_labels_for_the_commonest(field):
    table = respondents(60).assign(site=["east", "west"] + ["north"] * 38 + ["south"] * 20)
    table.loc[:1, "cost"] = 0
    study, winners = field(table, 60, batch_size=3, epsilon=np.inf)
    study.collect(winners)
    assert study.batches["site=(rare)"] @ study.batches["count"] == pytest.approx(2)


def test_a_quota_counts_only_its_own_code(clear):
    table = bidders().assign(site=["250.1"] * 30 + ["01"] * 15 + ["250.10"] * 15)
    table.loc[45:, "cost"] += 2
    options = "--categorical", "site", "--quota"
    winners = clear(table, *options, "site=250.10:4", budget=40).winners
    assert table.id[45:].isin(winners.index).sum() == 4
    assert "no bidder has '1'" in clear(table, *options, "site=1:4").err


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("weight", [f"{50 + n % 20} kg" for n in range(60)], "'50 kg' have a unit"),
        ("weight", [f"{50 + n}.5lb" for n in range(60)], "have a unit"),
        ("joined", ["2024-03-01", "2024-03-02"] * 30, "holds dates"),
        ("no", range(1, 61), "numbers the rows"),
        ("PanelID", range(500, 680, 3), "it is an id"),
        ("zip code", [10115, 20095, 80331] * 20, "look like codes"),
        ("dx", ["01", "02", "11"] * 20, "look like codes"),
    ],
)
def test_a_column_that_may_not_be_a_feature_is_asked_about(name, cells, reason, clear):
    table = bidders().assign(**{name: cells})
    refused = clear(table)
    assert refused.code == 2 and f"{name!r} may not be a feature" in refused.err
    assert reason in refused.err and '--features "age,female,site"' in refused.err
    assert clear(table, "--features", "age,female,site").out == clear(bidders()).out


def test_columns_that_are_plainly_not_features_are_left_out(clear):
    extra = {"Unnamed: 0": range(60), "email": [f"{n}a@b" * 9 for n in range(60)], "spare": ""}
    assert clear(bidders().assign(**extra)).out == clear(bidders()).out


@pytest.mark.filterwarnings("ignore:even if all answer")
@pytest.mark.parametrize(("known", "unknown"), ["ab", "ba"])
def test_later_batches_fill_in_what_the_earlier_ones_left_open(known, unknown, field):
    """The first batches differ in one feature alone, so the next should differ in the other."""
    a, b = np.tile([-1, -1, 1, 1], 10), np.tile([-1, 1], 20)
    table = pd.DataFrame({"id": range(40), "cost": 1, "a": 1.0 * a, "b": 1.0 * b, "y": range(40)})
    settings = {"features": ["a", "b"], "batch_size": 4, "mechanism": "uniform-price"}
    study, _ = field(table, 40, epsilon=np.inf, **settings)
    for _, four in table[:32].groupby([table.index[:32] // 8, known]):
        study.collect(four)
    study.collect(table)
    assert study.batches[unknown].abs().tolist() == [0] * 8 + [1, 1]


def test_a_sample_has_its_chances_and_recover_uses_them(clear, cli, rng):
    """With costs uniform on (0, 4), the chance of being bought falls as 1/√cost."""
    table = pd.DataFrame({"id": range(4000), "cost": rng.uniform(0.2, 4, 4000).round(2)})
    table["x"] = rng.normal(size=4000).round(3)
    options = *SAMPLING, "--study", "s", "--features", "x", "--epsilon", "inf"
    winners = clear(table, *options, budget=4500, mechanism="posted-price-random").winners
    sampled = winners[winners.chance < 1]
    assert np.ptp(sampled.chance * np.sqrt(sampled.bid)) < 1e-4 and len(sampled) > 500
    study = ms.FieldStudy("s")
    study.collect(table.assign(y=table.x + 10 * table.cost).loc[winners.index])
    weights = (
        (1 / winners.chance).groupby(study.members.astype({"id": int}).set_index("id").batch).mean()
    )
    assert study.batches.sampling_weight.tolist() == pytest.approx(weights.tolist(), rel=1e-5)
    study.batches.to_csv("batches.csv", index=False)
    truth = 10 * table.cost.mean()
    for source in ("s", "batches.csv"):
        model = pd.read_csv(StringIO(cli("recover", source).out), index_col="feature")
        assert model.index.tolist() == ["x", "(intercept)"]
        assert model.coefficient["(intercept)"] == pytest.approx(truth, abs=0.7)
    assert 10 * winners.bid.mean() < truth - 3


def test_a_sample_is_not_spread_over_waves(clear):
    sampling = *SAMPLING, "--mechanism", "posted-price-random"
    plain = "--mechanism", "uniform-price"
    for study, first, second in (("a", sampling, plain), ("b", plain, sampling)):
        assert clear(bidders(), "--study", study, "--features", "age", *first).code == 0
        result = clear(bidders(), "--study", study, *second, budget=31)
        assert result.code == 2 and "do not make an unbiased sample" in result.err


def test_an_audit_of_many_bidders_tries_a_sample_and_says_so(cli):
    bidders(100).to_csv("bids.csv", index=False)
    command = "audit", "uniform-price", "--bids", "bids.csv", "--budget", 30
    result = cli(*command)
    assert "60 of 100 users" in result.out and "auditing" in result.err
    assert "100 of 100 users" in cli(*command, "--users", 500).out
    assert "above the limit of 100,000" in cli(*command, "--coins", 10**9).err
