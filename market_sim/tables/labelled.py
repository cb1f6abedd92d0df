"""Stata and SPSS files, whose numbers may have value labels."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError
from market_sim.core.limits import check_table_shape
from market_sim.tables.cells import NUMBER, as_text
from market_sim.tables.format import SAVE_AGAIN

SUFFIXES = (".dta", ".sav", ".zsav")
_NO_ANSWER = (
    r"(?i)refus|declin|missing|unknown|skip|prefer not|(don.?t|do not) know|no (answer|response)"
    r"|not (appl|ask|answer|stat|report)|inappl|^(dk|n/?a)\b"
)


def read_labelled(path: Path, missing: list[str]) -> pd.DataFrame:
    """A column whose values all have labels holds those labels. Any other keeps its numbers."""
    import pyreadstat

    is_stata = path.suffix.lower() == ".dta"
    read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    try:
        _, about = read(str(path), metadataonly=True)
        check_table_shape(about.number_rows or 0, about.number_columns)
        frame, about = read(str(path), output_format="pandas")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        program = "Stata" if is_stata else "SPSS"
        raise InputError(f"cannot be read as a {program} file ({error}); {SAVE_AGAIN}") from None
    singles = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    frame = frame.astype(dict.fromkeys(singles, np.float32))
    for name, labels in about.variable_value_labels.items():
        frame[name] = _with_labels(frame[name], labels, missing)
    return frame


def _with_labels(codes: pd.Series, labels: dict[Any, str], missing: list[str]) -> pd.Series:
    """A value that `missing` lists, by its code or by its label, is shown as it is listed."""
    marks: dict[Any, str] = {float(mark): mark for mark in missing if re.fullmatch(NUMBER, mark)}
    marks |= {mark: mark for mark in missing}
    marks |= {code: label for code, label in labels.items() if label.strip() in missing}
    answers = [code for code in codes.dropna().unique() if code not in marks and code != ""]
    if unlabelled := [code for code in answers if code not in labels]:
        labels = {
            code: f"{code:g} = {labels[code]}"
            for code in answers
            if code in labels and _may_be_no_answer(code, labels[code], unlabelled)
        }
    shown = codes.map(labels | marks)
    return codes if shown.isna().all() else as_text(codes).mask(shown.notna(), shown)


def _may_be_no_answer(code: Any, label: str, unlabelled: list[Any]) -> bool:
    """Among ages, -9 and 999 are codes. The end of a scale, and "99 or older", are numbers."""
    if isinstance(code, str):
        return False
    is_below = code < 0 <= min(unlabelled)
    is_above = code > max(unlabelled) and re.fullmatch("9+[6-9]", f"{code:.0f}") is not None
    return bool(re.search(_NO_ANSWER, label)) or (
        (is_below or is_above) and f"{code:g}" not in label
    )
