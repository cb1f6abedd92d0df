"""What sellers would get at every bid of a grid, from a few reruns of their auctions."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask

Rerun = Callable[[Indices, Floats], tuple[Mask | Indices, Floats]]
"""From some cases and a bid for each, to how many of the seller's identities win, and their pay."""
_FIRST_LOOKS, _GUESSES = 5, 2


class Pieces(NamedTuple):
    """Stretches of the grid, from `start` to before `end`, in which a case has one outcome.

    The payment there is `base` + `slope` × the bid.
    """

    case: Indices
    start: Indices
    end: Indices
    won: Floats
    base: Floats
    slope: Floats


def paid_as_bid(cases: Indices, limits: Floats, grid: Floats) -> Pieces:
    """For sellers who win, and are paid their bid, below these limits."""
    ones = np.ones(len(cases))
    return Pieces(cases, 0 * cases, grid.searchsorted(limits), ones, 0 * ones, ones)


def by_reruns(rerun: Rerun, cases: Indices, grid: Floats, slack: float) -> Iterator[Pieces]:
    """Rerun at a few bids, and between any two at which the outcome does not follow one rule.

    The rules are a fixed payment, and the bid plus a fixed amount. Any other payment must be
    straight across the midpoint.
    """

    def look(cases: Indices, places: Indices) -> Floats:
        return np.array([places, *rerun(cases, grid[places])], dtype=float)

    firsts = np.append(np.linspace(0, len(grid) - 2, _FIRST_LOOKS).astype(int), len(grid) - 1)
    seen = look(np.tile(cases, len(firsts)), np.repeat(firsts, len(cases)))
    refusal, count = seen[:, -len(cases) :], len(cases)
    end = np.full(count, len(grid))
    yield Pieces(cases, end - 1, end, refusal[1], refusal[2], np.zeros(count))
    # Each span has a case, and at either end a place on the grid, a win or not, and a payment.
    cases, lows, highs = np.tile(cases, len(firsts) - 1), seen[:, :-count], seen[:, count:]
    for depth in range(len(grid)):
        (low, high), paid = np.array([lows[0], highs[0]], dtype=np.intp), lows[2]
        rise, width, is_same = highs[2] - paid, grid[high] - grid[low], lows[1] == highs[1]
        slope = np.where(high - low > 1, rise / width.clip(min=1e-300), 0.0)
        is_open = (high - low > 1) & ~(
            is_same & (np.minimum(abs(rise), abs(rise - width)) <= slack)
        )
        middle = (low + high) // 2
        if depth < _GUESSES:  # a truthful mechanism pays the very bid at which winning stops
            guess = (grid.searchsorted(paid, "right") - 1).clip(low + 1, high - 1)
            middle = np.where(~is_same & (paid > grid[low] + slack), guess, middle)
        middles = np.zeros(lows.shape)
        middles[:, is_open] = look(cases[is_open], middle[is_open])
        is_straight = abs(middles[2] - paid - slope * (grid[middle] - grid[low])) <= slack
        is_open &= ~(is_same & (middles[1] == lows[1]) & is_straight)
        spans = cases, low, high, lows[1], paid - slope * grid[low], slope
        yield Pieces(*(part[~is_open] for part in spans))
        if not is_open.any():
            return
        cases, middles = np.tile(cases[is_open], 2), middles[:, is_open]
        lows, highs = (
            np.hstack([lows[:, is_open], middles]),
            np.hstack([middles, highs[:, is_open]]),
        )


def summed(parts: list[Pieces], group_of: Indices, groups: int, grid: Floats) -> Floats:
    """For each group of cases, and at each bid: how many of them win, then what all are paid."""
    pieces = Pieces(*map(np.concatenate, zip(*parts, strict=True)))
    offsets, size = group_of[pieces.case] * (len(grid) + 1), groups * (len(grid) + 1)

    def spread(amounts: Floats) -> Floats:
        """Summed from the top, so that rounding leaves nothing where nobody wins."""
        ends, starts = (
            np.bincount(offsets + at, amounts, size) for at in (pieces.end, pieces.start)
        )
        return np.asarray((ends - starts).reshape(groups, -1)[:, :0:-1].cumsum(axis=1)[:, ::-1])

    return np.stack([spread(pieces.won), spread(pieces.base) + spread(pieces.slope) * grid], axis=1)
