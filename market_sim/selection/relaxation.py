"""A certified upper bound on the Gaussian knapsack, from its concave relaxation."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, amounts
from market_sim.selection.greedy import affordable, fractional
from market_sim.value import ValueFunction
from market_sim.value.gaussian import is_gaussian
from market_sim.value.gaussian_basket import factorise

_MOST_STEPS = 5_000


@dataclass(frozen=True)
class Relaxation:
    """Bounds on the optimum when parts of users may be bought.

    Attributes
    ----------
    lower, upper
        The relaxed optimum lies between these. No affordable set is worth more than `upper`.
    weights
        The part of each user that is bought to reach `lower`.
    """

    lower: float
    upper: float
    weights: Floats


def relax(
    value: ValueFunction,
    costs: ArrayLike,
    budget: float,
    *,
    gap: float = 1e-6,
    against: float | None = None,
) -> Relaxation:
    """Bound the value of any affordable set, by letting parts of users be bought.

    It maximises ½ log det(I + Σ λ_i z_i z_iᵀ) over 0 ≤ λ ≤ 1 with Σ c_i λ_i ≤ budget.

    Parameters
    ----------
    value
        An `InformationGain`.
    costs
        Each user's cost.
    budget
        The most that may be spent.
    gap
        Stop when the bounds are this close, relatively.
    against
        Or stop once it is known on which side of this number the optimum lies.

    Returns
    -------
    Relaxation
        Its `upper` comes from a duality gap, so it holds however well the solver did.
    """
    if not is_gaussian(value):
        raise InputError("the relaxation needs a Gaussian value, such as 'information'")
    costs = amounts("costs", costs)
    users = affordable(value, costs, budget)
    z = value.z[users]
    shares = costs[users] / (budget or 1.0)
    start = np.full(len(users), 1 / max(1.0, shares.sum()))
    found = _ascend(z, shares, _project(start, shares), gap, against)
    weights = np.zeros(len(value))
    weights[users] = found.weights
    return Relaxation(found.lower, found.upper, weights)


def _ascend(
    z: Floats, shares: Floats, weights: Floats, gap: float, against: float | None
) -> Relaxation:
    """Projected gradient ascent with Barzilai-Borwein steps."""
    lower, slope = _objective(z, weights)
    upper = np.inf
    step = 1 / slope.max(initial=1e-300)
    for _ in range(_MOST_STEPS):
        # A concave function lies below its tangent, whose maximum is a fractional knapsack.
        upper = min(
            upper, lower + max(0.0, fractional(slope, shares, 1.0) - float(slope @ weights))
        )
        settled = against is not None and not lower < against <= upper
        if settled or upper - lower <= gap * lower:
            break
        move = _project(weights + step * slope, shares) - weights
        for _ in range(40):
            reached, new_slope = _objective(z, weights + move)
            if reached > lower + 1e-4 * (slope @ move):
                break
            move /= 2
        else:
            break  # rounding is all that is left
        curvature = move @ (slope - new_slope)
        step = min(move @ move / curvature if curvature > 0 else np.inf, 1e6 / new_slope.max())
        weights, lower, slope = (weights + move).clip(0, 1), reached, new_slope
    return Relaxation(lower, max(lower, float(upper)), weights)


def _objective(z: Floats, weights: Floats) -> tuple[float, Floats]:
    used = weights > 0
    whitener, value = factorise(np.sqrt(weights[used])[:, None] * z[used])
    return value, 0.5 * ((z @ whitener.T) ** 2).sum(axis=1)


def _project(point: Floats, shares: Floats) -> Floats:
    """The nearest weights in the unit box that keep within the budget."""

    def overspend(price: float) -> float:
        return float(shares @ (point - price * shares).clip(0, 1)) - 1

    price = 0.0
    if overspend(0.0) > 0:
        highest = (point[shares > 0] / shares[shares > 0]).max()
        price = scipy.optimize.brentq(
            overspend, 0, highest, xtol=1e-300, rtol=1e-15, maxiter=500, disp=False
        )
    weights: Floats = (point - price * shares).clip(0, 1)
    return weights / max(1.0, float(shares @ weights))
