"""A study that was stopped says what it lacks, and ranks only what can be compared."""

import shutil

import pytest
from helpers import ten_people
from matplotlib.figure import Figure

import market_sim as ms
from market_sim import report
from market_sim.report.findings import findings
from market_sim.report.page import render
from market_sim.study.expansion import expand

pytestmark = pytest.mark.usefixtures("blank_pictures")

KINDS = ["uniform-price", {"kind": "posted-price", "price": 1}, "knapsack"]


def without(folder, pattern, **changes):
    ms.run(ten_people(mechanisms=KINDS, replicates=3, **changes), folder)
    for run in folder.glob(f"runs/{pattern}"):
        shutil.rmtree(run)
    with pytest.warns(UserWarning, match="runs failed or"):
        return ms.load(folder)


def test_runs_go_replicate_by_replicate():
    study = ten_people(mechanisms=KINDS, replicates=2, sweep={"experimenter.budget": [3, 7]})
    assert [run.replicate for run in expand(study).runs] == [0] * 6 + [1] * 6


@pytest.mark.slow
def test_a_mechanism_with_no_run_is_named_and_not_ranked(tmp_path):
    results = without(tmp_path, "*-m2-*")
    lacking, leader, *_ = findings(results)
    assert lacking.startswith("3 of 9 runs failed or are unfinished: 3 of knapsack.")
    assert leader.startswith("Leaving out knapsack, uniform-price bought the most value")
    assert "no finished run of knapsack" in report.overview(results, Figure()).get_suptitle()
    assert "Finished runs: 6 of 9" in render(results)


def test_sentences_and_figures_count_the_replicates_that_they_use(tmp_path):
    results = without(tmp_path, "*-m[12]-r2")
    assert "most value per round, in 2 of the 3 replicates: 3.00" in findings(results)[1]
    assert "over 2 replicates" in report.overview(results, Figure()).get_suptitle()


def test_a_swept_point_with_no_run_is_named(tmp_path):
    results = without(tmp_path, "p1-*", sweep={"experimenter.budget": [7, 21]})
    assert "no finished run at (experimenter.budget = 21)" in findings(results)[0]
    assert "at 1 of the 2 swept points: 3.00" in findings(results)[1]


def test_a_replicate_that_lacks_a_point_does_not_tilt_the_mean(tmp_path):
    """The knapsack buys 3 people at one point and 6 at the other."""
    results = without(tmp_path, "p1-*-r2", sweep={"experimenter.budget": [7, 21]})
    assert "averaged over the sweep, in 2 of the 3 replicates: 4.50" in findings(results)[1]
