"""The columns of `results.rounds`. Those about lies beyond the bid follow them, in `lies.py`.

Each is declared once. The function computes it, or gives None for "not measured", and its
docstring is its meaning in the manual. Columns keep this order, so new ones go after the last.
"""

from operator import itemgetter
from typing import Any

import numpy as np

from market_sim.core.numeric import Floats, difference
from market_sim.market.observation.coin import over_the_coin
from market_sim.market.observation.declaration import ROUNDS, measure
from market_sim.market.observation.observation import Observation
from market_sim.mechanisms.response import TOLERANCE
from market_sim.recovery import measures as errors

__all__ = ["ROUNDS"]


def _mean_value_over(yardstick: str) -> Any:
    return lambda rows: rows["expected_value"] / rows[yardstick]


def _unless_beta_is_zero(score: float) -> Any:
    return lambda rows: np.where(rows["nonzeros"] > 0, score, np.nan)


def _rmse(predictions: Floats | None, seen: Observation) -> float | None:
    if predictions is None:
        return None
    return float(np.sqrt(np.mean((predictions - seen.population.held_out[1]) ** 2)))


def _accuracy(predictions: Floats | None, seen: Observation) -> float | None:
    if predictions is None or not seen.population.public.binary:
        return None
    return float(np.mean((predictions > 0.5) == seen.population.held_out[1]))


def _share(part: float, whole: float | None) -> float | None:
    return part / whole if whole else None


@measure(kind=int)
def round_(seen: Observation) -> int:
    """Counted from 1."""
    return seen.played.number


@measure("budget per round (money)")
def budget(seen: Observation) -> float:
    """Money offered."""
    return seen.played.auction.budget


@measure(kind=int)
def sellers(seen: Observation) -> int:
    """Users in the market."""
    return len(seen.played.sellers)


@measure(kind=int)
def winners(seen: Observation) -> int:
    """People who won, however many identities they used."""
    return len(seen.played.winners)


@measure("payments (money)", over_the_coin=itemgetter("expected_payments"))
def payments(seen: Observation) -> float:
    """Money paid to users, bonuses included."""
    return seen.paid


@measure(over_the_coin=itemgetter("expected_true_cost"))
def true_cost(seen: Observation) -> float:
    """The winners' real costs."""
    return float(seen.played.borne[seen.played.winners].sum())


@measure(
    "share of the budget spent",
    over_the_coin=lambda rows: rows["expected_payments"] / rows["budget"],
)
def budget_used(seen: Observation) -> float | None:
    """(payments + check_costs) ÷ budget."""
    return _share(seen.paid + seen.played.settlement.check_costs, budget(seen))


@measure("total spent (money)", running=True, over_the_coin=itemgetter("expected_payments"))
def spent(seen: Observation) -> float:
    """Money paid for all that is now known: a running total if cumulative."""
    return float(seen.ledger.paid.sum() + seen.ledger.check_costs)


@measure("value bought ({unit})", of_value="amount", over_the_coin=itemgetter("expected_value"))
def value(seen: Observation) -> float:
    """What the winners' answers teach, on their true features; if cumulative, on top of earlier
    purchases. Each person counts once, and careless or discarded answers count for nothing.
    """
    return seen.value


@measure(
    "value bought so far ({unit})",
    running=True,
    of_value="amount",
    over_the_coin=itemgetter("expected_value"),
)
def total_value(seen: Observation) -> float:
    """The sum of `value` so far if cumulative; otherwise `value`."""
    return seen.ledger.value


@measure(of_value="amount")
def benchmark_value(seen: Observation) -> float | None:
    """The greedy knapsack's value had true costs been public."""
    return seen.optima.benchmark


@measure(
    "value ÷ public-cost value", of_value="ratio", over_the_coin=_mean_value_over("benchmark_value")
)
def efficiency(seen: Observation) -> float | None:
    """The value as a share of what public costs would buy. It can pass 1. If cumulative, it judges
    one round given the mechanism's own purchases, so compare mechanisms by `total_efficiency`.
    """
    return _share(seen.value, seen.optima.benchmark)


@measure(of_value="amount")
def bound_value(seen: Observation) -> float | None:
    """A certified upper bound on any set that true costs allow."""
    return seen.optima.bound


@measure("value ÷ certified bound", of_value="ratio", over_the_coin=_mean_value_over("bound_value"))
def of_bound(seen: Observation) -> float | None:
    """value ÷ bound_value."""
    return _share(seen.value, seen.optima.bound)


@measure(of_value="amount")
def ceiling_value(seen: Observation) -> float | None:
    """The greedy knapsack's value on virtual costs c + F/f."""
    return seen.optima.ceiling


@measure(
    "value ÷ virtual-cost ceiling",
    of_value="ratio",
    over_the_coin=_mean_value_over("ceiling_value"),
)
def of_ceiling(seen: Observation) -> float | None:
    """value ÷ ceiling_value."""
    return _share(seen.value, seen.optima.ceiling)


@measure(of_value="amount", over_the_coin=itemgetter("expected_truthful_value"))
def truthful_value(seen: Observation) -> float | None:
    """The value in the honest run: the same market with every report true."""
    return seen.honest.outcome.value if seen.honest else None


@measure(
    "value lost to lying ({unit})",
    of_value="amount",
    over_the_coin=lambda rows: difference(rows["expected_truthful_value"], rows["expected_value"]),
)
def value_lost(seen: Observation) -> float | None:
    """How much more value the buyer gets in the honest run."""
    return difference(seen.honest.outcome.value, seen.value) if seen.honest else None


@measure("information released (nats)", running=True)
def released_information(seen: Observation) -> float:
    """Nats about β in what has been released so far, net of privacy noise and of binning."""
    return seen.released_information


@measure("information lost to grouping (nats)", running=True)
def information_lost(seen: Observation) -> float:
    """Further nats that the same answers would give as single rows, with no added noise."""
    members = np.sort(seen.real_knowledge.released.members)
    as_rows = seen.nats(seen.population.public.features[members], seen.knowledge.noise_sd)
    released = seen.released_information
    return as_rows - released if as_rows > released * (1 + 1e-12) else 0.0


@measure("stranded payments (money)", running=True)
def stranded(seen: Observation) -> float:
    """Money paid for answers that are still waiting to be released."""
    return float(seen.ledger.paid[seen.knowledge.pending].sum())


@measure(kind=int)
def misreports(seen: Observation) -> int:
    """Users whose bid was not their cost, net of any bonus that they expect."""
    return int(seen.played.lies["bid"].sum())


@measure("mean bid ÷ cost")
def mean_markup(seen: Observation) -> float | None:
    """The mean of bid ÷ cost, over sellers whose cost is above zero."""
    costs = seen.played.reports.effort.reserves
    bids, priced = seen.played.auction.bids[: len(costs)], costs > 0
    return float((bids[priced] / costs[priced]).mean()) if priced.any() else None


@measure(kind=int)
def audited(seen: Observation) -> int:
    """Users audited."""
    return len(seen.audit.seats)


@measure("audited users who gain by lying", int, optional=True, of_audit=True)
def truthfulness_violations(seen: Observation) -> int | None:
    """How many of the `audited` users could gain by a false bid."""
    return int((seen.audit.regret > 0).sum()) if audited(seen) else None


@measure("largest gain from lying (money)", of_audit=True)
def max_regret(seen: Observation) -> float | None:
    """The largest such gain."""
    return float(np.nanmax(seen.audit.regret)) if audited(seen) else None


@measure(kind=int, optional=True)
def worst_user(seen: Observation) -> int | None:
    """The position of the user with that gain among the round's sellers."""
    return seen.audit.worst


@measure()
def worst_bid(seen: Observation) -> float | None:
    """The bid that gains it."""
    return None if (worst := seen.audit.worst) is None else float(seen.audit.best_bid[worst])


@measure("mean gain from rebidding (money)", of_audit=True)
def equilibrium_gap(seen: Observation) -> float | None:
    """Sellers' mean gain from changing the bid they made, estimated from those audited."""
    return seen.audit.mean_over_sellers(seen.audit.gap)


@measure(kind=int)
def rationality_violations(seen: Observation) -> int:
    """Winners paid less than they bid."""
    outcome = seen.played.outcome
    shortfalls = (seen.played.auction.bids - outcome.payments)[outcome.winners]
    return int((shortfalls > TOLERANCE * budget(seen)).sum())


@measure()
def budget_overrun(seen: Observation) -> float:
    """Money paid beyond the budget."""
    excess = seen.paid + seen.played.settlement.check_costs - budget(seen)
    return excess if excess > TOLERANCE * budget(seen) else 0.0


@measure("recovery error, ‖β̂ − β‖ ÷ ‖β‖", running=True, no_estimate=_unless_beta_is_zero(1.0))
def recovery_error(seen: Observation) -> float | None:
    """The relative error of the coefficients, ‖β̂ − β‖ ÷ ‖β‖. It is 1 for knowing nothing."""
    beta = seen.beta
    return errors.relative_error(seen.estimate.coef, beta) if seen.estimate and beta.any() else None


@measure("bias, β̂ᵀβ ÷ ‖β‖² − 1", running=True, no_estimate=_unless_beta_is_zero(-1.0))
def recovery_bias(seen: Observation) -> float | None:
    """β̂ᵀβ ÷ ‖β‖² − 1: below zero when effects are underestimated."""
    beta = seen.beta
    if seen.estimate is None or not beta.any():
        return None
    return float(seen.estimate.coef @ beta / (beta @ beta) - 1)


@measure(
    "coefficients with the wrong sign",
    int,
    optional=True,
    running=True,
    no_estimate=itemgetter("nonzeros"),
)
def support_errors(seen: Observation) -> int | None:
    """Coefficients whose sign (−, 0 or +) is wrong."""
    if seen.estimate is None:
        return None
    return errors.support_errors(seen.estimate.coef * seen.estimate.support, seen.beta)


@measure("held-out RMSE (answer's units)", running=True, no_estimate=itemgetter("rmse_of_zero"))
def prediction_rmse(seen: Observation) -> float | None:
    """Root-mean-square error on held-out people."""
    return _rmse(seen.predictions, seen)


@measure(
    "held-out accuracy (share correct)", running=True, no_estimate=itemgetter("accuracy_of_zero")
)
def accuracy(seen: Observation) -> float | None:
    """For 0/1 answers, the share of held-out people classified correctly."""
    return _accuracy(seen.predictions, seen)


@measure("value the buyer believes it bought ({unit})", of_value="amount")
def believed_value(seen: Observation) -> float:
    """`value` on the reports as they stand, which is what the buyer believes it bought."""
    played = seen.played
    has_dropped = len(played.kept) < len(played.outcome.winners)
    return played.auction.value.evaluate(played.kept) if has_dropped else played.outcome.value


@measure(running=True, of_value="amount")
def total_benchmark_value(seen: Observation) -> float | None:
    """The `total_value` of a buyer who sees true costs and has played the same rounds itself."""
    return seen.public_cost_total


@measure(
    "value so far ÷ a public-cost buyer's",
    running=True,
    of_value="ratio",
    over_the_coin=_mean_value_over("total_benchmark_value"),
)
def total_efficiency(seen: Observation) -> float | None:
    """The total value as a share of what a buyer with public costs would have by now."""
    return _share(seen.ledger.value, total_benchmark_value(seen))


@measure("share who could gain by lying", of_audit=True)
def violation_rate(seen: Observation) -> float | None:
    """The share of all sellers who could gain by a false bid, estimated from those audited."""
    return seen.audit.mean_over_sellers(seen.audit.regret > 0)


@measure()
def rmse_of_zero(seen: Observation) -> float | None:
    """In a round with no estimate, the `prediction_rmse` of an estimate of zero."""
    return _rmse(seen.predictions_of_zero, seen)


@measure()
def accuracy_of_zero(seen: Observation) -> float | None:
    """In a round with no estimate, the `accuracy` of an estimate of zero."""
    return _accuracy(seen.predictions_of_zero, seen)


@measure(of_value="amount")
def expected_value(seen: Observation) -> float | None:
    """If the mechanism tosses one coin: `value`, averaged over the toss."""
    return seen.expected.value if seen.expected else None


@measure()
def expected_payments(seen: Observation) -> float | None:
    """The same for `payments`."""
    return seen.expected.payments if seen.expected else None


@measure()
def expected_true_cost(seen: Observation) -> float | None:
    """The same for `true_cost`."""
    return seen.expected.true_cost if seen.expected else None


@measure(of_value="amount")
def expected_truthful_value(seen: Observation) -> float | None:
    """The same for `truthful_value`."""
    if seen.honest is None or seen.honest is seen.played:
        return expected_value(seen) if seen.honest else None
    expected = over_the_coin(seen.honest, seen.honest.auction.value)
    return expected.value if expected else None


@measure(
    "share of explainable variance missed",
    running=True,
    no_estimate=lambda rows: 1.0,
)
def excess_error(seen: Observation) -> float | None:
    """The share of the explainable variance still missed: 0 for the best linear model, and 1 for
    knowing nothing. It does not depend on the features' units or coding.
    """
    if seen.estimate is None:
        return None
    return seen.population.excess_error(seen.estimate.coef, seen.knowledge.recovery.part.family)
