"""The columns of `results.rounds` about what was bought, and for how much."""

from math import inf
from operator import itemgetter
from typing import Any

from market_sim.market.observation.declaration import measure
from market_sim.market.observation.observation import Observation, over_the_coin

_AMOUNT: dict[str, Any] = {"of_value": "amount", "over_the_coin": itemgetter("expected_value")}


def _ratio_to(yardstick: str) -> dict[str, Any]:
    """The traits of the value as a share of that column."""
    return {"of_value": "ratio", "over_the_coin": lambda log: log.expected_value / log[yardstick]}


def _share(part: float, whole: float | None) -> float | None:
    return part / whole if whole and whole < inf else None


@measure(kind=int)
def round_(seen: Observation) -> int:
    """Counted from 1."""
    return seen.played.number


@measure("budget per round (money)")
def budget(seen: Observation) -> float:
    """Money offered. It is infinite if there is no budget."""
    return seen.played.auction.budget


@measure(kind=int)
def sellers(seen: Observation) -> int:
    """Users in the market."""
    return len(seen.played.sellers)


@measure(kind=int)
def winners(seen: Observation) -> int:
    """People who won, however many identities they used."""
    return len(seen.played.winners)


@measure("winners who never answered", int)
def dropouts(seen: Observation) -> int:
    """Those of the `winners` who never answered. They were not paid, and bore no cost."""
    return len(seen.played.winners) - int(seen.played.answered.sum())


@measure("payments (money)", over_the_coin=itemgetter("expected_payments"))
def payments(seen: Observation) -> float:
    """Money paid to users, bonuses included."""
    return float(seen.played.outlay.payments)


@measure("fees (money)")
def fees(seen: Observation) -> float:
    """What the platform took on top of `payments`."""
    return float(seen.played.outlay.fees)


@measure(over_the_coin=itemgetter("expected_true_cost"))
def true_cost(seen: Observation) -> float:
    """The winners' real costs, with the loss from exposure of all who have sold."""
    return seen.played.burden - seen.played.unpaid_loss


def _expected_spent(rows: Any) -> Any:
    """Results that lack this column averaged over a coin only where there was no overhead."""
    return rows["expected_spent"].fillna(rows["expected_payments"])


@measure("share of the budget spent", over_the_coin=lambda log: _expected_spent(log) / log.budget)
def budget_used(seen: Observation) -> float | None:
    """(payments + fees + check_costs) ÷ budget."""
    return _share(seen.played.outlay.total, budget(seen))


@measure("total spent (money)", running=True, over_the_coin=_expected_spent)
def spent(seen: Observation) -> float:
    """Money paid for all that is now known: a running total if cumulative."""
    return float(seen.ledger.paid.sum() + seen.ledger.overheads)


@measure("value bought ({unit})", **_AMOUNT)
def value(seen: Observation) -> float:
    """What the winners' answers teach, on their true features; if cumulative, on top of earlier
    purchases. Each person counts once, and careless or discarded answers count for nothing.
    """
    return seen.value


@measure("value bought so far ({unit})", running=True, **_AMOUNT)
def total_value(seen: Observation) -> float:
    """The sum of `value` so far if cumulative; otherwise `value`."""
    return seen.ledger.value


@measure("value the buyer believes it bought ({unit})", of_value="amount")
def believed_value(seen: Observation) -> float:
    """`value` on the reports as they stand, which is what the buyer believes it bought."""
    return seen.played.believed_value


@measure(of_value="amount")
def benchmark_value(seen: Observation) -> float | None:
    """The greedy knapsack's value had true costs been public, with the same dropouts."""
    return seen.optima.benchmark


@measure("value ÷ public-cost value", **_ratio_to("benchmark_value"))
def efficiency(seen: Observation) -> float | None:
    """The value as a share of what public costs would buy. It can pass 1. If cumulative, it judges
    one round given the mechanism's own purchases, so compare mechanisms by `total_efficiency`.
    """
    return _share(seen.value, seen.optima.benchmark)


@measure(of_value="amount")
def bound_value(seen: Observation) -> float | None:
    """A certified upper bound on any set that true costs allow."""
    return seen.optima.bound


@measure("value ÷ certified bound", **_ratio_to("bound_value"))
def of_bound(seen: Observation) -> float | None:
    """value ÷ bound_value."""
    return _share(seen.value, seen.optima.bound)


@measure(of_value="amount")
def ceiling_value(seen: Observation) -> float | None:
    """The greedy knapsack's value on virtual costs c + F/f."""
    return seen.optima.ceiling


@measure("value ÷ virtual-cost ceiling", **_ratio_to("ceiling_value"))
def of_ceiling(seen: Observation) -> float | None:
    """value ÷ ceiling_value."""
    return _share(seen.value, seen.optima.ceiling)


@measure("stranded payments (money)", running=True)
def stranded(seen: Observation) -> float:
    """Money paid for answers that are still waiting to be released."""
    return float(seen.ledger.paid[seen.knowledge.pending].sum())


@measure(running=True, of_value="amount")
def total_benchmark_value(seen: Observation) -> float | None:
    """The `total_value` of a buyer who sees true costs and has played the same rounds itself."""
    return seen.public_cost_total


@measure("value so far ÷ a public-cost buyer's", running=True, **_ratio_to("total_benchmark_value"))
def total_efficiency(seen: Observation) -> float | None:
    """The total value as a share of what a buyer with public costs would have by now."""
    return _share(seen.ledger.value, total_benchmark_value(seen))


@measure(of_value="amount")
def expected_value(seen: Observation) -> float | None:
    """If the mechanism tosses one coin: `value`, averaged over the toss."""
    return seen.expected.value if seen.expected else None


@measure()
def expected_payments(seen: Observation) -> float | None:
    """The same for `payments`."""
    return seen.expected.outlay.payments if seen.expected else None


@measure()
def expected_spent(seen: Observation) -> float | None:
    """The same for `payments`, `fees` and `check_costs` together."""
    return seen.expected.outlay.total if seen.expected else None


@measure()
def expected_true_cost(seen: Observation) -> float | None:
    """The same for `true_cost`."""
    return seen.expected.true_cost if seen.expected else None


@measure("score ({unit})", over_the_coin=itemgetter("expected_score"))
def score(seen: Observation) -> float | None:
    """As `value`, but by `experimenter.score`, which is the same for every mechanism."""
    return seen.score


@measure("score so far ({unit})", running=True, over_the_coin=itemgetter("expected_score"))
def total_score(seen: Observation) -> float | None:
    """The sum of `score` so far if cumulative; otherwise `score`."""
    return None if seen.score is None else seen.ledger.score


@measure()
def expected_score(seen: Observation) -> float | None:
    """If the mechanism tosses one coin: `score`, averaged over the toss."""
    expected = None if seen.scoring is None else over_the_coin(seen.played, seen.scoring)
    return expected.value if expected else None
