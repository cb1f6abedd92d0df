"""From delimited text to cells."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import pandas as pd

from market_sim.core.errors import InputError, log
from market_sim.core.limits import LIMITS, check_table_shape
from market_sim.tables.format import TableFormat, setting, stated_decimal
from market_sim.tables.layout import SAMPLE, find_header

_SEPARATORS = ",;\t|"
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_QUOTE_ADVICE = 'remove it, or put the cell in quotes and write the quote twice ("")'


def read_delimited(path: Path, format: TableFormat) -> tuple[pd.DataFrame, str]:
    """The stripped cells from the header down, by row number, and their separator."""
    with io.TextIOWrapper(_unpacked(path), format.encoding, newline="") as file:
        has_quotes = False
        for row, line in enumerate(file, 1):
            has_quotes |= '"' in line
            if "\0" in line:  # pandas would end the cell there, and so lose digits
                raise InputError(
                    f"row {row} holds a NUL byte, so the file is damaged or is UTF-16; export it "
                    f"again as UTF-8, or set {setting('encoding', 'utf-16-le')}"
                )
        file.seek(0)
        lines = list(islice(file, (format.skip_rows or 0) + SAMPLE))
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        # The csv module's own limit would let one long comment stop the whole file.
        csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
        separator, start, width = _find_table(path, lines, format)
        file.seek(0)
        for _ in range(start):
            file.readline()
        cells = _parse(file, separator, start, width)
    if has_quotes:
        _refuse_swallowed_rows(cells, separator)
    return cells.apply(lambda column: column.str.strip()), separator


def _unpacked(path: Path) -> Any:
    """The file's bytes. An archive may also hold folders, and the extras that macOS adds."""
    if (suffix := path.suffix.lower()) != ".zip":
        return _OPENERS.get(suffix, open)(path, "rb")
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", n)]
        if len(names) != 1:
            raise InputError(f"this archive holds {len(names)} files; unzip the one to read")
        return archive.open(names[0])


def _find_table(path: Path, lines: list[str], format: TableFormat) -> tuple[str, int, int]:
    """The separator, the number of lines above the table, and its width."""
    skipped = format.skip_rows or 0
    separator = format.separator
    if not skipped and lines and (excel := re.match(r'(?i)"?sep=(.)"?[,;\t|]*\s*$', lines[0])):
        skipped = 1
        separator = separator or excel[1]
        log.warning("%s: skipped Excel's sep= line, and split the cells at %r", path, separator)
    filled = [line for line in lines[skipped:] if not _is_empty(line)]
    if not filled:
        raise pd.errors.EmptyDataError
    separator = separator or _find_separator(filled, format)
    if (whole := _end_of_row(lines, skipped, separator)) > skipped:
        log.warning("%s: skipped %d lines, to the end of a quoted title", path, whole)
    rows = _rows(lines, whole, separator)
    if not rows:
        raise pd.errors.EmptyDataError
    check_table_shape(0, max(map(len, rows.values())))
    start = find_header(path, rows, format)
    return separator, start, len(rows[start])


def _is_empty(line: str) -> bool:
    return not line.strip(_SEPARATORS + ' "\r\n')


def _find_separator(lines: list[str], format: TableFormat) -> str:
    """The one that splits lines, most of them into the same number of cells."""

    def fit(separator: str, sample: list[str]) -> tuple[bool, bool, int, bool, int]:
        widths = Counter(len(row) for row in csv.reader(sample, delimiter=separator))
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]))
        as_named = width == len(format.header or [])
        return width > 1, as_named, count, separator != stated_decimal(format), width

    for sample in (lines, lines[-3:]):  # a long title can outnumber the rows of a short table
        fits = {separator: fit(separator, sample) for separator in _SEPARATORS}
        if max(fits.values())[0]:
            break
    return max(fits, key=lambda separator: fits[separator])


def _end_of_row(lines: list[str], skipped: int, separator: str) -> int:
    """The lines to skip so as not to start inside a quoted cell."""
    reader = csv.reader(lines, delimiter=separator, strict=True)
    with suppress(csv.Error, StopIteration):  # a title need not be valid CSV
        while reader.line_num < skipped:
            next(reader)
        return reader.line_num
    return skipped


def _rows(lines: list[str], skipped: int, separator: str) -> dict[int, list[str]]:
    """The rows that are not empty, by the number of lines above each."""
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True)
    rows = {}
    above = skipped
    for row in reader:
        if not _is_empty("".join(row)):
            rows[above] = row
        above = skipped + reader.line_num
    return rows


def _parse(text: IO[str], separator: str, start: int, width: int) -> pd.DataFrame:
    def too_wide(row: int, seen: object) -> InputError:
        return InputError(
            f"row {row} has {seen} cells but the header has {width}; put quotes around cells "
            "that hold the separator, such as numbers with commas"
        )

    most = min(LIMITS["users"], LIMITS["cells (users × features)"] // width)
    try:
        cells = pd.read_csv(
            text,
            sep=separator,
            header=None,
            names=range(width + 1),  # one spare, as some programs end data rows with a separator
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            nrows=most + 2,
        )
    except pd.errors.ParserError as error:
        if ragged := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise too_wide(start + int(ragged[1]), ragged[2]) from None
        if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            row = start + int(unclosed[1]) + 1
            raise InputError(f"row {row} has a quote that never closes; {_QUOTE_ADVICE}") from None
        raise
    check_table_shape(len(cells) - 1, width)
    cells = cells.set_axis(cells.index + start + 1).fillna("")
    if (spilled := cells.pop(width).str.strip(" \t") != "").any():
        raise too_wide(spilled.idxmax(), width + 1)
    return cells


def _refuse_swallowed_rows(cells: pd.DataFrame, separator: str) -> None:
    """Two stray quotes make one cell of all between them, and the rows there would be lost."""
    last = cells.shape[1] - 1

    def holds_rows(cell: str, place: int) -> bool:
        first, *middle, final = (line.count(separator) for line in re.split("[\r\n]+", cell))
        joins_two_rows = first >= last - place and final >= place
        return bool(re.search(r"\d", cell)) and (joins_two_rows or max(middle, default=-1) >= last)

    suspects = [
        (row, cell)
        for place, (_, column) in enumerate(cells.items())
        for row, cell in column[column.str.contains("[\r\n]")].items()
        if holds_rows(cell, place)
    ]
    if suspects:
        row, cell = min(suspects)
        raise InputError(
            f"row {row} has a stray quote, which swallows the rows below it ({cell[:60]!r}); "
            f"{_QUOTE_ADVICE}. If that really is one cell, take out its line breaks"
        )
