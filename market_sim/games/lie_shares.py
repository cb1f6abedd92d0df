"""Who tells which lie, as a table and in words."""

from collections.abc import Sequence

import pandas as pd

from market_sim.core.numeric import Floats, Indices
from market_sim.strategies.lies import Misreport

_WORTH_TELLING = 0.0005  # of the sellers


def who_lies(
    menu: Sequence[Misreport], lies: Indices, costs: Floats, worths: Floats
) -> pd.DataFrame:
    """For each lie, the share `of_sellers` who choose it, and their mean `cost` and `worth`."""
    groups = pd.DataFrame({"cost": costs, "worth": worths}).groupby(lies)
    table = groups.mean().assign(of_sellers=groups.size() / len(lies)).reindex(range(len(menu)))
    table = table.assign(lie=[way.in_words() for way in menu]).fillna({"of_sellers": 0})
    return table[["lie", "of_sellers", "cost", "worth"]]


def in_words(lies: pd.DataFrame, heading: str) -> str:
    """A line for each lie that is chosen, under a heading that starts a new line."""
    lines = []
    for row in lies.iloc[1:].query(f"of_sellers >= {_WORTH_TELLING}").to_dict("records"):
        winners = f" and {row['of_winners']:.1%} of winners" if "of_winners" in row else ""
        who = f"mean cost {row['cost']:.3g}, mean worth {row['worth']:.3g}"
        lines.append(f"\n  {row['lie']}: {row['of_sellers']:.1%} of sellers{winners} ({who})")
    return f"\n{heading}:{''.join(lines) or ' none.'}"
