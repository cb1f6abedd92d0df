"""An approximate Bayes–Nash equilibrium, and what the buyer gets at it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.files import save
from market_sim.core.limits import check_count
from market_sim.core.numeric import Floats, amounts
from market_sim.core.running import one_thread, progress_bar
from market_sim.core.statistics import margin
from market_sim.games.choice import one_run
from market_sim.games.dual_averaging import solve
from market_sim.games.exploiting import Exploitability, measured
from market_sim.games.lottery import Lottery
from market_sim.market.rules.schema import Followers
from market_sim.mechanisms import create
from market_sim.mechanisms.auction import Outcomes
from market_sim.mechanisms.response import responses
from market_sim.selection.welfare import most_welfare
from market_sim.strategies.table import BidTable
from market_sim.study.expansion import ScenarioLike

CLOSE = 0.05
"""A strategy is called an equilibrium if ε is within this share of the mean utility."""
_TRUTHFUL = BidTable.parse({"costs": [0], "quantiles": [[[0]]]})
_SAMPLES, _OUTCOMES, _OPTIMA = 60_000, 4_000, 2_000
_QUICK_USERS, _QUICK_SAMPLES, _QUICK_OUTCOMES = 50, 300_000, 20_000


@dataclass(frozen=True)
class Equilibrium(Exploitability):
    """The best bid function that was found, with its ε and the buyer's outcome on fresh draws.

    Attributes
    ----------
    is_equilibrium
        Whether ε is at most 5% of the utility, and its whole interval at most 10%.
    value, payments
        What the buyer gets and pays in a round, on average.
    value_margin
        Half the width of a 95% interval for `value`.
    loss
        The share of the value lost against the greedy knapsack with public costs. It is 0 if that
        buys nothing, and nan if there is no budget.
    welfare, surplus
        If the experimenter has a `worth`: the mean welfare, and the buyer's part of it.
    price_of_anarchy
        Then also the optimum's mean welfare, with true costs and no budget, ÷ `welfare`. It is this
        equilibrium's, and another could be worse. It is infinite if `welfare` is not positive.
    strategy
        For the `strategies` of a scenario.
    mechanism, costs
        The mechanism's label, and the range in which nearly all costs lie.
    """

    value: float
    value_margin: float
    payments: float
    loss: float
    mechanism: str
    costs: tuple[float, float]
    strategy: BidTable = field(repr=False)
    welfare: float | None = None
    surplus: float | None = None
    price_of_anarchy: float | None = None

    @property
    def is_equilibrium(self) -> bool:
        scale = max(self.utility, 1e-6 * self.costs[1])
        return self.epsilon <= CLOSE * scale and self.high <= 2 * CLOSE * scale

    def bid(self, costs: ArrayLike, worth: float | None = None) -> Floats:
        """The mean bid at each cost, for sellers whose stand-alone value is `worth`.

        Without `worth`, it is the mean over the types.
        """
        given, edges = amounts("costs", np.ravel(costs)), self.strategy.worths
        types = range(len(edges) + 1) if worth is None else [np.searchsorted(edges, worth)]
        rows = np.mean([self.strategy.quantiles_at(given, kind) for kind in types], axis=0)
        middles = (rows[:, 1:] + rows[:, :-1]) / 2 if rows.shape[1] > 1 else rows
        return np.asarray(middles.mean(axis=1).reshape(np.shape(costs))[()])

    def save(self, path: Path | str, overwrite: bool = False) -> None:
        """Write the strategy, for a scenario's `{ kind = "bid-table", path = "FILE" }`.

        A file that market-sim did not write, or that has been edited, needs `overwrite`.
        """
        save(Path(path), json.dumps(self.strategy.model_dump()).encode(), overwrite)

    def __str__(self) -> str:
        verdict = f"This is an approximate equilibrium of {self.mechanism}"
        if self.strategy is _TRUTHFUL:
            verdict = f"Truthful bidding is an approximate equilibrium of {self.mechanism}"
        if not self.is_equilibrium:
            verdict = (
                f"No equilibrium of {self.mechanism} was found; more samples or types may help. "
                "For the bids that were reached"
            )
        if not (self.value or self.payments or self.loss):
            return f"{verdict}: {super().__str__()}.\nNothing is bought, even with public costs."
        change = f"{abs(self.loss):.1%} {'more' if self.loss < 0 else 'less'}"
        lost = "" if np.isnan(self.loss) else f", which is {change} value than with public costs"
        return (
            f"{verdict}: {super().__str__()}.\n"
            f"The buyer gets a value of {self.value:.4g} ± {self.value_margin:.2g} and pays "
            f"{self.payments:.4g}{lost}.{self._welfare_in_words}"
        )

    @property
    def _welfare_in_words(self) -> str:
        if self.welfare is None:
            return ""
        sentence = f"\nWelfare is {self.welfare:.4g}, and the buyer's surplus {self.surplus:.4g}."
        if self.price_of_anarchy is None:
            return sentence
        return f"{sentence} The price of anarchy is {self.price_of_anarchy:.3g}."


def equilibrium(
    scenario: ScenarioLike,
    mechanism: Any = 0,
    *,
    overrides: Mapping[str, Any] | None = None,
    replicate: int = 0,
    types: int = 40,
    samples: int | None = None,
    progress: bool | None = None,
) -> Equilibrium:
    """Find how sellers bid when each knows their own cost and replies best to all the others.

    Parameters
    ----------
    scenario
        A file, a bundled name or a dict. The game is its first round, with everyone present and
        costs drawn from its law. Its strategies play no part.
    mechanism
        The position, label or kind of one of the scenario's mechanisms, or any other mechanism.
    overrides
        Scenario keys to set, by dotted name.
    replicate
        Whose population to use. The sellers know each other's features.
    types
        Sellers are sorted by what they are worth alone, into at most this many groups that each
        share a bid function. ε is still measured for single sellers.
    samples
        How many times to work out one seller's outcomes while solving. Half as many measure ε.
        By default it is 60,000, or 300,000 in a market of up to 50 whose auctions are compiled.
    progress
        Show a progress bar. By default it is shown in a terminal.

    Returns
    -------
    Equilibrium
        Check its `is_equilibrium` before you rely on it. If there are several, this is one.

    Examples
    --------
    >>> import market_sim as ms
    >>> found = ms.equilibrium("ten-sellers", "uniform-price", samples=2_000)
    >>> found.is_equilibrium, float(found.bid(0.25))
    (True, 0.25)
    """
    check_count("types", types, 1)
    check_count("samples", _SAMPLES if samples is None else samples, 1_000)
    run = one_run(scenario, mechanism, overrides, replicate, "truthful")
    if run.point.scenario.costs.population_column:
        raise InputError("an equilibrium needs a law of costs; give costs.distribution or a path")
    with one_thread(), progress_bar("solving", 1.5, progress) as advance:
        lottery = Lottery(run)
        value, label = lottery.stage.value, str(run.keys["mechanism"])
        is_quick = len(value) <= _QUICK_USERS and lottery.stage.mechanism.is_compiled_for(value)
        samples = samples or (_QUICK_SAMPLES if is_quick else _SAMPLES)
        draws = min(samples // 10, _QUICK_OUTCOMES if is_quick else _OUTCOMES)
        found = None
        if _truth_is_always_best(lottery):  # then it is the equilibrium that people would pick
            found = _assessed(lottery, _TRUTHFUL, label, max(1_000, samples // 20), draws)
        if found is None or not found.is_equilibrium:  # a lie may pay too rarely to have been seen
            strategy = solve(lottery, types, samples, advance)
            found = _assessed(lottery, strategy, label, samples // 2, draws)
    return found


def _assessed(
    lottery: Lottery, strategy: BidTable, label: str, samples: int, draws: int
) -> Equilibrium:
    """The strategy's ε from `samples`, and the buyer's outcome over `draws` fresh markets."""
    stage, play = lottery.stage, lottery.player([Followers.parse({"part": strategy})])
    distance = measured(stage, play, lottery.alike, samples, lottery.rng)
    costs, bids = play(draws)
    outcomes, public = stage.mechanism.clear_many(stage.auctions(bids, lottery.rng)), 0.0
    if stage.budget == np.inf:
        public = np.nan
    elif not stage.value.needs_company:
        public = create("knapsack").clear_many(stage.auctions(costs, lottery.rng)).value.mean()
    value, payments = float(outcomes.value.mean()), float(outcomes.payments.sum() / draws)
    bought = value, margin(outcomes.value), payments, float(1 - value / public) if public else 0.0
    low, high = np.quantile(lottery.some_costs, [0, 0.995]).tolist()
    gap = distance.epsilon, distance.low, distance.high, distance.utility
    found = Equilibrium(*gap, *bought, label, (low, high), strategy)
    return _with_welfare(found, lottery, costs, outcomes)


def _with_welfare(
    found: Equilibrium, lottery: Lottery, costs: Floats, outcomes: Outcomes
) -> Equilibrium:
    """The optimum is slow to find, so it is set against the welfare of the first draws only."""
    value, worth = lottery.stage.value, lottery.rules.experimenter.worth
    if worth is None:
        return found
    welfare, ratio = worth * outcomes.value - (costs * outcomes.won).sum(axis=1), None
    if not value.needs_company:
        everyone, own = np.arange(len(value)), float(welfare[:_OPTIMA].sum())
        best = sum(most_welfare(value, row, everyone, worth)[1] for row in costs[:_OPTIMA])
        ratio = (best / own if own > 0 else np.inf) if best else None
    surplus = worth * found.value - lottery.mean_outlay(outcomes)
    return replace(found, welfare=float(welfare.mean()), surplus=surplus, price_of_anarchy=ratio)


def _truth_is_always_best(lottery: Lottery) -> bool:
    """In a hundred draws, does no winner or other seller ever gain by lying, even in hindsight?"""
    stage, rng = lottery.stage, lottery.rng
    for auction in stage.auctions(lottery.costs(100), rng):
        costs, outcome = auction.bids, stage.mechanism.clear(auction)
        sellers = np.append(rng.permutation(outcome.winners)[:1], rng.integers(len(costs)))
        market = stage.mechanism, auction, outcome
        searched = responses(*market, sellers, costs[sellers], thorough=False)
        if any(response.best()[1] for response in searched):
            return False
    return True
