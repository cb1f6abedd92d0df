"""The sellers and the buyer."""

from dataclasses import replace

import mesa
import numpy as np

from market_sim.core.errors import PluginError, blamed_on
from market_sim.core.numeric import Floats, Indices
from market_sim.market.aggregator import Aggregator
from market_sim.market.cohort import Cohort
from market_sim.market.knowledge import Knowledge
from market_sim.market.valuations import Valuation
from market_sim.mechanisms import Auction, Mechanism, Outcome
from market_sim.strategies import Strategy
from market_sim.value import ValueFunction


class User(mesa.Agent):
    """A person with data to sell. Override `bid` or `settle` to change how they behave."""

    def __init__(self, model: mesa.Model, cohort: Cohort, seat: int, cost: float) -> None:
        super().__init__(model)
        self.cost = cost
        self.earnings = 0.0
        self._cohort, self._seat = cohort, seat

    @property
    def strategy(self) -> Strategy:
        return self._cohort.strategy

    def bid(self) -> float:
        """The lowest price that this user says they will accept."""
        return self._cohort.suggestions[self._seat]

    def settle(self, won: bool, payment: float) -> None:
        """Hear this round's result."""
        self.earnings += payment - self.cost if won else payment


class Experimenter(mesa.Agent):
    """The buyer. It acts on its `knowledge` and the bids, and on nothing else."""

    def __init__(
        self, model: mesa.Model, mechanism: Mechanism, valuation: Valuation, knowledge: Knowledge
    ) -> None:
        super().__init__(model)
        self.mechanism, self.knowledge = mechanism, knowledge
        self._valuation, self._prior = valuation, knowledge
        self._prior_value: ValueFunction | None = None

    def value(self) -> ValueFunction:
        """What users are worth now. It is settled before any bid is read."""
        if self.knowledge is self._prior and self._prior_value is not None:
            return self._prior_value
        name = f"the value function {self._valuation.kind!r}"
        with blamed_on(name):
            value = self._valuation.transformed(self.knowledge)
        if not isinstance(value, ValueFunction) or len(value) != len(self._prior.public.features):
            raise PluginError(f"{name} must build a ValueFunction over all the users")
        if self.knowledge is self._prior:
            self._prior_value = value
        return value

    def buy(self, sellers: Indices, bids: Floats, seed: int) -> tuple[Auction, Outcome]:
        value = self.value()
        if len(sellers) < len(value):
            value = value.subset(sellers)
        auction = Auction(value, bids, self.knowledge.beliefs.budget, seed)
        return auction, self.mechanism.clear(auction)

    def learn(self, auction: Auction, winners: Indices, aggregator: Aggregator) -> None:
        self.mechanism = self.mechanism.next_round(auction)
        self.knowledge = replace(
            self.knowledge,
            bought=np.r_[self.knowledge.bought, winners],
            pending=aggregator.pending,
            released=aggregator.released,
        )

    def forget(self) -> None:
        """Go back to the prior, for a repeated market."""
        self.knowledge = self._prior
