"""The scenarios, names, flags and keys of release 0.1.0, which later releases must still take."""

import inspect
import json
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import typer.main
from pydantic import BaseModel

import market_sim as ms
from market_sim.cli import app
from market_sim.market import VALUES
from market_sim.mechanisms import MECHANISMS
from market_sim.population import RealTable
from market_sim.strategies import STRATEGIES
from market_sim.study.plan import plan

FOLDER = Path(__file__).parent / "data" / "released"
PACKAGES = (
    *("", ".incentives", ".market", ".mechanisms", ".population", ".recovery", ".report"),
    *(".selection", ".strategies", ".study", ".tables", ".value"),
)


def _made_up(target, numbers, labels, **fixed):
    """Rows in a published table's layout, as the table itself may not be passed on."""
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({name: rng.normal(5, 2, 120).round(2) for name in numbers} | fixed)
    frame = frame.assign(**{name: rng.choice(["1", "2", "3"], 120) for name in labels})
    answers = 3 * frame[numbers[0]] + 2 * (frame[labels[0]] == "2") + rng.normal(0, 1, 120)
    return {"population.path": None, "population.data": frame.assign(**{target: answers.round(2)})}


_RAND = "logc idp lpi fmde physlm disea hlthg hlthf hlthp xghindx mhi linc lfam xage female child"
_TEXAS = ["PAT_AGE", "SEX_CODE", "RACE", "ETHNICITY", "TYPE_OF_ADMISSION"]
_FEW = {"rounds": 3, "replicates": 2, "population.users": 60}
_TABLE = _FEW | {"replicates": 1, "experimenter.budget": 12, "population.groups": 8}
_GROUPED = {"replicates": 1, "population.users": 120, "population.groups": 12}

SMALL = {
    "aggregate": _GROUPED | {"population.features": 20, "experimenter.budget": 30},
    "classification": _FEW | {"replicates": 1},
    "diabetes": _TABLE,
    "example": _TABLE | {"population.features": 12},
    "league": {
        "replicates": 1,
        "sweep": {
            "experimenter.budget": [10],
            "population": [
                {"source": "synthetic", "users": 40, "features": 5, "group_means": "zero"},
                {"source": "diabetes", "users": 40, "holdout": 0},
            ],
        },
        "experimenter.prior_cov": 0.1,
        "experimenter.noise_sd": 1.0,
    },
    "league-small": {"replicates": 1, "population.users": 10},
    "learners": {
        "replicates": 1,
        "population.users": 20,
        "sweep": {
            "paired": {
                "strategies.0.kind": ["exp3", "q-learning", "best-response", "hedge", "imitation"],
                "rounds": [12, 12, 3, 2, 6],
            }
        },
    },
    "medicare": _TABLE
    | _made_up(
        "MEDREIMB_OP",
        ["BENRES_OP", "MEDREIMB_IP"],
        ["BENE_RACE_CD", "BENE_ESRD_IND", "BENE_COUNTY_CD", "BENE_DEATH_DT"],
        DESYNPUF_ID=[f"P{row:03}" for row in range(120)],
        SP_STATE_CODE=19,
    ),
    "quickstart": _FEW | {"population.features": 10, "experimenter.budget": 10},
    "rand": _TABLE | _made_up("mdvis", [*_RAND.split(), "fchild", "black", "year"], ["site"]),
    "ring": {"rounds": 12, "replicates": 1, "population.users": 20},
    "selection-bias": {"replicates": 1, "population.users": 60, "experimenter.budget": 25},
    "steering": _GROUPED | {"population.features": 20, "rounds": 3},
    "texas": _TABLE | _made_up("TOTAL_CHARGES", ["LENGTH_OF_STAY"], _TEXAS),
    "waiting": {"rounds": 8, "replicates": 1, "population.users": 30, "experimenter.budget": 10},
}
# The options that no bundled scenario turns on.
OPTIONS = _FEW | {
    "replicates": 1,
    "market": "repeated",
    "population.features": 6,
    "costs.redraw": True,
    "costs.answer_correlation": 0.5,
    "turnover": {"late_share": 0.3, "leave_rate": 0.1},
    "strategies.1": {"kind": "noisy", "share": 0.33},
    "aggregation": {"release": "histogram", "bin_width": 0.5},
    "audit": {"users": 4, "sample": "uniform"},
    "sweep": {"recovery.method": ["l1", "reweighted", "ridge", "bayes"]},
}
STUDIES = {name: (name, changes) for name, changes in SMALL.items()}
STUDIES["options"] = "quickstart", OPTIONS


def small_study(name):
    """Runs the released text of a bundled scenario, whatever has become of the bundled file."""
    scenario, changes = STUDIES[name]
    with warnings.catch_warnings(action="ignore"):
        return ms.run(released_scenarios()[scenario], overrides=changes)


def released_scenarios():
    return json.loads((FOLDER / "scenarios.json").read_text(encoding="utf-8"))


def _parameters(function):
    """Each parameter's name, how it may be passed, and its default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else _spelt(p.default)]
        for p in parameters
    ]


def _spelt(default):
    return default.__name__ if inspect.isclass(default) else repr(default)


def _is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("market_sim")


def names():
    """Every exported name and public member, with its parameters if it can be called."""
    found = {}
    for package in PACKAGES:
        module = import_module(f"market_sim{package}")
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            is_settings = inspect.isclass(thing) and issubclass(thing, BaseModel)
            found[path] = _parameters(thing) if callable(thing) and not is_settings else []
            owner = thing if inspect.isclass(thing) else type(thing)
            members = {m for c in owner.__mro__ if _is_ours(c) for m in vars(c)}
            for member in sorted(m for m in members if not m.startswith(("_", "model_"))):
                value = getattr(owner, member, None)
                found[f"{path}.{member}"] = _parameters(value) if callable(value) else []
    return found


def flags():
    """Each command's arguments and options, with their defaults."""
    commands = typer.main.get_command(app).commands
    return {
        f"{name} {flag}": "required" if parameter.required else repr(parameter.default)
        for name, command in commands.items()
        for parameter in command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
    }


def keys():
    """Every scenario key with its default, as `table.key` or `registry.kind.key`."""
    least = {"mechanisms": ["knapsack"], "experimenter": {"budget": 1}}
    scenario = plan(least).points[0].scenario
    tables = {"": scenario, "table.": RealTable}
    tables |= {f"{key}.": table for key, table in scenario if isinstance(table, BaseModel)}
    tables |= {"mechanisms.": scenario.mechanisms[0], "strategies.": scenario.strategies[0]}
    for registry in (MECHANISMS, STRATEGIES, VALUES):
        tables |= {f"{registry.noun}.{kind.kind}.": kind for kind in registry}
    found = dict.fromkeys(tables, "")
    for prefix, table in tables.items():
        for key, field in (table if inspect.isclass(table) else type(table)).model_fields.items():
            plain = not field.is_required() and not isinstance(field.default, BaseModel)
            found[prefix + key] = repr(field.default) if plain else ""
    return {key: default for key, default in found.items() if not key.endswith(".part")}
