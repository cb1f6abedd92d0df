"""Trusting a straight line less where the features are unusual."""

import numpy as np

from market_sim.core.numeric import Floats

GUARD = 0.5


def guarded(sizes: Floats, means: Floats, everyone: Floats, guard: float = GUARD) -> Floats:
    """The batches' sizes, with those far from the mean of `everyone` counting for less.

    A curve departs from its best line most at the edges, and averaging does not remove that error.
    """
    centre, spread = everyone.mean(axis=0), everyone.std(axis=0)
    spread[spread <= 1e-13 * np.abs(centre)] = np.inf
    standard, means = (everyone - centre) / spread, (means - centre) / spread
    # The added tenth keeps near-copies of one feature from making everyone look unusual.
    correlation = standard.T @ standard / len(standard) + 0.1 * np.eye(len(centre))
    unusualness = (means * np.linalg.solve(correlation, means.T).T).mean(axis=1)
    trust = 1 / (1 + guard * sizes * unusualness)
    return np.asarray(sizes * trust / np.exp(np.log(trust).mean()))
