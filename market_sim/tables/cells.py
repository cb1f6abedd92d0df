"""What a cell's text looks like, and which labels were merely typed differently."""

import re
import unicodedata

import numpy as np
import pandas as pd

from market_sim.core.numeric import Mask

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₪₺₫₴₦₱฿])"
_DOTTED_DATE = r"\d\d?\.\d\d?\.\d{2,4}"


def as_text(cells: pd.Series, decimal: str | None = None) -> pd.Series:
    """Stripped text, with "" for a missing cell. Floats among text get the text's decimal mark."""
    if pd.api.types.is_float_dtype(cells):  # whole numbers are often stored so, but id 7 is not 7.0
        return cells.astype(str).where(cells.notna(), "").str.removesuffix(".0")
    if decimal == "," and not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype(object)
        floats = cells.map(pd.api.types.is_float).astype(bool) & cells.notna()
        cells = cells.mask(floats, cells[floats].astype(str).str.replace(".", ",", regex=False))
    return cells.astype(str).where(cells.notna(), "").str.strip()  # pandas 2 would say "nan"


def fits(text: pd.Series, pattern: str) -> Mask:
    matched: Mask = text.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)
    return matched


def plain_signs(text: pd.Series, currency: str | None) -> pd.Series:
    """With ordinary spaces and minus signs, and without this currency at either end."""
    text = text.str.replace("−", "-").str.replace("[\u00a0\u202f]", " ", regex=True)
    return without_sign(text, re.escape(currency.strip())) if currency else text


def without_sign(text: pd.Series, sign: str) -> pd.Series:
    """Only at the ends: taking it out of 5€50 would give 550."""
    text = text.str.replace(f"^([+-]?) *{sign} *", r"\1", regex=True)
    return text.str.replace(f" *{sign}$", "", regex=True)


def looks_numeric(text: pd.Series) -> Mask:
    """Cells that are a number, however written, even if we cannot tell which."""
    bare = text.str.replace(rf"{CURRENCY}|[\s%,.'’()]", "", regex=True)
    return fits(bare, NUMBER) & ~fits(text, _DOTTED_DATE)


def label_key(label: str) -> str:
    """What is left of a label without its letter case, spacing, width and final stop."""
    plain = "".join(unicodedata.normalize("NFKC", label).casefold().split())
    return plain.rstrip(".。") or plain


def answer_key(label: str) -> str:
    """Like `label_key`, and the same for a code whether or not it was saved as a float."""
    return re.sub(r"^(-?[0-9]+)[.,]0+$", r"\1", label_key(label))


def spelt_alike(labels: np.ndarray) -> np.ndarray:
    """Each label in the commonest spelling of its category."""
    codes, spellings = pd.factorize(labels, sort=True)
    keys = [label_key(spelling) for spelling in spellings]
    usual: dict[str, str] = {}
    for place in np.argsort(-np.bincount(codes), kind="stable"):
        usual.setdefault(keys[place], spellings[place])
    return np.asarray(np.array([usual[key] for key in keys], dtype=object)[codes])


def having(labels: np.ndarray, wanted: str) -> Mask:
    """Which of the labels are this category."""
    spellings = [label for label in pd.unique(labels) if label_key(label) == label_key(wanted)]
    return np.isin(labels, spellings)
