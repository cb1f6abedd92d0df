"""Nothing of the user's is lost, and nothing outdated passes for current."""

import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import SCENARIO_FILE, scenario

import market_sim as ms
from market_sim.core import files
from market_sim.core.wording import quoted

pytestmark = pytest.mark.usefixtures("blank_pictures")


def mine(folder, *names):
    paths = [folder / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return paths


def test_a_user_s_files_survive_a_run_and_an_overwrite(tmp_path):
    kept = mine(tmp_path, ".staging/draft.txt")
    ms.run(scenario(replicates=2), tmp_path)
    kept += mine(
        tmp_path,
        "runs/notes.txt",
        "runs/old/a.txt",
        "failed/why.txt",
        "report.html",
        "overview.png",
    )
    mine(tmp_path, "runs/p0-m0-r1/.DS_Store")
    assert len(ms.run(scenario(seed=1), tmp_path, overwrite=True).runs) == 1
    assert [path.read_text() for path in kept] == ["mine"] * 6
    assert not (tmp_path / "runs" / "p0-m0-r1").exists()


@pytest.mark.parametrize("name", ["runs/p0-m0-r1/figure.svg", ".lock"])
def test_an_overwrite_that_would_take_a_user_s_file_is_refused_whole(name, tmp_path):
    ms.run(scenario(replicates=2), tmp_path)
    (path,) = mine(tmp_path, name)
    with pytest.raises(ms.InputError, match=f"{path.name} is not market-sim's"):
        ms.run(scenario(seed=1), tmp_path, overwrite=True)
    assert (path.read_text(), len(ms.load(tmp_path).runs)) == ("mine", 2)


@pytest.fixture
def without_flock(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "no flock here")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_disk_without_flock_tells_a_live_lock_from_a_user_s_file(without_flock, tmp_path):
    with files.locked(tmp_path, "busy"):
        assert (tmp_path / ".lock").read_text().startswith(f"{os.getpid()}\n")
        with pytest.raises(ms.InputError, match="another command is writing here"):
            ms.run(scenario(), tmp_path)
    (path,) = mine(tmp_path, ".lock")
    with pytest.raises(ms.InputError, match="is not market-sim's"):
        ms.run(scenario(), tmp_path)
    assert path.read_text() == "mine"


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_disk_without_flock_takes_over_the_lock_of_a_dead_command(without_flock, tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    with files.locked(tmp_path, "busy"):
        host = (tmp_path / ".lock").read_text().splitlines()[1]
    (tmp_path / ".lock").write_text(f"{dead.pid}\n{host}\n")
    assert len(ms.run(scenario(), tmp_path).runs) == 1


def test_the_lock_of_another_computer_is_left_alone(tmp_path):
    (tmp_path / ".lock").write_bytes(holder := f"12\nnot-{socket.gethostname()}\n".encode())
    with pytest.raises(ms.InputError, match="another command .* If none is running, delete"):
        ms.run(scenario(), tmp_path)
    assert (tmp_path / ".lock").read_bytes() == holder


@pytest.mark.slow
def test_the_report_and_figure_go_when_the_runs_change_and_are_never_cut(cli, monkeypatch, caplog):
    Path("s.toml").write_text(SCENARIO_FILE)
    assert cli("run", "s.toml", "--out", "o").code == cli("report", "o").code == 0
    page, whole = Path("o/report.html"), Path("o/report.html").read_bytes()
    ms.run("s.toml", "o")

    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(files, "sync", full)
        assert "report.html: No space left" in cli("report", "o").err
    assert (page.read_bytes(), list(Path("o").glob(".*.part"))) == (whole, [])
    ms.run("s.toml", "o", overrides={"replicates": 3})
    assert not page.exists()
    assert not Path("o/overview.png").exists()
    assert "report.html was removed" in caplog.text
    mine(Path("o"), "report.html")
    assert (cli("report", "o").code, page.read_text()) == (2, "mine")


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc", "full"])
def test_a_damaged_or_full_compilation_cache_is_named_and_changes_nothing(damaged, tmp_path):
    code = "import market_sim as ms; print(ms.InformationGain([[2]]).basket().gain(0))"

    def attempt(first=""):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-B", "-c", first + code]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    if damaged == "full":
        result = attempt("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99));")
    else:
        assert "damaged" not in attempt().stderr
        for file in tmp_path.rglob(damaged):
            file.write_bytes(file.read_bytes()[:40])
        result = attempt()
    assert result.stdout.startswith("0.8047")  # ½ log 5
    assert result.stderr.count(f"compiled code in {tmp_path}") == 1
    assert "delete that folder" in result.stderr


def test_printed_paths_suit_both_kinds_of_shell():
    assert [quoted(path) for path in ("a/b-1", "my out", "it's", "a&b")] == [
        *("a/b-1", '"my out"', '"it\'s"', '"a&b"')
    ]
    assert subprocess.check_output(f"printf %s {quoted('$HOME a')}", shell=True) == b"$HOME a"
