"""The people behind each group's means: matched to them by name, and checked against them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices, Mask, amounts, finite_array
from market_sim.core.statistics import effective_sizes, group_means

PerGroup = Sequence[ArrayLike] | Mapping[Any, ArrayLike]

_SLACK = 0.02  # of a feature's standard deviation, for members' features that were rounded
_FAR_OFF = 0.08  # the most of honest samples that miss by two standard errors, tails allowed for
_ENOUGH = 30  # people, to show how features vary within a group


class Members(NamedTuple):
    """A row per person, group after group."""

    features: Floats
    group_of: Indices
    weights: Floats
    """How much each person counts in their group's mean."""

    @classmethod
    def alike(cls, means: Floats) -> "Members":
        """Groups in which everyone has the mean features."""
        return cls(means, np.arange(len(means)), np.ones(len(means)))

    def means(self, of_people: Floats) -> Floats:
        """Each group's weighted mean of a number, or of a row, that every member has."""
        return group_means(of_people, self.group_of, self.weights)


def in_order(name: str, given: PerGroup, X: Any) -> list[Any]:
    """An entry for each row of X. A mapping is looked up by X's index."""
    if not isinstance(given, Mapping):
        return list(given)
    labels = list(X.index) if hasattr(X, "iloc") else range(len(X))
    if absent := [label for label in labels if label not in given]:
        raise InputError(f"{name} has no group {absent[0]!r}; give one for each row of X's index")
    return [given[label] for label in labels]


def gathered(
    tables: list[Any], weights: list[Any] | None, kept: Mask, columns: list[Any] | None, width: int
) -> Members:
    """The `kept` groups' members. Named columns are put in the order of X's `columns`."""
    for name, given in (("members", tables), ("member_weights", weights)):
        if given is not None and len(given) != len(kept):
            raise InputError(f"{name} needs an entry for each of the {len(kept)} groups")
    features, shares = [], []
    for group in np.flatnonzero(kept).tolist():
        name = f"members[{group}]"
        table = tables[group]
        if hasattr(table, "columns"):
            columns = columns or list(table.columns)
            if absent := [column for column in columns if column not in table.columns]:
                raise InputError(f"{name} has no column {absent[0]!r}; give it every column of X")
            table = table[columns]
        rows = finite_array(name, table, 2)
        if not len(rows) or rows.shape[1] != width:
            raise InputError(f"{name} needs a row for each person, with the {width} columns of X")
        own = np.ones(len(rows)) if weights is None else amounts("member_weights", weights[group])
        if len(own) != len(rows) or not own.all():
            raise InputError(f"member_weights needs a number above zero for each row of {name}")
        features.append(rows)
        shares.append(own)
    return _joined(features, shares)


def check_agreement(
    members: Members, means: Floats, sizes: Floats, features: Sequence[Any], groups: Sequence[Any]
) -> None:
    """Refuse members who cannot be these groups' people, or a random sample of them.

    `features` and `groups` name the columns and rows of `means`.
    """
    rows = np.bincount(members.group_of)
    # Unequal weights make a group worth fewer people than it has, and its size may say so.
    effective = effective_sizes(members.group_of, members.weights)
    if (too_many := (rows > sizes + 0.5) & (effective > rows - 1e-9)).any():
        g = int(too_many.argmax())
        raise InputError(
            f"group {groups[g]!r} has {rows[g]} members but a size of {sizes[g]:g}; "
            "give only the people whose answers are in its mean"
        )
    own = members.means(members.features)
    allowed = _rounding(means) + _SLACK * members.features.std(axis=0) + 1e-9 * np.abs(means)
    gaps = (np.abs(own - means) - allowed).clip(min=0)
    is_sample = _are_samples(members, sizes)
    wrong = (gaps > 0) & ~is_sample[:, None]
    if is_sample.any():
        squares = ((members.features - own[members.group_of]) ** 2).sum(axis=0)
        within = squares / max(1, (rows - 1).sum())
        is_far = (effective[:, None] * gaps**2 > 4 * within) & is_sample[:, None]
        # Counting the misses, and not adding them up, forgives a sample that lacks an outlier.
        misses, samples = is_far.sum(axis=0), is_sample.sum()
        is_unlikely = scipy.special.bdtrc(misses - 1, samples, _FAR_OFF) < 0.001
        wrong |= is_far & is_unlikely & (misses > samples / 5)
    if wrong.any():
        g, j = np.argwhere(wrong)[0]
        raise InputError(
            f"the members of group {groups[g]!r} have a mean {features[j]!r} of {own[g, j]:.6g}, "
            f"but the group's own is {means[g, j]:.6g}; give the same people, units and weights "
            "in both"
        )


def completed(members: Members, means: Floats, sizes: Floats) -> Members:
    """Members who are a sample, moved to their group's known mean and given its likely spread.

    The luck in a sample's own mean would shrink the effects, and so would that in a small one's
    spread. So small samples share their deviations with those of the next groups.
    """
    sampled = np.flatnonzero(_are_samples(members, sizes))
    if not len(sampled):
        return members
    group_of = members.group_of
    seen = effective_sizes(members.group_of, members.weights)
    stretch = np.sqrt(seen / np.maximum(seen - 1, 1) * (1 - 1 / sizes.clip(min=1)))
    centred = members.features - members.means(members.features)[group_of]
    cuts = np.bincount(group_of).cumsum()[:-1]
    deviations = np.split(stretch[group_of, None] * centred, cuts)
    features = np.split(members.features, cuts)
    own_weights = np.split(members.weights / members.means(members.weights)[group_of], cuts)
    weights = list(own_weights)
    for place, group in enumerate(sampled):
        needed = min(len(sampled), math.ceil(_ENOUGH / len(deviations[group])))
        lenders = sampled.take(range(place, place + needed), mode="wrap")
        features[group] = means[group] + np.concatenate([deviations[g] for g in lenders])
        weights[group] = np.concatenate([own_weights[g] for g in lenders])
    return _joined(features, weights)


def _joined(features: list[Floats], weights: list[Floats]) -> Members:
    group_of = np.repeat(np.arange(len(features)), [len(rows) for rows in features])
    return Members(np.concatenate(features), group_of, np.concatenate(weights))


def are_plainly_shared(means: Floats, sizes: Floats) -> bool:
    """Is it plain from the means alone that everyone in a group has the same features?"""
    return bool(np.isin(means[sizes > 1], (0, 1)).all())


def _are_samples(members: Members, sizes: Floats) -> Mask:
    return np.asarray(np.bincount(members.group_of) < sizes - 0.5)


def _rounding(means: Floats) -> Floats:
    """For each column, half of the last decimal place that any of its cells uses."""
    half = np.zeros(means.shape[1])
    for places in range(6, -1, -1):
        is_round = np.isclose(means, means.round(places), rtol=1e-12, atol=0).all(axis=0)
        half[is_round] = 0.5 * 10.0**-places
    return half
