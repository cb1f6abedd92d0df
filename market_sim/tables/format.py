"""How a file was saved, where that cannot be known from the file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from market_sim.core.settings import Settings


class TableFormat(Settings):
    """The same names serve as scenario keys and, with dashes, as command options."""

    separator: str | None = Field(
        None, min_length=1, max_length=1, description="Default: comma, semicolon, tab or bar."
    )
    decimal: Literal[".", ","] = Field(".", description="The decimal mark.")
    thousands: Literal[",", ".", " ", "'"] | None = Field(None, description="The grouping mark.")
    currency: str | None = Field(None, description="A sign to ignore in numbers, such as `$`.")
    encoding: str = Field("utf-8", description="The text encoding, such as `cp1252`.")
    skip_rows: int = Field(0, ge=0, description="Lines above the header.")
    header: list[str] | None = Field(None, description="Column names, for a file that has none.")
    missing: list[str] = Field([], description="Cells that mean no value, such as `?` or `NA`.")
    sheet: str | None = Field(None, description="The worksheet, if a workbook has several.")

    @model_validator(mode="after")
    def _check_marks(self) -> Self:
        if self.thousands == self.decimal:
            raise ValueError("thousands and decimal are the same mark; change one")
        return self


def setting(name: str, value: object) -> str:
    """A setting as both a scenario and a command spell it."""
    text = value if isinstance(value, int) else f'"{value}"'
    key = f"[{text}]" if name in ("missing", "header") else text
    option = f"'{value}'" if value == "$" else text
    if name == "header":
        key = '["' + '", "'.join(str(value).split(",")) + '"]'
    return f"{name} = {key} (or --{name.replace('_', '-')} {option})"
