"""All that an estimator is given."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from market_sim.aggregation.batches import Batches
from market_sim.population import Public
from market_sim.recovery.model import AggregateModel

DRAWS = 400


@dataclass(frozen=True, eq=False)
class Evidence:
    """The released batches, the public features, and what the buyer assumes."""

    batches: Batches
    public: Public
    noise_sd: float
    """The noise in one person's answer."""
    stated_prior: Any
    """The experimenter's own prior covariance, if it gave one."""
    intercept: bool
    bin_width: float
    xi: float | None
    seed: int
    _fits: dict[str, AggregateModel] = field(default_factory=dict, repr=False)

    @property
    def prior_cov(self) -> Any:
        return self.public.prior_variance if self.stated_prior is None else self.stated_prior

    @property
    def weighing_noise_sd(self) -> float:
        """`noise_sd`, but never 0 if noise was added, since weights compare the two."""
        return self.noise_sd or 1e-3 * float(np.sqrt(self.batches.added_variance.max()))

    def regression(self, method: str) -> AggregateModel:
        """A linear model with the buyer's assumptions, fitted to the batches only once."""
        if method not in self._fits:
            model = AggregateModel(
                method,
                self.xi,
                noise_sd=self.weighing_noise_sd,
                bin_width=self.bin_width,
                prior_cov=self.prior_cov,
                fit_intercept=self.intercept,
                standardize=False if self.public.comparable_scales else "auto",
                draws=DRAWS,
                random_state=self.seed,
            )
            self._fits[method] = self.fitted(model)
        return self._fits[method]

    def fitted(self, model: AggregateModel) -> AggregateModel:
        """The model, fitted with all that is known of the batches."""
        return self.batches.fit(model, self.public.features)

    def as_in_a_real_study(self, family: str, guard: float) -> AggregateModel:
        """What `recover` would fit. It knows the batches and the bidders, but no pilot."""
        model = AggregateModel("blend", self.xi, fit_intercept=self.intercept, family=family)
        model.bin_width = self.bin_width
        model.prior_cov = self.stated_prior
        model.guard = guard
        everyone = self.public.features
        used = self.batches.shows(everyone) if self.intercept else True
        if not self.batches.fit(model, everyone, used).knows_noise_:  # it would ask for --noise-sd
            model.noise_sd = self.weighing_noise_sd
            self.batches.fit(model, everyone, used)
        return model
