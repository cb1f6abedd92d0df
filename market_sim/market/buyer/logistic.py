"""Yes/no answers: what they are worth, and the logistic model that is fitted to them."""

import numpy as np

from market_sim import value
from market_sim.core.errors import InputError
from market_sim.core.numeric import covariance_root
from market_sim.market.aggregator import Aggregation
from market_sim.market.buyer.estimators import ESTIMATORS, Estimate
from market_sim.market.buyer.evidence import Evidence
from market_sim.market.buyer.generalised import Generalised
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.buyer.valuations import VALUES, Valuation
from market_sim.population import RealTable, Synthetic


@VALUES.register
class Logistic(Valuation):
    """Nats about a logistic model in 0/1 answers, by Laplace's approximation at the estimate."""

    kind = "logistic"
    unit = "nats"

    def build(self, knowledge: Knowledge) -> value.ValueFunction:
        fit = knowledge.estimate
        coef, intercept = (fit.coef, fit.intercept) if fit else (None, 0.0)
        features = knowledge.public.features
        added = knowledge.aggregation.added_per_answer
        whole = value.LogisticInformation(features, coef, knowledge.prior_cov, intercept, added)
        return whole.given(knowledge.bought)


@ESTIMATORS.register
class LogisticFit(Generalised):
    """The most probable logistic model of 0/1 answers, from batch means or rows."""

    kind = "logistic"
    family = "binomial"

    def check(self, population: Synthetic | RealTable, aggregation: Aggregation) -> None:
        super().check(population, aggregation)
        if not population.binary:
            raise InputError('recovery.method = "logistic" needs population.binary = true')

    def fit(self, evidence: Evidence) -> Estimate | None:
        batches = evidence.batches
        are_rows = (batches.sizes == 1).all() and not (
            batches.added_variance.any() or batches.is_weighted
        )
        if not (are_rows and np.isin(batches.answers, (0, 1)).all() and np.ptp(batches.answers)):
            return super().fit(evidence)
        from sklearn.linear_model import LogisticRegression

        # Published results for single rows rest on scikit-learn's solver, to its last digit.
        root = covariance_root(evidence.prior_cov, batches.features.shape[1])
        root = np.diag(root) if root.ndim == 1 else root
        model = LogisticRegression(fit_intercept=evidence.intercept, max_iter=2_000)
        coef = root @ model.fit(batches.features @ root, batches.answers).coef_[0]
        return Estimate(coef, float(np.ravel(model.intercept_)[0]), coef != 0)
