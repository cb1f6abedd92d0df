"""A real study on disk: `study.json`, and a numbered folder for each wave or collection.

A step is written aside and then renamed into place, so it is there whole or not at all. Nothing
that is in place is ever written again.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd
from pydantic import BaseModel, ConfigDict

from market_sim import __version__
from market_sim.core.errors import InputError
from market_sim.core.files import locked, sync, write_whole
from market_sim.field.settings import StudySettings
from market_sim.tables import write_csv

FORMAT = 1
FILE = "study.json"
BONUSES = "prolific-bonuses.csv"
_STEP = "step.json"
_DAMAGED = "this file is missing, damaged or edited; restore it from a backup"


class _Start(BaseModel):
    format: int
    settings: StudySettings


class _File(BaseModel):
    sha256: str
    columns: dict[str, Literal["str", "int64", "float64"]]


class Record(BaseModel):
    """What a step did, and under which settings. Those of the last step are in force."""

    settings: StudySettings
    version: str = __version__
    files: dict[str, _File] = {}


class WaveRecord(Record):
    """It has the files `bids` and `winners`."""

    model_config = ConfigDict(ser_json_inf_nan="constants")  # for a wave with no budget

    budget: float
    quotas: list[str]
    bases: dict[str, str]
    """The label that each category's coefficients are measured from."""
    has_integer_ids: bool


class CollectionRecord(Record):
    """It has the files `payments`, `members`, `means` and `withdrawn`, each with what is new."""

    answer: str
    epsilon: float | None
    clip: tuple[float, float] | None
    """With `epsilon`, what this release was really made with."""


_KINDS: dict[str, type[Record]] = {"wave": WaveRecord, "collect": CollectionRecord}
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Step:
    """One wave or collection, as it was stored."""

    path: Path
    record: Any

    def table(self, name: str) -> pd.DataFrame:
        path = self.path / f"{name}.csv"
        expected = self.record.files.get(name)
        content = path.read_bytes() if path.is_file() else b""
        if expected is None or _digest(content) != expected.sha256:
            raise InputError(f"{path}: {_DAMAGED}")
        types = expected.columns
        # Numbers are converted afterwards, because the CSV parser can miss their last digit.
        frame = pd.read_csv(
            BytesIO(content), header=0, names=list(types), dtype=str, na_filter=False
        )
        for column in (column for column, kind in types.items() if kind == "str"):
            frame[column] = frame[column].str.removeprefix("'")
        return frame.astype(types)


class Folder:
    """Reads a study's steps, and adds one."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def exists(self) -> bool:
        return (self.path / FILE).is_file()

    def first_settings(self) -> StudySettings:
        if not self.exists:
            raise InputError(
                f"{self.path}: there is no {FILE} here; start a study with `clear BIDS --study DIR`"
                " or FieldStudy.create"
            )
        return _read(self.path / FILE, _Start).settings

    def steps(self) -> list[Step]:
        names = (
            re.fullmatch(r"([0-9]+)-(wave|collect)", path.name) for path in self.path.glob("*")
        )
        steps: list[Step] = []
        for name in sorted(filter(None, names), key=lambda name: int(name[1])):
            if int(name[1]) != len(steps) + 1:
                raise InputError(
                    f"{self.path}: {name[0]} should be step {len(steps) + 1}, so a step's folder "
                    "is missing or was copied in; restore the study from a backup"
                )
            path = self.path / name[0]
            steps.append(Step(path, _read(path / _STEP, _KINDS[name[2]])))
        return steps

    def check_unused(self) -> None:
        if self.exists:
            raise InputError(f"{self.path} is a study already; open it, or choose another folder")
        if self.path.is_file() or any(self.path.glob("[!.]*")):
            raise InputError(f"{self.path} is in use; give the study a new or empty folder")

    def locked(self) -> AbstractContextManager[None]:
        """Around every change, from before its first read. A second command does not wait."""
        return locked(
            self.path,
            "another command is changing this study; wait for it, and see what it did before you "
            "repeat yours",
        )

    def start(self, settings: StudySettings) -> None:
        write_whole(self.path / FILE, _as_json(_Start(format=FORMAT, settings=settings)))

    def add(
        self, record: Record, tables: Mapping[str, pd.DataFrame], bonuses: str | None = None
    ) -> Path:
        """Store a step while the folder is `locked`. Returns where it is."""
        kind = next(name for name, model in _KINDS.items() if isinstance(record, model))
        final = self.path / f"{len(self.steps()) + 1}-{kind}"
        staging = self.path / ".staging"
        contents = {BONUSES: bonuses.encode()} if bonuses else {}
        for name, frame in tables.items():
            content = contents[f"{name}.csv"] = _as_csv(frame)
            record.files[name] = _File(sha256=_digest(content), columns=_types(frame))
        contents[_STEP] = _as_json(record)
        shutil.rmtree(staging, ignore_errors=True)  # left by a command that was killed
        try:
            staging.mkdir()
            for name, content in contents.items():
                (staging / name).write_bytes(content)
                sync(staging / name)
            if not self.exists:
                self.start(record.settings)
            staging.rename(final)
        except OSError as error:
            error.filename = str(self.path)
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return final


def _read(path: Path, model: type[Model]) -> Model:
    try:
        stored = json.loads(path.read_bytes())
        if (format := stored.get("format", FORMAT)) <= FORMAT:
            return model.model_validate(stored)
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        raise InputError(f"{path}: {_DAMAGED}") from None
    raise InputError(
        f"{path}: this study has format {format}, and this version reads up to {FORMAT}; "
        "upgrade market-sim"
    )


def _as_json(model: BaseModel) -> bytes:
    return model.model_dump_json(indent=2).encode() + b"\n"


def _types(frame: pd.DataFrame) -> dict[str, Any]:
    kinds = {"i": "int64", "f": "float64"}
    return {name: kinds.get(dtype.kind, "str") for name, dtype in frame.dtypes.items()}


def _as_csv(frame: pd.DataFrame) -> bytes:
    """Reading takes off the apostrophe that guards a formula, so text that has one gets two."""
    text = [name for name, kind in _types(frame).items() if kind == "str"]
    doubled = {name: frame[name].astype(str).str.replace("^'", "''", regex=True) for name in text}
    write_csv([frame.assign(**doubled)], content := StringIO())
    return content.getvalue().encode()


def _digest(content: bytes) -> str:
    """Git and other tools may change a file's line ends, and nothing else."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
