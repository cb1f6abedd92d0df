"""Estimators and releases of the user's own."""

import numpy as np
import pytest
from helpers import scenario, ten_people

import market_sim as ms
from market_sim.core.errors import InputError, PluginError
from market_sim.market import ESTIMATORS, RELEASES, Estimator, Release
from market_sim.mechanisms.one_price import UniformPrice
from market_sim.study import build_model
from market_sim.study.expansion import expand

SOURCE = """
import numpy as np
from market_sim.market import Estimate, Estimator, Release

class Slope(Estimator):
    shrink: float = 1.0

    def fit(self, evidence):
        slope, level = np.polyfit(evidence.batches.features[:, 0], evidence.batches.answers, 1)
        return Estimate(np.array([self.shrink * slope]), level, np.array([True]))

class Doubled(Release):
    factor: float = 2.0

    def publish(self, held, rules, rng):
        return held.means(self.factor * held.answers), 0.0
"""


@pytest.fixture(params=["class", "file", "module", "entry point"])
def named(request, tmp_path, monkeypatch):
    (tmp_path / "lab_parts.py").write_text(SOURCE)
    (info := tmp_path / "parts-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: parts\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[market_sim.estimators]\nslope = lab_parts:Slope\n"
        "[market_sim.releases]\ndoubled = lab_parts:Doubled\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert (ESTIMATORS.installed(), RELEASES.installed()) == (["slope"], ["doubled"])
    exec(SOURCE, notebook := {"__name__": "__main__"})
    return {
        "class": notebook.get,
        "file": lambda name: f"{tmp_path / 'lab_parts.py'}:{name}",
        "module": lambda name: f"lab_parts:{name}",
        "entry point": str.lower,
    }[request.param]


def test_each_way_of_naming_a_plug_in_with_its_own_keys(named):
    """The answers are 2x + 1, so the slope comes out as 2 × factor × shrink."""
    recovery, aggregation = {"method": named("Slope")}, {"release": named("Doubled"), "factor": 3}
    sweep = {"recovery.shrink": [1.0, 0.5]}
    results = ms.run(ten_people(recovery=recovery, aggregation=aggregation, sweep=sweep))
    assert results.coefficients.estimate.tolist() == pytest.approx([6, 3])
    assert (results.scenario["recovery"]["shrink"], results.scenario["aggregation"]["factor"]) == (
        1,
        3,
    )


def test_a_stored_scenario_finds_its_plug_ins_and_notices_edits(tmp_path):
    (file := tmp_path / "mine.py").write_text(SOURCE)
    given = scenario(recovery={"method": "ridge"}, aggregation={"release": f"{file}:Doubled"})
    stored = ms.run(given, tmp_path / "out").scenario
    assert expand(stored).points[0].scenario.resolved() == stored
    file.write_text(SOURCE + "\nEDITED = True\n")
    with pytest.raises(ms.InputError, match="plug-in Doubled"):
        ms.run(given, tmp_path / "out")


def test_plain_functions_serve_too():
    """Team a's winners answer 7 and 5, and team b's answers −1."""
    given = ten_people(
        aggregation={"release": max}, recovery={"method": lambda seen: [seen.batches.answers.sum()]}
    )
    assert ms.run(given).coefficients.estimate.tolist() == [6]


def test_an_estimator_makes_its_own_predictions():
    class Nothing(Estimator):
        def fit(self, evidence):
            return np.zeros(4)

        def predict(self, estimate, features):
            return np.full(len(features), 3.0)

    model = build_model(scenario(recovery={"method": Nothing}))
    model.step()
    answers = model.world.population.held_out[1]
    assert model.observer.row["prediction_rmse"] == pytest.approx(
        np.sqrt(np.mean((answers - 3) ** 2))
    )


def test_a_release_chooses_batches_but_cannot_go_below_the_least_size():
    class Pairs(Release):
        def assign(self, pool, rules):
            return [f"pair {user // 2}" for user in pool.users]

    model = build_model(ten_people(aggregation={"release": Pairs, "min_group_size": 2}))
    model.step()
    released = model.aggregator.released
    assert (released.members.tolist(), released.answers.tolist()) == ([0, 1], [3])
    assert model.aggregator.pending.tolist() == [2]


def test_noise_that_a_release_adds_reaches_the_estimator_and_the_log():
    class Blurred(Release):
        def publish(self, held, rules, rng):
            return held.means(held.answers) + rng.normal(), [0.5, 8.0]

    changes = {"aggregation": {"release": Blurred}, "recovery": {"method": "ridge"}}
    beliefs = {"budget": 7, "noise_sd": 2.0, "prior_cov": 3.0}
    model, again = (build_model(ten_people(experimenter=beliefs, **changes)) for _ in range(2))
    model.step()
    again.step()
    x, v = np.array([2.5, -1]), model.aggregator.released.answers
    assert v.tolist() == again.aggregator.released.answers.tolist() != [6, -1]
    precisions = 1 / np.array([4 / 2 + 0.5, 4 / 1 + 8])
    information = 0.5 * np.log1p(3 * precisions @ x**2)
    assert model.observer.row["released_information"] == pytest.approx(information)
    x = x - np.average(x, weights=precisions)
    slope = (precisions * x) @ v / (1 / 3 + precisions @ x**2)
    assert model.experimenter.knowledge.estimate.coef == pytest.approx([slope])


class Lumping(Release):
    def assign(self, pool, rules):
        return 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recovery": {"method": lambda seen: [1, 2]}}, "estimator .* each of the 1 features"),
        ({"recovery": {"method": lambda seen: [np.nan]}}, "estimator .* nonsense"),
        ({"recovery": {"method": lambda seen: seen.beta}}, "estimator .* raised AttributeError"),
        ({"aggregation": {"release": lambda answers: None}}, "release .* nonsense"),
        ({"aggregation": {"release": Lumping}}, "release 'Lumping' .* a batch label for each"),
    ],
)
def test_nonsense_is_named_with_its_round(changes, message):
    with pytest.raises(PluginError, match=f"round 1: the {message}"):
        ms.run(ten_people(**changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recovery": {"method": "rige"}}, "recovery: method: unknown estimator.*'ridge'"),
        ({"recovery": {"metod": "l1"}}, "recovery: unknown key 'metod'. Did you mean 'method'"),
        ({"recovery": {"method": 3}}, "3 is not an estimator"),
        ({"aggregation": {"release": "mean"}}, "Did you mean 'means'"),
        ({"aggregation": {"min_group_size": 0}}, "aggregation.min_group_size"),
    ],
)
def test_bad_choices_name_the_key(changes, message):
    with pytest.raises(ms.InputError, match=message):
        expand(scenario(**changes))


def test_a_parameter_named_like_a_key_of_every_entry_is_refused():
    class Tagged(UniformPrice):
        label: str = "mine"

    with pytest.raises(InputError, match="'label' is also a key of every entry. Rename it"):
        ms.run(ten_people(mechanisms=[{"kind": Tagged, "label": "yours"}]))
