"""A person with data to sell."""

from dataclasses import dataclass
from math import inf
from numbers import Real

import mesa

from market_sim.core.errors import PluginError
from market_sim.core.numeric import Floats
from market_sim.market.agents.cohort import Cohort
from market_sim.market.rules.world import DrawnWorld
from market_sim.mechanisms.response import utility
from market_sim.strategies import Strategy


@dataclass(frozen=True, eq=False)
class Report:
    """What one user tells the market in one round. Any of the three may be false.

    Parameters
    ----------
    bid
        The lowest price that they say they will accept.
    features
        The features that they claim.
    answer
        What they hand to the aggregator if they are bought.
    """

    bid: float
    features: Floats
    answer: float


class User(mesa.Agent):
    """A person with data to sell. Override `step`, `bid`, `report`, `utility` or `settle`.

    In each round in which the user is selling, the model calls `step`, then `report`, and after
    the auction `settle`. `position` is their place in `model.users`, and the model keeps
    their `earnings`: their utility so far, side payments included.

    Parameters
    ----------
    model
        The Mesa model, which makes its users itself.
    cohort, seat
        The users who share this one's strategy, and its place among them.
    cost
        Their true cost.
    """

    def __init__(self, model: mesa.Model, cohort: Cohort, seat: int, cost: float) -> None:
        super().__init__(model)
        self._cohort = cohort
        self._seat = seat
        self._world: DrawnWorld = model.world
        self.position = self._position = int(cohort.members[seat])
        self.cost = cost
        self.earnings = 0.0
        self.__dict__.update(model.rules.agents.parameters_of(self))

    @property
    def cost(self) -> float:
        """What giving up their answer really costs. A new one holds until costs are redrawn."""
        return self._world.costs.item(self._position)

    @cost.setter
    def cost(self, cost: float) -> None:
        set_cost(self, cost)

    @property
    def strategy(self) -> Strategy:
        return self._cohort.strategy

    def step(self) -> None:
        """Called at the start of the round, before any bid is worked out."""

    def bid(self) -> float:
        """The lowest price that this user says they will accept: by default, their strategy's."""
        return self._cohort.suggestions[self._seat]

    def report(self) -> Report:
        """Everything that this user says: by default `bid()`, and true features and answer."""
        features = self._world.population.public.features[self._position].copy()
        return Report(self.bid(), features, answer=self._world.answers.item(self._position))

    def utility(self, won: bool, payment: float, cost: float) -> float:
        """What a round's result is worth to this user: by default `payment`, less `cost` if `won`.

        `payment` is net of any fine. It is also asked about results that did not come to pass, so
        it must change nothing.
        """
        return float(utility(won, payment, cost))

    def settle(self, won: bool, payment: float) -> None:
        """Called after the auction, with this user's own result. `payment` is net of any fine."""

    def remove(self) -> None:
        """Leave the market for good. The user keeps their place in `model.users` and the totals."""
        super().remove()
        self._world.dismiss(self._position)


def name_of(user_class: type[User]) -> str:
    return f"the user class {user_class.__name__!r}"


def set_cost(user: User, cost: float) -> None:
    if not (type(cost) is float or isinstance(cost, Real)) or not 0 <= cost < inf:
        raise PluginError(
            f"{name_of(type(user))} has a cost of {cost!r:.60}; give a finite number, zero or more"
        )
    before = user._world.costs.item(user._position)
    user._world.costs[user._position] = cost
    if cost != before:
        user._cohort.reprice(user._seat, cost)
