"""Estimating ε: what best replies gain over the way that a game is played."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from market_sim.core.compiled import compiled
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.core.statistics import margin, t_multiplier
from market_sim.games.stage import Game, Play, stand_ins
from market_sim.mechanisms.response import TOLERANCE, compiled_utility, utility

_BLOCKS, _MOST_OWN = 20, 1_000


class Replies(NamedTuple):
    """ε with the ends of its interval and the mean utility, and a sample of the best replies."""

    amounts: list[float]
    lies: Indices
    costs: Floats
    sellers: Indices


def measured(
    game: Game,
    play: Callable[[int], Play],
    alike: Indices,
    samples: int,
    rng: np.random.Generator,
    most_sellers: int = 40,
) -> Replies:
    """Estimate ε by cross-fitting: best replies are chosen on some draws and scored on the others.

    Sellers with one label in `alike` share their draws. In a large market, some sellers stand in
    for the rest.
    """
    sellers = np.sort(stand_ins(alike, min(len(alike), most_sellers), rng))
    kinds = np.unique(alike[sellers], return_inverse=True)[1]
    per_block, sizes = -(-samples // (len(sellers) * _BLOCKS)), np.bincount(kinds)
    curves, own = [], []
    for _ in range(_BLOCKS):
        drawn = play(per_block)
        sums = game.curves(drawn, sellers, kinds, len(sizes), rng)
        curves.append(sums / (per_block * sizes)[:, None, None, None])
        own.append([part[:, sellers] for part in drawn])
    scores, played = [], np.swapaxes(own, 0, 1)
    best = np.zeros(played[0].shape, dtype=np.intp)
    for kind, of_kind in enumerate(np.swapaxes(curves, 0, 1)):
        costs, bids, lies = played[..., kinds == kind].reshape(3, _BLOCKS, -1)
        most = max(200, _MOST_OWN // len(sizes))
        scores.append(_scores(game, of_kind, Play(costs, bids, lies.astype(np.intp)), most))
        if len(game.menu) > 1:
            replies = _best_replies(
                game.grid, of_kind.mean(axis=0), costs.ravel(), costs.ravel(), game.scale
            )
            best[..., kinds == kind] = replies[0].reshape(_BLOCKS, per_block, -1)
    by_seller = np.array(scores)[kinds]  # seller, score, block
    cross_fitted, in_sample, earned = by_seller.mean(axis=(0, 2))
    # The sellers who stand in for the others add an error of their own.
    between = by_seller[:, 0].mean(axis=1).var() * (1 / len(sellers) - 1 / len(alike))
    half = np.hypot(margin(by_seller[:, 0].mean(axis=0)), t_multiplier(_BLOCKS - 1) * between**0.5)
    ends = np.maximum(0, [cross_fitted, cross_fitted - half, max(cross_fitted, in_sample) + half])
    amounts = np.append(ends, earned)
    amounts = np.where(abs(amounts) > TOLERANCE * game.scale, amounts, 0)
    whose = np.broadcast_to(sellers, best.shape)
    return Replies(amounts.tolist(), best.ravel(), played[0].ravel(), whose.ravel())


def _earned(grid: Floats, wins: Floats, paid: Floats, costs: Floats, bids: Floats) -> Floats:
    """What bids earn, from the chance of winning and the payment at the grid's bids around them."""
    earned = utility(np.interp(bids, grid, wins), np.interp(bids, grid, paid), costs)
    # A straight line across the highest winning bid would sell at a loss what is never sold.
    covers_bids = paid >= grid * wins * (1 - TOLERANCE)
    cannot_lose = (bids >= costs) & (np.interp(bids, grid, covers_bids) == 1)
    earned = np.where(cannot_lose, earned.clip(min=0), earned)
    return np.where(bids > grid[-2], 0.0, earned)  # the grid ends with the budget and a refusal


def _is_beside(grid: Floats, replies: Indices, costs: Floats) -> Mask:
    """Is the reply the cost rounded to the grid? It then gains only what interpolating lost."""
    above = np.searchsorted(grid, costs)
    return np.asarray((replies == above) | (replies == above - 1))


@compiled
def _best_replies(
    grid: Floats, curves: Floats, costs: Floats, safe_bids: Floats, scale: float
) -> Indices:
    """For each cost, the best lie, and then the best place on the grid.

    Among equals it is the honest one, with the bid that is nearest to a safe one.
    """
    replies = np.zeros((2, len(costs)), dtype=np.intp)
    for seller, cost in enumerate(costs):
        best = -np.inf
        for lie in range(len(curves)):
            for place, bid in enumerate(grid):
                gain = compiled_utility(curves[lie, 0, place], curves[lie, 1, place], cost)
                score = gain - 1e-9 * abs(bid - safe_bids[seller]) - (lie > 0) * TOLERANCE * scale
                if score > best:
                    best, replies[0, seller], replies[1, seller] = score, lie, place
    return replies


def _scores(game: Game, curves: Floats, own: Play, most: int) -> Floats:
    """For each block of samples: the gain from a reply that was chosen on the other blocks, that
    from one chosen on all of them, which flatters it, and the utility of what was done.

    Each is a mean over the `most` of the seller's `own` draws.
    """
    scores, total, grid = np.empty((3, _BLOCKS)), curves.sum(axis=0), game.grid
    for block, curve in enumerate(curves):
        # A seller's own draws are independent of the others' bids, so any block's will do.
        blocks = np.roll(np.arange(_BLOCKS), -block)[: max(1, most // own.costs.shape[1])]
        cost, bid = own.costs[blocks].ravel()[:most], own.bids[blocks].ravel()[:most]
        told = own.lies[blocks].ravel()[:most]
        made, is_truthful = np.empty(len(cost)), np.isclose(bid, cost, atol=0) & (told == 0)
        for lie in np.unique(told):
            made[told == lie] = _earned(
                grid, curve[lie, 0], curve[lie, 1], cost[told == lie], bid[told == lie]
            )
        for row, chosen_on in enumerate([total - curve, total]):
            lie, place = _best_replies(grid, chosen_on, cost, np.maximum(bid, cost), game.scale)
            gains = utility(curve[lie, 0, place], curve[lie, 1, place], cost) - made
            is_rounding = is_truthful & (lie == 0) & _is_beside(grid, place, cost)
            scores[row, block] = np.where(is_rounding, 0, gains).mean()
        scores[2, block] = made.mean()
    return scores
