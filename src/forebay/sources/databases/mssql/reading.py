"""SQL Server's rows, through the driver's Arrow path.

A query with WITH or ORDER BY cannot stand in brackets, so `WITH RESULT SETS` makes the server
spell the values whose seventh digit of a second Arrow would drop.
"""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

import polars as pl

from forebay.sources.databases import cells
from forebay.sources.databases.cells import Types
from forebay.sources.databases.session import Query, Session
from forebay.sources.databases.statements import distinct_names, with_placeholders

_TYPES = {
    "bit": "boolean",
    "tinyint": "int16",
    "smallint": "int16",
    "int": "int32",
    "bigint": "integer",
    "real": "float32",
    "float": "float",
    "date": "date",
    "datetimeoffset": "instant",
    **dict.fromkeys(["smalldatetime", "datetime", "datetime2"], "timestamp"),
    **dict.fromkeys(
        ["binary", "varbinary", "image", "timestamp", "geography", "geometry"], "binary"
    ),
}
_NUMBERS = ("decimal", "numeric", "money", "smallmoney")
_SENT_AS = {
    **dict.fromkeys(["datetime2", "datetimeoffset", "time", "uniqueidentifier"], "nvarchar(40)"),
    **dict.fromkeys(["xml", "json", "sql_variant", "hierarchyid", "vector"], "nvarchar(max)"),
    **dict.fromkeys(["geography", "geometry"], "varbinary(max)"),
    "timestamp": "binary(8)",
}


class _Column(NamedTuple):
    name: str
    declared: str
    type: str

    @property
    def native(self) -> str:
        return self.declared.partition("(")[0]


def describe(session: Session, query: Query) -> Types:
    return {column.name: column.type for column in _columns(session, query)}


def read(session: Session, query: Query, types: Types) -> Iterator[pl.DataFrame]:
    columns = _columns(session, query)
    if any(column.native in _SENT_AS for column in columns):
        query = _converting(session, query, columns)
    large = any(
        "max" in one.declared or one.native in ("text", "ntext", "image") for one in columns
    )
    size = 1000 if large else max(100, 500_000 // len(types))
    with session.execute(query).arrow_reader(size) as batches:
        for batch in batches:
            yield cells.typed_frame(types, list(map(pl.Series, batch.columns)), cells.from_arrow)


def _as_procedure_arguments(session: Session, query: Query) -> dict[str, object]:
    """The statement and the declaration of its values, as the system procedures take them."""
    declared = [f"@v{n} {_declared(value)}" for n, value in enumerate(session.bound(query))]
    return {
        "sql": with_placeholders(query.sql, session.vendor, "@v{}".format),
        "declared": ", ".join(declared),
    }


def _declared(value: object) -> str:
    if isinstance(value, bytes):
        return "varbinary(8000)"
    return {date: "date", int: "bigint", float: "float"}.get(type(value), "nvarchar(4000)")


def _columns(session: Session, query: Query) -> list[_Column]:
    cursor = session.execute(
        Query(
            "DECLARE @s nvarchar(max) = :sql, @d nvarchar(max) = :declared;"
            " EXEC sp_describe_first_result_set @s, @d",
            _as_procedure_arguments(session, query),
        )
    )
    heads = [head[0] for head in cursor.description]
    rows = [dict(zip(heads, row, strict=True)) for row in cursor.fetchall()]
    names = distinct_names([row["name"] or f"Prop_{n}" for n, row in enumerate(rows)])
    columns = []
    for name, row in zip(names, rows, strict=True):
        declared = row["system_type_name"] or row["user_type_name"]
        native = declared.partition("(")[0]
        number = native in _NUMBERS and cells.decimal_type(row["precision"], row["scale"])
        columns.append(_Column(name, declared, number or _TYPES.get(native, "string")))
    return columns


def _converting(session: Session, query: Query, columns: list[_Column]) -> Query:
    values = {f"v{n}": value for n, value in enumerate(session.bound(query))}
    shape = ", ".join(f"c{n} {_sent_as(column)}" for n, column in enumerate(columns))
    return Query(
        "DECLARE @s nvarchar(max) = :sql, @d nvarchar(max) = :declared; EXEC sp_executesql @s, @d"
        + "".join(f", :{name}" for name in values)
        + f" WITH RESULT SETS (({shape}))",
        _as_procedure_arguments(session, query) | values,
    )


def _sent_as(column: _Column) -> str:
    # As varchar, text would pass through the database's code page, which may not be the column's.
    if column.native in ("char", "varchar", "text"):
        length = column.declared.partition("(")[2].rstrip(")")
        return f"nvarchar({length if length.isdigit() and int(length) <= 4000 else 'max'})"
    return _SENT_AS.get(column.native, column.declared)
