"""What is measured in a run, by the one party who knows the truth.

Importing a module of measures declares its columns, so their order here is that of the log.
"""

from market_sim.market.observation import purchases, estimates, violations, lies, welfare  # noqa: F401, I001
