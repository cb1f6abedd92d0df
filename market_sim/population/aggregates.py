"""A user's own table of group means or histograms."""

import logging
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats
from market_sim.core.shell import quoted
from market_sim.recovery.histograms import histogram_mean
from market_sim.tables import Table

_WORDS_FOR_SIZE = (
    r"count|size|total|num|freq|people|person|patient|respond|obs|sample|pop|(^|_)n(_|$)"
)
_log = logging.getLogger("market_sim")


class Aggregates(NamedTuple):
    X: pd.DataFrame
    y: Floats
    counts: Floats
    bin_width: float
    groups: np.ndarray | None = None
    sampling: Floats | None = None
    has_sizes: bool = True


def read_aggregates(
    table: Table,
    target: str,
    count: str | None,
    group: str | None,
    features: list[str] | None,
    weight: str | None = None,
) -> Aggregates:
    """A row per group; or, with columns bin_low and bin_high, a row per group and bin."""
    count = column_for(table, count, "count", "n", "size")
    group = column_for(table, group, "group", "id")
    binned = bool(table.matches("bin_low") or table.matches("bin_high"))
    if binned:
        answers = [table.column("bin_low"), table.column("bin_high")]
    else:
        answers = [table.column(target, "Name the column of mean answers with --target.")]
    _log.info(
        "answers: %s; counts: %s; groups: %s",
        ", ".join(answers),
        count or "none",
        group or "one per row",
    )
    if count and (nobody := table.zeros(count)).any():
        _log.info("left out %d rows whose count is 0", nobody.sum())
        table = table.where(~nobody)
    if not len(table):
        raise InputError(f"{table.name}: there are no rows with people in them; add some")
    weight = weight and table.column(weight)
    names = table.features(features, [*answers, count, group, weight])
    if not names:
        raise InputError(f"{table.name}: there is no numeric column of feature means; add one")
    if binned and not (group and count):
        raise InputError(f"{table.name}: histograms need columns named by --group and --count")
    table = table.checked(
        numbers=dict.fromkeys(filter(None, [*answers, count, weight, *names]), "fill it in"),
        amounts=[count, weight],
        labels=[group],
        ids=None if binned else group,
        together=group if binned else None,  # a histogram that lacks a bin has the wrong mean
    )
    counts = table.amounts(count) if count else np.ones(len(table))
    X = pd.DataFrame(table.matrix(names), columns=names)
    if binned and group:
        if weight:
            raise InputError(f"{table.name}: sampling weights go with means, not with histograms")
        return _from_histograms(table, X, table.labels(group), answers, counts)
    labels, sampling = (
        table.labels(group) if group else None,
        table.amounts(weight) if weight else None,
    )
    return Aggregates(
        X, table.numbers(answers[0]), counts, 0.0, labels, sampling, count is not None
    )


def missing_sizes(table: Table, means: Aggregates, target: str) -> str:
    """A warning for a table in which no column of group sizes was found."""
    start = f"{table.name}: no column of group sizes was found, so all groups count equally."
    candidates = [
        name for name in table.others(table.matches(target)) if _could_be_sizes(table, name)
    ]
    if not candidates:
        return f"{start} If their sizes differ, add a column called count"
    likely = max(candidates, key=lambda name: bool(re.search(_WORDS_FOR_SIZE, name.casefold())))
    misuse = " and is being used as a feature" if likely in means.X else ""
    return f"{start} {likely!r} looks like one{misuse}; if it is, add --count {quoted(likely)}"


def _could_be_sizes(table: Table, name: str) -> bool:
    try:
        numbers = table.numbers(name)
    except InputError:
        return False
    return bool((numbers >= 1).all() and (numbers % 1 == 0).all() and numbers.max() > 1)


def column_for(table: Table, named: str | None, *usual: str) -> str | None:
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
