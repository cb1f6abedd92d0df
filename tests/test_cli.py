import io
import os
import re
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SCENARIO_FILE

import market_sim as ms
from market_sim.mechanisms import MECHANISMS
from market_sim.recovery.histograms import Scale

BIDS = "id,cost,age,dose,note\n007,1.004,1,0,a\n=B,2,0,1,b\nC,2.5,1,1,c\nD,9,0.1,0,d\n"
CLEAR = ("clear", "bids.csv", "--budget", 7, "--mechanism")


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


def test_run_report_export_and_replay(cli, monkeypatch):
    Path("s.toml").write_text(SCENARIO_FILE)
    assert "8 runs" in cli("check", "s.toml", "--set", "sweep.experimenter.budget=[1, 2]").out
    ran = cli(
        "run", "s.toml", "--out", "my out", "--set", "mechanisms=[{kind='knapsack', label='=k'}]"
    )
    assert ran.code == 0
    assert re.search(r"=k .* [1-9]\d* of 12", ran.out)
    assert Path("my out/overview.png").stat().st_size > 10_000
    exported, rounds = table(cli("export", "my out").out), ms.load("my out").rounds
    assert set(exported.mechanism) == {"'=k"}
    assert exported.payments.to_numpy() == pytest.approx(rounds.payments.to_numpy())
    assert cli("export", "my out", "--table", "users", "--out", "s.toml").code == 2
    assert cli("report", "my out").code == 0
    page = Path("my out/report.html").read_text(encoding="utf-8").replace("&#34;", '"')
    monkeypatch.chdir("my out")
    replayed = cli(*shlex.split(re.search("<pre>market-sim (replay.*?)</pre>", page)[1]))
    assert replayed.code == 1
    assert f"gains {rounds.max_regret.max():.6g}" in replayed.out


def test_new_writes_a_valid_scenario_and_keeps_an_existing_file(cli):
    assert cli("new", "mine").code == 0
    assert "20 runs" in cli("check", "mine.toml").out


def test_list_shows_every_promise(cli):
    listing = cli("list").out
    assert all(kind.kind in listing for kind in MECHANISMS)
    assert re.search(r"deferred-acceptance +yes +yes +yes +none known", listing)
    assert re.search(r"best-response +everything", listing)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "quikstart"], "Did you mean 'quickstart'"),
        (
            ["run", "quickstart", "--set", "experimenter.budget=nan"],
            "quickstart: experimenter.budget",
        ),
        (["run", "quickstart", "--set", "rounds"], "KEY=VALUE"),
        (
            ["check", "quickstart", "--set", "sweep.value.kind=['additive', 'batch-information']"],
            "submodular",
        ),
        (["audit", "knapsack", "--budget", "0"], "nothing to audit"),
        (["audit", "knapsack", "--set", "mechanism=x"], "unknown key"),
        (["check", "quickstart", "--set", "budget=5"], "Did you mean 'experimenter.budget'"),
        (["check", "quickstart", "--set", "rounds=[1, 2]"], r"under \[sweep\]"),
        (["audit", "mine.py"], "mine.py:Name"),
        (["check", "medicare"], "no such file"),
        (["check", "broken.toml"], "broken.toml: not valid TOML.*line 1"),
        (["report", "."], "no manifest.json"),
        (["replay", "broken.toml"], "broken.toml"),
        (["run", "quickstart", "--out", "broken.toml"], "broken.toml"),
    ],
)
def test_bad_input_exits_2(arguments, message, cli):
    Path("broken.toml").write_text("rounds = 1,5\n")
    result = cli(*arguments)
    assert (result.code, result.out) == (2, "")
    assert re.search(message, result.err)


def test_a_failed_run_exits_1(cli):
    Path("mine.py").write_text("def broken(auction):\n    raise ValueError('no')\n")
    Path("s.toml").write_text(SCENARIO_FILE.replace('"knapsack"', '"mine.py:broken"'))
    result = cli("run", "s.toml")
    assert result.code == 1
    assert "round 1: the mechanism 'broken' raised ValueError: no (mine.py, line 2)" in result.err
    assert "proportional-share" in result.out


def test_clear(cli):
    Path("bids.csv").write_text(BIDS)
    result = cli(*CLEAR, "deferred-acceptance", "--no-standardize", "--no-cents")
    value = ms.InformationGain([[1, 0], [0, 1], [1, 1], [0.1, 0]])
    expected = ms.clear("deferred-acceptance", value, [1.004, 2, 2.5, 9], 7)
    assert "features: age, dose (not used: note)" in result.err
    assert table(result.out).payment.to_numpy() == pytest.approx(
        expected.payments[expected.winners]
    )
    assert cli(*CLEAR, "knapsack", "--cents").out.split() == [
        *("id,bid,payment", "007,1.004,1.01", "'=B,2.0,2.00", "C,2.5,2.50")
    ]


def test_explain(cli):
    Path("bids.csv").write_text(BIDS)
    won = cli(*CLEAR, "uniform-price", "--explain", "007", "--no-cents").out
    assert "won, and is paid 2.5." in won
    assert "highest bid that wins is 2.5." in won
    lost = cli(*CLEAR, "uniform-price", "--explain", "C", "--cents").out
    assert "highest bid that wins is 2.33." in lost
    assert "asked 0.17 more" in lost
    assert "above the whole budget" in cli(*CLEAR, "uniform-price", "--explain", "D").out
    assert cli(*CLEAR, "uniform-price", "--explain", "70").code == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("E,-1,0,0,e", "negative"),
        ("E,,0,0,e", "no value"),
        ("C,1,0,0,e", "already on row 4"),
        ("E,1,n/k,0,e", "not a number"),
    ],
)
def test_bad_bids_name_the_row(row, message, cli):
    Path("bids.csv").write_text(BIDS + row)
    result = cli(*CLEAR, "knapsack")
    assert result.code == 2
    assert re.search(f"bids.csv: row 6.*{message}", result.err)


def test_audit_exit_status_and_replay(cli):
    clean = cli("audit", "posted-price", "--markets", 3)
    assert (clean.code, clean.out.count("none found (evidence)")) == (0, 5)
    Path("bids.csv").write_text(BIDS)
    found = cli("audit", "knapsack", "--bids", "bids.csv", "--budget", 7)
    assert found.code == 1
    command = shlex.split(re.search("market-sim (replay .*)", found.out)[1])
    assert cli(*command).code == 1
    assert cli(*command, "--mechanism", "uniform-price").code == 0


def test_recover_means_and_histograms(cli, rng):
    people = rng.standard_normal((15, 1, 20)) + rng.standard_normal((15, 30, 20))
    answers = 2 * people[:, :, 3] - people[:, :, 7]
    means = pd.DataFrame(people.mean(axis=1)).add_prefix("f").assign(group=range(15))
    means.assign(y=answers.mean(axis=1) + 5, n=30).to_csv("means.csv", index=False)
    result = cli("recover", "means.csv", "--sparsity", 2)
    found = table(result.out).set_index("feature").coefficient
    assert found[found != 0].to_dict() == pytest.approx({"f3": 2, "f7": -1, "(intercept)": 5})
    assert "not guaranteed" in result.err
    lows = pd.DataFrame(
        {
            "group": np.repeat(range(15), 30),
            "bin_low": Scale().midpoints(answers, 0.25).ravel() - 0.125,
        }
    )
    bins = lows.value_counts().reset_index().eval("bin_high = bin_low + 0.25")
    bins.merge(means).to_csv("bins.csv", index=False)
    found = table(cli("recover", "bins.csv").out).set_index("feature").coefficient
    assert found[abs(found) > 0.05].to_dict() == pytest.approx({"f3": 2, "f7": -1}, abs=0.05)


@pytest.mark.parametrize("name", ["figure-1", "isometry", "phase-diagram", "diabetes"])
def test_experiments(name, cli):
    assert len(table(cli("experiment", name, "--trials", 1).out)) > 10
    assert Path(f"results/{name}.png").stat().st_size > 10_000


def test_help_loads_no_solver_and_no_mesa():
    command = [sys.executable, "-X", "importtime", "-m", "market_sim", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Commands" in result.stdout
    assert not re.search(r"\| +(mesa|cvxpy|numba|scipy|sklearn|numpy)\b", result.stderr)


def test_it_works_where_compiled_code_cannot_be_cached(tmp_path):
    """The only cache folder allowed lies under a file, which stops even root from making it."""
    (tmp_path / "file").touch()
    nowhere = {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    code = (
        "from numba.core.caching import CacheImpl; del CacheImpl._locator_classes[1:];"
        "import market_sim as ms; from market_sim.value.gaussian_kernels import walk;"
        "print(ms.clear('knapsack', ms.InformationGain([[1]]), [1], 2).winners);"
        "print(walk.stats.cache_path)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | nowhere, text=True
    )
    assert output.split() == ["[0]", "None"]


@pytest.mark.slow
def test_run_warns_of_overspending(cli):
    Path("mine.py").write_text("def lavish(auction):\n    return auction.award([0], 99)\n")
    Path("s.toml").write_text(SCENARIO_FILE.replace('"knapsack"', '"mine.py:lavish"'))
    assert "warning: lavish exceeded the budget in 6 rounds" in cli("run", "s.toml").err


@pytest.mark.slow
def test_limits_refuse_before_allocating():
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)

    command = [sys.executable, "-m", "market_sim", "check", "quickstart"]
    command += ["--set", "population.users=5000000", "--set", "population.features=5000"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap_memory)
    assert result.returncode == 2
    assert "above the limit" in result.stderr


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [
        ("list", "pandas numba scipy.special sklearn mesa"),
        (
            "clear b.csv --budget 4 --mechanism uniform-price",
            "numba scipy.special scipy.linalg sklearn mesa",
        ),
        ("check quickstart", "pandas numba sklearn mesa"),
        ("recover b.csv --intercept", "scipy.stats sklearn mesa"),
    ],
)
def test_short_commands_load_only_the_libraries_that_they_need(command, unneeded, tmp_path):
    (tmp_path / "b.csv").write_text("id,cost,y\na,1,2\nb,2,-1\nc,3,0\nd,4,1\n")
    words = [sys.executable, "-X", "importtime", "-m", "market_sim", *command.split()]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = [line.rpartition("|")[2].strip() + "." for line in done.stderr.splitlines()]
    assert "numpy." in loaded
    assert not [name for name in unneeded.split() if any(m.startswith(f"{name}.") for m in loaded)]


def test_the_first_call_says_that_it_is_compiling(tmp_path):
    code = "from market_sim.value.gaussian_kernels import update; import numpy as np\n"
    code += "update(np.eye(1), np.ones(1), 1.0)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        ).stderr
        for _ in range(2)
    )
    assert first.count("Compiling") == 1 and not second
