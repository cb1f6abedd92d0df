"""Yes/no and count answers, whose group means are not linear in β.

A group's expected mean is the mean over its members of μ(xᵀβ + b). Around any β that is a linear
problem with known noise, so every linear method applies, and Gauss–Newton steps find the fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices, covariance_root
from market_sim.recovery.least_squares import LeastSquares
from market_sim.recovery.linear import Choices, LinearFit, warn, with_sampling
from market_sim.recovery.problem import Problem

_MOST_STEPS = 200
_WEAK_PRIOR = 2.5  # the prior's standard deviation, per standard deviation of a feature


class Family(NamedTuple):
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]
    """Of one answer, from its mean. With these links it is also the slope of `mean`."""
    link: Callable[[float], float]
    highest: float


FAMILIES = {
    "binomial": Family(
        lambda eta: scipy.special.expit(eta),
        lambda mean: mean * (1 - mean),
        lambda mean: scipy.special.logit(mean),
        1.0,
    ),
    "poisson": Family(lambda eta: np.exp(np.minimum(eta, 300)), lambda mean: mean, np.log, np.inf),
}


@dataclass(frozen=True, eq=False)
class Groups:
    answers: Floats
    counts: Floats
    added_variance: Floats
    members: Floats
    """A row of features per person."""
    group_of: Indices
    weights: Floats | float = 1.0
    """How much each person counts in their group's mean."""

    def weighted_by(self, weights: Floats) -> "Groups":
        if weights.shape != self.group_of.shape or not weights.all():
            raise InputError("member_weights needs a number above zero for each row of members")
        return replace(self, weights=weights)

    def linearised(
        self, family: Family, coef: Floats, intercept: float
    ) -> tuple[Floats, Floats, Floats]:
        """X, y and counts of the linear problem near this fit. Its noise is 1."""
        means = family.mean(self.members @ coef + intercept).clip(1e-13, family.highest - 1e-13)
        weights = np.broadcast_to(self.weights, means.shape)
        slopes, people = weights * family.variance(means), np.bincount(self.group_of, weights)
        slope = np.bincount(self.group_of, slopes) / people
        shares = slopes / (slope * people)[self.group_of]
        X = scipy.sparse.csr_array((shares, (self.group_of, np.arange(len(shares))))) @ self.members
        missed = self.answers - np.bincount(self.group_of, weights * means) / people
        y = X @ coef + intercept + missed / slope
        return X, y, slope**2 / (slope / self.counts + self.added_variance)


def fit_family(
    family: Family, choices: Choices, groups: Groups, sampling: Floats | None
) -> LinearFit:
    """The linear fit at the point that it converges to."""
    centre = groups.members.mean(axis=0) if choices.fit_intercept else 0.0
    spread = np.sqrt(((groups.members - centre) ** 2).mean(axis=0))
    weak = (_WEAK_PRIOR / np.where(spread > 0, spread, 1)) ** 2
    prior = weak * 1e12 if choices.method == "wls" else weak
    if choices.method == "ridge" and choices.prior_cov is not None:
        prior = choices.prior_cov
    root, has_intercept = covariance_root(prior, len(weak)), choices.fit_intercept
    coef, intercept = _mode(family, groups, sampling, root, has_intercept)
    check = LeastSquares(Problem(*groups.linearised(family, coef, intercept), has_intercept, False))
    # Real counts often scatter more than the family allows, and are then weighed by their scatter.
    is_overdispersed = not choices.noise_sd and check.contradicts(1.0)
    noise = check.noise_sd if is_overdispersed else choices.noise_sd or 1.0
    if noise != 1:
        coef, intercept = _mode(family, groups, sampling, root / noise, has_intercept)
    choices = replace(choices, noise_sd=noise, prior_cov=prior)
    # A sparse method moves away from the mode, so the problem is linearised again where it lands.
    for _ in range(1 if choices.method in ("wls", "ridge") else 3):
        fit = LinearFit(choices, *groups.linearised(family, coef, intercept), sampling)
        coef, intercept = fit.coef, fit.intercept
    fit.is_overdispersed = is_overdispersed
    return fit


def _mode(
    family: Family, groups: Groups, sampling: Floats | None, root: Floats, has_intercept: bool
) -> tuple[Floats, float]:
    level = np.clip(np.average(groups.answers, weights=groups.counts), 1e-3, family.highest - 1e-3)
    coef, intercept = np.zeros(groups.members.shape[1]), has_intercept * float(family.link(level))
    for step in range(_MOST_STEPS):
        X, y, counts = groups.linearised(family, coef, intercept)
        problem = Problem(X, y, with_sampling(counts, sampling), has_intercept, False)
        move = problem.gaussian_posterior(1.0, root)[0] - coef
        shift = problem.intercept(coef + move, problem.counts) - intercept
        largest = np.abs(groups.members @ move + shift).max()
        # Long steps overshoot, and late ones are halved in case they go round in circles.
        share = min(1.0 if step < 30 else 0.5, 3 / (largest or 1.0))
        coef, intercept = coef + share * move, intercept + share * shift
        if largest < 1e-9:
            break
    if largest > 1e-4 or counts.max() < 1e-6:
        warn(
            "the fit did not settle, so it cannot be trusted. The features may separate the "
            "answers perfectly; use the method 'ridge', or more groups"
        )
    return coef, intercept
