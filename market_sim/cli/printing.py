"""Printing for people. Standard output is kept for what a program might read."""

import sys
from typing import TYPE_CHECKING, Any

from market_sim.core.wording import aligned

if TYPE_CHECKING:
    import pandas as pd


def say(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(frame: "pd.DataFrame", text_columns: int = 1) -> None:
    print_rows([frame.columns, *frame.itertuples(index=False)], text_columns)


def print_rows(table: list[Any], text_columns: int) -> None:
    print("\n".join(aligned(table, text_columns)))
