"""The markets that an audit tries when it is not given one, and what it can say of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from market_sim.core.errors import InputError, suggest
from market_sim.core.limits import check_limit
from market_sim.core.numeric import Floats, amounts
from market_sim.incentives.markets import random_market, typical_market
from market_sim.mechanisms import Auction
from market_sim.value import InformationGain, PredictionGain, ValueFunction

VALUES: dict[str, Callable[[Floats], ValueFunction]] = {
    "information": InformationGain,
    "prediction": PredictionGain,
}
_LARGE, _SMALL_FOR_EACH_LARGE = (400, 50), 25


@dataclass(frozen=True)
class Search:
    """`count` random markets: of these `sizes` in turn, or else small ones and a few large ones."""

    count: int = 200
    budget: float = 10.0
    value: str = "information"
    sizes: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.count < 1:
            raise InputError("markets must be 1 or more")
        check_limit("audited markets", self.count, "search fewer")
        amounts("budget", self.budget, 0)
        if self.value not in VALUES:
            raise InputError(f"unknown value {self.value!r}. {suggest(self.value, VALUES)}")
        if self.sizes is None:
            return
        if not len(self.sizes) or not all(isinstance(n, int) and n >= 2 for n in self.sizes):
            raise InputError(f"sizes lists numbers of users, each 2 or more (got {self.sizes!r})")
        if len(self.sizes) > self.count:
            raise InputError(
                f"{len(self.sizes)} sizes need at least as many markets; raise markets"
            )
        check_limit("users", max(self.sizes), "audit smaller markets")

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
                yield random_market(rng, self.budget, VALUES[self.value])
            else:
                yield self.of_size(self.sizes[number % len(self.sizes)], rng)

    def of_size(self, users: int, rng: np.random.Generator) -> Auction:
        return typical_market(rng, self.budget, VALUES[self.value], users)


def counted(sizes: list[int]) -> str:
    """Such as "200 markets of 2 to 14 users"."""
    span = f"{min(sizes):,}" if min(sizes) == max(sizes) else f"{min(sizes):,} to {max(sizes):,}"
    return f"{len(sizes):,} market{'s' if len(sizes) > 1 else ''} of {span} users"
