"""Publishes to Oracle with array inserts from Arrow. A direct path load would commit by itself."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import ClassVar, Self

lazy import polars as pl

from forebay.sources.databases.session import Session
from forebay.sources.databases.warehouse import SwappingWarehouse


class VendorWarehouse(SwappingWarehouse):
    types: ClassVar[dict[str, str]] = {
        "string": "VARCHAR2(4000 CHAR)",
        "label": "VARCHAR2(255 CHAR)",
        "document": "CLOB",
        "int8": "NUMBER(3)",
        "int16": "NUMBER(5)",
        "int32": "NUMBER(10)",
        "integer": "NUMBER(19)",
        "float32": "BINARY_FLOAT",
        "float": "BINARY_DOUBLE",
        "decimal": "NUMBER({},{})",
        "boolean": "NUMBER(1)",
        "date": "DATE",
        "timestamp": "TIMESTAMP(6)",
        "binary": "RAW(2000)",
    }
    longest_name = 128
    add_column = "ADD ({name} {type})"
    # Oracle changes a filled column's type only in some cases.
    widen_column = None
    first_row = "SELECT 1 FROM {table} WHERE ROWNUM = 1"

    def __init__(self, session: Session, parts: tuple[str, ...]) -> None:
        # As in SQLAlchemy, a plain lower-case name means the name that needs no quotes.
        plain = [one.isidentifier() and one.islower() and one[0] != "_" for one in parts]
        folded = [one.upper() if fold else one for one, fold in zip(parts, plain, strict=True)]
        super().__init__(session, tuple(folded))

    def exists(self) -> bool:
        return bool(
            self.session.run(
                "SELECT 1 FROM all_objects WHERE object_name = :name"
                " AND owner = coalesce(:schema, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'))",
                name=self.parts[-1],
                schema=self.parts[0] if len(self.parts) > 1 else None,
            )
        )

    @contextmanager
    def lock(self) -> Iterator[None]:
        # DDL ends a transaction and its locks, and DBMS_LOCK needs a grant: use a second session.
        gate = self.beside(self.own_name("lock"))
        if not gate.exists():
            with suppress(*self.session.errors):  # a racing run made it; else the LOCK will say why
                gate.create({"held": "int8"})
        with closing(self.session.connect()) as holder:
            holder.cursor().execute(f"LOCK TABLE {gate.table} IN EXCLUSIVE MODE")
            yield

    def is_allowed(self, name: str) -> bool:
        return super().is_allowed(name) and '"' not in name and name != "ROWID"

    def rename(self, moves: Sequence[tuple[Self, Self]]) -> None:
        for old, new in moves:
            self.define(f"ALTER TABLE {old.table} RENAME TO {self.session.quote(new.parts[-1])}")

    def insert(self, frames: Iterable[pl.DataFrame], columns: Sequence[str]) -> None:
        places = ", ".join(f":{n + 1}" for n in range(len(columns)))
        sql = f"INSERT INTO {self.table} ({self.listed(columns)}) VALUES ({places})"
        for frame in frames:
            plain = frame.cast({pl.Boolean: pl.Int8, pl.Datetime("us", "UTC"): pl.Datetime("us")})
            if plain.height:
                self.session.connection.cursor().executemany(sql, plain.to_arrow())
