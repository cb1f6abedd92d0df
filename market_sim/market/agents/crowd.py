"""All the user agents of a run: letting them act, taking their reports and settling up."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import mesa
import numpy as np

from market_sim.core.errors import InputError, PluginError, blamed_on, suggest
from market_sim.core.numeric import Floats, Indices
from market_sim.market.agents import reporting
from market_sim.market.agents.cohort import Cohort
from market_sim.market.agents.lying import Intentions
from market_sim.market.agents.user import User, name_of, set_cost
from market_sim.market.rules import Offer, Reports, Round
from market_sim.market.rules.world import DrawnWorld


class Crowd:
    def __init__(self, model: mesa.Model, world: DrawnWorld) -> None:
        self._model, self._world = model, world
        self.users: list[User] = []
        self.cohorts: list[Cohort] = []
        self.labels = np.empty(0, dtype=object)
        """What each user's way of bidding is called in the log."""
        self._called_truthful = np.empty(0, dtype=bool)
        self._planned: list[Cohort] = []
        self._with_own_cost: list[User] = []

    def enrol(self, cohorts: list[Cohort], user_class: type[User]) -> None:
        """Make an agent for each member of these cohorts, who are the next users in the world."""
        seats = {u: (c, seat) for c in cohorts for seat, u in enumerate(c.members.tolist())}
        first, costs = len(self.users), self._world.costs.tolist()
        self.cohorts += cohorts
        self.labels = np.append(self.labels, np.empty(len(seats), dtype=object))
        own_bids = user_class.bid is not User.bid or user_class.report is not User.report
        for cohort in cohorts:
            self.labels[cohort.members] = _label(cohort, user_class if own_bids else None)
        self._called_truthful = self.labels == "truthful"
        with blamed_on(name_of(user_class)):
            made = [user_class(self._model, *seats[u], costs[u]) for u in sorted(seats)]
        if not all(hasattr(user, "_position") for user in made):
            raise PluginError(f"{name_of(user_class)} must call super().__init__(*arguments)")
        self.users[first:] = made
        if user_class.cost is not User.cost:
            self._with_own_cost += made

    def at(self, positions: Indices) -> list[User]:
        if len(positions) == len(self.users):
            return self.users.copy()
        return [self.users[position] for position in positions.tolist()]

    def step(self, offer: Offer) -> None:
        """Call each seller's `step`, unless an earlier one has removed them."""
        try:
            for user in self.at(offer.sellers):
                acts = getattr(user.step, "__func__", None) is not _IDLE
                if acts and not self._world.is_dismissed(user._position):
                    user.step()
            for user in self._with_own_cost:
                set_cost(user, user.cost)
        except Exception as error:
            reporting.blame(user, error)

    def report(self, offer: Offer) -> Reports:
        """Let the strategies plan, then ask everyone who is still there."""
        world = self._world
        owners = offer.sellers[world.present(offer.round)[offer.sellers]]
        selling = np.zeros(len(self.users), dtype=bool)
        selling[owners] = True
        self._planned = self.cohorts.copy()
        intentions = Intentions(self._planned, offer, world)
        reserves = intentions.effort(slice(None)).reserves
        for cohort in self._planned:
            cohort.plan(reserves, selling, offer)
        said = reporting.ask(self.at(owners), owners, world)
        reports = Reports(owners, *said, intentions.effort(owners))
        for cohort in self._planned:
            cohort.is_bidding = False
        # A method can also be replaced on one agent, which its class does not show.
        is_false = reports.bids != reports.effort.reserves
        self.labels[owners[self._called_truthful[owners] & is_false]] = "custom"
        stayed = world.present(offer.round)[owners]
        return intentions.carried_out(reports if stayed.all() else reporting.only(reports, stayed))

    def settle(self, played: Round) -> Floats:
        """Tell each seller their result and let the strategies learn. Returns the side payments."""
        sellers, utilities = played.sellers, played.utilities
        gainers = self.at(np.flatnonzero(utilities))
        before = [user.earnings for user in gainers]
        results = played.won[sellers].tolist(), (played.payments - played.fines)[sellers].tolist()
        try:
            for user, won, payment in zip(self.at(sellers), *results, strict=True):
                user.settle(won, payment)
        except Exception as error:
            reporting.blame(user, error)
        for user, earned in zip(gainers, before, strict=True):
            if user.earnings == earned:  # an override of `settle` that keeps no accounts
                user.earnings += utilities.item(user._position)
        transfers = np.zeros(len(played.costs))
        for cohort in self._planned:
            transfers[cohort.members] = cohort.learn(played)
        for user in self.at(np.flatnonzero(transfers)):
            user.earnings += transfers.item(user._position)
        return transfers

    def attributes(self, names: Sequence[str], positions: Indices) -> dict[str, np.ndarray]:
        """A column for each name, null for users who have no such attribute or hold None in it."""
        users = self.at(positions) if names else []
        return {name: _column(name, users) for name in names}


_IDLE = User.step


def _label(cohort: Cohort, overriding: type[User] | None) -> str:
    if overriding is None:
        return cohort.label
    if cohort.label == "truthful":
        return overriding.__name__
    return f"{overriding.__name__} ({cohort.label})"


def _column(name: str, users: list[User]) -> np.ndarray:
    cells: list[Any] = []
    try:
        for user in users:
            cells.append(getattr(user, name, None))
    except Exception as error:
        reporting.blame(user, error)
    if users and not any(hasattr(user, name) for user in users):
        known = [key for key in dir(users[0]) if not key.startswith("_")]
        raise InputError(
            f"log.attributes: {name_of(type(users[0]))} has no {name!r}. {suggest(name, known)}"
        )
    as_text = any(isinstance(cell, str) for cell in cells)
    for user, cell in zip(users, cells, strict=True):
        if not (cell is None or isinstance(cell, str if as_text else Real | np.bool_)):
            raise PluginError(
                f"{name_of(type(user))} holds {cell!r:.60} in {name!r}; an attribute that is "
                "logged must be a number for all users, or text for all"
            )
    return np.array(cells, dtype=object if as_text else float)
