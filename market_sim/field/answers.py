"""A table of real answers, checked against who was invited. Nothing here is ever stored."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.errors import log
from market_sim.core.numeric import Mask
from market_sim.tables import Table, yes_no
from market_sim.tables.column import Fault


class Answers(NamedTuple):
    """Each person's answer by their id, and whether the file spelt them as yes and no."""

    values: pd.Series
    are_words: bool


def read_answers(
    table: Table,
    person: str,
    answer: str,
    family: str | None,
    winners: Collection[str],
    bidders: Collection[str],
) -> Answers:
    """A row with an empty answer says nothing, so it may have any id."""
    table = table.where(~table.blanks(answer, numeric=True))
    are_words = yes_no.are_words(table, answer)
    is_yes_no = are_words or family == "binomial"
    faults = _strangers(table, person, winners, bidders)
    if is_yes_no:
        faults.append(yes_no.fault(table, answer))
    numbers = {} if is_yes_no else {answer: None}
    table = table.checked(numbers=numbers, labels=[person], also=faults)
    values = yes_no.as_numbers(table, answer) if is_yes_no else table.numbers(answer)
    if family == "poisson" and (is_odd := (values < 0) | (values % 1 != 0)).any():
        table.refuse(answer, is_odd, "{cell} is not a count; correct it")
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


def _refuse_second_answers(table: Table, person: str, answers: pd.Series) -> None:
    differs = (answers != answers.groupby(level=0).transform("first")).to_numpy()
    if differs.any():
        name = answers.index[differs.argmax()]
        first = table.rows[np.argmax(answers.index == name)]
        problem = f"{{cell}} has a different answer on row {first}; keep only one of them"
        table.refuse(person, differs & (answers.index == name), problem)
