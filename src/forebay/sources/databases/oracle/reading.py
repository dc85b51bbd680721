"""Oracle's rows, through the driver's Arrow path. The server spells what that path would round."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from forebay.sources.databases import cells
from forebay.sources.databases.cells import Types
from forebay.sources.databases.oracle.session import VendorSession
from forebay.sources.databases.session import Query
from forebay.sources.databases.statements import distinct_names, with_placeholders

_TYPES = {
    "BINARY_FLOAT": "float32",
    "BINARY_DOUBLE": "float",
    "BOOLEAN": "boolean",
    "DATE": "timestamp",
    "TIMESTAMP": "timestamp",
    "TIMESTAMP_TZ": "instant",
    "TIMESTAMP_LTZ": "instant",
    "RAW": "binary",
    "LONG_RAW": "binary",
    "BLOB": "binary",
}
_IN_UTC = """TO_CHAR(SYS_EXTRACT_UTC({}), 'SYYYY-MM-DD HH24:MI:SS.FF9"Z"')"""
_SPELLED = {
    "NUMBER": "TO_CHAR({}, 'TM9')",
    "DATE": "TO_CHAR({}, 'SYYYY-MM-DD HH24:MI:SS')",
    "TIMESTAMP": "TO_CHAR({}, 'SYYYY-MM-DD HH24:MI:SS.FF9')",
    "TIMESTAMP_TZ": _IN_UTC,
    "TIMESTAMP_LTZ": _IN_UTC,
    "INTERVAL_DS": "TO_CHAR({})",
    "INTERVAL_YM": "TO_CHAR({})",
    "ROWID": "CAST({} AS VARCHAR2(4000))",
    "UROWID": "CAST({} AS VARCHAR2(4000))",
    "JSON": "JSON_SERIALIZE({} RETURNING CLOB)",
    "XMLTYPE": "XMLSERIALIZE(CONTENT {} AS CLOB)",
    "VECTOR": "FROM_VECTOR({} RETURNING CLOB)",
}
_LARGE = {"CLOB", "NCLOB", "BLOB", "LONG", "LONG_RAW", "JSON", "XMLTYPE", "VECTOR"}
_NO_SCALE = -127


def describe(session: VendorSession, query: Query) -> Types:
    columns = _columns(session, query)
    names = distinct_names([column.name for column in columns])
    return dict(zip(names, map(_type, columns), strict=True))


def read(session: VendorSession, query: Query, types: Types) -> Iterator[pl.DataFrame]:
    columns = {column.name: column for column in _columns(session, query)}
    spelled = {name for name in types if _is_spelled(columns[name], types[name])}
    selected = [
        (_SPELLED[_native(columns[name])] if name in spelled else "{}").format(session.quote(name))
        + f" c{n}"
        for n, name in enumerate(types)
    ]
    sql = f"SELECT {', '.join(selected)} FROM ({query.sql}\n)"
    large = _LARGE & set(map(_native, columns.values()))
    session.begin_reading()
    for batch in session.connection.fetch_df_batches(
        with_placeholders(sql, session.vendor, session.placeholder.format),
        session.bound(query),
        size=200 if large else max(100, 500_000 // len(types)),
        fetch_decimals=True,
    ):
        values = [
            _tidied(series) if name in spelled and _native(columns[name]) not in _LARGE else series
            for name, series in zip(types, pl.DataFrame(batch), strict=True)
        ]
        yield cells.typed_frame(types, values, cells.from_arrow)


def _columns(session: VendorSession, query: Query) -> list[Any]:
    cursor = session.execute(Query(f"{session.selecting(query.sql)} WHERE 1 = 0", query.values))
    return list(cursor.description)


def _native(column: Any) -> str:
    return str(column.type_code.name).removeprefix("DB_TYPE_")


def _type(column: Any) -> str:
    if _native(column) != "NUMBER":
        return _TYPES.get(_native(column), "string")
    if not column.precision or column.scale == _NO_SCALE:
        return "numeral"
    if column.scale == 0 and column.precision <= 18:
        return "integer"
    return cells.decimal_type(column.precision, column.scale)


def _is_spelled(column: Any, type_name: str) -> bool:
    native = _native(column)
    if native == "NUMBER":
        return type_name == "numeral" or not 0 <= column.scale <= column.precision
    # Times always are: the Arrow path drops zones and nanoseconds, and knows no year before 1.
    return native in _SPELLED


def _tidied(text: pl.Series) -> pl.Series:
    """Oracle leaves a space for a year's sign, and writes a half as .5."""
    return text.cast(pl.String).str.strip_chars_start().str.replace(r"^(-?)\.", "${1}0.")
