"""From answers to payments and means, with nobody's answer given away."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import files_in, respondents

import market_sim as ms
from market_sim.aggregation import noise


def true_means(study, people):
    return study.members.merge(people).groupby("batch").y.mean().to_numpy()


def test_answers_are_batched_as_they_arrive_and_released_once(field):
    study, winners = field()
    study.collect(winners[:3])
    assert study.batches.empty and set(study.payments.id) == set(winners.id[:3])
    study.collect(winners[:23])
    first, members = study.batches, study.members
    assert sorted(members.id) == sorted(winners.id[:23]) and first["count"].min() == 5
    study.collect(winners[:26])
    assert (len(study.members), len(study.payments)) == (23, 26)
    study.collect(winners[23:70])
    pd.testing.assert_frame_equal(study.batches[:4], first)
    pd.testing.assert_frame_equal(study.members[:23], members)
    assert sorted(study.members.id) == sorted(study.payments.id) == sorted(winners.id[:70])
    expected = study.members.merge(winners).groupby("batch")[["age", "y"]].mean()
    assert study.batches[["age", "y"]].to_numpy() == pytest.approx(expected.to_numpy())
    before = files_in(study.folder)
    study.collect(winners[:70])
    assert files_in(study.folder) == before


def test_nothing_stored_depends_on_the_order_of_the_answers(field):
    (study, winners), (other, _) = field(), field()
    study.collect(winners.sort_values("y"))
    other.collect(pd.concat([winners, winners[:9]]))
    assert files_in(study.folder) == files_in(other.folder)


def test_each_bonus_file_lists_only_those_who_are_newly_owed(field):
    study, winners = field(fee=0.3)
    study.collect(winners[:3])
    study.collect(winners[:40])
    files = [path.read_text() for path in sorted(study.folder.glob("*/prolific-bonuses.csv"))]
    owed = [f"{row.id},{row.payment:.2f}\n" for row in study.payments.itertuples()]
    assert files == ["".join(owed[:3]), "".join(owed[3:])] and len(owed) == 40


def test_withdrawing_before_and_after_release(field):
    study, winners = field(mechanism="uniform-price", max_payment=9)
    early, late, silent = winners.id.iloc[[0, 1, 50]]
    loser = (set(respondents().id) - set(winners.id)).pop()
    study.collect(winners[:20], withdrawn=[early, silent, loser])
    before = study.batches
    with pytest.warns(UserWarning, match=f"{late} withdrew after.*cannot be undone"):
        study.collect(winners, withdrawn=late)
    pd.testing.assert_frame_equal(study.batches[: len(before)], before)
    assert set(winners.id) - set(study.members.id) == {early, silent}
    assert set(winners.id) == set(study.payments.id)
    assert len(later := study.clear(respondents(), 1e4)) == 199 - len(winners)
    assert loser not in set(later.id)


@pytest.mark.parametrize(
    ("family", "row", "message"),
    [
        (None, {"id": "zed", "y": 1}, "row 9, column 'id': 'zed' is not in this study"),
        (None, {"id": "LOSER", "y": 1}, "row 9, column 'id': .* bid but did not win"),
        (None, {"id": "FIRST", "y": 7}, "row 9, column 'id': .* different answer on row 1"),
        (None, {"id": "", "y": 1}, "row 9, column 'id': this cell is empty"),
        (None, {"id": "NEXT", "y": "lots"}, "row 9, column 'y': 'lots' is not a number"),
        ("binomial", {"id": "NEXT", "y": 2}, "row 9, column 'y': '2' is neither yes nor no"),
        ("binomial", {"id": "NEXT", "y": "maybe"}, "row 9, column 'y': 'maybe' is neither"),
        ("poisson", {"id": "NEXT", "y": 1.5}, "row 9, column 'y': '1.5' is not a count"),
    ],
)
def test_a_bad_row_is_named_and_changes_nothing(family, row, message, field):
    study, winners = field(family=family, epsilon=np.inf)
    loser = min(set(respondents().id) - set(winners.id))
    known = {"LOSER": loser, "FIRST": winners.id.iloc[0], "NEXT": winners.id.iloc[8]}
    bad = pd.DataFrame([row | {"id": known.get(row["id"], row["id"])}])
    before = files_in(study.folder)
    with pytest.raises(ms.InputError, match=message):
        study.collect(pd.concat([winners[:8].assign(y=[0, 1] * 4), bad]))
    assert files_in(study.folder) == before


def test_other_refusals(field, tmp_path):
    study, winners = field()
    study.collect(winners[:10].rename(columns={"y": "pressure"}), "pressure")
    with pytest.raises(ms.InputError, match="has released means of 'pressure'"):
        study.collect(winners, "y")
    with pytest.raises(ms.InputError, match="has no id 'zed'"):
        study.collect(winners.assign(pressure=1), withdrawn=["zed"])
    winners.to_csv(inside := study.folder / "answers.csv")
    with pytest.raises(ms.InputError, match="move it out"):
        study.collect(inside)
    with pytest.raises(ms.InputError, match="clear a wave first"):
        ms.FieldStudy.create(tmp_path / "new").collect(winners)


@pytest.mark.parametrize(
    ("settings", "spelling"),
    [
        ({"family": "binomial"}, (False, True)),
        ({"epsilon": None}, (0, 1)),
        ({"epsilon": None}, ("No", "YES")),
        ({"questions": {"y": {1: 1, 2: 0}}}, (2.0, 1.0)),
    ],
)
def test_yes_no_answers_get_whole_noise_that_no_seed_repeats(settings, spelling, field):
    people = respondents(1_000).assign(y=lambda rows: 1 * (rows.age > 40))
    errors = []
    for _ in range(4):
        study, winners = field(people, 4_000, mechanism="uniform-price", **settings)
        study.collect(winners.assign(y=np.take(spelling, winners.y)))
        sizes = study.batches["count"].to_numpy()
        errors.append(sizes * (study.batches.y.to_numpy() - true_means(study, people)))
    assert errors[0] == pytest.approx(errors[0].round()) and np.abs(errors[0] - errors[1]).any()
    assert 0.6 < np.mean(np.abs(errors) < 0.1) < 0.9  # tanh(1) = 0.76, and σ is about 0.03
    assert study.history().means.added_variance.tolist() == pytest.approx(0.36203 / sizes**2, 1e-4)


def test_clip_bounds_the_answers_and_brings_noise(field):
    people = respondents(2_000)
    study, winners = field(people, 8_000, mechanism="uniform-price", clip=(100, 125), epsilon=5)
    with pytest.warns(
        UserWarning, match=f"{(people.y > 125).sum():,} answers of 2,000 to 'y' lay outside"
    ):
        study.collect(winners)
    sizes = study.batches["count"]
    clipped = people.assign(y=people.y.clip(100, 125))
    errors = sizes * (study.batches.y - true_means(study, clipped)) / 5  # the scale is 25 ÷ 5
    assert 0.55 < errors.abs().mean() < 1.5 and abs(errors.mean()) < 0.7
    assert study.history().means.added_variance.tolist() == pytest.approx(list(50 / sizes**2))


@pytest.mark.parametrize("is_whole", [False, True])
def test_the_simulated_noise_is_the_real_one(is_whole, rng):
    law, zeros = noise.Laplace(0.5, is_whole), np.zeros(20_000)
    steps = np.arange(-40, 41)
    exact = np.average(steps**2, weights=np.exp(-2 * abs(steps))) if is_whole else 0.5
    assert law.variance == pytest.approx(exact)
    for drawn in (noise.secure(zeros, law), noise.seeded(rng, zeros, law)):
        assert (drawn**2).mean() == pytest.approx(exact, rel=0.12)


def test_without_opendp_a_study_that_needs_noise_does_not_go_on(field, monkeypatch, tmp_path):
    (study, winners), (declared, _) = field(), field(family="binomial")
    monkeypatch.setattr(noise, "find_spec", lambda name: None)
    for attempt in (
        lambda: ms.FieldStudy.create(tmp_path / "new"),
        lambda: ms.FieldStudy.create(tmp_path / "new", clip=(0, 9)),
        lambda: declared.clear(respondents(), 50),
        lambda: study.collect(winners.assign(y=winners.female), epsilon=1),
    ):
        with pytest.raises(ms.InputError, match=r"\[privacy\]"):
            attempt()
    assert study.payments.empty and not (tmp_path / "new").exists()


def test_no_file_holds_a_planted_answer(cli):
    people = respondents().assign(y=lambda rows: rows.y + 0.000731)
    people.to_csv("all.csv", index=False)
    said = cli(
        "clear",
        "all.csv",
        "--budget",
        200,
        "--features",
        "age,site",
        "--study",
        "s",
        "--epsilon",
        "inf",
    ).err
    winners = people[people.id.isin(ms.FieldStudy("s").winners.id)]
    stranger = winners[:1].assign(id="zed")
    for answers in (winners[:3], pd.concat([winners, stranger]), winners[:30], winners[:33]):
        answers.to_csv("answers.csv", index=False)
        said += cli("collect", "s", "answers.csv", "--withdrawn", winners.id.iloc[2]).err
    assert cli("report", "s").code == 0 and "'zed' is not in this study" in said
    stored = b"".join(files_in(Path("s")).values()).decode() + said
    assert f"{ms.FieldStudy('s').batches.y[0]:.6f}"[:7] in stored
    assert not [y for y in people.y if f"{y:.6f}" in stored]


def test_answers_coded_1_and_2_are_never_skipped(field, cli):
    study, winners = field()
    winners.assign(y=1 + winners.female).to_csv("a.csv")
    said = cli("collect", study.folder, "a.csv", "--family", "binomial", "--skip-bad-rows")
    assert "'2' is neither yes nor no" in said.err and study.payments.empty


def test_a_later_clip_or_family_must_suit_what_was_released(field):
    study, winners = field(clip=(0, 110))
    with pytest.warns(UserWarning, match="outside clip"):
        study.collect(winners[:20])
    with pytest.raises(ms.InputError, match="could not be pooled"):
        study.collect(winners, clip=(0, 500))
    study, winners = field()
    study.collect(winners[:20])
    with pytest.raises(ms.InputError, match="could not be pooled"):
        study.collect(winners[:0], family="binomial")
    study.collect(winners, clip=(0, 500))
    assert len(study.members) > 20


def test_an_answer_that_comes_after_a_withdrawal_is_paid_for_but_never_released(field):
    study, winners = field()
    study.collect(winners[1:], withdrawn=[leaver := winners.id.iloc[0]])
    study.collect(winners)
    assert leaver in set(study.payments.id) and study.history().held.empty
    assert leaver not in set(study.members.id)
