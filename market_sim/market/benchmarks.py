"""What a round's value is measured against."""

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.market.round import Round
from market_sim.market.rules import Rules
from market_sim.selection import greedy, relax
from market_sim.value import InformationGain, ValueFunction

_RATIOS = {
    "benchmark_value": "efficiency",
    "bound_value": "of_bound",
    "ceiling_value": "of_ceiling",
}


class Yardsticks:
    def __init__(self, rules: Rules, cost_factors: Floats) -> None:
        self._rules, self._cost_factors = rules, cost_factors
        self._value: ValueFunction | None = None
        self._costs: Floats = np.empty(0)
        self._optima: dict[str, float] = {}

    def measure(self, played: Round, honest: Round | None) -> dict[str, float]:
        value, costs = played.auction.value, played.costs[played.sellers]
        # A repeated market poses the same problem every round.
        if value is not self._value or not np.array_equal(costs, self._costs):
            self._value, self._costs = value, costs
            self._optima = self._optimise(value, costs, self._cost_factors[played.sellers])
        realised = played.outcome.value
        row = {"value": realised, **self._optima}
        row |= {_RATIOS[name]: realised / best for name, best in self._optima.items() if best}
        if honest is not None:
            truthful = honest.outcome.value
            row |= {"truthful_value": truthful, "value_lost": truthful - realised}
        return row

    def _optimise(self, value: ValueFunction, costs: Floats, factors: Floats) -> dict[str, float]:
        wanted, law = self._rules.benchmarks, self._rules.costs.law
        budget, optima = self._rules.experimenter.budget, {}
        if wanted.public_costs and value.submodular:
            optima["benchmark_value"] = value(greedy(value, costs, budget))
        if wanted.bound and isinstance(value, InformationGain):
            optima["bound_value"] = relax(value, costs, budget, gap=1e-4).upper
        if wanted.ceiling and law and value.submodular:
            virtual = np.minimum(factors * law.virtual_costs(costs / factors), 2 * budget + 1)
            optima["ceiling_value"] = value(greedy(value, virtual, budget))
        return optima
