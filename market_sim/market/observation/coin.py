"""A round averaged over the toss, for mechanisms that toss one coin."""

from typing import NamedTuple

import numpy as np

from market_sim.market.rules import Round
from market_sim.value import ValueFunction


class Expected(NamedTuple):
    value: float
    payments: float
    true_cost: float


def over_the_coin(played: Round, worth: ValueFunction) -> Expected | None:
    """None unless the round was decided by a built-in's coin."""
    mechanism, auction = played.mechanism, played.auction
    if not (mechanism._branches() and mechanism.is_built_in() and len(auction.eligible)):
        return None
    is_plain = not (len(played.reports.alias_owners) or played.reports.effort.careless.any())
    if played.settlement.checks or not (is_plain and auction.value.singles[auction.eligible].any()):
        return None
    total, is_theirs = np.zeros(3), False
    for chance, rule in mechanism._branches():
        chosen, payments = rule(auction)
        winners = np.sort(np.asarray(chosen, dtype=np.intp))
        cost = played.costs[played.sellers[winners]].sum()
        total += chance * np.array([worth.evaluate(winners), payments.sum(), cost])
        # An experimenter of the user's own may have set the mechanism's outcome aside.
        is_theirs |= np.array_equal(payments, played.outcome.payments)
    return Expected(*total.tolist()) if is_theirs else None
