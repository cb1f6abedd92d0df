"""An estimator for real tables, where the model is only roughly linear and the prior is a guess."""

from pydantic import Field

from market_sim.market.buyer.estimators import ESTIMATORS, Estimate, Estimator
from market_sim.market.buyer.evidence import DRAWS, Evidence
from market_sim.recovery.guard import GUARD
from market_sim.recovery.model import MarketModel


@ESTIMATORS.register
class Blend(Estimator):
    """What `recover` fits: a mean of `ridge` and `bayes`, with unusual batches counting less."""

    kind = "blend"

    guard: float = Field(
        GUARD,
        ge=0,
        description="How far to distrust the line at unusual features; 0 for not at all.",
    )

    def fit(self, evidence: Evidence) -> Estimate:
        # `recover` has only the table of means, so this reads nothing of the pool or the pilot.
        model = MarketModel(
            "blend",
            evidence.xi,
            bin_width=evidence.bin_width,
            prior_cov=evidence.stated_prior,
            fit_intercept=evidence.intercept,
            draws=DRAWS,
            random_state=evidence.seed,
            guard=self.guard,
        )
        batches, noise_sd = evidence.batches, evidence.weighing_noise_sd
        sizes = batches.effective_sizes(noise_sd)
        table = batches.features, batches.answers, sizes, batches.sampling_weights()
        if not model.fit_batches(*table).knows_noise_:  # `recover` would ask for --noise-sd
            model.noise_sd = noise_sd
            model.fit_batches(*table)
        return Estimate(model.coef_, model.intercept_, model.support_)
