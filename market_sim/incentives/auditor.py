"""Auditing a mechanism on a given market, or on markets of our own making."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Indices
from market_sim.core.progress import progress_bar

# isort: off
from market_sim.incentives import checks, ratio, expectation, disguises  # noqa: F401 (in this order)

# isort: on
from market_sim.incentives.counterexample import CHECKS, Check, Counterexample
from market_sim.incentives.evidence import tossed
from market_sim.incentives.report import Audit
from market_sim.incentives.search import Search, counted
from market_sim.incentives.shrink import shrink
from market_sim.incentives.trial import Options, Trial
from market_sim.mechanisms import Auction, Mechanism

_USERS_PER_MARKET, _TOSSES_PER_MARKET = 4, 3
_A_FEW_LIE = (
    f"In each, lies were tried for up to {_USERS_PER_MARKET} users, and payments checked for all."
)


@dataclass
class _Seen:
    """What a search has found so far, and which checks could judge some market."""

    faults: dict[str, Counterexample] = field(default_factory=dict)
    judged: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Auditor:
    mechanism: Mechanism
    options: Options
    progress: bool | None = False
    """Whether to show a progress bar. With None, one is shown in a terminal."""

    def examine(self, auction: Auction, users: Iterable[int] | None = None) -> Audit:
        """Audit one market, whose bids are the true costs."""
        _refuse_empty(auction.budget, len(auction.bids))
        chosen = auction.value.indices(range(len(auction.bids)) if users is None else users)
        tosses = 1 if self.options.on_average else self.options.tosses
        passes = 2 if self.options.rounds > 1 else 1  # holding out goes through the users again
        with self._steps(len(chosen) * tosses * passes) as advance:
            return self._sharing_alarms(len(chosen))._examine(auction, chosen, advance)

    def search(self, search: Search, seed: int) -> Audit:
        """Audit random markets, and then some that are built to bring out rare faults."""
        _refuse_empty(search.budget, 1)
        rng, total = np.random.default_rng(seed), search.count + len(search.large_sizes)
        auditor, seen = self._sharing_alarms(total * _USERS_PER_MARKET), _Seen()
        with self._steps(total) as advance:
            scope = counted(auditor._visit(search.markets(rng), rng, seen, advance))
            auditor._provoke(search, rng, seen)
            large: list[int] = []
            with suppress(InputError):  # an exact solver has a limit on its size
                for size in search.large_sizes:
                    large += auditor._visit([search.of_size(size, rng)], rng, seen, advance)
        if large:
            scope += f" and {counted(large)}"
        scope += f", at random, with the {search.value} value{self._tosses}"
        notes = [_A_FEW_LIE, "Some small markets were also built to strain it."]
        if refused := search.large_sizes[len(large) :]:
            notes.append(f"It refused a market of {refused[0]} users, so no larger one was tried.")
        return self._report(seen, scope, notes)

    def go_through(self, markets: Sequence[Auction], seed: int) -> Audit:
        """Audit these markets, whose bids are the true costs."""
        _refuse_empty(min((market.budget for market in markets), default=0), len(markets))
        auditor, seen = self._sharing_alarms(len(markets) * _USERS_PER_MARKET), _Seen()
        with self._steps(len(markets)) as advance:
            sizes = auditor._visit(markets, np.random.default_rng(seed), seen, advance)
        return self._report(seen, f"{counted(sizes)}{self._tosses}", [_A_FEW_LIE])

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

    def _visit(
        self,
        markets: Iterable[Auction],
        rng: np.random.Generator,
        seen: _Seen,
        on_market: Callable[[], None],
    ) -> list[int]:
        """Let a few users deviate in each market. Returns the markets' sizes."""
        sizes = []
        for auction in markets:
            users = sample_of_users(self.mechanism, auction, _USERS_PER_MARKET, rng)
            for trial in self._trials(auction, users, _TOSSES_PER_MARKET):
                seen.faults |= self._faults(trial, seen.faults)
            seen.judged |= {c.name for c in self._wanted if c.can_judge(self.mechanism, auction)}
            sizes.append(len(auction.bids))
            on_market()
        return sizes

    def _provoke(self, search: Search, rng: np.random.Generator, seen: _Seen) -> None:
        """Some faults are too rare to meet by chance, but cheap to provoke."""
        for check in sorted(self._wanted, key=lambda check: -check.effort):
            tries = range(
                0 if check.name in seen.faults else math.ceil(check.effort * search.count)
            )
            for suspect in (s for _ in tries for s in check.provoke(self.mechanism, rng, search)):
                seen.judged.add(check.name)
                if suspect.holds:
                    seen.faults[check.name] = suspect
                    break

    def _report(self, seen: _Seen, scope: str, notes: list[str]) -> Audit:
        small = {name: shrink(fault) for name, fault in seen.faults.items()}
        names = tuple(check.name for check in self._wanted if check.name in seen.judged)
        nobody = np.empty(0)
        return Audit(self.mechanism.kind, names, small, scope, nobody, nobody, tuple(notes))

    @property
    def _tosses(self) -> str:
        return f" with {self.options.tosses:,} tosses" if self.options.tosses > 1 else ""


def sample_of_users(
    mechanism: Mechanism, auction: Auction, most: int, rng: np.random.Generator
) -> Indices:
    """Up to `most` users at random. If they can be, half are winners, where faults show most."""
    order = rng.permutation(len(auction.bids))
    won = np.isin(order, mechanism.decide(auction)[0])
    place_on_own_side = np.where(won, won.cumsum(), (~won).cumsum())
    return np.sort(order[np.argsort(place_on_own_side, kind="stable")[:most]])


def _refuse_empty(budget: float, users: int) -> None:
    if not (budget and users):
        raise InputError("with no money or no users there is nothing to audit; give some of each")


def _first_that_holds(suspects: Iterable[Counterexample]) -> Counterexample | None:
    return next((suspect for suspect in suspects if suspect.holds), None)
