"""A table of real answers, checked against who was invited. Nothing here is ever stored."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.errors import log
from market_sim.core.numeric import Floats, Mask
from market_sim.field.settings import StudySettings
from market_sim.tables import Table, yes_no
from market_sim.tables.column import Fault
from market_sim.tables.format import setting

_CODES = (-9999, -999, -99, -98, -88, -77, -9, 99, 999, 9999, 99999)
_ENOUGH_TO_JUDGE = 4


class Answers(NamedTuple):
    """Each person's answer by their id, and whether the file spelt them as yes and no."""

    values: pd.Series
    are_words: bool


def read_answers(
    table: Table,
    person: str,
    answer: str,
    settings: StudySettings,
    winners: Collection[str],
    bidders: Collection[str],
) -> Answers:
    """A row with an empty answer says nothing, so it may have any id."""
    table = table.where(~table.blanks(answer, numeric=True))
    are_words = yes_no.are_words(table, answer)
    family = settings.family
    is_yes_no = are_words or family == "binomial"
    faults = _strangers(table, person, winners, bidders)
    if is_yes_no:
        faults.append(yes_no.fault(table, answer))
    numbers = {} if is_yes_no else {answer: None}
    table = table.checked(numbers=numbers, labels=[person], also=faults)
    values = yes_no.as_numbers(table, answer) if is_yes_no else table.numbers(answer)
    if family == "poisson" and (is_odd := (values < 0) | (values % 1 != 0)).any():
        table.refuse(answer, is_odd, "{cell} is not a count; correct it")
    _refuse_codes(table, answer, values, settings.clip)
    answers = pd.Series(values, as_invited(table.text(person), winners))
    _refuse_second_answers(table, person, answers)
    log.info(f"{table.name}: id: {person}; answers: {answer}")
    return Answers(answers[~answers.index.duplicated()], are_words)


def as_invited(ids: Collection[str], known: Collection[str]) -> pd.Index:
    """Without the apostrophe that our CSV puts before an id that looks like a formula."""
    return pd.Index([n if n in known else n.removeprefix("'") for n in ids], dtype=object)


def _strangers(
    table: Table, person: str, winners: Collection[str], bidders: Collection[str]
) -> list[Fault]:
    ids = as_invited(table.text(person), winners)
    is_stranger: Mask = ~ids.isin(winners) & ~table.blanks(person)
    spellings = {name.casefold(): name for name in winners} if is_stranger.any() else {}

    def problem(place: int) -> str:
        if ids[place] in bidders:
            return "{cell} bid but did not win, so is owed nothing; delete the row"
        close = spellings.get(ids[place].casefold())
        return "{cell} is not in this study; " + (f"write {close!r}" if close else "correct the id")

    return [Fault(person, is_stranger, problem)]


def _refuse_codes(
    table: Table, answer: str, values: Floats, clip: tuple[float, float] | None
) -> None:
    """A survey's code for no answer, such as −99, far outside all the other answers."""
    is_code = np.isin(values, _CODES)
    if (~is_code).sum() < _ENOUGH_TO_JUDGE:
        return
    low, high = clip or (values[~is_code].min(), values[~is_code].max())
    is_code &= ((values < 0) & (low >= 0)) | (np.abs(values) > 3 * max(abs(low), abs(high)))
    if is_code.any():
        fix = f"set {setting('missing', 'THAT')} or, if it is real, give a clip that holds it"
        table.refuse(answer, is_code, f"{{cell}} looks like a code for no answer; {fix}")


def _refuse_second_answers(table: Table, person: str, answers: pd.Series) -> None:
    differs = (answers != answers.groupby(level=0).transform("first")).to_numpy()
    if differs.any():
        name = answers.index[differs.argmax()]
        first = table.rows[np.argmax(answers.index == name)]
        problem = f"{{cell}} has a different answer on row {first}; keep only one of them"
        table.refuse(person, differs & (answers.index == name), problem)
