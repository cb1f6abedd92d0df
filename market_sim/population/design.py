"""From a table's rows and columns to a matrix of features."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.limits import check_limit, check_table_size
from market_sim.core.numeric import Floats, Mask
from market_sim.tables import Table

_log = logging.getLogger("market_sim")
_IF_BLANK = 'fill it in, exclude the column, or set on_missing = "drop" or "mean"'


def matching_rows(table: Table, where: Mapping[str, Any]) -> Mask:
    """The rows that meet every condition. A missing cell meets none."""
    kept = np.ones(len(table), dtype=bool)
    for name, wanted in where.items():
        column = table.column(name)
        options = wanted if isinstance(wanted, list) else [wanted]
        if all(isinstance(option, str) for option in options):
            kept &= np.isin(table.text(column), options)
        elif _all_numbers(options):
            kept &= np.isin(table.numbers(column, None), options)
        elif (
            isinstance(wanted, dict)
            and set(wanted) <= {"min", "max"}
            and _all_numbers(wanted.values())
        ):
            numbers = table.numbers(column, None)
            kept &= (numbers >= wanted.get("min", -np.inf)) & (numbers <= wanted.get("max", np.inf))
        else:
            raise InputError(
                f"where.{name}: give a value, a list of numbers or of texts, or "
                f"{{min = 0, max = 9}} (got {wanted!r})"
            )
    if where:
        _log.info("%s: population.where keeps %d of %d rows", table.name, kept.sum(), len(kept))
    return kept


def _all_numbers(things: Any) -> bool:
    return all(isinstance(thing, int | float) for thing in things)


def design_matrix(
    table: Table, features: list[str], categorical: set[str], fill_blanks: bool
) -> tuple[Floats, list[str]]:
    """Numbers as they are; labels as 0/1 columns, leaving out the commonest."""
    levels = {
        name: _levels(table, name, name in categorical, fill_blanks)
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
        numbers = table.numbers(name, None if fill_blanks else _IF_BLANK)
        if (blanks := np.isnan(numbers)).any():
            _log.warning("%s: filled %d cells of %r with its mean", table.name, blanks.sum(), name)
            numbers = np.where(blanks, np.nanmean(numbers), numbers)
        columns[name] = numbers
    if not columns:
        raise InputError(f"{table.name}: none of the features varies; choose others")
    return np.column_stack(list(columns.values())).astype(np.float64), list(columns)


def _levels(table: Table, name: str, declared: bool, allow_blanks: bool) -> list[str]:
    if not allow_blanks and (blanks := table.blanks(name)).any():
        table.refuse(name, blanks, f"there is no value; {_IF_BLANK}")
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
    return list(np.delete(labels, counts.argmax()))
