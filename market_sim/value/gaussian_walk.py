"""The greedy walk for the Gaussian value, with proven pruning of candidates.

A survey ranks everyone by leverage zᵀA₀⁻¹z per unit of bid at one matrix A₀. At any other A, a
leverage is at most γ times the surveyed one, where γ is the largest eigenvalue of A⁻¹A₀. That holds
even on a walk that never passed through A₀, so the reruns behind threshold payments reuse the main
walk's surveys, and look only at the head of the ranking.
"""

from typing import TYPE_CHECKING

import numpy as np

from market_sim.core.numeric import Floats, Indices, at_most, per
from market_sim.value import gaussian_kernels as kernels
from market_sim.value.walk import GreedyWalk, Steps

if TYPE_CHECKING:
    from market_sim.value.gaussian import InformationGain

PRUNE_ABOVE = 100
"""With fewer users per feature than this, looking at them all is cheaper than pruning."""
_REACH = 0.7  # a pool holds everyone who scores this share of the best
_MOST_SURVEYS = 4
_SAFETY = 1 + 1e-6  # far above the rounding in γ and in a leverage


class _Survey:
    """The best fifth of the users at one point of the main walk, in order."""

    def __init__(self, z: Floats, bids: Floats, users: Indices, whitener: Floats) -> None:
        self._z, self._root = z, np.linalg.inv(whitener)
        rates = per(kernels.leverages_in_bulk(z, whitener)[users], bids[users])
        head = np.argpartition(-rates, len(users) // 5)[: len(users) // 5 + 1]
        head = head[np.argsort(-rates[head])]
        self.users, self._negated_rates = users[head], -rates[head]
        self._rows = z[:0]

    def count(self, whitener: Floats, rate: float) -> int:
        """How many of `users` might reach this leverage per bid. If all, others might too."""
        image = whitener @ self._root
        stretch = np.linalg.eigvalsh(image @ image.T)[-1] * _SAFETY
        return int(np.searchsorted(self._negated_rates, -rate / stretch, side="right"))

    def rows(self, count: int) -> Floats:
        if count > len(self._rows):
            self._rows = self._z[self.users[: 2 * count]]
        return self._rows[:count]


class GaussianWalk(GreedyWalk):
    _function: "InformationGain"

    def __init__(
        self, function: "InformationGain", bids: Floats, users: Indices, spend: float, share: float
    ) -> None:
        self._surveys: list[_Survey] = []
        self._lowest_bid = float(bids[users].min(initial=np.inf))
        super().__init__(function, bids, users, float(spend), float(share))

    def _run(self, chosen: list[int], absent: int | None) -> tuple[list[int], Steps]:
        z, bids, singles = self._function.z, self._bids, self._function.singles
        basket = self._function.basket(chosen)
        whitener, value, spent = basket.whitener, basket.value, float(bids[chosen].sum())
        if absent is None:
            likely = per(singles[self._users], bids[self._users])
        else:
            likely = self.steps.score[len(chosen) :]
        floor = _REACH * likely.max(where=np.isfinite(likely), initial=0.0)
        left_out = -1 if absent is None else int(absent)
        stretches, over = [], False
        while not over:
            if not at_most(spent + self._lowest_bid, self._spend):
                pool, bounds, floor = self._users[:0], np.empty(0), 0.0
            elif len(self._users) <= PRUNE_ABOVE * z.shape[1] or floor == 0:
                pool, floor = self._others(chosen, absent), 0.0
                bounds = per(singles[pool], bids[pool])
            else:
                pool, bounds = self._pool(whitener, chosen, left_out, floor)
            limits = self._spend, self._share, floor
            picks, rows, over = kernels.walk(
                z, pool, bids[pool], bounds, whitener, value, spent, limits, left_out
            )
            chosen += picks.tolist()
            stretches.append(rows.copy() if over else rows[:-1].copy())
            best, value, spent = rows[-1, :3]
            floor = _REACH * (floor if len(picks) else best)
        return chosen, Steps(*np.concatenate(stretches).T)

    def _pool(
        self, whitener: Floats, chosen: list[int], left_out: int, floor: float
    ) -> tuple[Indices, Floats]:
        """Everyone who scores `floor` or more, in index order, with bounds on their scores."""
        # Scoring `floor` at bid c takes a leverage per bid of (exp(2·floor·c) − 1)/c, rising in c.
        cheapest = self._lowest_bid
        rate = np.expm1(2 * floor * cheapest) / cheapest if cheapest else 2 * floor
        users, leverages = self._screen(whitener, rate, may_survey=left_out < 0)
        near = np.flatnonzero(leverages * _SAFETY >= rate * self._bids[users])
        users = users[near]
        bounds = per(0.5 * np.log1p(leverages[near] * _SAFETY), self._bids[users])
        bounds[np.isin(users, [*chosen, left_out], kind="table")] = -1
        kept = np.flatnonzero(bounds >= floor)
        kept = kept[np.argsort(users[kept])]
        return users[kept], bounds[kept]

    def _screen(self, whitener: Floats, rate: float, may_survey: bool) -> tuple[Indices, Floats]:
        """Some users and their leverages, including all whose leverage per bid reaches `rate`."""
        z = self._function.z
        for survey in reversed(self._surveys):
            if (count := survey.count(whitener, rate)) < len(survey.users):
                return survey.users[:count], kernels.leverages_in_bulk(survey.rows(count), whitener)
        if may_survey and len(self._surveys) < _MOST_SURVEYS:
            self._surveys.append(_Survey(z, self._bids, self._users, whitener))
            return self._screen(whitener, rate, may_survey=False)
        return self._users, kernels.leverages_in_bulk(z, whitener)[self._users]
