"""The kinds of release: who is put in a batch with whom, and what is said of each batch."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from market_sim.aggregation import noise
from market_sim.aggregation.batches import Held
from market_sim.aggregation.design import Pool
from market_sim.core.numeric import Floats
from market_sim.core.registry import Choice, Component, Registry
from market_sim.population import Public
from market_sim.recovery.histograms import Scale


class Release(Component):
    """How bought answers reach the buyer. This base class gives each batch's mean.

    To add a release, subclass it and override `assign` or `publish`.

    Parameters
    ----------
    **keys
        A subclass's annotated fields. They become keys of `[aggregation]` in a scenario.
    """

    weighs_members: ClassVar[bool] = True
    """Whether `publish` heeds the members' sampling weights, as `held.means` does."""

    def least_batch(self, rules: "Aggregation") -> int:
        """The aggregator holds back any batch that is smaller than this."""
        return rules.min_group_size

    def bin_width(self, rules: "Aggregation") -> float:
        """The width of the bins to whose midpoints answers are rounded; 0 if they are not."""
        return 0.0

    def assign(self, pool: Pool, rules: "Aggregation") -> ArrayLike:
        """A batch label for each of `pool.users`."""
        if rules.batches == "designed":
            return pool.designed_batches(rules.batch_size, rules.added_variance)
        return pool.public.groups[pool.users]

    def publish(
        self, held: Held, rules: "Aggregation", rng: np.random.Generator
    ) -> tuple[ArrayLike, ArrayLike]:
        """For batches 0, 1, 2 and so on: each one's mean, and the variance of any noise added."""
        return rules.protected_means(held, partial(noise.seeded, rng))


class _FunctionRelease(Release):
    """Wraps a function from one batch's answers to the number that stands for their mean."""

    weighs_members = False

    def publish(
        self, held: Held, rules: "Aggregation", rng: np.random.Generator
    ) -> tuple[ArrayLike, ArrayLike]:
        in_order = held.answers[np.argsort(held.batch_of, kind="stable")]
        batches = np.split(in_order, np.bincount(held.batch_of).cumsum()[:-1])
        return [type(self).origin(batch) for batch in batches], 0.0


RELEASES: Registry[Release] = Registry("release", "market_sim.releases", _FunctionRelease)
"""The known releases. Decorate a class with its `register` to use that class's `kind` by name."""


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

    def assign(self, pool: Pool, rules: "Aggregation") -> ArrayLike:
        return pool.users


@RELEASES.register
class Histogram(Release):
    """A histogram of each batch, in which a bin counts as the middle of its possible answers."""

    kind = "histogram"

    def bin_width(self, rules: "Aggregation") -> float:
        return rules.bin_width

    def publish(
        self, held: Held, rules: "Aggregation", rng: np.random.Generator
    ) -> tuple[ArrayLike, ArrayLike]:
        binned = replace(held, answers=held.scale.midpoints(held.answers, rules.bin_width))
        return super().publish(binned, rules, rng)


class Aggregation(Choice):
    """What the experimenter gets to see of the answers it has paid for."""

    registry = RELEASES
    chosen_by = "release"

    release: Any = Field("means", description="One of the releases below, or your own.")
    min_group_size: int = Field(
        1, ge=1, description="Answers wait until a batch has this many. Not for rows."
    )
    bin_width: float = Field(1.0, gt=0, description="For histograms, in the answers' units.")

    batches: Literal["groups", "designed"] = Field(
        "groups", description="Batch by public group, or choose who is averaged with whom."
    )
    weighted: bool = Field(
        True, description="If the mechanism samples, weight answers by one over their chance."
    )
    epsilon: float | None = Field(
        None, gt=0, description="Make each answer ε-differentially private. It needs `clip`."
    )
    clip: tuple[float, float] | None = Field(
        None, description="`[low, high]`: answers outside this range are moved to its ends."
    )
    whole_noise: bool = Field(
        False,
        description="For yes/no answers: noise in whole numbers, as in a real study.",
    )

    @model_validator(mode="after")
    def _check_privacy(self) -> Self:
        if self.clip and self.clip[0] >= self.clip[1]:
            raise ValueError("clip is [low, high]; give the lower end first")
        if self.epsilon and not self.clip:
            raise ValueError("epsilon needs the range of the answers; add clip = [low, high]")
        if self.epsilon and type(self.part) not in (Means, Individual):
            raise ValueError(
                'the noise for epsilon protects means only; use the release "means" or "individual"'
            )
        return self

    def scale(self, public: Public) -> Scale:
        """The answers that can be released: the question's own, and the ends of `clip`."""
        scale = public.answer_scale if public.family == "gaussian" else Scale(step=1.0)
        return scale.including(self.clip) if self.clip else scale

    def blur(self, public: Public) -> float:
        """The width Δ for which binning adds a variance of Δ²/12 to each answer."""
        width = float(self.part.bin_width(self))
        return self.scale(public).blur(width) if isinstance(self.part, Histogram) else width

    @property
    def laplace(self) -> noise.Laplace | None:
        """The noise on each batch's total, which one answer moves by at most the range."""
        if not (self.epsilon and self.clip):
            return None
        return noise.Laplace((self.clip[1] - self.clip[0]) / self.epsilon, self.whole_noise)

    def added_variance(self, size: Any) -> Any:
        return (self.laplace.variance if self.laplace else 0.0) / size**2

    def protected_means(self, held: Held, add: noise.Source) -> tuple[Floats, Floats]:
        """Each batch's mean with any noise from that source, and the variance of that noise."""
        means = held.means(held.answers)
        sizes = 1 / held.largest_shares()
        if self.laplace:
            means = add(means * sizes, self.laplace) / sizes
        return means, self.added_variance(sizes)

    @property
    def added_per_answer(self) -> float:
        """The noise on each answer that would blur a batch of the least size as privacy does."""
        return float(self.batch_size * self.added_variance(self.batch_size))

    @property
    def batch_size(self) -> int:
        return int(self.part.least_batch(self))
