"""The two promises: released programs keep working, and released numbers stay."""

import json
from importlib.metadata import version

import pandas as pd
import pytest
import released
from packaging.version import Version
from pandas.testing import assert_frame_equal

from market_sim.core.scenario_files import bundled_scenarios, read_scenario

# Each of these is explained in docs/upgrading.md, and has a test of its right value elsewhere.
CORRECTED_DEFAULTS = {"market_sim.report.league": ("column", "None")}
# These are now worked out from the file, with the released default wherever that read it.
INFERRED_KEYS = {"table.decimal": "None", "table.skip_rows": "None"}
NEW_COMMANDS = ("plan", "equilibrium")
CORRECTED_SCENARIOS = {"selection-bias": ["recovery", "description"]}
LASSO_NEAR_TIES = ("rand", "texas")


def corrected_columns(results, table):
    is_balanced = results.scenario["audit"]["sample"] == "balanced"
    return ["equilibrium_gap"] * (table == "rounds" and is_balanced)


def recorded(name):
    return json.loads((released.FOLDER / f"{name}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", released.STUDIES)
def test_small_studies_give_the_released_tables(name):
    if name in LASSO_NEAR_TIES and Version(version("scikit-learn")) < Version("1.9"):
        pytest.skip("an older LassoCV picks the next penalty here, as it does for release 0.1.0")
    results = released.small_study(name)
    for table in released.TABLES:
        expected = pd.read_parquet(released.FOLDER / f"{name}.{table}.parquet")
        found = getattr(results, table).iloc[:, : expected.shape[1]]  # columns are only appended
        found, expected = (
            t.drop(columns=corrected_columns(results, table)) for t in (found, expected)
        )
        assert_frame_equal(found, expected, rtol=1e-6, atol=1e-8, obj=f"{name}.{table}")


def test_the_bundled_scenarios_are_the_released_ones():
    bundled = bundled_scenarios()
    for name, scenario in released.released_scenarios().items():
        today = read_scenario(bundled[name])
        for key in CORRECTED_SCENARIOS.get(name, ()):
            scenario[key] = today[key]
        today["mechanisms"] = today["mechanisms"][: len(scenario["mechanisms"])]  # more may follow
        assert today == scenario


def test_released_names_take_their_released_parameters():
    today = released.names()
    for name, before in recorded("names").items():
        assert name in today
        now, (corrected, default) = today[name], CORRECTED_DEFAULTS.get(name, (None, None))
        before = [[*p[:2], default] if p[0] == corrected else p for p in before]
        positional = [p for p in before if p[1].startswith("POSITIONAL")]
        assert now[: len(positional)] == positional, name
        assert all(parameter in now for parameter in before), name
        added = [p for p in now if p not in before and not p[1].startswith("VAR")]
        assert all(default != "required" for _, _, default in added), name


@pytest.mark.parametrize("listing", [released.flags, released.keys], ids=lambda f: f.__name__)
def test_released_flags_and_keys_keep_their_defaults(listing):
    today, before = listing(), recorded(listing.__name__)
    before |= {key: default for key, default in INFERRED_KEYS.items() if key in before}
    assert {name: today.get(name) for name in before} == before
    added = [name for name in today.keys() - before.keys() if name.split()[0] not in NEW_COMMANDS]
    assert all(today[name] != "required" for name in added)
