"""Cells that cannot be used, and how they are listed."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.numeric import Mask

SCREENFUL = 15
SAVE_AGAIN = "save it again as CSV, xlsx or Parquet"


class Fault(NamedTuple):
    column: str
    rows: Mask
    problem: str | Callable[[int], str]
    """`{cell}` stands for the cell's text. A function is given the row's position."""
    skippable: bool = True


def rows_of(faults: Iterable[Fault], length: int) -> Mask:
    rows = np.zeros(length, dtype=bool)
    for fault in faults:
        rows |= fault.rows
    return rows


def listing(faults: list[Fault], text: Callable[[str], pd.Series]) -> list[str]:
    """A line for each of the first bad cells, then a count of the rest by column."""
    cells = sorted(
        (int(place), kind)
        for kind, fault in enumerate(faults)
        for place in np.flatnonzero(fault.rows)[:SCREENFUL]
    )
    unlisted: Counter[str] = Counter()
    for fault in faults:
        unlisted[fault.column] += int(fault.rows.sum())
    lines = []
    for place, kind in cells[:SCREENFUL]:
        column, _, problem, _ = faults[kind]
        typed = text(column)
        problem = problem if isinstance(problem, str) else problem(place)
        problem = problem.replace("{cell}", repr(typed.iloc[place][:60]))
        lines.append(f"row {typed.index[place]}, column {column!r}: {problem}")
        unlisted[column] -= 1
    if rest := (+unlisted).most_common():
        columns = abridged([f"{count:,} in {column!r}" for column, count in rest])
        noun = "cell" if unlisted.total() == 1 else "cells"
        lines.append(f"and {unlisted.total():,} more bad {noun}: {columns}")
    return lines


def abridged(items: list[str], most: int = 8) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
