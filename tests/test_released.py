"""The two promises: released programs keep working, and stored results open whole."""

import json
from pathlib import Path

import pandas as pd
import pytest
import released
from pandas.testing import assert_frame_equal

import market_sim as ms
from market_sim.study.plan import plan

DATA = Path(__file__).parent / "data"


def recorded(name):
    return json.loads((released.FOLDER / f"{name}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("folder", "summary_rows", "first_point_runs"),
    [("results-format-1", 20, 2), ("results-format-1-more-columns", 12, 2)],
)
def test_stored_results_open_whole(folder, summary_rows, first_point_runs):
    """Never regenerate these folders: they stand for the results that users already have."""
    results = ms.load(DATA / folder)
    for table in ("rounds", "users", "totals", "coefficients"):
        expected = pd.read_csv(DATA / folder / f"{table}.csv")
        found = getattr(results, table)[expected.columns].replace("", None)  # as CSV reads it
        assert_frame_equal(found.astype(expected.dtypes), expected)
    assert len(results.summary()) == summary_rows
    assert len(plan(results.scenario).runs) == first_point_runs


@pytest.mark.parametrize("name", released.STUDIES)
def test_released_scenarios_still_run(name):
    results = released.small_study(name)
    assert len(results.rounds) and not results.missing


def test_released_names_take_their_released_parameters():
    def named(parameters):
        return [(name, kind) for name, kind, _ in parameters]

    today = released.names()
    for name, before in recorded("names").items():
        now, before = named(today[name]), named(before)
        positional = [p for p in before if p[1].startswith("POSITIONAL")]
        assert now[: len(positional)] == positional, name
        assert set(before) <= set(now), name


@pytest.mark.parametrize("listing", [released.flags, released.keys], ids=lambda f: f.__name__)
def test_released_flags_and_keys_are_still_there(listing):
    assert recorded(listing.__name__).keys() <= listing().keys()
