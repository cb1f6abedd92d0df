"""One market under audit, with the reruns that its checks share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.limits import check_limit
from market_sim.core.numeric import Indices, Mask
from market_sim.mechanisms import Auction, Mechanism, Outcome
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
    chances_to_err: int = 1
    """How many statistical verdicts the audit may reach. They share its false alarms."""

    def __post_init__(self) -> None:
        choices = {"market": ("repeated", "cumulative"), "notion": ("universal", "expectation")}
        for name, (first, second) in choices.items():
            if (given := getattr(self, name)) not in (first, second):
                raise InputError(f'{name} is "{first}" or "{second}" (got {given!r})')
        for name in ("rounds", "coins", "sybils"):
            given = getattr(self, name)
            if given is not None and not (isinstance(given, int | np.integer) and given >= 1):
                raise InputError(f"{name} must be 1 or more, and a whole number (got {given!r})")
        check_limit("coins", self.tosses, "toss fewer")
        check_limit("rounds", self.rounds, "audit a shorter run")
        check_limit("identities", self.sybils, "try fewer sybils")
        if self.market != "repeated" and self.rounds == 1:
            raise InputError("market (--market) is for holding out; add rounds (--rounds) above 1")
        if not isinstance(self.features, bool | np.bool_):
            raise InputError(f"features is True or False (got {self.features!r:.60})")
        if self.on_average and (self.features or self.sybils > 1):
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
        return TOLERANCE * self.auction.budget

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
