"""One market under audit: the reruns that its checks share, and verdicts from many tosses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from market_sim.core.errors import InputError, check_known
from market_sim.core.limits import check_count
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.market.defences import NO_DEFENCES, Defences
from market_sim.mechanisms import Auction, Mechanism, Outcome
from market_sim.mechanisms.auction import Auctions
from market_sim.mechanisms.response import TOLERANCE, Response, responses


@dataclass(frozen=True)
class Options:
    """What an audit was asked to try, beyond the checks that always run."""

    pairs: bool = False
    rounds: int = 1
    market: str = "repeated"
    coins: int | None = None
    notion: str = "universal"
    features: bool = False
    sybils: int = 1
    defences: Defences = NO_DEFENCES
    chances_to_err: int = 1
    """How many statistical verdicts the audit may reach. They share its false alarms."""

    def __post_init__(self) -> None:
        check_known("market", self.market, ("repeated", "cumulative"))
        check_known("notion", self.notion, ("universal", "expectation"))
        check_count("rounds", self.rounds, 1)
        check_count("coins", 1 if self.coins is None else self.coins, 1)
        check_count("sybils", self.sybils, 1, "identities")
        if self.market != "repeated" and self.rounds == 1:
            raise InputError("market (--market) is for holding out; add rounds (--rounds) above 1")
        if not isinstance(self.features, bool | np.bool_):
            raise InputError(f"features is True or False (got {self.features!r:.60})")
        has_lies = self.features or self.sybils > 1 or self.defences.bonus
        if self.defences != NO_DEFENCES and not has_lies:
            raise InputError(
                "spot checks bear only on false features and sybils; ask for one of those too"
            )
        if self.on_average and has_lies:
            raise InputError(
                'notion="expectation" tries false bids only; audit features and sybils without it'
            )

    @property
    def on_average(self) -> bool:
        return self.notion == "expectation"

    @property
    def tosses(self) -> int:
        return self.coins or (200 if self.on_average else 1)


@dataclass(frozen=True, eq=False)
class Trial:
    """The auction's bids are the true costs, and only `users` may deviate."""

    mechanism: Mechanism
    auction: Auction
    users: Indices
    options: Options
    is_first_toss: bool = True
    """Checks that average over tosses of their own need to see a market only once."""
    on_user: Callable[[], None] = lambda: None
    """Called whenever one user's deviations have been tried."""

    def each_user(self) -> Iterator[int]:
        for user in self.users.tolist():
            yield user
            self.on_user()

    @property
    def slack(self) -> float:
        return TOLERANCE * self.auction.scale

    @cached_property
    def outcome(self) -> Outcome:
        return self.mechanism.clear(self.auction)

    @cached_property
    def won(self) -> Mask:
        return np.isin(np.arange(len(self.auction.bids)), self.outcome.winners)

    @cached_property
    def responses(self) -> list[Response]:
        """Each user's outcomes at other bids, starting with whoever can gain most."""
        costs = self.auction.bids[self.users]
        searched = []
        for response in responses(self.mechanism, self.auction, self.outcome, self.users, costs):
            searched.append(response)
            self.on_user()
        return sorted(searched, key=lambda response: -response.best()[1])


FALSE_ALARMS = 0.01
"""The most that an audit's chance of any wrong statistical verdict can be."""
FRESH = 1_000_000
"""Tosses from this one on have played no part in choosing what to test."""
_STAKES = np.array([0.05, 0.15, 0.4, 0.7, 0.95])
_AT_A_TIME = 50


def tossed(auction: Auction, toss: int) -> Auction:
    """The same market with other coins. Toss 0 is its own."""
    if not toss:
        return auction
    seed = np.random.SeedSequence([auction.seed, toss]).generate_state(1)[0]
    return replace(auction, seed=int(seed))


def at_tosses(auction: Auction, tosses: range) -> Auctions:
    """The market at each of these tosses."""
    seeds = np.array([tossed(auction, toss).seed for toss in tosses])
    bids = np.tile(auction.bids, (len(seeds), 1))
    return Auctions(auction.value, bids, auction.budget, seeds=seeds)


def proven_mean(draw: Callable[[range], Floats], worst: float, tosses: int, odds: float) -> float:
    """The mean of what `draw` gives for each toss if it is surely above zero, and otherwise 0.

    We bet on the draws, which must be at least −`worst`. If their mean is not positive, the chance
    that our wealth ever multiplies by `odds` is below 1/`odds`, however skewed they are (Ville).
    """
    draws: list[float] = []
    while len(draws) < tosses:
        draws += draw(range(FRESH + len(draws), FRESH + len(draws) + _AT_A_TIME)).tolist()
        if sum(draws) <= 0 or min(draws) < -worst * (1 + 1e-9):
            break
        wealth = np.log1p(np.outer(_STAKES, draws) / worst).sum(axis=1)
        if scipy.special.logsumexp(wealth, b=1 / len(_STAKES)) >= np.log(odds):
            return float(np.mean(draws))
    return 0.0
