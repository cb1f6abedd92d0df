"""Auditing a mechanism on a given market, or on markets of our own making."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import Indices, amounts
from market_sim.incentives import checks  # noqa: F401 (importing registers them)
from market_sim.incentives.counterexample import CHECKS, Check, Counterexample
from market_sim.incentives.markets import random_market
from market_sim.incentives.report import Audit
from market_sim.incentives.shrink import shrink
from market_sim.incentives.trial import Options, Trial
from market_sim.mechanisms import Auction, Mechanism, create
from market_sim.value import ValueFunction


def audit(
    mechanism: Any,
    value: ValueFunction | None = None,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    seed: int = 0,
    *,
    users: Iterable[int] | None = None,
    pairs: bool = False,
    rounds: int = 1,
    market: str = "repeated",
    markets: int = 200,
    **parameters: Any,
) -> Audit:
    """Check a mechanism (a name, class, function or object) by rerunning it.

    With `value`, `costs` and `budget`, audit that market: all users, or just `users`. Without
    them, search `markets` small ones with this budget (default 10) and shrink what is found.
    `pairs` also tries collusion; `rounds` above 1 also tries holding out, in a "repeated" or
    "cumulative" `market`. Further keywords are the mechanism's parameters.
    """
    if market not in ("repeated", "cumulative"):
        raise InputError(f'market is "repeated" or "cumulative" (got {market!r})')
    if rounds < 1 or markets < 1:
        raise InputError("rounds and markets must be 1 or more")
    options = Options(pairs, rounds, market == "cumulative")
    auditor = _Auditor(create(mechanism, **parameters), options)
    if budget == 0 or (isinstance(value, ValueFunction) and not len(value)):
        raise InputError("with no money or no users there is nothing to audit; give some of each")
    if value is None and costs is None:
        budget = 10.0 if budget is None else float(amounts("budget", budget, 0))
        return auditor.search(markets, budget, np.random.default_rng(seed))
    if value is None or costs is None or budget is None:
        raise InputError("give value, costs and budget to audit a market, or none to search")
    auction = Auction.checked(value, costs, budget, seed, "costs")
    return auditor.examine(auction, value.indices(range(len(value)) if users is None else users))


@dataclass(frozen=True)
class _Auditor:
    mechanism: Mechanism
    options: Options

    @property
    def wanted(self) -> dict[str, Check]:
        return {name: check for name, check in CHECKS.items() if check.is_wanted(self.options)}

    def examine(self, auction: Auction, users: Indices, skip: Iterable[str] = ()) -> Audit:
        trial = Trial(self.mechanism, auction, users, self.options)
        best_bid, regret = np.full((2, len(auction.bids)), np.nan)
        for response in trial.responses:
            best_bid[response.user], regret[response.user] = response.best()
        found = {
            name: fault
            for name, check in self.wanted.items()
            if name not in skip and (fault := _first_that_holds(check.suspects(trial)))
        }
        scope = f"{len(users):,} of {len(auction.bids):,} users in one market"
        return Audit(self.mechanism.kind, tuple(self.wanted), found, scope, regret, best_bid)

    def search(self, markets: int, budget: float, rng: np.random.Generator) -> Audit:
        found: dict[str, Counterexample] = {}
        for _ in range(markets):
            auction = random_market(rng, budget)
            users = rng.permutation(len(auction.bids))[:4]
            found |= self.examine(auction, users, skip=found).counterexamples
        # Some faults are too rare to meet by chance, but cheap to provoke.
        for check in sorted(self.wanted.values(), key=lambda check: -check.effort):
            tries = range(check.effort * markets)
            suspects = (s for _ in tries for s in check.provoke(self.mechanism, rng, budget))
            if check.name not in found and (fault := _first_that_holds(suspects)):
                found[check.name] = fault
        small = {name: shrink(fault) for name, fault in found.items()}
        scope = f"{markets:,} random markets, and more built to strain it"
        return Audit(self.mechanism.kind, tuple(self.wanted), small, scope, *np.empty((2, 0)))


def _first_that_holds(suspects: Iterable[Counterexample]) -> Counterexample | None:
    return next((suspect for suspect in suspects if suspect.holds), None)
