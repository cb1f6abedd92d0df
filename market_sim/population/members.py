"""The people behind a user's own table of group means."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError, located, suggest
from market_sim.core.numeric import Floats
from market_sim.population.aggregates import Aggregates
from market_sim.population.roles import SAMPLING_WEIGHT, column_for
from market_sim.recovery.members import check_agreement, gathered
from market_sim.tables import Table

_log = logging.getLogger("market_sim")


class People(NamedTuple):
    """An entry for each group: its people's features, and their weights in its means, if any."""

    features: list[Floats]
    weights: list[Floats] | None


def read_members(table: Table, means: Aggregates, group: str | None) -> People:
    """From a table with a row per person, who must agree with their group's `means`."""
    column = column_for(table, group, "group", "batch", "id")
    if column is None or means.groups is None:
        raise InputError(
            f"{table.name}: both tables need a column of group names; name it with --group"
        )
    names = [table.column(name, "Give each feature of the groups' table.") for name in means.X]
    weight = column_for(table, None, SAMPLING_WEIGHT)
    numbers = dict.fromkeys(filter(None, [*names, weight]), "fill it in")
    table = table.checked(numbers=numbers, amounts=[weight], labels=[column])
    labels, features = table.labels(column), table.matrix(names)
    rows = pd.Series(labels).groupby(labels).indices
    if absent := [name for name in means.groups if name not in rows]:
        raise InputError(
            f"{table.name}: nobody is in group {absent[0]!r}. {suggest(absent[0], rows)}"
        )
    if strays := sorted(rows.keys() - set(means.groups)):
        _log.warning(
            "%s: left out %d groups that have no mean, such as %r",
            *(table.name, len(strays), strays[0]),
        )
    places = [rows[name] for name in means.groups]
    weights = table.amounts(weight) if weight else None
    people = People(
        [features[own] for own in places],
        None if weights is None else [weights[own] for own in places],
    )
    listed = np.array([len(own) for own in places], dtype=float)
    sizes = means.counts if means.has_sizes else listed
    with located(table.name):
        everyone = gathered(*people, np.ones(len(places), dtype=bool), None, len(names))
        check_agreement(everyone, means.X.to_numpy(), sizes, names, list(means.groups))
    if samples := (listed < sizes - 0.5).sum():
        _log.info("%d groups list fewer members than their size, who count as a sample", samples)
    return people
