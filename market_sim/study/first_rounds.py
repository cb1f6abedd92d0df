"""The markets of a scenario, as auctions to audit."""

from collections.abc import Mapping
from typing import Any

from market_sim.core.limits import check_limit
from market_sim.mechanisms import Auction
from market_sim.study.plan import Run, ScenarioLike, plan


def auctions(
    scenario: ScenarioLike, count: int = 20, overrides: Mapping[str, Any] | None = None
) -> list[Auction]:
    """Draw markets from a scenario, for `audit` to go through.

    Parameters
    ----------
    scenario
        A file, a bundled name or a dict.
    count
        How many to draw. They take the scenario's swept points in turn, each with new people.
    overrides
        Scenario keys to set, by dotted name.

    Returns
    -------
    list of Auction
        First rounds, with the value of the scenario's first mechanism and the true costs as bids.

    Examples
    --------
    >>> import market_sim as ms
    >>> from market_sim.study import auctions
    >>> ms.audit("uniform-price", markets=auctions("ten-sellers", 3)).scope
    '3 markets of 10 users'
    """
    check_limit("audited markets", count, "draw fewer")
    points, drawn = plan(scenario, overrides).points, []
    for number in range(count):
        market = Run("", points[number % len(points)], 0, number).bare_market()
        offer = market.open()
        value = market.buyer.appraise(market.buyer.knowledge, offer.sellers)
        drawn.append(Auction(value, offer.costs, offer.budget, market.world.coins(1)))
    return drawn
