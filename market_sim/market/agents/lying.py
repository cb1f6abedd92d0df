"""Deciding on the strategies' lies beyond the bid, and carrying them out."""

from functools import partial

import numpy as np

from market_sim.core.numeric import Indices
from market_sim.market.agents.cohort import Cohort
from market_sim.market.rules.conduct import given_answers, with_lies
from market_sim.market.rules.round import Effort, Offer, Reports
from market_sim.market.rules.world import World
from market_sim.strategies import Situation
from market_sim.strategies.lies import ANSWERS, HONEST, Misreport

_CAREFUL = ANSWERS.index("careful")


class Intentions:
    """What everyone means to do in this round, with an entry for every user."""

    def __init__(self, cohorts: list[Cohort], offer: Offer, world: World) -> None:
        self._world, users = world, len(world.costs)
        self._liars = [(cohort.members, cohort.liars) for cohort in cohorts if cohort.liars]
        self._bonus, self._at_stake = np.zeros(users), np.ones(users)
        self._at_stake[offer.sellers] = offer.at_stake
        self.conduct = Misreport(*(np.full(users, truth) for truth in HONEST))
        if self._liars or offer.bonus:
            self._decide(offer)

    def _decide(self, offer: Offer) -> None:
        costs, answer, saving = self._world.costs, self.conduct.answer, self.conduct.saving
        selling = np.isin(np.arange(len(costs)), offer.sellers)
        bonuses = np.zeros((len(ANSWERS), len(costs)))
        bonuses[:, offer.sellers] = offer.bonus or 0
        for members, liars in self._liars:
            known = costs[members], selling[members], offer.round, offer.budget, liars.rng
            chosen = liars.choose(Situation(*known, partial(offer.worths_of, members)))
            for column, own in zip(self.conduct, chosen, strict=True):
                column[members] = own
            if liars.is_calculating:
                at_stake = bonuses[_CAREFUL, members] - bonuses[answer[members], members]
                careful = members[at_stake >= saving[members] * costs[members]]
                answer[careful], saving[careful] = _CAREFUL, 0
        self._bonus = bonuses[answer, np.arange(len(costs))]

    def effort(self, users: Indices | slice) -> Effort:
        costs = self._world.costs[users] * (1 - self.conduct.saving[users])
        careless = self.conduct.answer[users] != _CAREFUL
        return Effort.of(careless, costs, self._at_stake[users], self._bonus[users])

    def carried_out(self, reports: Reports) -> Reports:
        """The sellers' reports with these lies told on top."""
        if not self._liars:
            return reports
        true, public = self._world.answers, self._world.population.public
        answers, sellers = true.copy(), reports.sellers
        answers[sellers] = reports.answers
        for members, liars in self._liars:
            own = self.conduct.among(members), answers[members], members
            answers[members] = given_answers(*own, true, public, liars.rng)
        return with_lies(reports, self.conduct.among(sellers), answers[sellers], public)
