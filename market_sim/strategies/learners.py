"""Users who learn a markup: by their own experience, in hindsight, or from one another."""

from abc import abstractmethod

import numpy as np
import scipy
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat

from market_sim.core.numeric import Floats, Indices
from market_sim.strategies.base import STRATEGIES, Feedback, Hindsight, Situation, Strategy


class GridStrategy(Strategy):
    """A strategy that picks its markups, or its bids, from a list."""

    factors: list[NonNegativeFloat] = Field(
        [0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0],
        min_length=1,
        description="The ratios of bid to cost to choose from.",
    )
    bid_grid: list[NonNegativeFloat] | None = Field(
        None,
        min_length=1,
        description="Bids to choose from, in place of `factors`. None is made below cost.",
    )

    @property
    def _levels(self) -> list[float]:
        return self.bid_grid or self.factors

    def _priced(self, levels: ArrayLike, costs: Floats) -> Floats:
        """The bids that these places on the grid stand for."""
        return np.asarray((np.maximum if self.bid_grid else np.multiply)(levels, costs))


class Learner(GridStrategy):
    """Each user scores every factor, in each band of their own cost, and draws one."""

    cost_bands: list[float] = Field(
        [], description="Costs at which to split learning, for costs that are redrawn."
    )

    def start(self, members: int, rng: np.random.Generator) -> None:
        self._scores = np.zeros((members * (len(self.cost_bands) + 1), len(self._levels)))
        self._stakes = np.zeros(members)

    @abstractmethod
    def chances(self, scores: Floats, round: int) -> Floats:
        """The probability of each factor, a row per user."""

    def _rows(self, costs: Floats) -> Indices:
        bands = np.searchsorted(sorted(self.cost_bands), costs)
        return np.asarray(np.arange(len(costs)) * (len(self.cost_bands) + 1) + bands)

    def bids(self, situation: Situation) -> Floats:
        return self._priced(np.take(self._levels, self.choose(situation)), situation.costs)

    def choose(self, situation: Situation) -> Indices:
        """Each user's place on the grid for this round."""
        self._used = self._rows(situation.costs)
        chances = self.chances(self._scores[self._used], situation.round)
        luck = situation.rng.random((len(chances), 1))
        self._choices = (chances[:, :-1].cumsum(axis=1) < luck).sum(axis=1)
        self._odds = chances[np.arange(len(chances)), self._choices]
        return np.asarray(self._choices)

    def _unit_free(self, utilities: Floats) -> Floats:
        """Payoffs, a row per user, over the largest that user has met: the same in any currency."""
        self._stakes = np.maximum(self._stakes, np.abs(utilities).max(axis=1))
        return utilities / np.where(self._stakes > 0, self._stakes, 1)[:, None]


@STRATEGIES.register
class Exp3(Learner):
    """Exponential weights from the user's own payoff alone."""

    kind = "exp3"

    rate: float = Field(0.05, gt=0, description="The learning rate.")
    exploration: float = Field(0.05, gt=0, le=1, description="The chance of a random factor.")

    def chances(self, scores: Floats, round: int) -> Floats:
        weights: Floats = scipy.special.softmax(self.rate * scores, axis=1)
        return (1 - self.exploration) * weights + self.exploration / len(self._levels)

    def learn(self, feedback: Feedback) -> None:
        rewards = self._unit_free(feedback.utilities[:, None])[:, 0]
        self._scores[self._used, self._choices] += rewards / self._odds


@STRATEGIES.register
class QLearning(Learner):
    """ε-greedy Q-learning from the user's own payoff. The state is the band of their cost."""

    kind = "q-learning"

    rate: float = Field(0.1, gt=0, le=1, description="The learning rate.")
    discount: float = Field(0.0, ge=0, lt=1, description="The weight of later rounds.")
    half_life: float = Field(50, gt=0, description="Rounds in which exploration halves, from 1.")
    exploration: float = Field(0.02, ge=0, le=1, description="The least exploration.")

    _last: tuple[Indices, Indices, Floats] | None = None

    def chances(self, scores: Floats, round: int) -> Floats:
        exploring = max(self.exploration, 0.5 ** ((round - 1) / self.half_life))
        best = scores == scores.max(axis=1, keepdims=True)
        greedy: Floats = best / best.sum(axis=1, keepdims=True)
        return (1 - exploring) * greedy + exploring / len(self._levels)

    def choose(self, situation: Situation) -> Indices:
        if self._last is not None:  # the update waits until the next state is known
            members, choices, rewards = self._last
            future = self._scores[self._rows(situation.costs)[members]].max(axis=1)
            cells = self._used[members], choices
            surprise = rewards + self.discount * future - self._scores[cells]
            self._scores[cells] += self.rate * surprise
        return super().choose(situation)

    def learn(self, feedback: Feedback) -> None:
        members = np.flatnonzero(feedback.situation.present)
        self._last = members, self._choices[members], feedback.utilities[members]


@STRATEGIES.register
class Hedge(Learner):
    """Exponential weights from what every factor would have paid. Reruns the auction for each."""

    kind = "hedge"
    sees = "counterfactuals"

    rate: float = Field(0.5, gt=0, description="The learning rate.")

    def chances(self, scores: Floats, round: int) -> Floats:
        return np.asarray(scipy.special.softmax(self.rate * scores, axis=1))

    def learn(self, feedback: Feedback) -> None:
        assert feedback.hindsight is not None
        costs = feedback.situation.costs
        utilities = np.zeros((len(costs), len(self._levels)))
        for member in np.flatnonzero(feedback.situation.present).tolist():
            bids = self._priced(np.array(self._levels), costs[member])
            utilities[member] = [feedback.hindsight.utility(member, bid) for bid in bids]
        self._scores[self._used] += self._unit_free(utilities)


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
