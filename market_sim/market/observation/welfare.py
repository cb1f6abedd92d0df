"""The columns of `results.rounds` about who is better off, and whose privacy is lost."""

from operator import itemgetter

import numpy as np

from market_sim.core.numeric import difference
from market_sim.market import payoffs
from market_sim.market.observation.declaration import measure
from market_sim.market.observation.observation import Observation


@measure("welfare (money)", of_value="amount", over_the_coin=itemgetter("expected_welfare"))
def welfare(seen: Observation) -> float | None:
    """experimenter.worth × `value`, less `true_cost` and `unpaid_loss`. Payments, fees, fines and
    what checks cost only change hands, so they do not count.
    """
    if seen.worth is None:
        return None
    return float(payoffs.welfare(seen.worth, seen.value, seen.played.burden))


@measure("buyer's surplus (money)", of_value="amount", over_the_coin=itemgetter("expected_surplus"))
def surplus(seen: Observation) -> float | None:
    """experimenter.worth × `value`, less all that the buyer paid."""
    if seen.worth is None:
        return None
    return float(payoffs.surplus(seen.worth, seen.value, seen.played.outlay))


@measure(
    "sellers' gain (money)",
    over_the_coin=lambda rows: difference(rows["expected_payments"], rows["expected_true_cost"]),
)
def seller_gain(seen: Observation) -> float:
    """`payments`, less `fines` and `true_cost`."""
    losses = seen.played.fines.sum() + seen.played.burden - seen.played.unpaid_loss
    return float(difference(seen.played.outlay.payments, losses))


@measure("loss of those not paid (money)")
def unpaid_loss(seen: Observation) -> float:
    """The loss from exposure of those whose answers were never bought. It needs a privacy share."""
    return seen.played.unpaid_loss


@measure("exposure of those who did not sell", running=True)
def bystander_exposure(seen: Observation) -> float | None:
    """Their mean `exposure`, if that is logged."""
    if not seen.logs_exposure:
        return None
    others = np.delete(seen.exposures, seen.played.register.owners[seen.knowledge.bought])
    return float(others.mean()) if len(others) else None


@measure("the optimum's welfare (money)", running=True, of_value="amount")
def optimal_welfare(seen: Observation) -> float | None:
    """The most welfare possible with true costs and no budget; if cumulative, in all rounds so far.
    Above 20 users it is a greedy set's. It is not measured under a privacy share.
    """
    return seen.optimal_welfare


@measure(
    "welfare ÷ the optimum's",
    running=True,
    of_value="ratio",
    over_the_coin=lambda rows: rows["expected_welfare"] / rows["optimal_welfare"],
)
def welfare_share(seen: Observation) -> float | None:
    """`welfare` ÷ `optimal_welfare`; if cumulative, with the welfare of all rounds so far."""
    if seen.worth is None or not seen.optimal_welfare:
        return None
    so_far = payoffs.welfare(seen.worth, seen.ledger.value, seen.ledger.burden)
    return float(so_far / seen.optimal_welfare)


@measure(of_value="amount")
def expected_welfare(seen: Observation) -> float | None:
    """If the mechanism tosses one coin: `welfare`, averaged over the toss."""
    if seen.worth is None or seen.expected is None:
        return None
    return float(payoffs.welfare(seen.worth, seen.expected.value, seen.expected.true_cost))


@measure(of_value="amount")
def expected_surplus(seen: Observation) -> float | None:
    """The same for `surplus`."""
    if seen.worth is None or seen.expected is None:
        return None
    return float(payoffs.surplus(seen.worth, seen.expected.value, seen.expected.outlay))
