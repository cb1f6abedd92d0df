"""The PettingZoo environment."""

import sys

import numpy as np
import pytest
from helpers import scenario, ten_people
from pandas.testing import assert_frame_equal
from pettingzoo.test import parallel_api_test, parallel_seed_test

import market_sim as ms

REDRAWN = {"distribution": "uniform", "redraw": True}


def play(env, policy, **reset):
    (seen, _), rewards = env.reset(**reset), []
    while env.agents:
        seen, earned, *_ = env.step({agent: policy(seen[agent]) for agent in env.agents})
        rewards.append(earned)
    return rewards


def test_pettingzoos_own_tests_pass():
    def make():
        return ms.parallel_env(
            scenario(costs=REDRAWN, recovery={"method": "none"}), controlled=[3, 1]
        )

    parallel_api_test(make(), num_cycles=10)
    parallel_seed_test(make)


@pytest.mark.parametrize("controlled", [None, [4, 0]])
@pytest.mark.parametrize("market", ["repeated", "cumulative"])
def test_truthful_actions_give_the_tables_of_a_run(controlled, market):
    changes = {"market": market, "costs": REDRAWN, "turnover": {"late_share": 0.3}, "replicates": 2}
    study = scenario(
        recovery={"method": "ridge"},
        mechanisms=["knapsack", {"kind": "posted-price", "price": 0.5}],
        **changes,
    )
    env, results = ms.parallel_env(study, 1, controlled), ms.run(study)
    for replicate in range(2):
        play(env, lambda seen: seen[:1], seed=None if replicate else 0)
        expected = results.subset({"mechanism": "posted-price", "replicate": replicate})
        for name, table in env.tables().items():
            assert_frame_equal(table, getattr(expected, name))


def test_users_see_their_own_lot_and_the_rest_follow_their_strategies():
    env = ms.parallel_env(
        ten_people(strategies=[{"kind": "markup", "factor": 2}], rounds=2), controlled=[2]
    )
    seen, infos = env.reset()
    assert seen["user_2"].tolist() == [3, 1, 1, 0, 0] and infos == {"user_2": {}}
    seen, rewards, ended, *_ = env.step({"user_2": [3.5]})
    assert seen["user_2"].tolist() == [3, 2, 1, 1, 3.5] and env.observation_space(
        "user_2"
    ).contains(seen["user_2"])
    assert rewards == {"user_2": 0.5} and ended == {"user_2": False}
    assert env.step({"user_2": 6})[1:3] == ({"user_2": 0}, {"user_2": True})
    users = env.tables()["users"]
    assert users.bid[:4].tolist() == [2, 4, 3.5, 8] and users.strategy[1:3].tolist() == [
        "markup",
        "custom",
    ]


def test_a_seed_is_the_scenarios_seed():
    env = ms.parallel_env("ten-sellers", overrides={"rounds": 2})
    play(env, lambda seen: seen[0], seed=7)
    expected = ms.run("ten-sellers", overrides={"rounds": 2, "seed": 7, "replicates": 1}).users
    np.testing.assert_array_equal(env.tables()["users"].cost, expected.cost[:20])


def test_misuse_is_explained(monkeypatch):
    env = ms.parallel_env(ten_people(), controlled=[0])
    with pytest.raises(ms.InputError, match="call reset"):
        env.step({})
    env.reset()
    for actions, message in (({}, "one bid for user_0"), ({"user_0": -1}, "zero or more")):
        with pytest.raises(ms.InputError, match=message):
            env.step(actions)
    with pytest.raises(ms.InputError, match="from 0 to 9"):
        ms.parallel_env(ten_people(), controlled=[10])
    monkeypatch.delitem(sys.modules, "market_sim.envs.parallel")
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    with pytest.raises(ms.InputError, match=r"\[rl\]"):
        ms.parallel_env(ten_people())
