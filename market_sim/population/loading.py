"""Reading a real table once, for all replicates."""

import logging
from typing import TYPE_CHECKING

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

from market_sim.core.errors import InputError
from market_sim.core.limits import check_table_size
from market_sim.core.numeric import Floats
from market_sim.population.loaded import LoadedTable
from market_sim.population.resampling import FreshAnswers
from market_sim.population.rows import matching_rows
from market_sim.recovery.measures import Reference, reference_lasso
from market_sim.tables import Table, from_frame, read_table
from market_sim.tables.design import design_matrix, spreads, standardised, varies

if TYPE_CHECKING:
    from market_sim.population.real import RealTable

_BUNDLED = {
    "diabetes": datasets.load_diabetes,
    "breast-cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}
_FEWEST_ROWS = 10
_IF_BLANK = 'fill it in, or set on_missing = "drop"'
_IF_FEATURE_IS_BLANK = 'fill it in, exclude the column, or set on_missing = "drop" or "mean"'
_log = logging.getLogger("market_sim")


def load(people: "RealTable", cost_column: str | None) -> LoadedTable:
    table = matching_rows(_read(people), people.where)
    target = table.column(people.target, "Name the answers' column in population.target.")
    group = table.column(people.groups) if isinstance(people.groups, str) else None
    person, cost = (name and table.column(name) for name in (people.id, cost_column))
    for key, name in (("groups", group), ("id", person)):
        if name and name in (target, cost):
            raise InputError(
                f"population.{key} names {name!r}, which is private, and would be stored for each "
                "user; name a public column"
            )
    features = _feature_columns(people, table, [target, cost], [group, person])
    categorical = {table.column(name) for name in people.categorical}
    if unused := categorical - set(features):
        raise InputError(f"categorical lists {min(unused)!r}; add it to the features too")
    table = _drop_incomplete(people, table, [target, cost], [group, person], features, categorical)
    if_blank = None if people.on_missing == "mean" else _IF_FEATURE_IS_BLANK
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
    if not names:
        raise InputError(f"{table.name}: none of the features varies; choose others")
    units = spreads(X) if people.standardize else np.ones(len(names))
    X = standardised(X) if people.standardize else X
    y, costs = table.numbers(target), table.amounts(cost) if cost else None
    return LoadedTable(
        X,
        y,
        names,
        _reference(people, table, target, X, y),
        ids=table.labels(person) if person else np.arange(len(table)),
        groups=table.categories(group) if group else people.groups,
        costs=costs,
        sizes=_split(people, *X.shape),
        binary=people.binary,
        standardized=people.standardize,
        units=units,
        columns=features,
        fresh_answers=FreshAnswers(X, y, costs) if people.resample else None,
    )


def _read(people: "RealTable") -> Table:
    if people.path is not None:
        return read_table(people.path, people)
    if people.data is not None:
        return from_frame(people.data, "population.data", people)
    return from_frame(_BUNDLED[people.source](as_frame=True).frame, people.source, people)


def _feature_columns(
    people: "RealTable", table: Table, private: list[str | None], labels: list[str | None]
) -> list[str]:
    excluded = [table.column(name) for name in people.exclude]
    if people.features is None:
        features = [table.column(n) for n in table.unassigned([*private, *labels, *excluded])]
    else:
        named = dict.fromkeys(table.column(name) for name in people.features)
        features = [name for name in named if name not in excluded]
    if leaked := [name for name in features if name in private]:
        raise InputError(f"{leaked[0]!r} is private, as target or cost; remove it from features")
    if not features:
        raise InputError(f"{table.name}: no column is left to be a feature; add one")
    return features


def _drop_incomplete(
    people: "RealTable",
    table: Table,
    private: list[str | None],
    labels: list[str | None],
    features: list[str],
    categorical: set[str],
) -> Table:
    if people.on_missing == "error":
        return table
    blanks = [table.blanks(name, numeric=True) for name in private if name]
    blanks += [table.blanks(name) for name in labels if name]
    if people.on_missing == "drop":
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


def _reference(people: "RealTable", table: Table, target: str, X: Floats, y: Floats) -> Reference:
    if not varies(y):
        raise InputError(f"{table.name}: {target!r} never varies; choose another target")
    if people.binary:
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


def _split(people: "RealTable", rows: int, features: int) -> tuple[int, int]:
    held_out = int(rows * people.holdout)
    users = people.users or min(rows - held_out, people.max_users or rows)
    check_table_size(users, features)
    if users > rows - held_out and not people.resample:
        raise InputError(
            f"users is {users}, but {rows - held_out} rows are left after holdout; lower one, "
            "or set resample = true"
        )
    if isinstance(people.groups, int) and people.groups > min(users, rows - held_out):
        raise InputError(
            f"groups ({people.groups}) exceeds the {min(users, rows - held_out)} users; lower it"
        )
    return users, held_out
