"""The checks on false features and false identities."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices
from market_sim.incentives.counterexample import Check, Counterexample, register
from market_sim.incentives.trial import Options, Trial
from market_sim.mechanisms import Auction, Mechanism
from market_sim.mechanisms.response import Response, utility, withdrawal
from market_sim.value import Additive, PredictionGain, ValueFunction
from market_sim.value.gaussian import is_gaussian
from market_sim.value.simple import is_additive

_FACTORS = (2.0, 10.0, 1.25, 0.5, 0.1)


def _as_claimed(value: ValueFunction, users: Indices, factors: Floats) -> ValueFunction:
    """The value of these users, who may be repeated, with their features times `factors`."""
    if is_additive(value):
        return Additive(value.values[users] * factors)
    if not (is_gaussian(value) or type(value) is PredictionGain):
        raise InputError(
            "false features and sybils can be audited for InformationGain, PredictionGain and "
            "Additive values only; study others with a scenario's `lies`"
        )
    claimed = value.subset(users)
    features = claimed.z[:, :-1] if getattr(value, "has_intercept", False) else claimed.z
    features *= factors[:, None]
    return claimed


def _best_utility(mechanism: Mechanism, auction: Auction, user: int) -> float:
    response = Response(mechanism, auction, user, float(auction.bids[user])).search()
    return response.utility(response.best()[0])


@register
class FalseFeatures(Check):
    """A user who gains by scaling their features, beyond what any bid could gain without that."""

    name = "features"
    sentence = (
        "user {who}, whose cost is {cost}, gains {size} by reporting features {factor} times as "
        "large and bidding {bid}"
    )

    def is_wanted(self, mechanism: Mechanism, options: Options) -> bool:
        return options.features

    def suspects(self, trial: Trial) -> Iterator[Counterexample]:
        mechanism, auction = trial.mechanism, trial.auction
        for honest in trial.responses:
            user, best = honest.user, honest.utility(honest.best()[0])
            for factor in _FACTORS:
                lying = Response(mechanism, self._market(auction, user, factor), user, honest.cost)
                lying.at(honest.cost)
                bid = honest.cost if mechanism.promises().truthful else lying.search().best()[0]
                if lying.utility(bid) > best + trial.slack:
                    yield replace(self.claim(trial, user, honest.cost, bid), factor=factor)

    def _market(self, auction: Auction, user: int, factor: float) -> Auction:
        users = np.arange(len(auction.bids))
        factors = np.where(users == user, factor, 1.0)
        return replace(auction, value=_as_claimed(auction.value, users, factors))

    def size(self, found: Counterexample) -> float:
        user, auction = found.users[0], found.auction
        market, cost = self._market(auction, user, found.factor), float(auction.bids[user])
        lying = Response(found.mechanism, market, user, cost).utility(found.bids[0][0])
        return lying - _best_utility(found.mechanism, auction, user) if lying else 0.0


@register
class Sybils(Check):
    """A user who gains by entering several times, beyond what any single bid could gain."""

    name = "sybils"
    sentence = (
        "user {who}, whose cost is {cost}, gains {size} by entering {identities} times and "
        "bidding {bid} each time"
    )

    def is_wanted(self, mechanism: Mechanism, options: Options) -> bool:
        return options.sybils > 1

    def suspects(self, trial: Trial) -> Iterator[Counterexample]:
        for honest in trial.responses:
            cost, best = honest.cost, honest.utility(honest.best()[0])
            for count in range(2, trial.options.sybils + 1):
                for bid in dict.fromkeys([cost, honest.best()[0], cost / count, 0.0]):
                    found = replace(self.claim(trial, honest.user, cost, bid), identities=count)
                    if self._utility(found) > best + trial.slack:
                        yield found

    def _market(self, found: Counterexample) -> tuple[Auction, Indices]:
        """With the aliases present but priced out, so that both markets get the same coins."""
        auction, user, aliases = found.auction, found.users[0], found.identities - 1
        users = np.append(np.arange(len(auction.bids)), [user] * aliases).astype(np.intp)
        value = _as_claimed(auction.value, users, np.ones(len(users)))
        bids = np.append(auction.bids, [withdrawal(auction.budget)] * aliases)
        return replace(auction, value=value, bids=bids), np.flatnonzero(users == user)

    def _utility(self, found: Counterexample) -> float:
        market, own = self._market(found)
        winners, payments = found.mechanism.decide(market.with_bids(own, found.bids[0][0]))
        return float(utility(np.isin(own, winners).any(), payments[own].sum(), market.bids[own[0]]))

    def size(self, found: Counterexample) -> float:
        if not (gain := self._utility(found)):
            return 0.0
        markets = found.auction, self._market(found)[0]
        return gain - max(_best_utility(found.mechanism, m, found.users[0]) for m in markets)
