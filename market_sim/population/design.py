"""From a table's rows and columns to a matrix of features."""

import logging
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from market_sim.core.errors import InputError, suggest
from market_sim.core.limits import check_limit, check_table_size
from market_sim.core.numeric import Floats, Mask
from market_sim.tables import Table

_log = logging.getLogger("market_sim")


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
        _log.info("%s: population.where keeps %d of %d rows", table.name, kept.sum(), len(kept))
    return table.where(kept)


def _meets(table: Table, column: str, wanted: Any) -> Mask:
    options = _listed(wanted)
    if _is_text(wanted):
        cells = table.text(column)
        options = [unicodedata.normalize("NFC", option) for option in options]
    else:
        cells = table.numbers(column, None)
    if _is_range(wanted):
        low, high = wanted.get("min", -np.inf), wanted.get("max", np.inf)
        return np.asarray((cells >= low) & (cells <= high))
    for option in options:
        if not (cells == option).any():
            guess = suggest(option, filter(None, dict.fromkeys(table.text(column))))
            _log.warning(
                "%s: population.where lists %r, which no row has in %r. %s",
                *(table.name, option, column, guess),
            )
    return np.isin(cells, options)


def _listed(wanted: Any) -> list[Any]:
    return wanted if isinstance(wanted, list) else [wanted]


def _is_text(wanted: Any) -> bool:
    return all(isinstance(option, str) for option in _listed(wanted))


def _is_range(wanted: Any) -> bool:
    is_bounds = isinstance(wanted, dict) and set(wanted) <= {"min", "max"}
    return is_bounds and _all_numbers(wanted.values())


def _all_numbers(things: Any) -> bool:
    return all(isinstance(thing, int | float) for thing in things)


def varies(numbers: Floats) -> Mask:
    """By column, and by more than rounding, which standardising would blow up to variance 1."""
    return np.asarray(np.ptp(numbers, axis=0) > 1e-14 * np.abs(numbers).max(axis=0))


def design_matrix(
    table: Table, features: list[str], categorical: set[str]
) -> tuple[Floats, list[str]]:
    """Numbers, with their mean in blanks; labels as 0/1 columns, leaving out the commonest."""
    levels = {
        name: _levels(table, name, name in categorical)
        for name in features
        if name in categorical or table.is_text(name)
    }
    check_table_size(len(table), sum(len(levels.get(name, "1")) for name in features))
    columns: dict[str, Any] = {}
    for name in features:
        if name in levels:
            labels = table.text(name)
            columns |= {f"{name}={level}": labels == level for level in levels[name]}
            continue
        numbers = table.numbers(name, None)
        if (blanks := np.isnan(numbers)).all():
            raise InputError(f"{table.name}: {name!r} has no values; add it to population.exclude")
        if blanks.any():
            _log.warning("%s: filled %d cells of %r with its mean", table.name, blanks.sum(), name)
            # The mean of equal numbers can differ from them by rounding.
            mean = np.clip(np.nanmean(numbers), np.nanmin(numbers), np.nanmax(numbers))
            numbers = np.where(blanks, mean, numbers)
        columns[name] = numbers
    if not columns:
        raise InputError(f"{table.name}: none of the features varies; choose others")
    return np.column_stack(list(columns.values())).astype(np.float64), list(columns)


def _levels(table: Table, name: str, declared: bool) -> list[str]:
    labels, counts = np.unique(table.text(name), return_counts=True)
    fix = f"add {name!r} of {table.name} to population.exclude"
    check_limit("categories in a column", len(labels), fix)
    if not declared:
        if len(labels) > len(table) / 2:
            raise InputError(
                f"{table.name}: column {name!r} is text that differs on most rows; "
                "name it in population.id, or add it to population.exclude"
            )
        _log.warning("%s: %r holds no numbers, so it is read as categorical", table.name, name)
    _warn_of_twins(table, name, labels)
    return list(np.delete(labels, counts.argmax()))


def _warn_of_twins(table: Table, name: str, labels: np.ndarray) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        if (twin := seen.setdefault(plain, label)) != label:
            _log.warning(
                "%s: %r and %r count as two categories of %r; if they are one, spell them alike",
                *(table.name, twin, label, name),
            )
            return
