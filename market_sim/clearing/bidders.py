"""A table of real bids, and what each bidder's answer is worth."""

import logging
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np

from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Floats, Indices
from market_sim.tables import Table
from market_sim.tables.design import design_matrix, whitened
from market_sim.tables.faults import abridged
from market_sim.tables.features import choose_features
from market_sim.value import InformationGain, PredictionGain, ValueFunction

UNITS = {"information": "nats", "prediction": "squared answers"}
FEWEST_IN_A_CATEGORY = 5
"""Anyone can make a rarer label by mistyping, so such a label must not raise their price."""
_log = logging.getLogger("market_sim")


@dataclass(frozen=True, eq=False)
class Bidders:
    """The bidders in the order of a lottery. Mechanisms give a tie to whoever comes first."""

    table: Table
    ids: list[str]
    bids: Floats
    X: Floats
    """In the table's own units, with categories as 0/1 columns."""
    feature_names: list[str]
    rare: dict[str, Floats]
    """Who has a rare label in each column. The model allows for them, but the value does not."""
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
        if kind == "prediction":
            return PredictionGain(X, noise_sd, prior_var, intercept=standardize)
        return InformationGain(np.hstack([X, ones]) if standardize else X, noise_sd, prior_var)

    def in_file_order(self, users: Indices) -> Indices:
        return users[np.argsort(self.table.rows[users])]


def lottery(ids: list[str], seed: int) -> Indices:
    """An order of the bidders. Which of two comes first depends only on the seed and their ids."""
    tickets = [blake2b(f"{seed} {name}".encode(), digest_size=16).digest() for name in ids]
    return np.argsort(np.array(tickets, dtype="S16"))


def read_bidders(
    table: Table,
    person: str,
    cost: str,
    features: list[str] | None,
    categorical: list[str],
    seed: int,
) -> Bidders:
    """A feature that holds words is a category, even if it is not in `categorical`."""
    person = table.column(person, "Name the column of ids with --id.")
    cost = table.column(cost, "Name the column of bids with --cost.")
    features = choose_features(table, features, [person, cost], categorical)
    declared = {table.column(name) for name in categorical}
    labelled = [name for name in features if name in declared or table.is_text(name)]
    table = table.checked(
        numbers=dict.fromkeys([cost, *(n for n in features if n not in labelled)], "fill it in"),
        amounts=[cost],
        ids=person,
        filled=dict.fromkeys(labelled, "fill it in, with a word such as 'unknown' if need be"),
    )
    _log.info("%s bidders; id: %s; cost: %s", f"{len(table):,}", person, cost)
    table = table.ordered(lottery(table.labels(person).tolist(), seed))
    X, names = np.empty((len(table), 0)), list[str]()
    if features and len(table):
        fix = "leave it out of --features"
        X, names = design_matrix(table, features, declared, fix, FEWEST_IN_A_CATEGORY)
    rare = {f"{name}=(rare)": who for name in labelled if (who := _rare_labels(table, name)).any()}
    ids, others = table.labels(person).tolist(), table.unassigned([person, cost])
    return Bidders(table, ids, table.amounts(cost), X, names, rare, others)


def _rare_labels(table: Table, column: str) -> Floats:
    labels, whose, counts = np.unique(
        table.categories(column), return_inverse=True, return_counts=True
    )
    is_rare = counts < FEWEST_IN_A_CATEGORY
    if is_rare.any():
        _log.warning(
            "%s: in %r, fewer than %d bidders have %s, so that does not raise their price",
            *(table.name, column, FEWEST_IN_A_CATEGORY),
            abridged([repr(label) for label in labels[is_rare]]),
        )
    return np.asarray(is_rare[whose] & ~is_rare.all(), dtype=np.float64)
