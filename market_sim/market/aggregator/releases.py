"""The kinds of release: who is put in a batch with whom, and what is said of each batch."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from market_sim.core.choice import Choice
from market_sim.core.numeric import Floats, Indices
from market_sim.core.registry import Component, Registry
from market_sim.population import Public
from market_sim.recovery.histograms import bin_midpoints


class Release(Component):
    """How bought answers reach the buyer. As it stands, it gives the mean of each public group."""

    def least_batch(self, rules: "Aggregation") -> int:
        """The aggregator holds back any batch that is smaller than this."""
        return rules.min_group_size

    def bin_width(self, rules: "Aggregation") -> float:
        """The width of the bins to whose midpoints answers are rounded; 0 if they are not."""
        return 0.0

    def assign(self, users: Indices, public: Public, rules: "Aggregation") -> ArrayLike:
        """A batch label for each of the waiting `users`. No answer may decide it."""
        return public.groups[users]

    def publish(
        self, answers: Floats, batch_of: Indices, rules: "Aggregation", rng: np.random.Generator
    ) -> tuple[ArrayLike, ArrayLike]:
        """For batches 0, 1, 2 and so on: each one's mean, and the variance of any noise added."""
        return np.bincount(batch_of, answers) / np.bincount(batch_of), 0.0


class _FunctionRelease(Release):
    """Wraps a function from one batch's answers to the number that stands for their mean."""

    def publish(
        self, answers: Floats, batch_of: Indices, rules: "Aggregation", rng: np.random.Generator
    ) -> tuple[ArrayLike, ArrayLike]:
        in_order = answers[np.argsort(batch_of, kind="stable")]
        batches = np.split(in_order, np.bincount(batch_of).cumsum()[:-1])
        return [type(self).origin(batch) for batch in batches], 0.0


RELEASES: Registry[Release] = Registry("release", "market_sim.releases", Release, _FunctionRelease)


@RELEASES.register
class Means(Release):
    """The mean answer of each batch."""

    kind = "means"


@RELEASES.register
class Individual(Release):
    """Every answer on its own, at once."""

    kind = "individual"

    def least_batch(self, rules: "Aggregation") -> int:
        return 1

    def assign(self, users: Indices, public: Public, rules: "Aggregation") -> ArrayLike:
        return users


@RELEASES.register
class Histogram(Release):
    """A histogram of each batch, from whose midpoints the buyer takes the mean."""

    kind = "histogram"

    def bin_width(self, rules: "Aggregation") -> float:
        return rules.bin_width

    def publish(
        self, answers: Floats, batch_of: Indices, rules: "Aggregation", rng: np.random.Generator
    ) -> tuple[ArrayLike, ArrayLike]:
        return super().publish(bin_midpoints(answers, rules.bin_width), batch_of, rules, rng)


class Aggregation(Choice):
    """What the experimenter gets to see of the answers it has paid for."""

    registry = RELEASES
    chosen_by = "release"

    release: Any = Field("means", description="One of the releases below, or your own.")
    min_group_size: int = Field(
        1, ge=1, description="A group's answers wait until this many are pending. Not for rows."
    )
    bin_width: float = Field(1.0, gt=0, description="For histograms, in the answers' units.")

    @property
    def batch_size(self) -> int:
        return int(self.part.least_batch(self))
