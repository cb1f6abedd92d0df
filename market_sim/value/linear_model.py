"""A linear model in coordinates where its prior and its noise are both standard."""

from typing import Any, NamedTuple

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, amounts, covariance_root
from market_sim.core.statistics import whitening

_FLAT = 30.0  # an intercept's prior standard deviation, in units of the noise


class Explained(NamedTuple):
    """Zellner's g-prior: the features together explain this variance, equally in all directions.

    It is scaled by their covariance, so no unit, origin or coding changes what anyone is worth.
    """

    variance: float


class LinearModel:
    """y = xᵀβ + noise with β ~ N(0, Σ), and perhaps an intercept of which little is known."""

    def __init__(self, X: Floats, noise_sd: float, prior_cov: Any, intercept: bool) -> None:
        if amounts("noise_sd", noise_sd, 0) == 0:
            raise InputError("noise_sd must be above zero")
        self._X = X
        self._noise_sd = noise_sd
        self._intercept = intercept
        if isinstance(prior_cov, Explained):
            self._root = np.sqrt(prior_cov.variance) * whitening(X)
        else:
            self._root = covariance_root(prior_cov, X.shape[1])
        self._centre = X.mean(axis=0) if intercept and len(X) else np.zeros(X.shape[1])

    def rows(self, X: Floats) -> Floats:
        """The rows z for which an answer adds z·zᵀ to the precision."""
        centred = X - self._centre
        root = self._root / self._noise_sd
        # Unlike BLAS, einsum gives identical people identical rows, so that ties stay ties.
        scaled = centred * root if root.ndim == 1 else np.einsum("ij,jk->ik", centred, root)
        return np.column_stack([scaled, np.full(len(X), _FLAT)]) if self._intercept else scaled

    def targets(self, X: Floats | None = None) -> Floats:
        """R, with tr(RᵀA⁻¹R) the mean variance of predictions at these rows, in squared answers.

        By default the rows are the population's, and predictions are relative to its mean.
        """
        if X is not None:
            rows = self.rows(X)
        else:
            rows = self.rows(self._X)
            rows -= rows.mean(axis=0) if len(rows) else 0
        eigenvalues, vectors = np.linalg.eigh(rows.T @ rows / max(1, len(rows)))
        return np.ascontiguousarray(self._noise_sd * vectors * np.sqrt(eigenvalues.clip(min=0)))
