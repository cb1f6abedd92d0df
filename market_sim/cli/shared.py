"""Options and printing that several commands share."""

import csv
import inspect
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from market_sim.core.errors import InputError
from market_sim.core.limits import check_nesting
from market_sim.core.parsing import from_toml

if TYPE_CHECKING:
    import pandas as pd

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file, or a bundled scenario's name.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Set a scenario key or a mechanism's parameter; repeatable.",
    ),
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace a file that is not ours, or that you have edited."),
]
Features = Annotated[
    str | None, typer.Option(help="Feature columns, comma-separated. Default: the plain ones.")
]
Categorical = Annotated[
    str | None, typer.Option(help="Feature columns whose values are labels, comma-separated.")
]

_TABLE_OPTIONS = {
    "separator": "The character between cells, if not , ; | or tab.",
    "decimal": "The decimal mark: . or ,",
    "thousands": "The mark that groups thousands.",
    "currency": "A sign to ignore in numbers.",
    "encoding": "The text encoding, if not UTF-8.",
    "skip_rows": "Lines above the header. Default: those that look like a title.",
    "header": "Column names, comma-separated, for a file that has none.",
    "missing": "Cells that mean no value, comma-separated.",
    "sheet": "The worksheet to read.",
    "skip_bad_rows": "Leave out, and count, the rows with a cell that cannot be used.",
}


def _option(name: str) -> Any:
    if name == "skip_bad_rows":
        return Annotated[bool | None, typer.Option("--skip-bad-rows", help=_TABLE_OPTIONS[name])]
    return Annotated[str | None, typer.Option(help=_TABLE_OPTIONS[name])]


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's options, which reach it as one `format` argument."""

    @wraps(command)
    def with_format(**arguments: Any) -> None:
        from market_sim.tables import TableFormat

        given = {key: value for key in _TABLE_OPTIONS if (value := arguments.pop(key)) is not None}
        given |= {key: names(given[key]) or [""] for key in ("header", "missing") if key in given}
        command(**arguments, format=TableFormat.parse(given))

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "format"]
    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_option(name)
        )
        for name in _TABLE_OPTIONS
    ]
    vars(with_format)["__signature__"] = inspect.Signature([*own, *added])
    with_format.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
    return with_format


def refuse_unused(context: typer.Context, parameters: Iterable[str], why: str) -> None:
    """Refuse any of these options that was typed, as it would have no effect."""
    wanted = {n for name in parameters for n in (_TABLE_OPTIONS if name == "format" else [name])}
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name in wanted and source and source.name == "COMMANDLINE":
            flag = "/".join([*option.opts, *option.secondary_opts])
            raise InputError(f"{flag} has no effect {why}; leave it out")


def names(comma_separated: str | None) -> list[str]:
    """A name that has a comma of its own stands in double quotes."""
    rows = csv.reader((comma_separated or "").splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row]


def assignments(given: list[str] | None) -> dict[str, Any]:
    """KEY=VALUE pairs. A value that is not TOML is taken as text."""
    parsed = {}
    for assignment in given or []:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise InputError(f"--set {assignment}: write KEY=VALUE")
        try:
            check_nesting({key: None})
            parsed[key] = from_toml(f"value = {text}")["value"]
        except InputError as error:
            raise InputError(f"--set {key:.60}: {error}") from None
        except ValueError:
            parsed[key] = text
    return parsed


def say(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(frame: "pd.DataFrame", text_columns: int = 1, file: TextIO | None = None) -> None:
    print_rows([frame.columns, *frame.itertuples(index=False)], text_columns, file)


def print_rows(table: list[Any], text_columns: int, file: TextIO | None = None) -> None:
    """Aligned plain text that no terminal width truncates. Numbers go to the right."""
    rows = [list(map(str, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(width) if place < text_columns else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        print("  ".join(cells).rstrip(), file=file)
