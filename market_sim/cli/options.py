"""Options that several commands share, and reading what was typed for them."""

import csv
import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Annotated, Any

import typer

from market_sim import tables
from market_sim.core.errors import InputError
from market_sim.core.limits import check_nesting
from market_sim.core.parsing import from_toml

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file, or a bundled scenario's name.")
]
_SET = "Set a scenario key or a mechanism's parameter; repeatable."
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=_SET)]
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

KIND = "recommended, a name from `market-sim list`, or file.py:Name, which runs that file."


def option(default: Any, help: str, *flags: str, **more: Any) -> Any:
    return typer.Option(default, *flags, help=help, **more)


def _bidding(
    cost: str = option("cost", "The column of bids."),
    id: str = option("id", "The column that names people."),
    features: Features = None,
    categorical: Categorical = None,
    noise_sd: float = option(1.0, "The noise in one answer."),
    prior_var: float = option(1.0, "The variance that you expect the features to explain."),
    seed: int = option(0, "For the lottery that breaks ties, and for coins.", min=0),
    standardize: bool = option(True, "Let no unit, origin or coding decide who wins."),
    value: str | None = option(None, "information, or prediction, which `recommended` uses."),
    quota: list[str] = option([], "COLUMN=VALUE:N buys at least N such people; repeatable."),
) -> Any:
    given = locals() | {"features": names(features) or None, "categorical": names(categorical)}
    from market_sim.field.bidders import Bidding

    return Bidding.parse(given)


def _format(
    separator: str | None = option(None, "The character between cells, if not , ; | or tab."),
    decimal: str | None = option(None, "The decimal mark: . or ,"),
    thousands: str | None = option(None, "The mark that groups thousands."),
    currency: str | None = option(None, "A sign to ignore in numbers."),
    encoding: str | None = option(None, "The text encoding, if not UTF-8."),
    skip_rows: int | None = option(None, "Lines above the header. Default: any title."),
    header: str | None = option(None, "Column names, comma-separated, for a file that has none."),
    missing: str | None = option(None, "Cells that mean no value, comma-separated."),
    sheet: str | None = option(None, "The worksheet to read."),
    skip_bad_rows: bool = option(False, "Leave out rows with a bad cell.", "--skip-bad-rows"),
) -> Any:
    given = {key: value for key, value in locals().items() if value is not None}
    lists = {key: names(given[key]) or [""] for key in ("header", "missing") if key in given}
    return tables.TableFormat.parse(given | lists)


_BUILDERS: dict[str, Callable[..., Any]] = {"bidding": _bidding, "format": _format}
_GROUPS = {name: inspect.signature(build).parameters for name, build in _BUILDERS.items()}
"""Options that several commands take. Each group reaches a command as one argument."""


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of each group that it has a keyword-only parameter for."""
    own = inspect.signature(command).parameters
    groups = {p.name: _GROUPS[p.name] for p in own.values() if p.kind is p.KEYWORD_ONLY}

    @wraps(command)
    def grouped(**arguments: Any) -> None:
        for name, options in groups.items():
            arguments[name] = _BUILDERS[name](**{key: arguments.pop(key) for key in options})
        command(**arguments)

    parameters = [parameter for parameter in own.values() if parameter.name not in groups]
    parameters += [parameter for options in groups.values() for parameter in options.values()]
    grouped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return grouped


def refuse_unused(context: typer.Context, parameters: Iterable[str], why: str) -> None:
    """Refuse any of these options that was typed, as it would have no effect."""
    wanted = {n for name in parameters for n in _GROUPS.get(name, [name])}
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
