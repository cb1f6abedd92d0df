import re

import numpy as np
import pytest
from helpers import scenario, ten_people
from matplotlib.figure import Figure

import market_sim as ms
from market_sim import report
from market_sim.report.findings import findings
from market_sim.report.page import render
from market_sim.study.summary import with_interval
from market_sim.value import Additive

ODD = "_<i>a</i> $x_$"
PLOTS = {
    "by_round": {},
    "by_budget": {},
    "by_key": {"key": "population.noise_sd", "column": "recovery_error"},
    "heat_map": {"x": "experimenter.budget", "y": "population.noise_sd"},
    "league": {},
    "budget_split": {},
    "error_by_spend": {},
    "coefficients": {},
    "bids": {},
    "markups": {},
    "utility_curve": {},
}


@pytest.fixture(scope="module")
def results():
    return ms.run(
        scenario(
            name=ODD,
            replicates=2,
            mechanisms=[{"kind": "knapsack", "label": ODD}, "proportional-share"],
            strategies=[{"kind": "exp3", "label": ODD}],
            sweep={"experimenter.budget": [4, 8], "population.noise_sd": [1, 2]},
        )
    )


def axes():
    return Figure().subplots()


@pytest.mark.parametrize("name", PLOTS)
def test_plots_draw_on_the_given_axes_with_odd_names(name, results):
    ax = axes()
    assert getattr(report, name)(results, ax=ax, **PLOTS[name]) is ax
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel()
    assert ax.has_data()


def test_lines_show_the_means_and_keep_their_colour(results):
    where = {"experimenter.budget": 8}
    ax = report.by_round(results, "payments", axes(), where)
    rows = results.subset(where | {"population.noise_sd": 1, "mechanism": ODD}).rounds
    assert ax.lines[0].get_ydata() == pytest.approx(
        rows.groupby("round").payments.mean().to_numpy()
    )
    assert ax.get_legend().get_texts()[0].get_text() == ODD.replace("$", r"\$")
    alone = report.by_round(ms.run(scenario()), ax=axes())
    assert alone.lines[0].get_color() == ax.lines[1].get_color() != ax.lines[0].get_color()


def test_the_utility_curve_peaks_above_the_truth_only_under_pay_as_bid(results):
    for label, gamed in ((ODD, True), ("proportional-share", False)):
        curve, truth, *_ = report.utility_curve(
            results, ax=axes(), where={"mechanism": label}
        ).lines
        assert (max(curve.get_ydata()) > truth.get_ydata()[0] + 1e-7) == gamed


def test_the_report_is_offline_and_escaped(results):
    page = render(results)
    assert "<i>" not in page
    assert "&lt;i&gt;a&lt;/i&gt; $x_$" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]{0,9})', page))
    assert "<i>" not in results._repr_html_()


def test_findings_come_from_the_data(results):
    means = results.rounds.groupby("mechanism").value.mean()
    sentences = findings(results)
    assert sentences[0].startswith(f"{means.idxmax()} bought the most")
    assert f"{means.max():.3g}" in sentences[0]
    assert f"Lying provably pays under {ODD}" in " ".join(sentences)


def test_the_report_copes_with_one_replicate_and_nothing_measured():
    bare = {"audit": {"users": 0}, "recovery": {"method": "none"}, "log": {"users_every": 0}}
    for rounds, budget in ((1, 5), (2, 0)):
        changes = {"rounds": rounds, "strategies": ["markup"], "experimenter": {"budget": budget}}
        page = render(ms.run(scenario(**bare, **changes)))
        assert "truthfulness was not measured" in page
        assert not re.search(r"\bnan\b", re.sub('base64,[^"]*', "", page))


def test_outcomes_and_audits_show_as_tables():
    market = Additive(np.ones(2)), [0.6, 0.8], 1.0
    assert "<td>0.6</td>" in ms.clear("knapsack", *market)._repr_html_()
    assert "<td>proof</td>" in ms.audit("knapsack", *market)._repr_html_()


def test_intervals_are_printed_as_a_half_width():
    assert (with_interval(12.34, 13.0), with_interval(0.5, np.nan)) == ("12.3 ± 0.7", "0.500")


def test_findings_name_the_lower_error_and_say_when_a_lead_may_be_chance():
    def entry(label, method):
        return {"kind": "knapsack", "label": label, "recovery": {"method": method}}

    def fixed(label, slopes):
        """The reference slope is 2, so the excess error is a quarter of the squared distance."""
        waiting = iter(slopes)
        return entry(label, lambda seen: [next(waiting)])

    for slopes, verdict in (([3.1, 3, 3.2], "excludes"), ([5, 2, 3], "includes")):
        entries = [fixed("far", slopes), fixed("near", [2.4] * 3)]
        sentences = findings(ms.run(ten_people(mechanisms=entries, replicates=3)))
        assert re.search(
            f"near had the lowest excess error.*: 0.040.*{verdict} zero", " ".join(sentences)
        )


def test_plots_show_the_numbers_of_a_market_worked_out_by_hand():
    """Bids of 1.5 and 3 win, at a uniform price of 3.5 or, with a budget of 10, 4.5."""
    markup = [{"kind": "markup", "factor": 1.5}]
    sweep = {"experimenter.budget": [10, 7], "seed": [0]}
    results = ms.run(ten_people(strategies=markup, mechanisms=["uniform-price"], sweep=sweep))
    bars = report.budget_split(results, axes()).patches
    assert [(bar.get_x(), bar.get_width()) for bar in bars] == [(0, 3), (3, 6), (9, 1)]
    assert report.markups(results, axes()).lines[0].get_ydata().tolist() == [1.5]


def test_a_heat_map_shows_means_over_replicates(results):
    x, y = "experimenter.budget", "population.noise_sd"
    means = results.subset({"mechanism": ODD}).rounds.groupby([y, x]).value.mean()
    image = report.heat_map(results, x, y, ax=axes()).images[0].get_array()
    assert image.ravel().tolist() == pytest.approx(means.tolist())
