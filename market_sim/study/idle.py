"""Swept keys that do nothing, whose flat curves would pass for a finding."""

from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING

from market_sim.market.schema import Contender
from market_sim.study.scenario import Scenario

if TYPE_CHECKING:
    from market_sim.study.results import Results

_NOT_ABOUT_RESULTS = ("log.", "name", "description", "replicates")


def unread_keys(swept: list[str], scenarios: list[Scenario]) -> Iterator[tuple[str, str]]:
    """Keys with notices, for the cases that show before anything is run."""
    for key in swept:
        reasons: dict[str, set[str | None]] = {}
        for scenario in scenarios:
            for entry in scenario.mechanisms:
                reasons.setdefault(str(entry.label), set()).add(_why_unread(key, scenario, entry))
        unread = {label: why.pop() for label, why in reasons.items() if None not in why}
        if unread:
            why = next(iter(unread.values()))
            yield key, f"sweeping {key} does nothing for {', '.join(unread)}: {why}"


def _why_unread(key: str, scenario: Scenario, entry: Contender) -> str | None:
    table = key.partition(".")[0]
    release = scenario.in_force(entry).aggregation.release
    is_replaced = table in ("value", "recovery") and getattr(entry, table) is not None
    if is_replaced and key != "recovery.intercept":
        return f"the entry has a {table} of its own; sweep that, or remove it"
    if key == "aggregation.bin_width" and release in ("means", "individual"):
        return 'it is read only if aggregation.release = "histogram"'
    if key == "aggregation.min_group_size" and release == "individual":
        return "individual answers are released at once"
    return None


def keys_without_effect(results: "Results") -> Iterator[tuple[str, str]]:
    """The same for keys that changed no number."""

    @cache
    def numbers(row: int) -> bytes:
        rounds = results._of_run(row, "rounds").drop(columns=[*results.keys, "replicate"])
        return sha256(rounds.astype(float).to_numpy().tobytes()).digest()

    for key in (key for key in results.swept if not key.startswith(_NOT_ABOUT_RESULTS)):
        fixed = ["replicate", *(other for other in results.swept if other != key)]
        tried = []
        idle = []
        for label, own in results.runs.groupby("mechanism", sort=False):
            families = [rows.index for _, rows in own.groupby(fixed) if len(rows) > 1]
            if families:
                tried.append(label)
                if all(numbers(row) == numbers(rows[0]) for rows in families for row in rows[1:]):
                    idle.append(label)
        # One mechanism's own key is not expected to move the others.
        if idle and (idle == tried or not key.startswith("mechanisms")):
            notice = f"sweeping {key} changed no number for {', '.join(idle)}"
            yield key, f"{notice}; check that this scenario reads it"
