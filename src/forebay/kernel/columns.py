"""How frames name and type the table's columns."""

from datetime import UTC, datetime

import polars as pl

from forebay.definition.contract import name_key
from forebay.definition.types import stored_type
from forebay.kernel.dtypes import polars_type
from forebay.kernel.nested import recast

INSTANT = pl.Datetime("us", "UTC")
END_OF_TIME = datetime(9999, 12, 31, tzinfo=UTC)


def cell(name: str) -> str:
    """The frame's name for a table column.

    The prefix keeps users' names apart from the kernel's own, and keeps Polars from reading
    `^x$` or `*` as a pattern.
    """
    return f":{name_key(name)}"


def widen(values: pl.Series, type_name: str) -> pl.Series:
    """Values in a table's type, which is known to hold them all."""
    dtype = polars_type(stored_type(type_name))
    return values if values.dtype == dtype else recast(values, dtype)


def compacted(frame: pl.DataFrame) -> pl.DataFrame:
    """A few rows' text cells would otherwise keep the buffers of a whole split alive."""
    return pl.read_ipc_stream(frame.write_ipc_stream(None).getvalue())
