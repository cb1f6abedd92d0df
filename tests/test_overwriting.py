"""Every command keeps a file that it did not write, or that was edited, unless told otherwise."""

from pathlib import Path

import pytest
from helpers import SCENARIO_FILE, scenario

import market_sim as ms
from market_sim.core import files

pytestmark = pytest.mark.usefixtures("blank_pictures")

NAMES = "report.html", "overview.png"
WRITERS = {
    "o/report.html": ("report", "o"),
    "t.csv": ("export", "o", "--out", "t.csv"),
    "n.toml": ("new", "n.toml"),
    "f.svg": ("experiment", "isometry", "--trials", 1, "--out", "f.svg"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_own_output_is_replaced_until_it_is_edited(name, cli):
    ms.run(scenario(rounds=1), "o")
    command, path = WRITERS[name], Path(name)
    assert cli(*command).code == cli(*command).code == 0
    path.write_bytes(edited := path.read_bytes() + b"\n")
    refusal = cli(*command)
    assert (refusal.code, path.read_bytes()) == (2, edited)
    assert path.name in refusal.err and "--overwrite" in refusal.err
    assert cli(*command, "--overwrite").code == 0
    assert path.read_bytes() != edited


def test_the_refusal_comes_before_the_work(cli, monkeypatch):
    monkeypatch.setattr("market_sim.recovery.experiments.phase_diagram", None)
    monkeypatch.setattr("market_sim.study.games.equilibrium", None)
    Path("f.png").write_text("mine")
    assert cli("experiment", "phase-diagram", "--out", "f.png").code == 2
    assert "not a folder" in cli("equilibrium", "ten-sellers", "--out", "f.png").err


@pytest.mark.slow
def test_a_run_spares_an_annotated_report_and_figure(cli):
    Path("s.toml").write_text(SCENARIO_FILE)
    run = ("run", "s.toml", "--out", "o", "--set", "rounds=1")
    assert cli(*run).code == cli("report", "o").code == 0
    edited = {p: p.read_bytes() + b"a note" for p in map(Path("o").joinpath, NAMES)}
    for path, content in edited.items():
        path.write_bytes(content)
    again = cli(*run, "--set", "seed=1", "--overwrite")
    assert {path: path.read_bytes() for path in edited} == edited
    assert (again.code, again.err.count("predates the new runs")) == (0, 2)
    assert Path("o/overview-2.png").exists()
    ms.run(scenario(), "o", overwrite=True)
    assert not Path("o/overview-2.png").exists()


@pytest.mark.slow
def test_a_saved_strategy_is_replaced_only_when_asked(cli):
    command = ("equilibrium", "ten-sellers", "--mechanism", "uniform-price", "--samples", 1000)
    Path("results").mkdir()
    (path := Path("results/equilibrium.json")).write_text("mine")
    assert "equilibrium-2.json" in cli(*command).err
    with pytest.raises(ms.InputError, match="overwrite=True"):
        ms.equilibrium("ten-sellers", "uniform-price", samples=1000).save(path)
    assert path.read_text() == "mine"
    assert cli(*command, "--overwrite").code == 0
    assert path.read_text() == Path("results/equilibrium-2.json").read_text()


def test_a_copy_of_ours_is_the_user_s_and_so_is_an_edit_made_while_we_write(tmp_path):
    files.save(ours := tmp_path / "a.txt", b"ours")
    (copy := tmp_path / "b.txt").write_bytes(b"ours")
    assert (files.is_ours(ours), files.is_ours(copy)) == (True, False)
    with pytest.raises(ms.InputError, match="edited"), files.saving(ours) as scratch:
        scratch.write_bytes(b"new")
        ours.write_bytes(b"edited")
    assert ours.read_bytes() == b"edited"
    with pytest.raises(ms.InputError, match="is a folder"):
        files.save(tmp_path, b"", overwrite=True)
