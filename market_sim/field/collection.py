"""What a table of answers adds to a study: who is now owed, and the means of new batches."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import StringIO
from typing import Any

import pandas as pd

from market_sim.core.errors import InputError, log, warn
from market_sim.core.files import write_whole
from market_sim.core.wording import counted, listed
from market_sim.field.answers import read_answers, respondents
from market_sim.field.asking import with_questions
from market_sim.field.folder import Folder
from market_sim.field.history import History
from market_sim.field.ids import as_known
from market_sim.field.release import check_against_released, release
from market_sim.field.settings import StudySettings
from market_sim.field.steps import CollectionRecord, joined
from market_sim.tables import Table, write_csv

BONUSES = "prolific-bonuses.csv"


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `FieldStudy.collect`."""

    table: Table
    id: str | None
    answer: str | None
    release: Mapping[str, Any]
    """Any of `questions`, `epsilon`, `family` and `clip`."""
    withdrawn: Iterable[Any]
    rejected: Iterable[Any]
    close: bool


def collect(history: History, request: Request, folder: Folder) -> None:
    """Store what is new. One that adds nothing leaves no trace, unless it follows a wave."""
    if not history.waves:
        raise InputError("nobody has been invited yet; clear a wave first")
    settings, asked = with_questions(history, request.table, request.answer, request.release)
    settings.check_for_a_study()
    ledger = history.ledger
    everyone = history.everyone.ids
    withdrawn = _named("withdrawn", request.withdrawn, everyone, "has no id") - history.withdrawn
    rejected = _rejected(history, request.rejected)
    person = request.id or next(iter(request.table.matches(settings.id or "")), None)
    rows = respondents(request.table, person, asked, ledger.entries.index, everyone)
    rows = rows.without(ledger.rejected | rejected)
    late = rows.ids.intersection(ledger.lapsed)
    rows = rows.without(late)
    answers = read_answers(rows.without(history.withdrawn | withdrawn), asked)
    for name, given in answers.items():
        check_against_released(history, name, given)
    # The order is the lottery's, as the file's own could follow the answers.
    newly_owed = everyone[everyone.isin(rows.ids) & ~everyone.isin(ledger.owed)]
    tables = {
        "payments": ledger.entries.loc[newly_owed, ["payment", "fee"]].reset_index(names="id"),
        **_released(history, settings, answers),
        "withdrawn": pd.DataFrame({"id": sorted(withdrawn)}, dtype=object),
        "rejected": pd.DataFrame({"id": sorted(rejected)}, dtype=object),
    }
    closes = request.close and ledger.closed_waves < len(history.waves)
    is_new = closes or any(map(len, tables.values())) or dict(settings) != dict(history.settings)
    if is_new or history.steps[-1] in history.waves:
        _store(history, CollectionRecord(settings=settings, closes=closes), tables, folder)
    else:
        log.info("There is nothing new, so the study is as it was.")
    if len(late):
        warn(
            f"{listed(sorted(late))} answered too late, after their wave was closed, so they are "
            "not paid and their answers are not used"
        )
    _tell_withdrawals(history, withdrawn)
    _restore_bonus_files(history)


def _named(role: str, names: Iterable[Any], known: pd.Index, problem: str) -> set[str]:
    names = () if names is None else names
    ids = as_known([names] if pd.api.types.is_scalar(names) else names, known)
    if unknown := [repr(name) for name in ids if name not in known]:
        raise InputError(f"{role}: this study {problem} {listed(unknown, 'or')}; correct it")
    return set(ids)


def _rejected(history: History, names: Iterable[Any]) -> set[str]:
    """Those who are rejected now. Money that was listed for payment may have been paid."""
    ledger = history.ledger
    rejected = _named("rejected", names, ledger.entries.index, "did not invite")
    if owed := sorted(rejected.intersection(ledger.owed)):
        raise InputError(
            f"rejected: an earlier collection listed {listed(owed)} for payment, which cannot be "
            "taken back. To keep their answers out of later batches, give them as withdrawn"
        )
    return rejected - ledger.rejected


def _released(
    history: History, settings: StudySettings, answers: Mapping[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """The new rows of `members` and `means`, and the answers that are newly `held` back."""
    parts = {table: [joined(table, [])] for table in ("members", "means", "held")}
    everyone = history.everyone.ids
    for name, given in answers.items():
        is_released = everyone.isin(history.members_of(name)["id"])
        waiting = everyone[everyone.isin(given.index) & ~is_released]
        if len(waiting) >= settings.batch_size:
            members, means = release(history, settings, name, given.loc[waiting])
            parts["members"].append(members)
            parts["means"].append(means)
        elif new := sorted(
            set(waiting) - set(history.held["id"][history.held["question"] == name])
        ):
            parts["held"].append(pd.DataFrame({"question": name, "id": new}))
    return {table: pd.concat(frames, ignore_index=True) for table, frames in parts.items()}


def _store(
    history: History, record: CollectionRecord, tables: dict[str, pd.DataFrame], folder: Folder
) -> None:
    settings = record.settings
    payments = tables["payments"]
    bonuses = _bonus_file(payments, settings.base_reward)
    path = folder.add(len(history.steps) + 1, record, tables, {BONUSES: bonuses} if bonuses else {})
    for name, members in tables["members"].groupby("question", sort=False):
        batches = f"{members['batch'].nunique():,}, of {len(members):,} people in all"
        log.info(f"New batches for {name}: {batches}.")
    if len(tables["members"]) and settings.epsilon == math.inf:
        log.info("Their means are exact, and protect nobody whose batch agrees.")
    elif len(tables["members"]):
        log.info(f"Their means have noise at ε = {settings.epsilon:g} for each question.")
    if len(payments):
        log.info(
            f"Pay {payments['payment'].sum():.2f} to the {len(payments):,} who newly took part."
        )
    if bonuses:
        rest = f", less the base reward of {settings.base_reward:.2f}" * bool(settings.base_reward)
        log.info(f"{path / BONUSES} lists only them{rest}, so use it once.")


def _bonus_file(payments: pd.DataFrame, base_reward: float) -> bytes:
    """Prolific takes lines of an id and an amount above zero, with no header."""
    bonuses = (payments["payment"] - base_reward).round(2)
    due = payments[["id"]].assign(bonus=bonuses.map("{:.2f}".format))[bonuses > 0]
    write_csv([due], text := StringIO())
    return text.getvalue().partition("\n")[2].encode()


def _restore_bonus_files(history: History) -> None:
    for step in history.collections:
        path = step.path / BONUSES
        if path.exists() or not step.length("payments"):
            continue
        if bonuses := _bonus_file(step.table("payments"), step.record.settings.base_reward):
            write_whole(path, bonuses)
            warn(
                f"{path} was missing, and has been written again. It is for the collection "
                f"{step.path.name}, so do not use it if you have already paid for that one"
            )


def _tell_withdrawals(history: History, withdrawn: set[str]) -> None:
    if late := sorted(withdrawn.intersection(history.members["id"])):
        warn(
            f"{listed(late)} withdrew after their answer was released in a batch's mean. That "
            "cannot be undone: the mean stays in the study and its estimates, as a second mean "
            "without them would give their answer away. Delete the answer from your own files"
        )
    if early := len(withdrawn) - len(late):
        log.info(f"{early:,} withdrew in time, and will be in no batch.")


def tell_standing(history: History) -> None:
    """Say where the money stands, and how many answers are waiting for a batch."""
    history.ledger.tell(history.settings.total_budget)
    if held := len(history.held):
        log.info(
            f"Held back until there are {history.settings.batch_size} for a batch: "
            f"{counted(held, 'answer')}. They are not stored, so give them again next time."
        )
