"""The one reader for populations, bids and aggregates. Cells stay as typed until asked for."""

import csv
import logging
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow.parquet as pq

from market_sim.core.errors import InputError, located, suggest
from market_sim.core.limits import LIMITS, check_table_size
from market_sim.tables.format import TableFormat, setting
from market_sim.tables.table import NUMBER, Table

_SEPARATORS = ",;\t|"
_log = logging.getLogger("market_sim")


def read_table(path: Path | str, format: TableFormat | None = None) -> Table:
    """Read delimited text (plain, gzip or zip), xlsx or Parquet."""
    path, format = Path(path), format or TableFormat()
    with located(path):
        if not path.is_file():
            raise InputError("there is no such file; check the path")
        try:
            if path.suffix.lower() in (".parquet", ".pq"):
                shape = pq.read_metadata(path)
                check_table_size(shape.num_rows, shape.num_columns)
                frame = pd.read_parquet(path)
            elif path.suffix.lower() in (".xlsx", ".xlsm"):
                frame = _apply_header(_read_sheet(path, format), format)
            else:
                frame = _apply_header(_read_text(path, format), format)
        except InputError:
            raise
        except UnicodeError:
            raise InputError(
                f"this is not {format.encoding} text; save it as UTF-8, or set "
                f'{setting("encoding", "cp1252")}, or "utf-16" for Excel\'s Unicode text'
            ) from None
        except pd.errors.EmptyDataError:
            raise InputError("the file is empty; it needs a header and rows") from None
        except (OSError, ValueError, LookupError, EOFError, BadZipFile, zlib.error, csv.Error) as e:
            raise InputError(_explain(str(e).strip())) from None
    if path.suffix.lower() in (".parquet", ".pq"):
        return from_frame(frame, str(path), format)
    return Table(frame, str(path), format)


def from_frame(frame: pd.DataFrame, name: str, format: TableFormat | None = None) -> Table:
    """A DataFrame as a table, with rows numbered from 1. A named index counts as columns."""
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    return Table(frame.set_axis(frame.index + 1), name, format or TableFormat())


def _explain(problem: str) -> str:
    if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", problem):
        expected, row, seen = ragged.groups()
        return (
            f"row {row} has {seen} cells but the header has {expected}; put quotes around cells "
            "that hold the separator, such as numbers with commas"
        )
    return f"cannot be read as a table ({problem}); save it again as CSV, xlsx or Parquet"


def _unzipped(path: Path) -> Path | IO[bytes]:
    """pandas would refuse an archive that has a folder in it, or the extras that macOS adds."""
    if path.suffix.lower() != ".zip":
        return path
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", n)]
        if len(names) != 1:
            raise InputError(f"this archive holds {len(names)} files; unzip the one to read")
        return archive.open(names[0])


def _read_text(path: Path, format: TableFormat) -> pd.DataFrame:
    as_typed = {
        "header": None,
        "dtype": str,
        "na_filter": False,
        "skip_blank_lines": False,
        "encoding": format.encoding,
    }
    lines = pd.read_csv(
        _unzipped(path),
        sep="\x1f",
        names=[0],
        quoting=csv.QUOTE_NONE,
        nrows=format.skip_rows + 50,
        **as_typed,
    )[0].iloc[format.skip_rows :]
    lines = lines[lines.str.strip(_SEPARATORS + ' "') != ""]
    if lines.empty:
        raise pd.errors.EmptyDataError
    start = int(lines.index[0])
    fits = {mark: _fit(lines.tolist(), mark, format.decimal) for mark in _SEPARATORS}
    separator = format.separator or max(fits, key=lambda mark: fits[mark])
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    if format.header is None:
        _refuse_title(rows, lines.index.tolist())
    width = len(rows[0])
    check_table_size(0, width)
    most = min(LIMITS["users"], LIMITS["cells (users × features)"] // width)
    cells = pd.read_csv(
        _unzipped(path),
        sep=separator,
        skiprows=start,
        names=range(width + 1),  # one spare, as some programs end data rows with a separator
        skipinitialspace=True,
        nrows=most + 2,
        **as_typed,
    )
    check_table_size(len(cells) - 1, width)
    cells = cells.set_axis(cells.index + start + 1).fillna("")
    if (spilled := cells.pop(width).str.strip() != "").any():
        raise ValueError(f"Expected {width} fields in line {spilled.idxmax()}, saw {width + 1}")
    return cells


def _fit(lines: list[str], separator: str, decimal: str) -> tuple[bool, int, bool, int]:
    """A separator fits if it splits lines, most of them into the same number of cells."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator))
    width, count = max(widths.items(), key=lambda item: (item[1], item[0]))
    return width > 1, count, separator != decimal, width


def _refuse_title(rows: list[list[str]], lines_above: list[int]) -> None:
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = max(filled[:10])
    header = next(
        place for place, count in enumerate(filled) if count > max(1, usual / 2) or count == usual
    )
    if header:
        raise InputError(
            f"row {lines_above[0] + 1} looks like a title, not the header; "
            f"set {setting('skip_rows', lines_above[header])}"
        )


def _read_sheet(path: Path, format: TableFormat) -> pd.DataFrame:
    with pd.ExcelFile(path) as workbook:
        sheets = [str(name) for name in workbook.sheet_names]
        if format.sheet is not None and format.sheet not in sheets:
            raise InputError(f"there is no sheet {format.sheet!r}. {suggest(format.sheet, sheets)}")
        if format.sheet is None and len(sheets) > 1:
            _log.warning("%s: reading the first of its sheets, %r", path, sheets[0])
        cells = pd.read_excel(
            workbook, format.sheet or 0, header=None, dtype=object, na_filter=False
        )
    # A cell that is already a number is spelt the way text cells are said to be.
    cells = cells.iloc[format.skip_rows :].map(
        lambda cell: (
            str(cell).replace(".", format.decimal) if isinstance(cell, float) else str(cell)
        )
    )
    cells = cells[(cells != "").any(axis=1)]
    if cells.empty:
        raise pd.errors.EmptyDataError
    if format.header is None:
        _refuse_title(cells.head(50).to_numpy().tolist(), cells.index.tolist())
    return cells.set_axis(cells.index + 1)


def _apply_header(cells: pd.DataFrame, format: TableFormat) -> pd.DataFrame:
    cells = cells.apply(lambda column: column.str.strip())
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0) | (format.header is not None)]
    if cells.iloc[-1, :1].str.fullmatch(r"(?i)((grand )?totals?|sum):?").any():
        raise InputError(f"row {cells.index[-1]} looks like a total; delete it, or rename it")
    if format.header is not None:
        if len(format.header) != cells.shape[1]:
            raise InputError(f"header has {len(format.header)} names for {cells.shape[1]} columns")
        return cells.set_axis(format.header, axis=1)
    if cells.iloc[0].str.fullmatch(f"({NUMBER})?").all():
        raise InputError(
            f"row {cells.index[0]} holds numbers, so there seems to be no header; add one, "
            f"or name the columns with {setting('header', 'a,b,c')}"
        )
    for column in cells.columns[1:][cells.iloc[0, 1:] == ""]:  # the first may be a saved index
        raise InputError(
            f"row {(cells[column] != '').idxmax()} has a cell in a column with no name; name the "
            "column, or put quotes around cells that hold the separator"
        )
    return cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
