"""Auditing a mechanism on a given market, or on markets of our own making."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import Indices, amounts
from market_sim.incentives import checks
from market_sim.incentives.counterexample import CHECKS, Check, Counterexample
from market_sim.incentives.markets import random_market, squeeze, tempt
from market_sim.incentives.report import Audit
from market_sim.incentives.response import responses
from market_sim.incentives.shrink import shrink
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
    auditor = _Auditor(create(mechanism, **parameters), pairs, rounds, market == "cumulative")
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
    pairs: bool
    rounds: int
    cumulative: bool

    @property
    def checks(self) -> tuple[Check, ...]:
        unasked = {"collusion": not self.pairs, "waiting": self.rounds == 1}
        return tuple(check for check in CHECKS if not unasked.get(check))

    def examine(self, auction: Auction, users: Indices, skip: Iterable[Check] = ()) -> Audit:
        mechanism, wanted = self.mechanism, set(self.checks) - set(skip)
        outcome = mechanism.clear(auction)
        searched = list(responses(mechanism, auction, outcome, users, auction.bids[users]))
        best_bid, regret = np.full((2, len(auction.bids)), np.nan)
        for response in searched:
            best_bid[response.user], regret[response.user] = response.best()
        searched.sort(key=lambda response: -regret[response.user])
        suspects = chain(
            checks.outcome_faults(mechanism, auction, outcome),
            *(checks.response_faults(mechanism, auction, response) for response in searched),
        )
        found: dict[Check, Counterexample] = {}
        for suspect in suspects:
            if suspect.check in wanted and suspect.check not in found and suspect.holds:
                found[suspect.check] = suspect
        further: list[Iterator[Counterexample]] = []
        if "collusion" in wanted:
            further.append(checks.collusion_faults(mechanism, auction, outcome, users))
        if "waiting" in wanted:
            further.append(
                checks.waiting_faults(mechanism, auction, users, self.rounds, self.cumulative)
            )
        found |= {fault.check: fault for faults in further if (fault := next(faults, None))}
        scope = f"{len(users):,} of {len(auction.bids):,} users in one market"
        return Audit(mechanism.kind, self.checks, found, scope, regret, best_bid)

    def search(self, markets: int, budget: float, rng: np.random.Generator) -> Audit:
        found: dict[Check, Counterexample] = {}
        for _ in range(markets):
            auction = random_market(rng, budget)
            users = rng.permutation(len(auction.bids))[:4]
            found |= self.examine(auction, users, skip=found).counterexamples
        # These two faults are too rare to meet by chance, but cheap to provoke.
        for check, provoke, effort in (("budget", squeeze, 10), ("monotonicity", tempt, 2)):
            tries = range(effort * markets)
            suspects = (s for _ in tries for s in provoke(self.mechanism, rng, budget))
            if check not in found and (fault := next((s for s in suspects if s.holds), None)):
                found[fault.check] = fault
        small = {check: shrink(fault) for check, fault in found.items()}
        scope = f"{markets:,} random markets, and more built to strain it"
        return Audit(self.mechanism.kind, self.checks, small, scope, np.empty(0), np.empty(0))
