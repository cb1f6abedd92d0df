"""A plan in one sentence."""

import numpy as np
import pandas as pd

from market_sim.planning.targets import Target

_NEARLY = 1.1
"""A simpler way to pay is advised if it needs at most this many times the budget."""
_WORDS = {
    "recommended": "the recommended auction",
    "uniform price": "a uniform price",
    "flat price": "a flat price",
}


def amount(number: float) -> str:
    """Three significant digits, with no exponent."""
    if np.isinf(number):
        return "no limit"
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else np.format_float_positional(rounded, trim="-")


def advised(table: pd.DataFrame) -> str:
    """The simplest way to pay that is nearly the cheapest. Some way must reach the target."""
    budgets = table.set_index("mechanism")["budget"].dropna()
    return str(budgets.index[budgets <= _NEARLY * budgets.min()][-1])


def advise(table: pd.DataFrame, target: Target, pool: int) -> str:
    goal, rows = f"{target.name} of {target.size:g}", table.set_index("mechanism")
    goal = f"an {goal}" if goal[0] in "aeiou" else f"a {goal}"
    budgets = rows["budget"].dropna()
    if budgets.empty:
        best = rows["error"].min()
        reach = f"gives {best:.3g}" if np.isfinite(best) else "gives no interval"
        batches = "allow smaller batches, " if rows["batch_size"].min() > 1 else ""
        return (
            f"A pool of {pool:,} cannot reach {goal} on average: buying everyone {reach}, so find "
            f"more people, {batches}use fewer features or ask for less."
        )
    row = rows.loc[pick := advised(table)]
    if not row.budget:
        return f"For {goal}, no budget is needed: about {row.winners:,.0f} people ask nothing."
    price = amount(row.payment) if pick == "flat price" else f"a typical {amount(row.payment)}"
    sentence = (
        f"For {goal}, budget about {amount(row.budget)} ({amount(row.low)} to {amount(row.high)}) "
        f"and use {_WORDS[pick]}, which buys about {row.winners:,.0f} people at {price} each"
    )
    other = "uniform price" if pick == "recommended" else "recommended"
    if other not in budgets:
        return f"{sentence}; {_WORDS[other]} did not reach it."
    if pick != "recommended" and budgets[other] < _NEARLY * row.budget:
        return (
            f"{sentence}; it is simpler than the recommended auction, and nearly or fully as cheap."
        )
    doubt = ", though the two intervals overlap" if rows["low"][other] <= row.high else ""
    return (
        f"{sentence}; {_WORDS[other]} needs {budgets[other] / row.budget:.1f} times as much{doubt}."
    )
