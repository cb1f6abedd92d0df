"""Markets as PettingZoo and Gymnasium environments, for learners from other libraries."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from market_sim.core.errors import InputError
from market_sim.core.limits import check_count, check_limit
from market_sim.market.spec import FOR_A_WHOLE_STUDY, ONLY_LOGGED, MarketSpec, Tool
from market_sim.study.expansion import ScenarioLike
from market_sim.study.one_market import one_market

if TYPE_CHECKING:
    from market_sim.envs.parallel import MarketEnv
    from market_sim.envs.vector import MarketVectorEnv

PARALLEL_ENV = Tool(
    "parallel_env",
    honours="market rounds population costs turnover strategies experimenter value terms defences "
    "mechanisms aggregation recovery agents audit benchmarks log",
    lists={"seed": "The seed is given to `reset`, or in `overrides`.", **FOR_A_WHOLE_STUDY},
)
VECTOR_ENV = Tool(
    "vector_env",
    honours=PARALLEL_ENV.honours.removesuffix(" audit benchmarks log"),
    lists={**PARALLEL_ENV.lists, **ONLY_LOGGED},
)


def parallel_env(
    scenario: ScenarioLike,
    mechanism: Any = 0,
    controlled: Iterable[int] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
) -> "MarketEnv":
    """Make a PettingZoo `ParallelEnv` in which your code bids for some users. It needs `[rl]`.

    An action is a bid, and the reward is the round's utility. An observation holds the user's
    cost, the round's number, whether they are selling, whether they won the last round, and what
    they were paid in it.

    Parameters
    ----------
    scenario
        A file, a bundled name or a dict. An episode is one of its runs.
    mechanism
        The position, label or kind of one of the scenario's mechanisms, or any other mechanism.
    controlled
        The positions of the users whom you control, by default all of them. The rest follow the
        scenario's strategies.
    overrides
        Scenario keys to set, by dotted name. A `seed` here counts as one given to `reset`.

    Returns
    -------
    MarketEnv
        Its agents are called `user_0`, `user_1` and so on. After an episode,
        `tables()` gives the log. It can be copied or pickled at any time.

    Examples
    --------
    >>> import market_sim as ms
    >>> env = ms.parallel_env("ten-sellers", "knapsack", controlled=[0])
    >>> seen, _ = env.reset(seed=1)
    >>> env.step({"user_0": seen["user_0"][0]})[1]  # paid its bid, a truthful user gains nothing
    {'user_0': 0.0}
    """
    with _rl_extra():
        from market_sim.envs.parallel import MarketEnv
    spec = one_market(scenario, mechanism, overrides)
    PARALLEL_ENV.check(spec)
    return MarketEnv(spec, _positions(spec, controlled), "seed" in (overrides or {}))


def vector_env(
    scenario: ScenarioLike,
    mechanism: Any = 0,
    copies: int = 1,
    controlled: Iterable[int] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
) -> "MarketVectorEnv":
    """Make a Gymnasium `VectorEnv` of many copies of a market. It needs `[rl]`.

    Observations, actions and rewards are those of `parallel_env`, with a slot for each controlled
    user of the first copy, then of the second, and so on. It warns if it has to take a slow path.

    Parameters
    ----------
    scenario
        A file, a bundled name or a dict. An episode is one of its runs.
    mechanism
        The position, label or kind of one of the scenario's mechanisms, or any other mechanism.
    copies
        How many markets to play at once.
    controlled
        The positions of the users whom you control, by default all of them. The rest follow the
        scenario's strategies.
    overrides
        Scenario keys to set, by dotted name. A `seed` here counts as one given to `reset`.

    Returns
    -------
    MarketVectorEnv
        It resets itself on the step after an episode's last round.

    Examples
    --------
    >>> import market_sim as ms
    >>> env = ms.vector_env("ten-sellers", "knapsack", copies=100)
    >>> seen, _ = env.reset(seed=1)
    >>> rewards = env.step(seen[:, :1] + 0.25)[1]  # everyone asks their cost and a quarter
    >>> rewards.shape, round(float(rewards.max()), 9)
    ((1000,), 0.25)
    """
    with _rl_extra():
        from market_sim.envs.vector import MarketVectorEnv
    check_count("copies", copies, 1)
    spec = one_market(scenario, mechanism, overrides)
    VECTOR_ENV.check(spec)
    check_limit("users", copies * spec.source.shape[0], "use fewer copies")
    is_seeded = "seed" in (overrides or {})
    return MarketVectorEnv(spec, _positions(spec, controlled), int(copies), is_seeded)


@contextmanager
def _rl_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f'{error}; in the project, pip install ".[rl]"') from None


def _positions(spec: MarketSpec, controlled: Iterable[int] | None) -> list[int]:
    everyone = range(spec.source.shape[0])
    users = list(everyone if controlled is None else controlled)
    if not users or len(set(users)) < len(users) or not all(user in everyone for user in users):
        raise InputError(f"controlled lists users by position, each once, from 0 to {everyone[-1]}")
    return sorted(map(int, users))
