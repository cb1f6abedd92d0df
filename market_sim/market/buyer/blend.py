"""An estimator for real tables, where the model is only roughly linear and the prior is a guess."""

from pydantic import Field

from market_sim.market.buyer.estimators import ESTIMATORS, Estimate, Estimator
from market_sim.market.buyer.evidence import Evidence
from market_sim.recovery.guard import GUARD, guarded

_ENOUGH_FOR_NOISE = 11  # with fewer batches the noise cannot be told from the signal


@ESTIMATORS.register
class Blend(Estimator):
    """The mean of `ridge` and of `bayes` with noise estimated. Unusual batches count for less."""

    kind = "blend"

    guard: float = Field(
        GUARD,
        ge=0,
        description="How far to distrust the line at unusual features; 0 for not at all.",
    )

    def fit(self, evidence: Evidence) -> Estimate:
        batches, noise_sd = evidence.batches, evidence.weighing_noise_sd
        sizes = batches.effective_sizes(noise_sd)
        sizes = guarded(sizes, batches.features, evidence.public.features, self.guard)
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
