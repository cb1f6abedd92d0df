"""Simultaneous online dual averaging (SODA), after Bichler, Fichtl and Oberlechner.

For each type and cost, the chance of a bid is proportional to the exponential of all that it would
have earned so far. The answer is the mean of those chances over the second half of the steps.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from market_sim.core.compiled import compiled
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.games.lottery import Lottery
from market_sim.mechanisms.response import compiled_utility
from market_sim.strategies.table import BidTable

_COSTS, _QUANTILES, _MOST_SELLERS = 60, 41, 40
_STEPS, _KEPT_EVERY, _RATE, _LEANING = 500, 5, 20.0, 4.0
_vectorised = partial(compiled, fastmath=True)  # every number here is finite


def type_edges(worths: Floats, types: int) -> Floats:
    """Values that cut the sellers into at most `types` groups of like worth and size."""
    ordered = np.sort(worths.astype(np.float32)).astype(float)
    cuts = np.unique(
        np.searchsorted(ordered, [part[0] for part in np.array_split(ordered, types) if len(part)])
    )[1:]
    return np.asarray((ordered[cuts - 1] + ordered[cuts]) / 2)


def solve(lottery: Lottery, types: int, samples: int, on_step: Callable[[float], None]) -> BidTable:
    stage, rng = lottery.stage, lottery.rng
    grid, edges = stage.grid, type_edges(stage.value.singles, types)
    type_of = np.searchsorted(edges, stage.value.singles)
    costs, unit = _cost_levels(lottery.some_costs.ravel(), stage.scale)
    earned, per_draw = np.zeros((len(edges) + 1, 2, len(grid))), min(len(type_of), _MOST_SELLERS)
    cumulative, average = np.zeros((2, len(earned) * len(costs), len(grid)))
    may_underbid, every_row = np.zeros(len(average), dtype=bool), np.arange(len(average))
    rule = earned, grid, costs, _RATE / unit, _LEANING / unit
    steps = min(_STEPS, max(10, samples // per_draw))
    draws = max(1, round(samples / per_draw / steps))
    for step in range(steps):
        drawn = lottery.costs(draws)
        place = np.interp(drawn, costs, np.arange(len(costs))) + rng.random(drawn.shape)
        rows = type_of * len(costs) + place.astype(np.intp).clip(max=len(costs) - 1)
        is_kept = step >= steps // 2 and not (steps - 1 - step) % _KEPT_EVERY
        _weigh_bids(*rule, every_row if is_kept else np.unique(rows), cumulative, may_underbid)
        if is_kept:
            average += cumulative
        bids = _quantiles(grid, cumulative, rows, rng.random(drawn.shape))
        bids += (drawn - costs[-1]).clip(min=0)  # as in a `BidTable`
        sellers = rng.permutation(len(type_of))[:per_draw]
        sums = stage.curves(stage.auctions(bids, rng), sellers, type_of[sellers], len(earned))
        counts = draws * np.bincount(type_of[sellers], minlength=len(earned))
        earned += sums / counts.clip(min=1)[:, None, None]
        on_step(1 / steps)
    levels = np.linspace(0, 1, _QUANTILES).clip(0.005, 0.995)
    rows, levels = np.meshgrid(every_row, levels, indexing="ij")
    table = _quantiles(grid, average, rows, levels).reshape(len(earned), len(costs), -1)
    table = np.where(
        may_underbid.reshape(-1, len(costs), 1), table, np.maximum(table, costs[:, None])
    )
    return BidTable(costs=costs.tolist(), worths=edges.tolist(), quantiles=table.tolist())


def _cost_levels(drawn: Floats, budget: float) -> tuple[Floats, float]:
    """The costs to solve for, and their spread. Those above the budget need only stay out."""
    affordable = np.append(drawn[drawn <= budget], [budget] if drawn.max() > budget else [])
    costs = np.unique(np.quantile(affordable, np.linspace(0, 1, _COSTS)))
    return costs, float(affordable.std() * np.sqrt(3) or costs.mean() or budget)


@_vectorised
def _weigh_bids(
    earned: Floats,
    grid: Floats,
    costs: Floats,
    rate: float,
    leaning: float,
    rows: Indices,
    cumulative: Floats,
    may_underbid: Mask,
) -> None:
    """Fill in these `rows` of the bids' `cumulative` chances, which go by type and then by cost.

    `earned` has each type's wins and payments so far. Where many bids do equally well, as for those
    who never win, the `leaning` prefers the honest one.
    """
    scores = np.empty(len(grid))
    for row in rows:
        kind, cost, own = row // len(costs), costs[row % len(costs)], cumulative[row]
        for place in range(len(grid)):
            scores[place] = compiled_utility(earned[kind, 0, place], earned[kind, 1, place], cost)
        # A seller can always stay out, so nobody bids below cost unless that has paid best.
        covering = np.searchsorted(grid, cost)
        may_underbid[row] = _highest(scores[:covering]) > max(0, _highest(scores[covering:]))
        first = 0 if may_underbid[row] else covering
        for place in range(len(grid)):
            scores[place] = rate * scores[place] - leaning * abs(grid[place] - cost)
        top, total = _highest(scores[first:]), 0.0
        for place in range(len(grid)):
            own[place] = _nearly_exp(scores[place] - top) if place >= first else 0.0
        for place in range(len(grid)):
            total += own[place]
            own[place] = total
        for place in range(len(grid)):
            own[place] *= 1 / total


@_vectorised
def _highest(numbers: Floats) -> float:
    highest = -1e300
    for place in range(len(numbers)):
        highest = numbers[place] if numbers[place] > highest else highest
    return highest


@_vectorised
def _nearly_exp(exponent: float) -> float:
    """(1 + x/128)¹²⁸, which weighs bids as well as eˣ does, and is several times quicker."""
    return max(1 + exponent / 128, 0.5) ** 128


@compiled
def _quantiles(grid: Floats, cumulative: Floats, rows: Indices, levels: Floats) -> Floats:
    """The bids at these `levels` of these `rows` of cumulative chances.

    Each bid's chance is spread over the step below it, so that two sellers never tie.
    """
    bids = np.empty(rows.shape)
    for cell in np.ndindex(rows.shape):
        own = cumulative[rows[cell]]
        level = max(levels[cell], 1e-15) * own[-1]
        place = min(np.searchsorted(own, level), len(grid) - 1)
        bids[cell] = grid[place]
        if place:
            above = (own[place] - level) / (own[place] - own[place - 1])
            bids[cell] -= above * (grid[place] - grid[place - 1])
    return bids
