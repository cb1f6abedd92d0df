"""The one party who knows true costs and the true β. It audits and logs, and affects nothing."""

from typing import Any

import numpy as np
from scipy.special import expit

from market_sim.core.numeric import Floats, Indices
from market_sim.incentives.response import TOLERANCE, responses
from market_sim.market.benchmarks import Yardsticks
from market_sim.market.cohort import Cohort
from market_sim.market.columns import ROUNDS
from market_sim.market.knowledge import Knowledge
from market_sim.market.round import Round
from market_sim.market.rules import Rules
from market_sim.market.streams import Purpose, Streams
from market_sim.market.world import World
from market_sim.recovery.measures import relative_error, support_errors

Row = dict[str, Any]


class Observer:
    """After each round, `row` holds its scalars and `users` its sellers. None is "not measured"."""

    def __init__(self, rules: Rules, world: World, cohorts: list[Cohort], streams: Streams) -> None:
        self._rules, self._population, self._streams = rules, world.population, streams
        self._yardsticks = Yardsticks(rules, world.cost_factors)
        self._strategies = np.empty(len(world.population), dtype=object)
        for cohort in cohorts:
            self._strategies[cohort.members] = cohort.label
        self._paid = np.zeros(len(world.population))
        self._earned, self._baseline = np.zeros((2, len(world.population)))
        self._owned = 0.0
        self.row: Row = {}
        self.users: dict[str, np.ndarray] = {}

    def record(
        self, played: Round, transfers: Floats, honest: Round | None, knowledge: Knowledge
    ) -> None:
        """`honest` is this round in the twin where everyone is truthful, if there is one."""
        cumulative = self._rules.market == "cumulative"
        self._paid = played.payments + (self._paid if cumulative else 0.0)
        self._owned = played.outcome.value + (self._owned if cumulative else 0.0)
        self._earned += played.utilities + transfers
        self._baseline += honest.utilities if honest else np.nan
        audit_row, audit_columns = self._audit(played)
        self.row = {
            **dict.fromkeys(ROUNDS),
            **self._money(played, knowledge),
            **self._yardsticks.measure(played, honest),
            **self._learning(knowledge),
            **audit_row,
        }
        sellers = played.sellers
        self.users = {
            "round": np.full(len(sellers), played.number),
            **self._identities(sellers),
            "cost": played.costs[sellers],
            "bid": played.auction.bids,
            "won": played.won[sellers],
            "payment": played.outcome.payments,
            "utility": played.utilities[sellers],
            "transfer": transfers[sellers],
            "baseline_utility": honest.utilities[sellers]
            if honest
            else np.full(len(sellers), np.nan),
            **audit_columns,
        }

    def _identities(self, users: Indices) -> dict[str, np.ndarray]:
        population = self._population
        return {
            "user": population.ids[users],
            "group": population.group_names[population.public.groups[users]],
            "strategy": self._strategies[users],
        }

    def totals(self) -> dict[str, np.ndarray]:
        everyone = self._identities(np.arange(len(self._earned)))
        return {**everyone, "earned": self._earned, "baseline_earned": self._baseline}

    def coefficients(self, knowledge: Knowledge) -> dict[str, Any]:
        population, estimate = self._population, knowledge.estimate
        fitted = estimate.coef if estimate else np.full(len(population.beta), np.nan)
        return {"feature": population.feature_names, "true": population.beta, "estimate": fitted}

    def _money(self, played: Round, knowledge: Knowledge) -> Row:
        bids, budget, costs = (
            played.auction.bids,
            played.auction.budget,
            played.costs[played.sellers],
        )
        paid, slack, priced = played.payments.sum(), TOLERANCE * budget, costs > 0
        underpaid = played.payments[played.winners] < played.bids[played.winners] - slack
        return {
            "round": played.number,
            "budget": budget,
            "sellers": len(bids),
            "winners": len(played.winners),
            "payments": paid,
            "true_cost": played.costs[played.winners].sum(),
            "budget_used": paid / budget if budget else None,
            "spent": self._paid.sum(),
            "total_value": self._owned,
            "stranded": self._paid[knowledge.pending].sum(),
            "misreports": int((bids != costs).sum()),
            "mean_markup": (bids[priced] / costs[priced]).mean() if priced.any() else None,
            "rationality_violations": int(underpaid.sum()),
            "budget_overrun": paid - budget if paid > budget + slack else 0.0,
        }

    def _learning(self, knowledge: Knowledge) -> Row:
        population, beta = self._population, self._population.beta
        seen = population.public.features[np.setdiff1d(knowledge.bought, knowledge.pending)]
        released, as_rows = (
            knowledge.information(rows).evaluate(np.arange(len(rows)))
            for rows in (knowledge.released.rows(), seen)
        )
        lost = as_rows - released if as_rows > released * (1 + 1e-12) else 0.0
        row: Row = {"released_information": released, "information_lost": lost}
        if (estimate := knowledge.estimate) is None:
            return row
        row["support_errors"] = support_errors(estimate.coef * estimate.support, beta)
        if beta.any():
            row["recovery_error"] = relative_error(estimate.coef, beta)
            row["recovery_bias"] = estimate.coef @ beta / (beta @ beta) - 1
        features, answers = population.held_out
        if len(answers):
            predictions = features @ estimate.coef + estimate.intercept
            if knowledge.recovery.method == "logistic":
                predictions = expit(predictions)
            row["prediction_rmse"] = np.sqrt(np.mean((predictions - answers) ** 2))
            if population.public.binary:
                row["accuracy"] = np.mean((predictions > 0.5) == answers)
        return row

    def _audit(self, played: Round) -> tuple[Row, dict[str, Floats]]:
        audited = self._sample(played)
        costs = played.costs[played.sellers[audited]]
        truthful, regret, best_bid = np.full((3, len(played.sellers)), np.nan)
        for response in responses(played.mechanism, played.auction, played.outcome, audited, costs):
            truthful[response.user] = response.utility(response.cost)
            best_bid[response.user], regret[response.user] = response.best()
        row: Row = {"audited": len(audited)}
        if len(audited):
            gaps = (truthful + regret - played.utilities[played.sellers])[audited]
            gaps[gaps <= TOLERANCE * played.auction.budget] = 0
            worst = int(np.nanargmax(regret))
            row |= {
                "truthfulness_violations": int((regret > 0).sum()),
                "max_regret": regret[worst],
                "equilibrium_gap": gaps.mean(),
            }
            if regret[worst]:
                row |= {"worst_user": worst, "worst_bid": best_bid[worst]}
        return row, {"truthful_utility": truthful, "regret": regret, "best_bid": best_bid}

    def _sample(self, played: Round) -> Indices:
        rules, sellers = self._rules.audit, len(played.sellers)
        if rules.users in ("all", 0):
            return np.arange(sellers if rules.users else 0)
        order = self._streams.rng(Purpose.AUDIT, played.number).permutation(sellers)
        if rules.sample == "balanced":
            won = np.isin(order, played.outcome.winners)
            first = (rules.users + 1) // 2
            order = np.r_[order[won][:first], order[~won], order[won][first:]]
        return np.sort(order[: rules.users])
