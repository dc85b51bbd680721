"""Publishes to PostgreSQL with COPY."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar

lazy import polars as pl

from forebay.errors import UsageError
from forebay.sources.databases.session import Session
from forebay.sources.databases.warehouse import Warehouse

_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


class VendorWarehouse(Warehouse):
    types: ClassVar[dict[str, str]] = {
        "string": "text",
        "int8": "smallint",
        "int16": "smallint",
        "int32": "integer",
        "integer": "bigint",
        "float32": "real",
        "float": "double precision",
        "decimal": "numeric({},{})",
        "boolean": "boolean",
        "date": "date",
        "timestamp": "timestamptz",
        "binary": "bytea",
    }
    longest_name = 63
    widen_column = "ALTER COLUMN {name} TYPE {type}"

    def __init__(self, session: Session, parts: tuple[str, ...]) -> None:
        """A bare name gets its schema, or a later table on the search path could hide its own."""
        if len(parts) == 1:
            ((schema,),) = session.run(
                "SELECT coalesce((SELECT nspname FROM pg_catalog.pg_class c JOIN"
                " pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE relname = :name::name"
                " AND pg_table_is_visible(c.oid)), current_schema())",
                name=parts[0],
            )
            parts = (schema, *parts) if schema else parts
        super().__init__(session, parts)

    def exists(self) -> bool:
        # Not to_regclass, whose cache may not yet know of a table that a racing run has made.
        return bool(
            self.session.run(
                "SELECT 1 FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n"
                " ON n.oid = relnamespace WHERE relname = :name::name AND nspname = :schema",
                name=self.parts[-1],
                schema=self.parts[-2:][0],
            )
        )

    @contextmanager
    def lock(self) -> Iterator[None]:
        self.session.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        self.session.run(
            "SELECT pg_advisory_xact_lock(hashtext(:name))", name=self.own_name("lock")
        )
        yield

    def is_allowed(self, name: str) -> bool:
        return super().is_allowed(name) and name not in _SYSTEM_COLUMNS

    def create(self, columns: Mapping[str, str]) -> None:
        super().create(columns)
        # Under logical replication, rows cannot be deleted from a table that has no identity.
        self.define(f"ALTER TABLE {self.table} REPLICA IDENTITY FULL")

    def index(self, columns: Sequence[str]) -> None:
        super().index(columns)
        self.session.run(f"ANALYZE {self.table} ({self.listed(columns)})")

    def insert(self, frames: Iterable[pl.DataFrame], columns: Sequence[str]) -> None:
        sql = f"COPY {self.table} ({self.listed(columns)}) FROM STDIN (FORMAT csv)"
        with self.session.connection.cursor().copy(sql) as copy:
            for frame in frames:
                text = io.BytesIO()
                pl.DataFrame(list(map(_copied, frame, columns, strict=True))).write_csv(
                    text, include_header=False, datetime_format="%Y-%m-%d %H:%M:%S%.6f+00"
                )
                copy.write(text.getvalue())


def _copied(series: pl.Series, name: str) -> pl.Series:
    if series.dtype == pl.Binary:
        return ("\\x" + series.bin.encode("hex")).rename(series.name)
    if series.dtype == pl.String and series.str.contains("\0", literal=True).any():
        raise UsageError(
            f"The column '{name}' has text with a NUL character, which PostgreSQL cannot "
            "hold. Correct or retract that delivery, or declare the column as binary."
        )
    return series
