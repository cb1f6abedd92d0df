"""The people behind a user's own table of group means."""

import logging

import pandas as pd

from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Floats
from market_sim.population.aggregates import Aggregates, column_for
from market_sim.tables import Table

_log = logging.getLogger("market_sim")


def read_members(table: Table, means: Aggregates, group: str | None) -> list[Floats]:
    """For each group of `means`, its people's features, from a table with a row per person."""
    column = column_for(table, group, "group", "batch", "id")
    if column is None or means.groups is None:
        raise InputError(
            f"{table.name}: both tables need a column of group names; name it with --group"
        )
    names = [table.column(name, "Give each feature of the groups' table.") for name in means.X]
    table = table.checked(numbers=dict.fromkeys(names, "fill it in"), labels=[column])
    labels, features = table.labels(column), table.matrix(names)
    rows = pd.Series(labels).groupby(labels).indices
    if absent := [name for name in means.groups if name not in rows]:
        raise InputError(
            f"{table.name}: nobody is in group {absent[0]!r}. {suggest(absent[0], rows)}"
        )
    if strays := sorted(rows.keys() - set(means.groups)):
        _log.warning(
            "%s: left out %d groups that have no mean, such as %r",
            table.name,
            len(strays),
            strays[0],
        )
    members = [features[rows[name]] for name in means.groups]
    for name, people, size in zip(means.groups, members, means.counts, strict=True):
        if means.has_sizes and len(people) != size:
            _log.warning(
                "%s: group %r has %d rows but a size of %g, so its rows count as a sample",
                *(table.name, name, len(people), size),
            )
            break
    return members
