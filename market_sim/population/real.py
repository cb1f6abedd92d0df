"""People from a real table: its settings."""

import hashlib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from market_sim.core.settings import folder_of
from market_sim.population.loaded import LoadedTable
from market_sim.tables import TableFormat


class RealTable(TableFormat):
    """One person per row of your table, or of a table that comes with scikit-learn.

    Parameters
    ----------
    **keys
        Those of a table's `[population]` in the scenario reference.
    """

    source: Literal["table", "diabetes", "breast-cancer", "digits"]
    path: Path | None = Field(None, description="The file, relative to the scenario file.")
    data: Any = Field(None, exclude=True, description="From Python, a DataFrame instead of `path`.")
    target: str = Field("target", description="The column of private answers.")
    features: list[str] | None = Field(
        None, min_length=1, description="Default: every column that has no other role."
    )
    exclude: list[str] = Field([], description="Columns to leave out of the default features.")
    categorical: list[str] = Field([], description="Features whose values are labels.")
    where: dict[str, Any] = Field(
        {}, description="Keep rows by column: a value, a list of values, or `{min, max}`."
    )
    on_missing: Literal["error", "drop", "mean"] = Field(
        "error", description="For empty cells: stop, drop the row, or use the feature's mean."
    )
    standardize: bool = Field(True, description="Give each feature mean 0 and variance 1.")
    id: str | None = Field(None, description="A column that names people in the results.")
    groups: Any = Field(10, description="A number of k-means groups, or a column of labels.")
    users: int | None = Field(None, ge=1, description="Sample this many; default all the rest.")
    max_users: int | None = Field(
        None, ge=1, description="Without `users`, sample at most this many."
    )
    resample: bool = Field(
        False,
        description="Users are new people like the rows, any number, each with fresh noise.",
    )
    holdout: float = Field(0.2, ge=0, lt=1, description="Share of rows kept to test predictions.")
    binary: bool = Field(False, description="The target is 0 or 1.")

    @field_validator("path")
    @classmethod
    def _from_scenario_folder(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        return path and (folder_of(info) / path.expanduser()).resolve()

    @field_validator("data")
    @classmethod
    def _is_a_frame(cls, data: Any) -> Any:
        import pandas as pd

        if data is None or isinstance(data, pd.DataFrame):
            return data
        raise ValueError(f"should be a pandas DataFrame (got {data!r:.60})")

    @field_validator("groups")
    @classmethod
    def _count_or_column(cls, groups: Any) -> Any:
        if isinstance(groups, str) or (type(groups) is int and groups > 0):
            return groups
        raise ValueError(f"give a number of groups, 1 or more, or a column's name (got {groups!r})")

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        given = (self.path is not None) + (self.data is not None)
        if self.source == "table" and given != 1:
            raise ValueError('give path = "file.csv" or, from Python, data = a DataFrame')
        if self.source != "table" and given:
            raise ValueError(f'{self.source} needs no file; to read yours, set source = "table"')
        return self

    def input_hash(self) -> str | None:
        if self.data is not None:
            import pandas as pd

            rows = pd.util.hash_pandas_object(self.data).to_numpy().tobytes()
            return hashlib.sha256(repr(list(self.data.columns)).encode() + rows).hexdigest()
        if self.path is None:
            return None
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def load(self, cost_column: str | None = None) -> LoadedTable:
        """Read the table, and fit the reference that recovery is scored against."""
        from market_sim.population.loading import load  # it needs pandas and scikit-learn

        return load(self, cost_column)
