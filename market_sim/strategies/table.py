"""A bid function that is written down, such as an equilibrium's."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, ValidationInfo, model_validator

from market_sim.core.errors import located
from market_sim.core.numeric import Floats, Indices
from market_sim.core.parsing import from_json
from market_sim.core.settings import folder_of, plain_errors
from market_sim.strategies.base import STRATEGIES, Situation, Strategy


@STRATEGIES.register
class BidTable(Strategy):
    """Draw a bid from a table. Give its keys, or the `path` of a file that `equilibrium` saved."""

    kind = "bid-table"

    costs: list[NonNegativeFloat] = Field(
        min_length=1, description="Rising costs. Above the last, bids rise one for one with cost."
    )
    worths: list[float] = Field(
        [], description="Rising stand-alone values, at which one type ends and the next begins."
    )
    quantiles: list[list[list[NonNegativeFloat]]] = Field(
        description="For each type and cost: evenly spaced quantiles of the bid, or just one bid."
    )

    @model_validator(mode="wrap")
    @classmethod
    def _read_file(cls, given: Any, validate: Any, info: ValidationInfo) -> Any:
        """The numbers take the path's place, so that stored results need no other file."""
        if not (isinstance(given, Mapping) and "path" in given):
            return validate(given)
        if len(given) > 1 or not isinstance(given["path"], str | Path):
            raise ValueError("give the path of a file, or costs and quantiles, but not both")
        path = folder_of(info) / Path(given["path"]).expanduser()
        try:
            with located(path), plain_errors():
                return validate(from_json(path.read_bytes()))
        except (OSError, json.JSONDecodeError, UnicodeDecodeError) as error:
            problem = getattr(error, "strerror", None) or error
            raise ValueError(f"{path}: {problem}; name a file that `equilibrium` saved") from None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if (np.diff(self.costs) <= 0).any() or (np.diff(self.worths) <= 0).any():
            raise ValueError("costs and worths must each rise")
        lengths = {len(bids) for of_type in self.quantiles for bids in of_type}
        rows = [len(of_type) for of_type in self.quantiles]
        if rows != [len(self.costs)] * (len(self.worths) + 1) or len(lengths) > 1 or 0 in lengths:
            raise ValueError("quantiles needs equally many bids for every type and every cost")
        return self

    def __deepcopy__(self, memo: Any = None) -> Self:
        """It never changes, and can be large."""
        return self

    @cached_property
    def _table(self) -> Floats:
        return np.array(self.quantiles)

    def quantiles_at(self, costs: Floats, types: Any) -> Floats:
        """A row for each cost."""
        return self._at(costs[:, None], types, np.arange(self._table.shape[2]))[0]

    def _at(self, costs: Floats, types: Any, *columns: Indices) -> list[Floats]:
        """Quantiles on the straight line between the table's neighbouring costs."""
        place = np.interp(costs, self.costs, np.arange(len(self.costs)))
        below, above = np.floor(place).astype(int), np.ceil(place).astype(int)
        beyond = (costs - self.costs[-1]).clip(min=0)
        ends = ((self._table[types, below, c], self._table[types, above, c]) for c in columns)
        return [low + (high - low) * (place - below) + beyond for low, high in ends]

    def bids(self, situation: Situation) -> Floats:
        known = self.worths and situation.worths
        types = np.searchsorted(self.worths, known()) if known else 0
        place = situation.rng.random(len(situation.costs)) * (self._table.shape[2] - 1)
        columns = np.floor(place).astype(int), np.ceil(place).astype(int)
        low, high = self._at(situation.costs, types, *columns)
        return np.asarray(low + (high - low) * (place % 1))
