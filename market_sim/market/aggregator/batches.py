"""Released answers, as the buyer sees them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.recovery.histograms import Scale


def _weighted_means(rows: Floats, batch_of: Indices, weights: Floats) -> Floats:
    totals = np.bincount(batch_of, weights)
    sums = np.zeros((len(totals), *rows.shape[1:]))
    np.add.at(sums, batch_of, (weights * rows.T).T)
    return np.asarray((sums.T / totals).T)


@dataclass(frozen=True, eq=False)
class Held:
    """The answers that are about to be released, in batches numbered from 0."""

    answers: Floats
    batch_of: Indices
    weights: Floats
    """Sampling weights: all 1 unless the mechanism samples."""
    scale: Scale = field(default_factory=Scale)
    """The answers that the question allows, which is public."""

    def means(self, of_members: Floats) -> Floats:
        """Each batch's weighted mean of a number, or of a row, that every member has."""
        return _weighted_means(of_members, self.batch_of, self.weights)

    def largest_shares(self) -> Floats:
        """For each batch, the most that one member counts in its mean."""
        heaviest = np.zeros(self.batch_of.max() + 1)
        np.maximum.at(heaviest, self.batch_of, self.weights)
        return heaviest / np.bincount(self.batch_of, self.weights)

    def evenly_weighted(self) -> Floats:
        return _weighted_means(self.weights, self.batch_of, np.ones(len(self.weights)))[
            self.batch_of
        ]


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
    weights: Floats
    """For each of `members`, the sampling weight with which they entered its means."""

    @classmethod
    def none(cls, features: int) -> Self:
        nobody = np.empty(0, dtype=np.intp)
        none = np.empty(0)
        return cls(np.empty((0, features)), none, none, none, nobody, nobody, none)

    def followed_by(self, later: Self) -> Self:
        if not len(self.sizes):
            return later
        return type(self)(
            np.concatenate([self.features, later.features]),
            np.concatenate([self.answers, later.answers]),
            np.concatenate([self.sizes, later.sizes]),
            np.concatenate([self.added_variance, later.added_variance]),
            np.concatenate([self.members, later.members]),
            np.concatenate([self.batch_of, later.batch_of + len(self.sizes)]),
            np.concatenate([self.weights, later.weights]),
        )

    def with_features(self, everyone: Floats) -> Self:
        """The same batches, had the users' features been these."""
        return replace(
            self, features=_weighted_means(everyone[self.members], self.batch_of, self.weights)
        )

    def only(self, kept: Mask) -> Self:
        """The batches with only these of their `members`. Their answers stay as released."""
        rows, batch_of = np.unique(self.batch_of[kept], return_inverse=True)
        sizes = np.bincount(batch_of).astype(float)
        of_batches = self.features[rows], self.answers[rows], sizes, self.added_variance[rows]
        return type(self)(*of_batches, self.members[kept], batch_of, self.weights[kept])

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def plain_sizes(self) -> Floats:
        """How many equally weighted answers would be as precise as each batch's members."""
        if not self.is_weighted:
            return self.sizes
        totals, squares = (np.bincount(self.batch_of, self.weights**power) for power in (1, 2))
        return np.asarray(totals**2 / squares)

    def sampling_weights(self) -> Floats | None:
        """For each batch, how many people each of its `plain_sizes` answers stands for."""
        return (
            np.bincount(self.batch_of, self.weights) / self.plain_sizes()
            if self.is_weighted
            else None
        )

    def variances(self, noise_sd: float) -> Floats:
        """Each batch's noise variance, if one person's answer has this much noise."""
        return noise_sd**2 / self.plain_sizes() + self.added_variance

    def effective_sizes(self, noise_sd: float) -> Floats:
        """How many answers, averaged with no added noise, would be as precise as each batch."""
        if not self.added_variance.any():
            return self.plain_sizes()
        return noise_sd**2 / self.variances(noise_sd)

    def rows(self, noise_sd: float = 1.0) -> Floats:
        """A mean of n answers teaches as much as one answer at √n times its features."""
        return np.sqrt(self.effective_sizes(noise_sd))[:, None] * self.features
