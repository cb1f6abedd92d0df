"""Simulated studies at any budget. All budgets and pipelines meet the same people and costs."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import TIE, Floats
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.rules.market import assemble
from market_sim.market.rules.round import Round
from market_sim.market.rules.schema import Contender
from market_sim.market.rules.world import DrawnWorld
from market_sim.mechanisms import MECHANISMS
from market_sim.mechanisms.posted_price import places_at
from market_sim.mechanisms.terms import are_few_cents
from market_sim.planning.setting import Setting
from market_sim.planning.targets import Measure
from market_sim.planning.ways import WAYS
from market_sim.study.expansion import Run
from market_sim.value.linear_model import LinearModel

_TUNING = range(1_000_000, 1_000_004)  # replicates apart from those on which a choice is scored
_BATCH_SIZES = (2, 3, 5, 10, 20, 40, 80, 160)


class Replicate(NamedTuple):
    """What one simulated study came to."""

    error: float
    winners: int
    answers: int
    spent: float
    """On those who answered, with the fees."""
    fees: float
    payment: float
    """The median one."""


class Trials:
    """Plays the study at any budget, by any way to pay, and remembers each result."""

    def __init__(self, setting: Setting, on_study: Callable[[], None]) -> None:
        self._setting, self._on_study = setting, on_study
        self.world, self.study = cache(self._world), cache(self._study)
        self.flat_price, self.batch_size = cache(self._flat_price), cache(self._batch_size)
        self.costs: Floats = np.sort([self.world(replicate).costs for replicate in _TUNING])
        self.is_in_cents = not are_few_cents(self.costs)
        if not self.costs.any():
            raise InputError("every cost is zero, so no budget is needed; check the costs")

    def _world(self, replicate: int) -> DrawnWorld:
        return Run("", self._setting.point, 0, replicate).world()

    def entry(self, pipeline: str, budget: float) -> dict[str, Any]:
        """The pipeline's mechanism, as a scenario spells it."""
        price = {"price": self.flat_price(budget)} if pipeline == "flat price" else {}
        return WAYS[pipeline].mechanism | price

    def _flat_price(self, budget: float) -> float:
        """The price that buys the most people on average. It may be 0, if some ask nothing."""
        terms = self._setting.point.scenario.terms
        prices = np.unique(self.costs.clip(terms.min_payment, terms.max_payment))
        if self.is_in_cents:
            prices = np.unique(np.ceil(100 * prices * (1 - TIE)) / 100)
        willing = np.array([np.searchsorted(costs, prices, "right") for costs in self.costs])
        affordable = [places_at(price, budget / (1 + terms.fee)) for price in prices.tolist()]
        return float(prices[np.minimum(willing, affordable).mean(axis=0).argmax()])

    def _batch_size(self, budget: float, least_batches: int) -> int:
        """The least that is allowed or, with privacy noise, the one that should teach most."""
        rules = self._setting.point.scenario.aggregation
        if not rules.epsilon or rules.release == "individual":
            return rules.min_group_size

        def doubt(size: int) -> tuple[bool, float]:
            known = [self._play("uniform price", budget, size, trial)[1] for trial in _TUNING]
            batches = min(len(knowledge.released.sizes) for knowledge in known)
            is_too_large = batches < least_batches and size > rules.min_group_size
            return is_too_large, sum(map(_prediction_variance, known))

        larger = [size for size in _BATCH_SIZES if size > rules.min_group_size]
        return min([rules.min_group_size, *larger], key=doubt)

    def _study(
        self, pipeline: str, budget: float, size: int, measure: Measure, replicate: int
    ) -> Replicate:
        played, knowledge = self._play(pipeline, budget, size, replicate)
        paid, fees = played.payments[played.answered], played.fees
        self._on_study()
        typical = float(np.median(paid)) if len(paid) else 0.0
        error = measure(knowledge, played.population)
        return Replicate(error, len(played.winners), len(paid), paid.sum() + fees, fees, typical)

    def _play(
        self, pipeline: str, budget: float, size: int, replicate: int
    ) -> tuple[Round, Knowledge]:
        rules = self._setting.point.scenario
        release = rules.aggregation.model_copy(update={"min_group_size": size})
        contender = Contender(part=MECHANISMS.create(self.entry(pipeline, budget)))
        beliefs = rules.experimenter.model_copy(update={"budget": budget})
        rules = rules.model_copy(update={"experimenter": beliefs, "aggregation": release})
        market = assemble(rules, contender, self.world(replicate))
        return market.resolve(market.open().honest_reports()), market.buyer.knowledge


def _prediction_variance(known: Knowledge) -> float:
    """What the buyer's own model expects to be left. It reads no answer, so it has no luck."""
    model = LinearModel(known.public.features, *known.assumptions)
    weights = np.sqrt(known.released.effective_sizes(known.noise_sd))
    rows, root = weights[:, None] * model.rows(known.released.features), model.targets()
    return float((root * np.linalg.solve(np.eye(len(root)) + rows.T @ rows, root)).sum())
