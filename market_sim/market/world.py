"""The private facts of a run. They do not depend on the mechanism, so comparisons are paired."""

import numpy as np

from market_sim.core.numeric import Mask
from market_sim.market.rules import Rules
from market_sim.market.streams import Purpose, Streams
from market_sim.population import Population


class World:
    def __init__(self, rules: Rules, population: Population, streams: Streams) -> None:
        self._rules, self.population, self._streams = rules, population, streams
        self.cost_factors = rules.costs.group_factors(population, streams.rng(Purpose.GROUP_COSTS))
        self._first, self._last = rules.turnover.schedule(
            len(population), rules.rounds, streams.rng(Purpose.TURNOVER)
        )
        self.answers = population.answers(streams.rng(Purpose.NOISE, 1))
        self._draw_costs(1)

    def advance(self, round: int) -> None:
        """Redraw what changes between rounds."""
        if round == 1:
            return
        costs, new_noise = self._rules.costs, self._rules.market == "repeated"
        if new_noise:
            self.answers = self.population.answers(self._streams.rng(Purpose.NOISE, round))
        if costs.redraw or (new_noise and costs.answer_correlation):
            self._draw_costs(round if costs.redraw else 1)

    def present(self, round: int) -> Mask:
        return np.asarray((self._first <= round) & (round <= self._last))

    def _draw_costs(self, round: int) -> None:
        rng = self._streams.rng(Purpose.COSTS, round)
        self.costs = self._rules.costs.draw(self.population, self.answers, rng) * self.cost_factors
