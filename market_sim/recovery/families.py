"""Yes/no and count answers, whose group means are not linear in β.

A group's expected mean is the mean over its members of μ(xᵀβ + b). Around any β that is a linear
problem with known noise, so every linear method applies, and Gauss–Newton steps find the fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from market_sim.core.numeric import Floats, covariance_root
from market_sim.core.statistics import group_means, sizes_after_noise, spreads
from market_sim.recovery.least_squares import LeastSquares
from market_sim.recovery.linear import Choices, LinearFit, with_sampling
from market_sim.recovery.members import Members
from market_sim.recovery.problem import Problem

_MOST_STEPS = 200
_WEAK_PRIOR = 2.5  # the prior's standard deviation, per standard deviation of a feature


class Family(NamedTuple):
    """A generalised linear model: the mean of an answer, from xᵀβ, and the `highest` it can be."""

    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]
    """Of one answer, from its mean. With these links it is also the slope of `mean`."""
    link: Callable[[float], float]
    highest: float


# Named functions, so that a fitted model can be pickled.
def _chance(eta: Floats) -> Floats:
    return np.asarray(scipy.special.expit(eta))


def _yes_no_variance(mean: Floats) -> Floats:
    return mean * (1 - mean)


def _log_odds(mean: float) -> float:
    return float(np.log(mean / (1 - mean)))


def _rate(eta: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(eta, 300)))


FAMILIES = {
    "binomial": Family(mean=_chance, variance=_yes_no_variance, link=_log_odds, highest=1.0),
    "poisson": Family(mean=_rate, variance=np.positive, link=np.log, highest=np.inf),
}


@dataclass(frozen=True, eq=False)
class Groups:
    """Each group's mean answer, size, added noise and people, and the model that they follow."""

    answers: Floats
    counts: Floats
    added_variance: Floats
    members: Members
    sampling: Floats | None
    family: Family
    has_intercept: bool

    @property
    def level(self) -> float:
        """The intercept if no feature had any effect."""
        mean = np.average(self.answers, weights=self.counts)
        return float(self.family.link(np.clip(mean, 1e-3, self.family.highest - 1e-3)))

    def linearised(self, coef: Floats, intercept: float) -> tuple[Floats, Floats, Floats]:
        """X, y and counts of the linear problem near this fit. Its noise is 1."""
        members = self.members
        family = self.family
        means = family.mean(members.features @ coef + intercept).clip(1e-13, family.highest - 1e-13)
        slopes = family.variance(means)
        slope = members.means(slopes)
        X = group_means(members.features, members.group_of, members.weights * slopes)
        y = X @ coef + intercept + (self.answers - members.means(means)) / slope
        return X, y, slope * sizes_after_noise(self.counts, self.added_variance, slope)

    def problem(self, coef: Floats, intercept: float) -> Problem:
        """That linear problem, with the sampling weights."""
        X, y, counts = self.linearised(coef, intercept)
        return Problem(X, y, with_sampling(counts, self.sampling), self.has_intercept)

    def weak_prior(self) -> Floats:
        """Variances in each feature's own scale: its spread or, with no intercept, its size."""
        features = self.members.features
        scale = spreads(features, 0) if self.has_intercept else np.sqrt((features**2).mean(axis=0))
        return np.asarray((_WEAK_PRIOR / np.where(scale > 0, scale, 1)) ** 2)

    def flat_prior(self) -> Floats:
        """Variances so large that they only keep the numbers finite."""
        return 1e12 * self.weak_prior()

    def mode(self, root: Floats) -> tuple[Floats, float, bool]:
        """The most probable β and intercept under a prior N(0, root·rootᵀ), and if they settled."""
        features = self.members.features
        coef = np.zeros(features.shape[1])
        intercept = self.level if self.has_intercept else 0.0
        for step in range(_MOST_STEPS):
            problem = self.problem(coef, intercept)
            move = problem.gaussian_posterior(1.0, root)[0] - coef
            shift = problem.intercept(coef + move, problem.counts) - intercept
            largest = np.abs(features @ move + shift).max()
            # Long steps overshoot, and late ones are halved in case they go round in circles.
            share = min(1.0 if step < 30 else 0.5, 3 / (largest or 1.0))
            coef, intercept = coef + share * move, intercept + share * shift
            if largest < 1e-9:
                break
        return coef, intercept, bool(largest <= 1e-4)


def fit_family(choices: Choices, groups: Groups) -> LinearFit:
    """The linear fit at the point that it converges to."""
    prior = groups.flat_prior() if choices.method == "wls" else groups.weak_prior()
    if choices.method == "ridge" and choices.prior_cov is not None:
        prior = choices.prior_cov
    root = covariance_root(prior, groups.members.features.shape[1])
    coef, intercept, is_settled = groups.mode(root)
    check = LeastSquares(Problem(*groups.linearised(coef, intercept), groups.has_intercept))
    # Real counts often scatter more than the family allows, and are then weighed by their scatter.
    is_overdispersed = not choices.noise_sd and check.contradicts(1.0)
    noise = check.noise_sd if is_overdispersed else choices.noise_sd or 1.0
    if noise != 1:
        coef, intercept, is_settled = groups.mode(root / noise)
    # The family's own variance already says how far to trust each group.
    choices = replace(choices, noise_sd=noise, prior_cov=prior, guard=0.0)
    # A sparse method moves away from the mode, so the problem is linearised again where it lands.
    for _ in range(1 if choices.method in ("wls", "ridge") else 3):
        fit = LinearFit(choices, *groups.linearised(coef, intercept), groups.sampling)
        coef, intercept = fit.coef, fit.intercept
    fit.is_settled = is_settled
    return fit
