"""A user's own table of group means or histograms."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats
from market_sim.population import roles
from market_sim.recovery.histograms import Scale, histogram_mean
from market_sim.tables import Table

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
    count = roles.size_column(table, count, features)
    table = table.with_counts(count) if count else table
    group = roles.group_column(table, group, features)
    weight = roles.column_for(table, weight, roles.SAMPLING_WEIGHT)
    binned = bool(table.matches("bin_low") or table.matches("bin_high"))
    if binned:
        answers = [table.column("bin_low"), table.column("bin_high")]
    else:
        answers = [table.column(target, "Name the column of mean answers with --target.")]
    _log.info(
        "answers: %s; counts: %s; groups: %s%s",
        ", ".join(answers),
        count or "none",
        group or "one per row",
        f"; sampling weights: {weight}" if weight else "",
    )
    if count and (nobody := table.zeros(count)).any():
        _log.info("left out %d rows whose count is 0", nobody.sum())
        table = table.where(~nobody)
    if not len(table):
        raise InputError(f"{table.name}: there are no rows with people in them; add some")
    used = [*answers, count, group, weight]
    names = roles.feature_columns(table, features, used)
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
    if features is None:
        roles.refuse_doubtful(table, names, has_sizes=count is not None)
    if count is None:
        roles.refuse_unused_sizes(table, [*used, *names])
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


def _from_histograms(
    table: Table, X: pd.DataFrame, groups: np.ndarray, edges: list[str], counts: Floats
) -> Aggregates:
    lows, highs = (table.numbers(edge) for edge in edges)
    if (highs < lows).any():
        table.refuse(edges[1], highs < lows, f"{{cell}} must not be below {edges[0]}")
    by_group = X.groupby(groups, sort=False)
    for name, differs in (by_group.transform("first") != X).items():
        if differs.any():
            fix = "{cell} differs within its group; repeat the group's mean on each of its rows"
            table.refuse(name, differs.to_numpy(), fix)
    means = by_group.first()
    rows = [by_group.indices[group] for group in means.index]
    y = np.array([histogram_mean(lows[r], highs[r], counts[r]) for r in rows])
    sizes = np.array([counts[r].sum() for r in rows])
    return Aggregates(means, y, sizes, _bin_width(lows, highs))


def _bin_width(lows: Floats, highs: Floats) -> float:
    """Bins such as 1 to 5 and 6 to 10 list whole numbers. Bins that touch are ranges."""
    widest = float((highs - lows).max())
    if (lows % 1).any() or (highs % 1).any():
        return widest
    if np.isin(highs[highs > lows], lows).any():
        _log.info(
            "Each bin counts as its midpoint. If answers are whole numbers, give each bin's first "
            "and last one, as in 1 to 1, or 0 to 9."
        )
        return widest
    return Scale(1).blur(widest + 1) if not widest or np.isin(highs + 1, lows).any() else widest
