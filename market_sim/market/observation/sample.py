"""The audit of a few sellers in each round of a run."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from market_sim.core.numeric import Floats, Indices
from market_sim.market.rules import Round
from market_sim.market.rules.schema import Auditing
from market_sim.market.rules.streams import Purpose, Streams
from market_sim.mechanisms.response import TOLERANCE, responses


@dataclass(frozen=True, eq=False)
class AuditSample:
    """`seats` are places among the sellers. The other arrays have an entry for every seller,
    which is nan for those who were not audited.
    """

    seats: Indices
    truthful_utility: Floats
    regret: Floats
    best_bid: Floats
    gap: Floats
    """What the best bid gains over the bid that was made."""
    weights: Floats | None
    """For each of `seats`, how many sellers it stands for. None if some have no stand-in."""

    def mean_over_sellers(self, of_sellers: NDArray[Any]) -> float | None:
        """An unbiased estimate of the mean over all sellers, audited or not."""
        if self.weights is None:
            return None
        return float(np.average(of_sellers[self.seats], weights=self.weights))

    @property
    def worst(self) -> int | None:
        """The seat of the seller who gains most by lying, if any gains."""
        return (
            int(np.nanargmax(self.regret)) if len(self.seats) and (self.regret > 0).any() else None
        )


def audit_sample(played: Round, rules: Auditing, streams: Streams) -> AuditSample:
    if not rules.users:
        return _nobody(len(played.sellers))
    seats = _draw(played, rules, streams)
    costs = played.reports.effort.reserves[seats]
    truthful, regret, best_bid, gap = np.full((4, len(played.sellers)), np.nan)
    auction = played.mechanism, played.auction, played.outcome
    for response in responses(*auction, seats, costs, thorough=False):
        seat = response.user
        truthful[seat] = response.utility(response.cost)
        best_bid[seat], regret[seat] = response.best()
        gain = truthful[seat] + regret[seat] - response.utility(played.auction.bids[seat])
        gap[seat] = gain if gain > TOLERANCE * played.auction.budget else 0.0
    return AuditSample(seats, truthful, regret, best_bid, gap, _weights(played, rules, seats))


@lru_cache(maxsize=1)
def _nobody(sellers: int) -> AuditSample:
    unknown = np.full(sellers, np.nan)
    return AuditSample(np.arange(0), unknown, unknown, unknown, unknown, None)


def _weights(played: Round, rules: Auditing, seats: Indices) -> Floats | None:
    strata = np.zeros(len(played.sellers), dtype=np.intp)
    if rules.sample == "balanced":
        strata[played.won[played.sellers]] = 1
    sizes, drawn = np.bincount(strata, minlength=2), np.bincount(strata[seats], minlength=2)
    if not len(seats) or (sizes[drawn == 0] > 0).any():
        return None
    return sizes[strata[seats]] / drawn[strata[seats]]


def _draw(played: Round, rules: Auditing, streams: Streams) -> Indices:
    sellers = len(played.sellers)
    if rules.users == "all":
        return np.arange(sellers)
    order = streams.rng(Purpose.AUDIT, played.number).permutation(sellers)
    if rules.sample == "balanced":
        won = played.won[played.sellers[order]]
        first = (rules.users + 1) // 2
        order = np.r_[order[won][:first], order[~won], order[won][first:]]
    return np.sort(order[: rules.users])
