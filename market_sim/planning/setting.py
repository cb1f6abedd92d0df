"""From any scenario to the one-round study that a plan is made for."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from market_sim.core import recommended
from market_sim.population import Source
from market_sim.population.loaded import LoadedTable
from market_sim.study import sweep
from market_sim.study.plan import ScenarioLike, opened, plan_table
from market_sim.study.scenario import Scenario, source_of

_KEPT = ("name", "seed", "population", "costs", "experimenter", "aggregation")
_log = logging.getLogger("market_sim")


@dataclass(frozen=True, eq=False)
class Setting:
    keys: dict[str, Any]
    """The study as a scenario, apart from its budget and mechanism."""
    scenario: Scenario
    source: Source
    notes: list[str]


def setting_of(scenario: ScenarioLike, overrides: Mapping[str, Any]) -> Setting:
    with opened(scenario) as (table, folder):
        table, notes = _first_point(table, overrides)
        keys = _recommended(table, overrides)
        paths = {key: value for key, value in overrides.items() if key.endswith(".path")}
        point = plan_table(keys, paths, folder).points[0]
    rules, source = point.scenario, point.source
    if isinstance(source, LoadedTable):
        _log.info("%s rows; features: %s", f"{len(source.X):,}", ", ".join(source.feature_names))
    for name, part in (("population", rules.population), ("costs", rules.costs)):
        if path := getattr(part, "path", None):
            keys[name] = keys[name] | {"path": str(path)}
    if isinstance(source, LoadedTable):
        notes.append(
            f"The pool is {source.shape[0]:,} new people who are like the pilot's "
            f"{len(source.X):,} rows. That assumes that the pilot is a random sample of the pool, "
            "and that the pool has nobody more unusual than the pilot has."
        )
    if rules.costs.path:
        notes.append(
            "Costs were drawn from the asking prices, without regard to features. If cheap or dear "
            "sellers are missing from that file, the budget is off in the same direction."
        )
    if "costs" not in table:
        notes.append(
            "No costs were given, so they are lognormal with a median of 1. Read money here as "
            "multiples of the median cost."
        )
    return Setting(keys, rules, source, notes)


def _first_point(
    table: dict[str, Any], overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    table, paths = sweep.overridden(table, overrides)
    first = sweep.expand(table.pop("sweep", {}))[0]
    point = {
        key: value
        for key, value in first.items()
        if key.partition(".")[0] in _KEPT and key not in ("experimenter.budget", *overrides)
    }
    notes = []
    if point:
        notes.append(f"The scenario sweeps {', '.join(point)}; the plan is for the first point.")
    if ignored := [key for key in ("strategies", "turnover", "agents") if key in table]:
        notes.append(
            f"The plan leaves out the scenario's {' and '.join(ignored)}: it is for one round in "
            "which everyone is present and bids their cost."
        )
    return sweep.at_point(table, point, paths), notes


def _recommended(table: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The scenario's people and rules of release, with our value, batches and estimator."""
    # Unknown keys stay, to be refused.
    keys = {k: v for k, v in table.items() if k in _KEPT or k not in Scenario.model_fields}
    people, recovery = keys.get("population"), table.get("recovery")
    ours: dict[str, Any] = {
        "rounds": 1,
        "mechanisms": [recommended.MECHANISM],
        "experimenter.budget": 1,
        "value": table.get("value") if _sets("value", overrides) else recommended.VALUE,
        "audit.users": 0,
        "benchmarks.public_costs": False,
    }
    if "aggregation.batches" not in overrides:
        ours["aggregation.batches"] = "designed"
    people = people if isinstance(people, Mapping) else {}
    if source_of(people) != "synthetic":
        ours["population.resample"] = True
    if {"recovery", "recovery.method"} & set(overrides):
        ours["recovery"] = recovery
    elif not (people.get("binary") or people.get("counts")):
        ours["recovery.method"] = recommended.ESTIMATOR
    if "recovery" not in ours and isinstance(recovery, Mapping) and "intercept" in recovery:
        ours["recovery.intercept"] = recovery["intercept"]
    return sweep.overridden(keys, ours)[0]


def _sets(name: str, overrides: Mapping[str, Any]) -> bool:
    return any(key.partition(".")[0] == name for key in overrides)
