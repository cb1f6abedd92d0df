"""Every flag of every command has an effect, or is refused."""

import ast
import inspect
import shlex
from pathlib import Path

import pytest
import typer.main
from helpers import SCENARIO_FILE, bidders

from market_sim.cli import app

COMMANDS = typer.main.get_command(app).commands
SEARCH = "audit uniform-price --markets 1 --sizes 3"
GIVEN = "audit uniform-price --bids bids.csv --budget 9"
TABLE_FLAGS = (
    "--separator ; | --decimal , | --thousands , | --currency kr | --encoding cp1252 | "
    "--skip-rows 1 | --header a | --missing ? | --sheet a | --skip-bad-rows"
)
IDLE = {
    SEARCH: "--users 3 | --cost c | --id i | --features a | --noise-sd 2 | --prior-var 2 | "
    f"--no-standardize | --categorical a | --quota a=b:1 | --market cumulative | "
    f"--study s | --epsilon 1 | --family binomial | {TABLE_FLAGS}",
    GIVEN: "--markets 3 | --sizes 3 | --scenario s.toml | --sheet a",
    "audit uniform-price --scenario s.toml": "--budget 3 | --sizes 3 | --value prediction",
    "clear bids.csv --budget 9": "--sheet a",
    "plan s.toml --excess-error 0.1": TABLE_FLAGS,
    "recover means.csv --noise-sd 1": "--xi 1 | --members bids.csv | --sheet a",
    "recover bins.csv": "--target z",
    "replay fault.json": "--run p0-m0-r0 | --round 1",
    "replay . --run p0-m0-r0 --round 1": "--mechanism knapsack",
    "run s.toml --scheduler nowhere": "--jobs 2",
    "export .": "--overwrite | --metrics value | --baseline knapsack",
    "export . --format latex": "--table rounds | --table users",
    "new": "--overwrite",
}


@pytest.fixture
def typed(cli):
    bidders(12).drop(columns="site").to_csv("bids.csv", index=False)
    Path("s.toml").write_text(SCENARIO_FILE)
    Path("means.csv").write_text("count,x,y\n5,1,2\n5,2,5\n5,4,7\n")
    Path("bins.csv").write_text("group,count,x,bin_low,bin_high\na,5,1,0,2\nb,5,3,2,4\n")
    return lambda command: cli(*shlex.split(command))


@pytest.mark.parametrize("command", IDLE)
def test_a_flag_that_would_have_no_effect_is_refused_by_name(command, typed):
    for flag in IDLE[command].split(" | "):
        result = typed(f"{command} {flag}")
        assert result.code == 2 and flag.split()[0] in result.err, flag


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_reads_each_of_its_parameters(name):
    [function] = ast.parse(inspect.getsource(inspect.unwrap(COMMANDS[name].callback))).body
    read = {
        node.id
        for statement in function.body
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    assert {argument.arg for argument in (*function.args.args, *function.args.kwonlyargs)} <= read


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (
            "audit knapsack --markets 2 --sizes 4",
            "--budget 3 | --seed 1 | --value prediction | --coins 2 | --pairs | --rounds 2 | "
            "--false-features | --sybils 2 | --notion expectation --coins 4 | --set solver=exact",
        ),
        (
            "audit deferred-acceptance --markets 4 --sizes 4 --false-features",
            "--defence check_rate=1",
        ),
        (
            "audit knapsack --bids bids.csv --budget 9",
            "--users 2 | --features age | --noise-sd 9 | --prior-var 0.01 | --no-standardize | "
            "--value prediction | --categorical age",
        ),
        (
            "clear bids.csv --budget 9",
            "--features age | --noise-sd 9 | --prior-var 0.01 | --no-standardize | --no-cents | "
            "--value information | --set power=1 | --categorical age",
        ),
    ],
    ids=["search", "defences", "bids", "clear"],
)
def test_flags_change_what_is_printed(command, flags, typed):
    def printed(more):
        result = typed(f"{command} {more}")
        assert result.code < 2, result.err
        parameters = [line for line in result.err.splitlines() if line.startswith("parameters")]
        return parameters + [line for line in result.out.splitlines() if "Replay" not in line]

    plain = printed("")
    assert [flag for flag in flags.split(" | ") if printed(flag) == plain] == []
