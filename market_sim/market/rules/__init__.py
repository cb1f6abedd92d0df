"""The rules of a round, written once. Nothing here knows of Mesa."""

from market_sim.aggregation.releases import RELEASES as RELEASES, Release as Release
