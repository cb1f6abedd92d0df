"""CSV that a spreadsheet will not run."""

from collections.abc import Iterable
from typing import TextIO

import pandas as pd


def _as_text(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    text = cells.astype(str).where(cells.notna(), "")
    formula = text.str.match(r"(?:\s*[=+\-@]|[\t\r])").to_numpy(dtype=bool, copy=True)
    formula[formula] = [not pd.api.types.is_number(cell) for cell in cells[formula]]
    return text.mask(formula, "'" + text)


def write_csv(parts: Iterable[pd.DataFrame], file: TextIO) -> None:
    """Write a table as CSV. Text that starts like a formula gets a leading apostrophe.

    Parameters
    ----------
    parts
        Frames with the same columns, which are written one after another.
    file
        An open text file.
    """
    for place, frame in enumerate(parts):
        names = _as_text(pd.Series(frame.columns, dtype=str)).tolist()
        safe = frame.assign(**{name: _as_text(frame[name]) for name in frame.columns})
        # A cell with a carriage return is quoted only if rows end in one, so they do at first.
        text = safe.to_csv(index=False, header=False if place else names, lineterminator="\r\n")
        pieces = text.split('"')
        pieces[::2] = [unquoted.replace("\r\n", "\n") for unquoted in pieces[::2]]
        file.write('"'.join(pieces))
