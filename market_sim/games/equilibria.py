"""An approximate Bayes–Nash equilibrium, and what the buyer gets at it."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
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
from market_sim.games.aftermath import cleared
from market_sim.games.choice import one_run
from market_sim.games.dual_averaging import solve
from market_sim.games.exploiting import Exploitability, assessed
from market_sim.games.lie_shares import in_words
from market_sim.games.lottery import Lottery
from market_sim.market.rules.schema import Followers
from market_sim.mechanisms import create
from market_sim.mechanisms.response import responses
from market_sim.selection.welfare import most_welfare
from market_sim.strategies.table import BidTable
from market_sim.study.expansion import ScenarioLike

CLOSE = 0.05
"""A strategy is called an equilibrium if ε is within this share of the mean utility."""
_TRUTHFUL = BidTable.parse({"costs": [0], "quantiles": [[[0]]]})
_SAMPLES, _OUTCOMES, _OPTIMA = 60_000, 4_000, 2_000
_SAMPLES_WITH_LIES = 6_000
_QUICK_USERS, _QUICK_SAMPLES, _QUICK_OUTCOMES = 50, 300_000, 20_000


@dataclass(frozen=True)
class Equilibrium(Exploitability):
    """The best strategy that was found, with its ε and the buyer's outcome on fresh draws.

    Attributes
    ----------
    is_equilibrium
        Whether ε is at most 5% of the utility, and its whole interval at most 10%.
    value, payments
        What the buyer really gets, and what it pays, in a round on average.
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

    _: KW_ONLY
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

        Without `worth`, it is the mean over the types. With lies, it is the mean over those too.
        """
        given, edges = amounts("costs", np.ravel(costs)), self.strategy.worths
        types = range(len(edges) + 1) if worth is None else [np.searchsorted(edges, worth)]
        rows = np.mean([self.strategy.quantiles_at(given, kind) for kind in types], axis=0)
        middles = (rows[:, 1:] + rows[:, :-1]) / 2 if rows.shape[1] > 1 else rows
        return np.asarray(middles.mean(axis=1).reshape(np.shape(costs))[()])

    def save(self, path: Path | str, overwrite: bool = False) -> None:
        """Write the strategy, for a scenario's `{ kind = "bid-table", path = "FILE" }`.

        With lies, its kind is "lie-table".

        A file that market-sim did not write, or that has been edited, needs `overwrite`.
        """
        save(
            Path(path), json.dumps(self.strategy.model_dump(exclude_none=True)).encode(), overwrite
        )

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
            return f"{verdict}: {self._distance}.\nNothing is bought, even with public costs."
        change = f"{abs(self.loss):.1%} {'more' if self.loss < 0 else 'less'}"
        told = "" if self.lies is None else in_words(self.lies, "Lies told")
        lost = "" if np.isnan(self.loss) else f", which is {change} value than with public costs"
        return (
            f"{verdict}: {self._distance}.\n"
            f"The buyer gets a value of {self.value:.4g} ± {self.value_margin:.2g} and pays "
            f"{self.payments:.4g}{lost}.{self._error_in_words}{self._welfare_in_words}{told}"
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
    types: int | None = None,
    samples: int | None = None,
    progress: bool | None = None,
) -> Equilibrium:
    """Find how sellers bid and lie when each knows their own cost and replies best to the rest.

    Parameters
    ----------
    scenario
        A file, a bundled name or a dict. The game is its first round, with everyone present and
        costs drawn from its law. Its strategies only supply the menu of `lies`.
    mechanism
        The position, label or kind of one of the scenario's mechanisms, or any other mechanism.
    overrides
        Scenario keys to set, by dotted name.
    replicate
        Whose population to use. The sellers know each other's features.
    types
        Sellers are sorted by what they are worth alone, into at most this many groups that each
        share a strategy: by default 40, or 10 with lies. ε is still measured for single sellers.
    samples
        How many times to work out one seller's outcomes while solving. Half as many measure ε.
        By default it is 60,000, or 300,000 in a market of up to 50 whose auctions are compiled,
        or 6,000 with lies.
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
    check_count("types", 1 if types is None else types, 1)
    check_count("samples", _SAMPLES if samples is None else samples, 1_000)
    run = one_run(scenario, mechanism, overrides, replicate, "truthful")
    if run.point.scenario.costs.population_column:
        raise InputError("an equilibrium needs a law of costs; give costs.distribution or a path")
    with one_thread(), progress_bar("solving", 1.5, progress) as advance:
        lottery = Lottery(run)
        label, samples = str(run.keys["mechanism"]), samples or _usual_samples(lottery)
        if _truth_is_always_best(lottery):  # then it is the equilibrium that people would pick
            first_look = max(1_000, samples // 20) if lottery.is_about_bids else samples // 3
            found = _assessed(lottery, _TRUTHFUL, label, first_look, samples)
            # A lie may pay too rarely to have been seen so far, and one that pays would be told.
            if found.is_equilibrium and (lottery.is_about_bids or _nobody_would_lie(found)):
                return found
        strategy = solve(lottery, types or (40 if lottery.is_about_bids else 10), samples, advance)
        return _assessed(lottery, strategy, label, samples // 2, samples)


def _usual_samples(lottery: Lottery) -> int:
    if not lottery.is_about_bids:
        return _SAMPLES_WITH_LIES
    return _QUICK_SAMPLES if _is_quick(lottery) else _SAMPLES


def _is_quick(lottery: Lottery) -> bool:
    value = lottery.stage.value
    return len(value) <= _QUICK_USERS and lottery.stage.mechanism.is_compiled_for(value)


def _nobody_would_lie(found: Equilibrium) -> bool:
    return found.epsilon <= CLOSE / 20 * found.utility


def _assessed(
    lottery: Lottery, strategy: BidTable, label: str, samples: int, effort: int
) -> Equilibrium:
    """The strategy's ε from `samples`, and the buyer's outcome from a share of the `effort`."""
    play = lottery.player([Followers.parse({"part": strategy})])
    distance, results = assessed(lottery, play, lottery.alike, samples)
    if results is None:
        draws = min(effort // 10, _QUICK_OUTCOMES if _is_quick(lottery) else _OUTCOMES)
        results = cleared(lottery, play(draws))
    rounds, costs, means = results.rounds, results.costs, results.rounds.mean()
    public = _public_cost_value(lottery, costs)
    bought: dict[str, Any] = {
        "value": float(means["value"]),
        "value_margin": margin(rounds["value"].to_numpy()),
        "payments": float(means["payments"]),
        "loss": float(1 - means["value"] / public) if public else 0.0,
        "costs": tuple(np.quantile(lottery.some_costs, [0, 0.995]).tolist()),
    }
    if (worth := lottery.rules.experimenter.worth) is not None:
        anarchy = _price_of_anarchy(
            lottery, worth, costs[:_OPTIMA], rounds["welfare"][:_OPTIMA].sum()
        )
        bought |= means[["welfare", "surplus"]].to_dict() | {"price_of_anarchy": anarchy}
    return Equilibrium(**vars(distance) | bought, mechanism=label, strategy=strategy)


def _public_cost_value(lottery: Lottery, costs: Floats) -> float:
    stage = lottery.stage
    if stage.budget == np.inf:
        return np.nan
    if stage.value.needs_company:
        return 0.0
    return float(create("knapsack").clear_many(stage.auctions(costs, lottery.rng)).value.mean())


def _price_of_anarchy(
    lottery: Lottery, worth: float, costs: Floats, welfare: float
) -> float | None:
    """`welfare` is the total over these rows of costs."""
    if (value := lottery.stage.value).needs_company:
        return None
    best = sum(most_welfare(value, row, np.arange(len(value)), worth)[1] for row in costs)
    if not best:
        return None
    return float(best / welfare) if welfare > 0 else np.inf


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
