"""Auditing a mechanism on a given market, or on markets of our own making."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import Indices, amounts
from market_sim.core.progress import progress_bar

# isort: off
from market_sim.incentives import checks, ratio, expectation, disguises  # noqa: F401 (in this order)

# isort: on
from market_sim.incentives.counterexample import CHECKS, Check, Counterexample
from market_sim.incentives.evidence import tossed
from market_sim.incentives.markets import random_market
from market_sim.incentives.report import Audit
from market_sim.incentives.shrink import shrink
from market_sim.incentives.trial import Options, Trial
from market_sim.mechanisms import MECHANISMS, Auction, Mechanism, create
from market_sim.value import ValueFunction

_USERS_PER_MARKET, _TOSSES_PER_MARKET = 4, 3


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
    coins: Any = ...,
    notion: Any = ...,
    features: Any = ...,
    sybils: Any = ...,
    **parameters: Any,
) -> Audit:
    """Try to break a mechanism's promises by rerunning it.

    Parameters
    ----------
    mechanism
        A name, class, function or object.
    value, costs, budget, seed
        The market to audit. Without `value` and `costs`, the audit searches small markets of its
        own with this budget (by default 10), and shrinks what it finds.
    users
        In a given market, who may deviate. By default everyone may.
    pairs
        Also try collusion between two users.
    rounds, market
        With `rounds` above 1, also try holding out in a "repeated" or "cumulative" market.
    markets
        How many random markets a search tries.
    coins
        How many tosses of the mechanism's coins to try in each market. By default there is one.
    notion
        "universal", the default, asks for truthfulness at every toss. "expectation" asks for it
        on average over `coins` tosses (by default 200), and its verdict is statistical.
    features
        If True, also try reporting larger or smaller features.
    sybils
        Also try entering under up to this many identities.
    **parameters
        The mechanism's own. If it has one called `coins`, `notion`, `features` or `sybils`, that
        keyword goes to the mechanism.

    Returns
    -------
    Audit
        The verdict of each check, with a counterexample for each that failed.

    Examples
    --------
    >>> import market_sim as ms
    >>> value = ms.InformationGain([[1, 0], [0, 1], [1, 1]])
    >>> list(ms.audit("deferred-acceptance", value, [1, 2, 3], 5, features=True).counterexamples)
    ['features']
    """
    later = {"coins": coins, "notion": notion, "features": features, "sybils": sybils}
    later = {name: given for name, given in later.items() if given is not ...}
    if later:
        kind = type(mechanism) if isinstance(mechanism, Mechanism) else MECHANISMS.find(mechanism)
        parameters |= {name: later.pop(name) for name in later.keys() & kind.model_fields}
    auditor = Auditor(create(mechanism, **parameters), Options(pairs, rounds, market, **later))
    return auditor.run(value, costs, budget, seed, users, markets)


@dataclass(frozen=True)
class Auditor:
    mechanism: Mechanism
    options: Options
    progress: bool | None = False
    """Whether to show a progress bar. With None, one is shown in a terminal."""

    def run(
        self,
        value: ValueFunction | None = None,
        costs: ArrayLike | None = None,
        budget: float | None = None,
        seed: int = 0,
        users: Iterable[int] | None = None,
        markets: int = 200,
    ) -> Audit:
        if markets < 1:
            raise InputError("markets must be 1 or more")
        if budget == 0 or (isinstance(value, ValueFunction) and not len(value)):
            raise InputError(
                "with no money or no users there is nothing to audit; give some of each"
            )
        if value is None and costs is None:
            budget = 10.0 if budget is None else float(amounts("budget", budget, 0))
            auditor = self._sharing_alarms(markets * _USERS_PER_MARKET)
            with self._steps(markets) as advance:
                return auditor._search(markets, budget, np.random.default_rng(seed), advance)
        if value is None or costs is None or budget is None:
            raise InputError("give value, costs and budget to audit a market, or none to search")
        auction = Auction.checked(value, costs, budget, seed, "costs")
        chosen = value.indices(range(len(value)) if users is None else users)
        tosses = 1 if self.options.on_average else self.options.tosses
        passes = 2 if self.options.rounds > 1 else 1  # holding out goes through the users again
        with self._steps(len(chosen) * tosses * passes) as advance:
            return self._sharing_alarms(len(chosen))._examine(auction, chosen, advance)

    @contextmanager
    def _steps(self, total: int) -> Iterator[Callable[[], None]]:
        with progress_bar(self.progress) as bar:
            task = bar.add_task("auditing", total=total)
            yield lambda: bar.advance(task)
            bar.update(task, completed=total)  # a check stops early at its first violation

    def _sharing_alarms(self, verdicts: int) -> "Auditor":
        return replace(self, options=replace(self.options, chances_to_err=max(1, verdicts)))

    @property
    def _wanted(self) -> list[Check]:
        return [check for check in CHECKS.values() if check.is_wanted(self.mechanism, self.options)]

    def _trials(self, auction: Auction, users: Indices, most: int | None) -> Iterator[Trial]:
        """A trial for each toss. Users deviate in the `most` that have the rarest outcomes."""
        trials = [
            Trial(self.mechanism, tossed(auction, toss), users, self.options, not toss)
            for toss in range(self.options.tosses)
        ]
        deviating = set(trials)
        if self.options.on_average:
            deviating = {trials[0]}
        elif most and len(trials) > most:
            outcomes = {trial.outcome.payments.tobytes(): trial for trial in trials}
            counts = Counter(trial.outcome.payments.tobytes() for trial in trials)
            deviating = {
                trials[0],
                *(outcomes[key] for key in sorted(counts, key=counts.__getitem__)[:most]),
            }
        return (t if t in deviating else replace(t, users=users[:0]) for t in trials)

    def _faults(self, trial: Trial, known: Iterable[str]) -> dict[str, Counterexample]:
        return {
            check.name: fault
            for check in self._wanted
            if check.name not in known
            and check.can_judge(self.mechanism, trial.auction)
            and (fault := _first_that_holds(check.suspects(trial)))
        }

    def _examine(self, auction: Auction, users: Indices, on_user: Callable[[], None]) -> Audit:
        found: dict[str, Counterexample] = {}
        best_bid, regret = np.full((2, len(auction.bids)), np.nan)
        for silent in self._trials(auction, users, None):
            trial = replace(silent, on_user=on_user)
            found |= self._faults(trial, found)
            for response in () if self.options.on_average else trial.responses:
                if not response.best()[1] <= regret[response.user]:
                    best_bid[response.user], regret[response.user] = response.best()
        judged = tuple(c.name for c in self._wanted if c.can_judge(self.mechanism, auction))
        scope = f"{len(users):,} of {len(auction.bids):,} users in one market{self._tosses}"
        return Audit(self.mechanism.kind, judged, found, scope, regret, best_bid)

    def _search(
        self, markets: int, budget: float, rng: np.random.Generator, on_market: Callable[[], None]
    ) -> Audit:
        found: dict[str, Counterexample] = {}
        for _ in range(markets):
            auction = random_market(rng, budget)
            users = rng.permutation(len(auction.bids))[:_USERS_PER_MARKET]
            for trial in self._trials(auction, users, _TOSSES_PER_MARKET):
                found |= self._faults(trial, found)
            on_market()
        # Some faults are too rare to meet by chance, but cheap to provoke.
        for check in sorted(self._wanted, key=lambda check: -check.effort):
            tries = range(math.ceil(check.effort * markets))
            suspects = (s for _ in tries for s in check.provoke(self.mechanism, rng, budget))
            if check.name not in found and (fault := _first_that_holds(suspects)):
                found[check.name] = fault
        small = {name: shrink(fault) for name, fault in found.items()}
        scope = f"{markets:,} random markets{self._tosses}, and more built to strain it"
        names = tuple(check.name for check in self._wanted)
        return Audit(self.mechanism.kind, names, small, scope, *np.empty((2, 0)))

    @property
    def _tosses(self) -> str:
        return f" with {self.options.tosses:,} tosses" if self.options.tosses > 1 else ""


def sample_of_users(mechanism: Mechanism, auction: Auction, most: int) -> Indices:
    """Up to `most` users at random. If they can be, half are winners, where faults show most."""
    order = np.random.default_rng(auction.seed).permutation(len(auction.bids))
    won = np.isin(order, mechanism.decide(auction)[0])
    place_on_own_side = np.where(won, won.cumsum(), (~won).cumsum())
    return np.sort(order[np.argsort(place_on_own_side, kind="stable")[:most]])


def _first_that_holds(suspects: Iterable[Counterexample]) -> Counterexample | None:
    return next((suspect for suspect in suspects if suspect.holds), None)
