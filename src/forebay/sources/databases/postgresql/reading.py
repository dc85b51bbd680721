"""PostgreSQL's rows, by binary COPY into Arrow.

ADBC knows no column's precision and misreads some values, so psycopg describes the query first,
and the server spells whatever ADBC would get wrong.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any, NamedTuple

import adbc_driver_manager as adbc
import adbc_driver_postgresql  # type: ignore[import-untyped]
import polars as pl
import psycopg
import pyarrow as pa
from adbc_driver_manager._reader import AdbcRecordBatchReader
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus

from forebay.sources.databases import cells
from forebay.sources.databases.cells import Types
from forebay.sources.databases.postgresql.session import VendorSession
from forebay.sources.databases.session import Query
from forebay.sources.databases.statements import distinct_names, with_placeholders

_DATE_OID = 1082
_TYPES = {
    "bool": "boolean",
    "int2": "int16",
    "int4": "int32",
    "int8": "integer",
    "float4": "float32",
    "float8": "float",
    "bytea": "binary",
    "date": "date",
    "timestamp": "timestamp",
    "timestamptz": "instant",
}
_TEXT = ("text", "varchar", "bpchar")
_CAST_TO_TEXT = {*_TYPES, "numeric", "uuid", "json", "jsonb"}


class _Column(NamedTuple):
    native: str
    """PostgreSQL's name for its type, or `array`."""
    type: str


class _Description(NamedTuple):
    columns: dict[str, _Column]
    casts: list[str]
    """The type that the server expects of each bound value."""


def describe(session: VendorSession, query: Query) -> Types:
    return {name: column.type for name, column in _describe(session, query).columns.items()}


def read(session: VendorSession, query: Query, types: Types) -> Iterator[pl.DataFrame]:
    description = _describe(session, query)
    # Its locks could hold up an ALTER TABLE, which would hold up the second connection for ever.
    session.connection.rollback()
    # COPY takes no parameters, and without COPY the whole result is held in memory.
    source = with_placeholders(
        query.sql,
        session.vendor,
        lambda n: f"(current_setting('forebay.v{n}')::{description.casts[n]})",
    )
    places = {name: f"c{n}" for n, name in enumerate(description.columns)}
    selected = [_selected(places[name], description.columns[name], types[name]) for name in types]
    sql = f"SELECT {', '.join(selected)} FROM ({source}\n) q({', '.join(places.values())})"
    with _arrow_connection(session) as connection:
        for n, value in enumerate(session.bound(query)):
            _set(connection, f"forebay.v{n}", value)
        for batch in _batches(connection, sql):
            yield cells.typed_frame(types, list(map(pl.Series, batch.columns)), cells.from_arrow)


def _describe(session: VendorSession, query: Query) -> _Description:
    sql = with_placeholders(query.sql, session.vendor, lambda n: f"${n + 1}")
    stated = [_DATE_OID if type(value) is date else 0 for value in session.bound(query)]
    server = session.connection.pgconn
    _checked(server.prepare(b"", sql.encode(), stated))
    result = _checked(server.describe_prepared(b""))
    fields = range(result.nfields)
    names = distinct_names([result.fname(n).decode() for n in fields])
    expected = [result.param_type(n) for n in range(result.nparams)]
    catalog = {
        oid: (native, cast)
        for oid, native, cast in session.run(
            "SELECT oid, CASE WHEN typcategory = 'A' THEN 'array'"
            " WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END,"
            " format_type(oid, -1) FROM pg_catalog.pg_type WHERE oid = ANY(:oids::oid[])",
            oids=[*map(result.ftype, fields), *expected],
        )
    }
    columns = [_column(catalog[result.ftype(n)][0], result.fmod(n)) for n in fields]
    return _Description(
        dict(zip(names, columns, strict=True)), [catalog[oid][1] for oid in expected]
    )


def _checked(result: Any) -> Any:
    if result.status != ExecStatus.COMMAND_OK:
        raise error_from_result(result)
    return result


def _column(native: str, modifier: int) -> _Column:
    if native == "numeric" and modifier >= 4:
        precision, scale = divmod(modifier - 4, 1 << 16)
        signed_scale = ((scale & 0x7FF) ^ 0x400) - 0x400
        return _Column(native, cells.decimal_type(precision, signed_scale))
    if native in ("numeric", "money"):
        return _Column(native, "numeral")
    return _Column(native, _TYPES.get(native, "string"))


def _selected(name: str, column: _Column, type_name: str) -> str:
    if type_name in ("date", "timestamp", "instant"):
        # ADBC wraps infinity round to an ordinary time. The year 10001 is noticed as a misfit.
        zone = " 00:00+00" if type_name == "instant" else ""
        beyond = f"{name} < '0001-01-01{zone}' OR {name} >= '10000-01-01{zone}'"
        return f"CASE WHEN {beyond} THEN '10001-06-01' ELSE {name} END"
    if column.native in _TEXT or (column.native in _TYPES and type_name != "string"):
        return name
    if column.native in _CAST_TO_TEXT:
        return f"{name}::text"
    if column.native == "array":
        return f"to_json({name})::text"
    if column.native == "money":
        return f"{name}::numeric::text"
    return f"CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END"


@contextmanager
def _arrow_connection(session: VendorSession) -> Iterator[adbc.AdbcConnection]:
    """ADBC's lower interface, since its DB-API module imports pandas."""
    try:
        with (
            adbc_driver_postgresql.connect(session.conninfo()) as database,
            adbc.AdbcConnection(database) as connection,
        ):
            for sql in ["BEGIN READ ONLY", *session.settings.split("; ")]:
                with adbc.AdbcStatement(connection) as statement:
                    statement.set_sql_query(sql)
                    statement.execute_update()
            yield connection
    except (adbc.Error, OSError, pa.ArrowException) as error:
        failure = psycopg.OperationalError(str(error))
        failure.sqlstate = getattr(error, "sqlstate", None)
        raise failure from None


def _set(connection: adbc.AdbcConnection, setting: str, value: object) -> None:
    text = pl.DataFrame({"value": [str(value)]})
    with adbc.AdbcStatement(connection) as statement:
        statement.set_sql_query(f"SELECT set_config('{setting}', $1, true)")
        statement.bind_stream(text.to_arrow().__arrow_c_stream__())
        statement.execute_update()


def _batches(connection: adbc.AdbcConnection, sql: str) -> Iterator[pa.RecordBatch]:
    with adbc.AdbcStatement(connection) as statement:
        statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(cells.BATCH_BYTES)})
        statement.set_sql_query(sql)
        stream, _ = statement.execute_query()
        # With pyarrow's own reader, an error would lose its SQL state.
        with AdbcRecordBatchReader._import_from_c(stream.address) as reader:
            yield from reader
