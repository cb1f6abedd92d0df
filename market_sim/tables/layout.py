"""Where the header and the data are, among the rows of a text file or a worksheet."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError, log
from market_sim.tables.cells import NUMBER, fits, looks_numeric
from market_sim.tables.format import TableFormat, setting

SAMPLE = 50
"""How many rows are looked at to find the separator and the header."""


def find_header(path: Path, rows: dict[int, list[str]], format: TableFormat) -> int:
    """How many lines lie above the table. `rows` are the first ones, by the lines above each."""
    above = list(rows)
    place = 0 if format.header is not None else _header_place(list(rows.values()))
    if not place:
        return above[0]
    if format.skip_rows is not None or _has_number(rows[above[place]]):
        raise InputError(
            f"row {above[0] + 1} looks like a title, not the header; "
            f"set {setting('skip_rows', above[place])}, or add a header if there is none"
        )
    log.warning("%s: took row %d as the header, and skipped what is above", path, above[place] + 1)
    return above[place]


def _header_place(rows: list[list[str]]) -> int:
    used = [{column for column, cell in enumerate(row) if cell.strip()} for row in rows]
    filled = [len(columns) for columns in used]
    usual = max(filled[:10])
    wide = next(place for place, n in enumerate(filled) if n > max(1, usual / 2) or n == usual)

    def names_all(place: int) -> bool:
        below = sorted(set().union(*used[place:]))
        return used[place] >= set(below[1:])  # the first may be a saved index

    if names_all(wide):
        return wide
    # Export details can be nearly as wide as the table, or run to many lines.
    for place in range(wide + 1, len(rows) - 1):
        if filled[place] > max(filled[:place]) and names_all(place):
            return wide if _has_number(rows[place]) else place
    return wide


def _has_number(row: list[str]) -> bool:
    return bool(looks_numeric(pd.Series(row, dtype=str)).any())


def apply_header(path: Path, cells: pd.DataFrame, format: TableFormat) -> pd.DataFrame:
    """From stripped text that starts with the header, to named columns of data."""
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0) | (format.header is not None)]
    _refuse_total(cells)
    if format.header is not None:
        if len(format.header) != cells.shape[1]:
            raise InputError(f"header has {len(format.header)} names for {cells.shape[1]} columns")
        return cells.set_axis(format.header, axis=1)
    if fits(cells.iloc[0], f"({NUMBER})?").all():
        raise InputError(
            f"row {cells.index[0]} holds numbers, so there seems to be no header; add one, "
            f"or name the columns with {setting('header', 'a,b,c')}"
        )
    data = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    if extra := _qualtrics_rows(data):
        rows = " and ".join(f"row {row}" for row in data.index[:extra])
        log.warning("%s: skipped %s, where Qualtrics describes the columns", path, rows)
    return data.iloc[extra:]


def refuse_spilled_cells(data: pd.DataFrame) -> None:
    """In text, a separator inside a cell pushes the rest of its row past the last name."""
    named = np.flatnonzero(data.columns != "")
    last, beyond = data.iloc[:, named[-1]], data.iloc[:, named[-1] + 1 :]
    for _, column in beyond.items():
        strays = column[column != ""]
        # Words beside a column of numbers are a remark: they cannot have come from it.
        if looks_numeric(strays).any() or not looks_numeric(last[last != ""]).all():
            raise InputError(
                f"row {strays.index[0]} has a cell in a column with no name; name the column, or "
                "put quotes around cells that hold the separator"
            )


def _refuse_total(cells: pd.DataFrame) -> None:
    end = cells.tail(SAMPLE)
    above_footnotes = end[(end != "").sum(axis=1) > 1].tail(1)
    for row, first in pd.concat([end.tail(1), above_footnotes]).iloc[:, :1].itertuples():
        if re.fullmatch("(?i)((grand )?totals?|sum):?", first):
            raise InputError(f"row {row} looks like a total; delete it, or rename it")


def _qualtrics_rows(data: pd.DataFrame) -> int:
    """Under the header come the questions and then, except in xlsx, a row of import ids."""
    for place in range(min(2, len(data))):
        if data.iloc[place].str.match(r"""\{["']ImportId["']""").any():
            return place + 1
    first = zip(data.columns, data.iloc[0], strict=True) if len(data) else ()
    return int(bool({("StartDate", "Start Date"), ("ResponseId", "Response ID")} & set(first)))
