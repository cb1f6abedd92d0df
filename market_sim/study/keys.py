"""Setting scenario keys by dotted name, so that no setting silently undoes another."""

from collections.abc import Mapping
from typing import Any

from market_sim.core.errors import InputError, suggest

Path = tuple[str, ...]
"""A key with each list entry named by its position, so that two spellings compare equal."""


def with_key(table: Any, key: str, value: Any, seen: Path = ()) -> tuple[Any, Path]:
    """A copy with one dotted key set, and its path. Entries go by position, label or kind."""
    head, _, rest = key.partition(".")
    if isinstance(table, list):
        place = _position(table, head, seen)
        path = (*seen, str(place))
        changed, path = with_key(table[place], rest, value, path) if rest else (value, path)
        return [*table[:place], changed, *table[place + 1 :]], path
    if isinstance(table, str) and seen[0] in ("mechanisms", "strategies", "value"):
        table = {"kind": table}
    if not isinstance(table, Mapping):
        above = ".".join(seen)
        raise InputError(f"{above}.{key}: {above} is not a table, so it has no keys")
    path = (*seen, head)
    inner, path = with_key(table.get(head, {}), rest, value, path) if rest else (value, path)
    return {**table, head: inner}, path


def _position(entries: list[Any], name: str, seen: Path) -> int:
    if name.isdecimal() and int(name) < len(entries):
        return int(name)
    names = [str(e.get("label", e.get("kind")) if isinstance(e, Mapping) else e) for e in entries]
    if names.count(name) != 1:
        choices = [*names, *map(str, range(len(names)))]
        raise InputError(
            f"{'.'.join((*seen, name))}: name exactly one entry. {suggest('', choices)}"
        )
    return names.index(name)


def covers(wide: Path, narrow: Path) -> bool:
    return narrow[: len(wide)] == wide


def holds(value: Any, path: Path) -> bool:
    """Does this value itself say something at `path`?"""
    if not path:
        return True
    if isinstance(value, list):
        return int(path[0]) < len(value) and holds(value[int(path[0])], path[1:])
    if isinstance(value, Mapping):
        return path[0] in value and holds(value[path[0]], path[1:])
    return path == ("kind",)  # a bare name stands for a table with that kind
