"""Named columns of cells, turned into numbers or text with errors that name the row."""

import copy
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NoReturn

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Floats, Mask
from market_sim.tables.cells import NUMBER, fits
from market_sim.tables.column import Column
from market_sim.tables.faults import Fault, abridged, listing, rows_of
from market_sim.tables.format import TableFormat, setting
from market_sim.tables.notation import Notation

_log = logging.getLogger("market_sim")


def _key(name: str) -> str:
    """Names match whatever their letter case, spacing or Unicode form."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


class Table:
    """A user's table, whose columns are checked as they are read. `read_table` makes one.

    Parameters
    ----------
    cells
        Its cells, indexed by the row numbers that the user sees in their file.
    name
        What to call it in messages.
    format
        How to read numbers and missing values.
    separator
        The character between cells, if it came from text.
    """

    def __init__(
        self, cells: pd.DataFrame, name: str, format: TableFormat, separator: str | None = None
    ) -> None:
        titles = [str(title).strip() for title in cells.columns]
        self.names = [title for title in titles if title]
        """The columns that have a name. Others, such as a saved index, are never used."""
        cells = cells.loc[:, [bool(title) for title in titles]].set_axis(self.names, axis=1)
        self.name, self._format, self._separator = name, format, separator
        if repeated := cells.columns[cells.columns.duplicated()].tolist():
            raise InputError(f"{name}: two columns are named {repeated[0]!r}; rename one")
        self._notation = Notation(cells, format, separator)
        self._told: set[tuple[str, str]] = set()
        self._hold(cells)
        for mark in format.missing:
            self._warn_if_absent(mark)

    def _hold(self, cells: pd.DataFrame) -> None:
        self._cells = cells
        self._columns = {n: Column(cells[n], self._format, self._notation) for n in self.names}

    def _warn_if_absent(self, mark: str) -> None:
        columns = self._columns.values()
        if not mark or any(column.holds(mark) for column in columns):
            return
        seen = {cell.lower(): cell for c in columns for cell in c.typed.unique()[:1_000]}
        close = get_close_matches(mark.lower(), seen, n=1)
        guess = f" Did you mean {seen[close[0]]!r}?" if close else ""
        _log.warning("%s: missing lists %r, which is in no cell.%s", self.name, mark, guess)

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
        top = self._cells.head(30).astype(str).map(lambda cell: _key(str(cell)) == _key(name))
        if rows := top.index[top.any(axis=1)].tolist():
            fix = f"If row {rows[0]} is the header, set {setting('skip_rows', rows[0] - 1)}. {fix}"
        elif any(re.fullmatch(NUMBER, title) for title in self.names):
            fix = f"If the file has no header, set {setting('header', 'a,b,c')}. {fix}"
        elif len(self.names) == 1 and self._separator:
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
        if named is None:
            for name in self.others([*used, *features]):
                self._warn_if_measured(name)
        ignored = ", ".join(self.others([*used, *features]))
        _log.info(
            "features: %s%s",
            ", ".join(features) or "none",
            f" (not used: {ignored})" * bool(ignored),
        )
        return features

    def _warn_if_measured(self, column: str) -> None:
        cells = self._columns[column].typed[~self.blanks(column)]
        if len(cells) and fits(cells, rf"{NUMBER} ?[^0-9\s]{{1,8}}").all():
            _log.warning(
                "%s: %r is not a feature, as cells such as %r are text; remove the unit to use it",
                *(self.name, column, cells.iloc[0]),
            )

    def matrix(self, columns: list[str]) -> Floats:
        self._check([f for n in columns for f in self._columns[n].number_faults("fill it in")])
        self._tell_assumptions(columns)
        return np.column_stack([self._columns[name].reading.values for name in columns])

    def where(self, kept: Mask) -> "Table":
        if np.all(kept):
            return self
        part = copy.copy(self)  # shares the notation, and what has been said about it
        part._hold(self._cells[kept])
        return part

    def checked(
        self,
        *,
        numbers: Mapping[str, str | None],
        amounts: Sequence[str | None] = (),
        labels: Sequence[str | None] = (),
        ids: str | None = None,
        filled: Mapping[str, str] | None = None,
        together: str | None = None,
    ) -> "Table":
        """List the bad cells of all these columns at once or, if so set, leave their rows out.

        `numbers` and `filled` (text with no blanks) give each column's fix for a blank, which
        None allows. Rows with the same label in `together` are left out all or none.
        """
        faults = []
        for name, if_blank in numbers.items():
            faults += self._columns[name].number_faults(if_blank, signed=name not in amounts)
        for name, fix in (filled or {}).items():
            faults.append(Fault(name, self.blanks(name), f"there is no value; {fix}"))
        for name in dict.fromkeys(filter(None, [ids, *labels])):
            faults += self._columns[name].label_faults(unique=name == ids)
        if together:  # a row with no label would leave some unknown group incomplete
            faults = [f._replace(skippable=False) if f.column == together else f for f in faults]
        self._tell_assumptions(numbers)
        skippable = [fault for fault in faults if fault.skippable]
        bad = rows_of(skippable, len(self))
        if not self._format.skip_bad_rows:
            rows = "1 bad row" if bad.sum() == 1 else f"{bad.sum():,} bad rows"
            offer = f"to leave out {rows}, set {setting('skip_bad_rows', True)}"
            self._check(faults, offer if bad.any() and not bad.all() else "")
            return self
        self._check([fault for fault in faults if not fault.skippable])
        if not bad.any():
            return self
        if together:
            bad = np.isin(self.text(together), self.text(together)[bad])
        if bad.all():
            self._check(skippable, "skipping the bad rows would leave none")
        whole = f", with all other rows of the same {together!r}" if together else ""
        _log.warning(
            "%s: skipped %s of %s rows for bad cells%s:\n  %s",
            *(self.name, f"{bad.sum():,}", f"{len(self):,}", whole),
            "\n  ".join(self._listing(skippable)),
        )
        return self.where(~bad)

    def refuse(self, column: str, bad: Mask, problem: str) -> NoReturn:
        """Raise an error that lists the bad cells. `{cell}` in `problem` stands for their text."""
        raise self._error(self._listing([Fault(column, bad, problem)]))

    def _listing(self, faults: list[Fault]) -> list[str]:
        return listing(faults, lambda column: self._columns[column].typed)

    def _error(self, lines: list[str]) -> InputError:
        return InputError("\n".join(f"{self.name}: {line}" for line in lines if line))

    def _check(self, faults: list[Fault], last_line: str = "") -> None:
        if any(fault.rows.any() for fault in faults):
            raise self._error([*self._listing(faults), last_line])

    def _tell_assumptions(self, columns: Iterable[str]) -> None:
        """Each is told once, and columns that were read alike share a line."""
        alike: dict[str, list[str]] = {}
        for name in columns:
            new = [a for a in self._columns[name].reading.assumed if (name, a) not in self._told]
            self._told |= {(name, assumption) for assumption in new}
            if new:
                alike.setdefault(" and ".join(new), []).append(repr(name))
        for assumed, names in alike.items():
            _log.warning("%s: in %s, read %s", self.name, abridged(names), assumed)

    def blanks(self, column: str, numeric: bool = False) -> Mask:
        """The cells with no value. Where numbers are wanted, NA is one of them."""
        if numeric:
            self._tell_assumptions([column])
            return self._columns[column].reading.blanks.copy()
        return self._columns[column].blanks.copy()

    def zeros(self, column: str) -> Mask:
        """The cells that are 0, whatever is wrong with the others."""
        return np.asarray(self._columns[column].reading.values == 0)

    def text(self, column: str) -> np.ndarray:
        """Cells as typed, with accents in one Unicode form and "" for a missing cell."""
        return self._columns[column].text.copy()

    def labels(self, column: str, unique: bool = False) -> np.ndarray:
        """Like `text`, but none may be missing or, if `unique`, repeated."""
        self._check(self._columns[column].label_faults(unique))
        return self.text(column)

    def is_text(self, column: str) -> bool:
        """True when no cell looks like a number, however written. One stray word is not enough."""
        return self._columns[column].is_text

    def numbers(self, column: str, if_blank: str | None = "fill it in") -> Floats:
        """Finite numbers. A blank is an error whose fix is `if_blank`, or nan if that is None."""
        self._tell_assumptions([column])
        self._check(self._columns[column].number_faults(if_blank))
        return self._columns[column].reading.values.copy()

    def amounts(self, column: str) -> Floats:
        self._check(self._columns[column].number_faults("fill it in", signed=False))
        return self.numbers(column)
