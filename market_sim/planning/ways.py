"""The ways to pay that a plan compares, and which of them it advises."""

from typing import Any, NamedTuple

import pandas as pd

from market_sim.core import recommended

_NEARLY, _AT_MOST = 1.1, 1.25


class Way(NamedTuple):
    """A mechanism's entry in a scenario, and its name in a sentence."""

    mechanism: dict[str, Any]
    words: str
    complexity: int
    """For those who run it and those who are paid by it. The least is preferred."""


WAYS = {
    "recommended": Way(recommended.MECHANISM, "the recommended auction", 2),
    "uniform price": Way({"kind": "uniform-price"}, "a uniform price", 1),
    "flat price": Way({"kind": "posted-price"}, "a flat price", 0),
    "clock": Way({"kind": "deferred-acceptance", "power": 0.3}, "the clock", 3),
}


def advised(table: pd.DataFrame) -> str:
    """The simplest way that is not clearly dearer than the cheapest. Some way must be in reach.

    It may need a tenth more money, or a quarter more if its interval holds the cheapest budget.
    """
    least, budgets = table["budget"].min(), table["budget"]
    is_in_doubt = (table["low"] <= least) & (budgets <= _AT_MOST * least)
    names = table["mechanism"][(budgets <= _NEARLY * least) | is_in_doubt]
    return str(min(names, key=lambda name: WAYS[name].complexity))
