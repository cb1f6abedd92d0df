"""An audit that finds nothing leaves a limit, and what is zero but for rounding is zero."""

import numpy as np
import pandas as pd
import pytest
from helpers import ten_people
from matplotlib.figure import Figure
from scipy import stats

import market_sim as ms
from market_sim import report
from market_sim.core.numeric import difference
from market_sim.report import console
from market_sim.report.findings import findings
from market_sim.report.page import render
from market_sim.study.scoring import audit_limits, widened
from market_sim.study.summary import rounded_up

pytestmark = pytest.mark.usefixtures("blank_pictures")

LIMIT = stats.binomtest(0, 24).proportion_ci().high  # 0.1425


def audited(**changes):
    """Twenty-four audits of a truthful mechanism."""
    study = {"rounds": 2, "replicates": 3, "audit": {"users": 4, "sample": "uniform"}}
    return ms.run(ten_people(**{"mechanisms": ["uniform-price"]} | study | changes))


def test_a_count_of_zero_has_the_exact_binomial_limit():
    table = audited().summary(["violation_rate", "truthfulness_violations"])
    assert table[["mean", "low"]].eq(0).all(axis=None)
    assert table.high.tolist() == pytest.approx([LIMIT, 4 * LIMIT])


def test_the_limit_is_in_the_console_the_report_and_latex():
    results = audited()
    assert "0 (at most 0.15)" in console.comparison(results)[0].to_string()
    assert "0 of 4 (at most 0.57)" in results.to_latex("truthfulness_violations")
    assert "0 (at\xa0most\xa00.15)" in render(results)
    assert "up to 15% of sellers still might" in " ".join(findings(results))
    assert [rounded_up(x) for x in (0.1401, 0.00091, 14.2)] == ["0.15", "0.00091", "15"]


def test_figures_draw_the_limit():
    results = audited(sweep={"experimenter.budget": [7, 8]})
    for plot in (report.league, report.by_budget):
        ax = plot(results, column="violation_rate", ax=Figure().subplots())
        corners = np.vstack([path.vertices for c in ax.collections for path in c.get_paths()])
        assert np.isclose(corners, LIMIT).any()


def test_the_difference_of_two_zero_counts_is_not_known_to_be_zero():
    twins = [{"kind": "uniform-price", "label": label} for label in "ab"]
    table = audited(mechanisms=twins).summary("violation_rate")
    ends = table[["difference_low", "difference_high"]].to_numpy()
    assert ends == pytest.approx(np.array([[0, 0], [-LIMIT, LIMIT]]))


@pytest.mark.parametrize(("winners", "size"), [(10, 6), (90, 6), (50, 5), (2, 8)])
def test_a_balanced_sample_s_limit_holds_wherever_the_violators_are(winners, size):
    """With more violators than the limit, twelve rounds find none in at most 2.5% of studies."""
    rounds = pd.DataFrame({"audited": [size] * 12, "sellers": 100, "winners": winners})
    limits = audit_limits(rounds.assign(**{"(balanced)": True, "all": 0}), ["all"])
    violators = int(100 * limits.limit[0]) + 1
    of_winners = min(winners, (size + 1) // 2)

    def missed(among):
        won = stats.hypergeom.pmf(0, winners, among, of_winners)
        return (
            won * stats.hypergeom.pmf(0, 100 - winners, violators - among, size - of_winners)
        ) ** 12

    splits = range(max(0, violators - 100 + winners), min(winners, violators) + 1)
    assert 0.003 < max(map(missed, splits)) <= 0.025


def test_one_violation_leaves_no_lower_a_limit_than_none():
    table = pd.DataFrame({"mean": [0.01], "low": [-0.02], "high": [0.04], "limit": [0.1]})
    assert widened(table)[["low", "high"]].to_numpy().tolist() == [[0, 0.1]]


def test_rounding_is_no_difference():
    assert difference(0.1 + 0.2, 0.3) == 0
    assert difference(3e-12, 1e-12) * 1e12 == pytest.approx(2)


@pytest.mark.slow
def test_a_truthful_clock_s_epsilon_is_zero():
    found = ms.exploitability("ten-sellers", mechanism="deferred-acceptance", samples=600)
    assert (found.epsilon, found.low, found.high) == (0, 0, 0) and found.utility > 0.01
