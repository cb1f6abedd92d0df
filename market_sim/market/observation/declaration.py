"""What is said of a logged measure, so that storing, summarising and plotting can follow it.

A measure is a function that computes its column, or gives None for "not measured". Its docstring
is its meaning in the manual.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from market_sim.market.observation.observation import Observation

Compute = Callable[[Observation], Any]
FromRows = Callable[[Any], Any]
"""From a frame of logged rounds to a number for each of its rows."""


@dataclass(frozen=True)
class Measure:
    """One column of `results.rounds`."""

    compute: Compute
    meaning: str
    title: str | None = None
    """For a plot's axis. `{unit}` stands for the value function's unit."""
    kind: type = float
    optional: bool = False
    """For whole numbers, whether it can be null."""
    running: bool = False
    """In a cumulative market it describes the study so far, so summaries take its last value."""
    of_value: Literal["amount", "ratio"] | None = None
    """Set if it rests on the value function, and so compares only where that is the same."""
    of_audit: bool = False
    """It comes from the audited users, so summaries say how many those were."""
    no_estimate: FromRows | None = None
    """What comparisons count for a round with no estimate: the score of an estimate of zero."""
    over_the_coin: FromRows | None = None
    """What comparisons count for a round that one coin decided: its mean over the toss."""


ROUNDS: dict[str, Measure] = {}


def measure(
    title: str | None = None, kind: type = float, **traits: Any
) -> Callable[[Compute], Compute]:
    """Declare a column of `results.rounds`. The traits are the further fields of `Measure`."""

    def declare(compute: Compute) -> Compute:
        name = compute.__name__.rstrip("_")
        meaning = " ".join((compute.__doc__ or "").split())
        ROUNDS[name] = Measure(compute, meaning, title, kind, **traits)
        return compute

    return declare
