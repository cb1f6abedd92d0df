"""`vector_env`, against `parallel_env`, single auctions and Gymnasium's rules."""

import pickle

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from helpers import second_price

import market_sim as ms
from market_sim.value import Additive

SHORT = {"rounds": 6}
MIX = [{"kind": kind, "share": 0.25} for kind in ("exp3", "q-learning", "noisy", "patient")]
TABLE = {
    "kind": "bid-table",
    "costs": [0, 9],
    "worths": [0.3],
    "quantiles": [[[0], [9]], [[1], [10]]],
}
pytestmark = pytest.mark.filterwarnings("ignore:only the sweep's first point")


def same_as_parallel(name, mechanism, controlled, changes):
    arguments = {"controlled": controlled, "overrides": SHORT | changes}
    one, many = (make(name, mechanism, **arguments) for make in (ms.parallel_env, ms.vector_env))
    total = 0.0
    for seed in (4, None):  # the second episode starts by autoreset
        expected = one.reset(seed=seed)[0]
        seen = many.reset(seed=seed)[0] if seed else many.step(None)[0]
        while one.agents:
            np.testing.assert_allclose(seen, list(expected.values()), 1e-9)
            assert seen in many.observation_space
            bids = 1.2 * seen[:, :1]
            expected, rewards, ended, _, _ = one.step(dict(zip(one.agents, bids, strict=True)))
            seen, gains, terminated, truncated, _ = many.step(bids)
            np.testing.assert_allclose(gains, list(rewards.values()), 1e-9, 1e-12)
            assert terminated.tolist() == list(ended.values()) and not truncated.any()
            total += gains.sum()
        np.testing.assert_allclose(seen, list(expected.values()), 1e-9)
        assert many.episode == one.episode
    assert total > 0


@pytest.mark.filterwarnings("error:.*in turn")
@pytest.mark.parametrize(
    ("name", "mechanism", "controlled", "changes"),
    [
        ("ten-sellers", "knapsack", None, {}),
        (
            "ten-sellers",
            {"kind": "posted-price", "price": 0.7},
            [3, 1],
            {"turnover.response_rate": 0.6},
        ),
        ("ten-sellers", "uniform-price", None, {"terms": {"fee": 0.2, "min_payment": 0.3}}),
        (
            "learners",
            "deferred-acceptance",
            range(12),
            {"strategies": MIX, "strategies.0.kind": "exp3", "rounds": 30},
        ),
        ("learners", "knapsack", range(12), {"defences": {"check_rate": 0.5, "check_cost": 0.1}}),
        (
            "quickstart",
            "proportional-share-random",
            range(30),
            {"population.users": 60, "market": "repeated", "strategies": [TABLE]},
        ),
    ],
)
def test_one_copy_is_the_parallel_environment(name, mechanism, controlled, changes):
    same_as_parallel(name, mechanism, controlled, changes)


@pytest.mark.parametrize(
    ("mechanism", "changes", "reason"),
    [
        ("knapsack", {"market": "cumulative"}, "a cumulative market"),
        ("posted-price-ucb", {}, "a mechanism that learns"),
        ("knapsack", {"turnover.leave_rate": 0.1}, "arrivals or departures"),
        ("knapsack", {"costs.answer_correlation": 0.5}, "costs that depend on answers"),
        ("knapsack", {"defences": {"bonus": 0.1, "bonus_range": [-2, 2]}}, "a bonus"),
        ("knapsack", {"strategies": ["best-response"]}, "sees more than its own outcome"),
        (
            "knapsack",
            {"strategies": [{"kind": "truthful", "lies": {"identities": 2}}], "value": "symmetric"},
            "lies",
        ),
        (second_price, {}, "no compiled loop"),
    ],
)
def test_what_the_fast_path_cannot_play_still_works_and_says_so(mechanism, changes, reason):
    with pytest.warns(UserWarning, match=reason):
        same_as_parallel("ten-sellers", mechanism, range(6), changes)


def test_each_copy_has_its_own_costs_and_auction():
    env = ms.vector_env("ten-sellers", "deferred-acceptance", copies=50)
    costs = env.reset(seed=1)[0][:, 0].reshape(50, 10)
    seen, rewards, *_ = env.step(costs.ravel())
    assert isinstance(env, VectorEnv) and env.action_space.shape == (500, 1)
    assert len(np.unique([costs, seen[:, 0].reshape(50, 10)])) == 1_000
    for own, gains in zip(costs, rewards.reshape(50, 10), strict=True):
        paid = ms.clear("deferred-acceptance", Additive(np.ones(10)), own, 2).payments
        np.testing.assert_allclose(gains, (paid - own) * (paid > 0), atol=1e-12)


def test_copies_toss_their_own_coins_and_meet_their_own_rivals():
    env = ms.vector_env("ten-sellers", {"kind": "posted-price", "price": 1}, 2_000, [0])
    env.reset(seed=1)
    assert env.step(np.zeros(2_000))[0][:, 3].mean() == pytest.approx(0.2, abs=0.03)
    env = ms.vector_env("ten-sellers", "knapsack", 4_000, [0], overrides={"costs.loc": 1})
    env.reset(seed=1)  # one seller fits the budget: the cheapest
    assert env.step(np.full(4_000, 1.1))[0][:, 3].mean() == pytest.approx(0.9**9, abs=0.03)


@pytest.mark.filterwarnings("ignore:.*in turn")
@pytest.mark.parametrize("market", ["repeated", "cumulative"])
def test_seeding_autoreset_and_copying(market):
    env = ms.vector_env("ten-sellers", copies=3, overrides={"rounds": 2, "market": market})
    assert env.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    assert (env.reset()[0][:, 0] != env.reset()[0][:, 0]).all()
    first, second = env.reset(seed=7)[0], env.reset()[0]
    assert env.np_random_seed == 7 and len(np.unique([first[:, 0], second[:, 0]])) == 60
    counted, bids = RecordEpisodeStatistics(env), np.full((30, 1), 0.9)
    np.testing.assert_array_equal(counted.reset(seed=7)[0], first)
    gains = counted.step(bids)[1]
    twin = pickle.loads(pickle.dumps(env))
    _, more, ended, _, info = counted.step(bids)
    assert ended.all() and more.any() and twin.step(bids)[1].tolist() == more.tolist()
    np.testing.assert_allclose(info["episode"]["r"], gains + more)
    seen, rewards, ended, _, _ = counted.step(bids)
    assert not (rewards.any() or ended.any())
    np.testing.assert_array_equal(seen, second)


def test_bad_input_is_refused_and_costs_no_round():
    env = ms.vector_env("ten-sellers", copies=2, controlled=[0])
    with pytest.raises(ms.InputError, match="call reset first"):
        env.step([1, 1])
    env.reset(seed=0)
    for actions, message in (([1], "each of the 2 slots"), ([1, -1], r"actions\[1\] is -1")):
        with pytest.raises(ms.InputError, match=message):
            env.step(actions)
    for arguments in ({"seed": [1, 2]}, {"options": {"reset_mask": np.array([True, False])}}):
        with pytest.raises(ms.InputError):
            env.reset(**arguments)
    assert env.step([1, 1])[0][:, 1].tolist() == [2, 2]
    for copies, message in ((0, "whole number"), (10**6, "use fewer copies")):
        with pytest.raises(ms.InputError, match=message):
            ms.vector_env("ten-sellers", copies=copies)
