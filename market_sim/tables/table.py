"""Named columns of cells, turned into numbers or text with errors that name the row."""

import logging
import re
import unicodedata
from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Floats, Mask
from market_sim.tables.format import TableFormat, setting

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_DOTTED_DATE = r"\d\d?\.\d\d?\.\d{2,4}"
_MISSING_MARKS = {"?", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "missing"}


def _key(name: str) -> str:
    """Names match whatever their letter case, spacing or Unicode form."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


class Table:
    """`cells` is indexed by the row numbers that the user sees in their file."""

    def __init__(self, cells: pd.DataFrame, name: str, format: TableFormat) -> None:
        titles = [str(title).strip() for title in cells.columns]
        self.names = [title for title in titles if title]
        """The columns that have a name. Others, such as a saved index, are never used."""
        self._cells = cells.loc[:, [bool(title) for title in titles]].set_axis(self.names, axis=1)
        self.name, self._format = name, format
        if repeated := self._cells.columns[self._cells.columns.duplicated()].tolist():
            raise InputError(f"{name}: two columns are named {repeated[0]!r}; rename one")

    def __len__(self) -> int:
        return len(self._cells)

    def matches(self, name: str) -> list[str]:
        """The columns that go by this name; an exact spelling wins."""
        return [name] if name in self.names else [n for n in self.names if _key(n) == _key(name)]

    def column(self, name: str, fix: str = "") -> str:
        """The file's own spelling of a column's name."""
        found = self.matches(name)
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.name}: {name!r} could be any of {found}; spell it exactly")
        if any(re.fullmatch(NUMBER, title) for title in self.names):
            fix = f"If the file has no header, set {setting('header', 'a,b,c')}. {fix}"
        elif len(self.names) == 1:
            fix = f"If the file has several columns, set {setting('separator', ':')}. {fix}"
        message = f"{self.name}: there is no column {name!r}. {suggest(name, self.names)} {fix}"
        raise InputError(message.strip())

    def others(self, used: Iterable[str | None]) -> list[str]:
        taken = set(used)
        return [name for name in self.names if name not in taken]

    def features(self, named: list[str] | None, used: list[str | None]) -> list[str]:
        """The named columns, or else every numeric one not yet used. Logs the choice."""
        if named is None:
            features = [name for name in self.others(used) if not self.is_text(name)]
        else:
            features = list(dict.fromkeys(self.column(name) for name in named))
        if twice := [name for name in features if name in used]:
            raise InputError(f"{self.name}: {twice[0]!r} has another role; it cannot be a feature")
        ignored = ", ".join(self.others([*used, *features]))
        logging.getLogger("market_sim").info(
            "features: %s%s",
            ", ".join(features) or "none",
            f" (not used: {ignored})" * bool(ignored),
        )
        return features

    def matrix(self, columns: list[str]) -> Floats:
        return np.column_stack([self.numbers(name) for name in columns])

    def where(self, kept: Mask) -> "Table":
        return Table(self._cells[kept], self.name, self._format)

    def refuse(self, column: str, bad: Mask, problem: str) -> NoReturn:
        """Raise an error about the first bad cell. `{cell}` in `problem` stands for its text."""
        first, count = int(bad.argmax()), int(bad.sum())
        more = f" ({count - 1:,} more rows like it)" if count > 1 else ""
        problem = problem.replace("{cell}", repr(self._text(column).iloc[first][:60]))
        row = self._cells.index[first]
        raise InputError(f"{self.name}: row {row}, column {column!r}: {problem}{more}")

    def _text(self, column: str) -> pd.Series:
        return self._cells[column].astype(str).fillna("").str.strip()

    def blanks(self, column: str) -> Mask:
        if pd.api.types.is_numeric_dtype(self._cells[column]):
            marks = [float(mark) for mark in self._format.missing if re.fullmatch(NUMBER, mark)]
            return np.asarray(self._cells[column].isna() | self._cells[column].isin(marks))
        return np.asarray(self._text(column).isin(["", *self._format.missing]))

    def text(self, column: str) -> np.ndarray:
        """Cells as typed, with accents in one Unicode form and "" for a missing cell."""
        composed = self._text(column).str.normalize("NFC").to_numpy(dtype=object)
        return np.where(self.blanks(column), "", composed)

    def labels(self, column: str, unique: bool = False) -> np.ndarray:
        """Like `text`, but none may be missing or, if `unique`, repeated."""
        labels = self.text(column)
        if (labels == "").any():
            self.refuse(column, labels == "", "this cell is empty; fill it in")
        if (broken := np.array(["\n" in label for label in labels], dtype=bool)).any():
            self.refuse(column, broken, "{cell} runs over several lines; look for a stray quote")
        if unique and (again := pd.Series(labels).duplicated().to_numpy()).any():
            first = self._cells.index[np.argmax(labels == labels[again.argmax()])]
            self.refuse(column, again, f"{{cell}} is already on row {first}; make each one unique")
        return labels

    def is_text(self, column: str) -> bool:
        """True when no cell looks like a number, however written. One stray word is not enough."""
        if pd.api.types.is_numeric_dtype(self._cells[column]):
            return False
        text = self._without_currency(column)
        bare = text.str.replace(r"[\s$€£¥%,.'()]", "", regex=True)
        numeric = bare.str.fullmatch(NUMBER) & ~text.str.fullmatch(_DOTTED_DATE)
        return not (numeric.to_numpy() & ~self.blanks(column)).any()

    def _without_currency(self, column: str) -> pd.Series:
        text = (
            self._text(column).str.replace("−", "-").str.replace("[\u00a0\u202f]", " ", regex=True)
        )
        return text.str.replace(self._format.currency or "\0", "", regex=False).str.strip()

    def numbers(self, column: str, if_blank: str | None = "fill it in") -> Floats:
        """Finite numbers. A blank is an error whose fix is `if_blank`, or nan if that is None."""
        blanks = self.blanks(column)
        if pd.api.types.is_numeric_dtype(self._cells[column]):
            numbers = np.where(blanks, np.nan, self._cells[column].to_numpy(float, na_value=np.nan))
        else:
            numbers = self._parse(column, blanks)
        if np.isinf(numbers).any():
            self.refuse(column, np.isinf(numbers), "{cell} is too large; give a finite number")
        if if_blank is not None and blanks.any():
            self.refuse(column, blanks, f"there is no value; {if_blank}")
        return np.asarray(numbers)

    def amounts(self, column: str) -> Floats:
        numbers = self.numbers(column)
        if (numbers < 0).any():
            self.refuse(column, numbers < 0, "{cell} is negative; it must be zero or more")
        return numbers

    def _parse(self, column: str, blanks: Mask) -> Floats:
        text, decimal = self._without_currency(column), self._format.decimal
        if mark := self._format.thousands:
            groups = rf"[+-]?[1-9][0-9]{{0,2}}(?:{re.escape(mark)}[0-9]{{3}})+"
            grouped = text.str.fullmatch(rf"{groups}(?:{re.escape(decimal)}[0-9]*)?")
            text = text.mask(grouped, text.str.replace(mark, "", regex=False))
        if decimal == ",":
            text = text.str.replace(".", "!", regex=False).str.replace(",", ".", regex=False)
        bad = ~text.str.fullmatch(NUMBER).to_numpy() & ~blanks
        if bad.any():
            fix = self._mend(self._text(column).iloc[bad.argmax()])
            self.refuse(column, bad, f"{{cell}} is not a number; {fix}")
        return np.asarray(text.mask(blanks, "nan").astype(float))

    def _mend(self, cell: str) -> str:
        if cell.casefold() in _MISSING_MARKS:
            return f"if it means no value, set {setting('missing', cell)}"
        fixes = []
        if (sign := re.search("[$€£¥]", cell)) and not self._format.currency:
            fixes.append(setting("currency", sign.group()))
        marks = []
        if re.search(r"\d,\d+\D*$", cell) and self._format.decimal != ",":
            marks.append(setting("decimal", ",") + " if the comma is a decimal mark")
        grouping = re.search(r"\d([,.' ])\d{3}(?!\d)", re.sub(r"\s", " ", cell))
        if grouping and (marks or grouping[1] != self._format.decimal):
            marks.append(setting("thousands", grouping[1]) + " if that groups thousands")
        if marks:
            fixes.append(", or ".join(marks))
        if fixes:
            return "set " + " and ".join(fixes)
        return "correct it, or leave the column out; in a scenario it can be listed as categorical"
