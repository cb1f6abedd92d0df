"""What budget does a study need?"""

from market_sim.planning.budgets import BudgetPlan, plan

__all__ = ["BudgetPlan", "plan"]
