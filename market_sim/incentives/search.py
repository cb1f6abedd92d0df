"""The markets that an audit tries when it is not given one, and what it can say of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from market_sim.core.errors import InputError, check_known
from market_sim.core.limits import check_count
from market_sim.core.numeric import Floats, amounts
from market_sim.core.wording import counted
from market_sim.mechanisms import Auction, Mechanism
from market_sim.value import InformationGain, PredictionGain, ValueFunction

ValueOf = Callable[[Floats], ValueFunction]


def random_market(
    rng: np.random.Generator, budget: float, value_of: ValueOf = InformationGain
) -> Auction:
    """Norms alike or spread over orders of magnitude; sometimes a duplicate or a zero bid."""
    if rng.random() < 0.1:  # enough cheap, similar users that no single one dominates
        X = rng.standard_normal((rng.integers(10, 15), 12))
        X = 0.5 * X / np.linalg.norm(X, axis=1, keepdims=True)
        dearest = 0.1
    else:
        X = rng.standard_normal((rng.integers(2, 7), rng.integers(1, 4)))
        X *= 10 ** rng.uniform(-1, 2, (len(X) if rng.random() < 0.5 else 1, 1))
        dearest = rng.choice([0.3, 0.6, 1.05])
    bids = budget * dearest * rng.random(len(X))
    if rng.random() < 0.1:
        X[-1], bids[-1] = X[0], bids[0]
    if rng.random() < 0.1:
        bids[rng.integers(len(bids))] = 0
    return Auction(value_of(X), bids, budget, seed=int(rng.integers(1_000)))


def typical_market(
    rng: np.random.Generator, budget: float, value_of: ValueOf, users: int
) -> Auction:
    """Lognormal costs, half the time heaped as real ones are. The budget buys some of the users."""
    X = rng.standard_normal((users, rng.integers(2, 7))) * rng.lognormal(0, 0.5, (users, 1))
    costs = rng.lognormal(0, 0.5, users)
    if rng.random() < 0.5:
        costs = np.ceil(2 * costs) / 2
    bought = max(1.5, users * rng.uniform(0.05, 0.4))
    return Auction(value_of(X), costs * budget / bought, budget, seed=int(rng.integers(1_000)))


def squeeze(
    mechanism: Mechanism, rng: np.random.Generator, budget: float, value_of: ValueOf
) -> Iterator[Auction]:
    """Among a few overlapping users, raise each winner's bid towards their payment.

    That raises what the other winners must be paid, and may overspend.
    """
    X = rng.standard_normal((rng.integers(3, 6), 2))
    X *= 10 ** rng.uniform(0, 2, (len(X) if rng.random() < 0.5 else 1, 1))
    bids = budget * rng.uniform(0.02, 0.55, len(X))
    auction = Auction(value_of(X), bids, budget, seed=int(rng.integers(1_000)))
    winners, payments = mechanism.decide(auction)
    if len(winners) < 2:
        return
    for user in winners.tolist() * 2:
        if payments[user] > auction.bids[user]:
            auction = auction.with_bids(user, 0.1 * auction.bids[user] + 0.9 * payments[user])
            _, payments = mechanism.decide(auction)
        if payments.sum() > auction.budget:
            yield auction


def tempt(
    mechanism: Mechanism, rng: np.random.Generator, budget: float
) -> Iterator[tuple[Auction, int, float]]:
    """Where a winner's lower bid lowers the value bought, add a dear rival worth in between.

    A rule that takes the better of two choices then drops the winner for bidding less. Yields the
    market, the winner and the lower bid. It needs the information value.
    """
    X, bids = 3 * rng.standard_normal((10, 3)), budget * rng.uniform(0.1, 0.3, 10)
    auction = Auction(InformationGain(X), bids, budget, seed=int(rng.integers(1_000)))
    outcome = mechanism.clear(auction)
    for user in outcome.winners.tolist():
        lower = 0.8 * float(bids[user])
        worse = mechanism.clear(auction.with_bids(user, lower))
        if worse.value < outcome.value * (1 - 1e-6):
            rival = np.eye(X.shape[1])[0] * np.sqrt(np.expm1(outcome.value + worse.value))
            value = InformationGain(np.vstack([X, rival]))
            yield replace(auction, value=value, bids=np.r_[bids, budget]), user, lower


VALUE_OF: dict[str, ValueOf] = {"information": InformationGain, "prediction": PredictionGain}
_LARGE = (400, 50)
_SMALL_FOR_EACH_LARGE = 25


@dataclass(frozen=True)
class Search:
    """`count` random markets: of these `sizes` in turn, or else small ones and a few large ones."""

    count: int = 200
    budget: float = 10.0
    value: str = "information"
    sizes: Sequence[int] | None = None

    def __post_init__(self) -> None:
        check_count("markets", self.count, 1, "audited markets")
        amounts("budget", self.budget, 0)
        check_known("value", self.value, VALUE_OF)
        if self.sizes is None:
            return
        for size in self.sizes:
            check_count("sizes", size, 2, "users")
        if not 0 < len(self.sizes) <= self.count:
            raise InputError("give at least one size, and at least as many markets as sizes")

    @property
    def large_sizes(self) -> list[int]:
        """Of the further markets, which a mechanism with a limit on its size may refuse."""
        if self.sizes is not None:
            return []
        count = max(2, self.count // _SMALL_FOR_EACH_LARGE)
        return [round(size) for size in np.geomspace(*_LARGE, count)[::-1]]

    def markets(self, rng: np.random.Generator) -> Iterator[Auction]:
        for number in range(self.count):
            if self.sizes is None:
                yield random_market(rng, self.budget, VALUE_OF[self.value])
            else:
                yield self.of_size(self.sizes[number % len(self.sizes)], rng)

    def of_size(self, users: int, rng: np.random.Generator) -> Auction:
        return typical_market(rng, self.budget, VALUE_OF[self.value], users)


def in_words(sizes: list[int]) -> str:
    """Such as "200 markets of 2 to 14 users"."""
    span = f"{min(sizes):,}" if min(sizes) == max(sizes) else f"{min(sizes):,} to {max(sizes):,}"
    return f"{counted(len(sizes), 'market')} of {span} users"
