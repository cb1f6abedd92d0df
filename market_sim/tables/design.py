"""From a table's columns to a matrix of features, for scenarios and for real auctions alike."""

import logging
import unicodedata
from typing import Any

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.limits import check_limit, check_table_size
from market_sim.core.numeric import Floats, Mask
from market_sim.tables.table import Table

_log = logging.getLogger("market_sim")


def varies(numbers: Floats) -> Mask:
    """By column, and by more than rounding, which standardising would blow up to variance 1."""
    return np.asarray(np.ptp(numbers, axis=0) > 1e-14 * np.abs(numbers).max(axis=0))


def spreads(X: Floats) -> Floats:
    """Each column's standard deviation, or infinity if it does not vary."""
    return np.where(varies(X), X.std(axis=0), np.inf)


def standardised(X: Floats) -> Floats:
    """Each column with mean 0 and variance 1, or all zero if it does not vary."""
    return np.asarray((X - X.mean(axis=0)) / spreads(X) + 0.0)  # adding 0 turns −0 into 0


def whitened(X: Floats) -> Floats:
    """Uncorrelated columns whose variances add up to 1. Recoding X only rotates the result."""
    standard = standardised(X)
    _, singular, directions = np.linalg.svd(standard, full_matrices=False)
    kept = singular > 1e-7 * singular.max(initial=0)
    turn = directions[kept].T / singular[kept] * np.sqrt(len(X) / max(1, kept.sum()))
    # Identical people must stay exactly tied, which a matrix product does not promise.
    distinct, whose = np.unique(standard, axis=0, return_inverse=True)
    return np.asarray((distinct @ turn)[whose.ravel()])


def names_people(table: Table, column: str) -> bool:
    """Does this column differ on most rows, as names and ids do?"""
    return len(set(table.text(column))) > len(table) / 2


def design_matrix(
    table: Table,
    features: list[str],
    categorical: set[str],
    to_omit: str = "add it to population.exclude",
) -> tuple[Floats, list[str]]:
    """Numbers, with their mean in blanks; labels as 0/1 columns, leaving out the commonest.

    `to_omit` tells the user how to do without a column.
    """
    levels = {
        name: _levels(table, name, name in categorical, to_omit)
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
            raise InputError(f"{table.name}: {name!r} has no values; {to_omit}")
        values = np.unique(numbers[~blanks])
        if 2 < len(values) <= min(8, len(table) / 10) and (np.diff(values) == 1).all():
            _log.info(
                "%r is read as a quantity; if its %d values are codes, list it as categorical",
                name,
                len(values),
            )
        if blanks.any():
            _log.warning("%s: filled %d cells of %r with its mean", table.name, blanks.sum(), name)
            # The mean of equal numbers can differ from them by rounding.
            mean = np.clip(np.nanmean(numbers), np.nanmin(numbers), np.nanmax(numbers))
            numbers = np.where(blanks, mean, numbers)
        columns[name] = numbers
    if not columns:
        raise InputError(f"{table.name}: none of the features varies; choose others")
    return np.column_stack(list(columns.values())).astype(np.float64), list(columns)


def _levels(table: Table, name: str, declared: bool, to_omit: str) -> list[str]:
    labels, counts = np.unique(table.text(name), return_counts=True)
    check_limit("categories in a column", len(labels), f"for {name!r} of {table.name}, {to_omit}")
    if not declared:
        if names_people(table, name):
            raise InputError(
                f"{table.name}: column {name!r} is text that differs on most rows; "
                f"name it as the id, or {to_omit}"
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
