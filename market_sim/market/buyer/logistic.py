"""Yes/no answers: what they are worth, and the logistic model that is fitted to them."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from market_sim import value
from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, covariance_root
from market_sim.market.aggregator import Aggregation
from market_sim.market.buyer.estimators import ESTIMATORS, Estimate, Estimator
from market_sim.market.buyer.evidence import Evidence
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.buyer.valuations import VALUES, Valuation


@VALUES.register
class Logistic(Valuation):
    """Nats about a logistic model in 0/1 answers, by Laplace's approximation at the estimate."""

    kind = "logistic"
    unit = "nats"

    def build(self, knowledge: Knowledge) -> value.ValueFunction:
        fit = knowledge.estimate
        coef, intercept = (fit.coef, fit.intercept) if fit else (None, 0.0)
        features = knowledge.public.features
        whole = value.LogisticInformation(features, coef, knowledge.prior_cov, intercept)
        return whole.given(knowledge.bought)


@ESTIMATORS.register
class LogisticFit(Estimator):
    """The most probable logistic model under the prior, for 0/1 answers released as rows."""

    kind = "logistic"
    family = "binomial"

    def check(self, binary: bool, aggregation: Aggregation) -> None:
        if not binary or aggregation.release != "individual":
            raise InputError(
                'recovery.method = "logistic" needs population.binary = true and '
                'aggregation.release = "individual"'
            )

    def fit(self, evidence: Evidence) -> Estimate | None:
        batches = evidence.batches
        if not np.ptp(batches.answers):  # both labels must have been seen
            return None
        root = covariance_root(evidence.prior_cov, batches.features.shape[1])
        root = np.diag(root) if root.ndim == 1 else root
        model = LogisticRegression(fit_intercept=evidence.intercept, max_iter=2_000)
        coef = root @ model.fit(batches.features @ root, batches.answers).coef_[0]
        return Estimate(coef, float(np.ravel(model.intercept_)[0]), coef != 0)

    def predict(self, estimate: Estimate, features: Floats) -> Floats:
        chances: Floats = expit(super().predict(estimate, features))
        return chances
