"""The largest table that is read."""

from market_sim.core.limits import check_limit


def check_table_shape(rows: int, columns: int) -> None:
    check_limit("columns", columns, "keep only those that you need")
    check_limit("users", rows, "use fewer rows")
    check_limit("cells (users × features)", rows * columns, "use fewer rows or columns")
