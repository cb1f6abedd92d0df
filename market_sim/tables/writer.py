"""CSV that a spreadsheet will not run."""

from collections.abc import Iterable
from typing import TextIO

import pandas as pd

from market_sim.tables.table import NUMBER


def _as_text(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    cells = cells.astype(str)
    formula = cells.str.match(r"\s*[=+\-@]|[\t\r]", na=False) & ~cells.str.fullmatch(
        NUMBER, na=False
    )
    return cells.mask(formula, "'" + cells)


def write_csv(parts: Iterable[pd.DataFrame], file: TextIO) -> None:
    """Write the parts of one table. Text that starts like a formula gets a leading apostrophe."""
    for place, frame in enumerate(parts):
        names = _as_text(pd.Series(frame.columns, dtype=str)).tolist()
        safe = frame.assign(**{name: _as_text(frame[name]) for name in frame.columns})
        safe.to_csv(file, index=False, header=False if place else names, lineterminator="\n")
