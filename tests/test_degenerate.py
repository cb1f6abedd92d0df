"""A study with nothing to show says so in words, and never prints a missing number."""

import re

import pytest
from helpers import scenario

import market_sim as ms
from market_sim.report import console, findings, live
from market_sim.study.expansion import expand

CASES = {
    "nobody wins": {"costs": {"distribution": "uniform", "loc": 99}, "market": "cumulative"},
    "no value": {"value": {"kind": "additive", "values": [0] * 30}, "replicates": 2},
    "one replicate": {},
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_no_text_has_nan_in_it(case, monkeypatch):
    rivals = {"mechanisms": ["knapsack", "uniform-price"], "strategies": ["markup"]}
    study = scenario(rounds=1, recovery={"method": "ridge"}, **rivals, **CASES[case])
    results, point = ms.run(study), expand(study).points[0]
    table, _, notes = console.comparison(results)
    monkeypatch.setattr(live, "_charts", lambda *_: [])
    status = live.LiveMarket(point, live.Controls.of(point.scenario)).advance(1).status
    latex = results.to_latex(baseline="knapsack")
    text = " ".join([table.to_string(), *notes, *findings.findings(results), latex, status])
    assert "knapsack" in text and not re.search(r"(?i)\b(nan|inf|none)\b|<NA>", text)
