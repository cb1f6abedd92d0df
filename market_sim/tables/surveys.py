"""What the exports of Qualtrics, Prolific and REDCap hold besides people's answers."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import pandas as pd

from market_sim.core.errors import InputError, log
from market_sim.tables.cells import as_text, fits

# Names are compared without case or punctuation, as SPSS and R respell them.
_QUALTRICS = (
    "startdate|enddate|status|ipaddress|progress|durationinseconds|finished|recordeddate|responseid"
    "|responseset|recipient(lastname|firstname|email)|external(data)?reference|distributionchannel"
    "|location(latitude|longitude|accuracy)|userlanguage|lastmodifieddate"
    "|q(recaptcha|relevantid|ballotbox|duplicate|totalduration).*"
    "|.*(firstclick|lastclick|pagesubmit|clickcount)"
)
_PROLIFIC = (
    "(submission|session|participant)id|status|(customstudytncsaccepted|started|completed|reviewed"
    "|archived)(at|datetime)|timetaken|(completion|entered)code|(total|num)approvals"
)
_REDCAP_EVENTS = "(redcap)?(eventname|repeatinstrument|repeatinstance)"
_REDCAP = f"recordid|redcap.*|{_REDCAP_EVENTS}|surveyidentifier|.*(complete|timestamp)"
USUAL_IDS = ("id", "Participant id", "PROLIFIC_PID", "prolific_id", "record_id")
"""The names of columns that identify a person from one survey to the next."""
# For each column, the cells that mark a row, in words and in Qualtrics' numeric codes.
_QUALTRICS_MARKS = [
    ("previews or tests", "status", "(offline )?(survey )?(preview|test).*|(1|2|9|17)(.0)?"),
    ("previews or tests", "distributionchannel", "preview|test"),
    ("spam", "status", ".*spam|(8|12|40)(.0)?"),
    ("unfinished", "finished", "false|0(.0)?"),
]
_PROLIFIC_MARKS = [
    ("returned", "status", "returned"),
    ("rejected or screened out", "status", "rejected|screened.out"),
    ("unfinished", "status", "timed.out|active|reserved"),
]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_qualtrics(columns: dict[str, pd.Series]) -> bool:
    if "responseid" in columns and as_text(columns["responseid"].head(50)).str.match("R_").any():
        return True
    return bool(columns.keys() & {"durationinseconds", "recordeddate", "locationlatitude"})


def _is_prolific(columns: dict[str, pd.Series]) -> bool:
    if not {"participantid", "status"} <= columns.keys():
        return False
    return bool(fits(as_text(columns["status"]), "(?i:approved|awaiting.review|returned)").any())


def has_events(names: Iterable[str]) -> bool:
    """Is it from REDCap, with a row for each of a person's events or repeated forms?"""
    return any(re.fullmatch(_REDCAP_EVENTS, _plain(name)) for name in names)


def _is_redcap(columns: dict[str, pd.Series]) -> bool:
    has_forms = "recordid" in columns and any(name.endswith("complete") for name in columns)
    return has_forms or any(name.startswith("redcap") for name in columns)


_EXPORTS: list[tuple[Callable[[dict[str, pd.Series]], bool], str, list[tuple[str, str, str]]]] = [
    (_is_qualtrics, _QUALTRICS, _QUALTRICS_MARKS),
    (_is_prolific, _PROLIFIC, _PROLIFIC_MARKS),
    (_is_redcap, _REDCAP, []),
]


def responses(cells: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows that are real, finished responses, and the columns that the platform added."""
    columns = {_plain(str(title)): column for title, column in cells.items()}
    bookkeeping: list[str] = []
    marks: list[tuple[str, str, str]] = []
    for is_export, own_columns, own_marks in _EXPORTS:
        if is_export(columns):
            bookkeeping += [title for title in cells if re.fullmatch(own_columns, _plain(title))]
            marks += [mark for mark in own_marks if mark[1] in columns]
    reasons = pd.Series("", index=cells.index)
    # Prolific writes this over the details of a person who has taken back their consent.
    for _, cells_of_column in cells.select_dtypes(exclude=["number", "bool"]).items():
        reasons[cells_of_column.isin(["CONSENT_REVOKED"])] = "with consent revoked"
    for reason, column, pattern in reversed(marks):  # the first that applies is the one counted
        reasons[fits(as_text(columns[column]).str.lower(), pattern)] = reason
    is_kept = (reasons == "").to_numpy(dtype=bool)
    if is_kept.all():
        return cells, bookkeeping
    counted = ", ".join(f"{n:,} {why}" for why, n in sorted(Counter(reasons[~is_kept]).items()))
    if not is_kept.any():
        raise InputError(f"{name}: no row is a finished response ({counted}); export it again")
    log.warning("%s: left out %d of %d rows: %s", name, (~is_kept).sum(), len(cells), counted)
    return cells[is_kept], bookkeeping
