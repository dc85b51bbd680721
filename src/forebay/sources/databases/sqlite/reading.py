"""SQLite's rows. Any cell may hold any type, so a declared type is only the first to be tried."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any

import polars as pl

from forebay.sources.databases import cells
from forebay.sources.databases.cells import Misfit, Types
from forebay.sources.databases.session import Query, Session
from forebay.sources.databases.statements import distinct_names, with_placeholders

_DECLARED = {
    "INT": "integer",
    "CHAR|CLOB|TEXT|JSON|UUID": "string",
    "^(NUMERIC|DECIMAL|NUMBER)$": "numeral",
    "REAL|FLOA|DOUB": "float",
    "BOOL": "boolean",
    "DATETIME|TIMESTAMP": "timestamp",
    "^DATE$": "date",
    "BLOB": "binary",
}
_DECIMAL = re.compile(r"(?:NUMERIC|DECIMAL|NUMBER)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
_BLOBS_OF_TABLE = """SELECT c.name FROM sqlite_master t, pragma_table_xinfo(t.name) c
    WHERE t.type = 'table' AND t.name = :table AND c.type LIKE '%BLOB%'"""
# What to try first when a value does not fit a declared type. Text and binary come after.
_LOOSER = {"null": ("integer", "float"), "timestamp": ("instant",)}


def describe(session: Session, query: Query) -> Types:
    # Only a view tells a query's declared types. A temporary one leaves the file as it is.
    sql = with_placeholders(query.sql, session.vendor, lambda _: "NULL")
    session.run(f"CREATE TEMP VIEW _forebay_query AS {sql}")
    columns = session.run("PRAGMA temp.table_info(_forebay_query)")
    # A view also says BLOB for a column with no type, and for one that a UNION fills with two.
    blobs = _declared_blobs(session) if any(one[2] == "BLOB" for one in columns) else set()
    session.run("DROP VIEW temp._forebay_query")
    names = [name for _, name, *_ in columns]
    # A view calls the second `id` `id:1`, and knows no bound value's name: ask the query itself.
    if any(":" in name or "NULL" in name for name in names):
        names = [name for name, *_ in session.execute(query).description]
    types = [
        "null" if said == "BLOB" and name.lower() not in blobs else _declared_type(said.upper())
        for name, (_, _, said, *_) in zip(names, columns, strict=True)
    ]
    return dict(zip(distinct_names(names), types, strict=True))


def read(session: Session, query: Query, types: Types) -> Iterator[pl.DataFrame]:
    to_frame = partial(_frame, describe(session, query), types)
    yield from cells.fetched_frames(session.execute(query), to_frame)


def _declared_blobs(session: Session) -> set[str]:
    """The names of the columns that the view reads and their tables declare as BLOB."""
    read: set[tuple[str, str]] = set()

    def note(action: int, table: str, column: str, *_: object) -> int:
        if action == sqlite3.SQLITE_READ:
            read.add((table, column))
        return sqlite3.SQLITE_OK

    session.connection.set_authorizer(note)
    try:
        session.run("EXPLAIN SELECT * FROM temp._forebay_query")
    finally:
        session.connection.set_authorizer(None)
    return {
        column.lower()
        for table in {table for table, _ in read}
        for (column,) in session.run(_BLOBS_OF_TABLE, table=table)
        if (table, column) in read
    }


def _declared_type(declared: str) -> str:
    if size := _DECIMAL.fullmatch(declared):
        return cells.decimal_type(int(size[1]), int(size[2] or 0))
    return next((name for words, name in _DECLARED.items() if re.search(words, declared)), "null")


def _frame(declared: Types, types: Types, columns: list[tuple[Any, ...]]) -> pl.DataFrame:
    try:
        return cells.typed_frame(types, columns, _series)
    except Misfit as misfit:
        values = dict(zip(types, columns, strict=True))
        looser = {name: _looser(values[name], declared[name], types[name]) for name in misfit.types}
        raise Misfit(looser) from None


def _looser(values: Sequence[Any], declared: str, tried: str) -> str:
    choices = [declared, *_LOOSER.get(declared, ()), "string", "binary"]
    later = choices[choices.index(tried) + 1 :]
    return next(choice for choice in later if _series(values, choice) is not None)


def _series(values: Sequence[Any], type_name: str) -> pl.Series | None:
    held = set(map(type, values)) - {NoneType}
    if not held or (type_name, held) in (
        ("integer", {int}),
        ("float", {float}),
        ("string", {str}),
        ("binary", {bytes}),
    ):
        return pl.Series(values, dtype=cells.dtype_of(type_name))
    if type_name == "binary":
        as_bytes = [
            one if one is None or type(one) is bytes else str(one).encode() for one in values
        ]
        return pl.Series(as_bytes, dtype=pl.Binary)
    if type_name == "boolean":
        fits = set(values) <= {0, 1, None}
        return pl.Series(values, dtype=pl.Float64).cast(pl.Boolean) if fits else None
    if type_name == "float":
        fits = held <= {int, float} and all(one is None or float(one) == one for one in values)
        return pl.Series(values, dtype=pl.Float64, strict=False) if fits else None
    if type_name in ("null", "integer") or bytes in held:
        return None
    text = values if held == {str} else list(map(_spelled, values))
    return cells.from_text(pl.Series(text, dtype=pl.String), type_name)


def _spelled(value: object) -> str | None:
    if type(value) is float:
        return format(Decimal(repr(value)), "f")
    return None if value is None else str(value)
