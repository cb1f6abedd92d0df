"""Runs that shadow a real one for comparison, with the same people and a history of their own."""

from copy import copy

from market_sim.core.errors import InputError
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
        elif self.rules.benchmarks.truthful:
            self.played = self.market.resolve(self.open().honest_reports())
        else:
            self.played = None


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
