"""Trusting a straight line less where the features are unusual."""

import numpy as np

from market_sim.core.numeric import Floats, Mask

GUARD = 0.5
_AS_IF_OF = 5  # people in a batch; were it the real sizes, large groups would all count alike
_MOST_UNUSUAL = 3  # or the few groups of a rare category would count for nothing
_FEW = 3


def guarded(sizes: Floats, means: Floats, guard: float) -> Floats:
    """The groups' sizes, with those whose `means` are far from the others' counting for less.

    A curve departs from its best line most at the edges, and averaging does not remove that error.
    """
    centre, spread = means.mean(axis=0), means.std(axis=0)
    varies = spread > 1e-13 * np.abs(centre)
    if not varies.any():
        return sizes
    standard = (means - centre)[:, varies] / spread[varies]
    left, singular, _ = np.linalg.svd(standard / np.sqrt(len(means)), full_matrices=False)
    # The squared Mahalanobis distance, per feature. The added tenth keeps near-copies of one
    # feature from making every group look unusual.
    unusualness = left**2 @ (singular**2 / (singular**2 + 0.1)) * len(means) / varies.sum()
    trust = 1 / (1 + guard * _AS_IF_OF * unusualness.clip(max=_MOST_UNUSUAL))
    return np.asarray(sizes * trust / np.exp(np.log(trust).mean()))


def shows_in_few_groups(means: Floats) -> Mask:
    """The features that are the same in all but a few groups, or in which one group stands apart.

    Such a feature's spread among the groups can be a thousandth of that among people, so a prior
    that is scaled to it would let a few groups' noise become an enormous effect.
    """
    others = np.abs(means - np.median(means, axis=0)) > 1e-9 * np.ptp(means, axis=0)
    squares = (means - means.mean(axis=0)) ** 2
    shares = squares / np.maximum(squares.sum(axis=0), np.finfo(float).tiny)
    stands_apart = (shares**2).sum(axis=0) > 2 / 3
    return np.asarray(stands_apart | (others.sum(axis=0) <= min(_FEW, len(means) / 5)))
