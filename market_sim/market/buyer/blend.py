"""An estimator for real tables, where the model is only roughly linear and the prior is a guess."""

import numpy as np
from pydantic import Field

from market_sim.core.numeric import Floats
from market_sim.market.buyer.estimators import ESTIMATORS, Estimate, Estimator
from market_sim.market.buyer.evidence import Evidence

_ENOUGH_FOR_NOISE = 11  # with fewer batches the noise cannot be told from the signal


@ESTIMATORS.register
class Blend(Estimator):
    """The mean of `ridge` and of `bayes` with noise estimated. Unusual batches count for less."""

    kind = "blend"

    guard: float = Field(
        0.5, ge=0, description="How far to distrust the line at unusual features; 0 for not at all."
    )

    def fit(self, evidence: Evidence) -> Estimate:
        batches, noise_sd = evidence.batches, evidence.weighing_noise_sd
        sizes = batches.effective_sizes(noise_sd)
        trust = 1 / (1 + self.guard * sizes * _unusualness(evidence))
        sizes = sizes * trust / np.exp(np.log(trust).mean())
        known = noise_sd if len(sizes) < _ENOUGH_FOR_NOISE else None
        dense, sparse = (
            model.fit(
                batches.features, batches.answers, sizes, sampling_weight=batches.sampling_weights()
            )
            for model in (evidence.regressor("ridge", noise_sd), evidence.regressor("bayes", known))
        )
        coef, intercept = (
            (dense.coef_ + sparse.coef_) / 2,
            (dense.intercept_ + sparse.intercept_) / 2,
        )
        return Estimate(coef, intercept, sparse.support_)


def _unusualness(evidence: Evidence) -> Floats:
    """Each batch's squared distance from the mean person, per feature. A typical person has 1.

    A curve departs from its best line most at the edges, and averaging does not remove that error.
    """
    everyone = evidence.public.features
    centre, spread = everyone.mean(axis=0), everyone.std(axis=0)
    spread[spread == 0] = np.inf
    standard, means = (everyone - centre) / spread, (evidence.batches.features - centre) / spread
    # The added tenth keeps near-copies of one feature from making everyone look unusual.
    correlation = standard.T @ standard / len(standard) + 0.1 * np.eye(len(centre))
    return np.asarray((means * np.linalg.solve(correlation, means.T).T).mean(axis=1))
