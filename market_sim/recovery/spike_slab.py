"""The posterior of a sparse β, by Gibbs sampling.

Each coefficient is zero or drawn from N(0, τ²). The share of non-zeros has a Beta(1, d/10) prior
and τ² a weak inverse-χ² prior, so both are learned. Rows must have equal noise.
"""

from typing import NamedTuple

import numpy as np

from market_sim.core.compiled import compiled
from market_sim.core.numeric import Floats, Mask

_LEAST_NOISE = 1e-5  # relative to the answers; below it the Gram matrix has too few digits


class Posterior(NamedTuple):
    draws: Floats
    """One row of coefficients per draw."""
    noise_sd: float


def sample_posterior(
    M: Floats, v: Floats, rows: int, noise_sd: float | None, start: Mask, draws: int, seed: int
) -> Posterior:
    """`rows` is the number of independent rows; an unknown `noise_sd` is sampled too."""
    v_size, m_size = np.sqrt(v @ v / len(v)), np.sqrt((M**2).mean())
    if not v_size or not m_size:
        return Posterior(np.zeros((draws, M.shape[1])), float(noise_sd or v_size))
    M, v = M / m_size, v / v_size
    variance = -1.0 if noise_sd is None else max(float(noise_sd / v_size), _LEAST_NOISE) ** 2
    rng = np.random.default_rng(seed)
    chain, variances = _gibbs(
        M.T @ M, v @ M, float(v @ v), rows, variance, start.copy(), draws, rng
    )
    return Posterior(chain * v_size / m_size, float(np.sqrt(np.median(variances)) * v_size))


@compiled
def _invert(gram: Floats, moments: Floats, included: Mask, ridge: float) -> tuple[Floats, Floats]:
    """L⁻¹, where L·Lᵀ is the included coefficients' precision per unit of noise, and their mean."""
    members = np.flatnonzero(included)
    size = len(members)
    lower, root, mean = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    for a in range(size):
        for b in range(a + 1):
            entry = gram[members[a], members[b]] + (ridge if a == b else 0.0)
            for c in range(b):
                entry -= lower[a, c] * lower[b, c]
            lower[a, b] = np.sqrt(max(entry, ridge)) if a == b else entry / lower[b, b]
        root[a, a], projected = 1 / lower[a, a], 0.0
        for c in range(a):
            for b in range(c + 1):
                root[a, b] -= lower[a, c] * root[c, b] / lower[a, a]
        for b in range(a + 1):
            projected += root[a, b] * moments[members[b]]
        for b in range(a + 1):
            mean[b] += root[a, b] * projected
    return root, mean


@compiled
def _sweep(
    gram: Floats,
    moments: Floats,
    included: Mask,
    variance: float,
    slab: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Redraw whether each coefficient is zero, with the others' sizes integrated out."""
    count, gram_scale = len(moments), 0.0
    for j in range(count):
        gram_scale += gram[j, j] / count
    ridge = max(variance / slab, _LEAST_NOISE**2 * gram_scale)
    members = np.flatnonzero(included)
    root, mean = _invert(gram, moments, included, ridge)
    place = 0  # members before j
    for j in range(count):
        if included[j]:
            spread = 0.0
            for a in range(place, len(members)):
                spread += root[a, place] ** 2
            precision, evidence = 1 / spread, mean[place] / spread
        else:
            precision, evidence = gram[j, j] + ridge, moments[j]
            for a in range(len(members)):
                evidence -= gram[j, members[a]] * mean[a]
                overlap = 0.0
                for b in range(a + 1):
                    overlap += root[a, b] * gram[j, members[b]]
                precision -= overlap**2
        precision = max(precision, ridge)
        others = len(members) - int(included[j])
        odds = (others + 1) / (count - others - 1 + max(1.0, count / 10))
        odds *= np.sqrt(ridge / precision) * np.exp(evidence**2 / (2 * variance * precision))
        if (rng.random() > 1 / (1 + odds)) != included[j]:
            included[j] = not included[j]
            members = np.flatnonzero(included)
            root, mean = _invert(gram, moments, included, ridge)
        place += int(included[j])
    return root, mean


@compiled
def _gibbs(
    gram: Floats,
    moments: Floats,
    energy: float,
    rows: int,
    known_variance: float,
    included: Mask,
    draws: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    chain, variances = np.zeros((draws, len(moments))), np.zeros(draws)
    variance, slab = known_variance if known_variance > 0 else 0.1, 0.2
    for draw in range(-(draws // 4), draws):  # the first fifth is burn-in
        root, beta = _sweep(gram, moments, included, variance, slab, rng)
        members = np.flatnonzero(included)
        misfit, squares = energy, 0.0
        for a in range(len(members)):
            shock = np.sqrt(variance) * rng.standard_normal()
            for b in range(a + 1):
                beta[b] += shock * root[a, b]
        for a in range(len(members)):
            squares += beta[a] ** 2
            misfit -= 2 * beta[a] * moments[members[a]]
            for b in range(len(members)):
                misfit += beta[a] * gram[members[a], members[b]] * beta[b]
            if draw >= 0:
                chain[draw, members[a]] = beta[a]
        slab = (2 * 0.2 + squares) / rng.chisquare(2 + len(members))
        if known_variance < 0:
            variance = max(misfit / rng.chisquare(rows), _LEAST_NOISE**2)
        if draw >= 0:
            variances[draw] = variance
    return chain, variances
