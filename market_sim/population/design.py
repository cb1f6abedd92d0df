"""From a table's columns to a matrix of features, for scenarios and for real auctions alike."""

from typing import Any

import numpy as np

from market_sim.core.errors import InputError, log
from market_sim.core.limits import check_limit, check_table_size
from market_sim.core.numeric import Floats
from market_sim.tables.features import names_people, unit_in
from market_sim.tables.table import Table


def design_matrix(
    table: Table,
    features: list[str],
    categorical: set[str],
    to_omit: str = "add it to population.exclude",
    fewest: int = 1,
) -> tuple[Floats, list[str]]:
    """Numbers, with their mean in blanks; labels as 0/1 columns, leaving out the commonest.

    `to_omit` tells the user how to do without a column. A label that is on fewer than `fewest` rows
    gets no column, so it counts as the commonest.
    """
    levels = {
        name: _levels(table, name, name in categorical, to_omit, fewest)
        for name in features
        if name in categorical or table.is_text(name)
    }
    check_table_size(len(table), sum(len(levels[n]) if n in levels else 1 for n in features))
    columns: dict[str, Any] = {}
    for name in features:
        if name in levels:
            labels = table.categories(name)
            columns |= {f"{name}={level}": labels == level for level in levels[name]}
            continue
        numbers = table.numbers(name, None)
        if (blanks := np.isnan(numbers)).all():
            raise InputError(f"{table.name}: {name!r} has no values; {to_omit}")
        values = np.unique(numbers[~blanks])
        if 2 < len(values) <= min(8, len(table) / 10) and (np.diff(values) == 1).all():
            advice = f"if its {len(values)} values are codes, list it as categorical"
            log.info(f"{name!r} is read as a quantity; {advice}")
        if blanks.any():
            log.warning("%s: filled %d cells of %r with its mean", table.name, blanks.sum(), name)
            # The mean of equal numbers can differ from them by rounding.
            mean = np.clip(np.nanmean(numbers), np.nanmin(numbers), np.nanmax(numbers))
            numbers = np.where(blanks, mean, numbers)
        columns[name] = numbers
    if not columns:
        return np.empty((len(table), 0)), []
    return np.column_stack(list(columns.values())).astype(np.float64), list(columns)


def _levels(table: Table, name: str, declared: bool, to_omit: str, fewest: int) -> list[str]:
    labels, counts = np.unique(table.categories(name), return_counts=True)
    if not declared:
        if not any(labels):
            raise InputError(f"{table.name}: {name!r} has no values; {to_omit}")
        if cell := unit_in(table, name):
            raise InputError(
                f"{table.name}: column {name!r} has cells such as {cell!r}; remove the unit to use "
                f"them as numbers, or list the column as categorical, or {to_omit}"
            )
        if names_people(table, name):
            raise InputError(
                f"{table.name}: column {name!r} is text that differs on most rows; "
                f"name it as the id, or {to_omit}"
            )
        log.info("%s: %r holds no numbers, so it is read as categorical", table.name, name)
    check_limit("categories in a column", len(labels), f"for {name!r} of {table.name}, {to_omit}")
    has_column = counts >= fewest
    has_column[counts.argmax()] = False
    return list(labels[has_column])
