from itertools import product

import numpy as np
import pytest
from helpers import log_det, subsets

from market_sim import InformationGain, InputError, clear, value as v
from market_sim.core.errors import PluginError
from market_sim.selection import relax

RNG = np.random.default_rng(1)
X = RNG.standard_normal((6, 3)) * 10 ** RNG.uniform(-1, 1, (6, 1))
X[4], X[5] = X[0], 0
ANSWERS, PRIOR, GROUPS = RNG.integers(3, size=(7, 6)), RNG.random(7), [0, 0, 1, 1, 1, 2]
FUNCTIONS = {
    "gaussian": InformationGain(X, 0.7, [1, 2, 0.5]),
    "conditional": InformationGain(X).given([1]),
    "groups": v.GroupInformation(X, GROUPS),
    "entropy": v.HypothesisInformation(ANSWERS, PRIOR),
    "noisy": v.HypothesisInformation(ANSWERS, PRIOR, flip=0.2),
    "ruled out": v.HypothesesRuledOut(ANSWERS, PRIOR),
    "view": v.HypothesesRuledOut(ANSWERS).given([2]).subset([5, 4, 3, 2, 1, 0]),
    "classifiers": v.ClassifierInformation(X, 20),
    "logistic": v.LogisticInformation(X, [1, -1, 0.5]),
    "additive": v.Additive([1, 0, 2, 3, 1, 5]),
    "symmetric": v.Symmetric(6, np.sqrt),
    "concave": v.Concave(InformationGain(X), np.sqrt),
    "own": v.SetFunction(6, lambda users: len({user // 2 for user in users})),
}
PREDICTION = v.PredictionGain(X, 0.7, [1, 2, 0.5], intercept=True)
BATCHES = v.BatchInformation(FUNCTIONS["groups"], GROUPS, 2, pending=[0, 0, 1])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_normalised_monotone_and_submodular(name):
    worth = {frozenset(s): FUNCTIONS[name](s) for s in subsets(6)}
    assert worth[frozenset()] == 0
    assert worth[frozenset(range(6))] > 0
    for base, i, j in product(worth, range(6), range(6)):
        gain = worth[base | {i}] - worth[base]
        assert gain >= -1e-12
        if i != j:
            assert worth[base | {i, j}] - worth[base | {j}] <= gain + 1e-12


@pytest.mark.parametrize(
    "function",
    [*FUNCTIONS.values(), BATCHES, PREDICTION],
    ids=[*FUNCTIONS, "batches", "prediction"],
)
def test_basket_agrees_with_direct_evaluation(function, rng):
    basket, held = function.basket(), set()
    for user in rng.integers(6, size=40).tolist():
        before, worth = basket.copy(), basket.value
        (basket.remove if user in held else basket.add)(user)
        held ^= {user}
        inside, outside = (np.array(sorted(s), dtype=int) for s in (held, set(range(6)) - held))
        total = function(held)
        assert basket.value == pytest.approx(total, abs=1e-10)
        assert basket.gains(outside) == pytest.approx(
            [function(held | {i}) - total for i in outside], abs=1e-10
        )
        assert basket.losses(inside) == pytest.approx(
            [total - function(held - {i}) for i in inside], abs=1e-10
        )
        assert (before.value, set(before.members)) == (worth, held ^ {user})


@pytest.mark.parametrize("kind", [v.HypothesisInformation, v.HypothesesRuledOut])
def test_the_clock_on_hypotheses_matches_the_plain_one_and_evaluates_few_sets(kind, rng):
    answers, bids = rng.integers(3, size=(12, 40)), rng.uniform(0.5, 1.5, 40)
    value, sets = kind(answers), []
    plain = clear("deferred-acceptance", v.SetFunction(40, kind(answers)), bids, 2)
    evaluate = value.evaluate
    value.evaluate = lambda users: sets.append(users) or evaluate(users)
    fast = clear("deferred-acceptance", value, bids, 2)
    assert fast.winners.tolist() == plain.winners.tolist() != []
    assert fast.payments == pytest.approx(plain.payments)
    assert len(sets) < 3 * 40  # the plain clock evaluates some 800


@pytest.mark.parametrize("rank", [3, 1])
def test_any_prior_and_conditioning_match_slogdet(rank, rng):
    root = rng.standard_normal((3, rank))
    prior = root @ root.T
    value = InformationGain(X, 1.7, prior)
    for users in subsets(6):
        assert value(users) == pytest.approx(log_det(X, users, 1.7, prior), abs=1e-10)
    extra = log_det(X, [0, 1, 2], 1.7, prior) - log_det(X, [0, 1], 1.7, prior)
    assert value.given([0, 1])([1, 2]) == pytest.approx(extra)
    assert value.given([0]).given_rows(X[[1]])([2]) == pytest.approx(extra)


def test_thousands_of_updates_on_nearly_collinear_data(rng):
    rows = 30 * (rng.standard_normal((300, 1)) + 1e-5 * rng.standard_normal((300, 6)))
    basket = InformationGain(rows).basket()
    for user in rng.integers(300, size=5_000).tolist():
        (basket.remove if user in basket.members else basket.add)(user)
    held = rows[list(basket.members)]
    expected = 0.5 * np.linalg.slogdet(np.eye(6) + held.T @ held)[1]
    assert basket.value == pytest.approx(expected, abs=1e-8)


def test_huge_and_tiny_norms_keep_their_digits():
    value = InformationGain([[1e7, 0], [0, 1e-7], [1, 0]])
    assert value([1]) == pytest.approx(0.5e-14, rel=1e-9)
    loss = value.basket([0, 1, 2]).losses(np.array([0]))[0]
    assert loss == pytest.approx(0.5 * np.log((2 + 1e14) / 2), rel=1e-12)


def test_noisy_information_is_the_definition_summed_by_hand():
    users, prior, total = [0, 2, 3], PRIOR / PRIOR.sum(), 0.0
    for pattern in product(range(3), repeat=3):
        likelihood = np.where(ANSWERS[:, users] == pattern, 0.8, 0.1).prod(axis=1)
        total += prior @ (likelihood * np.log(likelihood / (prior @ likelihood)))
    assert FUNCTIONS["noisy"](users) == pytest.approx(total)


def test_closed_forms():
    bits = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert v.HypothesisInformation(bits)([0, 1]) == pytest.approx(np.log(4))
    assert [v.HypothesesRuledOut(bits)(users) for users in ([0], [0, 1])] == [2, 3]
    assert v.LogisticInformation([[2.0]])([0]) == pytest.approx(0.5 * np.log(2))
    assert v.GroupInformation([[1.0], [3.0]], ["a", "a"])([0]) == pytest.approx(0.5 * np.log(5))
    assert BATCHES([0, 2]) == 0
    assert BATCHES([0, 1, 2]) == pytest.approx(FUNCTIONS["groups"]([0, 1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: InformationGain([[1, np.nan]]), r"X\[0, 1\] is nan"),
        (lambda: InformationGain(X, 0), "noise_sd"),
        (lambda: InformationGain(X, 1, -1), "zero or more"),
        (lambda: InformationGain(X, 1, [1, 1]), "2 variances for 3"),
        (lambda: InformationGain(X[:, :2], 1, [[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: InformationGain(X[:, :2], 1, [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: InformationGain(X)([-1]), "numbered 0 to 5"),
        (lambda: v.Symmetric(3, np.square), "concave"),
        (lambda: v.ClassifierInformation(np.ones((15, 1)))(range(15)), "logistic"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_decreasing_set_function_is_reported():
    with pytest.raises(PluginError, match="never decrease"):
        v.SetFunction(3, lambda users: 1 / len(users)).basket([0]).gain(1)


class Root:
    def evaluate(self, users):
        return float(np.sqrt(super().evaluate(users)))


@pytest.mark.parametrize(
    "function",
    [*FUNCTIONS.values(), BATCHES, PREDICTION],
    ids=[*FUNCTIONS, "batches", "prediction"],
)
@pytest.mark.parametrize("mixed_in", [False, True])
def test_a_subclass_that_changes_the_value_gets_no_inherited_shortcut(function, mixed_in, rng):
    class Direct(type(function)):
        def evaluate(self, users):
            return float(np.sqrt(super().evaluate(users)))

    changed = object.__new__(type("Mixed", (Root, type(function)), {}) if mixed_in else Direct)
    vars(changed).update({name: x for name, x in vars(function).items() if name != "singles"})
    assert changed.singles**2 == pytest.approx([function([user]) for user in range(6)])
    assert changed.subset([3, 0])([0, 1]) ** 2 == pytest.approx(function([0, 3]))
    assert changed.given([1])([0]) == pytest.approx(changed([0, 1]) - changed([1]))
    plain, bids = v.SetFunction(6, lambda users: function(users) ** 0.5), rng.random(6)
    plain.submodular = function.submodular
    for mechanism in ["deferred-acceptance", "proportional-share"][: 1 + function.submodular]:
        ours, theirs = (clear(mechanism, value, bids, 2).payments for value in (changed, plain))
        assert ours == pytest.approx(theirs)


def test_solvers_for_one_kind_of_value_do_not_take_a_redefined_one():
    class Capped(v.Additive):
        def evaluate(self, users):
            return float(self.values[users].max(initial=0))

    best = clear("knapsack", Capped([1.0] * 13 + [2.0]), [0.1] * 13 + [1.0], 1, solver="exact")
    assert best.value == 2
    rooted = type("Rooted", (Root, InformationGain), {})(X)
    for refuses in (
        lambda: relax(rooted, np.ones(6), 2),
        lambda: clear("proportional-share-relaxed", rooted, np.ones(6), 2),
        lambda: rooted.given_rows(X),
        lambda: v.BatchInformation(rooted, GROUPS, 2),
    ):
        with pytest.raises(InputError, match="Gaussian value"):
            refuses()


def test_a_subclass_that_only_prepares_its_rows_keeps_the_shortcuts():
    class Centred(InformationGain):
        def __init__(self, X):
            super().__init__(X - X.mean(axis=0))

    assert type(Centred(X).basket()) is type(InformationGain(X).basket()) is not v.Basket
