"""The private facts of a run. They do not depend on the mechanism, so comparisons are paired."""

import numpy as np

from market_sim.core.numeric import Floats, Mask
from market_sim.market.rules.schema import Rules
from market_sim.market.rules.streams import Purpose, Streams
from market_sim.mechanisms.response import Utility
from market_sim.population import Population
from market_sim.population.newcomer import Newcomer


class World:
    """Who is there, with their true costs and answers. In this plain one nothing ever changes."""

    def __init__(self, population: Population, costs: Floats, answers: Floats, seed: int) -> None:
        self.population, self.answers, self._seed = population, answers, seed
        self.streams = Streams(seed, 0)
        self.costs = costs
        """The one home of each user's true cost."""
        self.own_rules: dict[int, Utility] = {}
        """The utilities of the users who have one of their own."""

    def advance(self, round: int) -> None:
        """Let time pass until this round. Several markets may share a world, and each asks."""

    def present(self, round: int) -> Mask:
        return np.ones(len(self.costs), dtype=bool)

    def responsive(self, round: int, *copies: int) -> Mask:
        """Who would answer if they won this round. With a number of `copies`, a row for each."""
        return np.ones((*copies, len(self.costs)), dtype=bool)

    def coins(self, round: int) -> int:
        """The seed of this round's auction."""
        return self._seed + round - 1

    def luck(self, purpose: Purpose, round: int) -> np.random.Generator:
        """For a round's privacy noise or spot checks."""
        return self.streams.rng(purpose, round)


class DrawnWorld(World):
    """The world of one replicate of a scenario, in which people come and go and costs move."""

    def __init__(self, rules: Rules, population: Population, streams: Streams) -> None:
        if _needs_lottery(rules, population):
            order = streams.rng(Purpose.LOTTERY).permutation(len(population))
            population = population.in_order(order)
        answers = population.answers(streams.rng(Purpose.NOISE, 1))
        super().__init__(population, np.empty(0), answers, streams.root)
        self._rules, self.streams, self._round = rules, streams, 0
        self.cost_factors = rules.costs.group_factors(population, streams.rng(Purpose.GROUP_COSTS))
        self._first, self._last = rules.turnover.schedule(
            len(population), rules.rounds, streams.rng(Purpose.TURNOVER)
        )
        self._stated_answers: dict[int, float] = {}
        self._draw_costs(1)

    def advance(self, round: int) -> None:
        is_new, self._round = round > max(self._round, 1), round
        costs, new_noise = self._rules.costs, self._rules.market == "repeated"
        if is_new and new_noise:
            self.answers = self.population.answers(self.streams.rng(Purpose.NOISE, round))
            self.answers[list(self._stated_answers)] = list(self._stated_answers.values())
        if is_new and (costs.redraw or (new_noise and costs.answer_correlation)):
            self._draw_costs(round if costs.redraw else 1)

    def present(self, round: int) -> Mask:
        return np.asarray((self._first <= round) & (round <= self._last))

    def responsive(self, round: int, *copies: int) -> Mask:
        if (rate := self._rules.turnover.response_rate) == 1:
            return super().responsive(round, *copies)
        return self.streams.rng(Purpose.RESPONSE, round).random((*copies, len(self.costs))) < rate

    def coins(self, round: int) -> int:
        return self.streams.seed(Purpose.MECHANISM, round)

    def dismiss(self, user: int) -> None:
        self._last[user] = 0

    def is_dismissed(self, user: int) -> bool:
        return not self._last.item(user)

    def admit(self, newcomer: Newcomer) -> int:
        """Add a person, who sells from the next round on. Returns their position."""
        user, before = len(self.population), self.population
        self.population = newcomer.join(before)
        if newcomer.answer is not None:
            answer = self._stated_answers[user] = newcomer.answer
        else:
            answer = self.population.answers(self.streams.rng(Purpose.NOISE, 1))[user]
        fellows = before.public.groups == self.population.public.groups[user]
        self.answers = np.append(self.answers, answer)
        self.costs = np.append(self.costs, newcomer.cost)
        self.cost_factors = np.append(self.cost_factors, self.cost_factors[fellows.argmax()])
        self._first = np.append(self._first, self._round + 1)
        self._last = np.append(self._last, np.iinfo(np.intp).max)
        return user

    def _draw_costs(self, round: int) -> None:
        rng = self.streams.rng(Purpose.COSTS, round)
        self.costs = self._rules.costs.draw(self.population, self.answers, rng) * self.cost_factors


def _needs_lottery(rules: Rules, population: Population) -> bool:
    """A tie goes to whoever comes first, and a table's rows may be sorted by anything."""
    is_table = population.recorded_answers is not None
    is_listed = any(valuation.lists_users for valuation in rules.valuations())
    return is_table and not is_listed and rules.costs.can_tie(population)
