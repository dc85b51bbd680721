"""Publishes to SQL Server and Synapse with bulk copy.

Bulk copy opens a connection of its own, outside the transaction. So rows go to a table aside, and
join the published one in a single INSERT.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import ClassVar, Self

lazy import polars as pl

from forebay.definition.secrets import scrub
from forebay.errors import SystemFault
from forebay.sources.databases.warehouse import SwappingWarehouse
lazy from forebay.sources.databases.finite import require_finite

_DEDICATED_POOL = 6


class VendorWarehouse(SwappingWarehouse):
    types: ClassVar[dict[str, str]] = {
        "string": "nvarchar(max)",
        "label": "nvarchar(255)",
        "int8": "smallint",
        "int16": "smallint",
        "int32": "int",
        "integer": "bigint",
        "float32": "real",
        "float": "float",
        "decimal": "decimal({},{})",
        "boolean": "bit",
        "date": "date",
        "timestamp": "datetime2(6)",
        "binary": "varbinary(max)",
    }
    longest_name = 128
    add_column = "ADD {name} {type} NULL"
    widen_column = "ALTER COLUMN {name} {type} NULL"
    counting = "SELECT count_big(*)"
    first_row = "SELECT TOP 1 1 FROM {table}"

    @cached_property
    def is_synapse(self) -> bool:
        edition = self.session.run("SELECT CAST(SERVERPROPERTY('EngineEdition') AS int)")
        return edition == [(_DEDICATED_POOL,)]

    def table_options(self) -> str:
        # Its usual columnstore cannot hold nvarchar(max).
        return "WITH (HEAP)" if self.is_synapse else ""

    def exists(self) -> bool:
        return self.session.run("SELECT OBJECT_ID(:name)", name=self.table) != [(None,)]

    def define(self, sql: str) -> None:
        # Synapse allows no DDL in a transaction.
        self.session.connection.commit()
        self.session.connection.autocommit = True
        self.session.run(sql)
        self.session.connection.autocommit = False

    @contextmanager
    def lock(self) -> Iterator[None]:
        # Synapse has no sp_getapplock: another session holds a lock on a table instead.
        gate = self.beside(self.own_name("lock"))
        if not gate.exists():
            with suppress(*self.session.errors):  # a racing run made it; else the DELETE says why
                gate.create({"held": "int8"})
            self.session.connection.autocommit = False
        hint = "" if self.is_synapse else "WITH (TABLOCKX, HOLDLOCK)"
        with closing(self.session.connect()) as holder:
            holder.cursor().execute(f"DELETE FROM {gate.table} {hint}")
            yield

    def rename(self, moves: Sequence[tuple[Self, Self]]) -> None:
        for old, new in moves:
            if self.is_synapse:
                self.define(f"RENAME OBJECT {old.table} TO {self.session.quote(new.parts[-1])}")
            else:
                self.session.run("EXEC sp_rename :old, :new", old=old.table, new=new.parts[-1])

    @contextmanager
    def receiving(self, columns: Mapping[str, str]) -> Iterator[None]:
        aside = self.beside(self.own_name("bulk"))
        aside.drop()
        aside.create(columns)
        yield
        aside.drop()

    def fill(
        self, columns: Mapping[str, str], frames: Iterable[pl.DataFrame], index: Sequence[str]
    ) -> None:
        self.drop()
        self.create(columns)
        self._copy(frames, columns)
        self.index(index)

    def insert(self, frames: Iterable[pl.DataFrame], columns: Sequence[str]) -> None:
        aside, listed = self.beside(self.own_name("bulk")), self.listed(columns)
        # From another connection, since a lock of this transaction's would stop the bulk copy.
        with closing(self.session.connect()) as other:
            other.autocommit = True
            other.cursor().execute(f"TRUNCATE TABLE {aside.table}")
        aside._copy(frames, columns)
        self.session.run(f"INSERT INTO {self.table} ({listed}) SELECT {listed} FROM {aside.table}")

    def _copy(self, frames: Iterable[pl.DataFrame], columns: Iterable[str]) -> None:
        for frame in frames:
            require_finite(frame, columns, "SQL Server")
            plain = frame.cast({pl.Int8: pl.Int16, pl.Datetime("us", "UTC"): pl.Datetime("us")})
            try:
                self.session.connection.cursor().bulkcopy_arrow(
                    self.table, plain.to_arrow(), timeout=0, keep_nulls=True, table_lock=True
                )
            except (RuntimeError, ValueError) as error:
                raise SystemFault(
                    f"The bulk copy to {self.session.place} failed: {scrub(str(error))}"
                ) from None
