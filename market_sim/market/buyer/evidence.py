"""All that an estimator is given."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from market_sim.market.aggregator import Batches
from market_sim.population import Public
from market_sim.recovery import AggregateRegressor

_DRAWS = 400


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
    _fits: dict[str, AggregateRegressor] = field(default_factory=dict, repr=False)

    @property
    def prior_cov(self) -> Any:
        return self.public.prior_variance if self.stated_prior is None else self.stated_prior

    def regression(self, method: str) -> AggregateRegressor:
        """A linear `AggregateRegressor` fitted to the batches. Each method is fitted only once."""
        if method not in self._fits:
            batches = self.batches
            # Weights need some noise in an answer to compare the added noise with.
            noise_sd = self.noise_sd or 1e-3 * float(np.sqrt(batches.added_variance.max()))
            model = AggregateRegressor(
                method,
                self.xi,
                noise_sd=noise_sd,
                bin_width=self.bin_width,
                prior_cov=self.prior_cov,
                fit_intercept=self.intercept,
                standardize=False if self.public.comparable_scales else "auto",
                draws=_DRAWS,
                random_state=self.seed,
            )
            self._fits[method] = self.fitted(model)
        return self._fits[method]

    def fitted(self, model: AggregateRegressor) -> AggregateRegressor:
        """The model, fitted with all that is known of the batches."""
        batches, members = self.batches, None
        if model.family != "gaussian":
            in_order = batches.members[np.argsort(batches.batch_of, kind="stable")]
            members = np.split(
                self.public.features[in_order], np.bincount(batches.batch_of).cumsum()[:-1]
            )
        return model.fit(
            batches.features,
            batches.answers,
            batches.sizes,
            members=members,
            added_variance=batches.added_variance,
        )
