"""Simultaneous online dual averaging (SODA), after Bichler, Fichtl and Oberlechner.

For each type and cost, the chance of a bid is proportional to the exponential of all that it would
have earned so far. The answer is the mean of those chances over the second half of the steps.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from market_sim.core.numeric import Floats
from market_sim.games.stage import Lottery
from market_sim.mechanisms.response import utility
from market_sim.strategies.table import BidTable

_COSTS, _QUANTILES, _STEPS, _RATE, _MOST_SELLERS = 60, 41, 1_500, 1.5, 40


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
    costs, unit = _cost_levels(lottery.some_costs.ravel(), stage.budget)
    # Where many bids do equally well, as for those who never win, this prefers the honest one.
    leaning = -np.abs(grid - costs[:, None]) / unit * 4
    earned, chances = np.zeros((len(edges) + 1, 2, len(grid))), softmax(leaning, axis=1)
    chances = np.broadcast_to(chances, (len(earned), *leaning.shape))
    below_cost = grid < costs[:, None]
    average, per_draw = np.zeros(chances.shape), min(len(type_of), _MOST_SELLERS)
    steps = min(_STEPS, max(10, samples // per_draw))
    for step in range(steps):
        sums, counts = np.zeros(earned.shape), np.zeros(len(earned))
        for drawn in lottery.costs(max(1, round(samples / per_draw / steps))):
            place = np.interp(drawn, costs, np.arange(len(costs))) + rng.random(len(drawn))
            cumulative = chances[type_of, place.astype(int).clip(max=len(costs) - 1)].cumsum(axis=1)
            bids = _quantiles(grid, cumulative, rng.random((len(drawn), 1)))[:, 0]
            bids += (drawn - costs[-1]).clip(min=0)  # as in a `BidTable`
            sellers = rng.permutation(len(drawn))[:per_draw]
            np.add.at(sums, type_of[sellers], stage.curves(stage.auction(bids, rng), sellers))
            counts += np.bincount(type_of[sellers], minlength=len(counts))
        earned += sums / counts.clip(min=1)[:, None, None]
        utilities = utility(earned[:, 0, None], earned[:, 1, None], costs[:, None])
        # A seller can always stay out, so nobody bids below cost unless that has paid best.
        under, over = (
            np.where(side, utilities, 0).max(axis=2) for side in (below_cost, ~below_cost)
        )
        may_underbid = (under > over)[..., None]
        scores = np.where(below_cost & ~may_underbid, -np.inf, leaning + _RATE / unit * utilities)
        chances = softmax(scores, axis=2)
        if step >= steps // 2:
            average += chances
        on_step(1 / steps)
    cumulative = (
        (average / average.sum(axis=2, keepdims=True)).cumsum(axis=2).reshape(-1, len(grid))
    )
    levels = np.linspace(0, 1, _QUANTILES).clip(0.005, 0.995)
    table = _quantiles(grid, cumulative, levels[None]).reshape(len(earned), len(costs), -1)
    table = np.where(may_underbid, table, np.maximum(table, costs[:, None]))
    return BidTable(costs=costs.tolist(), worths=edges.tolist(), quantiles=table.tolist())


def _cost_levels(drawn: Floats, budget: float) -> tuple[Floats, float]:
    """The costs to solve for, and their spread. Those above the budget need only stay out."""
    affordable = np.append(drawn[drawn <= budget], [budget] if drawn.max() > budget else [])
    costs = np.unique(np.quantile(affordable, np.linspace(0, 1, _COSTS)))
    return costs, float(affordable.std() * np.sqrt(3) or costs.mean() or budget)


def _quantiles(grid: Floats, cumulative: Floats, levels: Floats) -> Floats:
    """Each bid's chance is spread over the step below it, so that two sellers never tie."""
    places = (cumulative[:, None] < levels[..., None]).sum(axis=2).clip(max=len(grid) - 1)
    padded = np.pad(cumulative, ((0, 0), (1, 0)))
    before, after = (np.take_along_axis(padded, places + end, axis=1) for end in (0, 1))
    share = ((levels - before) / (after - before).clip(min=1e-300)).clip(0, 1)
    return np.asarray(np.interp(places - 1 + share, np.arange(len(grid)), grid))
