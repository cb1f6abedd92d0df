"""Simultaneous online dual averaging (SODA), after Bichler, Fichtl and Oberlechner.

For each type and cost, the chance of an action (a lie and a bid) is proportional to the
exponential of all that it would have earned so far. The answer is the mean of those chances over
the second half of the steps.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from market_sim.core.compiled import compiled
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.games.lottery import Lottery
from market_sim.games.stage import Game, Play, Stage, stand_ins
from market_sim.mechanisms.response import compiled_utility
from market_sim.strategies.table import BidTable, LieTable

_COSTS, _QUANTILES, _MOST_SELLERS = 60, 41, 40
_FEW_TYPES = 4  # with so few, steps are cheap
_STEPS, _KEPT_EVERY, _RATE, _LEANING = 500, 5, 20.0, 4.0
_SHAME = 8.0  # of the logarithm of a lie's chance, so that those who gain nothing stay honest
_SELLERS_WITH_LIES = 20
_vectorised = partial(compiled, fastmath=True)  # every number here is finite


def type_edges(worths: Floats, types: int) -> Floats:
    """Values that cut the sellers into at most `types` groups of like worth and size."""
    ordered = np.sort(worths.astype(np.float32)).astype(float)
    cuts = np.unique(
        np.searchsorted(ordered, [part[0] for part in np.array_split(ordered, types) if len(part)])
    )[1:]
    return np.asarray((ordered[cuts - 1] + ordered[cuts]) / 2)


def solve(lottery: Lottery, types: int, samples: int, on_step: Callable[[float], None]) -> BidTable:
    game, rng, worths = lottery.game, lottery.rng, lottery.stage.value.singles
    edges, lies = type_edges(worths, types), len(game.menu)
    type_of, (costs, unit) = (
        np.searchsorted(edges, worths),
        _cost_levels(lottery.some_costs.ravel(), game.scale),
    )
    bids, lie_of = np.tile(game.grid, lies), np.repeat(np.arange(lies), len(game.grid))
    earned = np.zeros((len(edges) + 1, 2, len(bids)))
    cumulative, average = np.zeros((2, len(earned) * len(costs), len(bids)))
    may_underbid, every_row = np.zeros(len(average), dtype=bool), np.arange(len(average))
    rule = earned, bids, np.where(lie_of > 0, _SHAME, 0.0), costs, _RATE / unit, _LEANING / unit
    per_draw = min(len(type_of), _MOST_SELLERS if lottery.is_about_bids else _SELLERS_WITH_LIES)
    steps = min(_STEPS if len(earned) > _FEW_TYPES else 4 * _STEPS, max(10, samples // per_draw))
    draws = max(1, round(samples / per_draw / steps))
    for step in range(steps):
        drawn = lottery.costs(draws)
        place = np.interp(drawn, costs, np.arange(len(costs))) + rng.random(drawn.shape)
        rows = type_of * len(costs) + place.astype(np.intp).clip(max=len(costs) - 1)
        is_kept = step >= steps // 2 and not (steps - 1 - step) % _KEPT_EVERY
        _weigh_actions(*rule, every_row if is_kept else np.unique(rows), cumulative, may_underbid)
        if is_kept:
            average += cumulative
        asked, actions = _quantiles(bids, cumulative, rows, rng.random(drawn.shape))
        play = Play(drawn, asked + (drawn - costs[-1]).clip(min=0), lie_of[actions])
        sellers = stand_ins(type_of, per_draw, rng)
        sums = game.curves(play, sellers, type_of[sellers], len(earned), rng)
        counts = draws * np.bincount(type_of[sellers], minlength=len(earned))
        earned += sums.swapaxes(1, 2).reshape(earned.shape) / counts.clip(min=1)[:, None, None]
        on_step(1 / steps)
    return _as_table(game, average, may_underbid, costs, edges)


def _as_table(
    game: Game, cumulative: Floats, may_underbid: Mask, costs: Floats, edges: Floats
) -> BidTable:
    """The strategy with these `cumulative` chances, whose rows go by type and then by cost."""
    grid, shape = game.grid, (len(edges) + 1, len(costs), len(game.menu))
    chances = np.diff(cumulative, prepend=0).clip(min=1e-300).reshape(-1, len(grid))
    levels = np.linspace(0, 1, _QUANTILES).clip(0.005, 0.995)
    rows, levels = np.meshgrid(np.arange(len(chances)), levels, indexing="ij")
    bids = _quantiles(grid, chances.cumsum(axis=1), rows, levels)[0].reshape(*shape, -1)
    bids = np.where(
        may_underbid.reshape(*shape[:2], 1, 1), bids, np.maximum(bids, costs[:, None, None])
    )
    by_kind = bids.swapaxes(1, 2).reshape(-1, len(costs), _QUANTILES)
    keys = {"costs": costs.tolist(), "worths": edges.tolist(), "quantiles": by_kind.tolist()}
    if isinstance(game, Stage):
        return BidTable.parse(keys)
    of_lies = chances.sum(axis=1).reshape(shape)
    menu = [way.as_lies() for way in game.menu]
    return LieTable.parse(
        keys | {"menu": menu, "chances": (of_lies / of_lies.sum(axis=2, keepdims=True)).tolist()}
    )


def _cost_levels(drawn: Floats, budget: float) -> tuple[Floats, float]:
    """The costs to solve for, and their spread. Those above the budget need only stay out."""
    affordable = np.append(drawn[drawn <= budget], [budget] if drawn.max() > budget else [])
    costs = np.unique(np.quantile(affordable, np.linspace(0, 1, _COSTS)))
    return costs, float(affordable.std() * np.sqrt(3) or costs.mean() or budget)


@_vectorised
def _weigh_actions(
    earned: Floats,
    bids: Floats,
    shame: Floats,
    costs: Floats,
    rate: float,
    leaning: float,
    rows: Indices,
    cumulative: Floats,
    may_underbid: Mask,
) -> None:
    """Fill in these `rows` of the actions' `cumulative` chances, which go by type and then by cost.

    `earned` has each type's costs and receipts so far. Where many actions do equally well, as for
    those who never win, the `leaning` prefers the honest bid, and the `shame` honest conduct.
    """
    scores, ruled_out = np.empty(len(bids)), -1e200
    for row in rows:
        kind, cost, own = row // len(costs), costs[row % len(costs)], cumulative[row]
        for place in range(len(bids)):
            scores[place] = compiled_utility(earned[kind, 0, place], earned[kind, 1, place], cost)
        # A seller can always stay out, so nobody bids below cost unless that has paid best.
        under, over, top, total = 0.0, 0.0, ruled_out, 0.0
        for place in range(len(bids)):
            score, is_under = scores[place], bids[place] < cost
            under = _larger(under, score if is_under else 0.0)
            over = _larger(over, 0.0 if is_under else score)
        least = 0.0 if under > over else cost
        for place in range(len(bids)):
            score = rate * scores[place] - leaning * abs(bids[place] - cost) - shame[place]
            scores[place] = score if bids[place] >= least else ruled_out
            top = _larger(top, scores[place])
        for place in range(len(bids)):
            own[place] = _nearly_exp(scores[place] - top)
        for place in range(len(bids)):
            total += own[place]
            own[place] = total
        for place in range(len(bids)):
            own[place] *= 1 / total
        may_underbid[row] = under > over


@_vectorised
def _larger(first: float, second: float) -> float:
    """Unlike `max` it need not look out for nan, so a loop around it can be vectorised."""
    return second if second > first else first


@_vectorised
def _nearly_exp(exponent: float) -> float:
    """(1 + x/128)¹²⁸, which weighs bids as well as eˣ does, and is several times quicker."""
    return max(1 + exponent / 128, 0.5) ** 128


@compiled
def _quantiles(
    bids: Floats, cumulative: Floats, rows: Indices, levels: Floats
) -> tuple[Floats, Indices]:
    """The bids at these `levels` of these `rows` of cumulative chances, and their places.

    Each bid's chance is spread over the step below it, so that two sellers never tie.
    """
    found, places = np.empty(rows.shape), np.empty(rows.shape, dtype=np.intp)
    for cell in np.ndindex(rows.shape):
        own = cumulative[rows[cell]]
        level = max(levels[cell], 1e-15) * own[-1]
        place = min(np.searchsorted(own, level), len(bids) - 1)
        found[cell], places[cell] = bids[place], place
        if bids[place]:  # each lie's bids start from zero
            above = (own[place] - level) / (own[place] - own[place - 1])
            found[cell] -= above * (bids[place] - bids[place - 1])
    return found, places
