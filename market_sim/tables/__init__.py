"""Reading and writing people's files."""

from market_sim.tables.format import TableFormat
from market_sim.tables.reader import from_frame, read_table
from market_sim.tables.table import Table
from market_sim.tables.writer import write_csv

__all__ = ["Table", "TableFormat", "from_frame", "read_table", "write_csv"]
