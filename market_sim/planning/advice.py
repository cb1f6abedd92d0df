"""A plan in words."""

import numpy as np
import pandas as pd

from market_sim.core.wording import with_article
from market_sim.planning.candidates import CANDIDATES, SPREAD, advised
from market_sim.planning.targets import Target


def amount(number: float) -> str:
    """Three significant digits, with no exponent."""
    if np.isinf(number):
        return "no limit"
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else np.format_float_positional(rounded, trim="-")


def advise(table: pd.DataFrame, target: Target, pool: int) -> str:
    measure, for_, subject = target.name.partition(" for ")
    goal = with_article(f"{measure} of {target.size:g}{for_}{subject}")
    rows = table.set_index("mechanism")
    if rows["budget"].isna().all():
        best = rows["error"].min()
        reach = f"gives {best:.3g}" if np.isfinite(best) else "gives no interval"
        batches = "allow smaller batches, " if rows["batch_size"].min() > 1 else ""
        everyone = "everyone"
        bought = rows["winners"].max()
        if bought < 0.99 * pool:
            everyone = f"the {bought:,.0f} who ask no more than the greatest payment"
            batches += "raise that payment, "
        return (
            f"A pool of {pool:,} cannot reach {goal} on average: buying {everyone} {reach}, so "
            f"find more people, {batches}use fewer features or ask for less."
        )
    row = rows.loc[pick := advised(table)]
    if not row.budget and not row.bid_fees:
        return f"For {goal}, no budget is needed: about {row.winners:,.0f} people ask nothing."
    price = amount(row.payment) if pick == "flat price" else f"a typical {amount(row.payment)}"
    answer = f", and about {row.answers:,.0f} will answer" if row.answers < row.winners else ""
    fees = f", of which {amount(row.fees)} is fees" if row.fees else ""
    if row.bid_fees:
        fees += f". That includes {amount(row.bid_fees)} for gathering the bids, beside the budget"
    elif rows["bid_fees"].any():
        fees += ", as it needs no bids"
    return (
        f"For {goal}, budget about {amount(row.budget)} ({amount(row.low)} to {amount(row.high)}) "
        f"and use {CANDIDATES[pick].words}. You will invite about {row.winners:,.0f} people at "
        f"{price} each{answer}. The whole cost is about {amount(row.spent)}{fees}. "
        f"{_why(rows, pick)}"
    )


def _why(rows: pd.DataFrame, pick: str) -> str:
    if pick == SPREAD:
        return "Spread prices buy some dear people too, who may answer differently from the cheap."
    ends = ["budget", "low", "high"]
    rows = rows[ends].add(rows["bid_fees"], axis=0)
    budgets = rows["budget"].dropna()
    if (cheapest := budgets.idxmin()) != pick and budgets[cheapest] < budgets[pick]:
        saving = 1 - budgets[cheapest] / budgets[pick]
        return (
            f"It is simpler than {CANDIDATES[cheapest].words}, which would save only {saving:.0%}."
        )
    simpler = [
        name for name in rows.index if CANDIDATES[name].complexity < CANDIDATES[pick].complexity
    ]
    if not simpler:
        return "No other way is simpler or cheaper."
    if budgets.index.intersection(simpler).empty:
        return "No simpler way reached the target."
    other = rows.loc[simpler, "budget"].idxmin()
    is_close = rows["low"][other] <= rows["high"][pick]
    doubt = ", though the two intervals overlap" if is_close else ""
    times = budgets[other] / budgets[pick]
    return f"With {CANDIDATES[other].words} you would need {times:.1f} times as much{doubt}."
