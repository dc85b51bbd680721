"""Publishes to SQLite, with one prepared INSERT in one transaction."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

lazy import polars as pl

from forebay.definition.types import decimal_size
from forebay.sources.databases.warehouse import Warehouse

_FLOAT_DIGITS = 15


class VendorWarehouse(Warehouse):
    types: ClassVar[dict[str, str]] = {
        "string": "TEXT",
        **dict.fromkeys(["int8", "int16", "int32", "integer"], "INTEGER"),
        "float32": "REAL",
        "float": "REAL",
        "decimal": "DECIMAL({},{})",
        "boolean": "BOOLEAN",
        "date": "DATE",
        "timestamp": "TIMESTAMP",
        "binary": "BLOB",
    }
    longest_name = 1 << 20
    widen_column = None
    never_added = frozenset(["oid", "rowid", "_rowid_"])

    def exists(self) -> bool:
        sql = "SELECT 1 FROM sqlite_master WHERE name = :name COLLATE NOCASE"
        return bool(self.session.run(sql, name=self.parts[-1]))

    @contextmanager
    def lock(self) -> Iterator[None]:
        self.session.run("BEGIN IMMEDIATE")
        yield

    def sql_type(self, type_name: str) -> str:
        # SQLite keeps a DECIMAL as a float, which would round the longer ones.
        size = decimal_size(type_name)
        return "TEXT" if size and size[0] > _FLOAT_DIGITS else super().sql_type(type_name)

    def index(self, columns: Sequence[str]) -> None:
        # An index may not name its table's schema, and a file has only one.
        Warehouse.index(type(self)(self.session, self.parts[-1:]), columns)

    def insert(self, frames: Iterable[pl.DataFrame], columns: Sequence[str]) -> None:
        places = ", ".join("?" * len(columns))
        sql = f"INSERT INTO {self.table} ({self.listed(columns)}) VALUES ({places})"
        for frame in frames:
            self.session.connection.executemany(sql, zip(*map(_cells, frame), strict=True))


def _cells(series: pl.Series) -> list[Any]:
    if series.dtype == pl.Datetime:
        return series.dt.to_string("%Y-%m-%d %H:%M:%S%.6f").to_list()
    if series.dtype in (pl.Date, pl.Decimal):
        return series.cast(pl.String).to_list()
    values = series.to_list()
    if series.dtype.is_float():
        for place in series.is_nan().arg_true():
            values[place] = "NaN"  # as a float, SQLite would make it null
    return values
