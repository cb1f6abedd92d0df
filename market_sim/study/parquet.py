"""Joining parts of one results table."""

import pyarrow as pa

from market_sim.core.errors import PluginError


def joined(parts: list[pa.Table], widen: bool = True) -> pa.Table:
    """One table, in which a column that a part lacks, or never fills, is null there.

    A column that holds numbers in one part and text in another becomes text. Without `widen` the
    first part's types are final, as they are once a file has been started.
    """
    if len({part.schema for part in parts}) == 1:
        return pa.concat_tables(parts)
    fields = [field for part in (parts if widen else parts[:1]) for field in part.schema]
    text = {field.name for field in fields if field.type == pa.string()}
    retyped = [_with_text(part, text) for part in parts]
    try:
        return pa.concat_tables(retyped, promote_options="default")
    except pa.ArrowException as error:
        raise PluginError(f"a logged attribute changed from numbers to text ({error})") from None


def _with_text(part: pa.Table, text: set[str]) -> pa.Table:
    fields = [
        field.with_type(pa.string()) if field.name in text else field for field in part.schema
    ]
    return part.cast(pa.schema(fields))
