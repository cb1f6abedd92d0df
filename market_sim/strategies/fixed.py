"""Strategies that do not learn."""

from pydantic import Field

from market_sim.core.numeric import Floats
from market_sim.strategies.base import STRATEGIES, Situation, Strategy


@STRATEGIES.register
class Truthful(Strategy):
    """Bid the true cost."""

    kind = "truthful"

    def bids(self, situation: Situation) -> Floats:
        return situation.costs


@STRATEGIES.register
class Markup(Strategy):
    """Bid a fixed multiple of the cost."""

    kind = "markup"

    factor: float = Field(1.3, ge=0, description="Bid ÷ cost.")

    def bids(self, situation: Situation) -> Floats:
        return self.factor * situation.costs


@STRATEGIES.register
class Noisy(Strategy):
    """Misjudge the cost by a fresh lognormal factor each round."""

    kind = "noisy"

    sd: float = Field(0.2, ge=0, le=20, description="Standard deviation of log(bid ÷ cost).")

    def bids(self, situation: Situation) -> Floats:
        return situation.costs * situation.rng.lognormal(0, self.sd, len(situation.costs))


@STRATEGIES.register
class Patient(Strategy):
    """Hold out for a high price in early rounds, then bid the true cost."""

    kind = "patient"

    until: int = Field(4, ge=1, description="The first round of truthful bids.")
    factor: float = Field(3.0, ge=1, description="Bid ÷ cost while holding out.")

    def bids(self, situation: Situation) -> Floats:
        return situation.costs * (self.factor if situation.round < self.until else 1.0)
