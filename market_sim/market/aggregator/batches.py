"""Released answers, as the buyer sees them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.value.groups import group_means


@dataclass(frozen=True, eq=False)
class Batches:
    """Everything released so far. The first four arrays have a row per batch."""

    features: Floats
    """The mean of the members' features."""
    answers: Floats
    sizes: Floats
    added_variance: Floats
    """The variance of any noise that the release put on top of the members' own."""
    members: Indices
    """Every user whose answer has been released."""
    batch_of: Indices
    """For each of `members`, the row of their batch."""

    @classmethod
    def none(cls, features: int) -> Self:
        nobody = np.empty(0, dtype=np.intp)
        return cls(np.empty((0, features)), np.empty(0), np.empty(0), np.empty(0), nobody, nobody)

    def followed_by(self, later: Self) -> Self:
        return type(self)(
            np.concatenate([self.features, later.features]),
            np.concatenate([self.answers, later.answers]),
            np.concatenate([self.sizes, later.sizes]),
            np.concatenate([self.added_variance, later.added_variance]),
            np.concatenate([self.members, later.members]),
            np.concatenate([self.batch_of, later.batch_of + len(self.sizes)]),
        )

    def with_features(self, everyone: Floats) -> Self:
        """The same batches, had the users' features been these."""
        return replace(self, features=group_means(everyone[self.members], self.batch_of)[0])

    def variances(self, noise_sd: float) -> Floats:
        """Each batch's noise variance, if one person's answer has this much noise."""
        return noise_sd**2 / self.sizes + self.added_variance

    def effective_sizes(self, noise_sd: float) -> Floats:
        """How many answers, averaged with no added noise, would be as precise as each batch."""
        if not self.added_variance.any():
            return self.sizes
        return noise_sd**2 / self.variances(noise_sd)

    def rows(self, noise_sd: float = 1.0) -> Floats:
        """A mean of n answers teaches as much as one answer at √n times its features."""
        return np.sqrt(self.effective_sizes(noise_sd))[:, None] * self.features
