"""Rounder numbers, for counterexamples that can be checked by hand."""

from collections.abc import Iterator

import numpy as np

from market_sim.core.numeric import Floats


def rounded(numbers: Floats, digits: int) -> Iterator[Floats]:
    """Copies with one entry rounded up or down to this many significant digits; 0 zeroes it."""
    for place, number in np.ndenumerate(numbers):
        if number == 0 or (digits and float(f"{number:.{digits}g}") == number):
            continue
        unit = 10.0 ** (np.floor(np.log10(abs(number))) - digits + 1)
        nearby = [np.floor(number / unit) * unit, np.ceil(number / unit) * unit] if digits else [0]
        for candidate in sorted(nearby, key=lambda near: abs(near - number)):
            copy = numbers.copy()
            copy[place] = float(f"{candidate:.{digits}g}")
            yield copy
