"""Scenarios, sweeps, running and storing."""

from market_sim.study.plan import build_model
from market_sim.study.results import Results, load
from market_sim.study.runner import run

__all__ = ["Results", "build_model", "load", "run"]
