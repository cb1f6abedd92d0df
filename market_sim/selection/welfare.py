"""The set with the most welfare: its value in money, less its members' costs."""

from market_sim.core.numeric import TIE, Floats, Indices, first_best
from market_sim.selection.profit import ProfitWalk, Score
from market_sim.value import Basket, ValueFunction
from market_sim.value.simple import is_additive

EXACT_USERS = 20


def can_be_exact(value: ValueFunction, users: int) -> bool:
    return is_additive(value) or (value.submodular and users <= EXACT_USERS)


def most_welfare(
    value: ValueFunction, costs: Floats, users: Indices, worth: float
) -> tuple[list[int], float]:
    """The best set of these users, and its welfare.

    It is exact if it `can_be_exact`. Otherwise it is the better of two greedy sets.
    """
    if value.submodular:
        users = users[worth * value.singles[users] > costs[users]]
    walks = (ProfitWalk(value, costs, users, Score(worth, 1.0, rate)) for rate in (False, True))
    sets = [(walk.chosen, worth * value(walk.chosen) - costs[walk.chosen].sum()) for walk in walks]
    best, welfare = sets[0] if sets[1][1] <= sets[0][1] * (1 + TIE) else sets[1]
    if is_additive(value) or not can_be_exact(value, len(users)):
        return best, float(welfare)
    search = _Search(costs / worth, best, welfare / worth)
    search.explore(value.basket(), value.basket(users), users)
    return search.best, float(worth * value(search.best) - costs[search.best].sum())


class _Search:
    """Branch and bound for a submodular value, with costs and welfare in units of value."""

    def __init__(self, costs: Floats, best: list[int], welfare: float) -> None:
        self._costs = costs
        self.best, self._welfare = best, welfare

    def _net(self, basket: Basket) -> float:
        return float(basket.value - self._costs[list(basket.members)].sum())

    def explore(self, taken: Basket, possible: Basket, undecided: Indices) -> None:
        """Search the sets between `taken` and `possible`, which is `taken` plus `undecided`."""
        slack = TIE * possible.value
        while True:
            if self._net(taken) > self._welfare + slack:
                self.best, self._welfare = list(taken.members), self._net(taken)
            # A user adds at most what they would add to `taken`, and at least what to `possible`.
            most = taken.gains(undecided) - self._costs[undecided]
            least = possible.losses(undecided) - self._costs[undecided]
            from_below = self._net(taken) + most.clip(min=0).sum()
            from_above = self._net(possible) - least.clip(max=0).sum()
            if not len(undecided) or min(from_below, from_above) <= self._welfare + slack:
                return
            is_out = most <= slack
            is_in = (least > slack) & ~is_out
            if not (is_out.any() or is_in.any()):
                is_out[place := first_best(most)] = True
                larger = taken.copy()
                larger.add(int(undecided[place]))
                self.explore(larger, possible.copy(), undecided[~is_out])
            taken.extend(undecided[is_in])
            for user in undecided[is_out].tolist():
                possible.remove(user)
            undecided = undecided[~is_in & ~is_out]
