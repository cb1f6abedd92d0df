"""The audit of a few sellers in each round of a run."""

from dataclasses import dataclass

import numpy as np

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

    @property
    def worst(self) -> int | None:
        """The seat of the seller who gains most by lying, if any gains."""
        return int(np.nanargmax(self.regret)) if (self.regret > 0).any() else None


def audit_sample(played: Round, rules: Auditing, streams: Streams) -> AuditSample:
    seats = _draw(played, rules, streams)
    costs = played.costs[played.sellers[seats]]
    truthful, regret, best_bid, gap = np.full((4, len(played.sellers)), np.nan)
    for response in responses(played.mechanism, played.auction, played.outcome, seats, costs):
        seat = response.user
        truthful[seat] = response.utility(response.cost)
        best_bid[seat], regret[seat] = response.best()
        gain = truthful[seat] + regret[seat] - played.utilities[played.sellers[seat]]
        gap[seat] = gain if gain > TOLERANCE * played.auction.budget else 0.0
    return AuditSample(seats, truthful, regret, best_bid, gap)


def _draw(played: Round, rules: Auditing, streams: Streams) -> Indices:
    sellers = len(played.sellers)
    if rules.users in ("all", 0):
        return np.arange(sellers if rules.users else 0)
    order = streams.rng(Purpose.AUDIT, played.number).permutation(sellers)
    if rules.sample == "balanced":
        won = np.isin(order, played.outcome.winners)
        first = (rules.users + 1) // 2
        order = np.r_[order[won][:first], order[~won], order[won][first:]]
    return np.sort(order[: rules.users])
