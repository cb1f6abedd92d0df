"""A table of real bids, and what each bidder's answer is worth."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np
from pydantic import Field

from market_sim.core.errors import check_known, log
from market_sim.core.numeric import Floats, Indices
from market_sim.core.settings import Settings
from market_sim.core.statistics import standardised
from market_sim.core.wording import abridged
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.buyer.valuations import VALUES
from market_sim.population.base import Public
from market_sim.population.design import design_matrix
from market_sim.tables import Table
from market_sim.tables.features import choose_features
from market_sim.value import ValueFunction
from market_sim.value.linear_model import Explained, LinearModel

_VALUES = ("information", "prediction")
FEWEST_IN_A_CATEGORY = 5
"""Anyone can make a rarer label by mistyping, so such a label must not raise their price."""


class Bidding(Settings):
    """How a table of bids is read and valued. The names are those of the command's options."""

    id: str = "id"
    cost: str = "cost"
    features: list[str] | None = None
    categorical: list[str] = Field([])
    noise_sd: float = Field(1.0, gt=0)
    prior_var: float = Field(1.0, ge=0)
    seed: int = Field(0, ge=0)
    standardize: bool = True
    value: str | None = None
    quota: list[str] = Field([])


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

    def public(self, bidding: Bidding, standardize: bool = True) -> Public:
        """The bidders as a simulated buyer would see them. With no features, all are alike."""
        X = self.X if self.feature_names else np.ones((len(self.ids), 1))
        groups = np.zeros(len(X), dtype=np.intp)
        public = Public(X, groups, bidding.noise_sd, bidding.prior_var, binary=False)
        if standardize and self.feature_names:
            public = replace(public, features=standardised(X), has_intercept=True)
            return replace(public, explained_variance=bidding.prior_var)
        return public

    def in_file_order(self, users: Indices) -> Indices:
        return users[np.argsort(self.table.rows[users])]


def lottery(ids: list[str], seed: int) -> Indices:
    """An order of the bidders. Which of two comes first depends only on the seed and their ids."""
    tickets = [blake2b(f"{seed} {name}".encode(), digest_size=16).digest() for name in ids]
    return np.argsort(np.array(tickets, dtype="S16"))


def read_bidders(table: Table, bidding: Bidding) -> Bidders:
    """A feature that holds words is a category, even if it is not in `categorical`."""
    person = table.column(bidding.id, "Name the column of ids with --id.")
    cost = table.column(bidding.cost, "Name the column of bids with --cost.")
    features = choose_features(table, bidding.features, [person, cost], bidding.categorical)
    declared = {table.column(name) for name in bidding.categorical}
    labelled = [name for name in features if name in declared or table.is_text(name)]
    table = table.checked(
        numbers=dict.fromkeys([cost, *(n for n in features if n not in labelled)], "fill it in"),
        amounts=[cost],
        ids=person,
        filled=dict.fromkeys(labelled, "fill it in, with a word such as 'unknown' if need be"),
    )
    log.info("%s bidders; id: %s; cost: %s", f"{len(table):,}", person, cost)
    table = table.ordered(lottery(table.labels(person).tolist(), bidding.seed))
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
        rare = abridged([repr(label) for label in labels[is_rare]])
        few = f"fewer than {FEWEST_IN_A_CATEGORY} bidders have {rare}"
        log.warning(f"{table.name}: in {column!r}, {few}, so that does not raise their price")
    return np.asarray(is_rare[whose] & ~is_rare.all(), dtype=np.float64)


def valued(bidders: Bidders, bidding: Bidding, kind: str, bought: Indices) -> ValueFunction:
    """The market's own value of that `kind`, on top of those who are already `bought`."""
    check_known("value", kind, _VALUES)
    public, entry = bidders.public(bidding, bidding.standardize), dict[str, Any](kind=kind)
    if not bidders.feature_names:
        log.info("With no features, everyone's data counts the same.")
        if kind == "prediction":
            entry["targets"] = [[1.0]]
    elif kind == "information" and public.has_intercept:
        # This value takes features as they stand, so it gets white ones and a column for the level.
        white = LinearModel(public.features, 1.0, Explained(1.0), False).rows(public.features)
        public = replace(public, features=np.column_stack([white, np.ones(len(white))]))
    return VALUES.create(entry).build(replace(Knowledge.of(public), bought=bought))
