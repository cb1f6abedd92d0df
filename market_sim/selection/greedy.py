"""Greedy solutions of the knapsack problem."""

from itertools import combinations

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices, at_most, first_best, per
from market_sim.value import ValueFunction
from market_sim.value.walk import GreedyWalk

SVIRIDENKO_USERS = 40


def affordable(value: ValueFunction, costs: Floats, budget: float) -> Indices:
    """Find the users who fit the budget alone and are worth something.

    Parameters
    ----------
    value
        What each set of users is worth, such as `InformationGain(X)`.
    costs
        Each user's cost.
    budget
        The most that may be spent.

    Returns
    -------
    array of int
        Their positions.
    """
    return np.flatnonzero(at_most(costs, budget) & value.useful)


def greedy(value: ValueFunction, costs: Floats, budget: float) -> list[int]:
    """Keep taking the best value per cost that still fits, or else the best single user.

    Parameters
    ----------
    value
        What each set of users is worth, such as `InformationGain(X)`.
    costs
        Each user's cost.
    budget
        The most that may be spent.

    Returns
    -------
    list of int
        The users who are bought, by position.
    """
    users = affordable(value, costs, budget)
    if not len(users):
        return []
    walk = value.walk(costs, users, spend=budget)
    best = int(users[first_best(value.singles[users])])
    return walk.chosen if at_most(value.singles[best], walk.value) else [best]


def sviridenko(value: ValueFunction, costs: Floats, budget: float) -> list[int]:
    """Take the best of all sets under three and every triple completed greedily, among 40 at most.

    Parameters
    ----------
    value
        What each set of users is worth, such as `InformationGain(X)`.
    costs
        Each user's cost.
    budget
        The most that may be spent.

    Returns
    -------
    list of int
        The users who are bought, by position.
    """
    users = affordable(value, costs, budget)
    if len(users) > SVIRIDENKO_USERS:
        raise InputError(
            f"Sviridenko's method takes at most {SVIRIDENKO_USERS} users and there are "
            f'{len(users):,}; use solver = "greedy"'
        )
    best: list[int] = []
    best_value = 0.0
    for size in (1, 2, 3):
        for start in combinations(users.tolist(), size):
            if not at_most(costs[list(start)].sum(), budget):
                continue
            chosen = list(start)
            if size == 3:
                chosen = GreedyWalk(value, costs, users, budget, np.inf, start).chosen
            if not at_most(worth := value(chosen), best_value):
                best, best_value = chosen, worth
    return best


def fractional(values: Floats, costs: Floats, budget: float) -> float:
    """The optimum of an additive knapsack in which parts of items may be bought."""
    order = np.argsort(-per(values, costs))
    values, costs = values[order], costs[order]
    left = np.maximum(budget - (costs.cumsum() - costs), 0)
    return float(values @ np.minimum(per(left, costs), 1))
