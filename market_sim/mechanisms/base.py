"""What a mechanism is given, what it returns and what it promises."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError, PluginError, blamed_on, checked_reply
from market_sim.core.limits import check_count
from market_sim.core.numeric import Floats, Indices, amounts, first_best
from market_sim.core.registry import Component, Registry
from market_sim.selection import affordable
from market_sim.value import ValueFunction

if TYPE_CHECKING:
    import pandas as pd

Allocation = tuple[Sequence[int] | Indices, Floats]
"""The winners, and a payment for every user."""


@dataclass
class _Tally:
    """How often the coins of an auction, or of any copy of it, have been asked for."""

    count: int = 0


@dataclass(frozen=True, eq=False)
class Auction:
    """All that a mechanism may know. True costs and answers are not here.

    Parameters
    ----------
    value
        What each set of users is worth, such as `InformationGain(X)`.
    bids
        What each user asks. It cannot be changed.
    budget
        The most that may be spent.
    seed
        Behind `coins`.
    focus
        Set by audits of built-in mechanisms, when only this user's payment will be read.
    """

    value: ValueFunction
    bids: Floats
    budget: float
    seed: int = 0
    focus: int | None = None
    _tosses: _Tally = field(default_factory=_Tally, repr=False)

    @classmethod
    def checked(
        cls, value: ValueFunction, bids: ArrayLike, budget: float, seed: int, name: str = "bids"
    ) -> Self:
        if not isinstance(value, ValueFunction):
            raise InputError(
                "value must be a value function, such as InformationGain(X); wrap a function "
                "of your own as market_sim.value.SetFunction(users, function)"
            )
        own_bids = amounts(name, bids).copy()
        if len(own_bids) != len(value):
            raise InputError(
                f"there are {len(own_bids)} {name} for {len(value)} users; give one each"
            )
        check_count("seed", seed, 0)
        return cls(value, own_bids, float(amounts("budget", budget, 0)), int(seed))

    def __post_init__(self) -> None:
        self.bids.flags.writeable = False

    @cached_property
    def eligible(self) -> Indices:
        """Users who bid within the budget and are worth something."""
        return affordable(self.value, self.bids, self.budget)

    @cached_property
    def best_single(self) -> int:
        """The most valuable eligible user."""
        return int(self.eligible[first_best(self.value.singles[self.eligible])])

    def coins(self) -> np.random.Generator:
        """The same random numbers at every call. Draw what you need before reading any bid."""
        self._tosses.count += 1
        return np.random.default_rng(self.seed)

    def with_bids(self, users: ArrayLike, bids: ArrayLike) -> "Auction":
        changed = self.bids.copy()
        changed[np.asarray(users)] = bids
        return replace(self, bids=changed)

    def needs_price(self, user: int) -> bool:
        return self.focus is None or user == self.focus

    def award(self, winners: Sequence[int] | Indices, prices: ArrayLike) -> Allocation:
        """Pay `prices` (one, or one per winner) to `winners` and nothing to the rest."""
        payments = np.zeros(len(self.bids))
        payments[np.asarray(winners, dtype=np.intp)] = prices
        # A winner who tied within rounding must not be paid a last digit less than they bid.
        hair_short = (payments < self.bids) & (payments >= self.bids * (1 - 1e-11))
        return winners, np.where(hair_short, self.bids, payments)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of one auction.

    Attributes
    ----------
    winners
        The winners' positions, in rising order.
    payments, bids
        What every user is paid, and what they asked.
    value
        What the winners are worth together.
    chances
        If the mechanism samples, each user's chance of winning at their bid.
    used_coins
        Whether the mechanism asked for its coins, so that another seed may give another result.
    """

    winners: Indices
    payments: Floats
    value: float
    bids: Floats
    chances: Floats | None = None
    used_coins: bool = False

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        users = np.arange(len(self.bids))
        won = np.isin(users, self.winners)
        return pd.DataFrame({"user": users, "bid": self.bids, "won": won, "payment": self.payments})

    def _repr_html_(self) -> str:
        table = self.to_frame().iloc[self.winners].drop(columns="won")
        return (
            f"<p>{len(self.winners)} of {len(self.bids)} users win; paid {self.payments.sum():.6g}"
            f" for a value of {self.value:.6g}.</p>{table.to_html(index=False, max_rows=20)}"
        )


@dataclass(frozen=True)
class Promises:
    """What a mechanism claims to hold in every round. `audit` tests these claims.

    Parameters
    ----------
    truthful
        No user can gain by a false bid.
    individually_rational
        Winners are paid at least their bids.
    within_budget
        Payments never pass the budget.
    ratio
        The optimum with public costs is at most this many times the value bought.
    ratio_for
        The values for which that ratio holds.
    in_expectation
        The ratio holds on average over the coins.
    """

    truthful: bool = False
    individually_rational: bool = True
    within_budget: bool = True
    ratio: float | None = None
    ratio_for: Literal["submodular", "additive", "symmetric", "unit-norm Gaussian"] = "submodular"
    in_expectation: bool = False

    def describe_ratio(self) -> str:
        if self.ratio is None:
            return "none known"
        on_average = ", in expectation" if self.in_expectation else ""
        return f"{self.ratio:.3g} for {self.ratio_for} values{on_average}"


class Mechanism(Component):
    """A rule from bids to winners and payments. To add one, subclass it and write `allocate`.

    Parameters
    ----------
    **keys
        A subclass's annotated fields. They become keys of its entry in `mechanisms` in a scenario.
    """

    needs_submodular: ClassVar[bool] = False
    starts_from_singles: ClassVar[bool] = False
    """It builds on what users are worth alone, and buys nobody if that is nothing."""

    @abstractmethod
    def allocate(self, auction: Auction) -> Allocation:
        """Choose and pay. Called only when somebody is eligible, and must change nothing."""

    def promises(self) -> Promises:
        return Promises(individually_rational=False, within_budget=False)

    def after(self, auction: Auction) -> "Mechanism":
        """The mechanism for the next round. One that learns returns a changed copy."""
        return self

    def check(self, value: ValueFunction) -> None:
        """Raise InputError if this mechanism cannot take this value function."""
        is_blind = self.starts_from_singles and value.needs_company
        if is_blind or (self.needs_submodular and not value.submodular):
            raise InputError(
                f"{self.kind} needs a submodular value, and this one is not; "
                "use deferred-acceptance, or the 'group-information' value"
            )

    @classmethod
    def examples(cls, budget: float) -> list[dict[str, Any]]:
        """Parameters that suit this budget, for listings and tests: one set per variant."""
        return [{}]

    def inclusion_chances(self, auction: Auction) -> Floats | None:
        """For a mechanism that samples users: each one's chance of winning at their bid.

        A market then weights each answer by one over that chance.
        """
        return None

    def _branches(self) -> list[tuple[float, Callable[[Auction], Allocation]]]:
        """For built-ins that toss one coin: each rule that it can pick, with its chance.

        Comparisons then average over the rules, which takes the coin's luck out of them.
        """
        return []

    def winning_limits(self, auction: Auction, users: Indices) -> Floats:
        """For pay-as-bid built-ins: the bid below which each user provably wins, and above which
        they lose; nan where nothing is proven. It spares an audit its search.
        """
        return np.full(len(users), np.nan)

    def decide(self, auction: Auction) -> tuple[Indices, Floats]:
        """`allocate`, with its answer checked for sense."""
        self.check(auction.value)
        eligible = auction.eligible
        is_blind = self.starts_from_singles and not auction.value.singles[eligible].any()
        if is_blind or not len(eligible):
            return eligible[:0], np.zeros(len(auction.bids))
        with blamed_on(f"the mechanism {self.kind!r}"):
            answer = self.allocate(auction)
        try:
            chosen, paid = answer
            listed = auction.value.indices(chosen)
            winners, payments = np.sort(listed), amounts("payments", paid)
            if (winners[1:] == winners[:-1]).any() or len(payments) != len(auction.bids):
                raise InputError("a winner is repeated, or there is not one payment per user")
        except (TypeError, ValueError) as error:
            raise PluginError(
                f"the mechanism {self.kind!r} returned nonsense ({error}); "
                "return auction.award(winners, prices)"
            ) from None
        return winners, payments

    def next_round(self, auction: Auction) -> "Mechanism":
        """`after`, with its answer checked for sense."""
        with blamed_on(f"the mechanism {self.kind!r}"):
            successor = self.after(auction)
        if not isinstance(successor, Mechanism):
            raise PluginError(f"`after` of the mechanism {self.kind!r} must return a mechanism")
        return successor

    def clear(self, auction: Auction) -> Outcome:
        tosses = auction._tosses.count
        winners, payments = self.decide(auction)
        worth, chances = auction.value.evaluate(winners), self._checked_chances(auction, winners)
        return Outcome(
            winners, payments, worth, auction.bids, chances, auction._tosses.count > tosses
        )

    def _checked_chances(self, auction: Auction, winners: Indices) -> Floats | None:
        with blamed_on(name := f"the mechanism {self.kind!r}"):
            chances = self.inclusion_chances(auction)
        if chances is None:
            return None
        with checked_reply(name):
            chances = amounts("chances", chances).reshape(auction.bids.shape)
            if not chances[winners].all():
                raise InputError("a winner's inclusion chance must be above zero")
        return chances

    def outcome_for(self, auction: Auction, user: int, bid: float) -> tuple[bool, float]:
        """Rerun with one bid changed: does that user win, and what are they paid?"""
        changed = auction.with_bids(user, bid)
        if self.is_built_in():  # others may need every payment to work out one
            changed = replace(changed, focus=user)
        winners, payments = self.decide(changed)
        return bool(user in winners), float(payments[user])


class _FunctionMechanism(Mechanism):
    """Wraps a function from an auction to its allocation."""

    def allocate(self, auction: Auction) -> Allocation:
        allocation: Allocation = type(self).origin(auction)
        return allocation


MECHANISMS: Registry[Mechanism] = Registry("mechanism", "market_sim.mechanisms", _FunctionMechanism)
"""The known mechanisms. Decorate a class with its `register` to use that class's `kind` by name."""
MECHANISMS.hints = {
    "pay-as-bid": "That is 'knapsack'.",
    "flat-price": "That is 'posted-price', with a price.",
    "recommended": "Its auction is 'sampled-prices' with clock_below = 50. For the whole "
    "pipeline, start from: market-sim new --like your-table",
}
