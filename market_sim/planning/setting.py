"""From a scenario or a pilot table to the one-round study that a plan is made for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from market_sim.aggregation.noise import YES_NO, protection
from market_sim.core import recommended
from market_sim.core.errors import InputError, log
from market_sim.population.loaded import LoadedTable
from market_sim.study import sweep
from market_sim.study.expansion import Point, ScenarioLike, expand_table, opened
from market_sim.study.scenario import Scenario, source_of
from market_sim.tables import TableFormat, read_table
from market_sim.tables.features import choose_features

_KEPT = ("name", "seed", "population", "costs", "experimenter", "aggregation", "terms", "turnover")
_HEAPED = 0.2  # with so many answers at one end, some batch of like people may all be there
_COMINGS_AND_GOINGS = {"late_share", "leave_rate"}


@dataclass(frozen=True, eq=False)
class Setting:
    """The one-round study that a plan is made for, and `notes` on what it assumes."""

    keys: dict[str, Any]
    """The study as a scenario, apart from its budget and mechanism."""
    point: Point
    notes: list[str]
    is_exact: bool
    """Whether the user has asked for means with no noise, whatever they disclose."""

    @property
    def has_costs(self) -> bool:
        return _gives_costs(self.keys)

    def risk_of_refusal(self) -> str | None:
        """Why a study might not release the exact means that this plan counts on."""
        pilot, has_noise = self.point.source, self.point.scenario.aggregation.epsilon
        if has_noise or self.is_exact or not isinstance(pilot, LoadedTable):
            return None
        if (share := max(np.mean(pilot.y == end(pilot.y)) for end in (min, max))) < _HEAPED:
            return None
        recode = " If they mean yes and no, write them so." if len(set(pilot.y)) == 2 else ""
        return (
            f"{share:.0%} of the pilot's answers are the least or the greatest, so a study may "
            "refuse to release exact means. Plan again with --clip LOW,HIGH for noise, or "
            f"--epsilon inf.{recode}"
        )


def setting_of(scenario: ScenarioLike, overrides: Mapping[str, Any]) -> Setting:
    with opened(scenario) as (table, folder):
        table, notes = _first_point(table, overrides)
        paths = {key: value for key, value in overrides.items() if key.endswith(".path")}

        def expanded(keys: dict[str, Any]) -> Point:
            return expand_table(keys, paths, folder).points[0]

        keys, point = _protected(table, overrides, expanded)
    rules, source = point.scenario, point.source
    if isinstance(source, LoadedTable):
        log.info("%s rows; features: %s", f"{len(source.X):,}", ", ".join(source.feature_names))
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
    if epsilon := rules.aggregation.epsilon:
        notes.append(
            f"The means get privacy noise at ε = {epsilon:g}, as they will in the study. For none, "
            "set epsilon to inf."
        )
    if "response_rate" not in rules.turnover.model_fields_set:
        notes.append(
            "Every winner is taken to answer. If you expect a fifth not to, give --response-rate "
            "0.8, which is turnover.response_rate."
        )
    if not _gives_costs(table):
        notes.append(
            "No costs were given, so they are lognormal with a median of 1. Read money here as "
            "multiples of the median cost."
        )
    is_exact = table.get("aggregation", {}).get("epsilon") == np.inf
    setting = Setting(keys, point, notes, is_exact)
    notes += filter(None, [setting.risk_of_refusal()])
    return setting


def has_yes_no_answers(point: Point) -> bool:
    if isinstance(point.source, LoadedTable):
        return set(point.source.y) == {0, 1}
    return point.scenario.population.binary


def _protected(
    table: dict[str, Any], overrides: Mapping[str, Any], expanded: Callable[[dict[str, Any]], Point]
) -> tuple[dict[str, Any], Point]:
    """The study with the model and the noise that a real one would choose for these answers."""
    keys = _recommended(table, overrides)
    asked = keys["aggregation"]
    epsilon = asked.get("epsilon")
    # ε is checked only once the answers' range is known.
    release = {key: value for key, value in asked.items() if key != "epsilon"}
    point = expanded(keys | {"aggregation": release})
    rules = point.scenario
    is_yes_no = has_yes_no_answers(point) and rules.aggregation.clip in (None, YES_NO)
    is_open = "binary" not in rules.population.model_fields_set and not _names_a_method(overrides)
    if is_yes_no and is_open and not rules.aggregation.part.bin_width(rules.aggregation):
        keys = _recommended(sweep.overridden(table, {"population.binary": True})[0], overrides)
    added = protection(epsilon, rules.aggregation.clip, is_yes_no)
    has_noise = added["epsilon"] is not None
    if has_noise and (epsilon is not None or rules.aggregation.release == "means"):
        release |= added
    keys["aggregation"] = release
    return keys, expanded(keys) if is_yes_no or has_noise else point


def _names_a_method(overrides: Mapping[str, Any]) -> bool:
    return bool({"recovery", "recovery.method"} & set(overrides))


def _first_point(
    table: dict[str, Any], overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    table, point = sweep.first_point(
        table,
        overrides,
        lambda key: key.partition(".")[0] in _KEPT and not key.endswith("budget"),
    )
    notes = []
    if point:
        notes.append(f"The scenario sweeps {', '.join(point)}; the plan is for the first point.")
    ignored: list[str] = [key for key in ("strategies", "agents") if key in table]
    turnover = table.get("turnover")
    if isinstance(turnover, Mapping) and turnover.keys() & _COMINGS_AND_GOINGS:
        ignored.append("arrivals and departures")
        kept = turnover.keys() - _COMINGS_AND_GOINGS
        table = table | {"turnover": {key: turnover[key] for key in kept}}
    if ignored:
        notes.append(
            f"The plan leaves out the scenario's {' and '.join(ignored)}: it is for one round in "
            "which everyone is present and bids their cost."
        )
    return table, notes


def _recommended(table: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The scenario's people and rules of release, with our value, batches and estimator."""
    # Unknown keys stay, to be refused.
    keys = {k: v for k, v in table.items() if k in _KEPT or k not in Scenario.model_fields}
    people, recovery = keys.get("population"), table.get("recovery")
    ours: dict[str, Any] = {
        "rounds": 1,
        "mechanisms": [recommended.MECHANISM],
        "experimenter.budget": 1,
        "experimenter.total_budget": None,
        "value": table.get("value") if _sets("value", overrides) else recommended.VALUE,
        "audit.users": 0,
        "benchmarks.public_costs": False,
    }
    if "aggregation.batches" not in overrides:
        ours["aggregation.batches"] = "designed"
    people = people if isinstance(people, Mapping) else {}
    if source_of(people) != "synthetic":
        ours["population.resample"] = True
    if _names_a_method(overrides):
        ours["recovery"] = recovery
    elif people.get("binary") or people.get("counts"):
        ours["recovery.blend"] = True
    else:
        ours["recovery.method"] = recommended.ESTIMATOR
    if "recovery" not in ours and isinstance(recovery, Mapping) and "intercept" in recovery:
        ours["recovery.intercept"] = recovery["intercept"]
    return sweep.overridden(keys, ours)[0]


def _gives_costs(table: Mapping[str, Any]) -> bool:
    """Keys such as `redraw` or `s` alone leave the amounts at the default's median of 1."""
    costs = table.get("costs", {})
    amounts = {"distribution", "column", "path", "scale", "loc"}
    return not isinstance(costs, Mapping) or bool(costs.keys() & amounts)


def _sets(name: str, overrides: Mapping[str, Any]) -> bool:
    return any(key.partition(".")[0] == name for key in overrides)


def pilot_scenario(path: Path, keys: dict[str, Any], format: TableFormat) -> dict[str, Any]:
    """A scenario for a pilot. `keys` gains the costs and features that `clear` would choose."""

    if "population.target" not in keys:
        raise InputError(f"{path}: name its column of answers with --target")
    table, people = read_table(path, format), format.model_dump(exclude_defaults=True)
    target = table.column(keys["population.target"], "Name the column of answers with --target.")
    usual = {role: [n for n in table.matches(role) if n != target][:1] for role in ("id", "cost")}
    if usual["cost"] and not _gives_costs(sweep.overridden({}, keys)[0]):
        keys["costs.column"] = usual["cost"][0]
        log.info(f"The costs are the pilot's column {usual['cost'][0]!r}.")
    if "population.features" not in keys:
        costs = keys.get("costs", {})
        cost = keys.get("costs.column") or ("path" not in costs and costs.get("column"))
        roles = [cost, keys.get("population.id"), *keys.get("population.exclude", [])]
        used = [target, *usual["id"], *usual["cost"], *(table.column(n) for n in roles if n)]
        categorical = keys.get("population.categorical", [])
        if not (features := choose_features(table, None, [*used], categorical)):
            raise InputError(f"{path}: no column is plainly a feature; name some with --features")
        keys["population.features"] = features
    population = people | {"path": path, "holdout": 0, "groups": 1}
    return {"population": population, "aggregation": {"min_group_size": recommended.BATCH_SIZE}}
