"""Deciding on the strategies' lies beyond the bid, and carrying them out."""

import numpy as np

from market_sim.core.numeric import Indices
from market_sim.market.agents.cohort import Cohort
from market_sim.market.rules.misreports import given_answers, with_lies
from market_sim.market.rules.round import Effort, Offer, Reports
from market_sim.market.rules.world import World
from market_sim.strategies.lies import ANSWERS, HONEST, Misreport

_CAREFUL = ANSWERS.index("careful")


class Intentions:
    """What everyone means to do in this round, with an entry for every user."""

    def __init__(self, cohorts: list[Cohort], offer: Offer, world: World) -> None:
        users = len(world.costs)
        self._world = world
        self._liars = [(cohort, cohort.liars) for cohort in cohorts if cohort.liars]
        self._bonus = np.zeros(users)
        self._at_stake = np.ones(users)
        self._at_stake[offer.sellers] = offer.at_stake
        self.misreport = Misreport(*(np.full(users, truth) for truth in HONEST))
        if self._liars or offer.bonus:
            self._decide(offer)

    def _decide(self, offer: Offer) -> None:
        costs = self._world.costs
        answer = self.misreport.answer
        selling = np.isin(np.arange(len(costs)), offer.sellers)
        bonuses = np.zeros((len(ANSWERS), len(costs)))
        bonuses[:, offer.sellers] = offer.bonus or 0
        for cohort, liars in self._liars:
            members = cohort.members
            chosen = liars.choose(cohort.situation(costs, selling, offer, liars.rng))
            for column, own in zip(self.misreport, chosen, strict=True):
                column[members] = own
            if liars.is_calculating:
                at_stake = bonuses[_CAREFUL, members] - bonuses[answer[members], members]
                careful = members[at_stake >= self.misreport.saving[members] * costs[members]]
                answer[careful] = _CAREFUL
                self.misreport.saving[careful] = 0
        self._bonus = bonuses[answer, np.arange(len(costs))]

    def effort(self, users: Indices | slice) -> Effort:
        costs = self._world.costs[users] * (1 - self.misreport.saving[users])
        careless = self.misreport.answer[users] != _CAREFUL
        return Effort.of(careless, costs, self._at_stake[users], self._bonus[users])

    def carried_out(self, reports: Reports) -> Reports:
        """The sellers' reports with these lies told on top."""
        if not self._liars:
            return reports
        true = self._world.answers
        public = self._world.population.public
        sellers = reports.sellers
        answers = true.copy()
        answers[sellers] = reports.answers
        for cohort, liars in self._liars:
            users = cohort.members
            misreport = self.misreport.among(users)
            answers[users] = given_answers(
                misreport, answers[users], users, true, public, liars.rng
            )
        return with_lies(reports, self.misreport.among(sellers), answers[sellers], public)
