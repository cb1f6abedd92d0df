"""Sellers who see one another's earnings, and copy or collude."""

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
        rng = feedback.situation.rng
        present = np.flatnonzero(feedback.situation.present)
        if not len(present):
            return
        peers = rng.choice(present, len(present))
        envious = feedback.utilities[peers] > feedback.utilities[present]
        self._held[present[envious]] = self._held[peers[envious]]
        curious = present[rng.random(len(present)) < self.mutation]
        self._held[curious] = rng.choice(self._levels, len(curious))


@STRATEGIES.register
class Ring(GridStrategy):
    """Bid one agreed factor, learn which earns the ring most, and split the earnings equally."""

    kind = "ring"
    sees = "peers"

    exploration: float = Field(
        0.05, ge=0, le=1, description="The chance of a random factor, once each has been tried."
    )

    def start(self, members: int, rng: np.random.Generator) -> None:
        self._earned, self._tries = np.zeros((2, len(self._levels)))

    def bids(self, situation: Situation) -> Floats:
        if not self._tries.all():
            self._choice = int(self._tries.argmin())
        elif situation.rng.random() < self.exploration:
            self._choice = int(situation.rng.integers(len(self._levels)))
        else:
            self._choice = int((self._earned / self._tries).argmax())
        return self._priced(self._levels[self._choice], situation.costs)

    def learn(self, feedback: Feedback) -> None:
        self._earned[self._choice] += feedback.utilities.sum()
        self._tries[self._choice] += 1

    def transfers(self, feedback: Feedback) -> Floats:
        present = feedback.situation.present
        equal_share = feedback.utilities.sum() / max(1, present.sum())
        return np.where(present, equal_share - feedback.utilities, 0.0)
