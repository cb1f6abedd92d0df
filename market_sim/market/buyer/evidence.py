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
    prior_cov: Any
    intercept: bool
    bin_width: float
    xi: float | None
    seed: int
    _fits: dict[str, AggregateRegressor] = field(default_factory=dict, repr=False)

    def regression(self, method: str) -> AggregateRegressor:
        """An `AggregateRegressor` fitted to the batches. Each method is fitted only once."""
        if method not in self._fits:
            batches = self.batches
            # Weights need some noise in an answer to compare the added noise with.
            noise_sd = self.noise_sd or 1e-3 * float(np.sqrt(batches.added_variance.max()))
            self._fits[method] = AggregateRegressor(
                method,
                self.xi,
                noise_sd=noise_sd,
                bin_width=self.bin_width,
                prior_cov=self.prior_cov,
                fit_intercept=self.intercept,
                standardize=False if self.public.comparable_scales else "auto",
                draws=_DRAWS,
                random_state=self.seed,
            ).fit(batches.features, batches.answers, batches.effective_sizes(noise_sd))
        return self._fits[method]
