"""Small values as plain arrays, for the compiled loops that clear many auctions.

A Gaussian value keeps each user's row in whitened form, A^(-½)·z, where A = I + Σ zzᵀ over a set.
Its squared length is the user's leverage, from which their gain or loss follows. In an additive or
a symmetric value, a user who joins k others adds their weight times the k-th step.
"""

from typing import NamedTuple

import numpy as np

from market_sim.core.compiled import compiled_rows
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.value.base import ValueFunction
from market_sim.value.gaussian import is_gaussian
from market_sim.value.gaussian_kernels import HIGH_LEVERAGE
from market_sim.value.simple import Symmetric, is_additive

# Past these, the pruning of the plain path is quicker, or its care with digits is needed.
_MOST_USERS = 400
_MOST_CELLS = 4_000
_LONGEST_ROW = 1e4


class Packed(NamedTuple):
    """A value, with room to work in. Each thread needs its own."""

    z: Floats
    """A row for each feature and a column for each user. It has no rows unless Gaussian."""
    weights: Floats
    steps: Floats
    singles: Floats
    whitened: Floats
    leverages: Floats
    spare: Floats
    overlaps: Floats


def can_pack(value: ValueFunction) -> bool:
    """Is this a small Gaussian, additive or symmetric value, as the compiled loops need?"""
    if not 0 < len(value) <= _MOST_USERS:
        return False
    if is_gaussian(value):
        return value.z.size <= _MOST_CELLS and value.singles.max() <= np.log(_LONGEST_ROW)
    return is_additive(value) or type(value) is Symmetric


def packed(value: ValueFunction) -> Packed:
    """The arrays of a value that `can_pack` accepts, with new scratch space."""
    users = len(value)
    z = value.z.T.copy() if is_gaussian(value) else np.empty((0, users))
    whitened, spare = np.zeros((2, len(z), users + len(z)))
    return Packed(
        z=z,
        weights=value.values.copy() if is_additive(value) else np.ones(users),
        steps=np.diff(value.levels) if isinstance(value, Symmetric) else np.ones(users + 1),
        singles=value.singles.copy(),
        whitened=whitened,
        leverages=np.zeros(users),
        spare=spare,
        overlaps=np.zeros(users),
    )


def values_of(value: ValueFunction, sets: Mask, compiled: bool) -> Floats:
    """What each row's set of users is worth. Only a value that can be packed may be `compiled`."""
    if not compiled:
        return np.array([value.evaluate(np.flatnonzero(members)) for members in sets])
    worths = np.empty(len(sets))
    _fill_values(packed(value), sets, np.empty(len(value) + 1, dtype=np.intp), worths)
    return worths


@compiled_rows
def _fill_values(value: Packed, sets: Mask, members: Indices, worths: Floats) -> None:
    """Write the value of each row of `sets` to `worths`. `members` is scratch space."""
    for row in range(len(sets)):
        count = 0
        for user in range(sets.shape[1]):
            members[count] = user
            count += sets[row, user]
        total = _whiten(value.z, members, count, value.spare)
        for place in range(0 if len(value.z) else count):
            total += value.weights[members[place]] * value.steps[place]
        worths[row] = total


@compiled_rows
def _whiten(z: Floats, members: Indices, count: int, out: Floats) -> float:
    """Put the first `count` members' whitened rows in the columns of `out`. Returns ½ log det A.

    It is Gram–Schmidt on their features followed by an identity matrix.
    """
    size = len(z)
    nats, growth = 0.0, 0.0
    for k in range(size):
        for place in range(count):
            out[k, place] = z[k, members[place]]
        for place in range(size):
            out[k, count + place] = place == k
    for k in range(size):
        excess = 0.0  # of the squared length over 1, kept apart so that small values keep digits
        for place in range(count + k):
            excess += out[k, place] ** 2
        scale = 1 / np.sqrt(1 + excess)
        for place in range(count + k + 1):
            out[k, place] *= scale
        for later in range(k + 1, size):
            overlap = 0.0
            for place in range(count + k):
                overlap += out[k, place] * out[later, place]
            for place in range(count + k + 1):
                out[later, place] -= overlap * out[k, place]
        growth += excess * (1 + growth)
        if growth > 1e200:
            nats, growth = nats + 0.5 * np.log1p(growth), 0.0
    return nats + 0.5 * np.log1p(growth) if growth else nats


@compiled_rows
def _measure(value: Packed, count: int) -> None:
    """Set the first `count` leverages to the squared lengths of their whitened rows."""
    for place in range(count):
        value.leverages[place] = 0.0
    for k in range(len(value.z)):
        for place in range(count):
            value.leverages[place] += value.whitened[k, place] ** 2


@compiled_rows
def hold_nobody(value: Packed) -> None:
    """Start a set that will grow. Each user's place is their own number."""
    for k in range(len(value.z)):
        for user in range(len(value.weights)):
            value.whitened[k, user] = value.z[k, user]
    if len(value.z):
        _measure(value, len(value.weights))


@compiled_rows
def hold(value: Packed, members: Indices, count: int) -> None:
    """Start a set that will shrink. Places are those in `members`."""
    if len(value.z):
        _whiten(value.z, members, count, value.whitened)
        _measure(value, count)


@compiled_rows
def shift(value: Packed, mover: int, sign: float, count: int) -> None:
    """Add the user at one place, or with a `sign` of −1 remove them, and update `count` places."""
    whitened, overlaps, leverages = value.whitened, value.overlaps, value.leverages
    if not len(whitened):
        return
    root = np.sqrt(1 + sign * leverages[mover])
    step = sign / (root * (root + 1))  # of Potter's square-root update
    own = whitened[0, mover]
    for place in range(count):
        overlaps[place] = own * whitened[0, place]
        leverages[place] = 0.0
    for k in range(1, len(whitened)):
        own = whitened[k, mover]
        for place in range(count):
            overlaps[place] += own * whitened[k, place]
    for k in range(len(whitened)):
        own = step * whitened[k, mover]
        for place in range(count):
            moved = whitened[k, place] - own * overlaps[place]
            whitened[k, place] = moved
            leverages[place] += moved * moved


@compiled_rows
def move(value: Packed, source: int, target: int) -> None:
    """Copy the whitened row and the leverage at the place `source` to the place `target`."""
    value.leverages[target] = value.leverages[source]
    for k in range(len(value.z)):
        value.whitened[k, target] = value.whitened[k, source]


@compiled_rows
def gain(value: Packed, user: int, count: int) -> float:
    """What a user would add to a growing set of `count` members."""
    if not len(value.z):
        return float(value.weights[user] * value.steps[count])
    return float(0.5 * np.log1p(value.leverages[user]) if count else value.singles[user])


@compiled_rows
def gain_bound(value: Packed, user: int, count: int) -> float:
    """At least the `gain`, and quicker: log(1 + x) ≤ x(6 + x)/(6 + 4x)."""
    if not len(value.z):
        return gain(value, user, count)
    held = value.leverages[user]
    return float(held * (6 + held) / (12 + 8 * held))


@compiled_rows
def loss(value: Packed, members: Indices, place: int, count: int) -> float:
    """What a shrinking set would lose with the member at this place."""
    if not len(value.z):
        return float(value.weights[members[place]] * value.steps[count - 1])
    if value.leverages[place] <= HIGH_LEVERAGE:
        return float(-0.5 * np.log1p(-value.leverages[place]))
    return _loss_afresh(value, members, place, count)


@compiled_rows
def _loss_afresh(value: Packed, members: Indices, place: int, count: int) -> float:
    """The `loss` as V(S) − V(S − i), for when 1 − leverage has lost its digits."""
    whole = _whiten(value.z, members, count, value.spare)
    own = members[place]
    members[place] = members[count - 1]
    rest = _whiten(value.z, members, count - 1, value.spare)
    members[place] = own
    return whole - rest
