"""What answers teach a buyer who will only see group means."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices, Mask, amounts, finite_array
from market_sim.core.statistics import group_means, sizes_after_noise
from market_sim.value.base import ValueFunction
from market_sim.value.basket import Basket
from market_sim.value.gaussian import InformationGain, is_gaussian


def means_by_label(X: ArrayLike, groups: ArrayLike) -> tuple[Floats, Indices]:
    """Each group's mean row, and each user's group renumbered from 0."""
    features = finite_array("X", X, 2)
    if np.shape(groups) != (len(features),):
        raise InputError(f"groups needs one label for each of the {len(features)} users")
    codes = np.unique(np.asarray(groups), return_inverse=True)[1]
    return group_means(features, codes), codes


class GroupInformation(InformationGain):
    """Information gain with each user's features replaced by their group's public mean.

    Parameters
    ----------
    X
        The features, with a row for each user.
    groups
        Each user's group label.
    noise_sd
        The standard deviation of the noise in one answer.
    prior_cov
        The prior of β: one variance, a variance for each feature, or a covariance matrix.
    """

    def __init__(
        self, X: ArrayLike, groups: ArrayLike, noise_sd: float = 1.0, prior_cov: ArrayLike = 1.0
    ) -> None:
        means, codes = means_by_label(X, groups)
        super().__init__(means[codes], noise_sd, prior_cov)


class BatchInformation(ValueFunction):
    """Group information that counts a group only once it has enough answers to be released.

    Members complement each other, so it is not submodular, and some mechanisms refuse it.

    Parameters
    ----------
    information
        It gives the members of a group the same row. With privacy, it must be that of an answer in
        a batch of the least size.
    groups
        Each user's group number.
    min_group_size
        The least batch.
    pending
        How many answers of each group are already waiting.
    privacy
        c/σ², if a batch of n gets noise of variance c/n².
    """

    submodular = False
    needs_company = True

    def __init__(
        self,
        information: InformationGain,
        groups: ArrayLike,
        min_group_size: int,
        pending: ArrayLike | None = None,
        privacy: float = 0.0,
    ) -> None:
        if not is_gaussian(information):
            raise InputError("information must be a Gaussian value, such as GroupInformation")
        super().__init__(len(information))
        self.rows, self.groups = means_by_label(information.z, groups)
        if len(self.rows) < self.rows.shape[1]:  # the same inner products in fewer columns
            self.rows = np.linalg.qr(self.rows.T).R.T
        self.min_group_size = min_group_size
        self._privacy = float(amounts("privacy", privacy, 0))
        self.pending = np.zeros(len(self.rows))
        if pending is not None:
            self.pending = amounts("pending", pending)[np.unique(np.asarray(groups))]

    @property
    def useful(self) -> Mask:
        reachable = self.released(np.arange(len(self))) > 0
        useful: Mask = (reachable & self.rows.any(axis=1))[self.groups]
        return useful

    def released(self, users: Indices) -> Floats:
        """The size of each group's batch if these users were bought."""
        counts = self.pending + np.bincount(self.groups[users], minlength=len(self.rows))
        return np.where(counts >= self.min_group_size, counts, 0.0)

    def _weights(self, sizes: Floats) -> Floats:
        """How many times a batch counts its row. Larger batches get less noise per answer."""
        least = 1 + self._privacy / self.min_group_size
        return least * sizes_after_noise(sizes, self._privacy / np.maximum(sizes, 1) ** 2, 1.0)

    def _of_batches(self, sizes: Floats) -> InformationGain:
        return InformationGain(np.sqrt(self._weights(sizes))[:, None] * self.rows)

    def evaluate(self, users: Indices) -> float:
        return self._of_batches(self.released(users))(range(len(self.rows)))

    def basket(self, users: Iterable[int] = ()) -> Basket:
        return _BatchBasket(self, users)


class _BatchBasket(Basket):
    """Values a set by its batches, with one row for each."""

    _function: BatchInformation

    def _refresh(self) -> None:
        self._sizes = self._function.released(self._member_array())
        self._batches = self._function._of_batches(self._sizes).basket(np.arange(len(self._sizes)))
        self.value = self._batches.value

    def losses(self, users: Indices) -> Floats:
        whole = self._batches.losses(np.arange(len(self._sizes)))
        # An answer carries its share of its batch's leverage, unless the batch falls with it.
        sizes = np.maximum(self._sizes, 2)
        weights = self._function._weights
        one = -0.5 * np.log1p(np.expm1(-2 * whole) * (1 - weights(sizes - 1) / weights(sizes)))
        by_group = np.where(self._sizes > self._function.min_group_size, one, whole)
        return by_group[self._function.groups[users]]
