"""An approximate Bayes–Nash equilibrium, and what the buyer gets at it."""

import json
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.files import save
from market_sim.core.numeric import Floats, amounts
from market_sim.core.running import progress_bar
from market_sim.core.statistics import margin
from market_sim.games.bayesian_game import ANY_GAME, BayesianGame, check_game
from market_sim.games.dual_averaging import solve
from market_sim.games.exploitability import Exploitability, assess
from market_sim.games.outcomes import Outcomes, lies_in_words, outcomes_of_bids
from market_sim.market.schema import Followers
from market_sim.market.spec import MarketSpec, Tool
from market_sim.mechanisms import create
from market_sim.mechanisms.response import responses
from market_sim.selection.welfare import most_welfare
from market_sim.strategies.table import BidTable

EQUILIBRIUM = Tool(
    "equilibrium",
    honours=f"{ANY_GAME.honours} recovery strategies.lies",
    lists={"strategies": "It finds the strategies, and takes only their lies.", **ANY_GAME.lists},
    refuses=ANY_GAME.refuses,
)
_EPSILON_SHARE = 0.05
"""A strategy is called an equilibrium if ε is within this share of the mean utility."""
_TRUTHFUL = BidTable.parse({"costs": [0], "quantiles": [[[0]]]})
_QUICK_USERS = 50  # a market is quick if it has no more, and its auctions are compiled
_SAMPLES, _QUICK_SAMPLES, _SAMPLES_WITH_LIES = 60_000, 300_000, 6_000
_OUTCOMES, _QUICK_OUTCOMES = 4_000, 20_000
_OPTIMA = 2_000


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
        return self.epsilon <= _EPSILON_SHARE * scale and self.high <= 2 * _EPSILON_SHARE * scale

    def bid(self, costs: ArrayLike, worth: float | None = None) -> Floats:
        """The mean bid at each cost, for sellers whose stand-alone value is `worth`.

        Without `worth`, it is the mean over the types. With lies, it is the mean over those too.
        """
        given = amounts("costs", np.ravel(costs))
        edges = self.strategy.worths
        types = range(len(edges) + 1) if worth is None else [np.searchsorted(edges, worth)]
        rows = np.mean([self.strategy.quantiles_at(given, kind) for kind in types], axis=0)
        middles = (rows[:, 1:] + rows[:, :-1]) / 2 if rows.shape[1] > 1 else rows
        return np.asarray(middles.mean(axis=1).reshape(np.shape(costs))[()])

    def save(self, path: Path | str, overwrite: bool = False) -> None:
        """Write the strategy, for a scenario's `{ kind = "bid-table", path = "FILE" }`.

        With lies, its kind is "lie-table".

        A file that market-sim did not write, or that has been edited, needs `overwrite`.
        """
        text = json.dumps(self.strategy.model_dump(exclude_none=True))
        save(Path(path), text.encode(), overwrite)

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
        told = "" if self.lies is None else lies_in_words(self.lies, "Lies told")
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


def find_equilibrium(
    spec: MarketSpec,
    replicate: int,
    *,
    types: int | None = None,
    samples: int | None = None,
    progress: bool | None = None,
) -> Equilibrium:
    """Truthful bidding if that is an equilibrium, and otherwise what dual averaging reaches."""
    if spec.costs.population_column:
        raise InputError("an equilibrium needs a law of costs; give costs.distribution or a path")
    check_game(spec, EQUILIBRIUM)
    with progress_bar("solving", 1.5, progress) as advance:
        game = BayesianGame(spec, replicate)
        samples = samples or _default_samples(game)
        if _truth_is_always_best(game):  # then it is the equilibrium that people would pick
            first_look = max(1_000, samples // 20) if game.bids_only else samples // 3
            found = _evaluate(game, _TRUTHFUL, first_look, samples // 10)
            # A lie may pay too rarely to have been seen so far, and one that pays would be told.
            no_lie_pays = game.bids_only or found.epsilon <= _EPSILON_SHARE / 20 * found.utility
            if found.is_equilibrium and no_lie_pays:
                return found
        strategy = solve(game, types or (40 if game.bids_only else 10), samples, advance)
        return _evaluate(game, strategy, samples // 2, samples // 10)


def _default_samples(game: BayesianGame) -> int:
    if not game.bids_only:
        return _SAMPLES_WITH_LIES
    return _QUICK_SAMPLES if _is_quick(game) else _SAMPLES


def _is_quick(game: BayesianGame) -> bool:
    return len(game.value) <= _QUICK_USERS and game.bidding.mechanism.is_compiled_for(game.value)


def _evaluate(game: BayesianGame, strategy: BidTable, samples: int, draws: int) -> Equilibrium:
    """The strategy's ε from `samples`, and the buyer's outcome from up to `draws` fresh rounds."""
    sampler = game.sampler([Followers.parse({"part": strategy})])
    found, outcomes = assess(game, sampler, game.symmetry_classes, samples)
    if outcomes is None:
        draws = min(draws, _QUICK_OUTCOMES if _is_quick(game) else _OUTCOMES)
        outcomes = outcomes_of_bids(game, sampler(draws))
    means = outcomes.rounds.mean()
    value = float(means["value"])
    found = replace(found, value=value, value_margin=margin(outcomes.rounds["value"].to_numpy()))
    public = _public_cost_value(game, outcomes.costs)
    has_worth = game.spec.experimenter.worth is not None
    return Equilibrium(
        **vars(found),
        payments=float(means["payments"]),
        loss=1 - value / public if public else 0.0,
        mechanism=game.spec.label,
        costs=(float(game.cost_sample.min()), game.bidding.cost_p995),
        strategy=strategy,
        welfare=float(means["welfare"]) if has_worth else None,
        surplus=float(means["surplus"]) if has_worth else None,
        price_of_anarchy=_price_of_anarchy(game, outcomes),
    )


def _public_cost_value(game: BayesianGame, costs: Floats) -> float:
    """The mean value that the greedy knapsack buys at these rows of true costs."""
    if game.bidding.budget == np.inf:
        return np.nan
    if game.value.needs_company:
        return 0.0
    return float(create("knapsack").clear_many(game.bidding.auctions(costs, game.rng)).value.mean())


def _price_of_anarchy(game: BayesianGame, outcomes: Outcomes) -> float | None:
    worth = game.spec.experimenter.worth
    if worth is None or game.value.needs_company:
        return None
    everyone = np.arange(len(game.value))
    costs = outcomes.costs[:_OPTIMA]
    best = sum(most_welfare(game.value, row, everyone, worth)[1] for row in costs)
    if not best:
        return None
    welfare = outcomes.rounds["welfare"][:_OPTIMA].sum()
    return float(best / welfare) if welfare > 0 else np.inf


def _truth_is_always_best(game: BayesianGame) -> bool:
    """In a hundred draws, does no winner or other seller ever gain by lying, even in hindsight?"""
    mechanism = game.bidding.mechanism
    for auction in game.bidding.auctions(game.costs(100), game.rng):
        outcome = mechanism.clear(auction)
        a_winner = game.rng.permutation(outcome.winners)[:1]
        sellers = np.append(a_winner, game.rng.integers(len(game.value)))
        costs = auction.bids[sellers]
        searched = responses(mechanism, auction, outcome, sellers, costs, thorough=False)
        if any(response.best()[1] for response in searched):
            return False
    return True
