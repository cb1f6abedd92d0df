"""Starting the spike-and-slab sampler, with effects that are beyond doubt set aside."""

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.recovery.l1 import column_norms, reweighted_l1
from market_sim.recovery.spike_slab import Posterior, sample_posterior

_BEYOND_DOUBT = 1_000  # standard errors


def sparse_posterior(
    M: Floats, v: Floats, rows: int, noise_sd: float | None, draws: int, seed: int
) -> Posterior:
    """`rows` is the number of independent rows; an unknown `noise_sd` is sampled too.

    A huge effect would stretch the slab, and use up the sampler's digits, until clear small ones
    looked like zero. So it gets a flat prior, and the rest are sampled from what it leaves.
    """
    xi = 0.2 * np.linalg.norm(v) if noise_sd is None else noise_sd * np.sqrt(rows)
    sizes = np.abs(reweighted_l1(M, v, float(xi)).coef) * column_norms(M)
    start = sizes > 0
    if start.sum() > rows:  # only a solver's dust makes more non-zeros than rows
        start[np.argsort(-sizes)[rows // 2 :]] = False
    huge = _huge_effects(M, v, np.flatnonzero(start), rows, noise_sd)
    if not len(huge):
        return sample_posterior(M, v, rows, noise_sd, start, draws, seed)
    others = np.setdiff1d(np.arange(M.shape[1]), huge)
    basis, triangle = np.linalg.qr(M[:, huge])
    left, rest = (_without(basis, part) for part in (M[:, others], v[:, None]))
    chain, noise = np.zeros((draws, M.shape[1])), noise_sd
    if left.any() and rest.any():
        inner = sparse_posterior(left, rest[:, 0], rows - len(huge), noise_sd, draws, seed)
        chain[:, others], noise = inner
    elif noise is None:
        noise = float(np.linalg.norm(rest) / np.sqrt(rows - len(huge)))
    assert noise is not None
    shocks = noise * np.random.default_rng([seed, 1]).standard_normal((draws, len(huge)))
    images = v @ basis - chain[:, others] @ (M[:, others].T @ basis) + shocks
    chain[:, huge] = np.linalg.solve(triangle, images.T).T
    return Posterior(chain, noise)


def _without(basis: Floats, columns: Floats) -> Floats:
    """Columns with the span of `basis` taken out, and zeroed if only rounding is left."""
    left = columns - basis @ (basis.T @ columns)
    return np.where(np.linalg.norm(left, axis=0) > 1e-13 * column_norms(columns), left, 0.0)


def _huge_effects(
    M: Floats, v: Floats, support: Indices, rows: int, noise_sd: float | None
) -> Indices:
    # With too few groups, a support of half their number or more fits anything and proves nothing.
    most = rows - 1 if rows > M.shape[1] else rows // 2
    if not 0 < len(support) <= most:
        return support[:0]
    unit = M[:, support] / column_norms(M[:, support])
    if np.linalg.matrix_rank(unit, tol=1e-9) < len(support):
        return support[:0]
    influence = np.linalg.pinv(unit)
    coef = influence @ v
    if noise_sd is None:
        noise_sd = float(np.linalg.norm(v - unit @ coef) / np.sqrt(rows - len(support)))
    errors = noise_sd * np.linalg.norm(influence, axis=1)
    return support.compress(np.abs(coef) > _BEYOND_DOUBT * errors)
