"""A study's tables, read from its folder when first asked for."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from market_sim.core.errors import InputError, check_known, suggest
from market_sim.core.parsing import from_json
from market_sim.market.observation.columns import TABLES
from market_sim.market.observation.declaration import ROUNDS
from market_sim.study.manifest import Manifest
from market_sim.study.parquet import joined, upgraded

if TYPE_CHECKING:
    from market_sim.study.expansion import Study


class Stored:
    """The tables are tidy frames, keyed by `keys` and `replicate`."""

    def __init__(
        self,
        manifest: Manifest,
        folder: Path,
        where: Mapping[str, Any] | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        self.manifest = manifest
        self.name = manifest.name
        self.folder: Path | None = folder.resolve()
        self.study: Study | None = None
        """The live study, if these results were just run. Replays then need no files."""
        self.swept = list(manifest.points[0].swept)
        self.keys = ["mechanism", *self.swept]
        self._root = folder.resolve()
        self._columns = columns
        intended = pd.DataFrame([{"run": run, **keys} for run, keys in manifest.runs()])
        intended = select(intended, where or {})
        finished = np.array([(self._root / "runs" / run).is_dir() for run in intended["run"]], bool)
        self.runs = intended[finished].reset_index(drop=True)
        """The finished runs, with their ids."""
        self.unfinished = unfinished = intended[~finished].reset_index(drop=True)
        """The intended runs that failed or have not been run."""
        errors = pd.Series([self._error(run) for run in unfinished["run"]], unfinished.index, str)
        failures = unfinished.assign(error=errors).dropna(subset="error")
        self.failures = failures.reset_index(drop=True)
        if columns is not None and len(self.runs):
            known = [name for t in TABLES for name in self._read(0, t, rows=False).column_names]
            for name in columns:
                check_known("column", name, known)

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return self._whole("rounds")

    @cached_property
    def users(self) -> pd.DataFrame:
        return self._whole("users")

    @cached_property
    def totals(self) -> pd.DataFrame:
        return self._whole("totals")

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        return self._whole("coefficients")

    @property
    def missing(self) -> int:
        """How many intended runs failed or have not been run."""
        return len(self.unfinished)

    @property
    def scenario(self) -> dict[str, Any]:
        """The resolved scenario; for a sweep, at its first point."""
        return self.manifest.points[0].scenario

    def subset(self, where: Mapping[str, Any], columns: Sequence[str] | None = None) -> Self:
        """Those of these runs that match `where`. Stored tables are read only in `columns`."""
        part = copy(self)
        vars(part).pop("compared", None)  # what `Results` has worked out about all the runs
        part.runs = select(self.runs, where).reset_index(drop=True)
        intended = select(pd.concat([self.runs, self.unfinished], ignore_index=True), where)
        part.unfinished = intended[intended["run"].isin(self.unfinished["run"])]
        part._columns = columns or self._columns
        for table in TABLES:
            if self.folder is not None:
                vars(part).pop(table, None)
            elif len(frame := getattr(self, table)):
                kept = frame.merge(part.runs[[*self.keys, "replicate"]])
                setattr(part, table, kept)
        return part

    def chunks(self, table: str) -> Iterator[pd.DataFrame]:
        """A table one run at a time, for studies too large to hold."""
        if self.folder is None:
            return iter([getattr(self, table)])
        return (self._of_run(place, table) for place in range(len(self.runs)))

    def _of_run(self, place: int, table: str) -> pd.DataFrame:
        if self.folder is None:
            return getattr(self, table).merge(self.runs.loc[[place], [*self.keys, "replicate"]])
        return to_frame(self._read(place, table), table)

    def _also_reading(self, columns: Sequence[str]) -> Self:
        """The same runs, with these columns even if the user left them out of `load`."""
        return self if self._columns is None or self.folder is None else self.subset({}, columns)

    def in_memory(self) -> Self:
        """Read everything now, so that the folder may go."""
        if len(self.runs):
            for table in TABLES:
                getattr(self, table)
        self.folder = None
        return self

    def __repr__(self) -> str:
        return f"Results of {self.name!r}: {len(self.runs):,} runs"

    def _error(self, run: str) -> str | None:
        path = self._root / "failed" / f"{run}.json"
        try:
            return str(from_json(path.read_bytes())["error"]) if path.exists() else None
        except (ValueError, LookupError, TypeError):
            return f"the record in {path} is damaged"

    def _whole(self, table: str) -> pd.DataFrame:
        if self.runs.empty:
            raise InputError(f"{self._root}: no run has finished; run the study again to finish it")
        if self.manifest.differences(Manifest.read(self._root)):
            raise InputError(
                f"{self._root}: another study has replaced these results; load it anew"
            )
        parts = [self._read(place, table) for place in range(len(self.runs))]
        return to_frame(joined(parts), table)

    def _read(self, place: int, table: str, rows: bool = True) -> pa.Table:
        path = self._root / "runs" / self.runs["run"].iloc[place] / f"{table}.parquet"
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                names = file.schema_arrow.names
                data = file.read(self._wanted(names)) if rows else file.schema_arrow.empty_table()
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{path}: this file is missing or damaged ({str(error)[:80]}); delete the folder "
                f"{path.parent} and run the study again, which redoes only that run"
            ) from None
        data = upgraded(data, table)
        return data.select(self._wanted(data.column_names)) if rows else data

    def _wanted(self, names: list[str]) -> list[str]:
        kept = {*self.keys, "replicate", "round", "user", "feature", *(self._columns or ())}
        return [name for name in names if self._columns is None or name in kept]


def to_frame(data: pa.Table, table: str) -> pd.DataFrame:
    frame = data.to_pandas()
    optional = [name for name in ROUNDS if ROUNDS[name].optional and table == "rounds"]
    return frame.astype({name: "Int64" for name in optional if name in frame})


def select(frame: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    """The rows whose columns have the given value, or one of a list of values."""
    for key, wanted in where.items():
        if key not in frame:
            raise InputError(f"cannot select by {key!r}. {suggest(key, frame.columns)}")
        options = list(wanted) if isinstance(wanted, list | tuple | set | range) else [wanted]
        if not (kept := frame[key].isin(options)).any():
            present = [str(value) for value in frame[key].unique()]
            raise InputError(f"nothing has {key} = {wanted!r}. {suggest(wanted, present)}")
        frame = frame[kept]
    return frame
