"""A histogram of answers that come in steps does not move their mean."""

import numpy as np
import pandas as pd
import pytest
from helpers import log_det, scenario

from market_sim.recovery.histograms import Scale
from market_sim.study import build_model

SCALES = {
    "whole": np.arange(-60.0, 60),
    "halves": np.arange(120) / 2,
    "tenths": np.arange(300) / 10,
    "odd halves": np.arange(60) + 0.5,
    "fives": np.arange(0.0, 300, 5),
}


@pytest.mark.parametrize("width", [0.1, 0.3, 1, 1.5, 2, 2.5, 3, 10])
@pytest.mark.parametrize("name", SCALES)
def test_bins_keep_the_mean_and_add_just_the_variance_that_is_allowed_for(name, width):
    answers = SCALES[name]
    scale = Scale.of(answers)
    errors = scale.midpoints(answers, width) - answers
    assert errors.mean() == pytest.approx(0, abs=1e-9)
    assert errors.var() == pytest.approx(scale.blur(width) ** 2 / 12, abs=1e-9)


def test_a_scale_is_found_through_storage_noise_and_only_where_there_is_one(rng):
    assert Scale.of(np.float32([36.6, 37.1, 38.2]).astype(float)).step == 0.1
    assert Scale.of(rng.normal(size=50)) == Scale.of([4.0, 4.0]) == Scale.of([0, 1e300]) == Scale()
    assert Scale(1).including([0, 2.5]) == Scale(0.5)


def test_a_bin_shows_nothing_of_where_an_answer_lay_in_it():
    answers = np.array([3.6, 4, 5, 5.4, 6])
    assert Scale(1).midpoints(answers, 2).tolist() == [4.5, 4.5, 4.5, 4.5, 6.5]


def knowledge_from(people, **aggregation):
    changes = {"aggregation": aggregation, "recovery": {"method": "ridge"}, "audit": {"users": 0}}
    model = build_model(scenario(population=people, experimenter={"budget": 40}, **changes))
    model.step()
    return model.experimenter.knowledge, model.observer.row


@pytest.mark.parametrize("kind", ["ratings", "counts", "binary"])
def test_bins_of_one_whole_number_teach_exactly_what_means_do(kind, rng):
    people = {"users": 40, "features": 2, "nonzeros": 1, "groups": 4, kind: True}
    if kind == "ratings":
        table = pd.DataFrame({"x": rng.normal(size=50), "y": rng.integers(1, 6, 50)})
        people = {"data": table, "target": "y", "groups": 4}
    (binned, row), (exact, exact_row) = (
        knowledge_from(people, release=release) for release in ("histogram", "means")
    )
    assert binned.released.answers == pytest.approx(exact.released.answers)
    assert binned.estimate.coef == pytest.approx(exact.estimate.coef)
    assert row["released_information"] == pytest.approx(exact_row["released_information"])


def test_released_information_allows_for_wide_bins():
    known, row = knowledge_from({"users": 30}, release="histogram", bin_width=6)
    rows = np.sqrt(known.released.sizes)[:, None] * known.released.features
    expected = log_det(rows, range(len(rows)), noise_sd=np.sqrt(1 + 6**2 / 12))
    assert row["released_information"] == pytest.approx(expected)
