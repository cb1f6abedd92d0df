"""A user's own table of group means or histograms."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats
from market_sim.recovery.histograms import histogram_mean
from market_sim.tables import Table

_log = logging.getLogger("market_sim")


class Aggregates(NamedTuple):
    X: pd.DataFrame
    y: Floats
    counts: Floats
    bin_width: float


def read_aggregates(
    table: Table, target: str, count: str | None, group: str | None, features: list[str] | None
) -> Aggregates:
    """A row per group; or, with columns bin_low and bin_high, a row per group and bin."""
    count = _role(table, count, "count", "n", "size")
    group = _role(table, group, "group", "id")
    binned = bool(table.matches("bin_low") or table.matches("bin_high"))
    if binned:
        answers = [table.column("bin_low"), table.column("bin_high")]
    else:
        answers = [table.column(target, "Name the column of mean answers with --target.")]
    _log.info(
        "answers: %s; counts: %s; groups: %s",
        ", ".join(answers),
        count or "none, so groups count equally",
        group or "one per row",
    )
    if count and (nobody := table.zeros(count)).any():
        _log.info("left out %d rows whose count is 0", nobody.sum())
        table = table.where(~nobody)
    if not len(table):
        raise InputError(f"{table.name}: there are no rows with people in them; add some")
    names = table.features(features, [*answers, count, group])
    if not names:
        raise InputError(f"{table.name}: there is no numeric column of feature means; add one")
    if binned and not (group and count):
        raise InputError(f"{table.name}: histograms need columns named by --group and --count")
    table = table.checked(
        numbers=dict.fromkeys(filter(None, [*answers, count, *names]), "fill it in"),
        amounts=[count],
        labels=[group],
        ids=None if binned else group,
        together=group if binned else None,  # a histogram that lacks a bin has the wrong mean
    )
    counts = table.amounts(count) if count else np.ones(len(table))
    X = pd.DataFrame(table.matrix(names), columns=names)
    if binned and group:
        return _from_histograms(table, X, table.labels(group), answers, counts)
    return Aggregates(X, table.numbers(answers[0]), counts, 0.0)


def _role(table: Table, named: str | None, *usual: str) -> str | None:
    if named:
        return table.column(named)
    # Exact spellings first: a feature called N must not displace the column n.
    found = [name for name in usual if name in table.names] or [
        n for n in usual if table.matches(n)
    ]
    return table.column(found[0]) if found else None


def _from_histograms(
    table: Table, X: pd.DataFrame, groups: np.ndarray, edges: list[str], counts: Floats
) -> Aggregates:
    lows, highs = (table.numbers(edge) for edge in edges)
    if (highs <= lows).any():
        table.refuse(edges[1], highs <= lows, f"{{cell}} must be above {edges[0]}")
    by_group = X.groupby(groups, sort=False)
    for name, differs in (by_group.transform("first") != X).items():
        if differs.any():
            fix = "{cell} differs within its group; repeat the group's mean on each of its rows"
            table.refuse(name, differs.to_numpy(), fix)
    means = by_group.first()
    rows = [by_group.indices[group] for group in means.index]
    y = np.array([histogram_mean(lows[r], highs[r], counts[r]) for r in rows])
    return Aggregates(means, y, np.array([counts[r].sum() for r in rows]), (highs - lows).max())
