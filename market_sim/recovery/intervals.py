"""Intervals for a linear fit, with a warning wherever they cannot be trusted.

Where the data determine a coefficient, its interval is that of least squares, which holds whatever
the true coefficients are. Elsewhere only a prior can give one. The intercept comes last throughout.
"""

import numpy as np

from market_sim.core.numeric import Floats, Mask
from market_sim.recovery.least_squares import LeastSquares, multipliers
from market_sim.recovery.linear import LinearFit, warn

BETWEEN_GROUPS = (
    "the groups vary far more than their sizes explain, so they differ in ways that the features "
    "miss. Effects between groups can then differ from those between people, even in sign"
)


def intervals(fit: LinearFit, level: float, robust: bool | str) -> Floats:
    """Lower ends, then upper ends."""
    method, exact = fit.choices.method, fit.least_squares
    is_weighted = fit.problem is not fit.unweighted
    check = LeastSquares(fit.unweighted) if is_weighted else exact
    # Noise that the user stated is believed, unless the residuals contradict it.
    is_refuted = fit.noise_is == "given" and check.contradicts(fit.total_noise)
    if is_refuted or check.groups_differ():
        warn(BETWEEN_GROUPS)
    elif fit.is_overdispersed:
        warn(
            "the means scatter more than this family allows, so the intervals are widened to match"
        )
    is_known = fit.noise_is == "given" or (fit.noise_is == "implied" and not exact.spare)
    noise = fit.total_noise if is_known and not is_refuted else None
    if robust == "auto" and not is_weighted:
        ends = exact.safest_intervals(level, noise)
    else:
        ends = exact.intervals(level, noise, bool(robust) or is_weighted)
    is_robust = robust is True or is_weighted
    if method == "ridge" and fit.choices.prior_cov is not None and not is_robust:
        ends[:] = np.nan  # the user's own prior is respected
    lacking = np.isnan(ends[0])
    if method != "wls" and fit.noise_is != "unknown" and lacking.any():
        credible = _gaussian(fit, level) if method == "ridge" else _sparse(fit, level)
        ends[:, lacking] = credible[:, lacking]
        _warn_of_doubt(fit, ~exact.identified[:-1] & exact.varies)
    # An interval that left out its own estimate would confuse.
    if method in ("bayes", "ridge", "blend"):
        estimate = np.append(fit.coef, fit.intercept)
        ends = np.array([np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)])
    return ends


def _gaussian(fit: LinearFit, level: float) -> Floats:
    spare = fit.unweighted.spare if fit.noise_is == "estimated" else None
    spread = np.outer(multipliers(level, spare), fit.gaussian_posterior[1])
    return np.asarray(np.append(fit.coef, fit.intercept) + spread)


def _sparse(fit: LinearFit, level: float) -> Floats:
    counts = fit.problem.counts
    centre, mean = fit.problem.centre(counts)
    shocks = np.random.default_rng(fit.choices.random_state).standard_normal(len(fit.draws))
    shocks *= fit.problem.has_intercept * fit.total_noise / np.sqrt(counts.sum())
    draws = np.column_stack([fit.draws, mean - fit.draws @ centre + shocks])
    return np.asarray(np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0))


def _warn_of_doubt(fit: LinearFit, undetermined: Mask) -> None:
    if not undetermined.any():
        return
    rows, features = fit.problem.rows, int(fit.least_squares.varies.sum())
    if rows >= features:
        warn(
            f"the features at positions {np.flatnonzero(undetermined).tolist()} are combinations "
            "of each other, so their intervals rest on the prior and cannot be trusted; drop one"
        )
    elif fit.choices.method == "ridge":
        warn(
            "with fewer groups than features, ridge's intervals rest on its prior and cannot be "
            "trusted: they miss most large coefficients of a sparse model; use the method 'bayes'"
        )
    else:
        # ℓ1 needs about 2s·log(d/s) rows to find s non-zeros among d.
        nonzeros = max(1.0, float((fit.draws != 0).sum(axis=1).mean()))
        if fit.total_noise and rows < 2 * nonzeros * max(1.0, np.log(features / nonzeros)):
            warn(
                "there are too few groups for the number of effects that seem to be present, so "
                "these intervals cannot be trusted; use more groups or fewer features"
            )
