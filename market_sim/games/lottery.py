"""A scenario's first round as a game, with everyone's costs drawn again and again."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices
from market_sim.games.lying import LyingStage
from market_sim.games.stage import Game, Play, Stage
from market_sim.market.agents.cohort import Cohort, form_cohorts
from market_sim.market.agents.lying import Intentions
from market_sim.market.agents.user import User
from market_sim.market.rules.market import Market, assemble
from market_sim.market.rules.round import Offer
from market_sim.market.rules.schema import Followers
from market_sim.market.rules.streams import Purpose
from market_sim.market.rules.world import DrawnWorld
from market_sim.population import Turnover
from market_sim.strategies.lies import Misreport
from market_sim.study.expansion import Run

_MOST_LIES, _MOST_IDENTITIES = 64, 10


def check_game(run: Run) -> None:
    rules = run.point.scenario
    if len(rules.menu) > _MOST_LIES or any(w.identities > _MOST_IDENTITIES for w in rules.menu):
        raise InputError(
            f"a game takes up to {_MOST_LIES} combinations of lies, and {_MOST_IDENTITIES} "
            "identities; list fewer values under `lies`"
        )
    if rules.agents.user and rules.agents.user.cls.utility is not User.utility:
        raise InputError(
            "this game is played for payment less cost, but the scenario's users have a utility of "
            "their own; leave out agents.user, or train them in parallel_env"
        )
    if rules.turnover.response_rate < 1:
        raise InputError(
            "in this game every winner answers; leave out turnover.response_rate, which lowers "
            "all of a seller's gains by one factor and so changes no best bid"
        )
    if rules.costs.privacy_share:
        raise InputError(
            "in this game a seller's lot does not depend on who else is bought; leave out "
            "costs.privacy_share, or train sellers in parallel_env"
        )
    if not rules.experimenter.most_in_a_round:
        raise InputError("with a budget of zero there is nothing to play for; raise it")


class Lottery:
    """The first round of a run, with everyone present and their costs drawn again and again."""

    def __init__(self, run: Run) -> None:
        check_game(run)
        self.rules, self._run, self._streams = run.point.scenario, run, run.streams
        market, self.rng = self.one_shot_market(), self._streams.rng(Purpose.GAMES)
        self._world, self.defences = cast(DrawnWorld, market.world), market.defences
        self._offer, value = market.open(), market.true_value()
        self.some_costs = self.costs(max(2, 20_000 // len(value)))
        dear = float(np.quantile(self.some_costs, 0.995))
        self.stage = Stage(market.buyer.mechanism, value, self._offer.budget, dear)
        self.menu, self.game = self.rules.menu, cast(Game, self.stage)
        self.is_about_bids = len(self.menu) == 1 and not self.defences.bonus
        if not self.is_about_bids:
            self.game = LyingStage(self.stage, market, self.menu)

    def one_shot_market(self) -> Market:
        """A market in which all rounds are like the first: everyone is there, and none banned."""
        rules, entry = self.rules, self.rules.mechanisms[self._run.mechanism]
        money, defences = rules.experimenter, entry.defences or rules.defences
        share = np.inf if money.total_budget is None else money.total_budget / rules.rounds
        money = money.model_copy(update={"budget": min(money.budget, share), "total_budget": None})
        rules = rules.model_copy(
            update={"experimenter": money, "market": "repeated", "turnover": Turnover()}
        )
        entry = entry.model_copy(update={"defences": defences.model_copy(update={"ban": False})})
        return assemble(rules, entry, DrawnWorld(rules, self._run.population(), self._streams))

    def costs(self, draws: int) -> Floats:
        world, law = self._world, self.rules.costs
        return law.draw(world.population, world.answers, self.rng, draws) * world.cost_factors

    @property
    def alike(self) -> Indices:
        """A label for each seller, shared by those with one stand-alone value and one cost law."""
        own = self._world.costs if self.rules.costs.population_column else 1.0
        traits = np.column_stack([self.stage.value.singles, own * self._world.cost_factors])
        return np.unique(traits.astype(np.float32), axis=0, return_inverse=True)[1].ravel()

    def player(self, entries: list[Followers]) -> Callable[[int], Play]:
        """Gives as many draws as are asked for, with these strategies bidding."""
        users = len(self._world.costs)
        cohorts = form_cohorts(entries, users, self._streams)
        offer = replace(self._offer, worths=lambda: self.stage.value.singles)

        def only_bids(draws: int) -> Play:
            costs, bids = self.costs(draws), np.empty((draws, users))
            for cohort in cohorts:
                if cohort.strategy.acts_alone():
                    fill_bids(cohort.in_copies(users, draws), offer, costs, bids)
                else:
                    for draw in range(draws):
                        fill_bids(cohort, offer, costs[draw, None], bids[draw, None])
            return Play(costs, bids, np.zeros(bids.shape, dtype=np.intp))

        def with_lies(draws: int) -> Play:
            costs, bids, lies = self.costs(draws), np.empty((draws, users)), []
            for own_costs, own_bids in zip(costs, bids, strict=True):
                self._world.costs = own_costs
                intentions = Intentions(cohorts, offer, self._world)
                for cohort in cohorts:
                    reserves = intentions.effort(slice(None)).reserves
                    fill_bids(cohort, offer, reserves[None], own_bids[None])
                lies.append(self.places_of(intentions.conduct))
            return Play(costs, bids, np.array(lies))

        return only_bids if self.is_about_bids else with_lies

    def places_of(self, conduct: Misreport | None) -> Indices:
        """Where each seller's conduct stands on the menu."""
        if conduct is None:
            return np.zeros(len(self._world.costs), dtype=np.intp)
        places = {way: place for place, way in enumerate(self.menu)}
        return np.array(
            [places[Misreport(*own)] for own in zip(*(c.tolist() for c in conduct), strict=True)]
        )


def fill_bids(cohort: Cohort, offer: Offer, costs: Floats, bids: Floats) -> None:
    """Write a cohort's bids into `bids`, which like `costs` has a row for each copy of a market."""
    tiled = replace(offer, worths=lambda: np.tile(offer.worths(), len(costs)))
    cohort.suggest(costs.ravel(), np.ones(costs.size, dtype=bool), tiled)
    bids.flat[cohort.members] = cohort.suggestions
