"""People from a real table: its settings, and reading it once for all replicates."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, ValidationInfo, field_validator, model_validator
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

from market_sim.core.errors import InputError
from market_sim.core.limits import check_table_size
from market_sim.core.numeric import Floats
from market_sim.core.settings import folder_of
from market_sim.population.base import Population, Public
from market_sim.population.references import Fit, References, lasso, least_squares, poisson
from market_sim.population.rows import matching_rows
from market_sim.recovery.measures import Reference, cluster, reference_lasso
from market_sim.tables import Table, TableFormat, from_frame, read_table
from market_sim.tables.design import design_matrix, spreads, standardised, varies

_BUNDLED = {
    "diabetes": datasets.load_diabetes,
    "breast-cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}
_FEWEST_ROWS = 10
_IF_BLANK = 'fill it in, or set on_missing = "drop"'
_IF_FEATURE_IS_BLANK = 'fill it in, exclude the column, or set on_missing = "drop" or "mean"'
_log = logging.getLogger("market_sim")


class RealTable(TableFormat):
    """One person per row of your table, or of a table that comes with scikit-learn."""

    source: Literal["table", "diabetes", "breast-cancer", "digits"]
    path: Path | None = Field(None, description="The file, relative to the scenario file.")
    data: pd.DataFrame | None = Field(
        None, exclude=True, description="From Python, a DataFrame instead of `path`."
    )
    target: str = Field("target", description="The column of private answers.")
    features: list[str] | None = Field(
        None, min_length=1, description="Default: every column that has no other role."
    )
    exclude: list[str] = Field([], description="Columns to leave out of the default features.")
    categorical: list[str] = Field([], description="Features whose values are labels.")
    where: dict[str, Any] = Field(
        {}, description="Keep rows by column: a value, a list of values, or `{min, max}`."
    )
    on_missing: Literal["error", "drop", "mean"] = Field(
        "error", description="For empty cells: stop, drop the row, or use the feature's mean."
    )
    standardize: bool = Field(True, description="Give each feature mean 0 and variance 1.")
    id: str | None = Field(None, description="A column that names people in the results.")
    groups: Any = Field(10, description="A number of k-means groups, or a column of labels.")
    users: int | None = Field(None, ge=1, description="Sample this many; default all the rest.")
    max_users: int | None = Field(
        None, ge=1, description="Without `users`, sample at most this many."
    )
    resample: bool = Field(
        False, description="If `users` is more than the table has, draw its rows with replacement."
    )
    holdout: float = Field(0.2, ge=0, lt=1, description="Share of rows kept to test predictions.")
    binary: bool = Field(False, description="The target is 0 or 1.")

    @field_validator("path")
    @classmethod
    def _from_scenario_folder(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        return path and (folder_of(info) / path.expanduser()).resolve()

    @field_validator("groups")
    @classmethod
    def _count_or_column(cls, groups: Any) -> Any:
        if isinstance(groups, str) or (type(groups) is int and groups > 0):
            return groups
        raise ValueError(f"give a number of groups, 1 or more, or a column's name (got {groups!r})")

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        given = (self.path is not None) + (self.data is not None)
        if self.source == "table" and given != 1:
            raise ValueError('give path = "file.csv" or, from Python, data = a DataFrame')
        if self.source != "table" and given:
            raise ValueError(f'{self.source} needs no file; to read yours, set source = "table"')
        return self

    def input_hash(self) -> str | None:
        if self.data is not None:
            rows = pd.util.hash_pandas_object(self.data).to_numpy().tobytes()
            return hashlib.sha256(repr(list(self.data.columns)).encode() + rows).hexdigest()
        if self.path is None:
            return None
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def load(self, cost_column: str | None = None) -> "LoadedTable":
        table = matching_rows(self._read(), self.where)
        target = table.column(self.target, "Name the answers' column in population.target.")
        group = table.column(self.groups) if isinstance(self.groups, str) else None
        person, cost = (name and table.column(name) for name in (self.id, cost_column))
        features = self._feature_columns(table, [target, cost], [group, person])
        categorical = {table.column(name) for name in self.categorical}
        if unused := categorical - set(features):
            raise InputError(f"categorical lists {min(unused)!r}; add it to the features too")
        table = self._drop_incomplete(table, [target, cost], [group, person], features, categorical)
        if_blank = None if self.on_missing == "mean" else _IF_FEATURE_IS_BLANK
        words = [name for name in features if name in categorical or table.is_text(name)]
        table = table.checked(
            numbers={name: if_blank for name in features if name not in words}
            | dict.fromkeys(filter(None, [target, cost]), _IF_BLANK),
            amounts=[cost],
            labels=[group],
            ids=person,
            filled=dict.fromkeys(words, if_blank) if if_blank else None,
        )
        if len(table) < _FEWEST_ROWS:
            raise InputError(
                f"{table.name}: only {len(table)} rows are left, and {_FEWEST_ROWS} are needed; "
                "check population.where"
            )
        X, names = design_matrix(table, features, categorical)
        units = spreads(X) if self.standardize else np.ones(len(names))
        X = standardised(X) if self.standardize else X
        y = table.numbers(target)
        return LoadedTable(
            X,
            y,
            names,
            self._reference(table, target, X, y),
            ids=table.labels(person) if person else np.arange(len(table)),
            groups=table.labels(group) if group else self.groups,
            costs=table.amounts(cost) if cost else None,
            sizes=self._split(*X.shape),
            binary=self.binary,
            standardized=self.standardize,
            units=units,
        )

    def _read(self) -> Table:
        if self.path is not None:
            return read_table(self.path, self)
        if self.data is not None:
            return from_frame(self.data, "population.data", self)
        return from_frame(_BUNDLED[self.source](as_frame=True).frame, self.source)

    def _feature_columns(
        self, table: Table, private: list[str | None], labels: list[str | None]
    ) -> list[str]:
        excluded = [table.column(name) for name in self.exclude]
        if self.features is None:
            features = table.others([*private, *labels, *excluded])
        else:
            named = dict.fromkeys(table.column(name) for name in self.features)
            features = [name for name in named if name not in excluded]
        if leaked := [name for name in features if name in private]:
            raise InputError(
                f"{leaked[0]!r} is private, as target or cost; remove it from features"
            )
        if not features:
            raise InputError(f"{table.name}: no column is left to be a feature; add one")
        return features

    def _drop_incomplete(
        self,
        table: Table,
        private: list[str | None],
        labels: list[str | None],
        features: list[str],
        categorical: set[str],
    ) -> Table:
        if self.on_missing == "error":
            return table
        blanks = [table.blanks(name, numeric=True) for name in private if name]
        blanks += [table.blanks(name) for name in labels if name]
        if self.on_missing == "drop":
            blanks += [
                table.blanks(name, numeric=name not in categorical and not table.is_text(name))
                for name in features
            ]
        incomplete = np.any(blanks, axis=0)
        if incomplete.any():
            _log.warning(
                "%s: dropped %d of %d rows for empty cells",
                table.name,
                incomplete.sum(),
                len(table),
            )
        return table.where(~incomplete)

    def _reference(self, table: Table, target: str, X: Floats, y: Floats) -> Reference:
        if not varies(y):
            raise InputError(f"{table.name}: {target!r} never varies; choose another target")
        if self.binary:
            if (odd := ~np.isin(y, (0, 1))).any():
                table.refuse(target, odd, "{cell} is not 0 or 1; recode it, or set binary = false")
            coef = LogisticRegression(max_iter=5_000).fit(X, y).coef_[0]
            return Reference(coef, 1.0)
        reference = reference_lasso(X, y)
        if not reference.coef.any():
            _log.warning(
                "%s: the lasso on all rows keeps no coefficient for %r, so recovery_error will be "
                "null; try another target",
                table.name,
                target,
            )
        return reference

    def _split(self, rows: int, features: int) -> tuple[int, int]:
        held_out = int(rows * self.holdout)
        users = self.users or min(rows - held_out, self.max_users or rows)
        check_table_size(users, features)
        if users > rows - held_out and not self.resample:
            raise InputError(
                f"users is {users}, but {rows - held_out} rows are left after holdout; lower one, "
                "or set resample = true"
            )
        if isinstance(self.groups, int) and self.groups > min(users, rows - held_out):
            raise InputError(
                f"groups ({self.groups}) exceeds the {min(users, rows - held_out)} users; lower it"
            )
        return users, held_out


@dataclass(frozen=True, eq=False)
class LoadedTable:
    X: Floats
    y: Floats
    feature_names: list[str]
    reference: Reference
    ids: np.ndarray
    groups: int | np.ndarray
    costs: Floats | None
    sizes: tuple[int, int]
    """How many rows are users, and how many are held out."""
    binary: bool
    standardized: bool
    units: Floats
    """How many of the table's own units make one unit of each column of X."""

    @cached_property
    def references(self) -> References:
        fits: dict[str, Fit] = {"poisson": poisson, "least squares": least_squares}
        return References(self.X, self.y, fits | ({"gaussian": lasso} if self.binary else {}))

    @property
    def shape(self) -> tuple[int, int]:
        return self.sizes[0], self.X.shape[1]

    @property
    def is_resampled(self) -> bool:
        return sum(self.sizes) > len(self.X)

    def draw(self, rng: np.random.Generator) -> Population:
        order = rng.permutation(len(self.X))
        users, held_out = np.sort(order[: self.sizes[0]]), order[len(order) - self.sizes[1] :]
        if self.is_resampled:
            users = np.sort(rng.choice(order[: len(order) - self.sizes[1]], self.sizes[0]))
        features = self.X[users]
        if isinstance(self.groups, int):
            group_names, groups = np.arange(self.groups), cluster(features, self.groups, rng)
        else:
            group_names, groups = np.unique(self.groups[users], return_inverse=True)
        # By default the prior expects the features together to explain the target's variance.
        prior = 1.0 if self.binary else float(self.y.var() / (self.X.var(axis=0).sum() or 1.0))
        return Population(
            Public(
                features,
                groups,
                self.reference.noise_sd,
                prior,
                self.binary,
                True,
                self.standardized,
            ),
            ids=np.arange(len(users)) if self.is_resampled else self.ids[users],
            group_names=group_names,
            feature_names=self.feature_names,
            beta=self.reference.coef,
            held_out=(self.X[held_out], self.y[held_out]),
            recorded_answers=self.y[users],
            recorded_costs=None if self.costs is None else self.costs[users],
            references=self.references,
        )
