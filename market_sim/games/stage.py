"""One auction as a game, and what a seller would get in it at every bid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices
from market_sim.market.agents.cohort import form_cohorts
from market_sim.market.agents.user import User
from market_sim.market.rules.schema import Followers
from market_sim.market.rules.streams import Purpose
from market_sim.market.rules.world import DrawnWorld
from market_sim.mechanisms import Auction, Mechanism
from market_sim.mechanisms.response import TOLERANCE, withdrawal
from market_sim.study.expansion import Run
from market_sim.value import ValueFunction

_FINE, _COARSE, _FIRST_LOOKS = 400, 40, 5


class Play(NamedTuple):
    """Independent draws of everyone's costs and bids: a row for each draw, a column per seller."""

    costs: Floats
    bids: Floats


@dataclass(frozen=True, eq=False)
class Stage:
    """One auction as a game: its rules and value are fixed, and the bids are open."""

    mechanism: Mechanism
    value: ValueFunction
    budget: float
    dear: float
    """A cost that few exceed."""

    @cached_property
    def grid(self) -> Floats:
        """The bids to try: evenly spaced where costs lie, then wider apart, then a refusal."""
        top = min(self.budget, 1.5 * self.dear or self.budget)
        spans = np.linspace(0, top, _FINE + 1), np.geomspace(top, self.budget, _COARSE)
        return np.append(np.unique(np.concatenate(spans)), withdrawal(self.budget))

    def auction(self, bids: Floats, rng: np.random.Generator) -> Auction:
        return Auction(self.value, bids.copy(), self.budget, int(rng.integers(2**32)))

    def curves(self, auction: Auction, sellers: Indices) -> Floats:
        """For each of `sellers`, at each bid of the grid: whether they win, then their payment."""
        limits = np.full(len(sellers), np.nan)
        if self.mechanism.is_built_in():
            limits = self.mechanism.winning_limits(auction, sellers)
        wins = self.grid < limits[:, None]
        curves = np.stack([wins, wins * self.grid], axis=1)
        for place in np.flatnonzero(np.isnan(limits)):
            curves[place] = self._rerun(auction, int(sellers[place]))
        return curves

    def _rerun(self, auction: Auction, seller: int) -> Floats:
        """Rerun at a few bids, and between any two at which the outcome does not follow one rule.

        The rules are a fixed payment, and the bid plus a fixed amount. Any other payment must be
        straight across the midpoint.
        """
        grid, slack = self.grid, TOLERANCE * self.budget
        seen: dict[int, tuple[bool, float]] = {}

        def at(place: int) -> tuple[bool, float]:
            if place not in seen:
                seen[place] = self.mechanism.outcome_for(auction, seller, grid[place])
            return seen[place]

        looks = np.linspace(0, len(grid) - 2, _FIRST_LOOKS).astype(int).tolist()
        spans = list(zip(looks, [*looks[1:], len(grid) - 1], strict=True))
        while spans:
            low, high = spans.pop()
            (won, paid), (won_too, paid_too), middle = at(low), at(high), (low + high) // 2
            rise, width = paid_too - paid, grid[high] - grid[low]
            if middle == low or (won == won_too and min(abs(rise), abs(rise - width)) <= slack):
                continue
            straight = paid + rise * (grid[middle] - grid[low]) / width
            if not (won == won_too == at(middle)[0] and abs(at(middle)[1] - straight) <= slack):
                spans += [(low, middle), (middle, high)]
        places = sorted(seen)
        known = np.array([seen[place] for place in places], dtype=float).T
        return np.array([np.interp(grid, grid[places], row) for row in known])


def check_bids_only(run: Run) -> None:
    rules = run.point.scenario
    defences = rules.mechanisms[run.mechanism].defences or rules.defences
    if rules.has_lies or defences.bonus:
        raise InputError(
            "this game is about bids alone, so it takes no `lies` and no bonus; to see what other "
            "lies gain, use a run's earnings(), or audit with features and sybils"
        )
    if rules.agents.user and rules.agents.user.utility is not User.utility:
        raise InputError(
            "this game is played for payment less cost, but the scenario's users have a utility of "
            "their own; leave out agents.user, or train them in parallel_env"
        )
    if rules.turnover.response_rate < 1:
        raise InputError(
            "in this game every winner answers; leave out turnover.response_rate, which lowers "
            "all of a seller's gains by one factor and so changes no best bid"
        )
    if not rules.experimenter.budget:
        raise InputError("with no budget there is nothing to play for; give one")


class Lottery:
    """The first round of a run, with everyone present and their costs drawn again and again."""

    def __init__(self, run: Run) -> None:
        self._rules = run.point.scenario
        check_bids_only(run)
        market, self._streams = run.bare_market(), run.streams
        self._world, self.rng = cast(DrawnWorld, market.world), self._streams.rng(Purpose.GAMES)
        self._offer, value = market.open(), market.true_value()
        self.some_costs = self.costs(max(2, 20_000 // len(value)))
        dear = float(np.quantile(self.some_costs, 0.995))
        self.stage = Stage(market.buyer.mechanism, value, self._offer.budget, dear)

    def costs(self, draws: int) -> Floats:
        world, law = self._world, self._rules.costs
        return law.draw(world.population, world.answers, self.rng, draws) * world.cost_factors

    @property
    def alike(self) -> Indices:
        """A label for each seller, shared by those with one stand-alone value and one cost law."""
        own = self._world.costs if self._rules.costs.population_column else 1.0
        traits = np.column_stack([self.stage.value.singles, own * self._world.cost_factors])
        return np.unique(traits.astype(np.float32), axis=0, return_inverse=True)[1].ravel()

    def player(self, entries: list[Followers]) -> Callable[[int], Play]:
        """Gives as many draws as are asked for, with these strategies bidding."""
        users, singles = len(self._world.costs), self.stage.value.singles
        cohorts, everyone = form_cohorts(entries, users, self._streams), np.ones(users, dtype=bool)
        offer = replace(self._offer, worths=lambda: singles)

        def play(draws: int) -> Play:
            costs, bids = self.costs(draws), np.empty((draws, users))
            for own_costs, own_bids in zip(costs, bids, strict=True):
                for cohort in cohorts:
                    cohort.suggest(own_costs, everyone, offer)
                    own_bids[cohort.members] = cohort.suggestions
            return Play(costs, bids)

        return play
