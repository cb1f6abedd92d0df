"""A scenario's first rounds, as markets for an audit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from market_sim.core.errors import InputError, located
from market_sim.core.limits import check_limit
from market_sim.incentives.auditor import Auditor
from market_sim.incentives.report import Audit
from market_sim.incentives.trial import Options
from market_sim.market.rules.market import assemble
from market_sim.market.rules.world import DrawnWorld
from market_sim.market.spec import FOR_A_WHOLE_STUDY, ONLY_LOGGED, MarketSpec, Tool
from market_sim.mechanisms import MECHANISMS, Auction, suited
from market_sim.mechanisms.welfare import ForWelfare
from market_sim.study.expansion import ScenarioLike, expand

AUDIT = Tool(
    "audit --scenario",
    honours="seed rounds population costs turnover.late_share experimenter value terms defences "
    "aggregation recovery.intercept recovery.method",
    lists={
        "mechanisms strategies": "It tries its own, with the first entry's value.",
        "market costs.redraw turnover.leave_rate": "It takes first rounds.",
        "turnover.response_rate aggregation.batches aggregation.weighted aggregation.bin_width "
        "recovery": "They bear only on what follows the auction.",
        **ONLY_LOGGED,
        **FOR_A_WHOLE_STUDY,
    },
    refuses={
        "costs.privacy_share": "An audit takes a seller's loss to be their cost alone.",
        "agents": "Agents of your own act only in a run.",
    },
)
AUCTIONS = replace(
    AUDIT,
    name="auctions",
    honours=AUDIT.honours.replace(" terms defences", ""),
    lists={**AUDIT.lists, "experimenter.worth": "Only a mechanism reads it."},
    refuses={**AUDIT.refuses, "terms defences": "Give it to the audit instead."},
)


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
        Scenario keys to set, by dotted name. An auction holds no terms or defences, so a scenario
        that has some needs `{"terms": {}, "defences": {}}`.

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
    specs = [point.spec() for point in expand(scenario, overrides).points]
    return _first_rounds(specs, count, AUCTIONS)


def audit_scenario(
    scenario: ScenarioLike,
    tables: Mapping[str, Mapping[str, Any]],
    mechanism: tuple[Any, dict[str, Any]],
    options: Callable[..., Options],
    count: int,
    seed: int,
) -> tuple[Audit, dict[str, Any]]:
    """Audit a mechanism under a scenario's terms and defences, to which `tables` add keys.

    `mechanism` is a kind and its parameters. Those that were used are returned too.
    """
    overrides = {f"{name}.{key}": table[key] for name, table in tables.items() for key in table}
    specs = [point.spec() for point in expand(scenario, overrides).points]
    spec = specs[0]
    if any((other.terms, other.defences) != (spec.terms, spec.defences) for other in specs):
        raise InputError("an audit has one set of terms and defences; leave those out of the sweep")
    drawn = _first_rounds(specs, count, AUDIT)
    kind, parameters = mechanism
    if spec.experimenter.worth is not None and issubclass(MECHANISMS.find(kind), ForWelfare):
        parameters = {"worth": spec.experimenter.worth} | parameters
    rule, parameters = suited(kind, parameters, drawn[0].budget)
    with located("defences"):
        auditor = Auditor(spec.terms.around(rule), options(defences=spec.defences), progress=True)
    return auditor.go_through(drawn, seed), parameters


def _first_rounds(specs: Sequence[MarketSpec], count: int, tool: Tool) -> list[Auction]:
    check_limit("audited markets", count, "draw fewer")
    drawn = []
    for replicate in range(count):
        spec = specs[replicate % len(specs)]
        tool.check(spec)
        market = assemble(spec, DrawnWorld(spec, replicate))
        offer = market.open()
        value = market.buyer.appraise(market.buyer.knowledge, offer.sellers)
        drawn.append(Auction(value, offer.costs, offer.budget, market.world.coins(1)))
    return drawn
