"""No axis or override undoes another, and a key that does nothing is pointed out."""

import warnings

import pytest
from helpers import scenario, ten_people

import market_sim as ms
from market_sim.report.findings import findings
from market_sim.study.expansion import expand

LAWS = [{"distribution": "expon"}, {"distribution": "uniform"}]
PRICED = [{"kind": "posted-price", "price": 1.0}]


@pytest.mark.parametrize("order", [1, -1])
def test_a_key_is_swept_within_a_swept_table_in_either_order(order):
    sweep = dict([("costs.scale", [1.0, 5.0]), ("costs", LAWS)][::order])
    points = expand(scenario(sweep=sweep)).points
    laws = {
        (p.swept["costs"], p.swept["costs.scale"], p.scenario.costs.law.frozen().mean())
        for p in points
    }
    assert laws == {("expon", 1, 1), ("expon", 5, 5), ("uniform", 1, 0.5), ("uniform", 5, 2.5)}


@pytest.mark.parametrize(
    ("sweep", "overrides", "message"),
    [
        ({"costs.scale": [1], "costs": [LAWS[0] | {"scale": 2}]}, {}, "undo part of costs"),
        ({"mechanisms.0": ["knapsack"], "mechanisms.0.kind": ["uniform-price"]}, {}, "undo part"),
        ({"mechanisms.0.price": [1], "mechanisms.posted-price.price": [2]}, {}, "the same key"),
        ({"mechanisms.posted-price.price": [1]}, {"mechanisms.0.price": 5}, "is swept"),
        ({"mechanisms.0": PRICED}, {"mechanisms.posted-price.price": 5}, "is swept"),
        ({}, {"experimenter.noise_sd": 2, "experimenter": {"budget": 1}}, "set experimenter first"),
        ({}, {"mechanisms.0.price": 2, "mechanisms.posted-price.price": 3}, "keep one"),
        ({}, {"sweep.rounds": [1], "sweep": {}}, "set sweep first"),
        (
            {"paired": [{"seed": [1]}, {"rounds": [1]}]},
            {"sweep.paired.name": ["a"]},
            "paired.0.name",
        ),
    ],
)
def test_settings_that_would_undo_each_other_are_refused(sweep, overrides, message):
    with pytest.raises(ms.InputError, match=message):
        expand(scenario(mechanisms=PRICED, sweep=sweep), overrides)


@pytest.mark.parametrize(
    ("sweep", "key"),
    [
        ({}, "sweep.paired.rounds"),
        ({"paired": {"rounds": [1, 2], "seed": [1, 2]}}, "sweep.paired.rounds"),
        ({"paired": [{"seed": [1]}, {"rounds": [1, 2]}]}, "sweep.paired.rounds"),
        ({"paired": [{"name": ["a"]}, {"seed": [1, 2]}]}, "sweep.paired.1.rounds"),
        ({"rounds": [1]}, "sweep.rounds"),
    ],
)
def test_an_override_sets_a_swept_list(sweep, key):
    points = expand(scenario(sweep=sweep), {key: [7, 8]}).points
    assert [point.scenario.rounds for point in points] == [7, 8]


def test_an_override_replaces_a_list_that_the_file_wrote_without_quotes():
    given = scenario(sweep={"experimenter": {"budget": [1, 2]}})
    assert [p.swept for p in expand(given, {"sweep.experimenter.budget": [3]}).points] == [
        {"experimenter.budget": 3}
    ]


def notices(attempt):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        attempt()
    return [str(warning.message) for warning in caught if "sweeping" in str(warning.message)]


OWN = [{"kind": "knapsack", "recovery": {"method": "l1"}}, "uniform-price"]


@pytest.mark.parametrize(
    ("changes", "before_running", "message"),
    [
        ({"sweep": {"aggregation.bin_width": [1, 2]}}, True, "is read only if"),
        (
            {"sweep": {"recovery.method": ["l1", "ridge"]}, "mechanisms": OWN},
            True,
            "for knapsack: the entry",
        ),
        (
            {"sweep": {"recovery.xi": [1, 2]}, "recovery": {"method": "none"}},
            False,
            "changed no number",
        ),
        (
            {"sweep": {"strategies.0.until": [5, 6]}, "strategies": ["patient"]},
            False,
            "changed no number",
        ),
    ],
)
def test_a_swept_key_that_does_nothing_gets_one_notice(changes, before_running, message):
    (notice,) = notices(lambda: ms.run(scenario(**changes)))
    assert message in notice
    assert len(notices(lambda: expand(scenario(**changes)))) == before_running


def test_live_keys_get_no_notice_and_dead_ones_reach_the_report():
    sweep = {"mechanisms.0.price": [1, 2], "log.users_every": [0, 1]}
    assert not notices(lambda: ms.run(ten_people(mechanisms=[*PRICED, "knapsack"], sweep=sweep)))
    with pytest.warns(UserWarning, match="changed no number"):
        results = ms.run(ten_people(sweep={"recovery.xi": [1, 2]}))
    assert findings(results)[-1].startswith("Sweeping recovery.xi changed no number for knapsack")


@pytest.mark.parametrize(
    "overrides",
    [
        {"experimenter.prior_cov": True},
        {"experimenter.prior_cov": [1, 1, True, 1]},
        {"strategies": [{"kind": "exp3", "factors": [1, True]}]},
        {"value": {"kind": "hypotheses", "classifiers": True}},
    ],
)
def test_true_is_not_a_number(overrides):
    with pytest.raises(ms.InputError, match="must be a number, not true"):
        expand(scenario(), overrides)
