"""Estimators for answers whose mean is not linear in β."""

from typing import Any

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats
from market_sim.market.aggregator import Aggregation
from market_sim.market.buyer.estimators import ESTIMATORS, Estimate, Estimator
from market_sim.market.buyer.evidence import Evidence
from market_sim.population import RealTable, Synthetic
from market_sim.recovery.families import FAMILIES
from market_sim.recovery.model import MarketModel


class Generalised(Estimator):
    """The most probable model of its `family` under a Gaussian prior."""

    def check(self, population: Synthetic | RealTable, aggregation: Aggregation) -> None:
        if aggregation.part.bin_width(aggregation):
            raise InputError(f"{self.kind} needs exact means or rows; do not release histograms")

    def prior(self, evidence: Evidence) -> Any:
        return evidence.prior_cov

    def fit(self, evidence: Evidence) -> Estimate | None:
        level = np.average(evidence.batches.answers, weights=evidence.batches.sizes)
        if not 0 < level < FAMILIES[self.family].highest:  # every answer so far is the same extreme
            return None
        model = MarketModel(
            "ridge",
            prior_cov=self.prior(evidence),
            fit_intercept=evidence.intercept,
            family=self.family,
        )
        if not evidence.fitted(model).has_answer:
            return None
        return Estimate(model.coef_, model.intercept_, model.support_)

    def predict(self, estimate: Estimate, features: Floats) -> Floats:
        return FAMILIES[self.family].mean(super().predict(estimate, features))


@ESTIMATORS.register
class Poisson(Generalised):
    """The most probable log-linear model of counts, from batch means or rows."""

    kind = family = "poisson"

    def check(self, population: Synthetic | RealTable, aggregation: Aggregation) -> None:
        super().check(population, aggregation)
        if isinstance(population, Synthetic) and not population.counts:
            raise InputError('recovery.method = "poisson" needs population.counts = true')

    def prior(self, evidence: Evidence) -> Any:
        """A table's default prior is in the answers' units. On the log scale, expect about 1."""
        if evidence.stated_prior is not None or evidence.public.counts:
            return evidence.prior_cov
        spread = evidence.public.features.var(axis=0)
        return 1 / (len(spread) * np.where(spread > 0, spread, 1))
