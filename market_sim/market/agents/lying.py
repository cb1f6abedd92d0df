"""Carrying out the strategies' lies beyond the bid."""

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.market.agents.cohort import Cohort
from market_sim.market.rules.round import Effort, Offer, Reports
from market_sim.market.rules.world import World
from market_sim.population import Public
from market_sim.strategies import Situation
from market_sim.strategies.lies import ANSWERS, Conduct

_CAREFUL, _RANDOM, _SAME = range(len(ANSWERS))


class Intentions:
    """What everyone means to do in this round, with an entry for every user."""

    def __init__(self, cohorts: list[Cohort], offer: Offer, world: World) -> None:
        self._world, users = world, len(world.costs)
        self._liars = [(cohort.members, cohort.liars) for cohort in cohorts if cohort.liars]
        self._saving = self._bonus = np.zeros(users)
        self._at_stake = np.ones(users)
        self._at_stake[offer.sellers] = offer.at_stake
        self._conduct = Conduct(
            np.ones(users), np.zeros(users, np.intp), np.zeros(users), np.ones(users, np.intp)
        )
        if self._liars or offer.bonus:
            self._decide(offer)

    def _decide(self, offer: Offer) -> None:
        costs, answer = self._world.costs, self._conduct.answer
        selling = np.isin(np.arange(len(costs)), offer.sellers)
        bonuses, self._saving = np.zeros((len(ANSWERS), len(costs))), np.zeros(len(costs))
        bonuses[:, offer.sellers] = offer.bonus or 0
        for members, liars in self._liars:
            known = costs[members], selling[members], offer.round, offer.budget, liars.rng
            for column, chosen in zip(self._conduct, liars.choose(Situation(*known)), strict=True):
                column[members] = chosen
            if liars.lies.calculating:
                at_stake = bonuses[_CAREFUL, members] - bonuses[answer[members], members]
                answer[members[at_stake >= liars.lies.effort * costs[members]]] = _CAREFUL
            self._saving[members] = liars.lies.effort * (answer[members] != _CAREFUL)
        self._bonus = bonuses[answer, np.arange(len(costs))]

    def effort(self, users: Indices | slice) -> Effort:
        costs = self._world.costs[users] * (1 - self._saving[users])
        careless = self._conduct.answer[users] != _CAREFUL
        return Effort.of(careless, costs, self._at_stake[users], self._bonus[users])

    def carried_out(self, reports: Reports) -> Reports:
        """The sellers' reports with these lies told on top."""
        if not self._liars:
            return reports
        sellers, features = reports.sellers, reports.features
        factors, aliases = self._conduct.exaggerate[sellers], self._conduct.identities[sellers] - 1
        if (factors != 1).any():
            truth = self._world.population.public.features[sellers]
            features = factors[:, None] * (truth if features is None else features)
        seats = np.arange(len(sellers))
        rows = np.append(seats, np.repeat(seats, aliases))
        claimed, answers = None if features is None else features[rows], self._answers(reports)
        return Reports(sellers[rows], reports.bids[rows], claimed, answers[rows], reports.effort)

    def _answers(self, reports: Reports) -> Floats:
        true, public = self._world.answers, self._world.population.public
        answers, median = true.copy(), np.quantile(true, 0.5, method="lower")
        answers[reports.sellers] = reports.answers
        for members, liars in self._liars:
            ways = answers[members], liars.rng.choice(true, len(members)), median
            given = np.choose(self._conduct.answer[members], ways)
            slant, feature = self._conduct.slant[members], liars.lies.slant_feature
            pull = slant if feature is None else slant * public.features[members, feature]
            answers[members] = _possible(given + pull, public, liars.rng)
        return answers[reports.sellers]


def _possible(answers: Floats, public: Public, rng: np.random.Generator) -> Floats:
    """Yes/no answers and counts are rounded at random, which keeps a slant's mean."""
    if public.family == "gaussian":
        return answers
    return np.floor(answers + rng.random(len(answers))).clip(0, 1 if public.binary else None)
