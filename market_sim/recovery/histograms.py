"""Means from histograms."""

import numpy as np

from market_sim.core.numeric import Floats


def bin_midpoints(answers: Floats, width: float) -> Floats:
    """What each answer counts as in a histogram whose bin edges are multiples of `width`."""
    return (np.floor(answers / width) + 0.5) * width


def histogram_mean(lows: Floats, highs: Floats, counts: Floats) -> float:
    """The mean if every answer sat at its bin's midpoint; nan for an empty histogram."""
    return float(np.average((lows + highs) / 2, weights=counts)) if counts.any() else np.nan
