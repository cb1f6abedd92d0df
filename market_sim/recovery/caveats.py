"""What a person is told about a fit: a refusal if it has no answer, and else what it leaves open.

A simulated market skips all this. Its estimates are scored, however poor they are.
"""

from collections.abc import Sequence

import numpy as np

from market_sim.core.errors import InputError, warn
from market_sim.core.numeric import Mask
from market_sim.core.wording import abridged
from market_sim.recovery.likelihood import Likelihood
from market_sim.recovery.linear import LinearFit


def identified(fit: LinearFit, likelihood: Likelihood | None) -> Mask:
    """The coefficients that the data determine without a prior. The intercept comes last."""
    return (likelihood.design if likelihood else fit.least_squares).identified


def refuse_if_no_answer(fit: LinearFit, likelihood: Likelihood | None) -> None:
    groups = len(fit.problem.counts)
    features = int(fit.problem.varies.sum())
    if fit.is_wide and fit.choices.method == "wls":
        raise InputError(
            f"least squares cannot find {features} coefficients from {groups} groups; "
            "use more groups, fewer features or the method 'blend'"
        )
    if fit.is_wide and fit.noise_is == "unknown":
        raise InputError(
            f"{groups} groups are too few to tell the noise from the effects of {features} "
            "features; give noise_sd (--noise-sd), or use more groups or fewer features"
        )
    if likelihood and not fit.is_settled and not likelihood.unbounded.any():
        raise InputError("the fit does not settle on any coefficients; use fewer features")


def warn_of_gaps(fit: LinearFit, likelihood: Likelihood | None, names: Sequence[str]) -> None:
    """`names` has each feature's, and then the intercept's."""

    def listed(which: Mask) -> str:
        return abridged([repr(names[place]) for place in np.flatnonzero(which).tolist()])

    varies = likelihood.design.varies if likelihood else fit.problem.varies
    method = fit.choices.method
    if fit.noise_is == "unknown":
        warn(
            "no group is spare to estimate the noise from, so the fit passes through every mean "
            "and there are no intervals; give noise_sd (--noise-sd)"
        )
    if not varies.all():
        warn(f"the groups do not differ in {listed(~varies)}, so no effect can be seen")
    if not fit.is_wide and (tangled := varies & ~identified(fit, likelihood)[:-1]).any():
        warn(
            f"{listed(tangled)} are combinations of each other, so the data cannot tell their "
            "effects apart; leave one of them out"
        )
    if likelihood and likelihood.unbounded.any():
        warn(
            f"the features separate the answers, so the data give no best value for "
            f"{listed(likelihood.unbounded)}; go by the interval, which has an infinite end"
        )
    if method in ("l1", "reweighted") and not fit.coef.any() and fit.least_squares.estimate.any():
        warn(
            f"{method} returns no coefficient, because all zeros already fit the means to within "
            "ξ, the noise expected in them; use the method 'blend', or give a smaller xi"
        )
