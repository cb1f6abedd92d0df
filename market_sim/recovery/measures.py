"""How close an estimate is, and what stands in for the truth on real data."""

import warnings
from typing import NamedTuple

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices


def relative_error(estimate: Floats, truth: Floats) -> float:
    """‖β̂ − β‖/‖β‖, or nan when β is zero."""
    size = np.linalg.norm(truth)
    return float(np.linalg.norm(estimate - truth) / size) if size else np.nan


def support_errors(estimate: Floats, truth: Floats) -> int:
    """Coefficients whose sign (−, 0 or +) is wrong."""
    return int((np.sign(estimate) != np.sign(truth)).sum())


class Reference(NamedTuple):
    coef: Floats
    noise_sd: float


def reference_lasso(X: Floats, y: Floats) -> Reference:
    """Five-fold cross-validated lasso on all rows, with columns penalised in standard units."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import KFold

    spread = X.std(axis=0)
    spread[spread == 0] = 1
    standard = (X - X.mean(axis=0)) / spread
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lasso = LassoCV(cv=KFold(5, shuffle=True, random_state=0), max_iter=5_000).fit(standard, y)
    coef = np.where(np.abs(lasso.coef_) > 1e-10 * y.std(), lasso.coef_, 0.0)
    return Reference(coef / spread, float((y - lasso.predict(standard)).std()))


def cluster(X: Floats, groups: int, rng: np.random.Generator) -> Indices:
    """k-means groups."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if groups > len(X):
        raise InputError(f"{groups} groups cannot be made from {len(X)} users; lower groups")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        k_means = KMeans(groups, n_init=1, random_state=int(rng.integers(2**31)))
        return np.asarray(k_means.fit_predict(X), dtype=np.intp)
