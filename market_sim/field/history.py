"""Where a real study stands, worked out from its stored steps."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from market_sim.aggregation.batches import Batches, Held
from market_sim.field.bidders import Bidders
from market_sim.field.folder import CollectionRecord, Step, WaveRecord
from market_sim.field.people import People, lottery
from market_sim.field.settings import StudySettings

_COLUMNS: dict[str, dict[str, type]] = {
    "winners": {"id": str, "bid": float, "payment": float, "fee": float},
    "payments": {"id": str, "payment": float, "fee": float},
    "members": {"id": str, "batch": int},
    "means": {"batch": int, "count": int, "y": float, "added_variance": float},
    "withdrawn": {"id": str},
}


class Past(NamedTuple):
    """What earlier waves leave to the next."""

    bought: Collection[str]
    """Whose answers have come, or are still expected."""
    closed: Collection[str]
    """Who may not be bought now."""


@dataclass(frozen=True, eq=False)
class History:
    """The settings that a study began with, and its steps. Each file is read when it is needed."""

    first_settings: StudySettings
    steps: list[Step]

    @property
    def settings(self) -> StudySettings:
        return self.steps[-1].record.settings if self.steps else self.first_settings

    @property
    def waves(self) -> list[Step]:
        return [step for step in self.steps if isinstance(step.record, WaveRecord)]

    @property
    def collections(self) -> list[Step]:
        return [step for step in self.steps if isinstance(step.record, CollectionRecord)]

    def before(self, step: Step) -> Self:
        return replace(self, steps=self.steps[: self.steps.index(step)])

    def _joined(self, name: str, steps: list[Step]) -> pd.DataFrame:
        if not steps:
            return pd.DataFrame(columns=list(_COLUMNS[name])).astype(_COLUMNS[name])
        return pd.concat([step.table(name) for step in steps], ignore_index=True)

    @cached_property
    def winners(self) -> pd.DataFrame:
        return self._joined("winners", self.waves)

    @cached_property
    def payments(self) -> pd.DataFrame:
        return self._joined("payments", self.collections)

    @cached_property
    def members(self) -> pd.DataFrame:
        return self._joined("members", self.collections)

    @cached_property
    def means(self) -> pd.DataFrame:
        return self._joined("means", self.collections)

    @cached_property
    def withdrawn(self) -> set[str]:
        return set(self._joined("withdrawn", self.collections)["id"])

    @property
    def held(self) -> set[str]:
        """Who has answered and is waiting for a batch."""
        return set(self.payments["id"]) - set(self.members["id"]) - self.withdrawn

    @cached_property
    def everyone(self) -> People:
        """All who have bid, with their latest features. A winner's are those they won with."""
        tables = [step.table("bids") for step in self.waves]
        features = [bids.set_index(bids.columns[0]).iloc[:, 1:] for bids in tables]
        return self._people(pd.concat(features), self.waves[-1].record.bases)

    def joined_by(self, bidders: Bidders) -> tuple[pd.DataFrame, People]:
        """These bidders' features, named and spelt as in the study; and all who have ever bid."""
        if not self.waves:
            return bidders.features, bidders.people()
        features = self.everyone.like(bidders.features).features
        bases = self.waves[-1].record.bases
        return features, self._people(pd.concat([self.everyone.features, features]), bases)

    def _people(self, features: pd.DataFrame, bases: dict[str, str]) -> People:
        """From rows in the order of their waves, among which an id may repeat."""
        features = features[~features.index.duplicated(keep="last")]
        order = lottery(features.index.tolist(), self.settings.seed)
        return People.of(features.iloc[order], bases, bases)

    def past(self) -> Past:
        """Who is bought. A winner counts until a collection has passed without their answer."""
        since = self.steps.index(self.collections[-1]) + 1 if self.collections else 0
        expected = set(self._joined("winners", self.steps[since:])["id"])
        bought = expected | self.held | set(self.members["id"])
        return Past(bought=bought, closed=set(self.winners["id"]) | self.withdrawn)

    @cached_property
    def columns(self) -> pd.DataFrame:
        """Everyone's features, as the model takes them."""
        return self.everyone.design_matrix_for(self.everyone.ids.get_indexer(self.members["id"]))

    def chances(self, ids: pd.Index) -> np.ndarray | None:
        """These winners' chances of being bought, if the mechanism samples."""
        if "chance" not in self.winners:
            return None
        return np.asarray(self.winners.set_index("id")["chance"][ids])

    @cached_property
    def released(self) -> Batches:
        """The released batches, as a simulated buyer holds them but in the table's own units."""
        users = self.everyone.ids.get_indexer(self.members["id"])
        batch_of = self.members["batch"].to_numpy(np.intp) - 1
        batches = Batches.of(users, batch_of, self.columns.to_numpy())
        if (chances := self.chances(self.everyone.ids[users])) is not None:
            weights = Held(np.empty(0), batch_of, 1 / chances).evenly_weighted().weights
            batches = replace(batches, weights=weights)
        means, added = (self.means[name].to_numpy(float) for name in ("y", "added_variance"))
        return replace(batches, answers=means, added_variance=added)

    def batches(self) -> pd.DataFrame:
        """A table of means that plain `recover` reads too."""
        if not self.waves:
            return self.means[["batch", "count", "y"]]
        features = pd.DataFrame(self.released.features, columns=self.columns.columns)
        if (weights := self.released.sampling_weights()) is not None:
            features["sampling_weight"] = weights
        return pd.concat([self.means[["batch", "count"]], features, self.means["y"]], axis=1)

    def money(self) -> pd.DataFrame:
        """The accounts of each wave. One may offer what another left, so budgets do not add up."""
        rows = []
        for wave, step in enumerate(self.waves, 1):
            winners = step.table("winners")
            has_answered = winners["id"].isin(self.payments["id"])
            paid, fees = winners.loc[has_answered, ["payment", "fee"]].sum()
            promised = winners["payment"].sum() + winners["fee"].sum()
            budget = step.record.budget
            unclaimed = promised - paid - fees
            left = budget - paid - fees
            counts = len(winners), has_answered.sum()
            rows.append([wave, *counts, budget, promised, paid, fees, unclaimed, left])
        columns = "wave bought answered budget promised paid fees unclaimed left"
        return pd.DataFrame(rows, columns=columns.split()).set_index("wave").round(2) + 0  # no −0
