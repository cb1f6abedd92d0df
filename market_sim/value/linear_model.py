"""A linear model in coordinates where its prior and its noise are both standard."""

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, amounts, covariance_root

_FLAT = 30.0  # an intercept's prior standard deviation, in units of the noise


class LinearModel:
    """y = xᵀβ + noise with β ~ N(0, Σ), and perhaps an intercept of which little is known."""

    def __init__(self, X: Floats, noise_sd: float, prior_cov: ArrayLike, intercept: bool) -> None:
        if amounts("noise_sd", noise_sd, 0) == 0:
            raise InputError("noise_sd must be above zero")
        self._X, self._noise_sd, self._intercept = X, noise_sd, intercept
        root = covariance_root(prior_cov, X.shape[1])
        self._root = np.diag(root) if root.ndim == 1 else root
        self._centre = X.mean(axis=0) if intercept and len(X) else np.zeros(X.shape[1])

    def rows(self, X: Floats) -> Floats:
        """The rows z for which an answer adds z·zᵀ to the precision."""
        scaled = (X - self._centre) @ self._root / self._noise_sd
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
