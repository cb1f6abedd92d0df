"""One episode in many copies of a market: all at once where that is possible, or one by one."""

from dataclasses import replace
from typing import Protocol, cast

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.games.episodes import OBSERVED, with_seed
from market_sim.games.lottery import fill_bids
from market_sim.games.parallel import MarketEnv
from market_sim.market.agents.cohort import form_cohorts
from market_sim.market.rules.streams import Purpose
from market_sim.market.rules.world import DrawnWorld
from market_sim.mechanisms import Mechanism
from market_sim.mechanisms.auction import Auctions
from market_sim.mechanisms.response import utility
from market_sim.study.expansion import Run


class Copies(Protocol):
    """Arrays have a row for each copy, and a column for each controlled user."""

    seen: Floats
    """The latest observations, along a third axis."""

    def play(self, bids: Floats) -> Floats:
        """Play a round, and return the rewards."""

    def close(self) -> None: ...


def obstacle(run: Run, controlled: list[int]) -> str | None:
    """What keeps this run's copies from being played together, if anything."""
    rules = run.point.scenario
    entry, turnover = rules.mechanisms[run.mechanism], rules.turnover
    has_others = len(controlled) < run.point.source.shape[0]
    found = {
        "a cumulative market": rules.market == "cumulative",
        "agents of your own": rules.agents.classes(),
        "a mechanism that learns": type(entry.part).after is not Mechanism.after,
        "arrivals or departures": turnover.late_share or turnover.leave_rate,
        "costs that depend on answers": rules.costs.answer_correlation,
        "a total budget": rules.experimenter.total_budget is not None,
        "a privacy share": rules.costs.privacy_share,
        "a bonus": (entry.defences or rules.defences).bonus,
        "lies beyond the bid": has_others and rules.has_lies,
        "a strategy of your own, or one that sees more than its own outcome": has_others
        and not all(followers.part.acts_alone() for followers in rules.strategies),
    }
    return next((name for name, is_there in found.items() if is_there), None)


class Together:
    """Copies that share their people's features, and have costs and coins of their own.

    The first copy draws just what the run itself would.
    """

    def __init__(self, run: Run, controlled: list[int], copies: int) -> None:
        self._rules, self._streams, self._controlled = run.point.scenario, run.streams, controlled
        market = run.bare_market()
        self._world, self._offer = cast(DrawnWorld, market.world), market.open()
        self._mechanism, self._value = market.buyer.mechanism, market.true_value()
        self._mechanism.check(self._value)
        self._offer = replace(self._offer, worths=self._worths)
        users = len(self._value)
        cohorts = form_cohorts(self._rules.strategies, users, self._streams, controlled)
        self._cohorts = [cohort.in_copies(users, copies) for cohort in cohorts]
        self._costs = self._drawn_costs(copies)
        self.seen = np.zeros((copies, len(controlled), len(OBSERVED)))
        self.seen[..., 0], self.seen[..., 1:3] = self._costs[:, controlled], 1

    @property
    def is_compiled(self) -> bool:
        return self._mechanism.is_compiled_for(self._value)

    def _worths(self) -> Floats:
        return self._value.singles

    def _drawn_costs(self, copies: int) -> Floats:
        world, rng = self._world, self._streams.rng(Purpose.COSTS, self._offer.round)
        drawn = self._rules.costs.draw(world.population, world.answers, rng, copies)
        return drawn * world.cost_factors

    def play(self, bids: Floats) -> Floats:
        offer, own, copies = self._offer, self._controlled, len(bids)
        all_bids = np.empty(self._costs.shape)
        all_bids[:, own] = bids
        for cohort in self._cohorts:
            fill_bids(cohort, offer, self._costs, all_bids)
        seeds = self._world.coins(offer.round) + np.arange(copies)
        auctions = Auctions(self._value, all_bids, offer.budget, seeds)
        outcomes = self._mechanism.clear_many(auctions, valued=False)
        responsive = self._world.responsive(offer.round, copies)
        answered, payments = outcomes.won & responsive, outcomes.payments * responsive
        gains: Floats = utility(answered, payments, self._costs)
        for cohort in self._cohorts:
            cohort.show(all_bids.ravel(), answered.ravel(), payments.ravel(), gains=gains.ravel())
        self._offer = replace(offer, round=offer.round + 1)
        goes_on = offer.round < self._rules.rounds
        if goes_on and self._rules.costs.redraw:
            self._costs = self._drawn_costs(copies)
        seen = self._costs[:, own], offer.round + 1, goes_on, answered[:, own], payments[:, own]
        self.seen = np.stack(np.broadcast_arrays(*seen), axis=-1, dtype=float)
        return gains[:, own]

    def close(self) -> None:
        """They hold nothing that needs closing."""


class Apart:
    """Copies that each run the whole model. Each has the run's seed plus its own number."""

    def __init__(self, run: Run, controlled: list[int], copies: int) -> None:
        seeds = range(run.point.scenario.seed, run.point.scenario.seed + copies)
        self._markets = [MarketEnv(with_seed(run, seed), controlled, True) for seed in seeds]
        self.seen = np.array([list(market.reset()[0].values()) for market in self._markets])

    def play(self, bids: Floats) -> Floats:
        results = [
            market.step(dict(zip(market.agents, row, strict=True)))
            for market, row in zip(self._markets, bids, strict=True)
        ]
        self.seen, rewards = (
            np.array([list(r[part].values()) for r in results]) for part in (0, 1)
        )
        return rewards

    def close(self) -> None:
        for market in self._markets:
            market.close()
