"""Setting scenario keys by dotted name, and expanding a `[sweep]` table."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np

from market_sim.core.errors import InputError, suggest
from market_sim.core.limits import check_limit
from market_sim.market.observation import COEFFICIENTS, ROUNDS, TOTALS, USERS


def with_key(table: Any, key: str, value: Any, seen: str = "") -> Any:
    """A copy with one dotted key set. A list's entries go by position, label or kind."""
    head, _, rest = key.partition(".")
    if isinstance(table, list):
        place = _position(table, head, seen)
        changed = with_key(table[place], rest, value, f"{seen}{head}.") if rest else value
        return [*table[:place], changed, *table[place + 1 :]]
    if isinstance(table, str) and seen.split(".")[0] in ("mechanisms", "strategies", "value"):
        table = {"kind": table}
    if not isinstance(table, Mapping):
        raise InputError(f"{seen}{key}: {seen[:-1]} is not a table, so it has no keys")
    if seen == "sweep.":  # its keys are themselves dotted names
        return {**table, key: value}
    inner = with_key(table.get(head, {}), rest, value, f"{seen}{head}.") if rest else value
    return {**table, head: inner}


def _position(entries: list[Any], name: str, seen: str) -> int:
    if name.isdecimal() and int(name) < len(entries):
        return int(name)
    names = [str(e.get("label", e.get("kind")) if isinstance(e, Mapping) else e) for e in entries]
    if names.count(name) != 1:
        choices = [*names, *map(str, range(len(names)))]
        raise InputError(f"{seen}{name}: name exactly one entry. {suggest('', choices)}")
    return names.index(name)


def expand(sweep: Any) -> list[dict[str, Any]]:
    """Each point of the sweep as {key: value}. Lists form a grid; `paired` lists move together."""
    if not isinstance(sweep, Mapping):
        raise InputError('sweep must be a table, such as "experimenter.budget" = [10, 50]')
    grid = dict(sweep)
    paired = grid.pop("paired", [])
    groups = [dict(_lists(table)) for table in (paired if isinstance(paired, list) else [paired])]
    groups += [{key: values} for key, values in _lists(grid)]
    keys = [key for group in groups for key in group]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"sweep: {repeated[0]} is swept twice; keep one")
    axes = []
    for group in filter(None, groups):
        lengths = {key: len(values) for key, values in group.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"sweep.paired: the lists must be equally long (got {lengths})")
        axes.append(
            [dict(zip(group, row, strict=True)) for row in zip(*group.values(), strict=True)]
        )
    check_limit("runs", prod(map(len, axes)), "sweep fewer values")
    return [{k: v for part in point for k, v in part.items()} for point in product(*axes)]


def _lists(table: Any, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    if not isinstance(table, Mapping):
        raise InputError("sweep.paired must be a table of equally long lists")
    for key, values in table.items():
        if isinstance(values, Mapping):  # TOML reads an unquoted dotted key as nested tables
            yield from _lists(values, f"{prefix}{key}.")
        elif isinstance(values, list | tuple | range | np.ndarray) and len(values):
            yield (
                f"{prefix}{key}",
                values.tolist() if isinstance(values, np.ndarray) else list(values),
            )
        else:
            raise InputError(f"sweep.{prefix}{key}: give a list of values, such as [1, 2]")


def labels(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The points as result columns: one name per key, and one plain type per column."""
    columns = {}
    for key in points[0]:
        values = [v.item() if isinstance(v, np.generic) else v for v in (p[key] for p in points)]
        types = {type(value) for value in values}
        if types == {int, float}:
            values = [float(value) for value in values]
        elif types not in ({int}, {float}, {bool}):
            values = [_spell(value) for value in values]
        taken = key in {*ROUNDS, *USERS, *TOTALS, *COEFFICIENTS}
        columns[f"sweep.{key}" if taken else key] = values
    rows = [{key: values[i] for key, values in columns.items()} for i in range(len(points))]
    if len({tuple(row.values()) for row in rows}) < len(rows):
        raise InputError("sweep: two points have the same values; remove the repeat")
    return rows


def _spell(value: Any) -> str:
    if isinstance(value, Mapping):
        named = ("kind", "source", "distribution")
        return " ".join(_spell(v) if k in named else f"{k}={_spell(v)}" for k, v in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    return str(getattr(value, "__name__", value))
