"""The one reader for populations, bids and aggregates. Cells stay as typed until asked for."""

import csv
import logging
import lzma
import zlib
from importlib.util import find_spec
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from market_sim.core.errors import InputError, located, suggest
from market_sim.core.limits import check_table_size
from market_sim.tables.cells import as_text
from market_sim.tables.delimited import read_delimited
from market_sim.tables.format import TableFormat, setting, stated_decimal
from market_sim.tables.layout import SAMPLE, apply_header, find_header
from market_sim.tables.table import Table

_DAMAGED = (OSError, ValueError, LookupError, EOFError, BadZipFile, csv.Error)
_BADLY_PACKED = (zlib.error, lzma.LZMAError)
_SAVE_AGAIN = "save it again as CSV, xlsx or Parquet"
_log = logging.getLogger("market_sim")


def read_table(path: Path | str, format: TableFormat | None = None) -> Table:
    """Read delimited text (plain, gzip or zip), xlsx, Parquet, Stata or SPSS.

    Parameters
    ----------
    path
        The file.
    format
        How to read it. By default that is worked out from the table.

    Returns
    -------
    Table
        Its columns are checked as they are read.
    """
    path, format = Path(path), format or TableFormat()
    with located(path):
        if not path.is_file():
            raise InputError("there is no such file; check the path")
        try:
            if (frame := _read_typed(path)) is None:
                cells, separator = _read_cells(path, format)
        except InputError:
            raise
        except UnicodeError:
            raise InputError(
                f"this is not {format.encoding} text; save it as UTF-8 CSV, or set "
                f'{setting("encoding", "cp1252")}, or "utf-16" for Excel\'s Unicode text'
            ) from None
        except pd.errors.EmptyDataError:
            raise InputError("the file is empty; it needs a header and rows") from None
        except _DAMAGED + _BADLY_PACKED as error:
            problem = str(error).strip()
            raise InputError(f"cannot be read as a table ({problem}); {_SAVE_AGAIN}") from None
    if frame is not None:
        return from_frame(frame, str(path), format)
    return Table(cells, str(path), format, separator)


def from_frame(frame: pd.DataFrame, name: str, format: TableFormat | None = None) -> Table:
    """Make a table from a DataFrame, with rows numbered from 1.

    Parameters
    ----------
    frame
        A named index counts as columns.
    name
        What to call it in messages.
    format
        How to read it. By default that is worked out from the table.

    Returns
    -------
    Table
        Its columns are checked as they are read.
    """
    format = format or TableFormat()
    _warn_of_unused(name, format, "separator", "skip_rows", "header", "sheet")
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    return Table(frame.set_axis(frame.index + 1), name, format)


def _warn_of_unused(name: object, format: TableFormat, *keys: str) -> None:
    for key in keys:
        if getattr(format, key):
            _log.warning("%s: %s has no effect on this kind of table; remove it", name, key)


def _read_typed(path: Path) -> pd.DataFrame | None:
    """The table, if its format stores the names and types of its columns."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        import pyarrow.parquet as pq

        shape = pq.read_metadata(path)
        check_table_size(shape.num_rows, shape.num_columns)
        return pd.read_parquet(path)
    if suffix not in (".dta", ".sav", ".zsav") or not _is_binary(path):
        return None
    program, read = ("Stata", pd.read_stata) if suffix == ".dta" else ("SPSS", pd.read_spss)
    if program == "SPSS" and not find_spec("pyreadstat"):
        raise InputError('SPSS files need the spss extra: pip install "market-sim[spss]"')
    try:
        frame = read(path)
    except MemoryError:
        raise
    except Exception as error:  # a damaged file raises whatever its parser trips over
        problem = " ".join(str(error).split())
        raise InputError(f"cannot be read as a {program} file ({problem}); {_SAVE_AGAIN}") from None
    check_table_size(*frame.shape)
    return frame.convert_dtypes()  # whole numbers are stored as floats, but id 7 is not 7.0


def _is_binary(path: Path) -> bool:
    """Older data sets use .dta for plain text too."""
    with path.open("rb") as file:
        return b"\0" in file.read(1024)


def _read_cells(path: Path, format: TableFormat) -> tuple[pd.DataFrame, str | None]:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _warn_of_unused(path, format, "separator")
        return apply_header(path, _read_sheet(path, format), format), None
    _warn_of_unused(path, format, "sheet")
    cells, separator = read_delimited(path, format)
    return apply_header(path, cells, format), separator


def _read_sheet(path: Path, format: TableFormat) -> pd.DataFrame:
    with pd.ExcelFile(path) as workbook:
        sheets = [str(name) for name in workbook.sheet_names]
        if format.sheet is not None and format.sheet not in sheets:
            raise InputError(f"there is no sheet {format.sheet!r}. {suggest(format.sheet, sheets)}")
        if format.sheet is None and len(sheets) > 1:
            other = setting("sheet", sheets[1])
            _log.warning(
                "%s: reading the first of its sheets, %r; for another, set %s",
                path,
                sheets[0],
                other,
            )
        cells = pd.read_excel(
            workbook, format.sheet or 0, header=None, dtype=object, na_filter=False
        )
    # Errors such as #N/A arrive as nan. Spelt out, they get a notice that empty cells do not.
    cells = cells.iloc[format.skip_rows :].where(cells.notna(), "nan")
    cells = cells.apply(as_text, decimal=stated_decimal(format))
    cells = cells[(cells != "").any(axis=1)]
    if cells.empty:
        raise pd.errors.EmptyDataError
    start = find_header(path, {n: list(row) for n, row in cells.head(SAMPLE).iterrows()}, format)
    cells = cells.loc[start:]
    return cells.set_axis(cells.index + 1)
