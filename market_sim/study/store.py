"""Writing a results folder so that no crash, and no second command, can corrupt it.

A run is written under `.staging` and renamed into `runs` when whole.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from market_sim.core.errors import InputError
from market_sim.study.manifest import FILE, Manifest

_DERIVED = ("overview.png", "report.html")


@dataclass(frozen=True)
class Failure:
    error: str
    traceback: str
    bad_input: bool


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._staging = folder / ".staging"

    def finished(self, run: str) -> bool:
        return (self.folder / "runs" / run).is_dir()

    def scratch(self) -> Path:
        """A place that nothing else uses, even a worker left over from a killed command."""
        return self._staging / uuid4().hex

    def commit(self, run: str, scratch: Path) -> None:
        for file in scratch.iterdir():
            _sync(file)
        (self.folder / "failed" / f"{run}.json").unlink(missing_ok=True)
        (self.folder / "runs").mkdir(exist_ok=True)
        scratch.rename(self.folder / "runs" / run)

    def record_failure(self, run: str, failure: Failure) -> None:
        (self.folder / "failed").mkdir(exist_ok=True)
        self._write(self.folder / "failed" / f"{run}.json", json.dumps(asdict(failure), indent=2))

    def _write(self, path: Path, text: str) -> None:
        scratch = self.scratch()
        scratch.write_text(text + "\n", encoding="utf-8")
        _sync(scratch)
        scratch.replace(path)

    def _begin(self, manifest: Manifest, overwrite: bool) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir(exist_ok=True)
        if not (self.folder / FILE).exists():
            if any((self.folder / name).exists() for name in ("runs", "failed", *_DERIVED)):
                raise InputError(
                    f"{self.folder}: this folder has files that a run would replace, but no "
                    f"{FILE}; restore that file, or choose another folder"
                )
        else:
            stored = Manifest.read(self.folder)
            if overwrite or not any((self.folder / "runs").glob("*")):
                self._discard()
            elif differences := stored.differences(manifest):
                raise InputError(
                    f"{self.folder}: this folder holds results of a different study (it differs "
                    f"in {', '.join(differences[:5])}); choose another folder, or replace them "
                    "with --overwrite (overwrite=True)"
                )
            else:
                manifest = manifest.model_copy(deep=True)
                for new, old in zip(manifest.points, stored.points, strict=True):
                    new.replicates = new.scenario["replicates"] = max(
                        new.replicates, old.replicates
                    )
                manifest.versions = _merge_versions(stored.versions, manifest.versions)
        self._write(self.folder / FILE, manifest.model_dump_json(indent=2))

    def _discard(self) -> None:
        for name in ("runs", "failed", *_DERIVED):
            with suppress(FileNotFoundError):
                (self.folder / name).rename(self.scratch())  # all of it goes, or none
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir(exist_ok=True)


@contextmanager
def open_store(folder: Path, manifest: Manifest, overwrite: bool) -> Iterator[Store]:
    """Hold the folder for one study. The system frees the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock, store = FileLock(folder / ".lock", timeout=0), Store(folder.resolve())
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{folder}: another command is writing here; wait for it, or choose another folder"
        ) from None
    try:
        store._begin(manifest, overwrite)
        yield store
    finally:
        shutil.rmtree(store._staging, ignore_errors=True)
        lock.release()


def _merge_versions(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """A study resumed after an upgrade lists every version that took part."""
    return {
        name: ", ".join(dict.fromkeys([*old.get(name, version).split(", "), version]))
        for name, version in new.items()
    }


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
