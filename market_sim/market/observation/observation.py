"""The facts of one round, from which every logged number is computed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.market.buyer import Estimate, Knowledge
from market_sim.market.observation.coin import Expected, over_the_coin
from market_sim.market.observation.sample import AuditSample
from market_sim.market.observation.yardsticks import Optima
from market_sim.market.rules import Round
from market_sim.population import Population, Public
from market_sim.value import ValueFunction


@dataclass(frozen=True, eq=False)
class Ledger:
    """Running totals. The arrays have an entry for every user."""

    value: float = 0.0
    """The true value of all that the buyer now holds."""
    paid: Floats = field(default_factory=lambda: np.zeros(0))
    """What was paid for that."""
    earned: Floats = field(default_factory=lambda: np.zeros(0))
    baseline_earned: Floats = field(default_factory=lambda: np.zeros(0))

    def without_purchases(self) -> Self:
        return replace(self, value=0.0, paid=np.zeros(0))

    def after(self, played: Round, value: float, transfers: Floats, honest: Round | None) -> Self:
        baseline = honest.utilities if honest else np.full(len(transfers), np.nan)
        return type(self)(
            self.value + value,
            _sum(self.paid, played.payments),
            _sum(self.earned, played.utilities + transfers),
            _sum(self.baseline_earned, baseline),
        )


def _sum(so_far: Floats, latest: Floats) -> Floats:
    """Newcomers make `latest` the longer one."""
    total = latest.copy()
    total[: len(so_far)] += so_far
    return total


def with_true_features(knowledge: Knowledge, truth: Public) -> Knowledge:
    """What the buyer would know, had it bought the same people and seen their real features."""
    if knowledge.public is truth:
        return knowledge
    released = knowledge.released.with_features(truth.features)
    return replace(knowledge, public=truth, released=released)


@dataclass(frozen=True, eq=False)
class Observation:
    played: Round
    honest: Round | None
    """The same round of the honest run, if there is one."""
    worth: ValueFunction
    """The sellers' value function, on their true features."""
    value: float
    """What the winners are worth by it."""
    public_cost_total: float | None
    """All that a buyer who sees true costs would hold by now."""
    transfers: Floats
    knowledge: Knowledge
    """The buyer's, after the round."""
    population: Population
    strategies: np.ndarray
    ledger: Ledger
    optima: Optima
    audit: AuditSample

    @cached_property
    def costs(self) -> Floats:
        """The sellers' true costs, in the order of the auction's bids."""
        return self.played.costs[self.played.sellers]

    @cached_property
    def paid(self) -> float:
        return float(self.played.payments.sum())

    @property
    def estimate(self) -> Estimate | None:
        return self.knowledge.estimate

    @cached_property
    def released_information(self) -> float:
        informed = with_true_features(self.knowledge, self.population.public)
        rows = informed.released_rows()
        return informed.information(rows).evaluate(np.arange(len(rows)))

    @property
    def beta(self) -> Floats:
        """What the estimate is scored against."""
        return self.population.beta_for(self.knowledge.recovery.part.family)

    @cached_property
    def predictions(self) -> Floats | None:
        """Of the held-out people's answers."""
        return self._predict(self.estimate) if self.estimate else None

    @cached_property
    def predictions_of_zero(self) -> Floats | None:
        """The same from coefficients of zero, in a round that lacks the estimate it should have."""
        if self.estimate or self.knowledge.recovery.method == "none":
            return None
        zeros = np.zeros(len(self.population.beta))
        return self._predict(Estimate(zeros, 0.0, zeros != 0))

    def _predict(self, estimate: Estimate) -> Floats | None:
        features, estimator = self.population.held_out[0], self.knowledge.recovery.part
        return estimator.predictions(estimate, features) if len(features) else None

    @cached_property
    def expected(self) -> Expected | None:
        return over_the_coin(self.played, self.worth)
