"""What can be put around any mechanism: terms of payment, an overhead, and whole cents."""

from abc import abstractmethod
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices
from market_sim.core.settings import Settings
from market_sim.mechanisms.auction import Allocation, Allocations, Auction, Auctions, Outcome
from market_sim.mechanisms.base import Mechanism, Promises
from market_sim.mechanisms.response import withdrawal
from market_sim.value import ValueFunction

# Above this, the relative tolerance for ties would be more than a tenth of a cent.
_LARGEST_BUDGET = 1e9
_FEW_CENTS = 0.10
_OneOrMany = TypeVar("_OneOrMany", Auction, Auctions)


class Terms(Settings):
    """A platform's fee, and the least and the most that one person may be paid.

    Parameters
    ----------
    **keys
        `fee`, `min_payment` and `max_payment`, as under `[terms]` in a scenario.

    Examples
    --------
    >>> import market_sim as ms
    >>> from market_sim.mechanisms import Terms, create
    >>> rule = Terms(fee=0.25, max_payment=2.5).around(create("uniform-price"))
    >>> value = ms.InformationGain([[1, 0], [0, 1], [1, 1]])
    >>> ms.clear(rule, value, bids=[1, 2, 4], budget=7.5).payments.tolist()
    [2.5, 2.5, 0.0]
    """

    fee: float = Field(
        0.0, ge=0, description="A share of each payment, paid on top of it and within the budget."
    )
    min_payment: float = Field(
        0.0, ge=0, description="Lower bids are raised to this, and their ties go by lottery."
    )
    max_payment: float | None = Field(
        None, gt=0, description="Higher bids lose, and no price is above it."
    )

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        if self.fee > 1:
            raise ValueError(f"fee is a share; for {self.fee:g}%, write {self.fee / 100:g}")
        if self.max_payment and self.min_payment > self.max_payment:
            raise ValueError("min_payment is above max_payment; lower it, or raise the other")
        return self

    def around(self, mechanism: Mechanism, in_lottery_order: bool = False) -> Mechanism:
        """The mechanism under these terms. Say so if a lottery has already ordered the users."""
        if not (self.fee or self.min_payment or self.max_payment):
            return mechanism
        terms = Terms(fee=self.fee, min_payment=self.min_payment, max_payment=self.max_payment)
        draws_lots = bool(self.min_payment) and not in_lottery_order
        return WithTerms(inner=mechanism, terms=terms, draws_lots=draws_lots)

    def in_cents(self) -> "Terms":
        """With the limits moved inwards to whole cents."""
        limits = {"min_payment": _cents(self.min_payment, ROUND_CEILING)}
        if self.max_payment:
            limits["max_payment"] = _cents(self.max_payment, ROUND_FLOOR)
        return Terms.parse({"fee": self.fee, **limits})

    def fees_in_cents(self, payments: Floats) -> Floats:
        """Each within a cent of its share. They add up to the fee on the total, rounded up."""
        so_far = np.ceil((np.rint(100 * payments).cumsum() * self.fee * (1 - 1e-14)).round(6))
        return np.asarray(np.diff(so_far, prepend=0) / 100)


class _Wrapper(Mechanism):
    """Runs the `inner` mechanism on a changed auction."""

    inner: Mechanism

    def is_built_in(self) -> bool:  # type: ignore[override]
        return self.inner.is_built_in()

    def promises(self) -> Promises:
        return replace(self.inner.promises(), ratio=None)

    def check(self, value: ValueFunction) -> None:
        self.inner.check(value)

    def check_budget(self, budget: float) -> None:
        self.inner.check_budget(budget)

    def is_compiled_for(self, value: ValueFunction) -> bool:
        return self.inner.is_compiled_for(value)

    @abstractmethod
    def inner_auction(self, auction: Auction) -> Auction: ...

    def inclusion_chances(self, auction: Auction) -> Floats | None:
        return self.inner.inclusion_chances(self.inner_auction(auction))

    def after(self, auction: Auction) -> Mechanism:
        successor = self.inner.next_round(self.inner_auction(auction))
        return self if successor is self.inner else self.model_copy(update={"inner": successor})


class WithTerms(_Wrapper):
    """Raise low bids, drop high ones, cap the prices, and keep back enough for the fee.

    Each threshold is only moved into the allowed range, so a truthful mechanism stays truthful.
    """

    terms: Terms
    draws_lots: bool

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.inner.kind

    def as_entry(self) -> dict[str, Any]:
        return self.inner.as_entry()

    def _order(self, auction: Auction) -> Indices:
        users = len(auction.bids)
        return _lots(auction.coins(), users) if self.draws_lots else np.arange(users)

    def _within_limits(self, auction: _OneOrMany) -> _OneOrMany:
        budget, bids = auction.budget / (1 + self.terms.fee), auction.bids
        is_dear = bids > (self.terms.max_payment or np.inf)
        bids = np.where(is_dear, withdrawal(budget), np.maximum(bids, self.terms.min_payment))
        return replace(auction, bids=bids, budget=budget)

    def inner_auction(self, auction: Auction) -> Auction:
        inner = self._within_limits(auction)
        return _in_order(inner, self._order(auction)) if self.draws_lots else inner

    def allocate(self, auction: Auction) -> Allocation:
        winners, payments = self.inner.decide(self.inner_auction(auction))
        order = self._order(auction)
        return order[winners], payments.clip(max=self.terms.max_payment or np.inf)[order.argsort()]

    def allocate_many(self, auctions: Auctions) -> Allocations:
        inner = self._within_limits(auctions)
        won, payments = self._by_lots(inner) if self.draws_lots else self.inner.allocate_many(inner)
        return won, payments.clip(max=self.terms.max_payment or np.inf)

    def _by_lots(self, auctions: Auctions) -> Allocations:
        """Rows that share a seed share an order of the users, and are cleared together."""
        orders, order_of = auctions.tossed(lambda coins: _lots(coins, len(auctions.value)))
        won, payments = auctions.nobody()
        groups = np.split(order_of.argsort(kind="stable"), np.bincount(order_of).cumsum()[:-1])
        for order, group in zip(orders, groups, strict=True):
            results = self.inner.allocate_many(_in_order(auctions.rows(group), order))
            won[group], payments[group] = (part.take(order.argsort(), axis=1) for part in results)
        return won, payments

    def inclusion_chances(self, auction: Auction) -> Floats | None:
        chances = super().inclusion_chances(auction)
        return None if chances is None else np.asarray(chances)[self._order(auction).argsort()]


def _lots(coins: np.random.Generator, users: int) -> Indices:
    return coins.spawn(1)[0].permutation(users)


def _in_order(auction: _OneOrMany, order: Indices) -> _OneOrMany:
    focus: Any = None if auction.focus is None else order.argsort()[auction.focus]
    bids = auction.bids.take(order, axis=-1)
    return replace(auction, value=auction.value.subset(order), bids=bids, focus=focus)


def outlay(mechanism: Mechanism, payments: Floats) -> float:
    """What these payments take from the budget, with any fee."""
    fee = mechanism.terms.fee if isinstance(mechanism, WithTerms) else 0.0
    return float(payments.sum() * (1 + fee))


def unwrapped(mechanism: Mechanism, auction: Auction) -> tuple[Mechanism, Auction]:
    """The mechanism within any terms, and the auction that it meets."""
    if isinstance(mechanism, WithTerms):
        return mechanism.inner, mechanism.inner_auction(auction)
    return mechanism, auction


class WithOverhead(_Wrapper):
    """Add the overhead to every bid before the auction, and take it off every winner's price.

    All thresholds move by the same amount, so a truthful mechanism stays truthful.
    """

    kind = "defended auction"

    per_winner: float
    fixed: float

    def inner_auction(self, auction: _OneOrMany) -> _OneOrMany:
        bids, budget = auction.bids + self.per_winner, max(0.0, auction.budget - self.fixed)
        return replace(auction, bids=bids, budget=budget)

    def allocate(self, auction: Auction) -> Allocation:
        gross = self.inner_auction(auction)
        winners, payments = self.inner.decide(gross)
        payments = payments.copy()
        # Working from the surplus keeps rounding from taking a price below its bid.
        surplus = payments[winners] - gross.bids[winners]
        payments[winners] = np.maximum(0, auction.bids[winners] + surplus)
        return winners, payments

    def allocate_many(self, auctions: Auctions) -> Allocations:
        gross = self.inner_auction(auctions)
        won, payments = self.inner.allocate_many(gross)
        return won, np.where(won, np.maximum(0, auctions.bids + (payments - gross.bids)), 0.0)


class Without(_Wrapper):
    """The auction with some users withdrawn. Who they are must not depend on any bid."""

    absent: Any
    """A mask of the users."""

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.inner.kind

    def inner_auction(self, auction: Auction) -> Auction:
        return auction.with_bids(self.absent, withdrawal(auction.budget))

    def allocate(self, auction: Auction) -> Allocation:
        return self.inner.decide(self.inner_auction(auction))

    def is_compiled_for(self, value: ValueFunction) -> bool:
        return False


def _cents(amount: float, rounding: str) -> float:
    return float((Decimal(repr(float(amount))) * 100).to_integral_value(rounding)) / 100


def are_few_cents(bids: Floats) -> bool:
    """Is the typical bid so small that rounding it to a cent would choose the winners?"""
    return bool(bids.any() and np.median(bids[bids > 0]) < _FEW_CENTS)


def in_cents(auction: Auction) -> Auction:
    """Bids rounded up and the budget rounded down."""
    if _LARGEST_BUDGET < auction.budget < np.inf:
        raise InputError(
            f"cents are exact for budgets up to {_LARGEST_BUDGET:,.0f}; lower it, or add --no-cents"
        )
    bids = np.array([_cents(bid, ROUND_CEILING) for bid in auction.bids])
    return replace(auction, bids=bids, budget=_cents(auction.budget, ROUND_FLOOR))


def floor_to_cent(amount: float) -> float:
    """Round down, except from a whole cent that rounding error has put just below itself."""
    return _cents(amount * (1 + 1e-13), ROUND_FLOOR)


def clear_in_cents(mechanism: Mechanism, auction: Auction) -> Outcome:
    """Round the bids up before clearing and the payments down after.

    A payment then stays at or above its bid and the total within the budget. A threshold rounded
    down is the highest winning bid in whole cents, so a truthful mechanism stays truthful.
    """
    outcome = mechanism.clear(in_cents(auction))
    return replace(outcome, payments=np.array([floor_to_cent(p) for p in outcome.payments]))
