from .format import TableFormat as TableFormat
from .reader import from_frame as from_frame, read_table as read_table
from .table import Table as Table
from .writer import write_csv as write_csv
