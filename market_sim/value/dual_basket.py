"""A shrinking set under the Gaussian value, for when it has few members for its features."""

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.value.basket import Basket
from market_sim.value.gaussian_basket import Gaussian, factorise

DUAL_USERS = 4
"""The most members, for each feature, at which this is the quicker basket."""
_MOST_SHRINKING = 300  # each such factor costs the diagonal two and a half digits


class DualBasket(Basket):
    """A member's loss is −½ log Gᵢᵢ, where G = (I + Z·Zᵀ)⁻¹ has a row and column for each member.

    That keeps its digits where leverages are near 1. A removal is one step of G's Cholesky
    factorisation, so all losses are renewed in O(m²).
    """

    def __init__(self, function: Gaussian, users: Indices, twins: Indices | None) -> None:
        self._z = function.z
        self._twins = twins
        super().__init__(function, users)

    @staticmethod
    def can_hold(rows: Floats) -> bool:
        """A tiny leverage is lost in Gᵢᵢ = 1 − leverage, and a huge row costs digits too."""
        squares = (rows**2).sum(axis=1)
        if not len(rows) or squares.max() > 1e8:
            return False
        return bool(((rows @ factorise(rows)[0].T) ** 2).sum(axis=1).min() > 1e-3)

    def _refresh(self) -> None:
        users = self._member_array()
        self._places = np.zeros(len(self._z), dtype=np.intp)
        self._places[users] = np.arange(len(users))
        whitener, self.value = factorise(self._z[users].T) if len(users) else (np.eye(0), 0.0)
        self._inverse = whitener.T @ whitener
        self._steps = np.empty_like(whitener)
        self._count = 0
        self._diagonal = self._inverse.diagonal().copy()

    def losses(self, users: Indices) -> Floats:
        if self._twins is not None:  # equal rows must tie exactly
            _, first, whose = np.unique(self._twins[users], return_index=True, return_inverse=True)
            users = users[first][whose]
        return -0.5 * np.log(self._diagonal[self._places[users]])

    def remove(self, user: int) -> None:
        place = self._places[user]
        steps = self._steps[: self._count]
        del self.members[user]
        self.value += 0.5 * float(np.log(self._diagonal[place]))
        step = (self._inverse[place] - steps[:, place] @ steps) / np.sqrt(self._diagonal[place])
        self._steps[self._count] = step
        self._count = self._count + 1
        self._diagonal = self._diagonal - step**2
        self._diagonal[place] = np.inf
        if (self._diagonal * _MOST_SHRINKING < self._inverse.diagonal()).any():
            self._refresh()
