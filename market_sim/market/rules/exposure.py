"""How much of each person's answer the releases explain, under the buyer's Gaussian model.

After Acemoglu, Makhdoumi, Malekian and Ozdaglar. Everything is worked out in the space of the
features, in units where the prior and one answer's noise are both standard.
"""

import numpy as np

from market_sim.core.numeric import Floats, covariance_root
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.value.gaussian_basket import factorise

_CHUNK_SIZE = 8_192  # people, so that no copy of all the features is made


def exposures(knowledge: Knowledge) -> Floats:
    """For everyone, 1 − Var(their answer | the releases) ÷ Var(their answer)."""
    features = knowledge.public.features
    released = knowledge.released
    if not len(released.sizes):
        return np.zeros(len(features))
    root = covariance_root(knowledge.prior_cov, features.shape[1]) / knowledge.noise_sd
    root = np.diag(root) if root.ndim == 1 else root
    variances = released.variances(knowledge.binned_sd) / knowledge.noise_sd**2
    whitening = root @ factorise(released.features @ root / np.sqrt(variances)[:, None])[0].T
    # A member has a `share` in their batch's mean. `slope` regresses their own noise on it.
    share, slope = np.zeros((2, len(features)))
    batch = np.zeros(len(features), dtype=np.intp)
    totals = np.bincount(released.batch_of, released.weights)
    share[released.members] = released.weights / totals[released.batch_of]
    slope[released.members] = share[released.members] / variances[released.batch_of]
    batch[released.members] = released.batch_of
    before = np.ones(len(features))
    after = 1 - slope * share
    for start in range(0, len(features), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        unexplained = features[chunk] - slope[chunk, None] * released.features[batch[chunk]]
        before[chunk] += _squared_norms(features[chunk] @ root)
        after[chunk] += _squared_norms(unexplained @ whitening)
    return np.asarray((1 - after / before).clip(0, 1))


def _squared_norms(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def revealed_by_a_batch(knowledge: Knowledge) -> float:
    """The share of a person's own noise that a batch of the least size gives away."""
    size = knowledge.aggregation.batch_size
    variance = knowledge.binned_sd**2 / size + knowledge.aggregation.added_variance(size)
    return float((knowledge.noise_sd / size) ** 2 / variance)
