"""The interface that every mechanism is written against."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError, PluginError
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.value.walk import GreedyWalk


class ValueFunction(ABC):
    """What a set of users is worth: normalised, non-decreasing and submodular.

    A subclass needs only `evaluate`. The other methods may be overridden for speed.
    """

    submodular: bool = True

    def __init__(self, users: int) -> None:
        self._size = users

    def __len__(self) -> int:
        return self._size

    def __call__(self, users: Iterable[int]) -> float:
        return self.evaluate(np.unique(self.indices(users)))

    @abstractmethod
    def evaluate(self, users: Indices) -> float:
        """V(users), for distinct valid indices."""

    def basket(self, users: Iterable[int] = ()) -> "Basket":
        """A set that can be grown and shrunk one user at a time."""
        return Basket(self, users)

    @cached_property
    def singles(self) -> Floats:
        """V({i}) for every user."""
        return self.basket().gains(np.arange(len(self)))

    @property
    def useful(self) -> Mask:
        """Who could ever add value."""
        return self.singles > 0

    def given(self, bought: Iterable[int]) -> "ValueFunction":
        """S ↦ V(S ∪ bought) − V(bought), over the same users."""
        return View(self, np.arange(len(self)), np.unique(self.indices(bought)))

    def subset(self, users: Iterable[int]) -> "ValueFunction":
        """The same function over these users alone, numbered from 0 in the order given."""
        return View(self, self.indices(users), self.indices(()))

    def walk(
        self, bids: Floats, users: Indices, *, spend: float = np.inf, share: float = np.inf
    ) -> GreedyWalk:
        """Take `users` in order of marginal value per cost."""
        return GreedyWalk(self, bids, users, spend, share)

    def early_exits(self, bids: Floats, users: Indices, budget: float) -> tuple[Indices, Floats]:
        """A head start for deferred acceptance: who leaves first, and at what cost per value.

        It may stop anywhere, but no later than when the remaining bids fit the budget.
        """
        return users[:0], np.empty(0)

    def indices(self, users: Iterable[int]) -> Indices:
        """`users` as a checked index array."""
        array = users if isinstance(users, np.ndarray) else np.array(list(users))
        if array.size and (array.dtype.kind not in "iu" or array.ndim != 1):
            raise InputError(f"users must be a list of whole numbers (got {users!r:.60})")
        if array.size and not (array.min() >= 0 and array.max() < len(self)):
            raise InputError(f"users are numbered 0 to {len(self) - 1} (got {users!r:.60})")
        return array.astype(np.intp, copy=False)


class Basket:
    """A set of users with its value. This plain one evaluates every set afresh."""

    def __init__(self, function: ValueFunction, users: Iterable[int]) -> None:
        self._function = function
        self.members = dict.fromkeys(function.indices(users).tolist())
        self._refresh()

    def _refresh(self) -> None:
        self.value = self._worth(self.members)

    def _worth(self, users: Iterable[int]) -> float:
        return self._function.evaluate(np.array(sorted(users), dtype=np.intp))

    def gains(self, users: Indices) -> Floats:
        """V(S + i) − V(S) for each of these non-members."""
        return self._clean([self._worth([*self.members, i]) - self.value for i in users.tolist()])

    def losses(self, users: Indices) -> Floats:
        """V(S) − V(S − i) for each of these members."""
        members = self.members.keys()
        return self._clean([self.value - self._worth(members - {i}) for i in users.tolist()])

    def gain(self, user: int) -> float:
        return float(self.gains(np.array([user]))[0])

    def add(self, user: int) -> None:
        self.members[user] = None
        self._refresh()

    def extend(self, users: Indices) -> None:
        for user in users.tolist():
            self.add(user)

    def remove(self, user: int) -> None:
        del self.members[user]
        self._refresh()

    def copy(self) -> Self:
        twin = copy(self)
        twin.members = dict(self.members)
        return twin

    def _clean(self, differences: ArrayLike) -> Floats:
        """Differences that are only rounding become zero, so that they cannot break a tie."""
        array = np.asarray(differences, dtype=np.float64)
        if (array < -1e-9 * max(self.value, 1e-3)).any():
            raise PluginError(
                f"the value function {self._function!r} fell by {-array.min():.3g} when a user "
                "was added; it must never decrease"
            )
        return np.where(array > 1e-13 * self.value, array, 0.0)


class View(ValueFunction):
    """Some of another function's users, valued on top of what is already owned."""

    def __init__(self, whole: ValueFunction, users: Indices, owned: Indices) -> None:
        super().__init__(len(users))
        self.whole, self.users, self.owned = whole, users, owned
        self.submodular = whole.submodular
        self.is_new = ~np.isin(users, owned)
        self.owned_value = whole.evaluate(owned)

    def evaluate(self, users: Indices) -> float:
        return max(0.0, self.whole.evaluate(self.with_owned(users)) - self.owned_value)

    def with_owned(self, users: Indices) -> Indices:
        return np.union1d(self.users[users], self.owned)

    @property
    def useful(self) -> Mask:
        return super().useful if self.submodular else self.whole.useful[self.users] & self.is_new

    def basket(self, users: Iterable[int] = ()) -> Basket:
        return _ViewBasket(self, users)


class _ViewBasket(Basket):
    def __init__(self, view: View, users: Iterable[int]) -> None:
        chosen = view.indices(users)
        self._view = view
        self._inner = view.whole.basket(view.with_owned(chosen))
        super().__init__(view, chosen)

    def _refresh(self) -> None:
        self.value = max(0.0, self._inner.value - self._view.owned_value)

    def gains(self, users: Indices) -> Floats:
        result, new = np.zeros(len(users)), self._view.is_new[users]
        result[new] = self._inner.gains(self._view.users[users[new]])
        return result

    def losses(self, users: Indices) -> Floats:
        result, new = np.zeros(len(users)), self._view.is_new[users]
        result[new] = self._inner.losses(self._view.users[users[new]])
        return result

    def add(self, user: int) -> None:
        if self._view.is_new[user]:
            self._inner.add(int(self._view.users[user]))
        super().add(user)

    def remove(self, user: int) -> None:
        if self._view.is_new[user]:
            self._inner.remove(int(self._view.users[user]))
        super().remove(user)

    def copy(self) -> Self:
        twin = super().copy()
        twin._inner = self._inner.copy()
        return twin
