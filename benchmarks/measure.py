"""Timing and memory, measured the same way for both sides."""

import ctypes
import gc
import re
import time
from dataclasses import dataclass
from pathlib import Path
from timeit import timeit
from typing import Any

import numpy as np


@dataclass
class Measurement:
    seconds: float
    megabytes: float
    result: Any


def _resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure(job, repeats=5):
    """The median time, and the most resident memory added (Linux). Warm up before calling."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, times = _resident("VmRSS"), []
    for _ in range(repeats):
        result = None
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return Measurement(float(np.median(times)), _resident("VmHWM") - before, result)


def market(users, features=20):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((users, features)) / np.sqrt(features)
    return X, rng.uniform(0.5, 1.5, users)


def in_turns(ours, theirs, turns=61):
    """Median times from alternating, so that a slow spell cannot hit one short job alone."""
    sides = measure(ours, 1), measure(theirs, 1)
    times = [(timeit(ours, number=10) / 10, timeit(theirs, number=1)) for _ in range(turns)]
    for side, seconds in zip(sides, np.median(times, axis=0), strict=True):
        side.seconds = float(seconds)
    return sides
