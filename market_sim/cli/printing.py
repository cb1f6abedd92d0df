"""Printing for people. Standard output is kept for what a program might read."""

import sys
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    import pandas as pd


def say(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(frame: "pd.DataFrame", text_columns: int = 1, file: TextIO | None = None) -> None:
    print_rows([frame.columns, *frame.itertuples(index=False)], text_columns, file)


def print_rows(table: list[Any], text_columns: int, file: TextIO | None = None) -> None:
    """Aligned plain text that no terminal width truncates. Numbers go to the right."""
    rows = [list(map(str, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(width) if place < text_columns else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        print("  ".join(cells).rstrip(), file=file)
