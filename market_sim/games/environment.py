"""The way in for learners from other libraries."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from market_sim.core.errors import InputError
from market_sim.core.limits import check_count, check_limit
from market_sim.games.choice import one_run
from market_sim.study.expansion import Run, ScenarioLike

if TYPE_CHECKING:
    from market_sim.games.parallel import MarketEnv
    from market_sim.games.vector import MarketVectorEnv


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
        from market_sim.games.parallel import MarketEnv
    run = one_run(scenario, mechanism, overrides, 0)
    return MarketEnv(run, _positions(run, controlled), "seed" in (overrides or {}))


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
        from market_sim.games.vector import MarketVectorEnv
    check_count("copies", copies, 1)
    run = one_run(scenario, mechanism, overrides, 0)
    check_limit("users", copies * run.point.source.shape[0], "use fewer copies")
    return MarketVectorEnv(
        run, _positions(run, controlled), int(copies), "seed" in (overrides or {})
    )


@contextmanager
def _rl_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f'{error}; in the project, pip install ".[rl]"') from None


def _positions(run: Run, controlled: Iterable[int] | None) -> list[int]:
    everyone = range(run.point.source.shape[0])
    users = list(everyone if controlled is None else controlled)
    if not users or len(set(users)) < len(users) or not all(user in everyone for user in users):
        raise InputError(f"controlled lists users by position, each once, from 0 to {everyone[-1]}")
    return [int(user) for user in users]
