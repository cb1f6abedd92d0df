"""Learning by copying."""

import numpy as np
from pydantic import Field

from market_sim.core.numeric import Floats
from market_sim.strategies.base import STRATEGIES, Feedback, Situation
from market_sim.strategies.learners import GridStrategy


@STRATEGIES.register
class Imitation(GridStrategy):
    """Meet a random fellow imitator each round, and copy their factor if they earned more."""

    kind = "imitation"
    sees = "peers"

    mutation: float = Field(0.02, ge=0, le=1, description="The chance of trying a random factor.")

    def start(self, members: int, rng: np.random.Generator) -> None:
        self._held = rng.choice(self._levels, members)

    def bids(self, situation: Situation) -> Floats:
        return self._priced(self._held, situation.costs)

    def learn(self, feedback: Feedback) -> None:
        rng, present = feedback.situation.rng, np.flatnonzero(feedback.situation.present)
        if not len(present):
            return
        peers = rng.choice(present, len(present))
        envious = feedback.utilities[peers] > feedback.utilities[present]
        self._held[present[envious]] = self._held[peers[envious]]
        curious = present[rng.random(len(present)) < self.mutation]
        self._held[curious] = rng.choice(self._levels, len(curious))
