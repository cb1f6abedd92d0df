"""Looking for faults in one given market, in which everyone else is truthful."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from market_sim.core.numeric import Indices
from market_sim.incentives.counterexample import Counterexample
from market_sim.incentives.response import TOLERANCE, Response, withdrawal
from market_sim.mechanisms import Auction, Mechanism, Outcome

_MOST_PAIRS = 30


def outcome_faults(
    mechanism: Mechanism, auction: Auction, outcome: Outcome
) -> Iterator[Counterexample]:
    """What is wrong with the outcome as it stands."""
    slack, payments = TOLERANCE * auction.budget, outcome.payments
    won = np.isin(np.arange(len(payments)), outcome.winners)
    if payments.sum() > auction.budget + slack:
        yield Counterexample("budget", mechanism, auction)
    for user in np.flatnonzero(won & (payments < auction.bids - slack)).tolist():
        yield Counterexample("rationality", mechanism, auction, (user,))
    for user in np.flatnonzero(~won & (payments > slack)).tolist():
        yield Counterexample("losers", mechanism, auction, (user,))


def response_faults(
    mechanism: Mechanism, auction: Auction, response: Response
) -> Iterator[Counterexample]:
    """What one user's reruns show. Any bid tried could have been that user's true cost."""
    user, slack = response.user, TOLERANCE * auction.budget
    bids = np.array(sorted(response.tried))
    won, payments = np.array([response.tried[bid] for bid in bids]).T

    def with_cost(place: np.intp) -> Auction:
        return auction.with_bids(user, bids[place])

    best_bid, regret = response.best()
    if regret:
        yield Counterexample("truthfulness", mechanism, auction, (user,), ((best_bid,),))
    # Utility is payment − won·cost, so the best winning and the best losing bid are all it takes.
    for side in (won == 1, won == 0):
        if side.any():
            lie = np.flatnonzero(side)[payments[side].argmax()]
            gains = payments[lie] - won[lie] * bids - (payments - won * bids)
            if gains.max() > slack:
                deviation = ((float(bids[lie]),),)
                market = with_cost(gains.argmax())
                yield Counterexample("truthfulness", mechanism, market, (user,), deviation)
    if (shortfalls := won * (bids - payments)).max() > slack:
        yield Counterexample("rationality", mechanism, with_cost(shortfalls.argmax()), (user,))
    if won.any() and not won.all():
        highest_win, lowest_loss = np.flatnonzero(won)[-1], float(bids[won.argmin()])
        if bids[highest_win] - lowest_loss > slack:
            market = with_cost(highest_win)
            yield Counterexample("monotonicity", mechanism, market, (user,), ((lowest_loss,),))


def collusion_faults(
    mechanism: Mechanism, auction: Auction, outcome: Outcome, users: Indices
) -> Iterator[Counterexample]:
    """Pairs who earn more together by lying, where neither could gain as much alone.

    It tries the pairs among the best-paid winners and the cheapest losers.
    """
    won = np.isin(users, outcome.winners)
    winners, losers = users[won], users[~won]
    winners = winners[np.argsort(-outcome.payments[winners], kind="stable")][:4]
    losers = losers[np.argsort(auction.bids[losers], kind="stable")][:5]
    options, alone = {}, {}
    for user in [*winners.tolist(), *losers.tolist()]:
        cost = float(auction.bids[user])
        response = Response(mechanism, auction, user, cost).search()
        edge = response.winning_bids()[-1:]
        options[user] = [cost, 0.0, 1.5 * cost, withdrawal(auction.budget), *edge]
        alone[user] = response.best()[1]
    for pair in list(combinations(options, 2))[:_MOST_PAIRS]:
        plans = product(*(options[user] for user in pair))
        tries = (Counterexample("collusion", mechanism, auction, pair, (p,)) for p in plans)
        best = max(tries, key=lambda attempt: attempt.size)
        if best.size > max(alone[user] for user in pair) + TOLERANCE * auction.budget:
            yield best


def waiting_faults(
    mechanism: Mechanism, auction: Auction, users: Indices, rounds: int, cumulative: bool
) -> Iterator[Counterexample]:
    """Users who gain over a whole run by holding out at first and telling the truth later."""
    for user in users.tolist():
        cost = float(auction.bids[user])
        plans = [
            ((early,),) * wait + ((cost,),) * (rounds - wait)
            for wait in np.unique(np.linspace(1, rounds - 1, 5).astype(int)).tolist()
            for early in (1.5 * cost, withdrawal(auction.budget))
        ]
        tries = (
            Counterexample("waiting", mechanism, auction, (user,), p, cumulative) for p in plans
        )
        best = max(tries, key=lambda attempt: attempt.size)
        if best.holds:
            yield best
