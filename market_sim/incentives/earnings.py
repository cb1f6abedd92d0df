"""What deviating users earn together, while everyone else is truthful."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from market_sim.incentives.counterexample import Counterexample


def gain_in_one_auction(found: Counterexample) -> float:
    users, auction = list(found.users), found.auction

    def earnings(bids: Sequence[float]) -> float:
        winners, payments = found.mechanism.decide(auction.with_bids(users, bids))
        return float(payments[users].sum() - auction.bids[users] @ np.isin(users, winners))

    return earnings(found.bids[0]) - earnings(auction.bids[users].tolist())


def gain_over_a_run(found: Counterexample) -> float:
    from market_sim.market.rules.fixed import fixed_market  # slow to import, and seldom needed

    users, auction = list(found.users), found.auction

    def earnings(plan: Sequence[Sequence[float]]) -> float:
        market, total = fixed_market(found.mechanism, auction, found.cumulative), 0.0
        for bids in plan:
            honest = market.open().honest_reports()
            reports = replace(honest, bids=auction.with_bids(users, bids).bids[honest.owners])
            total += market.resolve(reports).utilities[users].sum()
        return float(total)

    return earnings(found.bids) - earnings([auction.bids[users].tolist()] * len(found.bids))
