"""The one party who knows true costs and the true β. It audits and logs, and affects nothing."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.market.buyer.buyer import Buyer
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.observation.columns import COEFFICIENTS, TOTALS, USERS, Column
from market_sim.market.observation.declaration import ROUNDS
from market_sim.market.observation.observation import Ledger, Observation
from market_sim.market.observation.yardsticks import BestWelfare, audit_sample, optima
from market_sim.market.rules.round import Round
from market_sim.market.rules.schema import Rules
from market_sim.market.rules.world import DrawnWorld
from market_sim.value import ValueFunction


class Players(Protocol):
    """What the observer needs to know of whoever supplies the reports."""

    labels: np.ndarray

    def attributes(self, names: Sequence[str], positions: Indices) -> dict[str, np.ndarray]: ...


class Comparisons(NamedTuple):
    """Where the runs that shadow the real one stand after the same round. None if not played."""

    honest: Round | None
    honest_knowledge: Knowledge
    public_cost_total: float | None


class Observer:
    """After each round, `row` holds its measures and `users` the columns of its sellers."""

    def __init__(self, rules: Rules, world: DrawnWorld, players: Players) -> None:
        self._rules, self._world, self._players = rules, world, players
        self._ledger, self._problem = Ledger(), tuple[object, ...]()
        self._best_welfare = BestWelfare(rules)
        self._scorer: Buyer | None = None
        self.row: dict[str, Any] = {}
        self.users: dict[str, np.ndarray] = {}

    def record(self, played: Round, transfers: Floats, others: Comparisons, buyer: Buyer) -> None:
        seen = self._seen = self._observe(played, transfers, others, buyer)
        self.row = {name: measure.compute(seen) for name, measure in ROUNDS.items()}
        chosen = self._players.attributes(self._rules.log.attributes, played.sellers)
        self.users = self._table(USERS) | chosen

    def totals(self) -> dict[str, Any]:
        return self._table(TOTALS)

    def coefficients(self) -> dict[str, Any]:
        return self._table(COEFFICIENTS)

    def _table(self, columns: Mapping[str, Column]) -> dict[str, Any]:
        return {name: column.compute(self._seen) for name, column in columns.items()}

    def _observe(
        self, played: Round, transfers: Floats, others: Comparisons, buyer: Buyer
    ) -> Observation:
        population, sellers = played.population, played.available
        function, value = true_worth(played, buyer)
        scoring = self._scoring(played)
        score = None if scoring is None else scoring.evaluate(played.useful)
        scores_honest = others.honest and self._rules.scores_honest_estimate
        if is_repeated := self._rules.market == "repeated":
            self._ledger = self._ledger.without_purchases()
        self._ledger = self._ledger.after(played, value, score or 0.0, transfers, others.honest)
        costs, factors = played.costs[sellers], self._world.cost_factors[sellers]
        # A repeated market poses the same problem every round.
        budget, responsive = played.auction.budget, played.settlement.responsive[sellers]
        if (problem := (function, budget, costs.tobytes(), responsive.tobytes())) != self._problem:
            self._problem = problem
            if len(sellers) > len(played.sellers):
                informed = played.register.as_it_is(played.knowledge, population.public)
                problem = buyer.appraise(informed, sellers), *problem[1:]
            self._optima = optima(self._rules, problem[0], costs, factors, budget, responsive)
        return Observation(
            played,
            others.honest,
            others.honest_knowledge if scores_honest else None,
            function,
            value,
            self._optima.benchmark if is_repeated else others.public_cost_total,
            transfers,
            buyer.knowledge,
            population,
            self._players.labels[: len(population)],
            self._ledger,
            self._optima,
            audit_sample(played, self._rules.audit, self._world.streams),
            self._rules.experimenter.worth,
            self._best_welfare.after(played, buyer),
            self._rules.logs_exposure,
            scoring,
            score,
        )

    def _scoring(self, played: Round) -> ValueFunction | None:
        """What the sellers were worth by `experimenter.score`, on their true features."""
        if (score := self._rules.experimenter.score) is None:
            return None
        informed = played.register.as_it_is(played.knowledge, played.population.public)
        self._scorer = self._scorer or Buyer(played.mechanism, score, informed)
        return self._scorer.appraise(informed, played.sellers)


def true_worth(played: Round, buyer: Buyer) -> tuple[ValueFunction, float]:
    """The sellers' value function on their true features, and what the round bought by it."""
    informed = played.register.as_it_is(played.knowledge, played.population.public)
    if informed is played.knowledge:
        return played.auction.value, played.believed_value
    function = buyer.appraise(informed, played.sellers)
    return function, function.evaluate(played.useful)
