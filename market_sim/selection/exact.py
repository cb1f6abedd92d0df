"""Optimal solutions of the knapsack problem."""

import numpy as np
import scipy

from market_sim.core.errors import InputError
from market_sim.core.numeric import TIE, Floats, Indices, at_most, first_best, per
from market_sim.selection.greedy import affordable, fractional, greedy
from market_sim.value import Basket, ValueFunction
from market_sim.value.simple import is_additive

EXACT_USERS = 25
MILP_USERS = 5_000
_MOST_BRANCHES = 100_000
_UNPROVEN = f'no optimum was proven in {_MOST_BRANCHES:,} branches; use solver = "greedy"'


def check_exact_size(value: ValueFunction, users: int, alternative: str) -> None:
    most = MILP_USERS if is_additive(value) else EXACT_USERS
    if users > most:
        raise InputError(
            f"the exact optimum takes exponential time, so it is limited to {most:,} users and "
            f"there are {users:,}; use {alternative}"
        )


def exact(
    value: ValueFunction, costs: Floats, budget: float, *, beat: float | None = None
) -> list[int]:
    """Find the most valuable affordable set. It takes at most 25 users, or 5,000 if additive.

    Parameters
    ----------
    value
        What each set of users is worth, such as `InformationGain(X)`.
    costs
        Each user's cost.
    budget
        The most that may be spent.
    beat
        If given, any set that is worth more than this will do.

    Returns
    -------
    list of int
        The users who are bought, by position.
    """
    users = affordable(value, costs, budget)
    check_exact_size(value, len(users), 'solver = "greedy"')
    if is_additive(value) and len(users) > 12:
        return _solve_milp(value.values, costs, budget, users)
    search = _BranchAndBound(value, costs, budget, beat)
    search.explore(value.basket(), value.basket(users), users, 0.0)
    return search.best


class _BranchAndBound:
    """A depth-first search for the `best` set. Any set that is worth more than `beat` ends it."""

    def __init__(
        self, value: ValueFunction, costs: Floats, budget: float, beat: float | None
    ) -> None:
        self._costs = costs
        self._budget = budget
        self.branches = 0
        self._enough = np.inf if beat is None else beat * (1 + TIE)
        self.best = greedy(value, costs, budget)
        self._best_value = max(value(self.best), beat or 0.0)

    def explore(self, taken: Basket, possible: Basket, undecided: Indices, spent: float) -> None:
        """Search the sets between `taken` and `possible`, which is `taken` plus `undecided`."""
        self.branches += 1
        if self.branches > _MOST_BRANCHES:
            raise InputError(_UNPROVEN)
        if not at_most(taken.value, self._best_value):
            self.best, self._best_value = list(taken.members), taken.value
        fits = at_most(spent + self._costs[undecided], self._budget)
        if not fits.any():
            return
        for user in undecided[~fits].tolist():
            possible.remove(user)
        undecided = undecided[fits]
        gains = taken.gains(undecided)
        room = self._budget * (1 + TIE) - spent
        while len(undecided) and self._best_value <= self._enough:
            costs = self._costs[undecided]
            # Submodularity bounds the optimum twice: by gains from below and losses from above.
            if at_most(taken.value + fractional(gains, costs, room), self._best_value):
                return
            losses = possible.losses(undecided)
            from_above = possible.value - losses.sum() + fractional(losses, costs, room)
            if at_most(from_above, self._best_value):
                return
            place = first_best(per(gains, costs))
            user = int(undecided[place])
            undecided, gains = np.delete(undecided, place), np.delete(gains, place)
            larger = taken.copy()
            larger.add(user)
            self.explore(larger, possible.copy(), undecided, spent + costs[place])
            possible.remove(user)


def _solve_milp(values: Floats, costs: Floats, budget: float, users: Indices) -> list[int]:
    if at_most(costs[users].sum(), budget):
        return list(users.tolist())
    # Large coefficients make the solver's absolute tolerances negligible, in any currency.
    constraints = [scipy.optimize.LinearConstraint(costs[users] / budget * 1e6, ub=1e6 * (1 + TIE))]
    while True:
        solution = scipy.optimize.milp(
            -values[users] / values[users].max() * 1e6,
            constraints=constraints,
            integrality=np.ones(len(users)),
            bounds=scipy.optimize.Bounds(0, 1),
            options={"mip_rel_gap": 0, "node_limit": _MOST_BRANCHES},
        )
        if not solution.success:
            raise InputError(_UNPROVEN)
        taken = solution.x > 0.5
        if at_most(costs[users[taken]].sum(), budget):
            return list(users[taken].tolist())
        # The solver let this set overspend by a hair: forbid it.
        constraints.append(scipy.optimize.LinearConstraint(taken.astype(float), ub=taken.sum() - 1))
