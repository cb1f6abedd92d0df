"""Which of a table's rows belong to a population."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from market_sim.core.errors import InputError, log, suggest
from market_sim.core.numeric import Mask
from market_sim.tables import Table
from market_sim.tables.cells import having


def matching_rows(table: Table, where: Mapping[str, Any]) -> Table:
    """The rows that meet every condition. A missing cell meets none."""
    numeric = [table.column(name) for name, wanted in where.items() if not _is_text(wanted)]
    for name, wanted in where.items():
        if not (_is_text(wanted) or _is_range(wanted) or _all_numbers(_listed(wanted))):
            raise InputError(
                f"where.{name}: give a value, a list of numbers or of texts, or "
                f"{{min = 0, max = 9}} (got {wanted!r})"
            )
    table = table.checked(numbers=dict.fromkeys(numeric))
    kept = np.ones(len(table), dtype=bool)
    for name, wanted in where.items():
        kept &= _meets(table, table.column(name), wanted)
    if where:
        log.info("%s: population.where keeps %d of %d rows", table.name, kept.sum(), len(kept))
    return table.where(kept)


def _meets(table: Table, column: str, wanted: Any) -> Mask:
    if _is_range(wanted):
        numbers = table.numbers(column, None)
        low, high = wanted.get("min", -np.inf), wanted.get("max", np.inf)
        return np.asarray((numbers >= low) & (numbers <= high))
    labels = table.text(column)
    kept = np.zeros(len(table), dtype=bool)
    for option in _listed(wanted):
        rows = having(labels, option) if _is_text(option) else table.numbers(column, None) == option
        place = f"{table.name}: population.where lists {option!r}, which"
        if not rows.any():
            guess = suggest(option, filter(None, dict.fromkeys(labels)))
            raise InputError(f"{place} no row has in {column!r}; correct or remove it. {guess}")
        if not _is_text(option) and len(spellings := sorted(set(labels[rows]))) > 1:
            raise InputError(
                f"{place} {column!r} spells as {' and as '.join(spellings)}, and those may be "
                "different codes; list the ones that you mean as text, in quotes"
            )
        kept |= rows
    return kept


def _listed(wanted: Any) -> list[Any]:
    return wanted if isinstance(wanted, list) else [wanted]


def _is_text(wanted: Any) -> bool:
    return all(isinstance(option, str) for option in _listed(wanted))


def _is_range(wanted: Any) -> bool:
    is_bounds = isinstance(wanted, dict) and set(wanted) <= {"min", "max"}
    return is_bounds and _all_numbers(wanted.values())


def _all_numbers(things: Any) -> bool:
    return all(isinstance(thing, int | float) for thing in things)
