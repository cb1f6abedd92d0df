"""Absurd counts and nesting get a message, and not a traceback or a wait."""

import json
from pathlib import Path

import pytest
from helpers import SCENARIO_FILE, scenario

import market_sim as ms

DEEP = 5_000
NESTED = {
    "lists": "[" * DEEP + "]" * DEEP,
    "tables": "{a=" * DEEP + "1" + "}" * DEEP,
    "dotted": "{" + "a." * 100 * DEEP + "a=1}",
    "within the parser's reach": "[" * 60 + "]" * 60,
}


@pytest.mark.parametrize("kind", NESTED)
def test_deep_toml_is_refused_in_a_file_and_in_an_option(kind, cli):
    Path("deep.toml").write_text(f"rounds = {NESTED[kind]}")
    for place, result in {
        "deep.toml": cli("check", "deep.toml"),
        "--set rounds": cli("check", "quickstart", "--set", f"rounds={NESTED[kind]}"),
    }.items():
        assert result.code == 2 and f"{place}: this is above the limit of 50 levels" in result.err


def test_a_deep_key_or_dict_and_an_endless_number_are_refused(cli):
    assert "levels of nesting" in cli("check", "quickstart", "--set", "a." * DEEP + "a=1").err
    endless = {}
    endless["again"] = endless
    with pytest.raises(ms.InputError, match="levels of nesting"):
        ms.run(scenario(sweep=endless))
    Path("long.toml").write_text("rounds = " + "9" * DEEP)
    assert cli("check", "long.toml").code == 2


def test_deep_or_inflated_json_is_refused(cli):
    Path("bids.json").write_text(NESTED["lists"])
    with pytest.raises(ms.InputError, match="bids.json.*levels of nesting"):
        ms.run(scenario(strategies=[{"kind": "bid-table", "path": "bids.json"}]))
    ms.run(scenario(rounds=1), "o")
    stored = json.loads((manifest := Path("o/manifest.json")).read_text())
    stored["points"][0]["replicates"] = 10**9
    for text, said in ((NESTED["lists"], "is damaged"), (json.dumps(stored), "above the limit")):
        manifest.write_text(text)
        with pytest.raises(ms.InputError, match=f"manifest.json.*{said}"):
            ms.load("o")


@pytest.mark.parametrize(
    "command",
    [
        "equilibrium ten-sellers --types",
        "equilibrium ten-sellers --samples",
        "experiment isometry --trials",
        "run s.toml --jobs",
    ],
)
def test_a_billion_of_anything_is_refused(command, cli):
    Path("s.toml").write_text(SCENARIO_FILE)
    result = cli(*command.split(), 10**9)
    assert result.code == 2 and "above the limit" in result.err
    assert command.split("--")[-1] in result.err


@pytest.mark.parametrize(
    ("call", "count"),
    [(ms.equilibrium, "types"), (ms.exploitability, "samples"), (ms.run, "jobs")],
)
def test_python_has_the_same_limits(call, count):
    with pytest.raises(ms.InputError, match=f"{count} is above the limit"):
        call(scenario(), **{count: 10**9})
