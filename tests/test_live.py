"""The market behind the dashboard."""

from dataclasses import replace

import pandas as pd
import pytest
from helpers import scenario, ten_people

from market_sim.core.parsing import bundled_scenarios, read_scenario
from market_sim.report.live import Controls, LiveMarket, mechanisms, run_of
from market_sim.study.expansion import Run, expand
from market_sim.study.recording import record

NEED_NO_FILE = [
    n
    for n, p in bundled_scenarios().items()
    if "path" not in read_scenario(p).get("population", {})
]


@pytest.mark.slow
@pytest.mark.parametrize("name", NEED_NO_FILE)
def test_untouched_controls_give_the_numbers_of_a_run(name, tmp_path):
    point = expand(name).points[-1]
    rules = point.scenario.model_copy(update={"rounds": min(2, point.scenario.rounds)})
    point = replace(point, scenario=rules)
    record(Run("", point, 0, 0), tmp_path)
    model = run_of(point, Controls.of(rules)).model()
    while model.running:
        model.step()
    logged = pd.read_parquet(tmp_path / "rounds.parquet").iloc[-1]
    for column in ("value", "payments", "misreports", "winners"):
        assert model.observer.row[column] == logged[column]
    assert logged["value"] > 0


def test_every_built_in_can_be_chosen_and_a_refusal_is_shown():
    point = expand(scenario(mechanisms=["uniform-price"])).points[0]
    offered = mechanisms(point.scenario)
    assert {"knapsack", "posted-price-bayesian"} <= set(offered)
    for label in offered.keys() - {"potential", "potential-random", "proportional-share-exact"}:
        run_of(point, Controls(label, 6, 20)).model().step()
    assert "cannot go on" in LiveMarket(point, Controls("potential", 6, 0)).advance(1).status


def test_the_share_of_liars_scales_the_scenarios_own():
    mix = [
        {"kind": "truthful", "share": 0.5, "lies": {"slant": 1}},
        {"kind": "markup", "share": 0.5},
    ]
    point = expand(scenario(strategies=mix)).points[0]
    assert Controls.of(point.scenario) == ("proportional-share", 6, 100)
    market = LiveMarket(point, Controls("proportional-share", 3, 40))
    view = market.advance(99)
    assert (view.round, view.is_over, len(view.charts)) == (3, True, 4)
    assert [market.model.observer.row[c] for c in ("misreports", "false_answers", "budget")] == [
        6,
        6,
        3,
    ]


def test_the_status_shows_other_lies_checks_and_fines():
    liars = [{"kind": "truthful", "lies": {"exaggerate": 2}}]
    point = expand(ten_people(strategies=liars, defences={"check_rate": 1, "fine": 5})).points[0]
    view = LiveMarket(point, Controls.of(point.scenario)).advance(1)
    assert "8 false feature reports; 3 checks caught 3 lies" in view.status
    assert "15.00 in fines" in view.status and "false bid" not in view.status
    titles = " ".join(title for title, _ in view.charts)
    assert "false feature reports" in titles and "caught" in titles


def test_another_point_keeps_the_controls_that_the_sweep_does_not_set():
    old, new = expand(scenario(sweep={"experimenter.budget": [6, 9]})).points
    assert Controls("knapsack", 3, 40).carried(old.scenario, new.scenario) == ("knapsack", 9, 40)
