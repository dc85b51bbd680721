"""MySQL's and MariaDB's rows. Cells stay as the server spelled them until Polars types them."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
from pymysql.constants import FIELD_TYPE, FLAG
from pymysql.cursors import SSCursor

from forebay.errors import UsageError
from forebay.sources.databases import cells
from forebay.sources.databases.cells import Types
from forebay.sources.databases.session import Query, Session
from forebay.sources.databases.statements import distinct_names

_BINARY_CHARSET = 63
# GROUP_CONCAT's length, max_allowed_packet, and rows examined or steps of a recursion.
_CUT_SHORT = (1260, 1301, 1931)
_SIGNED_AND_UNSIGNED = {
    FIELD_TYPE.TINY: ("int8", "int16"),
    FIELD_TYPE.SHORT: ("int16", "int32"),
    FIELD_TYPE.INT24: ("int32", "int32"),
    FIELD_TYPE.LONG: ("int32", "integer"),
    FIELD_TYPE.LONGLONG: ("integer", "decimal(20,0)"),
}
_TYPES = {
    FIELD_TYPE.YEAR: "int16",
    FIELD_TYPE.FLOAT: "float32",
    FIELD_TYPE.DOUBLE: "float",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.NEWDATE: "date",
    FIELD_TYPE.DATETIME: "timestamp",
    FIELD_TYPE.TIMESTAMP: "instant",
    FIELD_TYPE.TIME: "string",
    FIELD_TYPE.JSON: "string",
    FIELD_TYPE.NULL: "null",
}


def describe(session: Session, query: Query) -> Types:
    fields = _fields(session, query)
    names = distinct_names([field.name for field in fields])
    return dict(zip(names, map(_type, fields), strict=True))


def read(session: Session, query: Query, types: Types) -> Iterator[pl.DataFrame]:
    fields = _fields(session, query)
    if any(field.type_code in (FIELD_TYPE.FLOAT, FIELD_TYPE.BIT) for field in fields):
        selected = ", ".join(_selected(session, field) for field in fields)
        query = Query(f"SELECT {selected} FROM ({query.sql}\n) q", query.values)
    session.connection.decoders = {}
    cursor = session.execute(query, session.connection.cursor(SSCursor))
    try:
        yield from cells.fetched_frames(cursor, lambda one: cells.typed_frame(types, one, _series))
    finally:
        # PyMySQL would otherwise read the rest of an abandoned result, or fail on a lost one.
        if cursor._result:
            cursor._result.unbuffered_active = False
    _refuse_cut_result(session)


def _refuse_cut_result(session: Session) -> None:
    """At some of its limits the server gives what it has so far, and only a warning says so."""
    for _, code, message in session.run("SHOW WARNINGS"):
        if int(code) in _CUT_SHORT:
            raise UsageError(
                f"The database {session.place} gave only part of the result: "
                f"{message.rstrip('.')}. Raise that limit on the server, or in the URL, as in "
                "?init_command=SET+max_recursive_iterations%3D100000"
            )


def _fields(session: Session, query: Query) -> list[Any]:
    session.run("SET sql_select_limit = 0")
    cursor = session.execute(query)
    # `description` lacks the sign and the character set.
    fields = list(cursor._result.fields) if cursor.description else []
    session.run("SET sql_select_limit = 18446744073709551615")
    return fields


def _type(field: Any) -> str:
    unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code in _SIGNED_AND_UNSIGNED:
        return _SIGNED_AND_UNSIGNED[field.type_code][unsigned]
    if field.type_code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        return cells.decimal_type(field.length - (field.scale > 0) - (not unsigned), field.scale)
    if field.type_code == FIELD_TYPE.BIT:
        return {1: "boolean", 64: "decimal(20,0)"}.get(field.length, "integer")
    return _TYPES.get(field.type_code, "binary" if field.charsetnr == _BINARY_CHARSET else "string")


def _selected(session: Session, field: Any) -> str:
    """The server spells a FLOAT in six digits, which loses some, and sends a BIT as bytes."""
    spelled = {FIELD_TYPE.FLOAT: " + 0e0", FIELD_TYPE.BIT: " + 0"}
    return session.quote(field.name) + spelled.get(field.type_code, "")


def _series(values: Sequence[Any], type_name: str) -> pl.Series | None:
    if type_name in ("binary", "null"):
        return pl.Series(values, dtype=cells.dtype_of(type_name))
    text = pl.Series(values, dtype=pl.String)
    if type_name == "boolean":
        return text == "1"
    return cells.from_text(text + "Z" if type_name == "instant" else text, type_name)
