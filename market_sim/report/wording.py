"""Counts and lists as they are written in a sentence."""

from collections.abc import Sequence

_MOST_LISTED = 6


def counted(count: float, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,.0f} {noun}s"


def listed(names: Sequence[str], last: str = "and") -> str:
    """As in "a, b and c". A long list ends with how many more there are."""
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1:,} more"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
