"""All the user agents of a run: letting them act, taking their reports and settling up."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NoReturn

import mesa
import numpy as np

from market_sim.core.errors import InputError, PluginError, blamed_on, checked_reply, suggest
from market_sim.core.numeric import Floats, Indices, amounts, finite_array
from market_sim.market.agents.cohort import Cohort
from market_sim.market.agents.lying import Intentions
from market_sim.market.agents.user import Report, User, name_of, set_cost
from market_sim.market.rules.round import Effort, Offer, Reports, Round
from market_sim.market.rules.world import DrawnWorld, World
from market_sim.population.newcomer import checked_answer, checked_features


class Crowd:
    """A model's user agents, by position. It calls their methods, and checks what they return."""

    def __init__(self, model: mesa.Model, world: DrawnWorld) -> None:
        self._model = model
        self._world = world
        self.users: list[User] = []
        self.cohorts: list[Cohort] = []
        self.labels = np.empty(0, dtype=object)
        """What each user's way of bidding is called in the log."""
        self._called_truthful = np.empty(0, dtype=bool)
        self._bidding: list[Cohort] = []
        self._with_own_cost: list[User] = []

    def enrol(self, cohorts: list[Cohort], user_class: type[User]) -> None:
        """Make an agent for each member of these cohorts, who are the next users in the world."""
        seats = {u: (c, seat) for c in cohorts for seat, u in enumerate(c.members.tolist())}
        first = len(self.users)
        costs = self._world.costs.tolist()
        self.cohorts += cohorts
        self.labels = np.append(self.labels, np.empty(len(seats), dtype=object))
        own_bids = user_class.bid is not User.bid or user_class.report is not User.report
        for cohort in cohorts:
            own = user_class.__name__ + ("" if cohort.label == "truthful" else f" ({cohort.label})")
            self.labels[cohort.members] = own if own_bids else cohort.label
        self._called_truthful = self.labels == "truthful"
        with blamed_on(name_of(user_class)):
            made = [user_class(self._model, *seats[u], costs[u]) for u in sorted(seats)]
        if not all(hasattr(user, "_position") for user in made):
            raise PluginError(f"{name_of(user_class)} must call super().__init__(*arguments)")
        self.users[first:] = made
        if user_class.cost is not User.cost:
            self._with_own_cost += made
        if user_class.utility is not User.utility:
            self._world.own_rules |= {u._position: partial(_checked_utility, u) for u in made}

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
            _blame(user, error)

    def report(self, offer: Offer) -> Reports:
        """Let the strategies suggest bids, then ask everyone who is still there."""
        world = self._world
        owners = offer.sellers[world.present(offer.round)[offer.sellers]]
        selling = np.zeros(len(self.users), dtype=bool)
        selling[owners] = True
        self._bidding = self.cohorts.copy()
        intentions = Intentions(self._bidding, offer, world)
        reserves = intentions.effort(slice(None)).reserves
        for cohort in self._bidding:
            cohort.suggest(reserves, selling, offer)
        bids, features, answers = _ask(self.at(owners), owners, world)
        effort = intentions.effort(owners)
        reports = Reports(owners, bids=bids, features=features, answers=answers, effort=effort)
        for cohort in self._bidding:
            cohort.is_bidding = False
        # A method can also be replaced on one agent, which its class does not show.
        self.labels[owners[self._called_truthful[owners] & (bids != effort.reserves)]] = "custom"
        stayed = world.present(offer.round)[owners]
        if not stayed.all():
            effort = Effort._make(column[stayed] for column in effort)
            reports = replace(reports.take(stayed), effort=effort)
        return intentions.carried_out(reports)

    def settle(self, played: Round) -> Floats:
        """Tell each seller their result and let the strategies learn. Returns the side payments."""
        transfers = np.zeros(len(played.costs))
        for cohort in self._bidding:
            transfers[cohort.members] = cohort.learn(played)
        gains = played.utilities + transfers
        sellers = played.sellers
        totals = {u: u.earnings + gains.item(u._position) for u in self.at(np.flatnonzero(gains))}
        received = played.payments - played.fines
        results = played.answered[sellers].tolist(), received[sellers].tolist()
        _post(totals)
        try:
            for user, won, payment in zip(self.at(sellers), *results, strict=True):
                user.settle(won, payment)
        except Exception as error:
            _blame(user, error)
        _post(totals)  # in case a `settle` has added the result once more
        return transfers

    def attributes(self, names: Sequence[str], positions: Indices) -> dict[str, np.ndarray]:
        """A column for each name, null for users who have no such attribute or hold None in it."""
        users = self.at(positions) if names else []
        return {name: _column(name, users) for name in names}


_IDLE = User.step


def _post(earnings: dict[User, float]) -> None:
    for user, total in earnings.items():
        user.earnings = total


def _checked_utility(user: User, won: bool, payment: float, cost: float) -> float:
    with blamed_on(name := name_of(type(user))):
        gain = user.utility(won, payment, cost)
    with checked_reply(name):
        return float(finite_array("utility", gain, 0))


def _column(name: str, users: list[User]) -> np.ndarray:
    cells: list[Any] = []
    try:
        for user in users:
            cells.append(getattr(user, name, None))
    except Exception as error:
        _blame(user, error)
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


_PLAIN_REPORT = User.report


def _blame(user: User, error: Exception) -> NoReturn:
    """For loops over users, where entering `blamed_on` once for each would be too slow."""
    with blamed_on(name_of(type(user))):
        raise error


def _ask(
    users: Sequence[User], owners: Indices, world: World
) -> tuple[Floats, Floats | None, Floats]:
    """The bids, features and answers of `users`, whose positions are `owners`."""
    bids: list[Any] = []
    in_full: dict[int, Report] = {}
    try:
        for user in users:
            # The plain report only adds the truth to a bid, and making 100,000 of them is slow.
            if getattr(user.report, "__func__", None) is _PLAIN_REPORT:
                bids.append(user.bid())
            else:
                report = in_full[len(bids)] = user.report()
                bids.append(getattr(report, "bid", None))
    except Exception as error:
        _blame(user, error)
    public = world.population.public
    answers = world.answers[owners]
    features = public.features[owners] if in_full else None
    for row, report in in_full.items():
        assert features is not None
        with checked_reply(name_of(type(users[row]))):
            if not isinstance(report, Report):
                raise InputError(f"report must return a Report (got {report!r:.60})")
            features[row] = checked_features(report.features, public)
            answers[row] = checked_answer(report.answer, public)
    if features is not None and np.array_equal(features, public.features[owners]):
        features = None
    return _checked_bids(users, bids), features, answers


def _checked_bids(users: Sequence[User], bids: list[Any]) -> Floats:
    try:
        return amounts("bids", bids)
    except InputError:
        for user, bid in zip(users, bids, strict=True):
            with checked_reply(name_of(type(user))):
                amounts("bid", bid, 0)
        raise
