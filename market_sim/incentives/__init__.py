"""Can a mechanism be gamed?"""

from market_sim.incentives.auditor import audit
from market_sim.incentives.counterexample import Counterexample, load_counterexample
from market_sim.incentives.report import Audit
from market_sim.mechanisms.response import TOLERANCE

__all__ = ["TOLERANCE", "Audit", "Counterexample", "audit", "load_counterexample"]
