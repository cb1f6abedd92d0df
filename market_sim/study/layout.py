"""Which of a study's runs may be compared with which."""

import json
import re
from typing import Any

import pandas as pd

from market_sim.market.observation import ROUNDS
from market_sim.study.manifest import Manifest, StoredPoint

_PICKS_A_MECHANISM = r"mechanisms(\.[^.]+(\.kind)?)?"


class Layout:
    """A sweep varies the market, or swaps one mechanism for another within the same market.

    A *rival* is one mechanism among those compared. It goes by its label, with the swept kind
    added if the label alone would not tell two apart.
    """

    def __init__(self, manifest: Manifest) -> None:
        points = pd.DataFrame([point.swept for point in manifest.points])
        self._keys = ["mechanism", *points]
        kinds = [key for key in points if re.fullmatch(_PICKS_A_MECHANISM, key)]
        of_mechanisms = [key for key in points if key.startswith("mechanisms") and kinds]
        swapped = [key for key in of_mechanisms if points.groupby(kinds)[key].nunique().max() == 1]
        self.market_keys = [key for key in points if key not in swapped]
        entries = pd.DataFrame([row for point in manifest.points for row in _entries(point)])
        by_label = entries.groupby(["mechanism", *self.market_keys])["(entry)"]
        is_shared = (
            (by_label.transform("nunique") > 1).groupby(entries["mechanism"]).transform("any")
        )
        entries["rival"] = [
            f"{row['mechanism']} ({', '.join(str(row[key]) for key in kinds)})"
            if shared
            else row["mechanism"]
            for row, shared in zip(entries.to_dict("records"), is_shared, strict=True)
        ]
        self._entries = entries.drop(columns="(entry)")

    def described(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With the columns `rival` and `function`, the value function in words."""
        return frame.merge(self._entries, "left", self._keys)

    def matched(self, runs: pd.DataFrame) -> pd.DataFrame:
        """In each market, the replicates that every rival with a run there has finished."""
        rivals, market = self.described(runs).assign(all=0), ["all", *self.market_keys]
        entered = rivals.groupby(market)["rival"].transform("nunique")
        finished = rivals.groupby([*market, "replicate"])["rival"].transform("nunique")
        return runs[(finished == entered).to_numpy()]

    def balanced(self, runs: pd.DataFrame, column: str) -> pd.DataFrame:
        """The runs with a number, cut down until every rival and replicate has the same markets."""
        rows = self.described(runs).dropna(subset=column).assign(all=0)
        market = ["all", *self.market_keys]
        rivals = rows.groupby([*market, "replicate"])["rival"].transform("nunique")
        rows = rows[rivals == rows["rival"].nunique()]
        place, replicate = rows.groupby(market).ngroup(), rows["replicate"]
        whole_replicates = place.groupby(replicate).transform("nunique") == place.nunique()
        whole_markets = replicate.groupby(place).transform("nunique") == replicate.nunique()
        return rows[max(whole_replicates, whole_markets, key=pd.Series.sum)]

    def count_markets(self, runs: pd.DataFrame) -> int:
        return len(runs.groupby(self.market_keys)) if self.market_keys else 1

    def across_markets(self, runs: pd.DataFrame, column: str) -> pd.DataFrame:
        """A row per rival and replicate: its mean over the markets that `balanced` keeps.

        Markets share seeds, so the replicate stays the unit of chance. `mechanism` names the rival.
        """
        rows = self.balanced(runs, column)
        means = rows.groupby(["rival", "replicate"], sort=False).agg(
            **{column: (column, "mean")},
            label=("mechanism", "first"),
            function=("function", lambda names: ", ".join(dict.fromkeys(names))),
        )
        return means.reset_index().rename(columns={"rival": "mechanism"})

    def mixes_values(self, runs: pd.DataFrame, column: str) -> bool:
        """Would ranking these runs by this column set one value function against another?"""
        if column not in ROUNDS or ROUNDS[column].of_value is None:
            return False
        rows = self.described(runs[self._keys].drop_duplicates()).assign(all=0)
        # Ratios have no unit, so it is enough that rivals share a function within each market.
        within = self.market_keys if ROUNDS[column].of_value == "ratio" else []
        return bool((rows.groupby(["all", *within])["function"].nunique() > 1).any())


def _entries(point: StoredPoint) -> list[dict[str, Any]]:
    return [
        {
            "mechanism": label,
            **point.swept,
            "(entry)": json.dumps(entry),
            "function": _in_words(entry.get("value", point.scenario["value"])),
        }
        for label, entry in zip(point.mechanisms, point.scenario["mechanisms"], strict=True)
    ]


def _in_words(value: dict[str, Any]) -> str:
    settings = (f"{key}={x}" for key, x in value.items() if key != "kind" and x is not False)
    return " ".join([value["kind"], *settings])
