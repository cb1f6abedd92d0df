"""Models and environments can be copied, pickled and interrupted."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import SCENARIO_FILE, first_price, scenario, second_price, ten_people
from pandas.testing import assert_frame_equal

import market_sim as ms
from market_sim.market import User
from market_sim.study import build_model

COPIERS = pytest.mark.parametrize(
    "copied",
    [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))],
    ids=["copy", "pickle"],
)


def spread(features):
    return float(np.sqrt(np.abs(features).sum()))


STUDIES = {
    "learners": scenario(strategies=[{"kind": "exp3", "lies": {"exaggerate": [1, 2]}}]),
    "private": scenario(market="cumulative", aggregation={"epsilon": 1, "clip": [-5, 5]}),
    "functions": scenario(mechanisms=[second_price], value={"kind": spread}, audit={"users": 0}),
    "yes or no": scenario(population={"users": 30, "binary": True}, recovery={}),
    "symmetric": first_price(rounds=3),
}


def history(model):
    while model.running:
        model.step()
    return model.datacollector.get_model_vars_dataframe()


@COPIERS
@pytest.mark.parametrize("name", STUDIES)
def test_a_copy_plays_on_as_the_original_does(name, copied):
    model = build_model(STUDIES[name])
    unplayed = copied(model)
    model.step()
    later = copied(model)
    expected = history(model)
    assert len(expected) == 3
    assert_frame_equal(history(unplayed), expected)
    assert_frame_equal(history(later), expected)


@COPIERS
def test_a_newcomer_to_a_copy_gets_the_next_id(copied):
    model = build_model(first_price())
    ids = [one.add_user([1.0], 1.0).unique_id for one in (copied(model), model)]
    assert ids == [5, 5]  # after the experimenter and three users


def test_another_process_loads_the_plug_in_files_of_a_pickle(tmp_path):
    (code := tmp_path / "mine.py").write_text(
        "from market_sim.market import User\nclass Mine(User): pass\n"
        "def first(auction): return auction.award([0], 1.25)\n"
    )
    text = SCENARIO_FILE.replace('"proportional-share"', '"mine.py:first"')
    (file := tmp_path / "s.toml").write_text(f'{text}[agents]\nuser = "mine.py:Mine"')
    (saved := tmp_path / "model").write_bytes(pickle.dumps(build_model(file)))
    resume = f"""
import pathlib, pickle
code, saved = pathlib.Path({str(code)!r}), pathlib.Path({str(saved)!r}).read_bytes()
original = code.read_text()
code.write_text(original + "# edited")
try:
    pickle.loads(saved)
except ValueError as error:
    print(error)
code.write_text(original)
print(type(pickle.loads(saved).users[0]).__name__)
"""
    said = subprocess.check_output([sys.executable, "-c", resume], text=True)
    assert "mine.py has changed" in said and said.endswith("Mine\n")


class Interrupting(User):
    is_armed = False

    def step(self):
        if self.is_armed:
            self.is_armed, self.model.snapshot = False, copy.deepcopy(self.model)
            raise KeyboardInterrupt


def test_half_a_round_is_never_built_on():
    model = build_model(first_price(), user_class=Interrupting)
    model.step()
    checkpoint, model.users[1].is_armed = copy.deepcopy(model), True
    with pytest.raises(KeyboardInterrupt):
        model.step()
    ways = [model.step, model.run_model, model.snapshot.step]
    if hasattr(model, "run_for"):
        ways.append(lambda: model.run_for(1))
    for go_on in ways:
        with pytest.raises(ms.InputError, match="partway through round 2"):
            go_on()
    assert len(history(checkpoint)) == 10


def test_an_interrupted_episode_must_be_reset():
    env = ms.parallel_env(first_price(agents={"user": Interrupting}), controlled=[0])
    env.reset(seed=0)
    env._model.users[1].is_armed = True  # it acts when the next round opens
    with pytest.raises(KeyboardInterrupt):
        env.step({"user_0": 1})
    with pytest.raises(ms.InputError, match="partway"):
        env.step({"user_0": 1})
    env.reset()
    assert env.step({"user_0": 9})[1] == {"user_0": 0}


def first_cost(env, **reset):
    return env.reset(**reset)[0]["user_0"][0]


@COPIERS
def test_a_copied_environment_finishes_its_episode(copied, monkeypatch):
    monkeypatch.setattr("market_sim.study.recording._ROWS_HELD", 2)  # so that rows are written
    env = ms.parallel_env(first_price(rounds=3), controlled=[0])
    env.reset()
    env.step({"user_0": 1.2})
    twin = copied(env)
    for one in (env, twin):
        while one.agents:
            one.step({"user_0": 1.2})
    for name, table in env.tables().items():
        assert_frame_equal(copied(twin).tables()[name], table)
    assert len(env.tables()["users"]) == 9
    assert first_cost(env) != first_cost(twin)


@COPIERS
def test_only_a_seed_makes_copies_agree(copied):
    env = ms.parallel_env(first_price())
    assert len({first_cost(one) for one in (copied(env), copied(env), env)}) == 3
    cost = first_cost(env)
    assert first_cost(env, seed=env.episode[0]) == cost
    assert first_cost(copied(env)) == first_cost(env) != cost
    seeded = ms.parallel_env(first_price(), overrides={"seed": 4})
    assert first_cost(seeded) == first_cost(env, seed=4)


@pytest.mark.parametrize(
    ("study", "highs"),
    [
        (first_price(), [2, 11, 1, 1, 2]),
        (ten_people(), [10, 2, 1, 1, 7]),
        (scenario(), [np.inf, 4, 1, 1, 6]),
        (first_price(costs={"distribution": "uniform", "group_spread": 1}), [np.inf, 11, 1, 1, 2]),
    ],
)
def test_the_observation_space_ends_at_the_dearest_cost_and_the_budget(study, highs):
    assert ms.parallel_env(study).observation_space("user_0").high == pytest.approx(highs)
