"""`audit`, which picks the kind of audit that its arguments ask for."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.incentives.auditor import Auditor
from market_sim.incentives.report import Audit
from market_sim.incentives.search import Search
from market_sim.incentives.trial import Options
from market_sim.mechanisms import MECHANISMS, Auction, Mechanism, create
from market_sim.value import ValueFunction


def audit(
    mechanism: Any,
    value: ValueFunction | str | None = None,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    seed: int = 0,
    *,
    users: Iterable[int] | None = None,
    pairs: bool = False,
    rounds: int = 1,
    market: str = "repeated",
    markets: int | Iterable[Auction] | None = None,
    sizes: Sequence[int] | None = None,
    coins: int | None = None,
    notion: str = "universal",
    features: bool = False,
    sybils: int = 1,
    **parameters: Any,
) -> Audit:
    """Try to break a mechanism's promises by rerunning it.

    Parameters
    ----------
    mechanism
        A name, class, function or object.
    value
        What the users of the market to audit are worth. Without `costs`, the audit searches markets
        of its own and shrinks what it finds; this is then "information", the default, or
        "prediction".
    costs
        The users' true costs, in a market that you give.
    budget
        The most that may be spent. In a search it is 10 by default.
    seed
        For the search, and for the mechanism's coins.
    users
        In a given market, who may deviate. By default everyone may.
    pairs
        Also try collusion between two users.
    rounds
        Above 1, also try holding out for a better price in a run of this length.
    market
        Whether that run is "repeated" or "cumulative".
    markets
        How many small random markets a search tries, by default 200. It adds a few of 50 to 400
        users. Or give the markets themselves, such as `market_sim.study.auctions(scenario)`.
    sizes
        Numbers of users. The search then takes its markets from these sizes in turn.
    coins
        How many tosses of the mechanism's coins to try in each market. By default there is one.
    notion
        "universal", the default, asks for truthfulness at every toss. "expectation" asks for it
        on average over `coins` tosses (by default 200), and its verdict is statistical.
    features
        If True, also try reporting larger or smaller features.
    sybils
        Also try entering under up to this many identities.
    **parameters
        The mechanism's own. If one has the name of a parameter above, give it to `create`, and
        audit the result.

    Returns
    -------
    Audit
        The verdict of each check, with a counterexample for each that failed.

    Examples
    --------
    >>> import market_sim as ms
    >>> value = ms.InformationGain([[1, 0], [0, 1], [1, 1]])
    >>> list(ms.audit("deferred-acceptance", value, [1, 2, 3], 5, features=True).counterexamples)
    ['features']
    """
    shared: dict[str, object] = {"coins": coins, "features": features, "sizes": sizes}
    shared |= {"sybils": sybils != 1, "notion": notion != "universal"}
    _refuse_clash(mechanism, [name for name, is_given in shared.items() if is_given])
    options = Options(pairs, rounds, market, coins, notion, features, sybils)
    auditor = Auditor(create(mechanism, **parameters), options)
    if costs is not None or isinstance(value, ValueFunction):
        if not isinstance(value, ValueFunction) or costs is None or budget is None:
            raise InputError("give value, costs and budget to audit a market, or none to search")
        _refuse_unused("a search, not for one market", markets=markets, sizes=sizes)
        return auditor.examine(Auction.checked(value, costs, budget, seed, "costs"), users)
    _refuse_unused("a market that you give with value and costs", users=users)
    if isinstance(markets, Iterable):
        _refuse_unused("random markets", value=value, budget=budget, sizes=sizes)
        return auditor.go_through(list(markets), seed)
    count, budget = 200 if markets is None else markets, 10.0 if budget is None else budget
    return auditor.search(Search(count, budget, value or "information", sizes), seed)


def _refuse_clash(mechanism: Any, given: list[str]) -> None:
    """A keyword that is both ours and the mechanism's could be meant for either."""
    own = () if isinstance(mechanism, Mechanism) else MECHANISMS.find(mechanism).model_fields
    if clashes := [name for name in given if name in own]:
        raise InputError(
            f"both audit and this mechanism have a parameter called {clashes[0]}; make the "
            "mechanism with market_sim.mechanisms.create, and audit that"
        )


def _refuse_unused(purpose: str, **arguments: Any) -> None:
    if given := [name for name, argument in arguments.items() if argument is not None]:
        raise InputError(f"{given[0]} is for {purpose}; leave it out")
