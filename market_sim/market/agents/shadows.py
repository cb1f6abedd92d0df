"""Runs that shadow a real one for comparison, with the same people and a history of their own."""

from copy import copy

import numpy as np

from market_sim.core.errors import InputError
from market_sim.market.agents.experimenter import Experimenter
from market_sim.market.agents.host import Host
from market_sim.market.rules import Round
from market_sim.mechanisms.knapsack import Knapsack


class HonestRun(Host):
    """The same people, costs and coins as a real market, but every report is true."""

    played: Round | None = None
    """The latest round, or None if it is not known."""
    is_level = False
    """While nobody has lied, the real market is the honest one and need not be played twice."""

    def follow(self, real: Host, played: Round) -> None:
        """Play the round that `real` has just played."""
        self.is_level = self.is_level and not any(told.any() for told in played.lies.values())
        if self.is_level:
            self.played = played
            self.market.round, self.market.aggregator = real.round, copy(real.aggregator)
            self.market.register = real.market.register
            self.experimenter.mechanism = real.experimenter.mechanism
            self.experimenter.knowledge = real.experimenter.knowledge
        elif self._would_repeat():
            self.market.round += 1
        elif self.rules.benchmarks.truthful:
            self.played = self.market.resolve(self.open().honest_reports())
        else:
            self.played = None

    def _would_repeat(self) -> bool:
        """Would this round be the last one again, in all that is logged of it?"""
        last, rules, buyer = self.played, self.rules, self.experimenter
        if last is None or rules.market == "cumulative" or type(buyer) is not Experimenter:
            return False
        return (
            rules.benchmarks.truthful
            and not (rules.scores_honest_estimate or self.market.aggregator.bonus)
            and buyer.mechanism is last.mechanism
            and last.mechanism.is_built_in()
            and not last.auction.has_tossed
            and np.array_equal(self.world.costs, last.costs)
            and np.array_equal(self.world.present(self.round + 1).nonzero()[0], last.sellers)
        )


class PublicCostRun(Host):
    """A buyer who sees true costs, and pays them for the greedy knapsack's choice each round."""

    total: float | None = 0.0
    """The value of all that it has bought, or None if the greedy rule cannot take this value."""

    def follow(self) -> None:
        if self.total is None:
            return
        offer = self.open()
        self.experimenter.mechanism = Knapsack.parse({})
        try:
            self.total += self.market.resolve(offer.honest_reports()).outcome.value
        except InputError:  # or it has passed a limit that the real buyer has not reached
            self.total = None
