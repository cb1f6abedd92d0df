"""How much of each person's answer the releases explain, under the buyer's Gaussian model.

After Acemoglu, Makhdoumi, Malekian and Ozdaglar. Everything is worked out in the space of the
features, in units where the prior and one answer's noise are both standard.
"""

import numpy as np

from market_sim.core.numeric import Floats, covariance_root
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.value.gaussian_basket import factorise

_AT_A_TIME = 8_192  # people, so that no copy of all the features is made


def exposures(knowledge: Knowledge) -> Floats:
    """For everyone, 1 − Var(their answer | the releases) ÷ Var(their answer)."""
    features, released = knowledge.public.features, knowledge.released
    if not len(released.sizes):
        return np.zeros(len(features))
    root = covariance_root(knowledge.prior_cov, features.shape[1]) / knowledge.noise_sd
    root = np.diag(root) if root.ndim == 1 else root
    variances = released.variances(knowledge.binned_sd) / knowledge.noise_sd**2
    whitening = root @ factorise(released.features @ root / np.sqrt(variances)[:, None])[0].T
    # A member has a `share` in their batch's mean. `pull` is the slope of their own noise on it.
    share, pull, batch = *np.zeros((2, len(features))), np.zeros(len(features), dtype=np.intp)
    totals = np.bincount(released.batch_of, released.weights)
    share[released.members] = released.weights / totals[released.batch_of]
    pull[released.members] = share[released.members] / variances[released.batch_of]
    batch[released.members] = released.batch_of
    before, after = np.ones(len(features)), 1 - pull * share
    for start in range(0, len(features), _AT_A_TIME):
        some = slice(start, start + _AT_A_TIME)
        unexplained = features[some] - pull[some, None] * released.features[batch[some]]
        before[some] += _squares(features[some] @ root)
        after[some] += _squares(unexplained @ whitening)
    return np.asarray((1 - after / before).clip(0, 1))


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def revealed_by_a_batch(knowledge: Knowledge) -> float:
    """The share of a person's own noise that a batch of the least size gives away."""
    size, rules = knowledge.aggregation.batch_size, knowledge.aggregation
    variance = knowledge.binned_sd**2 / size + rules.added_variance(size)
    return float((knowledge.noise_sd / size) ** 2 / variance)
