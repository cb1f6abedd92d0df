"""A scenario's first round as a game, with everyone's costs drawn again and again."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices
from market_sim.games.stage import Play, Stage
from market_sim.market.agents.cohort import Cohort, form_cohorts
from market_sim.market.agents.user import User
from market_sim.market.rules.round import Offer
from market_sim.market.rules.schema import Followers
from market_sim.market.rules.streams import Purpose
from market_sim.market.rules.world import DrawnWorld
from market_sim.mechanisms.auction import Outcomes
from market_sim.study.expansion import Run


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
        self.rules = run.point.scenario
        check_bids_only(run)
        market, self._streams = run.bare_market(), run.streams
        self.defences = market.defences
        self._world, self.rng = cast(DrawnWorld, market.world), self._streams.rng(Purpose.GAMES)
        self._offer, value = market.open(), market.true_value()
        self.some_costs = self.costs(max(2, 20_000 // len(value)))
        dear = float(np.quantile(self.some_costs, 0.995))
        self.stage = Stage(market.buyer.mechanism, value, self._offer.budget, dear)

    def costs(self, draws: int) -> Floats:
        world, law = self._world, self.rules.costs
        return law.draw(world.population, world.answers, self.rng, draws) * world.cost_factors

    def mean_outlay(self, outcomes: Outcomes) -> float:
        """What the buyer spends in an auction, with fees and checks."""
        checks = self.defences.check_rate * self.defences.check_cost * outcomes.won.sum()
        return float(outcomes.payments.sum() * (1 + self.rules.terms.fee) + checks) / len(
            outcomes.won
        )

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

        def play(draws: int) -> Play:
            costs, bids = self.costs(draws), np.empty((draws, users))
            for cohort in cohorts:
                if cohort.strategy.acts_alone():
                    fill_bids(cohort.in_copies(users, draws), offer, costs, bids)
                else:
                    for draw in range(draws):
                        fill_bids(cohort, offer, costs[draw, None], bids[draw, None])
            return Play(costs, bids)

        return play


def fill_bids(cohort: Cohort, offer: Offer, costs: Floats, bids: Floats) -> None:
    """Write a cohort's bids into `bids`, which like `costs` has a row for each copy of a market."""
    tiled = replace(offer, worths=lambda: np.tile(offer.worths(), len(costs)))
    cohort.suggest(costs.ravel(), np.ones(costs.size, dtype=bool), tiled)
    bids.flat[cohort.members] = cohort.suggestions
