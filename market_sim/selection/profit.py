"""Greedy walks that take a user only while their value, in money, is above their cost."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from market_sim.core.compiled import compiled
from market_sim.core.numeric import TIE, Floats, Indices, first_best
from market_sim.value import Basket, ValueFunction
from market_sim.value.gaussian import is_gaussian
from market_sim.value.gaussian_basket import GaussianBasket
from market_sim.value.gaussian_kernels import leverage, sink, update
from market_sim.value.simple import is_additive


class Score(NamedTuple):
    """A user who adds m in money and costs c scores m − `multiple`·c, or that ÷ m if `is_rate`."""

    worth: float
    multiple: float = 1.0
    is_rate: bool = False


def _score(rule: Score, gain: Any, cost: Any) -> Any:
    """A profit that is only rounding is not positive. It takes numbers too."""
    money = rule.worth * gain
    profit = money * (1 - TIE) - rule.multiple * cost
    return profit / (money + 1e-300) if rule.is_rate else profit


def _cost_to_reach(rule: Score, gain: float, score: float) -> float:
    money = rule.worth * gain
    return (money * (1 - score) if rule.is_rate else money - score) / rule.multiple


_compiled_score = compiled(_score)
_compiled_cost = compiled(_cost_to_reach)


class ProfitWalk:
    """Take the best score while it is positive. `chosen` lists the picks in order."""

    def __init__(self, value: ValueFunction, costs: Floats, users: Indices, rule: Score) -> None:
        self._value = value
        self._costs = costs
        self._users = users
        self._rule = rule
        if is_additive(value):
            self.chosen: list[int] = self._profitable(value.basket(), users)[0].tolist()
        else:
            self.chosen = self._run(value.basket(), *self._profitable(value.basket(), users), -1)[0]

    def thresholds(self, focus: int | None) -> Floats:
        """The highest cost at which each pick, or only the `focus`, would still be picked."""
        if is_additive(self._value):
            return self._rule.worth * self._value.values[self.chosen] / self._rule.multiple
        basket = self._value.basket()
        left = self._users
        limits = np.zeros(len(self.chosen))
        for place, user in enumerate(self.chosen):
            left = left[left != user]
            if focus in (None, user):
                left, scores = self._profitable(basket, left)
                limits[place] = self._run(basket.copy(), left, scores, user)[1]
            basket.add(user)
        return limits

    def _profitable(self, basket: Basket, users: Indices) -> tuple[Indices, Floats]:
        """Those with positive scores, and the scores. Gains only fall, so the rest are out."""
        with np.errstate(over="ignore"):
            scores = _score(self._rule, basket.gains(users), self._costs[users])
        return users[scores > 0], scores[scores > 0]

    def _run(
        self, basket: Basket, left: Indices, scores: Floats, absent: int
    ) -> tuple[list[int], float]:
        """The further picks, and the highest cost at which the `absent` user would be one."""
        if is_gaussian(self._value) and not self._value.is_extreme:
            assert isinstance(basket, GaussianBasket)
            gaussian = self._value.z, basket.whitener, self._costs
            picks, limit = _lazy_walk(*gaussian, left, scores, self._rule, absent)
            return picks.tolist(), limit
        chosen = list[int]()
        limit = 0.0
        while True:
            if absent >= 0:
                to_beat = scores.max(initial=0)
                limit = max(limit, _cost_to_reach(self._rule, basket.gain(absent), to_beat))
            if not len(left):
                return chosen, limit
            chosen.append(int(left[first_best(scores)]))
            basket.add(chosen[-1])
            left, scores = self._profitable(basket, left[left != chosen[-1]])


@compiled
def _lazy_walk(
    z: Floats,
    whitener: Floats,
    costs: Floats,
    pool: Indices,
    scores: Floats,
    rule: Score,
    absent: int,
) -> tuple[Indices, float]:
    """`ProfitWalk._run` for the Gaussian value. Old scores are upper bounds, so few are renewed.

    With an `absent` user it stops as soon as they add too little for their limit to rise.
    """
    heap = [(-scores[place], pool[place]) for place in range(len(pool))]
    heapq.heapify(heap)
    picks = np.empty(len(pool), dtype=np.intp)
    count = 0
    limit = 0.0
    fresh = heap[:0]
    while True:
        own = 0.5 * np.log1p(leverage(whitener, z, absent)) if absent >= 0 else 0.0
        if absent >= 0 and _compiled_cost(rule, own, 0.0) <= limit:
            break
        best, pick = 0.0, len(z)
        while heap and -heap[0][0] >= best * (1 - 2 * TIE):
            user = heap[0][1]
            score = _compiled_score(rule, 0.5 * np.log1p(leverage(whitener, z, user)), costs[user])
            if score > 0 and sink(heap, (-score, user)):
                continue
            heapq.heappop(heap)
            if score > 0:
                fresh.append((-score, user))
                best = max(best, score)
        limit = max(limit, _compiled_cost(rule, own, best))
        if not fresh:
            break
        for negated, user in fresh:
            if -negated >= best * (1 - TIE):
                pick = min(pick, user)
        for entry in fresh:
            if entry[1] != pick:
                heapq.heappush(heap, entry)
        fresh.clear()
        update(whitener, z[pick], 1.0)
        picks[count] = pick
        count = count + 1
    return picks[:count], limit
