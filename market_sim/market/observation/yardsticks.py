"""What a round's value is measured against."""

from typing import NamedTuple

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.market.rules import Rules
from market_sim.selection import greedy, relax
from market_sim.value import ValueFunction
from market_sim.value.gaussian import is_gaussian


class Optima(NamedTuple):
    """Each is None if it was not asked for, or does not exist for this value function."""

    benchmark: float | None = None
    bound: float | None = None
    ceiling: float | None = None


class Yardsticks:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._value: ValueFunction | None = None
        self._costs: Floats = np.empty(0)
        self._budget = 0.0
        self._optima = Optima()

    def optima(self, value: ValueFunction, costs: Floats, factors: Floats, budget: float) -> Optima:
        # A repeated market poses the same problem every round.
        is_same = value is self._value and budget == self._budget
        if not (is_same and np.array_equal(costs, self._costs)):
            self._value, self._costs, self._budget = value, costs, budget
            self._optima = self._optimise(value, costs, factors)
        return self._optima

    def _optimise(self, value: ValueFunction, costs: Floats, factors: Floats) -> Optima:
        wanted, law = self._rules.benchmarks, self._rules.costs.law
        budget, optima = self._budget, {}
        if wanted.public_costs and not value.needs_company:
            optima["benchmark"] = value(greedy(value, costs, budget))
        if wanted.bound and is_gaussian(value):
            optima["bound"] = relax(value, costs, budget, gap=1e-4).upper
        if wanted.ceiling and law and not value.needs_company:
            virtual = np.minimum(factors * law.virtual_costs(costs / factors), 2 * budget + 1)
            optima["ceiling"] = value(greedy(value, virtual, budget))
        return Optima(**optima)
