"""The columns of the results' other tables: what each means, and how it is computed."""

from collections.abc import Callable
from functools import cache
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np

from market_sim.market.observation.observation import Observation

TABLES = ("rounds", "users", "totals", "coefficients")


class Column(NamedTuple):
    meaning: str
    compute: Callable[[Observation], Any]


def _of_sellers(column: Column) -> Column:
    """From a column with an entry for every user."""
    return Column(column.meaning, lambda seen: column.compute(seen)[seen.played.sellers])


def _baseline_utility(seen: Observation) -> Any:
    return seen.honest.utilities if seen.honest else np.full(len(seen.played.costs), np.nan)


@cache
def _combinations(kinds: tuple[str, ...]) -> np.ndarray:
    """Their names, by the number whose binary digits say which kinds are among them."""
    chosen = product((False, True), repeat=len(kinds))
    return np.array([", ".join(compress(kinds, flags)) for flags in chosen], dtype=object)


def _lies(seen: Observation) -> Any:
    told = seen.played.lies
    codes = np.ravel_multi_index(tuple(told.values()), (2,) * len(told))
    return _combinations(tuple(told))[codes]


def _estimate(seen: Observation) -> Any:
    return seen.estimate.coef if seen.estimate else np.full(len(seen.population.beta), np.nan)


_WHO = {
    "user": Column(
        "The id column's text, or else the user's position from 0.",
        lambda seen: seen.population.ids,
    ),
    "group": Column(
        "The group's label.",
        lambda seen: seen.population.group_names[seen.population.public.groups],
    ),
    "strategy": Column(
        "The strategy's label, or the class of a user who overrides bidding.",
        lambda seen: seen.strategies,
    ),
}

USERS = {
    "round": Column(
        "Counted from 1. A user has a row in each logged round in which they are selling.",
        lambda seen: np.full(len(seen.costs), seen.played.number),
    ),
    **{name: _of_sellers(column) for name, column in _WHO.items()},
    "cost": Column("The true cost, less any effort saved.", lambda seen: seen.costs),
    "bid": _of_sellers(Column("The cost reported.", lambda seen: seen.played.bids)),
    "won": _of_sellers(Column("Whether they were bought.", lambda seen: seen.played.won)),
    "payment": _of_sellers(
        Column(
            "Money received from the experimenter, with any bonus, under all their identities.",
            lambda seen: seen.played.payments,
        )
    ),
    "utility": _of_sellers(
        Column(
            "payment − cost − fine for a winner; otherwise the payment, which should be 0.",
            lambda seen: seen.played.utilities,
        )
    ),
    "transfer": _of_sellers(
        Column(
            "Side payments received within a ring; negative when paid.",
            lambda seen: seen.transfers,
        )
    ),
    "baseline_utility": _of_sellers(
        Column("Their utility in this round of the honest run.", _baseline_utility)
    ),
    "truthful_utility": Column(
        "If audited: their utility had they alone bid their cost.",
        lambda seen: seen.audit.truthful_utility,
    ),
    "regret": Column(
        "If audited: the most that any bid gains over truthful_utility.",
        lambda seen: seen.audit.regret,
    ),
    "best_bid": Column(
        "If audited: that bid, or the cost if none gains.", lambda seen: seen.audit.best_bid
    ),
    "lies": Column(
        "What they lied about in this round, from bid, features, careless, answer and identities.",
        _lies,
    ),
    "fine": _of_sellers(Column("Paid for failing a spot check.", lambda seen: seen.played.fines)),
}

TOTALS = {
    **_WHO,
    "earned": Column(
        "Utility plus transfers, over the whole run. Everyone has a row, whenever they sold.",
        lambda seen: seen.ledger.earned,
    ),
    "baseline_earned": Column(
        "The same in the honest run, where they may have sold in another round.",
        lambda seen: seen.ledger.baseline_earned,
    ),
}

COEFFICIENTS = {
    "feature": Column("The feature's name.", lambda seen: seen.population.feature_names),
    "true": Column(
        "Its coefficient in β, which for a real table is a reference and not the truth.",
        lambda seen: seen.beta,
    ),
    "estimate": Column("Its coefficient in β̂ after the last round.", _estimate),
}
