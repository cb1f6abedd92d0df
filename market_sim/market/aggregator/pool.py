"""The answers that wait to be released, as seen by whoever forms batches from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.market.aggregator.batches import Batches
from market_sim.population import Public
from market_sim.selection.batching import design_batches
from market_sim.value.linear_model import LinearModel


class Assumptions(NamedTuple):
    """The buyer's model, which is public."""

    noise_sd: float
    prior_cov: Any
    intercept: bool


@dataclass(frozen=True, eq=False)
class Pool:
    """Who is waiting, and what is public. It holds none of their answers."""

    users: Indices
    public: Public
    released: Batches
    assumptions: Assumptions

    def designed_batches(self, size: int, added_variance: Callable[[Floats], Floats]) -> Indices:
        """The batches whose means, with those released before, predict everyone's answers best."""
        noise_sd, released = self.assumptions.noise_sd, self.released
        model = LinearModel(self.public.features, *self.assumptions)
        known = np.sqrt(released.effective_sizes(noise_sd))[:, None] * model.rows(released.features)
        return design_batches(
            model.rows(self.public.features[self.users]),
            size,
            known,
            model.targets(),
            lambda sizes: sizes / (1 + sizes * added_variance(sizes) / noise_sd**2),
        )
