"""Plots, one per question. Each takes results and an optional `ax`, and returns the axes."""

from market_sim.report.behaviour import bids, markups, utility_curve
from market_sim.report.budgets import error_by_budget
from market_sim.report.curves import by_budget, by_key, by_round, error_by_spend, heat_map
from market_sim.report.equilibria import bid_function
from market_sim.report.experiments import phase_diagram, recovery_chance, table_errors
from market_sim.report.outcomes import budget_split, coefficients, differences, league
from market_sim.report.panels import overview

__all__ = [
    "bid_function",
    "bids",
    "budget_split",
    "by_budget",
    "by_key",
    "by_round",
    "coefficients",
    "differences",
    "error_by_budget",
    "error_by_spend",
    "heat_map",
    "league",
    "markups",
    "overview",
    "phase_diagram",
    "recovery_chance",
    "table_errors",
    "utility_curve",
]
