"""Designed batches: who is averaged with whom."""

from itertools import combinations

import numpy as np
import pytest
from helpers import aggregator_for, scenario

import market_sim as ms
from market_sim.aggregation.design import design_batches
from market_sim.aggregation.releases import Aggregation
from market_sim.population import Public
from market_sim.study import build_model

NOTHING = np.empty((0, 3))


def variance(rows, labels, known=NOTHING, targets=None, weight=lambda size: size):
    targets = np.eye(rows.shape[1]) if targets is None else targets
    precision = np.eye(rows.shape[1]) + known.T @ known
    for batch in np.unique(labels):
        mean = rows[labels == batch].mean(axis=0)
        precision += weight((labels == batch).sum()) * np.outer(mean, mean)
    return np.trace(targets.T @ np.linalg.solve(precision, targets))


def every_split_into_threes():
    for first in combinations(range(1, 9), 2):
        lead, *rest = sorted(set(range(1, 9)) - set(first))
        for second in combinations(rest, 2):
            labels = np.full(9, 2)
            labels[[0, *first]], labels[[lead, *second]] = 0, 1
            yield labels


@pytest.mark.slow
def test_batches_are_close_to_the_best_that_brute_force_finds(rng):
    splits, ranks = list(every_split_into_threes()), []
    for _ in range(15):
        rows, known, targets = (rng.standard_normal((n, 3)) for n in (9, 1, 3))
        ours = variance(rows, design_batches(rows, 3, known, targets), known, targets)
        ranks.append(sum(variance(rows, s, known, targets) < ours * (1 - 1e-9) for s in splits))
    assert len(splits) == 280
    assert np.median(ranks) <= 3
    assert max(ranks) <= 28


def test_batches_make_up_for_what_is_already_known():
    corners = np.array([[1.0, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])
    for known, partner in (([[30.0, 0, 0]], 2), ([[0, 30.0, 0]], 1)):
        labels = design_batches(corners, 2, np.array(known), np.eye(3))
        assert np.flatnonzero(labels == labels[0]).tolist() == [0, partner]


@pytest.mark.parametrize(("people", "size"), [(10, 5), (14, 5), (47, 4), (1_500, 7), (30, 1)])
def test_every_batch_has_the_least_size_and_less_than_twice_it(people, size, rng):
    rows = rng.standard_normal((people, 3)) * [1, 100, 0]
    rows[: people // 3] = rows[0]
    sizes = np.bincount(design_batches(rows, size, NOTHING, np.eye(3)))
    assert len(sizes) == people // size
    assert size <= sizes.min() <= sizes.max() < 2 * size


def test_a_large_pool_keeps_most_of_what_single_rows_would_teach(rng):
    rows = rng.standard_normal((1_500, 3))
    designed = variance(rows, design_batches(rows, 5, NOTHING, np.eye(3)))
    assert designed < 1.1 * variance(rows, np.arange(1_500))
    assert variance(rows, np.arange(1_500) // 5) > 4 * designed


def designed(**aggregation):
    rules = {"batches": "designed", "min_group_size": 4} | aggregation
    people = {"users": 60, "features": 4, "nonzeros": 2, "groups": 5}
    return scenario(aggregation=rules, population=people, market="cumulative", rounds=6) | {
        "mechanisms": ["uniform-price"],
        "experimenter": {"budget": 2.5},
    }


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 2.0, "clip": [-9, 9]}])
def test_a_cumulative_market_releases_each_answer_once_and_strands_few(privacy):
    model, waited = build_model(designed(**privacy)), 0
    for _ in range(6):
        model.step()
        released, pending = model.aggregator.released, model.aggregator.pending
        assert len(pending) < 4
        assert sorted([*released.members, *pending]) == sorted(model.experimenter.knowledge.bought)
        waited += len(pending)
    assert waited
    assert released.sizes.min() >= 4
    expected = 2 * (18 / (released.sizes * 2.0)) ** 2 if privacy else 0
    assert released.added_variance == pytest.approx(expected)


def test_no_answer_is_read_in_choosing_batches():
    given = designed() | {"experimenter": {"budget": 25}}
    plain, changed = build_model(given), build_model(given)
    changed.world.answers = changed.world.answers[::-1].copy()
    for model in (plain, changed):
        model.step()
    first, second = plain.aggregator.released, changed.aggregator.released
    assert len(first.sizes) > 3
    assert first.batch_of.tolist() == second.batch_of.tolist()
    assert not np.allclose(first.answers, second.answers)


def test_designed_batches_teach_more_than_groups_from_the_same_winners():
    entries = [
        {"kind": "uniform-price", "label": how, "aggregation": {"batches": how}}
        for how in ("groups", "designed")
    ]
    people = {"users": 200, "features": 8, "groups": 4}
    changes = {"population": people, "experimenter": {"budget": 60}, "rounds": 1}
    rounds = ms.run(designed() | changes | {"mechanisms": entries}).rounds.set_index("mechanism")
    assert rounds.winners["designed"] == rounds.winners["groups"]
    assert rounds.released_information["designed"] > 1.5 * rounds.released_information["groups"]


def test_a_later_round_makes_up_for_what_earlier_releases_taught():
    X = np.array([[30.0, 0], [30, 0], [-30, 0], [-30, 0], [2, 1], [2, -1], [-2, 1], [-2, -1]])
    public = Public(np.r_[X, X[:4, ::-1]], np.zeros(12, dtype=int), 1.0, 1.0, binary=False)
    rules = Aggregation.parse({"batches": "designed", "min_group_size": 2})
    partners = []
    for earlier in (np.arange(0), np.arange(4)):
        aggregator = aggregator_for(rules, public)
        for users in (earlier, np.arange(4, 8)):
            aggregator.submit(users, np.zeros(len(users)))
        labels = aggregator.released.batch_of[-4:]
        partners.append(np.flatnonzero(labels == labels[0]).tolist())
    assert partners == [[0, 1], [0, 2]]
