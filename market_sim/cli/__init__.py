"""The command line. Commands import the library when they run, so `--help` is instant."""

import atexit
import gc
import io
import logging
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperCommand

from market_sim import __version__
from market_sim.cli import auctions, catalogue, clearing, games, planning, recovery, studies
from market_sim.cli.options import option, with_groups
from market_sim.cli.printing import say
from market_sim.core.errors import InputError, PluginError, log

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _Command(TyperCommand):
    """Refuses an option that is given twice, of which the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for parameter in given:
            if given.count(parameter) > 1 and not parameter.multiple:
                raise InputError(
                    f"{parameter.opts[0]} is given twice, and takes one value; keep one"
                )
        return super().parse_args(ctx, args)


for command in (
    studies.run,
    studies.check,
    catalogue.new,
    catalogue.list_,
    studies.report,
    studies.export,
    studies.dashboard,
    planning.plan,
    clearing.clear,
    clearing.collect,
    games.exploitability,
    games.equilibrium,
    games.deterrence,
    auctions.audit,
    auctions.replay,
    recovery.recover,
    recovery.experiment,
):
    app.command(command.__name__.rstrip("_"), cls=_Command)(with_groups(command))


@app.callback(invoke_without_command=True)
def _root(version: bool = option(False, "Print it.", "--version")) -> None:
    """Simulate markets for data. Start with: market-sim run quickstart"""
    if version:
        print(__version__)
        raise typer.Exit


class _ToStandardError(logging.Handler):
    """Says each thing once, although a command may read a file twice."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            say(message)


def main(arguments: list[str] | None = None) -> None:
    """Exit 0 on success, 1 for a violation or a failed run, and 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, as in every file we write
    # Looking for garbage while the libraries load, and again at exit, slows a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    log.setLevel(logging.INFO)
    log.addHandler(handler := _ToStandardError())
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            app(arguments, prog_name="market-sim")
    except (InputError, PluginError) as error:
        say(f"error: {error}")
        sys.exit(2)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        say(f"error: {place}{error.strerror or error}. Put that right and repeat the command.")
        wrong_path = FileNotFoundError | FileExistsError | NotADirectoryError | IsADirectoryError
        sys.exit(2 if isinstance(error, wrong_path | PermissionError) else 1)
    except MemoryError:
        say("error: out of memory; use fewer users, features or jobs")
        sys.exit(1)
    finally:
        log.removeHandler(handler)
