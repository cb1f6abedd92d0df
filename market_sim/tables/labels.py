"""Labels are text, and those that people merely typed differently are one category."""

import unicodedata

import numpy as np
import pandas as pd

from market_sim.core.numeric import Mask


def label_key(label: str) -> str:
    """What is left of a label without its letter case, spacing, width and final stop."""
    plain = "".join(unicodedata.normalize("NFKC", label).casefold().split())
    return plain.rstrip(".。") or plain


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
