"""Whose mean is wanted: all who bid, some of them or other people, and in which subgroups."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Floats, Mask
from market_sim.field.bidders import with_whole_features
from market_sim.field.history import History
from market_sim.field.ids import as_known, is_usual_id
from market_sim.field.people import People
from market_sim.field.roles import weight_column
from market_sim.field.subgroups import categories
from market_sim.population.design import read_features
from market_sim.tables import Table
from market_sim.tables.features import words_of

PRICE = "price"
_MOST_NEW = 1 / 16  # of a population, who may have a label that no bidder has
_NEAREST = 0.1  # of the bidders, who at the least stand for a narrow population


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The arguments of `FieldStudy.means` that say whose mean it is."""

    by: str | None
    population: Table | None
    max_price: float | None
    ignore_price: bool


class Population(NamedTuple):
    """People with `weights`, and the bidders who are `inside` it or like it."""

    people: People
    weights: Floats
    inside: Mask
    are_bidders: bool
    """If so, `people` is everyone who bid, and those outside have no weight."""


class Groups(NamedTuple):
    """What a line needs, to give the mean of each of a population's groups."""

    everyone: pd.DataFrame
    """For each bidder, the `needed` columns (their group, and their rank), then their features."""
    needed: int
    centres: pd.DataFrame
    """Those columns' means in each group."""
    bids: dict[str, Floats]
    """Of each group's bidders."""


def groups_of(history: History, wanted: Wanted) -> Groups:
    """Each group has an indicator, so that its mean rests on its own batches and not on a line."""
    bids = history.bids[history.everyone.ids].to_numpy()
    population = _population(history, wanted, bids)
    of_bidders, of_people = _labels(history, wanted.by, population, bids)
    names = [name for name in of_people.categories if population.weights[of_people == name].any()]
    members = {name: population.inside & (of_bidders == name) for name in names}
    indicators = pd.DataFrame(members).add_prefix("the group ").astype(float)
    everyone = pd.concat([indicators, history.everyone.design_matrix()], axis=1)
    features = population.people.design_matrix().to_numpy()
    people = np.column_stack([*(of_people == name for name in names), features])
    if not wanted.ignore_price:
        ranks = history.price_ranks
        theirs = ranks if population.are_bidders else _predicted(ranks, everyone.to_numpy(), people)
        everyone.insert(len(names), "the price", ranks, allow_duplicates=True)
        people = np.insert(people, len(names), theirs, axis=1)
    centres = [np.average(people, 0, population.weights * (of_people == name)) for name in names]
    return Groups(
        everyone=everyone,
        needed=len(names) + (not wanted.ignore_price),
        centres=pd.DataFrame(centres, names),
        bids={name: bids[members[name]] for name in names},
    )


def _predicted(ranks: Floats, bidders: Floats, people: Floats) -> Floats:
    """Other people are taken to ask what bidders with their features ask."""
    centre = bidders.mean(axis=0)
    slopes = np.linalg.lstsq(bidders - centre, ranks - ranks.mean(), rcond=None)[0]
    return np.asarray(ranks.mean() + (people - centre) @ slopes)


def _population(history: History, wanted: Wanted, bids: Floats) -> Population:
    everyone = history.everyone
    weights: Floats = np.ones(len(bids))
    if (table := wanted.population) is not None:
        table = _checked(everyone, table)
        column = weight_column(table, list(everyone.features))
        weights = table.amounts(column) if column else np.ones(len(table))
        ids = _bidders_in(history, table)
        if ids is None:
            if wanted.max_price is not None:
                raise InputError(f"{table.name}: max_price needs the ids of bidders; add them")
            people = _read(everyone, table, weights)
            return Population(people, weights, _like(everyone, people, weights), are_bidders=False)
        weights = np.bincount(everyone.ids.get_indexer(ids), weights, len(bids)).astype(float)
    if wanted.max_price is not None:
        weights = weights * (bids <= wanted.max_price)
    if not weights.any():
        raise InputError("there is nobody in this population; raise max_price, or add some rows")
    return Population(everyone, weights, weights > 0, are_bidders=True)


def _checked(everyone: People, table: Table) -> Table:
    names = [table.column(name, "Give each of the study's features.") for name in everyone.features]
    return with_whole_features(table, names, [table.column(name) for name in everyone.levels])


def _bidders_in(history: History, table: Table) -> pd.Index | None:
    """The rows' ids, if they are all bidders. Other people's ids may only happen to match."""
    everyone = history.everyone
    columns = [*table.matches(history.settings.id or ""), *filter(is_usual_id, table.names)]
    for column in columns:
        ids = as_known(table.text(column), everyone.ids)
        if ids.isin(everyone.ids).all():
            theirs = _read(everyone, table, np.ones(len(ids))).features.to_numpy()
            if (theirs == everyone.features.loc[ids].to_numpy()).all():
                return ids
    return None


def _read(everyone: People, table: Table, weights: Floats) -> People:
    if not weights.any():
        raise InputError(f"{table.name}: there is nobody in this population; add some rows")
    names = [table.column(name) for name in everyone.features]
    labelled = [table.column(name) for name in everyone.levels]
    features = read_features(table, names, labelled, "correct it")
    people = everyone.like(pd.DataFrame(features, range(len(table))))
    for name in everyone.levels:
        labels = people.features[name]
        if np.average(is_new := ~labels.isin(everyone.features[name]), weights=weights) > _MOST_NEW:
            raise InputError(
                f"{table.name}: in {name!r}, no bidder has {labels[is_new].mode()[0]!r}, so the "
                "study says nothing of such people; spell it as the bids do, or leave them out"
            )
    return people


def _like(everyone: People, people: People, weights: Floats) -> Mask:
    """The bidders whose features are within the ranges of these people's, or else nearest them."""
    bidders = everyone.design_matrix()
    theirs = people.design_matrix()[weights > 0]
    beyond = (bidders - bidders.clip(theirs.min(), theirs.max(), axis=1)) / bidders.std()
    distances = beyond.abs().max(axis=1).fillna(0)
    inside = (distances <= distances.quantile(_NEAREST)).to_numpy()
    return np.asarray(inside | (inside.mean() > 1 - _NEAREST))


def _labels(
    history: History, by: str | None, population: Population, bids: Floats
) -> tuple[pd.Categorical, pd.Categorical]:
    """Each bidder's group, and each person's. `by` is a column, with any cuts after a colon."""
    bidders = history.everyone.features.reset_index(drop=True)
    people = population.people.features.reset_index(drop=True)
    if by is None:
        return pd.Categorical([""] * len(bidders)), pd.Categorical([""] * len(people))
    columns = {words_of(name): (bidders[name], people[name]) for name in bidders}
    if population.are_bidders:
        prices = pd.Series(bids), pd.Series(bids)
        columns = dict.fromkeys([PRICE, words_of(history.settings.cost)], prices) | columns
    parts = re.fullmatch(r"(.+?)(?::((?: *-?[0-9]*\.?[0-9]+ *,?)+))?", str(by))
    if not parts or words_of(parts[1]) not in columns:
        raise InputError(f"by: this study has no feature {by!r}. {suggest(by, columns)}")
    of_bidders, of_people = columns[words_of(parts[1])]
    cuts = [float(cut) for cut in (parts[2] or "").replace(",", " ").split()]
    if cuts and of_bidders.name in history.everyone.levels:
        raise InputError(f"by: {parts[1]!r} holds labels, which cannot be cut; give only its name")
    labels = history.everyone.levels.get(str(of_bidders.name))
    both = pd.concat([of_bidders, of_people], ignore_index=True)
    groups = categories(both, of_people[population.weights > 0], labels, cuts)
    return groups[: len(bidders)], groups[len(bidders) :]
