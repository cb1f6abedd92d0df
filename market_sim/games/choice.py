"""Picking one run of a scenario."""

import warnings
from collections.abc import Mapping
from typing import Any

from market_sim.core.errors import InputError
from market_sim.core.limits import LIMITS, check_limit
from market_sim.mechanisms import Mechanism
from market_sim.study import sweep
from market_sim.study.plan import Run, ScenarioLike, opened, plan_table


def one_run(
    scenario: ScenarioLike,
    mechanism: Any,
    overrides: Mapping[str, Any] | None,
    replicate: int,
    strategy: Any = None,
) -> Run:
    """`mechanism` is an entry's position, label or kind, or else any other mechanism."""
    check_count("replicate", replicate, 0)
    with opened(scenario) as (table, folder):
        table, paths = sweep.overridden(table, overrides or {})
        first = sweep.expand(table.pop("sweep", {}))[0]
        if first := {key: value for key, value in first.items() if key not in (overrides or {})}:
            used = ", ".join(f"{key} = {value}" for key, value in first.items())
            warnings.warn(
                f"only the sweep's first point is used, where {used}; set these keys for another",
                stacklevel=3,
            )
        table = sweep.at_point(table, first, paths)
        if strategy is not None:
            table["strategies"] = [strategy]
        resolved = {k: v for k, v in (overrides or {}).items() if k.endswith(".path")}
        if isinstance(mechanism, int | str) and table.get("mechanisms"):
            point = plan_table(table, resolved, folder).points[0]
            if (place := _place(mechanism, point.scenario.mechanisms)) is not None:
                return Run("", point, place, replicate)
        if isinstance(mechanism, int):
            raise InputError(f"there is no mechanism at position {mechanism}; give one by name")
        entry = {"kind": mechanism} if isinstance(mechanism, Mechanism) else mechanism
        point = plan_table(table | {"mechanisms": [entry]}, resolved, folder).points[0]
        return Run("", point, 0, replicate)


def _place(mechanism: int | str, entries: list[Any]) -> int | None:
    if isinstance(mechanism, int):
        return mechanism if 0 <= mechanism < len(entries) else None
    if mechanism in (labels := [entry.label for entry in entries]):
        return labels.index(mechanism)
    alike = [place for place, entry in enumerate(entries) if entry.part.kind == mechanism]
    if len(alike) > 1:
        named = ", ".join(repr(labels[place]) for place in alike)
        raise InputError(f"several entries are of the kind {mechanism!r}; choose from {named}")
    return next(iter(alike), None)


def check_count(name: str, number: Any, least: int) -> None:
    if type(number) is not int or number < least:
        raise InputError(f"{name} must be a whole number, {least:,} or more (got {number!r:.60})")
    if name in LIMITS:
        check_limit(name, number, "use fewer")
