"""Who is who: which column names people, and which ids a spreadsheet has only respelt."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from hashlib import blake2b

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError
from market_sim.core.numeric import Indices
from market_sim.tables import Table
from market_sim.tables.cells import fits
from market_sim.tables.column import Fault
from market_sim.tables.features import words_of

# A platform's id follows a person from survey to survey, while a survey numbers its rows afresh.
_USUAL_COLUMNS = ("PROLIFIC_PID", "prolific_id", "Participant id", "id", "record_id")
_WHOLE_NUMBER = re.compile(r"\+?0*([0-9]+)(?:[.,]0*)?")


def id_column(table: Table, named: str | None) -> str:
    """The `named` column, or else the first of the usual ones that the table has."""
    usual = [column for name in _USUAL_COLUMNS for column in table.matches(name)]
    return table.column(named or next(iter(usual), "id"), "Name the column of ids with --id.")


def is_usual_id(column: str) -> bool:
    return words_of(column) in map(words_of, _USUAL_COLUMNS)


@lru_cache(maxsize=2**18)  # every wave meets the earlier ones' ids again
def id_key(name: str) -> str:
    """What is left of an id without its case, spaces, leading zeros, `.0` and apostrophe."""
    plain = "".join(name.casefold().split()).lstrip("'") or name
    number = _WHOLE_NUMBER.fullmatch(plain)
    return number[1] if number else plain


def respelling_faults(table: Table, column: str) -> list[Fault]:
    """Ids of one file that a spreadsheet could not keep apart, or has already cut short."""
    ids = pd.Series(table.text(column))
    first = ids.groupby(ids.map(id_key)).transform("first")

    def problem(place: int) -> str:
        return f"{{cell}} may be the same person as {first[place]!r}; keep one, or rename one"

    is_rounded = fits(ids, r"[0-9]([.,][0-9]+)?E\+[0-9]+")
    rounded = "a spreadsheet has rounded the id to {cell}; export the file again, with ids as text"
    return [
        Fault(column, (ids != first).to_numpy(), problem, skippable=False),
        Fault(column, is_rounded, rounded, skippable=False),
    ]


def as_known(ids: Iterable[object], known: Collection[str]) -> pd.Index:
    """Each id as the study spells it. One that the study does not know stays as it is."""
    names = [str(name).strip() for name in ids]
    if not (others := set(names).difference(known)):
        return pd.Index(names, dtype=object)
    spellings: dict[str, list[str]] = {}
    for name in known:
        spellings.setdefault(id_key(name), []).append(name)
    respelt = {name: spellings.get(id_key(name), [name]) for name in others}
    for name, candidates in respelt.items():
        if len(candidates) > 1:
            raise InputError(f"the id {name!r} could be any of {candidates}; spell it exactly")
    return pd.Index([respelt[name][0] if name in respelt else name for name in names], dtype=object)


def lottery(ids: list[str], seed: int) -> Indices:
    """A random order of the bidders, which no bid and no order of the rows can move.

    Every ticket depends on all the ids, so that nobody can choose a lucky one beforehand.
    """
    keys = [id_key(name).encode() for name in ids]
    salt = blake2b(b"\n".join([str(seed).encode(), *sorted(keys)])).digest()
    tickets = [blake2b(key, key=salt, digest_size=16).digest() for key in keys]
    return np.argsort(np.array(tickets, dtype="S16"), kind="stable")
