"""The columns of `results.rounds` about lies beyond the bid, and the defences against them."""

from market_sim.core.numeric import difference
from market_sim.market.buyer import Knowledge
from market_sim.market.observation.declaration import measure
from market_sim.market.observation.measures import ROUNDS
from market_sim.market.observation.observation import Observation

__all__ = ["ROUNDS"]


def _gain(seen: Observation, lie: str) -> float | None:
    liars = seen.played.sellers[seen.played.lies[lie]]
    if seen.honest is None or not len(liars):
        return None
    gains = difference(seen.played.utilities + seen.transfers, seen.honest.utilities)
    return float(gains[liars].mean())


def _error(seen: Observation, knowledge: Knowledge) -> float | None:
    if knowledge.recovery.method == "none":
        return None
    coef = knowledge.estimate.coef if knowledge.estimate else 0 * seen.beta
    return seen.population.excess_error(coef, knowledge.recovery.part.family)


@measure("users with false features", int)
def false_features(seen: Observation) -> int:
    """Users who reported false features."""
    return int(seen.played.lies["features"].sum())


@measure("careless users", int)
def careless_answers(seen: Observation) -> int:
    """Users who answered without care, or would have done so if bought."""
    return int(seen.played.lies["careless"].sum())


@measure("users with false answers", int)
def false_answers(seen: Observation) -> int:
    """Users who knew their answer and gave another, or would have done so if bought."""
    return int(seen.played.lies["answer"].sum())


@measure("users with several identities", int)
def sybils(seen: Observation) -> int:
    """Users who entered under several identities."""
    return int(seen.played.lies["identities"].sum())


@measure("gain from false bids (money)")
def bid_gain(seen: Observation) -> float | None:
    """What the `misreports` users earned, on average, beyond their lot in the honest run."""
    return _gain(seen, "bid")


@measure("gain from false features (money)")
def features_gain(seen: Observation) -> float | None:
    """The same for `false_features`."""
    return _gain(seen, "features")


@measure("gain from carelessness (money)")
def careless_gain(seen: Observation) -> float | None:
    """The same for `careless_answers`."""
    return _gain(seen, "careless")


@measure("gain from false answers (money)")
def answer_gain(seen: Observation) -> float | None:
    """The same for `false_answers`."""
    return _gain(seen, "answer")


@measure("gain from further identities (money)")
def sybil_gain(seen: Observation) -> float | None:
    """The same for `sybils`."""
    return _gain(seen, "identities")


@measure("excess error with no lies", running=True)
def truthful_error(seen: Observation) -> float | None:
    """`excess_error` in the honest run, with 1 for no estimate. See `benchmarks.truthful_error`."""
    return _error(seen, seen.honest_knowledge) if seen.honest_knowledge else None


@measure("excess error added by lying", running=True)
def error_added(seen: Observation) -> float | None:
    """How much higher the excess error is than in the honest run, with 1 for no estimate."""
    honest = truthful_error(seen)
    real = None if honest is None else _error(seen, seen.knowledge)
    return None if real is None or honest is None else difference(real, honest)


@measure(kind=int)
def checks(seen: Observation) -> int:
    """Spot checks made."""
    return seen.played.settlement.checks


@measure("cost of checks (money)")
def check_costs(seen: Observation) -> float:
    """What they cost the buyer."""
    return seen.played.settlement.check_costs


@measure("users caught", int)
def caught(seen: Observation) -> int:
    """People who failed a check, and lost their payment. Their answers were discarded."""
    return int(seen.played.settlement.caught[: len(seen.played.sellers)].sum())


@measure("fines (money)")
def fines(seen: Observation) -> float:
    """What those people paid. It is not added to the budget."""
    return float(seen.played.fines.sum())


@measure("bonuses (money)")
def bonuses(seen: Observation) -> float:
    """The part of `payments` that was bonuses."""
    return float(seen.played.settlement.bonuses.sum())


@measure()
def worst_cost(seen: Observation) -> float | None:
    """The true cost of the `worst_user`."""
    return None if (worst := seen.audit.worst) is None else float(seen.costs[worst])


@measure(kind=int, optional=True)
def worst_position(seen: Observation) -> int | None:
    """That user's position among all users, which is their row in a run's `totals`."""
    return None if (worst := seen.audit.worst) is None else int(seen.played.sellers[worst])
