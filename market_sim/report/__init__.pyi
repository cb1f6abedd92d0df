from .advice import (
    bid_function as bid_function,
    error_by_budget as error_by_budget,
    rate_by_fine as rate_by_fine,
)
from .behaviour import bids as bids, markups as markups, utility_curve as utility_curve
from .curves import (
    by_budget as by_budget,
    by_key as by_key,
    by_round as by_round,
    error_by_spend as error_by_spend,
    heat_map as heat_map,
)
from .experiments import (
    phase_diagram as phase_diagram,
    recovery_chance as recovery_chance,
    table_errors as table_errors,
)
from .outcomes import (
    budget_split as budget_split,
    coefficients as coefficients,
    differences as differences,
    league as league,
    welfare_split as welfare_split,
)
from .panels import overview as overview
