"""The markets that an audit tries when it is not given one, and what it can say of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from market_sim.core.errors import InputError, check_known
from market_sim.core.limits import check_count
from market_sim.core.numeric import Floats, amounts
from market_sim.core.wording import counted
from market_sim.mechanisms import Auction
from market_sim.value import InformationGain, PredictionGain

_VALUES = {"information": InformationGain, "prediction": PredictionGain}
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
        check_known("value", self.value, _VALUES)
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
                yield self.small_market(rng)
            else:
                yield self.of_size(self.sizes[number % len(self.sizes)], rng)

    def market(self, X: Floats, bids: Floats, rng: np.random.Generator) -> Auction:
        """These users under the search's value and budget, with coins of their own."""
        return Auction(_VALUES[self.value](X), bids, self.budget, seed=int(rng.integers(1_000)))

    def small_market(self, rng: np.random.Generator) -> Auction:
        """Norms alike or spread over orders of magnitude; sometimes a duplicate or a zero bid."""
        if rng.random() < 0.1:  # enough cheap, similar users that no single one dominates
            X = rng.standard_normal((rng.integers(10, 15), 12))
            X = 0.5 * X / np.linalg.norm(X, axis=1, keepdims=True)
            dearest = 0.1
        else:
            X = rng.standard_normal((rng.integers(2, 7), rng.integers(1, 4)))
            X *= 10 ** rng.uniform(-1, 2, (len(X) if rng.random() < 0.5 else 1, 1))
            dearest = rng.choice([0.3, 0.6, 1.05])
        bids = self.budget * dearest * rng.random(len(X))
        if rng.random() < 0.1:
            X[-1], bids[-1] = X[0], bids[0]
        if rng.random() < 0.1:
            bids[rng.integers(len(bids))] = 0
        return self.market(X, bids, rng)

    def of_size(self, users: int, rng: np.random.Generator) -> Auction:
        """Lognormal costs, half the time heaped as real ones are. The budget buys some users."""
        X = rng.standard_normal((users, rng.integers(2, 7))) * rng.lognormal(0, 0.5, (users, 1))
        costs = rng.lognormal(0, 0.5, users)
        if rng.random() < 0.5:
            costs = np.ceil(2 * costs) / 2
        bought = max(1.5, users * rng.uniform(0.05, 0.4))
        return self.market(X, costs * self.budget / bought, rng)


def in_words(sizes: list[int]) -> str:
    """Such as "200 markets of 2 to 14 users"."""
    span = f"{min(sizes):,}" if min(sizes) == max(sizes) else f"{min(sizes):,} to {max(sizes):,}"
    return f"{counted(len(sizes), 'market')} of {span} users"
