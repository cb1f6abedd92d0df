"""A real study's folder loses nothing, whatever happens to a command."""

import errno
import re
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from helpers import files_in, respondents

import market_sim as ms

STORED = Path(__file__).parent / "data" / "field-format-1"


def visible(folder):
    return {name: content for name, content in files_in(folder).items() if name[0] != "."}


def failing_at(moment, fail, patch):
    """Call `fail` just before or after the `moment`th change to the disk."""
    moments = count()

    def watched(change):
        def call(*arguments, **keywords):
            if next(moments) == moment:
                fail()
            result = change(*arguments, **keywords)
            if change.__name__ != "rename" and next(moments) == moment:
                fail()
            return result

        return call

    for name in ("write_bytes", "mkdir", "rename", "replace"):
        patch.setattr(Path, name, watched(getattr(Path, name)))


@pytest.mark.parametrize("step", ["clear", "collect"])
def test_a_full_disk_or_a_kill_leaves_the_study_as_before(step, field, tmp_path):
    (study, winners), people = field(), respondents()
    before, killed = files_in(study.folder), tmp_path / "killed"

    def act(study):
        return study.clear(people, 90) if step == "clear" else study.collect(winners)

    def fill_the_disk():
        patch.undo()
        shutil.copytree(study.folder, killed / str(moment))  # as a kill would leave it
        raise OSError(errno.ENOSPC, "No space left on device")

    for moment in count():
        with pytest.MonkeyPatch.context() as patch:
            failing_at(moment, fill_the_disk, patch)
            try:
                act(study)
                break
            except OSError:
                assert files_in(study.folder) == before
    assert moment > 8
    for folder in killed.iterdir():
        assert visible(folder) == before
        act(ms.FieldStudy(folder))
        assert files_in(folder) == files_in(study.folder)


@pytest.mark.slow
def test_a_second_command_is_refused_and_a_killed_one_frees_the_study(field):
    study, winners = field()
    holder = (
        "import pathlib, sys; from market_sim.field.folder import Folder\n"
        "with Folder(pathlib.Path(sys.argv[1])).locked(): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder, study.folder], **pipes) as other:
        other.stdout.readline()
        for attempt in (lambda: study.clear(respondents(), 50), lambda: study.collect(winners)):
            with pytest.raises(ms.InputError, match="another command is changing this study"):
                attempt()
        assert len(study.winners) == len(winners)
        other.kill()
    assert len(study.clear(respondents(), 50))


def test_the_stored_example_opens_whole_and_goes_on(tmp_path):
    study = ms.FieldStudy(shutil.copytree(STORED, tmp_path / "study"))
    assert study.money.to_numpy().tolist() == [
        [27, 23, 60, 56.4, 38.25, 9.57, 8.58, 3.6],
        [16, 14, 45, 43.93, 30.63, 7.66, 5.64, 1.07],
    ]
    assert study.batches.iloc[0, 1:].tolist() == pytest.approx([1, 5, 53.8466, 1, 0, 126.95])
    assert study.mean(ignore_price=True).estimate == pytest.approx(126.40, abs=0.01)
    earlier, people = study.winners, respondents(80)
    assert not set(study.clear(people, 30).id) & set(earlier.id)
    study.collect(people[people.id.isin(study.winners.id)])
    assert len(study.members) == study.members.id.nunique() == len(study.winners) - 1


def test_the_stored_example_has_waves_noise_and_a_withdrawal():
    history = ms.FieldStudy(STORED).history()
    assert len(history.waves) == 2 and history.withdrawn == {"p1"}
    assert history.means.added_variance.tolist() == pytest.approx([0, 0, 0, 0, 0.72, 2 / 9])


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s: edit(s / "study.json", '"format": 1', '"format": 3'), "upgrade market-sim"),
        (lambda s: (s / "study.json").write_text("[]"), "study.json: this file is missing, dam"),
        (lambda s: (s / "study.json").unlink(), "there is no study.json here"),
        (lambda s: edit(s / "2-collect" / "members.csv", "p", "q"), "members.csv: this file is"),
        (lambda s: (s / "1-wave" / "bids.csv").unlink(), "bids.csv: this file is missing"),
        (lambda s: shutil.rmtree(s / "2-collect"), "3-wave should be step 2"),
    ],
)
def test_damage_is_named(damage, message, tmp_path):
    damage(folder := shutil.copytree(STORED, tmp_path / "study"))
    with pytest.raises(ms.InputError, match=message):
        ms.FieldStudy(folder).recover()


def test_a_folder_that_is_in_use_is_not_taken(field, tmp_path):
    with pytest.raises(ms.InputError, match="is a study already"):
        ms.FieldStudy.create(field()[0].folder)
    with pytest.raises(ms.InputError, match="new or empty folder"):
        ms.FieldStudy.create(tmp_path)


def test_awkward_text_is_stored_as_text_and_read_back(field):
    ids = ["=1+1", "'=1+2", "'", "007", "NA", "-5", 'a,"b', "é", "@x", "1e3"]
    people = respondents(40).assign(id=[*ids, *map(str, range(30, 60))], site=["=a", "+b"] * 20)
    people = people.rename(columns={"age": "=age"})
    study, winners = field(people, 400, features=["=age", "site"], mechanism="uniform-price")
    study.collect(winners)
    assert set(study.members.id) == set(study.payments.id) == set(people.id)
    assert study.batches.columns.tolist() == ["question", "batch", "count", "=age", "site==a", "y"]
    for path in study.folder.rglob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str, na_filter=False).stack()
        assert not cells.str.match("[=+@-]").any()


def test_looking_at_a_study_runs_no_plug_in(field, cli, tmp_path):
    code = "def rule(a):\n    return a.award(a.eligible[:30], 3)\n"
    Path("mine.py").write_text(code)
    with pytest.warns(UserWarning, match="does not promise"):
        study, winners = field(mechanism="mine.py:rule")
    Path("mine.py").write_text("raise SystemExit('ran')")
    study.collect(winners)
    assert cli("report", study.folder).code == cli("recover", study.folder).code == 0


def test_a_stored_yes_no_study_keeps_its_held_answers_and_its_noise(tmp_path):
    study = ms.FieldStudy(shutil.copytree(f"{STORED}-yes-no", tmp_path / "study"))
    assert study.settings["questions"] == {"smokes": "yes/no"}
    assert set(study.history().held.id) == {"p23", "p24", "p25"}
    assert study.batches.y.tolist() == [0.4, 0.4, 0.8] and study.money.paid.tolist() == [42.66]
    people = respondents(40).rename(columns={"id": "Participant id", "female": "smokes"})
    study.collect(people[people["Participant id"].isin(study.winners.id)], close=True)
    assert len(study.members) == len(study.payments) == 25
    assert study.history().means.added_variance.all()


@pytest.mark.parametrize("is_old", [False, True])
def test_winners_may_be_saved_by_a_spreadsheet(is_old, field, tmp_path):
    study = ms.FieldStudy(shutil.copytree(STORED, tmp_path / "old")) if is_old else field()[0]
    before, path = study.winners, study.folder / "1-wave" / "winners.csv"
    saved = pd.read_csv(path) if is_old else pd.read_csv(path).assign(invited="yes")[::-1]
    saved.to_csv(path, index=False, float_format="%g", lineterminator="\r\n", encoding="utf-8-sig")
    pd.testing.assert_frame_equal(study.winners, before)


@pytest.mark.parametrize("copy", ["1-wave (conflicted copy)", "1-wave-LAPTOP", "1-wave 2"])
def test_a_conflicted_copy_of_a_step_is_refused_by_name(copy, field):
    study, winners = field()
    shutil.copytree(study.folder / "1-wave", study.folder / copy)
    with pytest.raises(ms.InputError, match=f"{re.escape(copy)} is a second copy"):
        study.collect(winners)


def test_a_folder_with_only_what_a_desktop_left_is_empty(tmp_path):
    (tmp_path / "desktop.ini").touch()
    assert ms.FieldStudy.create(tmp_path).winners.empty
