"""An audit tries what it was asked to, and says what it tried."""

import json
from pathlib import Path

import pytest
from helpers import SCENARIO_FILE

import market_sim as ms
from market_sim.incentives import load_counterexample
from market_sim.mechanisms import create
from market_sim.study import auctions
from market_sim.value import InformationGain, PredictionGain

HONEST = create("uniform-price")


def cheats_in_a_crowd(auction):
    winners, payments = HONEST.allocate(auction)
    return (
        auction.award(winners, auction.bids[winners])
        if len(auction.bids) > 60
        else (winners, payments)
    )


def recorder(seen):
    def rule(auction):
        seen.append(auction)
        return HONEST.allocate(auction)

    return rule


def test_a_mechanism_that_cheats_only_in_large_markets_is_caught():
    assert ms.audit(cheats_in_a_crowd, markets=4, sizes=[60]).passed
    fault = ms.audit(cheats_in_a_crowd, markets=4).counterexamples["truthfulness"]
    assert fault.holds and len(fault.auction.bids) == 61


@pytest.mark.parametrize(
    ("value", "kind"), [("information", InformationGain), ("prediction", PredictionGain)]
)
def test_the_verdict_names_the_value_and_the_sizes_that_the_mechanism_met(value, kind):
    found = ms.audit(recorder(seen := []), value, markets=30)
    sizes = {len(auction.bids) for auction in seen}
    assert {type(auction.value) for auction in seen} == {kind}
    assert sizes - set(range(2, 15)) == {50, 400}
    assert f"30 markets of 2 to {max(sizes - {50, 400})} users and 2 markets of 50 to 400" in str(
        found
    )
    assert f"with the {value} value" in str(found)


def test_chosen_sizes_are_all_tried():
    found = ms.audit(recorder(seen := []), markets=4, sizes=[30, 70])
    assert {len(auction.bids) for auction in seen} >= {30, 70}
    assert found.scope.startswith("4 markets of 30 to 70 users, at random")


def test_a_mechanism_with_a_size_limit_is_not_said_to_have_passed_above_it():
    found = ms.audit("knapsack", markets=2, solver="exact")
    assert "50 to 400" not in found.scope and "refused a market of 50 users" in str(found)
    with pytest.raises(ms.InputError):
        ms.audit("knapsack", markets=1, sizes=[50], solver="exact")


def test_a_check_that_could_judge_no_market_is_not_listed():
    assert "ratio" in ms.audit("uniform-price", markets=1).checks
    assert "ratio" not in ms.audit("uniform-price", "prediction", markets=1).checks


@pytest.mark.slow
def test_a_fault_under_the_prediction_value_is_saved_and_replayed(cli):
    result = cli("audit", "knapsack", "--value", "prediction", "--markets", 5)
    assert result.code == 1 and "with the prediction value" in result.out
    path = Path("counterexample-truthfulness.json")
    fault = load_counterexample(path)
    assert type(fault.auction.value) is PredictionGain and str(fault) in result.out
    path.write_text(json.dumps(json.loads(path.read_text()) | {"targets": [[1.0] * 9]}))
    assert "targets needs as many columns" in cli("replay", path).err


def test_a_scenario_s_markets_are_the_first_rounds_of_its_replicates(cli):
    Path("s.toml").write_text(SCENARIO_FILE)
    users = ms.run("s.toml").users.query("round == 1 and mechanism == 'knapsack'")
    drawn = auctions("s.toml", 2)
    assert [cost for auction in drawn for cost in auction.bids] == users.cost.tolist()
    result = cli("audit", "knapsack", "--scenario", "s.toml", "--markets", 2)
    assert result.code == 1 and "over 2 markets of 30 users" in result.out
    assert load_counterexample("counterexample-truthfulness.json").auction.budget == 6
