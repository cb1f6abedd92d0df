"""The bid that would have done best last round."""

import numpy as np
from pydantic import Field

from market_sim.core.numeric import Floats
from market_sim.strategies.base import STRATEGIES, Feedback, Hindsight, Situation, Strategy


@STRATEGIES.register
class BestResponse(Strategy):
    """Best reply to last round's bids. It has full information, which no real seller would."""

    kind = "best-response"
    sees = "everything"

    update_rate: float = Field(
        0.3, gt=0, le=1, description="The chance of revising each round; others keep their markup."
    )

    _hindsight: Hindsight | None = None

    def start(self, members: int, rng: np.random.Generator) -> None:
        self._held = np.ones(members)

    def bids(self, situation: Situation) -> Floats:
        costs = situation.costs
        bids: Floats = self._held * costs
        revising = situation.present & (situation.rng.random(len(costs)) < self.update_rate)
        if self._hindsight is not None:
            for member in np.flatnonzero(revising).tolist():
                bids[member] = self._hindsight.best_bid(member, costs[member])
                self._held[member] = bids[member] / costs[member] if costs[member] else 1.0
        return bids

    def learn(self, feedback: Feedback) -> None:
        self._hindsight = feedback.hindsight
