"""Picking one run of a scenario."""

from collections.abc import Mapping
from typing import Any

from market_sim.core.errors import InputError, warn
from market_sim.core.limits import check_count
from market_sim.core.wording import assigned
from market_sim.mechanisms import Mechanism
from market_sim.study import sweep
from market_sim.study.expansion import Run, ScenarioLike, expand_table, opened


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
        table, first = sweep.first_point(table, overrides or {})
        if first:
            used = assigned(first)
            warn(f"only the sweep's first point is used, where {used}; set these keys for another")
        if strategy is not None:
            table["strategies"] = [strategy, *_as_menu(table.get("strategies"))]
        resolved = {k: v for k, v in (overrides or {}).items() if k.endswith(".path")}
        if isinstance(mechanism, int | str) and table.get("mechanisms"):
            point = expand_table(table, resolved, folder).points[0]
            if (place := _place(mechanism, point.scenario.mechanisms)) is not None:
                return Run("", point, place, replicate)
        if isinstance(mechanism, int):
            raise InputError(f"there is no mechanism at position {mechanism}; give one by name")
        entry = {"kind": mechanism} if isinstance(mechanism, Mechanism) else mechanism
        point = expand_table(table | {"mechanisms": [entry]}, resolved, folder).points[0]
        return Run("", point, 0, replicate)


def _as_menu(entries: Any) -> list[dict[str, Any]]:
    """Entries that nobody follows, which keep the scenario's lies open to a best reply."""
    tables = [e for e in entries if isinstance(e, Mapping)] if isinstance(entries, list) else []
    return [
        {"kind": "truthful", "label": f"(menu {place})", "share": 0, "lies": entry["lies"]}
        for place, entry in enumerate(tables)
        if entry.get("lies")
    ]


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
