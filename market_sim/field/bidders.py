"""A table of real bids."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from market_sim.core.errors import log
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.core.wording import abridged
from market_sim.field.people import FEWEST_IN_A_CATEGORY, People, lottery
from market_sim.mechanisms import Terms
from market_sim.population.design import read_features
from market_sim.tables import Table
from market_sim.tables.features import choose_features, words_of
from market_sim.tables.surveys import USUAL_IDS, has_events


class Bidding(Terms):
    """How a table of bids is read, valued and paid. The names are the command's options."""

    id: str = "id"
    cost: str = "cost"
    features: list[str] | None = None
    categorical: list[str] = Field([])
    noise_sd: float | None = Field(None, gt=0)
    prior_var: float | None = Field(None, ge=0)
    seed: int = Field(0, ge=0)
    standardize: bool = True
    value: str | None = None


@dataclass(frozen=True, eq=False)
class Bidders:
    """The bidders in the order of a lottery. Mechanisms give a tie to whoever comes first."""

    table: Table
    ids: list[str]
    bids: Floats
    features: pd.DataFrame
    labelled: list[str]
    """The features that are categories."""
    roles: tuple[str, str]
    """The columns of the ids and of the bids."""

    def people(self) -> People:
        return People.of(self.features, self.labelled, {})

    def only(self, kept: Mask) -> Self:
        features = self.features[kept]
        table = self.table.where(kept)
        ids = features.index.tolist()
        return replace(self, table=table, ids=ids, bids=self.bids[kept], features=features)

    def in_file_order(self, users: Indices) -> Indices:
        return users[np.argsort(self.table.rows[users])]


def id_column(table: Table, named: str) -> str:
    """Each platform has its own name for the ids, so one usual name stands for the others."""
    usual = [column for name in USUAL_IDS for column in table.matches(name)]
    is_usual = words_of(named) in map(words_of, USUAL_IDS)
    if is_usual and usual and not table.matches(named):
        named = usual[0]
    return table.column(named, "Name the column of ids with --id.")


def read_bidders(table: Table, bidding: Bidding, words_are_labels: bool = True) -> Bidders:
    """A feature that holds words is a category, unless only `categorical` is to say which are."""
    person = id_column(table, bidding.id)
    cost = table.column(bidding.cost, "Name the column of bids with --cost.")
    if has_events(table.names):
        table = _records_with_a_bid(table.by_person(person), cost)
    features = choose_features(table, bidding.features, [person, cost], bidding.categorical)
    declared = {table.column(name) for name in bidding.categorical}
    labelled = [n for n in features if n in declared or (words_are_labels and table.is_text(n))]
    table = with_whole_features(table, features, labelled, cost, person)
    log.info("%s bidders; id: %s; cost: %s", f"{len(table):,}", person, cost)
    table = table.ordered(lottery(table.labels(person).tolist(), bidding.seed))
    ids = table.labels(person).tolist()
    fix = "leave it out of --features"
    columns = read_features(table, features, declared, fix) if ids else {}
    frame = pd.DataFrame(columns, pd.Index(ids, dtype=object), features)
    return Bidders(table, ids, table.amounts(cost), frame, labelled, (person, cost))


def with_whole_features(
    table: Table,
    features: list[str],
    labelled: list[str],
    cost: str | None = None,
    person: str | None = None,
) -> Table:
    """The table, checked for cells that are empty or are no number."""
    numbers = filter(None, [cost, *(name for name in features if name not in labelled)])
    return table.checked(
        numbers=dict.fromkeys(numbers, "fill it in"),
        amounts=[cost],
        ids=person,
        filled=dict.fromkeys(labelled, "fill it in, with a word such as 'unknown' if need be"),
    )


def _records_with_a_bid(table: Table, cost: str) -> Table:
    if (silent := table.blanks(table.column(cost))).any():
        log.warning(f"{table.name}: left out {silent.sum():,} records that have no bid")
    return table.where(~silent)


def tell_rare_labels(people: People, source: str) -> None:
    for name in people.levels:
        counts = people.features[name].value_counts().sort_index()
        if rare := [repr(label) for label in counts.index[counts < FEWEST_IN_A_CATEGORY]]:
            few = f"fewer than {FEWEST_IN_A_CATEGORY} bidders have {abridged(rare)}"
            log.warning(f"{source}: in {name!r}, {few}, so that does not raise their price")
