"""Group means made ready for a solver: empty groups dropped, centred, weighted and scaled."""

import numpy as np

from market_sim.core.numeric import Floats, Mask
from market_sim.core.statistics import varies
from market_sim.recovery.l1 import column_norms, least_squares, minimise_l1
from market_sim.recovery.spike_slab import Posterior, sparse_posterior

_DIFFERENT_SCALES = 100
_SPARE_ROWS = 5  # fewer than this say little about the noise


class Problem:
    """v ≈ Mβ, where row g is a mean of `counts[g]` answers."""

    def __init__(
        self, X: Floats, y: Floats, counts: Floats, intercept: bool, standardize: bool | str = False
    ) -> None:
        self._X, self._y = X, y
        self.counts = counts
        self.has_intercept = intercept
        self.rows = len(X) - intercept
        """Independent rows: an intercept uses one up."""
        self.spare = self.rows
        """The degrees of freedom behind an estimate of the noise."""
        self.scales = np.ones(X.shape[1])
        """Solvers work with β·scales."""
        M, _ = self.system(np.ones(len(X)))
        norms = column_norms(M)
        self.varies: Mask = np.asarray(M.any(axis=0))
        """The features in which the groups differ or, with no intercept, are not all zero."""
        used = norms[self.varies]
        if standardize == "auto":
            standardize = len(used) > 0 and used.max() > _DIFFERENT_SCALES * used.min()
        self.standardized = bool(standardize)
        if self.standardized:
            self.scales = norms / np.sqrt(len(X))

    def system(self, weights: Floats) -> tuple[Floats, Floats]:
        """M and v with the intercept projected out and row g multiplied by √weights[g]."""
        X, y = self._X, self._y
        if self.has_intercept:
            centre, level = self.centre(weights)
            X, y = np.where(varies(X), X - centre, 0.0), y - level
        if (self.scales != 1).any():
            X = X / self.scales
        if (weights != 1).any():
            X, y = X * np.sqrt(weights)[:, None], y * np.sqrt(weights)
        return X, y

    def centre(self, weights: Floats) -> tuple[Floats, float]:
        """The means that the intercept takes out: all zero if there is none."""
        if not self.has_intercept:
            return np.zeros(self._X.shape[1]), 0.0
        level = float(np.average(self._y, weights=weights))
        return np.average(self._X, axis=0, weights=weights), level

    def intercept(self, coef: Floats, weights: Floats) -> float:
        centre, level = self.centre(weights)
        return float(level - centre @ coef)

    def level_error(self, noise_sd: float) -> float:
        """The standard error of the mean answer that the intercept takes out; 0 with none."""
        return float(noise_sd / np.sqrt(self.counts.sum())) if self.has_intercept else 0.0

    def noise_norm(self, noise_sd: float) -> float:
        """The root-mean-square length of the noise in the vector of means."""
        return float(noise_sd * np.sqrt((1 / self.counts).mean() * self.rows))

    def estimate_noise(self, draws: int, seed: int) -> float | None:
        """One answer's noise, or None when the means cannot tell noise from signal."""
        M, v = self.system(self.counts)
        beta, rank = least_squares(M, v)
        spare = self.rows - rank
        residual = float(np.linalg.norm(v - M @ beta))
        if spare >= _SPARE_ROWS or (spare and self.rows < 2 * _SPARE_ROWS):
            self.spare = spare
            return residual / np.sqrt(spare) if residual > 1e-12 * np.linalg.norm(v) else 0.0
        # Noisy means need a coefficient per row to be fitted exactly; noise-free ones need fewer.
        exact = minimise_l1(M, v, 0.0)
        if not exact.xi and np.count_nonzero(exact.coef) < self.rows:
            return 0.0
        if self.rows < 2 * _SPARE_ROWS:
            return None
        return self.posterior(None, draws, seed).noise_sd

    def posterior(self, noise_sd: float | None, draws: int, seed: int) -> Posterior:
        """Draws of β under a spike-and-slab prior."""
        chain, noise = sparse_posterior(*self.system(self.counts), self.rows, noise_sd, draws, seed)
        return Posterior(chain / self.scales, noise)

    def gaussian_posterior(self, noise_sd: float, root: Floats) -> tuple[Floats, Floats]:
        """Under the prior N(0, root·rootᵀ): β's mean, and the standard deviations of β and of the
        intercept, which comes last.
        """
        M, v = self.system(self.counts)
        root = np.diag(root) if root.ndim == 1 else root
        left, singular, right = np.linalg.svd((M * self.scales) @ root, full_matrices=False)
        if not noise_sd:
            singular[singular < 1e-12 * singular[0]] = 0
        total = np.maximum(singular**2 + noise_sd**2, 1e-300)
        root = np.vstack([root, self.centre(self.counts)[0] @ root])
        directions = root @ right.T
        left_over = np.where(singular > 0, noise_sd**2 / total, 1.0)
        variances = ((root - directions @ right) ** 2).sum(axis=1) + directions**2 @ left_over
        variances[-1] += self.level_error(noise_sd) ** 2
        return directions[:-1] @ (singular / total * (v @ left)), np.sqrt(variances)

    def default_prior(self) -> Floats:
        """Prior standard deviations under which the features explain the answers' spread."""
        M, v = self.system(self.counts)
        spread: Floats = np.linalg.norm(v) / (np.linalg.norm(M) or 1.0) / self.scales
        return spread
