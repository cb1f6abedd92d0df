"""A scikit-learn estimator for group means."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Floats, amounts, covariance_root
from market_sim.recovery.l1 import minimise_l1, reweighted_l1
from market_sim.recovery.problem import Problem

METHODS = ("l1", "reweighted", "ridge", "bayes")


class AggregateRegressor(RegressorMixin, BaseEstimator):
    """Recover a linear model from the means of groups. Pass group sizes as `sample_weight`.

    Parameters
    ----------
    method
        "l1": min ‖β‖₁ with ‖Mβ − v‖₂ ≤ ξ. "reweighted": the same on rows weighted by count,
        reweighted twice and refitted. "ridge": the posterior mean under a Gaussian prior.
        "bayes": the posterior mean under a sparse, spike-and-slab prior.
    xi
        ξ, in the units of the means. By default it follows from the noise, counts and bins.
    noise_sd
        The noise in one person's answer. By default it follows from `xi`, or is estimated.
    bin_width
        For means taken from the midpoints of histogram bins this wide.
    prior_cov
        For "ridge": a variance, one per feature, or a matrix. By default scaled to the data.
    fit_intercept
        Add an intercept, which is not penalised.
    standardize
        Penalise coefficients as if all columns were equally long. "auto" does so when their
        lengths differ more than a hundredfold.
    draws, random_state
        The length and seed of the sampler behind "bayes" and `intervals`.

    Attributes
    ----------
    coef_, intercept_, support_
        The estimate, and which coefficients it takes to be non-zero.
    noise_sd_, xi_, xi_widened_, standardized_, residual_
        What was used; whether ξ had to grow to admit any solution; and ‖Mβ − v‖₂.
    """

    def __init__(
        self,
        method: str = "l1",
        xi: float | None = None,
        *,
        noise_sd: float | None = None,
        bin_width: float = 0.0,
        prior_cov: ArrayLike | None = None,
        fit_intercept: bool = False,
        standardize: bool | str = "auto",
        draws: int = 1_000,
        random_state: int = 0,
    ) -> None:
        self.method = method
        self.xi = xi
        self.noise_sd = noise_sd
        self.bin_width = bin_width
        self.prior_cov = prior_cov
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.draws = draws
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to feature means X and answer means y. Groups of size 0 are ignored, even if nan."""
        self._check_parameters()
        X, y, counts = self._validate(X, y, sample_weight)
        problem = self._problem = Problem(X, y, counts, bool(self.fit_intercept), self.standardize)
        self.standardized_ = problem.standardized
        self.noise_sd_ = self._choose_noise(problem)
        self.xi_ = self._choose_xi(problem)
        self.xi_widened_ = False
        self._draws: Floats | None = None
        weights = np.ones(len(X)) if self.method == "l1" else counts
        if self.method == "ridge":
            self.coef_ = self._gaussian_posterior()[0]
        elif self.method == "bayes" and self._total_noise:
            self._draws = self.sample()
            self.coef_ = self._draws.mean(axis=0)
        else:
            self._fit_sparse(problem, weights)
        chosen = self.coef_[None] if self._draws is None else self._draws
        self.support_ = (chosen != 0).mean(axis=0) > 0.5
        self.intercept_ = problem.intercept(self.coef_, weights)
        self.residual_ = float(np.linalg.norm(y - X @ self.coef_ - self.intercept_))
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        predictions: Floats = validate_data(self, X, reset=False) @ self.coef_ + self.intercept_
        return predictions

    def sample(self) -> Floats:
        """Draws of β from the spike-and-slab posterior, one per row."""
        check_is_fitted(self)
        if self._draws is not None:
            return self._draws
        # Noise that was estimated is sampled too, so that its uncertainty widens the intervals.
        noise = None if self._noise_is == "estimated" and self._total_noise else self._total_noise
        return self._problem.posterior(noise, self.draws, self.random_state).draws

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with a credible interval, and the probability that it is not zero.

        "ridge" uses its Gaussian posterior; the others use the spike-and-slab one. An ℓ1
        estimate is shrunk towards zero and may fall outside its interval. If the noise was
        neither given nor estimable, the intervals are null.
        """
        check_is_fitted(self)
        if not 0 < level < 1:
            raise InputError(f"level is a probability such as 0.95 (got {level})")
        tails = np.array([1 - level, 1 + level]) / 2
        low = high = nonzero = np.full(len(self.coef_), np.nan)
        if self.method == "ridge" and self._noise_is != "unknown":
            law = stats.t(self._problem.spare) if self._noise_is == "estimated" else stats.norm
            low, high = self.coef_ + np.outer(law.ppf(tails), self._gaussian_posterior()[1])
        elif self._noise_is != "unknown":
            draws = self.sample()
            (low, high), nonzero = np.quantile(draws, tails, axis=0), (draws != 0).mean(axis=0)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(low))])
        columns = {"coefficient": self.coef_, "low": low, "high": high, "nonzero": nonzero}
        return pd.DataFrame(columns, index=pd.Index(names, name="feature"))

    def _check_parameters(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"unknown method {self.method!r}. {suggest(self.method, METHODS)}")
        if self.standardize not in (True, False, "auto"):
            raise InputError(f"standardize is True, False or 'auto' (got {self.standardize!r})")
        if not isinstance(self.draws, int | np.integer) or self.draws < 10:
            raise InputError(f"draws must be a whole number, 10 or more (got {self.draws!r})")
        for name in ("xi", "noise_sd", "bin_width"):
            if getattr(self, name) is not None:
                amounts(name, getattr(self, name), 0)

    def _validate(self, X: Any, y: Any, sizes: ArrayLike | None) -> tuple[Floats, Floats, Floats]:
        counts = None if sizes is None else amounts("sample_weight", sizes)
        if counts is not None:
            X, y = X if isinstance(X, pd.DataFrame) else np.asarray(X), np.asarray(y)
            if not len(counts) == len(X) == len(y):
                raise InputError("X, y and sample_weight must each have one row per group")
            if not counts.any():
                raise InputError("every sample_weight is zero; give at least one non-empty group")
            X, y, counts = X[counts > 0], y[counts > 0], counts[counts > 0]
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        return X, y.astype(np.float64), np.ones(len(X)) if counts is None else counts

    def _choose_noise(self, problem: Problem) -> float:
        self._noise_is = "given"
        if self.noise_sd is not None:
            return float(self.noise_sd)
        if self.xi is not None:
            return self.xi / (problem.noise_norm(1.0) or 1.0)
        estimate = problem.estimate_noise(self.draws, self.random_state)
        self._noise_is = "unknown" if estimate is None else "estimated"
        if estimate is None:
            warnings.warn(
                f"{len(problem.counts)} groups are too few to estimate the noise, so it is taken "
                "to be zero and there are no intervals; give noise_sd (--noise-sd)",
                stacklevel=3,
            )
        return float(np.sqrt(max(0.0, (estimate or 0.0) ** 2 - self.bin_width**2 / 12)))

    @property
    def _total_noise(self) -> float:
        """One answer's noise, with its rounding to a bin's midpoint taken as uniform."""
        return float(np.sqrt(self.noise_sd_**2 + self.bin_width**2 / 12))

    def _choose_xi(self, problem: Problem) -> float:
        if self.xi is not None:
            return float(self.xi)
        if self.method != "l1":
            return problem.noise_norm(self._total_noise)
        binning = np.sqrt(len(problem.counts)) * self.bin_width / 2
        return float(problem.noise_norm(self.noise_sd_) + binning)

    def _fit_sparse(self, problem: Problem, weights: Floats) -> None:
        solve = minimise_l1 if self.method == "l1" else reweighted_l1
        # Weights are scaled to leave the noise's expected length, and so ξ, as it was.
        beta, xi = solve(*problem.system(weights * (1 / weights).mean()), self.xi_)
        self.coef_ = beta / problem.scales
        self.xi_, self.xi_widened_ = xi, xi > self.xi_

    def _gaussian_posterior(self) -> tuple[Floats, Floats]:
        if self.prior_cov is None:
            root = self._problem.default_prior()
        else:
            root = covariance_root(self.prior_cov, self.n_features_in_)
        return self._problem.gaussian_posterior(self._total_noise, root)
