"""Summaries, findings and leagues compare like with like, and say what they rest on."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import scenario, ten_people
from matplotlib import pyplot
from matplotlib.figure import Figure

import market_sim as ms
from market_sim import report
from market_sim.report import console
from market_sim.report.findings import findings
from market_sim.report.page import render
from market_sim.study import build_model

pytestmark = pytest.mark.usefixtures("blank_pictures")

MARKUP = [{"kind": "markup", "factor": 1.5}]


def league(results, *column):
    """The figure's axis title, and its rows from the top down."""
    ax = report.league(results, *column, ax=Figure().subplots())
    names = [label.get_text() for label in ax.get_yticklabels()]
    means = [line.get_xdata()[0] for line in ax.lines if len(line.get_xdata()) == 1]
    return ax.get_xlabel(), list(zip(names, means, strict=True))[::-1]


def said(results):
    return " ".join(findings(results))


def guessing(label, *slopes):
    """An entry whose estimates are these in turn. The reference slope is 2."""
    waiting = iter(slopes)
    return {"kind": "knapsack", "label": label, "recovery": {"method": lambda _: next(waiting)}}


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw", [report.overview, report.league, report.differences, report.budget_split]
)
def test_long_names_do_not_run_into_each_other(draw):
    names = ["a", "b", "c", "d", "e", "f", "one name " * 8, "another one " * 6]
    entries = [{"kind": "knapsack", "label": name.strip()} for name in names]
    figure = draw(ms.run(ten_people(mechanisms=entries))).figure
    figure.draw_without_rendering()
    boxes = [tick.get_window_extent() for tick in figure.axes[0].get_yticklabels()]
    pyplot.close(figure)
    assert len(boxes) >= 7
    assert not any(one.overlaps(other) for one, other in pairwise(boxes))


@pytest.mark.slow
def test_a_round_with_no_estimate_counts_as_an_estimate_of_zero(tmp_path):
    entries = [guessing("patchy", None, [2.0], None, None), guessing("steady", *[[3.0]] * 4)]
    results = ms.run(ten_people(mechanisms=entries, rounds=2, replicates=2), tmp_path)
    assert results.rounds.recovery_error.isna().sum() == 3
    metrics = ["recovery_error", "recovery_bias", "support_errors"]
    for opened in (results, ms.load(tmp_path, columns=metrics)):
        table = opened.summary(metrics).query("mechanism == 'patchy'")
        assert table["mean"].tolist() == pytest.approx([0.75, -0.75, 0.75], abs=0.003)
        assert table[["no_estimate", "estimates_due", "n"]].iloc[0].tolist() == [3, 4, 2]
    assert "steady had the lowest excess error" in said(results)
    assert "scored as an estimate of zero: patchy in 3 of 4" in said(results)
    assert console.comparison(results)[0].no_coefficient.tolist() == ["3 of 4", "0 of 4"]
    line = report.by_round(results, "recovery_error", Figure().subplots()).lines[0]
    assert line.get_ydata() == pytest.approx([1, 0.5], abs=0.003)


@pytest.mark.slow
def test_a_row_says_how_often_its_estimator_returned_no_coefficient():
    entries = [guessing("shy", [0.0], None, [4.0], [0.0], [2.0]), guessing("bold", *[[3.0]] * 5)]
    results = ms.run(ten_people(mechanisms=entries, replicates=5))
    counts = results.summary("excess_error")[["no_estimate", "no_coefficient", "estimates_due"]]
    assert counts.to_numpy().tolist() == [[1, 3, 5], [0, 0, 5]]
    assert "no coefficient other than zero: shy in 3 of 5 of the runs" in said(results)
    assert console.comparison(results)[0].no_coefficient.tolist() == ["3 of 5", "0 of 5"]
    assert re.search(r"no coefficient \\\\.*shy[^\n]*& 3 of 5", results.to_latex(), re.DOTALL)
    assert re.search(r">shy<[^\n]*>3 of 5<", render(results))


def test_only_the_last_round_of_a_cumulative_market_needs_an_estimate():
    entries = [guessing("late", None, [3.0]), {"kind": "knapsack", "label": "not estimating"}]
    table = ms.run(ten_people(mechanisms=entries, rounds=2, market="cumulative")).summary(
        "recovery_error"
    )
    assert table["mean"].tolist() == pytest.approx([0.5, np.nan], abs=0.01, nan_ok=True)
    assert table.no_estimate.tolist() == [0, 0]


def test_held_out_scores_of_an_estimate_of_zero():
    given = scenario(population={"users": 30, "binary": True}, experimenter={"budget": 0})
    given |= {"recovery": {"method": "logistic"}, "aggregation": {"release": "individual"}}
    answers = build_model(given).world.population.held_out[1]
    means = ms.run(given).summary(["accuracy", "prediction_rmse"])["mean"]
    assert means.tolist() == pytest.approx([np.mean(answers == 0), 0.5])


def test_old_results_are_scored_where_they_can_be_and_say_so_where_not():
    results = ms.load(Path(__file__).parent / "data" / "results-format-1")
    assert "Which mechanism buys the most?" in render(results)
    assert league(results)[0].startswith("value bought so far")
    results.rounds.loc[:, ["recovery_error", "support_errors"]] = np.nan
    assert results.summary("recovery_error")["mean"].tolist() == [1] * 4
    results.rounds.loc[results.rounds["round"] > 1, "support_errors"] = 0
    with pytest.warns(UserWarning, match="prediction_rmse is left empty for"):
        assert results.summary("prediction_rmse")["mean"].isna().all()


def test_an_interrupted_sweep_compares_only_what_all_have_finished(tmp_path):
    """With budgets of 7 and 55, knapsack buys 3 and 10, and a uniform price 2 and 7."""
    sweep = {"experimenter.budget": [7, 55]}
    ms.run(
        ten_people(mechanisms=["uniform-price", "knapsack"], sweep=sweep, replicates=3), tmp_path
    )
    for run in ("p0-m1-r2", "p1-m1-r0", "p1-m1-r1", "p1-m1-r2"):
        shutil.rmtree(tmp_path / "runs" / run)
    with pytest.warns(UserWarning, match="4 of 12"):
        results = ms.load(tmp_path)
    assert league(results, "value")[1] == [("knapsack", 3), ("uniform-price", 2)]
    assert "per round, at 1 of the 2 swept points, in 2 of the 3 replicates: 3.00." in said(results)
    assert "only on the runs that all of them have finished" in said(results)
    assert results.summary("value").n.tolist() == results.earnings().n.tolist() == [2, 2, 3]


def test_a_long_table_is_pooled_over_the_same_points(monkeypatch):
    monkeypatch.setattr(console, "_LONGEST_TABLE", 1)
    sweep = {"experimenter.budget": [7, 55]}
    results = ms.run(ten_people(mechanisms=["uniform-price", "knapsack"], sweep=sweep))
    assert console.comparison(results)[0].value.tolist() == ["4.50", "6.50"]


def test_total_efficiency_is_against_a_buyer_with_its_own_history():
    """That buyer takes costs 1 to 3, then 4, then 5. A price of 3.5 takes 1 and 2, then 3."""
    entries = [{"kind": "posted-price", "price": 3.5}, "knapsack"]
    results = ms.run(ten_people(market="cumulative", rounds=3, mechanisms=entries))
    rounds = results.rounds.query("mechanism == 'posted-price'")
    assert rounds.total_benchmark_value.tolist() == [3, 4, 5]
    assert rounds.total_efficiency.tolist() == pytest.approx([2 / 3, 3 / 4, 3 / 5])
    assert results.summary().metric.unique()[:2].tolist() == ["total_value", "total_efficiency"]
    assert league(results)[1] == [("knapsack", 1), ("posted-price", 0.6)]
    assert "knapsack bought the most value in all: 5.00" in said(results)
    assert list(console.comparison(results)[0])[1:3] == ["total_value", "total_efficiency"]
    repeated = ms.run(ten_people(rounds=2, mechanisms=entries)).rounds
    assert (
        repeated.total_efficiency.tolist() == repeated.efficiency.tolist() == [2 / 3, 2 / 3, 1, 1]
    )


def test_there_is_no_public_cost_total_for_a_value_that_greedy_cannot_take():
    given = scenario(market="cumulative", value="batch-information", mechanisms=["uniform-price"])
    assert ms.run(given).rounds.total_efficiency.isna().all()


def test_audits_are_weighted_to_the_population():
    """Only the two winners of ten can gain, each by 2.5 or 1.5 over the bid they made."""
    results = ms.run(ten_people(strategies=MARKUP, audit={"users": 4}))
    row = results.rounds.iloc[0]
    assert (row.truthfulness_violations, row.violation_rate) == (2, 0.2)
    assert row.equilibrium_gap == pytest.approx(0.4)
    table = results.summary().set_index("metric")
    assert table.audited.dropna().to_dict() == {"truthfulness_violations": 4, "violation_rate": 4}
    assert "<td>2.00 of 4</td>" in results._repr_html_()
    assert league(results, "truthfulness_violations")[0].endswith("(4 audited in each round)")
    only_a_winner = ms.run(ten_people(strategies=MARKUP, audit={"users": 1})).rounds
    assert only_a_winner[["violation_rate", "equilibrium_gap"]].isna().all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["balanced", "uniform"])
def test_the_estimated_rate_is_unbiased(sample):
    given = scenario(mechanisms=["knapsack"], strategies=MARKUP, recovery={"method": "none"})
    truth = ms.run(given | {"audit": {"users": "all"}, "rounds": 1}).rounds.iloc[0]
    rounds = ms.run(given | {"audit": {"users": 6, "sample": sample}, "rounds": 150}).rounds
    assert truth.violation_rate == truth.truthfulness_violations / 30 > 0
    for name in ("violation_rate", "equilibrium_gap"):
        assert rounds[name].mean() == pytest.approx(truth[name], abs=3 * rounds[name].sem())


def test_values_of_different_functions_are_not_ranked_together():
    big = {"kind": "symmetric", "power": 1.0}
    entries = ["uniform-price", {"kind": "uniform-price", "label": "big", "value": big}, "knapsack"]
    results = ms.run(ten_people(mechanisms=entries, value="symmetric"))
    table = results.summary(["value", "payments"]).set_index(["metric", "mechanism"]).difference
    assert table["value"].tolist() == pytest.approx([0, np.nan, 3**0.5 - 2**0.5], nan_ok=True)
    assert table["payments"].notna().all()
    assert "bought the most" not in said(results)
    title, rows = league(results, "value")
    assert "do not compare" in title
    assert [name.split()[0] for name, _ in rows] == ["big", "knapsack", "uniform-price"]
    assert rows[0][0].endswith("by symmetric power=1.0")
    swept = ms.run(ten_people(value="symmetric", sweep={"value.power": [0.5, 1.0]}))
    assert "cannot be ranked" in said(swept)


def test_a_value_that_is_only_spelt_out_is_the_same_function():
    entries = ["uniform-price", {"kind": "knapsack", "value": "symmetric"}]
    assert "knapsack bought the most" in said(
        ms.run(ten_people(mechanisms=entries, value="symmetric"))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "key", "names"),
    [
        ({}, "mechanisms.0.kind", ["knapsack", "uniform-price"]),
        ({}, "mechanisms.0", ["knapsack", "uniform-price"]),
        ({"label": "mine"}, "mechanisms.mine.kind", ["mine (knapsack)", "mine (uniform-price)"]),
    ],
)
def test_a_sweep_over_kinds_is_paired(entry, key, names):
    sweep = {key: ["uniform-price", "knapsack"], "experimenter.budget": [7, 55]}
    results = ms.run(
        ten_people(mechanisms=[{"kind": "knapsack", **entry}], sweep=sweep, replicates=2)
    )
    assert results.summary("value").difference.tolist() == [0, 0, 1, 3]
    assert results.summary("value", baseline=names[0]).difference_high.tolist() == [-1, -3, 0, 0]
    assert league(results, "value")[1] == list(zip(names, [6.5, 4.5], strict=True))
    assert f"Its paired lead over {names[1]} is 2.00" in said(results)
    assert f"Paired differences from {names[1]}" in render(results)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "plain", "single"),
    [("knapsack-truthful-random", (2, 6, 3), 1 / 3), ("proportional-share-random", (1, 2, 1), 0.4)],
)
def test_comparisons_average_over_a_single_coin(kind, plain, single):
    """One side buys user 0 for the whole budget. The other buys `plain`: value, payments, cost."""
    results = ms.run(ten_people(mechanisms=[kind], replicates=12))
    assert results.rounds.payments.nunique() == 2
    value, paid, cost = single * np.array([1, 7, 1]) + (1 - single) * np.array(plain)
    expected = {"value": value, "payments": paid, "true_cost": cost, "efficiency": value / 3}
    expected |= {"budget_used": paid / 7, "truthful_value": value, "value_lost": 0}
    table = results.summary(list(expected))
    assert table["mean"].tolist() == pytest.approx(list(expected.values()))
    assert (table.high - table.low).max() < 1e-12
    assert re.search(f"averaged over the coin toss for {kind}", said(results))
    cumulative = ms.run(ten_people(mechanisms=[kind], replicates=3, market="cumulative", rounds=2))
    assert cumulative.summary("payments")["mean"][0] == pytest.approx(
        cumulative.rounds.payments.mean()
    )


def test_the_honest_run_is_averaged_over_the_coin_too():
    """At twice the costs, the sorted rule buys one user where it would have bought two."""
    given = ten_people(
        mechanisms=["knapsack-truthful-random"], strategies=[{"kind": "markup", "factor": 2}]
    )
    assert ms.run(given).summary("value_lost")["mean"][0] == pytest.approx(2 / 3)
