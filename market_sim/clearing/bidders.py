"""A table of real bids, and what each bidder's answer is worth."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Floats
from market_sim.tables import Table
from market_sim.tables.design import design_matrix, names_people, varies, whitened
from market_sim.value import InformationGain, PredictionGain, ValueFunction

UNITS = {"information": "nats", "prediction": "squared answers"}
_log = logging.getLogger("market_sim")


@dataclass(frozen=True, eq=False)
class Bidders:
    table: Table
    ids: list[str]
    bids: Floats
    X: Floats
    """In the table's own units, with categories as 0/1 columns."""
    feature_names: list[str]
    described_by: list[str]
    """The table's columns other than the id and the bid."""

    @cached_property
    def design(self) -> Floats:
        """Features under which a unit prior is scaled by their covariance, whatever the coding."""
        return whitened(self.X) if self.feature_names else self.X

    def value(
        self, kind: str, standardize: bool, noise_sd: float, prior_var: float
    ) -> ValueFunction:
        if kind not in UNITS:
            raise InputError(f"unknown value {kind!r}. {suggest(kind, UNITS)}")
        X, ones = self.design if standardize else self.X, np.ones((len(self.X), 1))
        if not X.shape[1]:
            _log.info("With no features, everyone's data counts the same.")
            if kind == "prediction":
                return PredictionGain(ones, noise_sd, prior_var, targets=ones[:1])
            return InformationGain(ones, noise_sd, prior_var)
        if not standardize:
            self._warn_of_coding()
        if kind == "prediction":
            return PredictionGain(X, noise_sd, prior_var, intercept=standardize)
        return InformationGain(np.hstack([X, ones]) if standardize else X, noise_sd, prior_var)

    def _warn_of_coding(self) -> None:
        varying = varies(self.X)
        names, X = np.array(self.feature_names)[varying].tolist(), self.X[:, varying]
        if not names:
            return
        spread, reasons = X.std(axis=0), []
        offsets = np.abs(X.mean(axis=0)) / spread
        is_coded = ((X == 0) | (X == 1)).all(axis=0) * varying.all()
        if is_coded.any():
            reasons.append(f"a 1 in {names[is_coded.argmax()]!r} counts, and a 0 does not")
        elif offsets.max() > 0.5:
            reasons.append(f"{names[offsets.argmax()]!r} counts by its distance from zero")
        if spread.max() > 3 * spread.min():
            reasons.append(
                f"{names[spread.argmax()]!r} outweighs {names[spread.argmin()]!r} because its "
                f"numbers spread {spread.max() / spread.min():.3g} times as widely"
            )
        if reasons:
            _log.warning(
                "warning: coding or scale is likely to decide the winners: %s. Add --standardize.",
                ", and ".join(reasons),
            )


def read_bidders(
    table: Table,
    person: str,
    cost: str,
    features: list[str] | None,
    categorical: list[str],
    expand_text: bool,
) -> Bidders:
    """With `expand_text`, a column of words is a category even if it is not in `categorical`."""
    person = table.column(person, "Name the column of ids with --id.")
    cost = table.column(cost, "Name the column of bids with --cost.")
    others, labelled = table.others([person, cost]), [table.column(name) for name in categorical]
    if features is not None:
        features = [*map(table.column, features), *labelled]
    if expand_text:
        words = [name for name in features or others if table.is_text(name)]
        labelled += [n for n in words if features or _is_category(table, n)]
    if features is None and labelled:
        numeric = [name for name in others if not table.is_text(name)]
        features = [name for name in table.names if name in (*numeric, *labelled)]
    features = table.features(features, [person, cost])
    for name in (name for name in features if name not in labelled):
        if table.is_text(name) and not table.blanks(name).all():
            raise InputError(f"{table.name}: {name!r} is text; list it in --categorical")
    table = table.checked(
        numbers=dict.fromkeys([cost, *(n for n in features if n not in labelled)], "fill it in"),
        amounts=[cost],
        ids=person,
        filled=dict.fromkeys(labelled, "fill it in, with a word such as 'unknown' if need be"),
    )
    _log.info("%s bidders; id: %s; cost: %s", f"{len(table):,}", person, cost)
    X, names = np.empty((len(table), 0)), list[str]()
    if features and len(table):
        X, names = design_matrix(table, features, set(labelled), "leave it out of --features")
    return Bidders(table, table.labels(person).tolist(), table.amounts(cost), X, names, others)


def _is_category(table: Table, column: str) -> bool:
    return not (names_people(table, column) or table.blanks(column).all())
