"""Reading and writing people's files."""

from typing import TYPE_CHECKING

from market_sim.core.lazy import on_first_use

if TYPE_CHECKING:
    from market_sim.tables.format import TableFormat
    from market_sim.tables.reader import from_frame, read_table
    from market_sim.tables.table import Table
    from market_sim.tables.writer import write_csv

__all__ = ["Table", "TableFormat", "from_frame", "read_table", "write_csv"]

__getattr__ = on_first_use(
    __name__,
    {
        "Table": "table",
        "TableFormat": "format",
        "from_frame": "reader",
        "read_table": "reader",
        "write_csv": "writer",
    },
)


def __dir__() -> list[str]:
    return __all__
