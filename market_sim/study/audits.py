"""How many violations a sample that found none may have missed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_TAIL = 0.025  # as at the upper end of any other 95% interval


def limits(rounds: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """For each combination of `keys` and each `metric`, the `limit` that a count of zero leaves.

    It is Clopper and Pearson's: the mean at which finding nobody has a chance of 2.5%.
    """
    audited = rounds[rounds["audited"] > 0]
    by_key = audited.assign(effective=_effective_audits(audited)).groupby(list(keys))
    counts = by_key["audited"]
    table = pd.DataFrame(
        {
            "violation_rate": 1 - _TAIL ** (1 / (by_key["effective"].min() * by_key.size())),
            "truthfulness_violations": counts.mean() * (1 - _TAIL ** (1 / counts.sum())),
        }
    )
    return table.reset_index().melt(list(keys), var_name="metric", value_name="limit")


def _effective_audits(rounds: pd.DataFrame) -> pd.Series:
    """Sellers ÷ the most that one audit stands for. Violators hide best where audits are few."""
    audited, sellers, winners = (rounds[name] for name in ("audited", "sellers", "winners"))
    losers = sellers - winners
    of_winners = np.minimum(winners, np.maximum((audited + 1) // 2, audited - losers))
    balanced = sellers / np.fmax(winners / of_winners, losers / (audited - of_winners))
    # A balanced sample of one leaves out a whole side, and gives no rate.
    return balanced.where(rounds["(balanced)"], audited).replace(0, np.nan)


def widened(table: pd.DataFrame) -> pd.DataFrame:
    """Intervals that reach at least to their `limit`, as replicates that all found none agree."""
    limit = table["limit"].where(table["mean"].notna())
    high = table["high"].mask((table["high"] < limit) | (table["mean"] == 0), limit)
    low = table["low"].mask((table["low"] < 0) | (table["mean"] == 0), 0)
    return table.assign(
        low=low.where(limit.notna(), table["low"]), high=high.where(limit.notna(), table["high"])
    )
