"""Writes rows as a Tableau Hyper extract."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from forebay.errors import SystemFault, UsageError, needs_extra
from forebay.kernel.spelling import spell

_SCHEMA = "Extract"  # where Tableau keeps the tables of its own extracts
_NARROW_DIGITS = 18
_TYPES: dict[Any, str] = {
    pl.String: "text",
    pl.Boolean: "bool",
    pl.Int64: "bigint",
    pl.Float64: "double precision",
    pl.Date: "date",
    pl.Datetime: "timestamp",
    pl.Binary: "bytea",
}


def write_hyper(batches: Iterable[pl.DataFrame], path: Path, table: str) -> None:
    """The file appears whole or not at all. The first batch, even if empty, gives the columns."""
    with needs_extra("tableau"):
        import tableauhyperapi as hyper

    frames = (pl.DataFrame([_held(series) for series in batch]) for batch in batches)
    first = next(frames, None)
    if first is None or not first.width:
        raise UsageError(f"There are no columns to write to {path}.")
    # Older Tableau versions cannot open format 3, so only wide decimals ask for it.
    wide = any(
        isinstance(one, pl.Decimal) and one.precision > _NARROW_DIGITS for one in first.dtypes
    )
    settings = {"log_config": "", "default_database_version": "3" if wide else "2"}
    name = hyper.TableName(_SCHEMA, table)
    columns = [f"{hyper.escape_name(one)} {_sql_type(kind)}" for one, kind in first.schema.items()]
    with TemporaryDirectory(prefix=".forebay-", dir=path.absolute().parent) as folder:
        draft, rows = Path(folder, "draft.hyper"), Path(folder, "rows.parquet")
        try:
            with (
                hyper.HyperProcess(
                    hyper.Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters=settings
                ) as process,
                hyper.Connection(process.endpoint, draft, hyper.CreateMode.CREATE) as connection,
            ):
                connection.catalog.create_schema(_SCHEMA)
                connection.execute_command(f"CREATE TABLE {name} ({', '.join(columns)})")
                for frame in chain([first], frames):
                    frame.write_parquet(rows, compression="snappy")
                    source = hyper.escape_string_literal(str(rows))
                    connection.execute_command(
                        f"COPY {name} FROM {source} WITH (FORMAT => 'parquet')"
                    )
        except hyper.HyperException as error:
            raise SystemFault(f"Hyper could not write {path}: {error.main_message}") from error
        os.replace(draft, path)


def _held(series: pl.Series) -> pl.Series:
    """The column in a type that Tableau reads. Times are UTC."""
    if series.dtype.is_nested():
        return spell(series)
    if series.dtype.is_integer():
        return series.cast(pl.Int64)
    if series.dtype.is_float():
        return series.cast(pl.Float64)
    if series.dtype == pl.Datetime:
        return series.cast(pl.Datetime("us"))
    return series if series.dtype in (pl.Decimal, *_TYPES) else series.cast(pl.String)


def _sql_type(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Decimal):
        return f"numeric({dtype.precision},{dtype.scale})"
    return _TYPES[dtype.base_type()]
