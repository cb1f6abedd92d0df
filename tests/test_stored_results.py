"""Results and scenarios that a release stored open whole. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import market_sim as ms
from market_sim.market.observation.columns import USERS
from market_sim.market.observation.declaration import ROUNDS
from market_sim.study import sweep
from market_sim.study.expansion import expand
from market_sim.study.scenario import Scenario

pytestmark = pytest.mark.usefixtures("blank_pictures")

DATA = Path(__file__).parent / "data"
OLDEST = DATA / "results-format-1"
STORED = [OLDEST, DATA / "results-format-1-more-columns", DATA / "results-format-1-welfare"]
SCENARIOS = json.loads((DATA / "stored-scenarios.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_stored_results_open_whole_and_with_every_column(folder):
    results = ms.load(folder)
    for table in ("rounds", "users", "totals", "coefficients"):
        expected = pd.read_csv(folder / f"{table}.csv")
        found = getattr(results, table)[expected.columns].replace("", None)  # as CSV reads it
        assert_frame_equal(found.astype(expected.dtypes), expected)
    assert set(ROUNDS) <= set(results.rounds) and set(USERS) <= set(results.users)
    assert len(expand(results.scenario).runs) == 2


def test_what_was_not_logged_is_not_measured_and_defences_are_zero():
    results = ms.load(OLDEST, columns=["value", "violation_rate", "sybils", "checks", "fine"])
    assert results.rounds[["violation_rate", "sybils"]].isna().all(axis=None)
    assert (results.rounds.checks == 0).all() and (results.users.fine == 0).all()
    means = results.summary().set_index("metric")["mean"]
    stored = pd.read_csv(OLDEST / "rounds.csv").groupby(results.keys, sort=False).value.mean()
    assert means["value"].tolist() == pytest.approx(stored.tolist())
    assert means["violation_rate"].isna().all()


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_stored_results_can_be_reported_and_exported(folder, cli):
    shutil.copytree(folder, "old")
    assert cli("report", "old").code == 0
    assert "bought the most value" in Path("old/report.html").read_text(encoding="utf-8")
    assert "truthfulness violations" in cli("export", "old", "--format", "latex").out


@pytest.mark.parametrize("name", SCENARIOS)
def test_stored_scenarios_are_still_valid(name):
    table, _ = sweep.first_point(SCENARIOS[name], {})
    assert len(Scenario.parse(table).mechanisms) == len(table["mechanisms"])
