"""A scikit-learn estimator for group means."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from market_sim.core.numeric import Floats
from market_sim.recovery.model import AggregateModel


class AggregateRegressor(RegressorMixin, AggregateModel, BaseEstimator):
    """Recover a model of people from the means of groups. Pass group sizes as `sample_weight`.

    Parameters
    ----------
    method
        "blend", as in `market-sim recover`: a mean of "ridge" and "bayes", with unusual groups
        counting for less. "wls": weighted least squares. "ridge": the posterior mean under a
        Gaussian prior. "bayes": the posterior mean under a sparse, spike-and-slab prior.
        "l1": min ‖β‖₁ with ‖Mβ − v‖₂ ≤ ξ. "reweighted": the same on rows weighted by count,
        reweighted twice and refitted.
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
        Penalise coefficients as if all columns were equally long. "auto" always does so for
        "bayes" and "blend", and for the others when the lengths differ more than a hundredfold.
    draws, random_state
        The length and seed of the sampler behind "bayes" and `intervals`.
    family
        "gaussian" for a linear model, "binomial" for a logistic model of shares of yes answers,
        or "poisson" for a log-linear model of mean counts.
    robust
        Give HC3 intervals, which allow for groups that are noisier than their sizes say. "auto"
        does so wherever the groups are enough for them.
    guard
        For a linear "blend": how far to distrust the line at unusual features; 0 for not at all.

    Attributes
    ----------
    coef_, intercept_, support_
        The estimate, and which coefficients it takes to be non-zero.
    identified_
        Which coefficients the data determine without a prior.
    converged_
        False if the steps towards a yes/no or count model did not settle.
    knows_noise_
        False if the noise was not given and the groups are too few to estimate it.
    noise_sd_, xi_, xi_widened_, standardized_, residual_
        What was used; whether ξ had to grow to admit any solution; and ‖Mβ − v‖₂.

    Examples
    --------
    >>> import market_sim as ms
    >>> model = ms.AggregateRegressor("wls")
    >>> model.fit([[0], [1], [2]], [1, 3, 5], sample_weight=[10, 20, 10]).coef_.round(6).tolist()
    [2.0]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def _checked_data(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        least = 2 if self.noise_sd is None and self.xi is None else 1  # to see any noise
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=least)
        return X, y

    def _checked_features(self, X: Any) -> Floats:
        self._require_fit()
        return np.asarray(validate_data(self, X, reset=False))

    def _require_fit(self) -> None:
        check_is_fitted(self)
