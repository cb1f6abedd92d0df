"""Subgroups of the bidders: quotas for them, and how many of each were bought."""

import re
import unicodedata

import numpy as np
import pandas as pd

from market_sim.clearing.bidders import Bidders
from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Indices, Mask
from market_sim.mechanisms import Mechanism
from market_sim.mechanisms.deferred_acceptance import DeferredAcceptance
from market_sim.mechanisms.quotas import ClockWithQuotas, Quota
from market_sim.tables import Table

_MOST_LABELS, _MOST_NUMBERS = 25, 6
"""A column with more values than these is not a way of sorting people into a few groups."""


def with_quotas(rule: Mechanism, written: list[str], table: Table) -> Mechanism:
    """The rule with these quotas, each written as COLUMN=VALUE:N."""
    if not written:
        return rule
    if not (isinstance(rule, DeferredAcceptance) and rule.is_built_in()):
        raise InputError(
            f"--quota needs a clock, which {rule.kind} is not; use --mechanism recommended or, "
            "for one price in each subgroup, --mechanism deferred-acceptance --set power=0"
        )
    return ClockWithQuotas(clock=rule, quotas=[_quota(text, table) for text in written])


def _quota(text: str, table: Table) -> Quota:
    parts = re.fullmatch(r"([^=]+)=(.*):\s*([0-9]{1,9})\s*", text)
    if parts is None or not int(parts[3]):
        raise InputError(f"--quota {text}: write COLUMN=VALUE:N, with N at least 1, as in sex=F:20")
    column, wanted = table.column(parts[1].strip()), unicodedata.normalize("NFC", parts[2].strip())
    members = _having(table, column, wanted)
    if not members.any():
        guess = suggest(wanted, filter(None, sorted(set(table.text(column)))))
        raise InputError(f"--quota {text}: no bidder has {wanted!r} in {column!r}. {guess}")
    return Quota(f"{column}={wanted}", np.flatnonzero(members).tolist(), int(parts[3]))


def _having(table: Table, column: str, wanted: str) -> Mask:
    """1 and 1.0 are one value."""
    cells = pd.Series(table.text(column))
    number = pd.to_numeric(pd.Series([wanted]), errors="coerce").iloc[0]
    return np.asarray((cells == wanted) | (pd.to_numeric(cells, errors="coerce") == number))


def shares(bidders: Bidders, winners: Indices) -> pd.DataFrame:
    """For each category of each column that has a few: how many bid, and how many were bought."""
    table, rows = bidders.table, []
    for column in bidders.described_by if len(winners) else ():
        cells = table.text(column)
        labels, counts = np.unique(cells, return_counts=True)
        is_category = table.is_text(column) or column not in bidders.feature_names
        if 1 < len(labels) <= min(len(cells) / 2, _MOST_LABELS if is_category else _MOST_NUMBERS):
            rows += [
                (column, label or "(empty)", bid, (cells[winners] == label).sum())
                for label, bid in zip(labels.tolist(), counts, strict=True)
            ]
    return pd.DataFrame(rows, columns=["column", "category", "bid", "bought"])
